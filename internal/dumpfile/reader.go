package dumpfile

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"

	"github.com/perfspewd/perfspewd/internal/dumpfile/sidefile"
	"github.com/perfspewd/perfspewd/internal/wire"
	"github.com/perfspewd/perfspewd/jitdump"
)

// ErrChanged means that bytes that were read from a file are not there any more.
var ErrChanged = errors.New("the file changed while it was read")

const (
	prefixSize = 16 // of a record: its type, size and time
	nameOffset = 56 // in a load record
	maxName    = 1 << 20
)

// A Place says where a function's records start. Zero means that it has no such record.
type Place struct {
	// Offset is that of the load record.
	Offset, DebugOffset, UnwindOffset int64
	// InlineOffset is in the side file.
	InlineOffset int64
}

// Start returns where the records begin in a dump that has them in perf's order.
func (p Place) Start() int64 { return cmp.Or(p.DebugOffset, p.UnwindOffset, p.Offset) }

// A Reader reads functions back as they are stored. It is not safe for concurrent use.
type Reader struct {
	// MaxRecord, if set, is the size of the largest record that is read.
	MaxRecord int

	dump, side window
	decoder    jitdump.Decoder
	function   jitdump.Function
}

// Reset points the reader at files that only grow. The side file may be nil.
func (r *Reader) Reset(dump, side io.ReaderAt) {
	r.release()
	if r.dump.file, r.side.file = dump, side; side == nil {
		r.side.file = noFile{}
	}
}

func (r *Reader) release() {
	r.dump.release()
	r.side.release()
	r.decoder, r.function = jitdump.Decoder{}, jitdump.Function{}
}

// record returns the bytes of a record in the dump, which are valid until the next read.
func (r *Reader) record(offset int64) ([]byte, error) {
	if prefix := r.dump.at(offset, prefixSize); len(prefix) >= prefixSize {
		if size := int(le.Uint32(prefix[4:])); size >= prefixSize && size <= cmp.Or(r.MaxRecord, math.MaxInt) {
			if data := r.dump.at(offset, size); len(data) >= size {
				return data[:size], nil
			}
		}
	}
	return nil, cmp.Or(r.dump.err, ErrChanged)
}

func decodeAt[R jitdump.Record](r *Reader, offset int64) (typed R, err error) {
	data, err := r.record(offset)
	if err != nil {
		return typed, err
	}
	return decode[R](r, data)
}

func decode[R jitdump.Record](r *Reader, data []byte) (R, error) {
	record, err := r.decoder.Decode(data)
	typed, ok := record.(R)
	if !ok {
		return typed, cmp.Or(err, ErrChanged)
	}
	return typed, nil
}

// frame returns the bytes of a record in the side file, or io.EOF if they are not all there.
func (r *Reader) frame(offset int64) ([]byte, error) {
	_, size, err := wire.Split(r.side.at(offset, wire.HeaderSize))
	if err != nil {
		return nil, fmt.Errorf("the record at offset %d: %w", offset, err)
	}
	if data := r.side.at(offset, size); len(data) >= size {
		return data[:size], nil
	}
	return nil, cmp.Or(r.side.err, io.EOF)
}

// sideRecord returns nil for what cannot be read.
func (r *Reader) sideRecord(offset int64) sidefile.Record {
	data, err := r.frame(offset)
	if err != nil {
		return nil
	}
	if record, err := sidefile.Decode(data); err == nil {
		return record
	}
	return nil
}

// Read returns a function, which is valid until the next read. Its lines are
// those of the side file, with inline frames, or else those of the dump.
func (r *Reader) Read(p Place) (*jitdump.Function, error) {
	f := &r.function
	f.Lines.Reset()
	var inline sidefile.Inline
	if p.InlineOffset != 0 {
		inline, _ = r.sideRecord(p.InlineOffset).(sidefile.Inline)
	}
	var entries []jitdump.DebugEntry
	if p.DebugOffset != 0 && len(inline.Lines.Entries) == 0 {
		debug, err := decodeAt[*jitdump.DebugInfo](r, p.DebugOffset)
		if err != nil {
			return nil, err
		}
		entries = debug.Entries
	}
	rules := f.Unwind.Data[:0]
	if f.Unwind = (jitdump.Unwind{}); p.UnwindOffset != 0 {
		unwind, err := decodeAt[*jitdump.Unwind](r, p.UnwindOffset)
		if err != nil {
			return nil, err
		}
		f.Unwind, rules = *unwind, append(rules, unwind.Data...)
	}
	load, err := decodeAt[*jitdump.Load](r, p.Offset)
	if err != nil {
		return nil, err
	}
	if f.Load, f.Unwind.Data = *load, rules; len(entries) > 0 {
		f.SetLines(entries)
	} else if len(inline.Lines.Entries)+len(inline.Lines.Others) > 0 {
		f.Lines = inline.Lines
		f.Lines.Close(uint32(len(f.Code)))
	}
	return f, nil
}

// PlaceAt returns the place of the function whose records start at an offset, and are in perf's order.
func (r *Reader) PlaceAt(offset int64) (p Place, err error) {
	for range 3 {
		prefix := r.dump.at(offset, prefixSize)
		if len(prefix) < prefixSize {
			break
		}
		switch jitdump.Type(le.Uint32(prefix)) {
		case jitdump.TypeDebugInfo:
			p.DebugOffset = offset
		case jitdump.TypeUnwind:
			p.UnwindOffset = offset
		case jitdump.TypeLoad:
			p.Offset = offset
			return p, nil
		}
		offset += int64(le.Uint32(prefix[4:]))
	}
	return p, cmp.Or(r.dump.err, ErrChanged)
}

// Name reads only the name of the function at a place, and cuts it at 1 MiB.
func (r *Reader) Name(p Place) (string, error) {
	for n := 256; ; n *= 4 {
		data := r.dump.at(p.Offset+nameOffset, n)
		if name, _, ok := bytes.Cut(data, []byte{0}); ok || len(data) >= maxName {
			return string(name), nil
		} else if len(data) < n {
			return "", cmp.Or(r.dump.err, ErrChanged)
		}
	}
}

// skim outlines the record at an offset, and returns its size. It fails as jitdump.Reader.Next does.
func (r *Reader) skim(offset int64, o *jitdump.Outline) (size int64, err error) {
	const enough = 512 // for the fixed part and most names
	start := r.dump.at(offset, enough)
	if len(start) >= prefixSize {
		size = int64(le.Uint32(start[4:]))
		err = o.Decode(start)
		if size >= prefixSize && (size <= int64(len(start)) || r.dump.holds(offset+size)) {
			if err != nil {
				err = fmt.Errorf("%w of type %d at offset %d: %w", jitdump.ErrMalformed, o.Type, offset, err)
			}
			return size, err
		}
	}
	switch {
	case r.dump.err != nil:
		return 0, r.dump.err
	case len(start) == 0:
		return 0, io.EOF
	case len(start) >= prefixSize && size < prefixSize:
		return 0, fmt.Errorf("%w: the record at offset %d claims %d bytes, less than its own prefix",
			jitdump.ErrTorn, offset, size)
	}
	return 0, fmt.Errorf("%w: it ends inside the record at offset %d", jitdump.ErrTorn, offset)
}

// Walk visits each load record of a dump, as far as it can be read, and keeps none in memory.
func (r *Reader) Walk(visit func(name string, addr, size uint64)) error {
	header, err := r.header()
	var record jitdump.Outline
	for offset, size := int64(header.Size), int64(0); err == nil; offset += size {
		if size, err = r.skim(offset, &record); errors.Is(err, jitdump.ErrMalformed) {
			err = nil
		} else if err == nil && record.Type == jitdump.TypeLoad {
			var name string
			name, err = r.Name(Place{Offset: offset})
			visit(name, record.Addr, record.Size)
		}
	}
	if errors.Is(err, io.EOF) || errors.Is(err, jitdump.ErrTorn) {
		return nil
	}
	return err
}
