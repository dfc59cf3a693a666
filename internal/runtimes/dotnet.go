package runtimes

import (
	"regexp"
)

var dotnet = Runtime{
	Name:        "dotnet",
	Binaries:    []string{"libcoreclr.so", "libclrjit.so"},
	Switch:      switchDotnet,
	OwnSwitches: []string{"_PerfMapEnabled"},
	Advise:      adviseDotnet,

	Parts: []string{"dotnet", "libhostfxr.so", "libhostpolicy.so", "libSystem.*.so"},
	Parse: forms(
		// A return type, an assembly, the method and its tier.
		form{")[", regexp.MustCompile(`^.*? \[[^\] ]+\] (?P<name>.*::.*\))\[(?P<tier>\w+)\]$`), ""},
		form{"stub<", regexp.MustCompile(`^(?P<name>stub<\d+> .*)$`), "Stub"},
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
