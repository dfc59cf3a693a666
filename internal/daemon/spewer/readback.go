package spewer

import (
	"fmt"
	"io"

	"github.com/perfspewd/perfspewd/internal/dumpfile"
	"github.com/perfspewd/perfspewd/jitdump"
)

// unwritten reads a file as if what a batch has for it were written.
type unwritten struct {
	*file
	more *[]byte
}

func (u unwritten) ReadAt(p []byte, offset int64) (n int, err error) {
	if offset < u.size {
		if n, err = u.handle.ReadAt(p[:min(int64(len(p)), u.size-offset)], offset); err != nil {
			return n, err
		}
	}
	if from := offset + int64(n) - u.size; from >= 0 && from < int64(len(*u.more)) {
		n += copy(p[n:], (*u.more)[from:])
	}
	if n < len(p) {
		return n, io.EOF
	}
	return n, nil
}

// readBack returns a function of the batch's own files, or of a parent's. It is valid until the next call.
func (b *Batch) readBack(p *pair, s *symbol) (*jitdump.Function, error) {
	if b.reading != p {
		if b.reading = p; p == &b.out.pair {
			b.reader.Reset(unwritten{&p.dump, &b.dump}, unwritten{&p.side, &b.side})
		} else {
			b.reader.Reset(p.dump.handle, p.side.handle)
		}
	}
	return p.read(&b.reader, s)
}

func (p *pair) read(r *dumpfile.Reader, s *symbol) (*jitdump.Function, error) {
	if s.dumpAt == 0 {
		return nil, fmt.Errorf("%s could not be written to the dump", s.name)
	}
	r.MaxRecord = 2 * maxLinesSize // its owner can write to the file
	var f *jitdump.Function
	place, err := r.PlaceAt(s.dumpAt)
	if place.InlineOffset = s.sideAt; err == nil {
		f, err = r.Read(place)
	}
	if err != nil {
		return nil, fmt.Errorf("read %s back: %w", p.dump.handle.Name(), err)
	}
	if f.Index != s.index || len(f.Code) != int(s.size) {
		return nil, fmt.Errorf("%s was changed by someone else", p.dump.handle.Name())
	}
	return f, nil
}
