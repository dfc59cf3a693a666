package jitdump

import (
	"bytes"

	"github.com/perfspewd/perfspewd/internal/cursor"
)

// An Outline is the fixed part of a record. Fields that its type lacks are zero.
type Outline struct {
	Type      Type
	Timestamp uint64
	PID       uint32
	// Addr is that of a load or a line table, or the new one of a move.
	Addr uint64
	// Size counts a load's code, a table's entries, or an unwind record's .eh_frame.
	Size  uint64
	Index uint64
	// FirstEntry is the address in a line table's first entry.
	FirstEntry uint64
}

// Skim is Next for building an index: it allocates nothing, however large the
// record is. It does not notice a line table that is malformed after its start.
func (r *Reader) Skim(o *Outline) error {
	if r.err != nil {
		return r.err
	}
	r.offset = r.end
	size, err := r.nextSize()
	if err != nil {
		r.err = err
		return err
	}
	start, _ := r.in.Peek(min(size, r.in.Size()))
	cause := o.Decode(start)
	if n, err := r.in.Discard(size); err != nil {
		r.err = r.torn(err, n, "a record")
		return r.err
	}
	r.end += int64(size)
	if cause != nil {
		return r.malformed(o.Type, cause)
	}
	return nil
}

// Decode outlines the record that data starts with, of which the fixed part must be there.
// The error says how the record is malformed.
func (o *Outline) Decode(data []byte) error {
	c := cursor.New(data)
	id, size := Type(c.U32()), uint64(c.U32())
	c = cursor.New(data[:min(uint64(len(data)), size)])
	c.U64()
	*o = Outline{Type: id, Timestamp: c.U64()}
	switch o.Type {
	case TypeLoad:
		o.PID, _, o.Addr, o.Size, o.Index = uint32(c.U64()), c.U64(), c.U64(), c.U64(), c.U64()
		if left := size - uint64(c.Offset()); o.Size >= left {
			c.Fail("its %d bytes of code do not fit", o.Size)
		} else if name := left - o.Size; name <= uint64(c.Len()) && bytes.IndexByte(c.Bytes(name), 0) < 0 {
			c.Fail("its name has no closing NUL")
		}
	case TypeMove:
		o.PID, _, _, o.Addr, o.Size, o.Index = uint32(c.U64()), c.U64(), c.U64(), c.U64(), c.U64(), c.U64()
	case TypeDebugInfo:
		if o.Addr, o.Size = c.U64(), c.U64(); o.Size > 0 {
			o.FirstEntry = c.U64()
		}
		if o.Size > size/debugEntrySize {
			c.Fail("its %d entries do not fit", o.Size)
		}
	case TypeUnwind:
		data, header, _ := c.U64(), c.U64(), c.U64()
		if o.Size = data - header; header > data || data > size-uint64(c.Offset()) {
			c.Fail("its %d bytes of data, with a header of %d, do not fit", data, header)
		}
	}
	return c.Err()
}

// PeekName returns the name in the next record, if that is a load whose name
// fits in the reader's buffer. It does not advance.
func (r *Reader) PeekName() string {
	const nameAt = prefixSize + 40
	size, err := r.nextSize()
	start, _ := r.in.Peek(min(size, r.in.Size()))
	if err != nil || len(start) < nameAt || Type(le.Uint32(start)) != TypeLoad {
		return ""
	}
	name, _, _ := bytes.Cut(start[nameAt:], []byte{0})
	return string(name)
}
