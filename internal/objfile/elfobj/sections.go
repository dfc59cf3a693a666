package elfobj

import (
	"cmp"
	"debug/elf"
	"encoding/binary"

	"github.com/perfspewd/perfspewd/internal/objfile/ehframe"
)

const (
	headerSize  = 64
	segmentSize = 56
	sectionSize = 64
	symbolSize  = 24

	noteOffset = headerSize + 2*segmentSize
	noteSize   = 16 + buildIDSize

	// riscvFlags says RV64GC with the double-float ABI, as Linux uses.
	riscvFlags = 0x5
)

// assembly is a file being put together.
type assembly struct {
	chunks   []chunk
	sections []elf.Section64
	names    stringTable
	end      uint64
}

type stringTable []byte

func (t *stringTable) add(s string) uint32 {
	offset := len(*t)
	*t = append(append(*t, s...), 0)
	return uint32(offset)
}

// declare adds a section header and returns its index.
func (a *assembly) declare(name string, kind elf.SectionType, s elf.Section64) uint16 {
	s.Name, s.Type, s.Addralign = a.names.add(name), uint32(kind), max(s.Addralign, 1)
	a.sections = append(a.sections, s)
	return uint16(len(a.sections) - 1)
}

// place puts data at the end of the file and returns its offset.
func (a *assembly) place(data []byte, align uint64) uint64 {
	offset := alignUp(a.end, max(align, 1))
	a.chunks, a.end = append(a.chunks, chunk{offset, data}), offset+uint64(len(data))
	return offset
}

func (a *assembly) add(name string, kind elf.SectionType, data []byte, s elf.Section64) uint16 {
	s.Off, s.Size = a.place(data, s.Addralign), uint64(len(data))
	return a.declare(name, kind, s)
}

func alignUp(v, align uint64) uint64 { return (v + align - 1) &^ (align - 1) }

// assemble returns the file's chunks in order, with a build id of zeros.
func (o *Object) assemble() ([]chunk, Layout) {
	a := &assembly{chunks: []chunk{{}}, end: TextStart}
	a.sections, a.names = []elf.Section64{{}}, stringTable{0}
	const alloc, exec = uint64(elf.SHF_ALLOC), uint64(elf.SHF_ALLOC | elf.SHF_EXECINSTR)
	a.declare(".note.gnu.build-id", elf.SHT_NOTE, elf.Section64{Flags: alloc, Addr: noteOffset, Off: noteOffset, Size: noteSize, Addralign: 4})

	for _, f := range o.Functions {
		if len(f.Code) > 0 {
			a.chunks, a.end = append(a.chunks, chunk{f.Addr, f.Code}), f.Addr+f.Size
		}
	}
	codeEnd := a.end
	text := a.declare(".text", elf.SHT_PROGBITS, elf.Section64{Flags: exec, Addr: TextStart, Off: TextStart, Size: codeEnd - TextStart})
	if o.End() > codeEnd {
		// With no bytes in the file, objdump does not show zeros as their code.
		a.declare(".text.unknown", elf.SHT_NOBITS, elf.Section64{Flags: exec, Addr: codeEnd, Off: codeEnd, Size: o.End() - codeEnd})
	}

	// The header is there even with no rules: without one, perf ends a DWARF
	// stack where it could follow the frame pointer. No segment holds the
	// tables, as libdw would take all addresses up to them to be this object's.
	unwindAddr := cmp.Or(o.UnwindAddr, alignUp(o.End(), 8))
	frames, header := ehframe.Build(o.fdes(), unwindAddr)
	first := a.add(".eh_frame", elf.SHT_PROGBITS, frames, elf.Section64{Flags: alloc, Addr: unwindAddr, Addralign: 8})
	a.add(".eh_frame_hdr", elf.SHT_PROGBITS, header, elf.Section64{Flags: alloc, Addr: unwindAddr + uint64(len(frames)), Addralign: 4})
	layout := Layout{UnwindOffset: a.sections[first].Off}

	for _, s := range buildDWARF(o.Functions) {
		if len(s.data) > 0 {
			a.add(s.name, elf.SHT_PROGBITS, s.data, elf.Section64{})
		}
	}

	symbols, names := make([]byte, symbolSize), stringTable{0}
	for _, f := range o.Functions {
		section := text
		if f.Addr >= codeEnd {
			section++
		}
		kind, visibility := elf.STT_FUNC, elf.STV_DEFAULT
		if f.Stub { // objdump shows a hidden label, and perf does not take it for the function of that name.
			kind, visibility = elf.STT_NOTYPE, elf.STV_HIDDEN
		}
		symbols = append(le.AppendUint32(symbols, names.add(f.Name)), elf.ST_INFO(elf.STB_GLOBAL, kind), byte(visibility))
		symbols = le.AppendUint64(le.AppendUint64(le.AppendUint16(symbols, section), f.Addr), f.Size)
	}
	strtab := a.add(".strtab", elf.SHT_STRTAB, names, elf.Section64{})
	a.add(".symtab", elf.SHT_SYMTAB, symbols, elf.Section64{Link: uint32(strtab), Info: 1, Addralign: 8, Entsize: symbolSize})

	last := a.declare(".shstrtab", elf.SHT_STRTAB, elf.Section64{})
	a.sections[last].Off, a.sections[last].Size = a.place(a.names, 1), uint64(len(a.names))
	a.chunks[0].data = o.header(codeEnd, a.place(encode(nil, a.sections), 8), last)
	return a.chunks, layout
}

// header returns the start of the file: its header, segments and note.
func (o *Object) header(codeEnd, sectionsOffset uint64, lastSection uint16) []byte {
	h := elf.Header64{
		Type: uint16(elf.ET_DYN), Machine: uint16(o.Machine), Version: uint32(elf.EV_CURRENT), Ehsize: headerSize,
		Phoff: headerSize, Phentsize: segmentSize, Phnum: 2,
		Shoff: sectionsOffset, Shentsize: sectionSize, Shnum: lastSection + 1, Shstrndx: lastSection,
	}
	copy(h.Ident[:], elf.ELFMAG)
	h.Ident[elf.EI_CLASS], h.Ident[elf.EI_DATA], h.Ident[elf.EI_VERSION] = byte(elf.ELFCLASS64), byte(elf.ELFDATA2LSB), byte(elf.EV_CURRENT)
	if o.Machine == elf.EM_RISCV {
		h.Flags = riscvFlags
	}
	data := encode(encode(nil, h), []elf.Prog64{
		{Type: uint32(elf.PT_LOAD), Flags: uint32(elf.PF_R | elf.PF_X), Filesz: codeEnd, Memsz: o.End(), Align: 1},
		{Type: uint32(elf.PT_NOTE), Flags: uint32(elf.PF_R), Off: noteOffset, Vaddr: noteOffset, Paddr: noteOffset, Filesz: noteSize, Memsz: noteSize, Align: 4},
	})
	const ntGNUBuildID = 3
	data = append(encode(data, []uint32{4, buildIDSize, ntGNUBuildID}), "GNU\x00"...)
	return append(data, make([]byte, buildIDSize)...)
}

func encode[T elf.Header64 | []elf.Prog64 | []elf.Section64 | []uint32](dst []byte, v T) []byte {
	dst, _ = binary.Append(dst, le, v) // fails only for types of no fixed size
	return dst
}
