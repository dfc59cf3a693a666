package jitdump

import (
	"bufio"
	"bytes"
	"debug/elf"
	"errors"
	"fmt"
	"io"
	"math/bits"
	"slices"

	"github.com/perfspewd/perfspewd/internal/cursor"
)

var (
	// ErrNotDump means that the input does not start with a jitdump header.
	ErrNotDump = errors.New("not a jitdump file")
	// ErrTorn means that the dump ends inside its header or a record, or goes
	// on with bytes that are no record. All that was read before is good.
	ErrTorn = errors.New("torn dump")
	// ErrMalformed means that a record's fields do not fit its size. Reading
	// can go on with the next record.
	ErrMalformed = errors.New("malformed record")
)

// A Reader reads the records of a dump in order. Its memory follows the
// largest record that is really there, not the sizes that records claim.
type Reader struct {
	Header Header

	in          *bufio.Reader
	large       bytes.Buffer // holds a record that does not fit in in's buffer
	offset, end int64
	err         error
	decoder     Decoder
}

// A Decoder parses single records, for readers that jump about in a dump. The zero value is ready.
type Decoder struct {
	load   Load
	debug  DebugInfo
	unwind Unwind
	file   string // the last file name, which most entries repeat
}

// NewReader reads the header. It accepts any version and flags. If r is a
// *bufio.Reader, its buffer is used.
func NewReader(r io.Reader) (*Reader, error) {
	reader := NewRecordReader(r)
	start, err := reader.in.Peek(HeaderSize)
	c := cursor.New(start)
	switch magic := c.U32(); {
	case magic == bits.ReverseBytes32(Magic):
		return nil, fmt.Errorf("%w for a little-endian machine: it is big-endian", ErrNotDump)
	case c.Err() == nil && magic != Magic:
		return nil, fmt.Errorf("%w: it starts with %q", ErrNotDump, start[:4])
	case err != nil:
		return nil, reader.torn(err, len(start), "the header")
	}
	h := Header{Version: c.U32(), Size: c.U32(), Machine: elf.Machine(c.U32())}
	c.U32() // padding
	h.PID, h.Timestamp, h.Flags = c.U32(), c.U64(), c.U64()
	if h.Size < HeaderSize {
		return nil, fmt.Errorf("%w: its header claims %d bytes, not %d or more", ErrNotDump, h.Size, HeaderSize)
	}
	if n, err := reader.in.Discard(int(h.Size)); err != nil {
		return nil, reader.torn(err, n, "the header")
	}
	reader.Header, reader.end = h, int64(h.Size)
	return reader, nil
}

// NewRecordReader reads records from the middle of a dump, with no header.
// Its offsets count from there.
func NewRecordReader(r io.Reader) *Reader {
	in, ok := r.(*bufio.Reader)
	if !ok {
		in = bufio.NewReaderSize(r, 256<<10)
	}
	return &Reader{in: in}
}

// Offset returns where the record that Next last returned or refused starts.
func (r *Reader) Offset() int64 { return r.offset }

// End returns where the last whole record ends.
func (r *Reader) End() int64 { return r.end }

// Next returns the next record, or io.EOF after the last. It reads on after a
// [Close]. The record and its slices are reused: they are valid until the next
// call, but a DebugInfo until the next DebugInfo.
func (r *Reader) Next() (Record, error) {
	if r.err != nil {
		return nil, r.err
	}
	r.offset = r.end
	data, err := r.frame()
	if err != nil {
		r.err = err
		return nil, err
	}
	r.end += int64(len(data))

	c := cursor.New(data)
	record := r.decoder.parse(&c)
	if c.Err() != nil {
		return nil, r.malformed(record.Type(), c.Err())
	}
	return record, nil
}

// nextSize returns the size of the next record.
func (r *Reader) nextSize() (int, error) {
	prefix, err := r.in.Peek(prefixSize)
	if err != nil {
		if len(prefix) == 0 {
			return 0, err
		}
		return 0, r.torn(err, len(prefix), "a record")
	}
	size := int(le.Uint32(prefix[4:]))
	if size < prefixSize {
		return 0, fmt.Errorf("%w: the record at offset %d claims %d bytes, less than its own prefix", ErrTorn, r.offset, size)
	}
	return size, nil
}

// frame returns the bytes of the next record.
func (r *Reader) frame() ([]byte, error) {
	size, err := r.nextSize()
	if err != nil {
		return nil, err
	}
	var data []byte
	if size > r.in.Size() {
		r.large.Reset()
		_, err = io.CopyN(&r.large, r.in, int64(size))
		data = r.large.Bytes()
	} else if data, err = r.in.Peek(size); err == nil {
		_, err = r.in.Discard(size)
	}
	if err != nil {
		return nil, r.torn(err, len(data), "a record")
	}
	return data, nil
}

func (r *Reader) malformed(t Type, cause error) error {
	return fmt.Errorf("%w of type %d at offset %d: %w", ErrMalformed, t, r.offset, cause)
}

func (r *Reader) torn(err error, have int, what string) error {
	if !errors.Is(err, io.EOF) {
		return err
	}
	return fmt.Errorf("%w: it ends %d bytes into %s at offset %d", ErrTorn, have, what, r.offset)
}

// Decode parses the bytes of one record. The result refers to them, and is reused as that of [Reader.Next] is.
func (r *Decoder) Decode(data []byte) (Record, error) {
	c := cursor.New(data)
	record := r.parse(&c)
	if c.Err() != nil {
		return nil, fmt.Errorf("%w of type %d: %w", ErrMalformed, record.Type(), c.Err())
	}
	return record, nil
}

func (r *Decoder) parse(c *cursor.Cursor) Record {
	id, _, timestamp := Type(c.U32()), c.U32(), c.U64()
	switch id {
	case TypeLoad:
		l := &r.load
		*l = Load{Timestamp: timestamp, PID: c.U32(), TID: c.U32(), VMA: c.U64(), Addr: c.U64()}
		size := c.U64()
		l.Index, l.Name = c.U64(), string(c.CString())
		if padding := uint64(c.Len()) - size; size < uint64(c.Len()) {
			c.Bytes(padding) // perf takes the code from the end
		}
		l.Code = c.Bytes(size)
		return l
	case TypeMove:
		return &Move{Timestamp: timestamp, PID: c.U32(), TID: c.U32(), VMA: c.U64(),
			OldAddr: c.U64(), NewAddr: c.U64(), Size: c.U64(), Index: c.U64()}
	case TypeDebugInfo:
		d := &r.debug
		d.Timestamp, d.Addr, d.Entries = timestamp, c.U64(), d.Entries[:0]
		n := c.U64()
		d.Entries = slices.Grow(d.Entries, int(min(n, uint64(c.Len()/debugEntrySize))))
		for ; n > 0 && c.Err() == nil; n-- {
			e := DebugEntry{Addr: c.U64(), Line: c.U32(), Column: c.U32()}
			if file := c.CString(); string(file) != r.file {
				r.file = string(file)
			}
			e.File = r.file
			d.Entries = append(d.Entries, e)
		}
		return d
	case TypeClose:
		return &Close{Timestamp: timestamp}
	case TypeUnwind:
		size := c.U64()
		r.unwind = Unwind{Timestamp: timestamp, HeaderSize: c.U64(), MappedSize: c.U64(), Data: c.Bytes(size)}
		if r.unwind.HeaderSize > size {
			c.Fail("its header of %d bytes is larger than its %d bytes of data", r.unwind.HeaderSize, size)
		}
		return &r.unwind
	}
	return &Unknown{ID: id, Timestamp: timestamp, Body: c.Rest()}
}
