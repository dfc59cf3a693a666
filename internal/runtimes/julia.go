package runtimes

var julia = Runtime{
	Name:     "julia",
	Binaries: []string{"julia", "libjulia*"},
	// It then announces its code to the eBPF probe.
	Switch: func(*Host) Switch { return setting(unlessSet("ENABLE_GDBLISTENER", "1")) },
	Advise: func(h *Host, gap Gap) string {
		return h.unswitched(gap, "Julia code", "", "that takes ENABLE_GDBLISTENER=1, and root for eBPF")
	},

	Compiler:  Work{Symbols: []string{"jl_compile_method_internal", "jl_type_infer", "jl_generate_fptr"}},
	Collector: Work{Symbols: []string{"ijl_gc_collect", "jl_gc_collect", "_jl_gc_collect", "gc_mark_"}},
}
