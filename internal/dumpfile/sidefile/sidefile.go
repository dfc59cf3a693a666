// Package sidefile reads and writes jit-PID.side, which lies beside a dump and
// holds what jitdump has no record for. docs/files.md gives the format.
package sidefile

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/perfspewd/perfspewd/debuginfo"
	"github.com/perfspewd/perfspewd/internal/cursor"
	"github.com/perfspewd/perfspewd/internal/wire"
)

const (
	magic = "PSPWSIDE"
	// Version is the format's version.
	Version = 2
)

var le = binary.LittleEndian

// ErrNotSideFile means that the input does not start with a whole header.
var ErrNotSideFile = errors.New("not a perfspewd side file")

// Header says which process the files describe.
type Header struct {
	PID uint32
	// Token is a random number that names this set of files. It is zero beside a copy of another writer's dump.
	Token uint64
	// Created is the timestamp in the header of the dump that it belongs to.
	Created uint64
	// StartTicks, Inode and BootID tell the process from others with its pid.
	StartTicks, Inode uint64
	BootID            string
}

// A Record is an Inline, Unload, Lost, Stream, File, Latest, Checkpoint, Omitted or wire.Note.
type Record interface {
	Append(dst []byte) []byte
}

// Inline is the closed line table, with inline frames and other views, of the load with Index.
type Inline struct {
	Index uint64
	Lines debuginfo.Table
}

// Unload says when the load with Index was freed or moved away.
type Unload struct{ Index, Time uint64 }

// Lost counts functions that are missing from the dump. Counts add up.
type Lost struct{ Count uint64 }

// Stream reserves the code indexes that have ID in their high bits.
type Stream struct{ ID uint32 }

// File names another file of ours in the same directory.
type File struct{ Name string }

const (
	typeHeader wire.Type = iota + 1
	typeInline
	typeUnload
	typeLost
	typeStream
	typeFile
	typeLatest
	typeCheckpoint
	typeOmitted
)

// Append adds the start of a file to dst.
func (h Header) Append(dst []byte) []byte {
	dst = wire.AppendHeader(append(dst, magic...), typeHeader, 0, 40+len(h.BootID)+1)
	dst = le.AppendUint32(le.AppendUint32(dst, Version), h.PID)
	for _, v := range []uint64{h.Token, h.Created, h.StartTicks, h.Inode} {
		dst = le.AppendUint64(dst, v)
	}
	return append(append(dst, h.BootID...), 0)
}

// Append implements Record.
func (r Inline) Append(dst []byte) []byte {
	dst = wire.AppendHeader(dst, typeInline, 0, 8+wire.TableSize(&r.Lines))
	return wire.AppendTable(le.AppendUint64(dst, r.Index), &r.Lines)
}

// Append implements Record.
func (r Unload) Append(dst []byte) []byte {
	return le.AppendUint64(le.AppendUint64(wire.AppendHeader(dst, typeUnload, 0, 16), r.Index), r.Time)
}

// Append implements Record.
func (r Lost) Append(dst []byte) []byte {
	return le.AppendUint64(wire.AppendHeader(dst, typeLost, 0, 8), r.Count)
}

// Append implements Record.
func (r Stream) Append(dst []byte) []byte {
	return le.AppendUint32(wire.AppendHeader(dst, typeStream, 0, 4), r.ID)
}

// Append implements Record.
func (r File) Append(dst []byte) []byte {
	return append(wire.AppendHeader(dst, typeFile, 0, len(r.Name)), r.Name...)
}

// A Reader reads the records of a side file in order.
type Reader struct {
	Header      Header
	in          *bufio.Reader
	offset, end int64
}

// NewReader reads the header.
func NewReader(r io.Reader) (*Reader, error) {
	in := bufio.NewReader(r)
	var start [len(magic)]byte
	if _, err := io.ReadFull(in, start[:]); err != nil || string(start[:]) != magic {
		return nil, ErrNotSideFile
	}
	frame, err := wire.Read(in)
	c := cursor.New(frame.Body)
	version := c.U32()
	h := Header{PID: c.U32(), Token: c.U64(), Created: c.U64(), StartTicks: c.U64(), Inode: c.U64(), BootID: string(c.CString())}
	switch {
	case version > Version:
		return nil, fmt.Errorf("the side file has version %d, and this perfspewd reads up to %d; upgrade it", version, Version)
	case err != nil || frame.Type != typeHeader || c.Err() != nil:
		return nil, ErrNotSideFile
	}
	return &Reader{Header: h, in: in, end: int64(len(magic) + frame.Size())}, nil
}

// Offset returns where the record that Next last returned starts.
func (r *Reader) Offset() int64 { return r.offset }

// End returns where the last whole record ends.
func (r *Reader) End() int64 { return r.end }

// Next returns the next record. It skips unknown ones, and returns io.EOF after
// the last whole one: a torn tail describes nothing that is in the dump.
func (r *Reader) Next() (Record, error) {
	for {
		frame, err := wire.Read(r.in)
		if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			return nil, io.EOF
		}
		var record Record
		if err == nil {
			record, err = parse(frame)
		}
		if err != nil {
			return nil, fmt.Errorf("side file record at offset %d: %w", r.end, err)
		}
		r.offset, r.end = r.end, r.end+int64(frame.Size())
		if record != nil {
			return record, nil
		}
	}
}

// Decode parses one whole record. It returns nil for an unknown one.
func Decode(data []byte) (Record, error) {
	frame, _, err := wire.Split(data)
	if err != nil {
		return nil, err
	}
	return parse(frame)
}

// Skim is Decode for building an index: it leaves out an Inline's lines, and skips a Checkpoint.
func Skim(data []byte) (Record, error) {
	frame, _, err := wire.Split(data)
	switch {
	case err != nil || frame.Type == typeCheckpoint:
		return nil, err
	case frame.Type == typeInline && len(frame.Body) >= 8:
		return Inline{Index: le.Uint64(frame.Body)}, nil
	}
	return parse(frame)
}

func parse(frame wire.Frame) (record Record, err error) {
	c := cursor.New(frame.Body)
	switch frame.Type {
	case typeInline:
		inline := Inline{Index: c.U64()}
		if inline.Lines, err = wire.ParseTable(c.Rest()); err == nil {
			err = inline.Lines.Validate()
		}
		record = inline
	case typeUnload:
		record = Unload{Index: c.U64(), Time: c.U64()}
	case typeLost:
		record = Lost{Count: c.U64()}
	case typeStream:
		record = Stream{ID: c.U32()}
	case typeFile:
		record = File{Name: string(c.Rest())}
	case typeLatest:
		record = Latest{Checkpoint: int64(c.U64() & (1<<62 - 1)), MapSize: int64(c.U64()), MapTime: int64(c.U64())}
	case typeCheckpoint:
		record = parseCheckpoint(&c)
	case wire.TypeNote:
		record, err = wire.ParseNote(frame.Body)
	case typeOmitted:
		record = parseOmitted(&c)
	}
	return record, errors.Join(c.Err(), err)
}
