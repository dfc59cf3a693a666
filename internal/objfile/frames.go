package objfile

import (
	"cmp"
	"debug/elf"
	"slices"
	"sort"
	"sync"

	"github.com/perfspewd/perfspewd/internal/objfile/ehframe"
)

// frameTables are the places that may have an address's FDE, cheapest first.
type frameTables struct {
	index   ehframe.Index
	indexed []byte // the .eh_frame, if it has an index
	lists   []func() []ehframe.FDE
}

func (f *File) findFrames() {
	list := func(parse func() ([]ehframe.FDE, error)) {
		f.frames.lists = append(f.frames.lists, sync.OnceValue(func() []ehframe.FDE {
			fdes, _ := parse() // A damaged table has none.
			fdes = slices.DeleteFunc(
				fdes,
				func(fde ehframe.FDE) bool { return isDiscarded(fde.Start) || fde.Size == 0 },
			)
			slices.SortFunc(fdes, func(a, b ehframe.FDE) int { return cmp.Compare(a.Start, b.Start) })
			return fdes
		}))
	}
	header := f.segmentOf(elf.PT_GNU_EH_FRAME)
	if index, ok := ehframe.ParseIndex(header.data, header.addr); ok {
		f.frames.index, f.frames.indexed = index, f.from(index.Section)
	} else {
		list(func() ([]ehframe.FDE, error) { return f.readFDEs(0) })
	}
	list(func() ([]ehframe.FDE, error) {
		return ehframe.ParseDebug(f.holderOf(".debug_frame").contents(".debug_frame"))
	})
}

// holderOf returns the debug file if that may have a section which the file lacks.
func (f *File) holderOf(section string) *File {
	if f.find(section) >= 0 {
		return f
	}
	return cmp.Or(f.debugFile(), f)
}

// readFDEs takes an .eh_frame that is not loaded to lie at near.
func (f *File) readFDEs(near uint64) ([]ehframe.FDE, error) {
	i := f.find(".eh_frame")
	if i < 0 {
		return nil, nil
	}
	addr, data := cmp.Or(f.sections[i].Addr, near), f.sections[i].data
	if f.relocatable {
		data = f.relocated(i, addr)
	}
	return ehframe.Parse(data, addr)
}

func (t *frameTables) find(addr uint64) (ehframe.FDE, bool) {
	if fde, ok := t.index.Find(t.indexed, addr); ok {
		return fde, true
	}
	for _, list := range t.lists {
		fdes := list()
		i := sort.Search(len(fdes), func(i int) bool { return fdes[i].Start > addr }) - 1
		if i >= 0 && addr-fdes[i].Start < fdes[i].Size {
			return fdes[i], true
		}
	}
	return ehframe.FDE{}, false
}

// Rule returns how to get from the instruction at an address to its caller.
func (f *File) Rule(addr uint64) (_ ehframe.Rule, ok bool) {
	const maxInstructions = 1 << 20
	defer f.leave(f.enter())
	if fde, ok := f.frames.find(addr); ok && len(fde.Instructions) < maxInstructions {
		return fde.Rule(f.Machine, addr-fde.Start)
	}
	return ehframe.Rule{}, false
}

// Extent returns, without a name, the function that the unwind tables have at
// an address. It tells apart the functions of a stripped file.
func (f *File) Extent(addr uint64) (_ Symbol, ok bool) {
	defer f.leave(f.enter())
	fde, ok := f.frames.find(addr)
	return Symbol{Start: fde.Start, Size: fde.Size}, ok
}
