package addrspace

import (
	"bytes"
	"fmt"
	"sync"

	"github.com/perfspewd/perfspewd/debuginfo"
	"github.com/perfspewd/perfspewd/internal/objfile"
	"github.com/perfspewd/perfspewd/internal/objfile/ehframe"
)

// Binaries opens each native binary of a recording once, and keeps what it has
// been asked. One that is opened while the job runs may be deleted afterward. It
// is safe for concurrent use, and its zero value is ready.
type Binaries struct {
	mu       sync.Mutex
	all      map[binaryKey]*Binary
	problems []Problem

	kernelOnce sync.Once
	kernel     *objfile.Kernel
	kernelErr  error
}

type binaryKey struct {
	path, buildID string
	inode         uint64
}

// A Binary is an executable or a library. A nil one names nothing.
type Binary struct {
	file  *objfile.File
	rules map[uint64]rule // by file offset; only an Unwinder uses it

	mu    sync.Mutex
	sites map[uint64]*Site  // by file offset
	names map[string]string // demangled, by symbol
}

type rule struct {
	ehframe.Rule
	known bool
}

// A Site is what a binary says of one instruction.
type Site struct {
	// Symbol is demangled, and empty if the instruction has none.
	Symbol string
	// Lines is innermost first.
	Lines []debuginfo.Location
	// Outermost says that the function starts its thread.
	Outermost bool
}

// Of returns the binary that m maps, or nil if it is gone or was replaced.
// root is where m's process has "/", or empty.
func (b *Binaries) Of(m *Mapping, root string) *Binary {
	b.mu.Lock()
	defer b.mu.Unlock()
	key := binaryKey{m.Path, m.BuildID, m.Inode}
	binary, known := b.all[key]
	if !known {
		if b.all == nil {
			b.all = map[binaryKey]*Binary{}
		}
		binary = b.open(m, root)
		b.all[key] = binary
	}
	return binary
}

func (b *Binaries) open(m *Mapping, root string) *Binary {
	var file *objfile.File
	var err error
	if m.Path == "[vdso]" {
		file, err = objfile.OwnVDSO()
	} else {
		file, err = objfile.Open(root, m.Path)
	}
	if err != nil {
		return nil // The profile shows its name in brackets.
	}
	if !sameBuild([]byte(m.BuildID), file.BuildID()) {
		file.Close()
		b.problems = append(b.problems, Problem{Kind: "replaced-binary", Path: m.Path,
			Cause: fmt.Sprintf("it is not the build that ran (%x), so its code has no names", m.BuildID)})
		return nil
	}
	return &Binary{file: file, rules: map[uint64]rule{}, sites: map[uint64]*Site{}, names: map[string]string{}}
}

// sameBuild allows for perf, which pads short ids with zeros and cuts long ones.
func sameBuild(recorded, actual []byte) bool {
	return bytes.HasPrefix(actual, bytes.TrimRight(recorded, "\x00"))
}

// Problems lists the binaries that were not used although they exist.
func (b *Binaries) Problems() []Problem {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.problems
}

// Kernel returns the symbols of the kernel that is running.
func (b *Binaries) Kernel() (*objfile.Kernel, error) {
	b.kernelOnce.Do(func() { b.kernel, b.kernelErr = objfile.ReadKernel(objfile.Kallsyms) })
	return b.kernel, b.kernelErr
}

// Close closes the binaries.
func (b *Binaries) Close() {
	for _, binary := range b.all {
		if binary != nil {
			binary.file.Close()
		}
	}
}

// Site describes the instruction at an offset in the file.
func (b *Binary) Site(offset uint64) Site {
	if b == nil {
		return Site{}
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	site := b.sites[offset]
	if site == nil {
		site = b.describe(offset)
		b.sites[offset] = site
	}
	return *site
}

func (b *Binary) describe(offset uint64) *Site {
	site := new(Site)
	addr, ok := b.file.Address(offset)
	if !ok {
		return site
	}
	rule, ok := b.file.Rule(addr)
	site.Outermost = ok && rule.Return.How == ehframe.Undefined
	if symbol, ok := b.file.Symbol(addr); ok {
		site.Symbol, site.Lines = b.demangle(symbol.Name), b.file.Lines(addr)
		for i := range site.Lines {
			site.Lines[i].Function = b.demangle(site.Lines[i].Function)
		}
	}
	return site
}

func (b *Binary) demangle(symbol string) string {
	name, known := b.names[symbol]
	if !known {
		name = objfile.Demangle(symbol)
		b.names[symbol] = name
	}
	return name
}

// symbolAt returns the symbol at an offset in the file, and the offset of its start.
func (b *Binary) symbolAt(offset uint64) (name string, start uint64) {
	if b == nil {
		return "", 0
	}
	addr, mapped := b.file.Address(offset)
	if symbol, ok := b.file.Symbol(addr); mapped && ok {
		b.mu.Lock()
		defer b.mu.Unlock()
		return b.demangle(symbol.Name), offset - (addr - symbol.Start)
	}
	return "", 0
}

// rule returns the unwind rule at an offset in the file, and whether this is the first request.
func (b *Binary) rule(offset uint64) (r rule, first bool) {
	r, seen := b.rules[offset]
	if !seen {
		if addr, ok := b.file.Address(offset); ok {
			r.Rule, r.known = b.file.Rule(addr)
		}
		b.rules[offset] = r
	}
	return r, !seen
}
