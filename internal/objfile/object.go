package objfile

import (
	"cmp"
	"debug/elf"
	"fmt"
	"slices"

	"github.com/perfspewd/perfspewd/debuginfo"
	"github.com/perfspewd/perfspewd/internal/objfile/ehframe"
)

// An Object is an ELF file that a JIT made in memory, with the load addresses in
// its section headers. Unlike a File it is read whole, by one goroutine, and says
// what is damaged. What it returns points into its data.
type Object struct {
	file   *File
	budget budget
}

// NewObject reads an object's headers.
func NewObject(data []byte) (*Object, error) {
	f, err := New(data)
	if err != nil {
		return nil, err
	}
	f.debugFile = func() *File { return nil }
	return &Object{f, newBudget(len(data))}, f.torn
}

// A Definition is a function, named by its Signature.
type Definition struct {
	Symbol
	// Code is nil if the object has no copy of it.
	Code []byte
}

// Functions returns the functions, global ones first. One without a size, as in
// assembly, reaches to the end of its section.
func (o *Object) Functions() (functions []Definition, err error) {
	t := &o.file.symtab
	if t.rows == nil {
		t = &o.file.dynsym
	}
	for i := t.len() - 1; i > 0; i-- {
		s := o.file.symbol(t, i)
		if s.kind != elf.STT_FUNC || s.section == nil || !s.section.IsCode() {
			continue
		}
		offset := s.Start - s.section.Addr
		if offset > s.section.Size || s.Size > s.section.Size-offset {
			return nil, fmt.Errorf("symbol %d lies outside its section", i)
		}
		s.Name, s.Size = o.signature(o.budget.stringAt(t.names, uint64(s.name))), cmp.Or(s.Size, s.section.Size-offset)
		if o.budget < 0 {
			return nil, errBudget
		}
		f := Definition{Symbol: s.Symbol}
		if s.section.data != nil {
			f.Code = s.section.data[offset:][:s.Size]
		}
		if s.Size > 0 {
			functions = append(functions, f)
		}
	}
	return functions, nil
}

func (o *Object) signature(symbol string) string {
	name := Signature(symbol)
	o.budget.spend(len(name))
	return name
}

// HasSource reports whether the symbol table names a source file.
func (o *Object) HasSource(name string) bool {
	t := &o.file.symtab
	for i := range t.len() {
		if s := o.file.symbol(t, i); s.kind == elf.STT_FILE && hasName(t.names, s.name, name) {
			return true
		}
	}
	return false
}

// Fixups returns the addresses in the code that the JIT's linker has to fill in.
func (o *Object) Fixups() (addrs []uint64) {
	sections := o.file.sections
	for r := range o.file.relocations(&o.budget, func(i int) bool { return sections[i].IsCode() }) {
		if !slices.Contains(oftenUnchanged, r.kind) {
			addrs = append(addrs, sections[r.target].Addr+r.offset)
		}
	}
	return addrs
}

// FDEs returns the unwind rules. A section that is not loaded must still be in
// reach of 32-bit offsets, and is taken to lie at near.
func (o *Object) FDEs(near uint64) ([]ehframe.FDE, error) {
	fdes, err := o.file.readFDEs(near)
	for _, fde := range fdes {
		if !o.budget.spend(len(fde.CIE.Instructions)) {
			return nil, errBudget
		}
	}
	return fdes, err
}

// Table returns the lines of a range of code, with an entry wherever the position
// or the inlined call changes. It is valid, but not closed.
func (o *Object) Table(start, size uint64) (debuginfo.Table, error) {
	d := o.file.debugInfo()
	t := tableBuilder{object: o, start: start, files: map[string]uint32{}, frames: map[*inlinedCall]uint32{nil: 0}}
	err := d.err
	for hit := range d.byAddress.Overlapping(start, start+size) {
		t.unit = hit.Value
		err = cmp.Or(err, t.unit.sourceMap().err)
		t.addRows(max(hit.Start, start), min(hit.End, start+size))
	}
	if o.budget < 0 || d.budget < 0 {
		err = errBudget
	}
	return t.Table, err
}

type tableBuilder struct {
	debuginfo.Table
	object *Object
	start  uint64
	unit   *unit
	files  map[string]uint32
	frames map[*inlinedCall]uint32
}

func (t *tableBuilder) addRows(from, to uint64) {
	for _, row := range t.unit.source.rowsFrom(from) {
		if row.Start >= to || !t.object.budget.spend(16) {
			return
		}
		addr, end := max(row.Start, from), min(row.End, to)
		for call := range t.unit.source.calls.Overlapping(addr, end) {
			if addr < call.Start {
				t.add(addr, row.Value, nil)
			}
			t.add(max(addr, call.Start), row.Value, call.Value)
			addr = call.End
		}
		if addr < end {
			t.add(addr, row.Value, nil)
		}
	}
}

func (t *tableBuilder) add(addr uint64, p position, call *inlinedCall) {
	if t.object.budget.spend(16) {
		t.Entries = append(t.Entries, debuginfo.Entry{
			Offset: uint32(addr - t.start), Line: p.line, Column: p.column, File: t.file(p), Frame: t.frame(call),
		})
	}
}

func (t *tableBuilder) file(p position) uint32 {
	name := t.unit.file(p)
	t.object.budget.spend(len(name) / 16)
	index, known := t.files[name]
	if !known {
		t.object.budget.spend(len(name))
		index, t.Files = uint32(len(t.Files)), append(t.Files, name)
		t.files[name] = index
	}
	return index
}

func (t *tableBuilder) frame(call *inlinedCall) uint32 {
	var missing []*inlinedCall
	for c := call; c != nil && t.frames[c] == 0 && t.object.budget.spend(64+len(t.unit.nameOf(c))); c = c.parent {
		missing = append(missing, c)
	}
	for _, c := range slices.Backward(missing) {
		f := debuginfo.Frame{Parent: t.frames[c.parent], File: t.file(c.site), Line: c.site.line, Column: c.site.column}
		if t.object.budget >= 0 {
			f.Name = t.object.signature(c.name)
		}
		t.Frames = append(t.Frames, f)
		t.frames[c] = uint32(len(t.Frames))
	}
	return t.frames[call]
}
