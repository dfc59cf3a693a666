// Package object reads what JITs register through the GDB JIT interface: the
// list in a process's memory, ELF objects, and Erlang's own format.
// All of it is untrusted.
package object

import (
	"bytes"
	"cmp"
	"debug/elf"
	"fmt"
	"slices"

	"github.com/perfspewd/perfspewd/debuginfo"
)

// MaxSize is the limit on an object, and on the code that it describes.
const MaxSize = 256 << 20

// A Function is one named range of code.
type Function struct {
	Name       string
	Addr, Size uint64
	// Bytes is the object's own copy of the code, if it has one.
	Bytes []byte
	// Fixups are the offsets in Bytes that the JIT's linker has to fill in.
	Fixups []uint32
	// Lines is valid, but not closed.
	Lines debuginfo.Table
	// EHFrame is a section with this function's FDE alone, or nil.
	EHFrame []byte
}

// Linked reports whether code, read from the target, has all its fixups filled
// in. MCJIT announces an object first, and links it afterwards.
func (f *Function) Linked(code []byte) bool {
	return !slices.ContainsFunc(f.Fixups, func(at uint32) bool {
		end := min(int(at)+4, len(code))
		return bytes.Equal(code[at:end], f.Bytes[at:end])
	})
}

// Parse returns an object's functions, which are disjoint and in address order.
// If only the lines or the unwind data are damaged, it returns the functions
// without them, and an error too.
func Parse(data []byte) ([]Function, error) {
	if bytes.HasPrefix(data, []byte(elf.ELFMAG)) {
		return parseELF(data)
	}
	return parseErlang(data)
}

// arrange sorts functions and makes them disjoint. Of several names for one
// address the first stays.
func arrange(functions []Function) ([]Function, error) {
	slices.SortStableFunc(functions, func(a, b Function) int { return cmp.Compare(a.Addr, b.Addr) })
	functions = slices.CompactFunc(functions, func(a, b Function) bool { return a.Addr == b.Addr })
	var total uint64
	for i := range functions {
		f := &functions[i]
		if i+1 < len(functions) {
			f.Size = min(f.Size, functions[i+1].Addr-f.Addr)
		}
		if total += min(f.Size, MaxSize+1); total > MaxSize || f.Addr+f.Size < f.Addr {
			return nil, fmt.Errorf("it claims more than %d MiB of code", MaxSize>>20)
		}
		if f.Bytes != nil {
			f.Bytes = f.Bytes[:f.Size]
		}
	}
	return functions, nil
}

// find returns the function that holds addr, or nil.
func find(functions []Function, addr uint64) *Function {
	i, exact := slices.BinarySearchFunc(
		functions,
		addr,
		func(f Function, addr uint64) int { return cmp.Compare(f.Addr, addr) },
	)
	if !exact {
		i--
	}
	if i < 0 || addr-functions[i].Addr >= functions[i].Size {
		return nil
	}
	return &functions[i]
}

// fileIndexes numbers the files of one line table.
type fileIndexes map[string]uint32

func (indexes fileIndexes) of(t *debuginfo.Table, file string) uint32 {
	index, ok := indexes[file]
	if !ok {
		index, t.Files = uint32(len(t.Files)), append(t.Files, file)
		indexes[file] = index
	}
	return index
}
