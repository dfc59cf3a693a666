package runtimes

import (
	"debug/elf"
	"regexp"
	"strings"

	"github.com/perfspewd/perfspewd/internal/addrspace/unwind"
)

var dotnet = Runtime{
	Name:        "dotnet",
	Tiers:       Tiers{Low: []string{"QuickJitted", "MinOptJitted", "InstrumentedTier", "PreJIT"}},
	Binaries:    []string{"libcoreclr.so", "libclrjit.so"},
	Switch:      switchDotnet,
	OwnSwitches: []string{"_PerfMapEnabled"},
	Advise:      adviseDotnet,
	Walker:      newDotnetWalker,

	Parts: []string{"dotnet", "libhostfxr.so", "libhostpolicy.so", "libSystem.*.so"},
	Parse: forms(
		// A return type, an assembly, the method and its tier.
		form{")[", regexp.MustCompile(`^.*? \[[^\] ]+\] (?P<name>.*::.*\))\[(?P<tier>\w+)\]$`), ""},
		form{"stub", regexp.MustCompile(`^(?P<name>stub(?:<\d+> .*| \w+<.*>))$`), "Stub"},
	),
	Judge: func(n Name) Role { return libraryIf(hasPrefix(n.Function, []string{"System.", "Microsoft."})) },
	Compiler: Work{
		Symbols: []string{"CILJit::compileMethod", "Compiler::", "MethodDesc::JitCompileCode"},
		Threads: []string{".NET Tiered"},
	},
	Collector: Work{
		Symbols: []string{"WKS::gc_heap::garbage_collect", "SVR::gc_heap::garbage_collect", "WKS::gc_heap::gc1"},
		Threads: []string{".NET BGC", ".NET Server GC"},
	},
}

func switchDotnet(*Host) Switch {
	// With stubs in blocks, as by default, it tears its dump.
	return setting(unlessSet("DOTNET_PerfMapEnabled", "1"), unlessSet("DOTNET_PerfMapStubGranularity", "2"))
}

func adviseDotnet(h *Host, gap Gap) string {
	return h.unswitched(gap, ".NET code", "DOTNET_PerfMapEnabled",
		"start it with DOTNET_PerfMapEnabled=1 and DOTNET_PerfMapStubGranularity=2")
}

// A dotnetWalker keeps the caller of a method that was replaced on the stack. On x86-64 the new
// code runs below the old code's frame, and copies only the frame pointer from it. The return
// address beside that copy still points into the old code.
type dotnetWalker struct {
	*unwind.Process
	replaces map[uint64]bool // By address.
}

func newDotnetWalker(p *unwind.Process) unwind.Walker { return &dotnetWalker{p, map[uint64]bool{}} }

func (w *dotnetWalker) Step(s *unwind.Stack, chain []uint64) ([]uint64, unwind.Step) {
	callers, inCopy := s.Word(s.FP)
	if s.Machine != elf.EM_X86_64 || !inCopy || s.FP < s.SP {
		return chain, unwind.Foreign
	}
	// The original is the next word of that value. Few frames have one, so the name is asked for last.
	for at := s.FP + 16; at < callers; at += 8 {
		word, inCopy := s.Word(at)
		if !inCopy {
			break
		}
		if word != callers {
			continue
		}
		own := s.PC
		if pc, inCopy := s.Word(at + 8); inCopy && w.isReplacement(s) && s.Return(pc, at+16, callers) {
			return append(chain, own), unwind.Stepped
		}
		break
	}
	return chain, unwind.Foreign
}

func (w *dotnetWalker) isReplacement(s *unwind.Stack) bool {
	is, known := w.replaces[s.PC]
	if !known {
		is = strings.HasSuffix(w.NameAt(s.PC, s.Time), "OSR]")
		w.replaces[s.PC] = is
	}
	return is
}
