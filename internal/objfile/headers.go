package objfile

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"fmt"
	"io"
	"iter"
	"slices"
	"sync"

	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"

	"github.com/perfspewd/perfspewd/internal/cursor"
)

const (
	headerSize        = 64 // of the file, and of a section
	segmentHeaderSize = 56
	maxSections       = 1 << 20
	maxInflated       = 1 << 30
)

var le = binary.LittleEndian

type segment struct {
	kind         elf.ProgType
	flags        elf.ProgFlag
	offset, addr uint64
	data         []byte
}

// A Section is a section's header.
type Section struct {
	Addr, Size uint64

	name       uint32
	kind       elf.SectionType
	flags      elf.SectionFlag
	link, info uint32
	data       []byte // nil for SHT_NOBITS
}

// IsCode reports whether the section has instructions, and an address.
func (s *Section) IsCode() bool { return s.flags&elf.SHF_EXECINSTR != 0 && s.Addr != 0 }

func (f *File) readHeaders() error {
	if len(f.data) < headerSize || !bytes.HasPrefix(f.data, []byte(elf.ELFMAG+"\x02\x01")) {
		return ErrNotELF
	}
	c := cursor.At(f.data, elf.EI_NIDENT)
	// Only a JIT gives an object addresses. Relocating copies a section, which in a file may be a vast hole.
	f.relocatable, f.Machine = elf.Type(c.U16()) == elf.ET_REL && !f.mapped, elf.Machine(c.U16())
	c.Bytes(12)
	segments, sections := c.U64(), c.U64()
	c.Bytes(8)
	f.readSegments(segments, uint64(c.U16()))
	c.U16()
	// The loader needs no sections, so a program may run without them.
	if f.torn = f.readSections(sections, uint64(c.U16()), uint64(c.U16())); f.dynsym.rows == nil {
		f.dynsym = f.loaderSymbols()
	}
	const buildID = 3 // NT_GNU_BUILD_ID
	for description := range f.notes("GNU", buildID) {
		f.id = bytes.Clone(slice(description, 0, 64))
		break
	}
	f.debugFile, f.symbols = sync.OnceValue(f.findDebugFile), sync.OnceValue(f.indexSymbols)
	f.findFrames()
	return nil
}

func (f *File) readSegments(offset, count uint64) {
	for c := cursor.New(slice(f.data, offset, count*segmentHeaderSize)); c.Len() >= segmentHeaderSize; c.Bytes(16) {
		s := segment{kind: elf.ProgType(c.U32()), flags: elf.ProgFlag(c.U32()), offset: c.U64(), addr: c.U64()}
		c.U64()
		s.data = slice(f.data, s.offset, c.U64())
		f.segments = append(f.segments, s)
	}
}

func (f *File) readSections(offset, count, names uint64) (err error) {
	if offset == 0 {
		return nil
	}
	// Numbers that need more than 16 bits are in the first section's header.
	first := cursor.At(f.data, offset+32)
	size, link := first.U64(), first.U32()
	if count == 0 {
		count = size
	}
	if names == uint64(elf.SHN_XINDEX) {
		names = uint64(link)
	}
	c := cursor.At(f.data, offset)
	if min(uint64(c.Len())/headerSize, maxSections) < count || names >= count {
		return fmt.Errorf("its %d section headers at byte %d do not fit its %d bytes", count, offset, len(f.data))
	}
	f.sections = make([]Section, count)
	for i := range f.sections {
		s := &f.sections[i]
		s.name, s.kind, s.flags, s.Addr = c.U32(), elf.SectionType(c.U32()), elf.SectionFlag(c.U64()), c.U64()
		contents := cursor.At(f.data, c.U64())
		s.Size, s.link, s.info = c.U64(), c.U32(), c.U32()
		c.Bytes(16)
		if s.kind != elf.SHT_NOBITS && s.kind != elf.SHT_NULL {
			if s.data = contents.Bytes(s.Size); contents.Err() != nil && err == nil {
				err = fmt.Errorf("section %d: %w", i, contents.Err())
			}
		}
	}
	f.sectionNames = f.sections[names].data
	for _, s := range f.sections {
		switch {
		case s.kind == elf.SHT_SYMTAB_SHNDX:
			f.symtab.wideIndexes = s.data
		case uint64(s.link) >= count:
		case s.kind == elf.SHT_SYMTAB:
			f.symtab.set(s.data, f.sections[s.link].data)
		case s.kind == elf.SHT_DYNSYM:
			f.dynsym.set(s.data, f.sections[s.link].data)
		}
	}
	return err
}

// hasName reports whether the string at an offset in a table is name.
func hasName(table []byte, offset uint32, name string) bool {
	s := slice(table, uint64(offset), uint64(len(name)+1))
	return len(s) > len(name) && s[len(name)] == 0 && string(s[:len(name)]) == name
}

// find returns the number of the first section of a name, or -1.
func (f *File) find(name string) int {
	return slices.IndexFunc(f.sections, func(s Section) bool { return hasName(f.sectionNames, s.name, name) })
}

// Section returns the first section of a name.
func (f *File) Section(name string) (s Section, ok bool) {
	defer f.leave(f.enter())
	if i := f.find(name); i >= 0 {
		return f.sections[i], true
	}
	return s, false
}

// contents returns a section as a debugger sees it: inflated and relocated.
func (f *File) contents(name string) []byte {
	switch i := f.find(name); {
	case i < 0:
		return nil
	case f.sections[i].flags&elf.SHF_COMPRESSED != 0:
		return inflate(f.sections[i].data)
	case f.relocatable:
		return f.relocated(i, f.sections[i].Addr)
	default:
		return f.sections[i].data
	}
}

// inflate returns nil for a section that is damaged, or grows more than DWARF does.
func inflate(data []byte) []byte {
	const maxRatio = 128
	c := cursor.New(data)
	kind, size, _ := elf.CompressionType(uint32(c.U64())), c.U64(), c.U64()
	if size > uint64(min(maxRatio*c.Len()+1<<20, maxInflated)) {
		return nil
	}
	var stream io.Reader
	switch packed := bytes.NewReader(c.Rest()); kind {
	case elf.COMPRESS_ZLIB:
		r, err := zlib.NewReader(packed)
		if err != nil {
			return nil
		}
		stream = r
	case elf.COMPRESS_ZSTD:
		// Another goroutine could not survive a fault in the mapping.
		r, err := zstd.NewReader(packed, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(max(2*size, 8<<20)))
		if err != nil {
			return nil
		}
		defer r.Close()
		stream = r
	default:
		return nil
	}
	plain := make([]byte, size)
	if _, err := io.ReadFull(stream, plain); err != nil {
		return nil
	}
	return plain
}

// notes yields the descriptions of one kind of note, from segments if there are no sections.
func (f *File) notes(owner string, kind uint32) iter.Seq[[]byte] {
	const maxTables, maxSize = 32, 4 << 20
	var tables [][]byte
	for _, s := range f.sections {
		if s.kind == elf.SHT_NOTE {
			tables = append(tables, s.data)
		}
	}
	for _, s := range f.segments {
		if s.kind == elf.PT_NOTE && f.sections == nil {
			tables = append(tables, s.data)
		}
	}
	return func(yield func([]byte) bool) {
		for _, table := range tables[:min(len(tables), maxTables)] {
			for c := cursor.New(slice(table, 0, maxSize)); c.Len() > 0; {
				nameSize, size, found := uint64(c.U32()), uint64(c.U32()), c.U32()
				name, description := c.Bytes((nameSize+3)&^3), c.Bytes((size+3)&^3)
				if c.Err() == nil && found == kind && hasName(name, 0, owner) && !yield(description[:size]) {
					return
				}
			}
		}
	}
}

// Notes returns the descriptions of one kind of note.
func (f *File) Notes(owner string, kind uint32) (descriptions [][]byte) {
	defer f.leave(f.enter())
	for description := range f.notes(owner, kind) {
		descriptions = append(descriptions, bytes.Clone(description))
	}
	return descriptions
}

// Address returns the address of the byte at an offset in the file.
func (f *File) Address(offset uint64) (uint64, bool) {
	defer f.leave(f.enter())
	for _, s := range f.segments {
		if s.kind == elf.PT_LOAD && offset-s.offset < uint64(len(s.data)) {
			return offset - s.offset + s.addr, true
		}
	}
	return 0, false
}

// Offset is the inverse of Address.
func (f *File) Offset(addr uint64) (uint64, bool) {
	defer f.leave(f.enter())
	s := f.segmentAt(addr)
	return addr - s.addr + s.offset, s.data != nil
}

// Bytes returns a copy of up to size bytes at an address, or nil if the file has none there.
func (f *File) Bytes(addr, size uint64) []byte {
	defer f.leave(f.enter())
	return bytes.Clone(slice(f.from(addr), 0, size))
}

func (f *File) segmentAt(addr uint64) segment {
	for _, s := range f.segments {
		if s.kind == elf.PT_LOAD && addr-s.addr < uint64(len(s.data)) {
			return s
		}
	}
	return segment{}
}

// from returns what is loaded from an address to the end of its segment.
func (f *File) from(addr uint64) []byte {
	s := f.segmentAt(addr)
	return slice(s.data, addr-s.addr, ^uint64(0))
}

func (f *File) segmentOf(kind elf.ProgType) segment {
	if i := slices.IndexFunc(f.segments, func(s segment) bool { return s.kind == kind }); i >= 0 {
		return f.segments[i]
	}
	return segment{}
}
