package hotspot

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"sort"
	"strings"
	"unicode/utf16"
)

// A method is a Java method. It is spelled as in agents/jvmti/method.c.
type method struct {
	methodID
	name  string // pkg.Class.method (Class.java:12)
	lines []line // Sorted, and never empty.
}

// A methodID tells a method from those that had its address before.
type methodID struct{ bytecode, size, pool, nameSymbol, classSymbol uint64 }

// A line is the source position of the bytecode from an index on.
type line struct {
	bci, number uint32
	file        string
}

func (m *method) lineAt(bci int32) line {
	next := sort.Search(len(m.lines), func(i int) bool { return int32(m.lines[i].bci) > bci })
	return m.lines[max(next-1, 0)] // A prologue has the index -1.
}

type class struct {
	name   string // pkg/Class
	source string // pkg/Class.java, or "" if the class does not say
	lines  sourceMap
}

// classes are those that have been read, by constant pool and name.
type classes map[[2]uint64]*class

func (vm *VM) readSymbol(r *reader, addr uint64) string {
	return toUTF8(string(r.bytes(addr+vm.symbolBody, r.u16(addr+vm.symbolLength))))
}

func (vm *VM) constant(r *reader, pool, index uint64) uint64 {
	const resolvedBit = 1 // JDK 8 marks symbols with it.
	return r.u64(pool+vm.poolSize+8*index) &^ resolvedBit
}

func (vm *VM) identify(r *reader, addr uint64) (id methodID, header record) {
	constMethod := r.u64(addr + vm.constMethod)
	header = r.bytes(constMethod, vm.constMethodSize)
	id.bytecode, id.size = constMethod+vm.constMethodSize, header.u16(vm.bytecodeSize)
	id.pool = header.u64(vm.constants)
	id.nameSymbol = vm.constant(r, id.pool, header.u16(vm.nameIndex))
	id.classSymbol = r.u64(r.u64(id.pool+vm.poolHolder) + vm.className)
	return id, header
}

func (vm *VM) readClass(r *reader, id methodID, known classes) *class {
	key := [2]uint64{id.pool, id.classSymbol}
	if c := known[key]; c != nil {
		return c
	}
	c, holder := &class{name: className(vm.readSymbol(r, id.classSymbol))}, r.u64(id.pool+vm.poolHolder)
	pool := r.u64(holder + vm.classPool) // A method that the JVM made up has another.
	index := pool + vm.sourceIndex
	if vm.sourceIndex == absent { // before JDK 15
		index = holder + vm.structs["InstanceKlass::_source_file_name_index"]
	}
	if index = r.u16(index); index != 0 {
		folder, _ := path.Split(c.name)
		c.source = vm.sources.find(folder + vm.readSymbol(r, vm.constant(r, pool, index)))
		c.lines = parseSourceMap(r.cString(r.u64(holder+vm.classSourceMap), maxRead))
		for i := range c.lines {
			c.lines[i].file = vm.sources.find(c.lines[i].file)
		}
	}
	if r.err == nil {
		known[key] = c
	}
	return c
}

func (vm *VM) readMethod(r *reader, addr uint64, known classes) *method {
	const hasLines, maxTable = 1, 1 << 20
	id, header := vm.identify(r, addr)
	c := vm.readClass(r, id, known)
	m := &method{methodID: id, name: methodName(c.name, vm.readSymbol(r, id.nameSymbol))}
	if header.u8(vm.methodFlags)&hasLines != 0 && c.source != "" {
		size := 8*header.u32(vm.methodSize) - vm.constMethodSize - id.size
		m.lines = c.decodeLines(stream{data: r.bytes(id.bytecode+id.size, min(size, maxTable)), excluded: vm.excluded})
	}
	if len(m.lines) == 0 {
		m.lines = []line{{file: c.name + ".class"}}
	} else {
		m.name += fmt.Sprintf(" (%s:%d)", path.Base(m.lines[0].file), m.lines[0].number)
	}
	return m
}

// decodeLines reads pairs of steps in bytecode index and line, of which small ones share a byte.
func (c *class) decodeLines(s stream) (lines []line) {
	const longPair = 0xff
	var bci, number uint32
	for pair := s.byte(); pair != 0; pair = s.byte() {
		if pair == longPair {
			bci += s.signed()
			number += s.signed()
		} else {
			bci, number = bci+pair>>3, number+pair&7
		}
		l := line{bci: bci}
		l.file, l.number = c.lines.find(c.source, number)
		lines = append(lines, l)
	}
	slices.SortStableFunc(lines, func(a, b line) int { return cmp.Compare(a.bci, b.bci) })
	return lines
}

// className drops the address that ends a hidden class's name, as it differs in each run.
func className(symbol string) string {
	name, _, _ := strings.Cut(toUTF8(symbol), "+0x")
	return name
}

func methodName(class, method string) string {
	return strings.ReplaceAll(class, "/", ".") + "." + method
}

// toUTF8 joins the two surrogates, of three bytes each, that the JVM has for a character beyond U+FFFF.
func toUTF8(s string) string {
	const lead = 0xed
	if strings.IndexByte(s, lead) < 0 {
		return s
	}
	half := func(s string) rune { return 0xd000 | rune(s[1]&63)<<6 | rune(s[2]&63) }
	var out strings.Builder
	for len(s) > 0 {
		if len(s) >= 6 && s[0] == lead && s[1]&0xf0 == 0xa0 && s[3] == lead {
			out.WriteRune(utf16.DecodeRune(half(s), half(s[3:])))
			s = s[6:]
		} else {
			out.WriteByte(s[0])
			s = s[1:]
		}
	}
	return out.String()
}
