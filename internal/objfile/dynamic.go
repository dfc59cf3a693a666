package objfile

import (
	"cmp"
	"debug/elf"
	"fmt"
	"iter"
	"slices"

	"github.com/perfspewd/perfspewd/internal/cursor"
)

// tag returns a value from the dynamic section, or 0.
func (f *File) tag(wanted elf.DynTag) uint64 {
	for c := cursor.New(f.segmentOf(elf.PT_DYNAMIC).data); c.Len() > 0; {
		switch tag, value := elf.DynTag(c.U64()), c.U64(); tag {
		case wanted:
			return value
		case elf.DT_NULL:
			return 0
		}
	}
	return 0
}

// Loader returns the path of the program's dynamic loader, or "".
func (f *File) Loader() string {
	defer f.leave(f.enter())
	return string(bytesAt(f.segmentOf(elf.PT_INTERP).data, 0))
}

// loaderSymbols finds the dynamic symbols without section headers.
func (f *File) loaderSymbols() (t symbolTable) {
	start, end := f.tag(elf.DT_SYMTAB), ^uint64(0)
	// No tag gives the number of symbols, but the next table bounds it.
	for _, tag := range []elf.DynTag{elf.DT_STRTAB, elf.DT_HASH, elf.DT_GNU_HASH, elf.DT_VERSYM} {
		if next := f.tag(tag); next > start {
			end = min(end, next)
		}
	}
	if start != 0 {
		t.set(slice(f.from(start), 0, end-start), slice(f.from(f.tag(elf.DT_STRTAB)), 0, f.tag(elf.DT_STRSZ)))
	}
	return t
}

// A slot is a word that the loader fills in.
type slot struct {
	addr, addend uint64
	kind         relocationKind
	symbol       int
}

func (f *File) slots(table, size elf.DynTag, skipped uint64) iter.Seq[slot] {
	return func(yield func(slot) bool) {
		rows := slice(slice(f.from(f.tag(table)), 0, f.tag(size)), skipped*rowSize, maxTable)
		for c := cursor.New(rows); c.Len() >= rowSize; {
			s := slot{addr: c.U64(), kind: relocationKind{f.Machine, c.U32()}, symbol: int(c.U32()), addend: c.U64()}
			if !yield(s) {
				return
			}
		}
	}
}

// dataSlots leaves out the many that have no symbol, which come first.
func (f *File) dataSlots() iter.Seq[slot] {
	return f.slots(elf.DT_RELA, elf.DT_RELASZ, f.tag(elf.DT_RELACOUNT)) //nolint:misspell // ELF's own word
}

func (s *slot) isPointer() bool {
	return s.addend == 0 &&
		(s.kind == x86(elf.R_X86_64_GLOB_DAT) || s.kind == arm(elf.R_AARCH64_GLOB_DAT) || s.kind == riscv(elf.R_RISCV_64))
}

// PointerTo returns where the loader puts a symbol's address for the file's own code.
func (f *File) PointerTo(name string) (addr uint64, ok bool) {
	defer f.leave(f.enter())
	for s := range f.dataSlots() {
		if s.isPointer() && hasName(f.dynsym.names, f.symbol(&f.dynsym, s.symbol).name, name) {
			return s.addr, true
		}
	}
	return 0, false
}

// readStubs names the entries of the PLT. Linkers lay it out in many ways, so
// each entry is named for the slot through which it jumps.
func (f *File) readStubs() (stubs []Symbol) {
	const maxStubs = 1 << 20
	targets := map[uint64]slot{}
	for _, table := range []iter.Seq[slot]{f.slots(elf.DT_JMPREL, elf.DT_PLTRELSZ, 0), f.dataSlots()} {
		for s := range table {
			if len(targets) < maxStubs && (s.symbol == 0 || s.addend == 0) {
				targets[s.addr] = s
			}
		}
	}
	b := newBudget(len(targets) * rowSize)
	for _, name := range []string{".plt", ".plt.sec", ".plt.got", ".iplt"} {
		i := f.find(name)
		if i < 0 {
			continue
		}
		section, size := &f.sections[i], uint64(16)
		if name == ".plt.got" && !startsWithLandingPad(section.data) {
			size = 8
		}
		for at := uint64(0); at < min(uint64(len(section.data)), 16*maxStubs); {
			target, ok := targets[jumpSlot(f.Machine, slice(section.data, at, size), section.Addr+at)]
			if !ok && f.Machine != elf.EM_X86_64 { // Entries that authenticate are longer.
				at += 4
				continue
			}
			if ok {
				stubs = append(stubs, Symbol{f.targetName(target, &b) + "@plt", section.Addr + at, size})
			}
			at += size
		}
	}
	slices.SortFunc(stubs, func(a, b Symbol) int { return cmp.Compare(a.Start, b.Start) })
	return stubs
}

// targetName gives the function that a resolver picks the name of that resolver.
func (f *File) targetName(s slot, b *budget) string {
	if s.symbol != 0 {
		return b.stringAt(f.dynsym.names, uint64(f.symbol(&f.dynsym, s.symbol).name))
	}
	x := f.symbols()
	byAddress := func(p place, addr uint64) int { return cmp.Compare(p.addr, addr) }
	first, _ := slices.BinarySearchFunc(x.places, s.addend, byAddress)
	if end, _ := slices.BinarySearchFunc(x.places, s.addend+1, byAddress); first < end && *b >= 0 {
		name := f.choose(x, first, end).Name
		b.spend(len(name))
		return name
	}
	return fmt.Sprintf("*ABS*+%#x", s.addend) // as objdump has it
}

func startsWithLandingPad(code []byte) bool { return string(slice(code, 0, 4)) == "\xf3\x0f\x1e\xfa" } // endbr64

// jumpSlot returns the address from which a stub at addr loads its target, or 0.
func jumpSlot(machine elf.Machine, code []byte, addr uint64) uint64 {
	c := cursor.New(code)
	switch machine {
	case elf.EM_X86_64:
		if startsWithLandingPad(code) {
			c.U32()
		}
		op := c.U8()
		if op == 0xf2 { // bnd
			op = c.U8()
		}
		if op == 0xff && c.U8() == 0x25 { // jmp *offset(%rip)
			offset := int32(c.U32())
			return addr + uint64(c.Offset()) + uint64(offset)
		}
	case elf.EM_AARCH64:
		if page, load := c.U32(), c.U32(); page&0x9f00001f == 0x90000010 && load&0xffc003ff == 0xf9400211 { // adrp, ldr
			pages := int64(int32(page<<8)>>13<<2) | int64(page>>29&3)
			return addr&^0xfff + uint64(pages<<12) + 8*uint64(load>>10&0xfff)
		}
	case elf.EM_RISCV:
		if upper, load := c.U32(), c.U32(); upper&0xfff == 0xe17 && load&0xfffff == 0xe3e03 { // auipc, ld
			return addr + uint64(int32(upper&^0xfff)) + uint64(int32(load)>>20)
		}
	}
	return 0
}
