package dumpfile

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/perfspewd/perfspewd/debuginfo"
	"github.com/perfspewd/perfspewd/internal/dumpfile/sidefile"
	"github.com/perfspewd/perfspewd/internal/objfile/ehframe"
	"github.com/perfspewd/perfspewd/jitdump"
)

var errChanged = errors.New("the file changed while it was read")

// A Function is all that a dump and its side file say about one load.
type Function struct {
	Name string
	Code []byte
	// Lines is valid and closed.
	Lines debuginfo.Table
	// Unwind is sorted, and its addresses count from the start of Code.
	Unwind []ehframe.FDE
	// UnwindErr says why the function's unwind data could not be used.
	UnwindErr error
}

func (x *Index) readerAt(offset int64) *jitdump.Reader {
	x.buffer.Reset(x.file.from(offset))
	return jitdump.NewRecordReader(x.buffer)
}

func next[R jitdump.Record](r *jitdump.Reader) (R, error) {
	record, err := r.Next()
	typed, ok := record.(R)
	if !ok {
		return typed, errors.Join(errChanged, err)
	}
	return typed, nil
}

// Function reads one function. It is not safe for concurrent use.
func (x *Index) Function(l *Load) (Function, error) {
	load, err := next[*jitdump.Load](x.readerAt(l.Offset))
	if err != nil || len(load.Code) != int(l.Size) {
		return Function{}, fmt.Errorf("%s: %w", x.file.path, cmp.Or(err, errChanged))
	}
	stored := jitdump.Function{Load: *load}
	stored.Code = bytes.Clone(load.Code)
	if err := x.readLines(l, &stored); err != nil {
		return Function{}, fmt.Errorf("%s: %w", x.file.path, err)
	}
	f := Function{Name: stored.Name, Code: stored.Code, Lines: stored.Lines}
	if l.unwindOffset != 0 {
		unwind, err := next[*jitdump.Unwind](x.readerAt(l.unwindOffset))
		if err != nil {
			return Function{}, fmt.Errorf("%s: %w", x.file.path, err)
		}
		f.Unwind, f.UnwindErr = rules(unwind, stored.Addr, uint64(l.Size), l.ownsUnwind)
	}
	return f, nil
}

func (x *Index) readLines(l *Load, f *jitdump.Function) error {
	if offset, ok := x.inlines[l.index]; ok {
		record, err := sidefile.NewRecordReader(x.side.from(offset)).Next()
		inline, ok := record.(sidefile.Inline)
		if !ok {
			return errors.Join(errChanged, err)
		}
		f.Lines = inline.Lines
		f.Lines.Close(l.Size)
		return nil
	}
	entries, _, err := x.Entries(l)
	for i := range entries {
		entries[i].Addr -= x.Bias
	}
	if len(entries) > 0 && x.BytecodeLines(f.Name) {
		entries = []jitdump.DebugEntry{firstLine(&f.Load, entries[0])}
	}
	f.SetLines(entries)
	cleanFiles(f)
	return err
}

// HeaderFirst reports whether unwind data is in the specification's order,
// which perf cannot read. A header starts with its version, 1, and an .eh_frame
// with a length, which is even.
func HeaderFirst(u *jitdump.Unwind) bool {
	return u.HeaderSize > 0 && uint64(len(u.Data)) > u.HeaderSize && u.Data[0] == 1
}

// rules returns the FDEs in u that describe the size bytes at addr.
func rules(u *jitdump.Unwind, addr, size uint64, own bool) ([]ehframe.FDE, error) {
	split := uint64(len(u.Data)) - u.HeaderSize
	frames, header := u.Data[:split], u.Data[split:]
	if HeaderFirst(u) {
		header, frames = u.Data[:u.HeaderSize], u.Data[u.HeaderSize:]
	}

	// The FDEs count from where the section lies: right after the code, unless
	// the header gives an absolute address. ORC does, for one section that
	// serves several loads, but keeps only the low half of it.
	position := (size + 7) &^ 7
	absolute := len(header) >= 8 && header[0] == 1 && header[1] != 0 && header[1]&0xf0 == 0
	if absolute {
		position = uint64(int32(le.Uint32(header[4:]) - uint32(addr)))
	} else if !own {
		return nil, nil
	}
	fdes, err := ehframe.Parse(bytes.Clone(frames), position)
	if err != nil {
		return nil, err
	}
	for i := range fdes {
		if fdes[i].Start-addr < size {
			fdes[i].Start -= addr // it was stored as an absolute address
		}
	}
	if len(fdes) == 1 && own && !absolute && (fdes[0].Start >= size || fdes[0].Size >= size) {
		fdes[0].Start = 0 // whatever layout its writer had in mind
	}
	fdes = slices.DeleteFunc(fdes, func(fde ehframe.FDE) bool { return fde.Start >= size || fde.Size == 0 })
	for i := range fdes {
		fdes[i].Size = min(fdes[i].Size, size-fdes[i].Start)
	}
	slices.SortFunc(fdes, func(a, b ehframe.FDE) int { return cmp.Compare(a.Start, b.Start) })
	return fdes, nil
}
