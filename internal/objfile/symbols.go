package objfile

import (
	"bytes"
	"cmp"
	"debug/elf"
	"slices"
	"sort"
	"strings"
	"sync"

	"github.com/perfspewd/perfspewd/internal/cursor"
)

const (
	rowSize  = elf.Sym64Size // and of a relocation
	maxTable = 1 << 30
)

// A Symbol is a named range of addresses. Its name is as the linker has it.
type Symbol struct {
	Name        string
	Start, Size uint64
}

type symbolTable struct {
	rows, names []byte
	wideIndexes []byte // of the symbols' sections, if there are very many
}

func (t *symbolTable) set(rows, names []byte) {
	t.rows, t.names = slice(rows, 0, maxTable), slice(names, 0, maxTable)
}

func (t *symbolTable) len() int { return len(t.rows) / rowSize }

// A rawSymbol is a row of a symbol table, with its final address and without its name.
type rawSymbol struct {
	Symbol
	name       uint32
	kind       elf.SymType
	binding    elf.SymBind
	visibility elf.SymVis
	defined    bool
	stretched  bool     // It has no size of its own.
	section    *Section // nil if there is none
}

// symbol returns zeros if there is no such symbol.
func (f *File) symbol(t *symbolTable, index int) (s rawSymbol) {
	if index >= t.len() {
		return s
	}
	row := t.rows[index*rowSize:][:rowSize]
	s.name, s.Start, s.Size = le.Uint32(row), le.Uint64(row[8:]), le.Uint64(row[16:])
	s.kind, s.binding, s.visibility = elf.ST_TYPE(row[4]), elf.ST_BIND(row[4]), elf.ST_VISIBILITY(row[5])
	section := int(le.Uint16(row[6:]))
	if s.defined = section != 0; section == int(elf.SHN_XINDEX) {
		wide := cursor.At(t.wideIndexes, 4*uint64(index))
		section = int(wide.U32())
	} else if section >= int(elf.SHN_LORESERVE) {
		section = 0
	}
	if section > 0 && section < len(f.sections) {
		if s.section = &f.sections[section]; f.relocatable {
			s.Start += s.section.Addr
		}
	}
	return s
}

// A source is a symbol table, and the file whose sections it refers to.
type source struct {
	*File
	*symbolTable
}

// sources returns the full table, which may be empty, and then the loader's.
func (f *File) sources() [2]source {
	full := f
	if f.symtab.rows == nil {
		full = cmp.Or(f.debugFile(), f)
	}
	return [2]source{{full, &full.symtab}, {f, &f.dynsym}}
}

// Lookup returns the symbol of a name, which may be code or data.
func (f *File) Lookup(name string) (Symbol, bool) {
	s, ok := f.WithPrefix(name + "\x00")[name]
	return s, ok
}

// WithPrefix returns the defined symbols whose names start with prefix, up to
// some hundreds. It searches the names as one text, and builds no index.
func (f *File) WithPrefix(prefix string) (found map[string]Symbol) {
	const maxNames = 1024
	defer f.leave(f.enter())
	found = map[string]Symbol{}
	for _, t := range f.sources() {
		var offsets []uint32
		for at := 0; at < len(t.names) && len(offsets) < maxNames; at++ {
			i := bytes.Index(t.names[at:], []byte(prefix))
			if i < 0 {
				break
			}
			at += i
			offsets = append(offsets, uint32(at))
		}
		for i, names := 0, 0; i < t.len() && len(offsets) > 0 && names < 4*maxNames; i++ {
			if _, wanted := slices.BinarySearch(offsets, le.Uint32(t.rows[i*rowSize:])); !wanted {
				continue
			}
			if s := t.symbol(t.symbolTable, i); s.defined {
				s.Name = string(bytesAt(t.names, uint64(s.name)))
				found[s.Name] = s.Symbol
				names++
			}
		}
	}
	return found
}

// A symbolIndex has the symbols of code by address, and among aliases in the
// order of their tables. Names are read when they are asked for.
type symbolIndex struct {
	sources [2]source
	places  []place
	stubs   func() []Symbol
	chosen  sync.Map // from an address with aliases to its rawSymbol
}

type place struct {
	addr        uint64
	source, row uint32
}

func (f *File) indexSymbols() *symbolIndex {
	x := &symbolIndex{sources: f.sources(), stubs: sync.OnceValue(f.readStubs)}
	for n, t := range x.sources {
		for i := range t.len() {
			if s := t.symbol(t.symbolTable, i); t.namesCode(&s) {
				x.places = append(x.places, place{s.Start, uint32(n), uint32(i)})
			}
		}
	}
	sortPlaces(x.places)
	return x
}

// sortPlaces is a stable radix sort. Comparing takes most of the time that node's
// table needs, and addresses differ only in their low bytes.
func sortPlaces(places []place) {
	const bits = 11
	var differing uint64
	for _, p := range places {
		differing |= p.addr ^ places[0].addr
	}
	from, to := places, make([]place, len(places))
	for shift := 0; differing>>shift != 0; shift += bits {
		var next [1<<bits + 1]int
		for _, p := range from {
			next[p.addr>>shift%(1<<bits)+1]++
		}
		for i := range 1 << bits {
			next[i+1] += next[i]
		}
		for _, p := range from {
			digit := p.addr >> shift % (1 << bits)
			to[next[digit]] = p
			next[digit]++
		}
		from, to = to, from
	}
	copy(places, from)
}

// namesCode accepts what perf does: functions, and the objects and visible labels among them.
func (t source) namesCode(s *rawSymbol) bool {
	isFunction := s.kind == elf.STT_FUNC || s.kind == elf.STT_GNU_IFUNC
	switch {
	case !s.defined || s.name == 0:
		return false
	case s.section == nil || !s.section.IsCode():
		return isFunction && t.sections == nil
	case s.kind == elf.STT_NOTYPE:
		// Arm and RISC-V mark code and data with $x and $d, and RISC-V keeps local labels.
		start := slice(t.names, uint64(s.name), 2)
		return s.visibility != elf.STV_HIDDEN && s.visibility != elf.STV_INTERNAL &&
			!bytes.HasPrefix(start, []byte("$")) && string(start) != ".L"
	}
	return isFunction || s.kind == elf.STT_OBJECT
}

// Symbol returns the function that holds an address. A stub that calls another
// file's function is named like "malloc@plt".
func (f *File) Symbol(addr uint64) (label Symbol, ok bool) {
	const maxNested = 16
	defer f.leave(f.enter())
	x := f.symbols()
	end := sort.Search(len(x.places), func(i int) bool { return x.places[i].addr > addr })
	// A function may go on after a smaller one that lies within it.
	for tries := 0; end > 0 && tries < maxNested; tries++ {
		start := x.places[end-1].addr
		first := sort.Search(end, func(i int) bool { return x.places[i].addr >= start })
		if addr-start < f.reach(x, first, end) {
			switch s := f.choose(x, first, end); {
			case addr-s.Start >= s.Size:
			case s.kind != elf.STT_NOTYPE:
				return s.Symbol, true
			case !ok: // A label counts only outside functions.
				label, ok = s.Symbol, true
			}
		}
		end = first
	}
	if !ok && x.stubs != nil {
		stubs := x.stubs()
		if i := sort.Search(len(stubs), func(i int) bool { return stubs[i].Start > addr }) - 1; i >= 0 &&
			addr-stubs[i].Start < stubs[i].Size {
			return stubs[i], true
		}
	}
	return label, ok
}

// maxAliases bounds the work for one address. A linker that folds identical
// code gives an empty function thousands of names.
const maxAliases = 1 << 12

// reach returns the largest size among the aliases places[first:end].
func (f *File) reach(x *symbolIndex, first, end int) (size uint64) {
	for i := max(first, end-maxAliases); i < end; i++ {
		size = max(size, f.sized(x, i).Size)
	}
	return size
}

// sized returns the symbol at places[i]. As in perf, the last alias reaches to
// the next symbol if it has no size. In a stripped file the next function may
// have no symbol, and only the unwind tables say where this one ends.
func (f *File) sized(x *symbolIndex, i int) rawSymbol {
	p := x.places[i]
	t := x.sources[p.source]
	s := t.symbol(t.symbolTable, int(p.row))
	if s.Size > 0 || i+1 < len(x.places) && x.places[i+1].addr == p.addr {
		return s
	}
	end := s.Start
	if x.sources[0].len() > 0 && s.section != nil {
		end = max(end, s.section.Addr+s.section.Size)
	} else if fde, ok := f.frames.find(s.Start); ok && fde.Start == s.Start {
		end += fde.Size
	}
	if i+1 < len(x.places) {
		end = min(end, x.places[i+1].addr)
	}
	s.Size, s.stretched = end-s.Start, true
	return s
}

func (f *File) choose(x *symbolIndex, first, end int) rawSymbol {
	if known, ok := x.chosen.Load(x.places[first].addr); ok {
		return known.(rawSymbol) //nolint:forcetypeassert // Only those are stored.
	}
	var best rawSymbol
	for i := max(first, end-maxAliases); i < end; i++ {
		s := f.sized(x, i)
		s.Name = string(bytesAt(x.sources[x.places[i].source].names, uint64(s.name)))
		if best.Name == "" || s.Name != best.Name && s.isBetterThan(&best) || s.Name == best.Name && best.Size == 0 {
			best = s
		}
	}
	if end-first > 2 {
		x.chosen.Store(best.Start, best)
	}
	return best
}

// isBetterThan ranks two names for one address as perf's choose_best_symbol does.
func (s *rawSymbol) isBetterThan(other *rawSymbol) bool {
	for _, good := range [...][2]bool{
		{s.Size > 0, other.Size > 0},
		{!s.stretched, !other.stretched}, // An empty function has the address of the next.
		{s.kind != elf.STT_NOTYPE, other.kind != elf.STT_NOTYPE},
		{s.binding != elf.STB_WEAK, other.binding != elf.STB_WEAK},
		{s.binding == elf.STB_GLOBAL, other.binding == elf.STB_GLOBAL},
	} {
		if good[0] != good[1] {
			return good[0]
		}
	}
	a, b := demangleLikePerf(s.Name), demangleLikePerf(other.Name)
	underscores := func(name string) int { return len(name) - len(strings.TrimLeft(name, "_")) }
	return cmp.Or(underscores(b)-underscores(a), len(a)-len(b)) > 0
}
