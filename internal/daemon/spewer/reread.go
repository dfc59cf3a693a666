package spewer

import (
	"bufio"
	"bytes"
	"fmt"
	"io"

	"github.com/perfspewd/perfspewd/internal/dumpfile/sidefile"
	"github.com/perfspewd/perfspewd/internal/wire"
	"github.com/perfspewd/perfspewd/jitdump"
)

// A rereader reads functions back, and reuses its memory. The zero value is ready.
type rereader struct {
	dump     bufio.Reader
	function jitdump.Function
}

// pending is what a batch is about to add to a pair's files.
type pending struct{ dump, side []byte }

// read returns a function with its inline frames. It is valid until the next call.
func (r *rereader) read(p *pair, after pending, s *symbol) (*jitdump.Function, error) {
	if s.dumpAt == 0 {
		return nil, fmt.Errorf("%s could not be written to the dump", s.name)
	}
	f := &r.function
	r.dump.Reset(io.LimitReader(p.dump.followedBy(after.dump, s.dumpAt), int64(s.length)))
	if err := jitdump.NewRecordReader(&r.dump).ReadFunction(f); err != nil {
		return nil, fmt.Errorf("read %s back: %w", p.dump.handle.Name(), err)
	}
	if f.Index != s.index || len(f.Code) != int(s.size) {
		return nil, fmt.Errorf("%s was changed by someone else", p.dump.handle.Name())
	}
	if s.sideAt != 0 {
		frame, _ := wire.Read(p.side.followedBy(after.side, s.sideAt)) // without it, the dump's lines serve
		record, _ := sidefile.Decode(frame.Append(nil))
		if inline, ok := record.(sidefile.Inline); ok {
			f.Lines = inline.Lines
		}
	}
	return f, nil
}

// followedBy reads from an offset that may lie in the file, or in what is to follow it.
func (f *file) followedBy(more []byte, offset int64) io.Reader {
	if offset >= f.size {
		return bytes.NewReader(more[offset-f.size:])
	}
	return io.NewSectionReader(f.handle, offset, f.size-offset)
}
