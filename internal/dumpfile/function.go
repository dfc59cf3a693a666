package dumpfile

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"

	"github.com/perfspewd/perfspewd/debuginfo"
	"github.com/perfspewd/perfspewd/internal/objfile/ehframe"
	"github.com/perfspewd/perfspewd/jitdump"
)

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

// Function reads one function, and repairs what its writer got wrong.
func (x *Index) Function(l *Load) (Function, error) {
	place := Place{Offset: l.Offset, InlineOffset: l.InlineOffset}
	if l.hasRules {
		place.UnwindOffset = l.UnwindOffset
	}
	stored, err := x.Read(place)
	if err != nil || len(stored.Code) != int(l.Size) {
		return Function{}, fmt.Errorf("%s: %w", x.path, cmp.Or(err, ErrChanged))
	}
	own := jitdump.Function{Load: stored.Load, Lines: stored.Lines}
	own.Code, stored.Lines = bytes.Clone(stored.Code), debuginfo.Table{}
	f := Function{Name: own.Name, Code: own.Code}
	x.patch(l, f.Code)
	if l.hasRules {
		f.Unwind, f.UnwindErr = rules(&stored.Unwind, own.Addr, uint64(l.Size), l.ownsUnwind)
	}
	if len(own.Lines.Entries)+len(own.Lines.Others) == 0 {
		own.Lines = debuginfo.Table{}
		if err := x.readLines(l, &own); err != nil {
			return Function{}, fmt.Errorf("%s: %w", x.path, err)
		}
	}
	f.Lines = own.Lines
	return f, nil
}

func (x *Index) readLines(l *Load, f *jitdump.Function) error {
	entries, _, err := x.Entries(l)
	for i := range entries {
		entries[i].Addr -= x.Bias
	}
	if x.fromV8 {
		advanceNames(entries)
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

func splitUnwind(u *jitdump.Unwind) (frames, header []byte) {
	if HeaderFirst(u) {
		return u.Data[u.HeaderSize:], u.Data[:u.HeaderSize]
	}
	split := uint64(len(u.Data)) - u.HeaderSize
	return u.Data[:split], u.Data[split:]
}

// isAbsolute reports whether an .eh_frame_hdr gives the address of its section.
func isAbsolute(header []byte) bool {
	return len(header) >= 8 && header[0] == 1 && header[1] != 0 && header[1]&0xf0 == 0
}

// servesSeveral reports whether the unwind record at an offset can describe more than the next load.
func (x *Index) servesSeveral(offset int64) bool {
	u, err := decodeAt[*jitdump.Unwind](&x.Reader, offset)
	if err != nil {
		return false
	}
	_, header := splitUnwind(u)
	return isAbsolute(header)
}

// rules returns the FDEs in u that describe the size bytes at addr.
func rules(u *jitdump.Unwind, addr, size uint64, own bool) ([]ehframe.FDE, error) {
	frames, header := splitUnwind(u)

	// The FDEs count from where the section lies: right after the code, unless
	// the header gives an absolute address. ORC does, for one section that
	// serves several loads, but keeps only the low half of it.
	position := (size + 7) &^ 7
	absolute := isAbsolute(header)
	if absolute {
		position = uint64(int32(le.Uint32(header[4:]) - uint32(addr)))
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
