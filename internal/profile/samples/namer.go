package samples

import (
	"cmp"
	"errors"
	"path/filepath"
	"slices"

	"github.com/perfspewd/perfspewd/debuginfo"
	"github.com/perfspewd/perfspewd/internal/addrspace"
	"github.com/perfspewd/perfspewd/internal/objfile"
	"github.com/perfspewd/perfspewd/internal/profile"
	"github.com/perfspewd/perfspewd/internal/text"
)

// A namer gives each instruction one location of the profile.
type namer struct {
	*addrspace.Recording
	profile  *profile.Profile
	binaries *addrspace.Binaries

	locations map[instruction]profile.LocationID
	outermost []bool // by location
	compiled  map[*addrspace.Function]bool
	calls     []profile.Call
	kernelErr error
}

// An instruction is the same in all processes that map its binary or inherit its function.
type instruction struct {
	binary   *addrspace.Binary
	function *addrspace.Function
	object   string
	offset   uint64
}

// threadStarts are where a walk of frame pointers ends in a whole stack: the
// C library's very first frames keep none.
var threadStarts = []string{
	"_start", "__libc_start_main", "__libc_start_call_main", "libc_start_main_stage2", "start_thread", "thread_start",
	"clone", "__clone", "clone3", "runtime.goexit", "runtime.goexit.abi0", "runtime.mstart", "runtime.mstart.abi0",
}

func newNamer(r *addrspace.Recording, p *profile.Profile, binaries *addrspace.Binaries) *namer {
	return &namer{Recording: r, profile: p, binaries: binaries,
		locations: map[instruction]profile.LocationID{}, compiled: map[*addrspace.Function]bool{}}
}

func (n *namer) locate(place *addrspace.Place, addr uint64) (profile.LocationID, error) {
	at, space := instruction{offset: addr}, profile.InGenerated
	switch m := place.Mapping; {
	case place.Function != nil:
		at.function = place.Function
	case place.JIT:
		at.object = "//anon"
	case m != nil:
		at, space = instruction{binary: n.binaries.Of(m, ""), object: m.Path, offset: addr - m.Start + m.Offset}, profile.InBinary
		if m.Injected() {
			space = profile.InGenerated
		}
	case int64(addr) < 0:
		space = profile.InKernel
	default:
		at.object = "[unknown]"
	}
	if id, known := n.locations[at]; known {
		return id, nil
	}

	code := profile.Code{Space: space, Object: at.object, Offset: at.offset}
	outermost := false
	switch {
	case at.function != nil:
		if err := n.nameGenerated(&code, at.function); err != nil {
			return 0, err
		}
	case space == profile.InKernel:
		n.nameKernel(&code)
		outermost = true // A stack that ends there has no user's half.
	default:
		site := at.binary.Site(at.offset)
		n.setCalls(&code, site.Symbol, site.Lines)
		outermost = site.Outermost || slices.Contains(threadStarts, site.Symbol)
	}
	id := n.profile.AddCode(code)
	n.locations[at], n.outermost = id, append(n.outermost, outermost)
	return id, nil
}

func (n *namer) setCalls(code *profile.Code, symbol string, lines []debuginfo.Location) {
	if symbol == "" {
		return
	}
	n.calls = n.calls[:0]
	for _, l := range lines {
		n.calls = append(n.calls, profile.Call{Symbol: cmp.Or(text.Line(l.Function), "(inlined)"), File: l.File, Line: int(l.Line)})
	}
	if len(lines) == 0 {
		n.calls = append(n.calls, profile.Call{})
	}
	n.calls[len(n.calls)-1].Symbol = text.Line(symbol)
	code.Calls = n.calls
}

func (n *namer) nameGenerated(code *profile.Code, f *addrspace.Function) error {
	body, err := n.Read(f)
	if err != nil {
		return err
	}
	symbol := objfile.Demangle(body.Name)
	n.setCalls(code, symbol, body.Lines.Lookup(uint32(code.Offset-f.Start)))
	if f.Dump == nil {
		code.Object = profile.JITObjects + filepath.Base(f.MapPath())
		return nil
	}
	code.Object = profile.JITObjects + filepath.Base(f.Dump.Path)
	if !n.compiled[f] && f.Time >= n.Began() {
		n.compiled[f] = true
		n.profile.Compilations = append(n.profile.Compilations,
			profile.Compilation{PID: int(f.Owner.PID), Time: n.since(f.Time), Symbol: text.Line(symbol)})
	}
	return nil
}

var errOtherKernel = errors.New("the recording was made under another kernel, or before this one booted")

// nameKernel calls code "[kernel]" where no more can be known. That is no gap
// in the profile: its time is charged to the caller either way.
func (n *namer) nameKernel(code *profile.Code) {
	code.Object = "[kernel.kallsyms]"
	kernel, err := n.binaries.Kernel()
	if err == nil {
		if start, _ := kernel.Lookup("_text"); n.KernelText != 0 && n.KernelText != start {
			err = errOtherKernel
		}
	}
	name := "[kernel]"
	if n.kernelErr = err; err == nil {
		if symbol, module, ok := kernel.Symbol(code.Offset); ok {
			if name = symbol.Name; module != "" {
				code.Object = "[" + module + "]"
			}
		}
	}
	n.setCalls(code, name, nil)
}

// warnings names the kernel's missing symbols only if much time was spent there.
func (n *namer) warnings() (warnings []string) {
	for _, p := range n.binaries.Problems() {
		warnings = append(warnings, p.String())
	}
	if n.kernelErr == nil {
		return warnings
	}
	const leastPercent = 25
	var kernel, all profile.Cost
	for _, s := range n.profile.Samples {
		if all.Add(s.Cost()); n.profile.Leaf(s).Tier == profile.Kernel {
			kernel.Add(s.Cost())
		}
	}
	if kernel.Percent(all) >= leastPercent && all.Count >= 100 {
		warnings = append(warnings, "the kernel's functions are all shown as [kernel]: "+n.kernelErr.Error())
	}
	return warnings
}
