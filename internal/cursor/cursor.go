// Package cursor reads little-endian fields from a byte slice. A Cursor keeps
// its first error, so a decoder reads straight through and checks once.
package cursor

import (
	"bytes"
	"encoding/binary"
	"fmt"
)

// A Cursor is a position in a byte slice. After an error it returns zeros.
type Cursor struct {
	data []byte
	off  int
	err  error
}

// New returns a cursor at the start of data.
func New(data []byte) Cursor { return Cursor{data: data} }

// At returns a cursor at an offset in data, which has failed if that is past the end.
func At(data []byte, offset uint64) Cursor {
	c := New(data)
	c.Bytes(offset)
	return c
}

// Err returns the first error.
func (c *Cursor) Err() error { return c.err }

// Offset returns the number of bytes read.
func (c *Cursor) Offset() int { return c.off }

// Len returns the number of bytes left.
func (c *Cursor) Len() int { return len(c.data) - c.off }

// Fail records an error, unless there is one already, and skips to the end.
func (c *Cursor) Fail(format string, args ...any) {
	if c.err == nil {
		c.err = fmt.Errorf(format, args...)
	}
	c.off = len(c.data)
}

// Bytes returns the next n bytes without copying them.
func (c *Cursor) Bytes(n uint64) []byte {
	if n > uint64(c.Len()) {
		c.Fail("a field at byte %d needs %d bytes, but %d are left", c.off, n, c.Len())
		return nil
	}
	start := c.off
	c.off += int(n)
	return c.data[start:c.off:c.off]
}

// Rest returns all that is left.
func (c *Cursor) Rest() []byte { return c.Bytes(uint64(c.Len())) }

var zeros [8]byte

func (c *Cursor) fixed(n uint64) []byte {
	if b := c.Bytes(n); b != nil {
		return b
	}
	return zeros[:]
}

// U8 reads one byte.
func (c *Cursor) U8() uint8 { return c.fixed(1)[0] }

// U16 reads two bytes.
func (c *Cursor) U16() uint16 { return binary.LittleEndian.Uint16(c.fixed(2)) }

// U32 reads four bytes.
func (c *Cursor) U32() uint32 { return binary.LittleEndian.Uint32(c.fixed(4)) }

// U64 reads eight bytes.
func (c *Cursor) U64() uint64 { return binary.LittleEndian.Uint64(c.fixed(8)) }

// CString reads a NUL-terminated string and returns it without the NUL.
func (c *Cursor) CString() []byte {
	s, _, ok := bytes.Cut(c.data[c.off:], []byte{0})
	if !ok {
		c.Fail("the string at byte %d has no closing NUL", c.off)
		return nil
	}
	c.off += len(s) + 1
	return s
}

// ULEB reads an unsigned LEB128 number, and keeps its low 64 bits. binary.Uvarint
// would refuse the padded and the most negative numbers that DWARF allows.
func (c *Cursor) ULEB() (v uint64) {
	for i, b := range c.data[c.off:] {
		if v |= uint64(b&0x7f) << (7 * i); b < 0x80 {
			c.off += i + 1
			return v
		}
	}
	c.Fail("the number at byte %d does not end", c.off)
	return 0
}

// SLEB reads a signed LEB128 number.
func (c *Cursor) SLEB() int64 {
	start := c.off
	v := c.ULEB()
	unused := max(64-7*(c.off-start), 0)
	return int64(v<<unused) >> unused
}
