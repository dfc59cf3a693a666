// Package elfobj writes JIT functions as one ELF shared object that perf,
// objdump and addr2line read: symbols, code, DWARF and unwind tables.
package elfobj

import (
	"bufio"
	"crypto/sha256"
	"debug/elf"
	"encoding/binary"
	"io"

	"github.com/perfspewd/perfspewd/debuginfo"
	"github.com/perfspewd/perfspewd/internal/objfile/ehframe"
)

// TextStart is the lowest address that a function can have.
const TextStart = 0x100

const buildIDSize = 20

var le = binary.LittleEndian

// A Function is one symbol.
type Function struct {
	Name string
	// Addr is its address in the object, and also its offset in the file.
	Addr, Size uint64
	// Code is empty if the bytes are not known.
	Code []byte
	// Lines must be valid, and closed at Size.
	Lines debuginfo.Table
	// Unwind is sorted, and its addresses count from the function's start.
	Unwind []ehframe.FDE
	// Stub marks a symbol that only names the target of calls.
	Stub bool
}

// An Object is the content of one file.
type Object struct {
	Machine elf.Machine
	// Functions are sorted by address and do not overlap. Gaps between them
	// are holes in the file. There is at least one.
	Functions []*Function
	// UnwindAddr is the address of the unwind tables: a multiple of 8, after
	// the functions and within 2 GiB of them. Zero means right after them.
	UnwindAddr uint64
}

// A Layout describes a written object.
type Layout struct {
	BuildID []byte
	// UnwindOffset is where the unwind tables are in the file.
	UnwindOffset uint64
}

// End returns the address after the last function.
func (o *Object) End() uint64 {
	last := o.Functions[len(o.Functions)-1]
	return last.Addr + last.Size
}

// UnwindSize returns the size of the unwind tables, or zero if no function has rules.
func (o *Object) UnwindSize() uint64 {
	fdes := o.fdes()
	if len(fdes) == 0 {
		return 0
	}
	frames, header := ehframe.Build(fdes, 0)
	return uint64(len(frames) + len(header))
}

func (o *Object) fdes() (fdes []ehframe.FDE) {
	for _, f := range o.Functions {
		for _, fde := range f.Unwind {
			fde.Start += f.Addr
			fdes = append(fdes, fde)
		}
	}
	return fdes
}

// A chunk is bytes at an offset of the file.
type chunk struct {
	offset uint64
	data   []byte
}

// Write writes the object to an empty file.
func (o *Object) Write(w io.WriterAt) (Layout, error) {
	chunks, layout := o.assemble()

	// The id covers all the content, so the same code under a new name gets a
	// new one, and perf's cache cannot answer with the old name.
	hash := sha256.New()
	for _, c := range chunks {
		hash.Write(le.AppendUint64(nil, c.offset))
		hash.Write(c.data)
	}
	layout.BuildID = hash.Sum(nil)[:buildIDSize]
	copy(chunks[0].data[noteOffset+noteSize-buildIDSize:], layout.BuildID)

	const smallGap = 4096 // a smaller hole saves no disk
	var zeros [smallGap]byte
	file := io.NewOffsetWriter(w, 0)
	out := bufio.NewWriterSize(file, 64<<10) // keeps its first error for Flush
	var at uint64
	for _, c := range chunks {
		if gap := c.offset - at; gap <= smallGap {
			_, _ = out.Write(zeros[:gap])
		} else if err := out.Flush(); err != nil {
			return layout, err
		} else if _, err := file.Seek(int64(c.offset), io.SeekStart); err != nil {
			return layout, err
		}
		_, _ = out.Write(c.data)
		at = c.offset + uint64(len(c.data))
	}
	return layout, out.Flush()
}
