package jitdump

import (
	"errors"
	"slices"

	"github.com/perfspewd/perfspewd/debuginfo"
	"github.com/perfspewd/perfspewd/internal/objfile/ehframe"
)

// A Function is a load with the line table and unwind data that belong to it.
type Function struct {
	Load
	// Lines may hold inline frames, which a dump cannot store.
	Lines debuginfo.Table
	// Unwind has no Data for code that keeps a frame pointer.
	Unwind Unwind
}

// framePointerData is an .eh_frame_hdr with no entries. Without any unwind
// record perf ends a DWARF stack; with this one it follows the frame pointer.
var framePointerData = []byte{0: 1, 1: 0x1b, 2: 0x03, 3: 0x3b, 19: 0}

// Append adds the function's records to dst: lines, unwind data, then the load.
// Lines must be valid and closed.
func (f *Function) Append(dst []byte) []byte {
	if len(f.Lines.Entries) > 0 {
		dst = f.appendLines(dst)
	}
	unwind := f.Unwind
	if len(unwind.Data) == 0 {
		unwind = Unwind{HeaderSize: uint64(len(framePointerData)), Data: framePointerData}
	}
	unwind.Timestamp = f.Timestamp
	return f.Load.Append(unwind.Append(dst))
}

// appendLines is DebugInfo.Append for a table, and most of a function's bytes.
func (f *Function) appendLines(dst []byte) []byte {
	entries := f.Lines.Entries
	start := len(dst)
	dst = begin(dst, TypeDebugInfo, f.Timestamp, 0, f.Addr, uint64(len(entries)))
	for len(entries) > 0 {
		// Entries in one file are copies of the first, with two words changed.
		n := 1
		for n < len(entries) && entries[n].File == entries[0].File {
			n++
		}
		file := f.Lines.Files[entries[0].File]
		at, size := len(dst), debugEntrySize+len(file)
		dst = appendDebugEntry(slices.Grow(dst, n*size), 0, 0, file)[:at+n*size]
		for filled := size; filled < n*size; filled *= 2 {
			copy(dst[at+filled:], dst[at:at+filled])
		}
		for i := range entries[:n] {
			e, words := &entries[i], (*[16]byte)(dst[at+i*size:])
			le.PutUint64(words[:], f.Addr+uint64(e.Offset))
			le.PutUint64(words[8:], pair(e.Line, e.Column))
		}
		entries = entries[n:]
	}
	le.PutUint32(dst[start+4:], uint32(len(dst)-start))
	return dst
}

// SetEHFrame sets f.Unwind from an .eh_frame section with one CIE and the one
// FDE that describes f.Code. The FDE's own address and size are ignored.
func (f *Function) SetEHFrame(section []byte) error {
	fdes, err := ehframe.Parse(section, 0)
	if err != nil {
		return err
	}
	if len(fdes) != 1 {
		return errors.New("the .eh_frame of a function must hold exactly one FDE")
	}
	fdes[0].Start, fdes[0].Size = 0, uint64(len(f.Code))

	// perf places the data after the code, and resolves its offsets from there.
	data, header := ehframe.Build(fdes, f.unwindOffset())
	data = append(data, header...)
	f.Unwind = Unwind{HeaderSize: uint64(len(header)), MappedSize: uint64(len(data)), Data: data}
	return nil
}

func (f *Function) unwindOffset() uint64 { return (uint64(len(f.Code)) + 7) &^ 7 }

// Claim returns how many bytes from f.Addr perf takes the function to occupy:
// with unwind data, more than its code. A function that was loaded earlier
// into those bytes loses its name.
func (f *Function) Claim() uint64 {
	if f.Unwind.MappedSize == 0 {
		return uint64(len(f.Code))
	}
	return f.unwindOffset() + f.Unwind.MappedSize
}

// ReadFunction reads records into f up to and including the next load, pairing
// them as perf does. It reuses f's memory; f.Code is valid until the next read.
func (r *Reader) ReadFunction(f *Function) error {
	f.Lines.Reset()
	f.Unwind = Unwind{Data: f.Unwind.Data[:0]}
	var entries []DebugEntry
	for {
		record, err := r.Next()
		if err != nil {
			return err
		}
		switch record := record.(type) {
		case *DebugInfo:
			entries = record.Entries
		case *Unwind:
			own := f.Unwind.Data[:0]
			f.Unwind = *record
			f.Unwind.Data = append(own, record.Data...) //nolint:gocritic // own is its memory
		case *Load:
			f.Load = *record
			f.SetLines(entries)
			return nil
		}
	}
}

// SetLines sets f.Lines from a debug record's entries, and closes the table.
// f.Addr and f.Code must be set. An entry before the code covers its start.
func (f *Function) SetLines(entries []DebugEntry) {
	t := &f.Lines
	t.Reset()
	var file uint32
	indexes := map[string]uint32{}
	for _, e := range entries {
		if len(t.Files) == 0 || (e.File != t.Files[file] && e.File != SameFile) {
			var known bool
			if file, known = indexes[e.File]; !known {
				file, t.Files = uint32(len(t.Files)), append(t.Files, e.File)
				indexes[e.File] = file
			}
		}
		offset := min(max(e.Addr, f.Addr)-f.Addr, uint64(len(f.Code)))
		t.Entries = append(t.Entries, debuginfo.Entry{Offset: uint32(offset), Line: e.Line, Column: e.Column, File: file})
	}
	t.Close(uint32(len(f.Code)))
}
