// Package hook finds, in an executable or a library, the places where a JIT
// announces its code to debuggers and tracers.
package hook

import (
	"os"
	"strings"

	"github.com/perfspewd/perfspewd/internal/cursor"
	"github.com/perfspewd/perfspewd/internal/objfile"
	"github.com/perfspewd/perfspewd/internal/wire"
)

const (
	registerCode = "__jit_debug_register_code"
	descriptor   = "__jit_debug_descriptor"
	// maxHooks is for one file. A compiler may copy a USDT probe a few times.
	maxHooks = 16
)

// A Kind is a way of announcing code.
type Kind int

// The kinds of hook.
const (
	GDB Kind = iota + 1
	HotSpot
	// BareHotSpot is a JVM that was built without probes. Its Offset only locates its Data.
	BareHotSpot
)

func (k Kind) String() string {
	return [...]string{GDB: "the GDB JIT interface", HotSpot: "HotSpot's method-load probe", BareHotSpot: "HotSpot's code cache"}[k]
}

// A Hook is an instruction to probe, and the data that belongs to it.
type Hook struct {
	Kind Kind
	// Offset is the instruction's place in the file.
	Offset uint64
	// Data gives the distance in memory from the instruction to each symbol
	// through which the code that exists already can be found.
	Data map[string]int64
	// Indirect means that Descriptor leads to a pointer to the descriptor.
	Indirect bool
	// Arguments is the argument list of a USDT probe.
	Arguments string
}

// Descriptor returns the distance to __jit_debug_descriptor.
func (h Hook) Descriptor() int64 { return h.Data[descriptor] }

// Find returns a file's hooks. A file that is not native ELF has none. Its
// process knows it by path, and has its root directory at root.
func Find(file *os.File, root, path string) []Hook {
	f, err := objfile.Map(file, root, path)
	if err != nil {
		return nil
	}
	defer f.Close()
	return find(f, strings.Contains(path, "/libjvm.so"))
}

func find(f *objfile.File, isJVM bool) (hooks []Hook) {
	const probeNote = 3 // NT_STAPSDT
	if f.Machine != wire.HostMachine() {
		return nil
	}
	add := func(h Hook, addr uint64, symbols map[string]objfile.Symbol) {
		if offset, ok := f.Offset(addr); ok && len(hooks) < maxHooks {
			h.Offset, h.Data = offset, map[string]int64{}
			for name, s := range symbols {
				h.Data[name] = int64(s.Start - addr)
			}
			hooks = append(hooks, h)
		}
	}

	symbols := f.WithPrefix("__jit_debug_")
	if symbols[registerCode].Start != 0 && symbols[descriptor].Start != 0 {
		// A library that exports its descriptor uses that of the program, if it has
		// one too, and may still call its own hook. libLLVM is linked that way.
		slot, indirect := f.PointerTo(descriptor)
		if indirect {
			symbols[descriptor] = objfile.Symbol{Start: slot}
		}
		add(Hook{Kind: GDB, Indirect: indirect}, symbols[registerCode].Start, symbols)
	}
	if !isJVM {
		return hooks
	}
	symbols, others := f.WithPrefix("gHotSpotVM"), len(hooks)
	for _, note := range f.Notes("stapsdt", probeNote) {
		c := cursor.New(note)
		addr, base, _ := c.U64(), c.U64(), c.U64()
		if string(c.CString()) != "hotspot" || string(c.CString()) != "compiled__method__load" {
			continue
		}
		if s, ok := f.Section(".stapsdt.base"); ok { // tools that move a file leave the notes alone
			addr += s.Addr - base
		}
		add(Hook{Kind: HotSpot, Arguments: string(c.CString())}, addr, symbols)
	}
	if text, ok := f.Section(".text"); len(hooks) == others && len(symbols) > 0 && ok {
		add(Hook{Kind: BareHotSpot}, text.Addr, symbols)
	}
	return hooks
}
