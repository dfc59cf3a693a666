package object

import (
	"debug/elf"
	"errors"
	"fmt"

	"github.com/perfspewd/perfspewd/internal/cursor"
	"github.com/perfspewd/perfspewd/internal/objfile/ehframe"
)

const sectionHeaderSize = 64

// An elfObject is an object whose JIT has put the load addresses in its section headers.
type elfObject struct {
	budget
	machine     elf.Machine
	relocatable bool
	sections    []section
	symbols     []byte
	names       []byte // of the symbols
	wideIndexes []byte // of their sections, if there are very many
	// placeholderLines marks PHP, which gives each function line 1 of some file.
	placeholderLines bool
}

type section struct {
	name       string
	kind       elf.SectionType
	flags      elf.SectionFlag
	addr, size uint64
	link, info uint32
	data       []byte // nil for SHT_NOBITS
}

func (s *section) isCode() bool { return s.flags&elf.SHF_EXECINSTR != 0 && s.addr != 0 }

type symbol struct {
	name       uint32
	kind       elf.SymType
	section    *section // nil if there is none
	addr, size uint64
}

func parseELF(data []byte) ([]Function, error) {
	o := &elfObject{budget: newBudget(data)}
	var functions []Function
	err := o.readSections(data)
	if err == nil {
		functions, err = o.functions()
	}
	if err != nil {
		return nil, fmt.Errorf("corrupt ELF object: %w", err)
	}
	o.addFixups(functions)
	if err = o.addUnwind(functions); err != nil {
		err = fmt.Errorf("corrupt unwind data: %w", err)
	}
	if linesErr := o.addLines(functions); linesErr != nil {
		err = errors.Join(err, fmt.Errorf("corrupt DWARF: %w", linesErr))
	}
	return functions, err
}

// at returns a cursor at an offset in data, which has failed if that is past the end.
func at(data []byte, offset uint64) cursor.Cursor {
	c := cursor.New(data)
	c.Bytes(offset)
	return c
}

func (o *elfObject) readSections(data []byte) error {
	c := at(data, elf.EI_CLASS)
	if elf.Class(c.U8()) != elf.ELFCLASS64 || elf.Data(c.U8()) != elf.ELFDATA2LSB {
		return errors.New("it is not 64-bit and little-endian")
	}
	c = at(data, elf.EI_NIDENT)
	o.relocatable, o.machine = elf.Type(c.U16()) == elf.ET_REL, elf.Machine(c.U16())
	c.Bytes(20)
	tableOffset := c.U64()
	c.Bytes(12)
	count, namesIndex := uint64(c.U16()), int(c.U16())
	if c.Err() != nil {
		return c.Err()
	}
	// Numbers that need more than 16 bits are in the first section's header.
	first := at(data, tableOffset+32)
	size, link := first.U64(), first.U32()
	if count == 0 {
		count = size
	}
	if namesIndex == int(elf.SHN_XINDEX) {
		namesIndex = int(link)
	}
	if c = at(data, tableOffset); uint64(c.Len())/sectionHeaderSize < count || namesIndex >= int(count) {
		return fmt.Errorf("its %d section headers at byte %d do not fit its %d bytes", count, tableOffset, len(data))
	}

	o.sections = make([]section, count)
	names := make([]uint32, count)
	for i := range o.sections {
		s := &o.sections[i]
		names[i], s.kind, s.flags, s.addr = c.U32(), elf.SectionType(c.U32()), elf.SectionFlag(c.U64()), c.U64()
		contents := at(data, c.U64())
		s.size, s.link, s.info = c.U64(), c.U32(), c.U32()
		c.Bytes(16)
		if s.kind != elf.SHT_NOBITS && s.kind != elf.SHT_NULL {
			if s.data = contents.Bytes(s.size); contents.Err() != nil {
				return fmt.Errorf("section %d: %w", i, contents.Err())
			}
		}
	}
	for i := range o.sections {
		s := &o.sections[i]
		s.name = o.stringAt(o.sections[namesIndex].data, uint64(names[i]))
		if (s.kind == elf.SHT_SYMTAB || s.kind == elf.SHT_DYNSYM && o.symbols == nil) && uint64(s.link) < count {
			o.symbols, o.names = s.data, o.sections[s.link].data
		}
		if s.kind == elf.SHT_SYMTAB_SHNDX {
			o.wideIndexes = s.data
		}
	}
	return nil
}

// symbol returns a symbol with its final address, or zeros if there is no such symbol.
func (o *elfObject) symbol(index int) symbol {
	c := at(o.symbols, uint64(index)*elf.Sym64Size)
	s := symbol{name: c.U32(), kind: elf.ST_TYPE(uint8(c.U16()))}
	sectionIndex := int(c.U16())
	s.addr, s.size = c.U64(), c.U64()
	if sectionIndex == int(elf.SHN_XINDEX) {
		wide := at(o.wideIndexes, 4*uint64(index))
		sectionIndex = int(wide.U32())
	} else if sectionIndex >= int(elf.SHN_LORESERVE) {
		sectionIndex = 0
	}
	if sectionIndex > 0 && sectionIndex < len(o.sections) {
		if s.section = &o.sections[sectionIndex]; o.relocatable {
			s.addr += s.section.addr
		}
	}
	return s
}

func (o *elfObject) functions() ([]Function, error) {
	var functions []Function
	// Global symbols come last, and are the better of two names.
	for i := len(o.symbols)/elf.Sym64Size - 1; i > 0; i-- {
		s := o.symbol(i)
		if s.kind == elf.STT_FILE && o.stringAt(o.names, uint64(s.name)) == "JIT code" {
			o.placeholderLines = true
		}
		if s.kind != elf.STT_FUNC || s.section == nil || !s.section.isCode() {
			continue
		}
		offset := s.addr - s.section.addr
		if offset > s.section.size || s.size > s.section.size-offset {
			return nil, fmt.Errorf("symbol %d lies outside its section", i)
		}
		f := Function{Name: o.demangled(o.stringAt(o.names, uint64(s.name))), Addr: s.addr, Size: s.size}
		if f.Size == 0 { // as in assembly without .size: up to the next symbol
			f.Size = s.section.size - offset
		}
		if s.section.data != nil {
			f.Bytes = s.section.data[offset:]
		}
		if f.Size > 0 {
			functions = append(functions, f)
		}
	}
	if o.budget < 0 {
		return nil, errBudget
	}
	return arrange(functions)
}

// named returns the first section of a name, with its relocations applied.
func (o *elfObject) named(name string) section {
	for i, s := range o.sections {
		if s.name == name {
			s.data = o.relocated(i)
			return s
		}
	}
	return section{}
}

func (o *elfObject) addUnwind(functions []Function) error {
	if len(functions) == 0 {
		return nil
	}
	for i := range o.sections {
		// A section that is not loaded must still be in reach of 32-bit offsets.
		if s := &o.sections[i]; s.name == ".eh_frame" && s.addr == 0 {
			s.addr = functions[0].Addr
		}
	}
	s := o.named(".eh_frame")
	fdes, err := ehframe.Parse(s.data, s.addr)
	for _, fde := range fdes {
		f := find(functions, fde.Start)
		if fde.Start == 0 { // PHP counts from the start of its code
			f, fde.Start = &functions[0], functions[0].Addr
		}
		if !o.spend(len(fde.CIE.Instructions)) {
			return errBudget
		}
		if f != nil && f.Addr == fde.Start {
			f.EHFrame, _ = ehframe.Build([]ehframe.FDE{fde}, fde.Start)
		}
	}
	return err
}
