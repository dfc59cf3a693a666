package runtimes

// llvm stands for lli, and for any program that has no file of its own here and compiles with LLVM.
var llvm = Runtime{
	Name:     "llvm",
	Binaries: []string{"lli", "lli-*", "libLLVM*", "libllvmlite*"},
	Advise: func(h *Host, gap Gap) string {
		return h.unswitched(gap, "the code that LLVM compiled", "",
			"LLVM tells only debuggers of it, so run as root, for eBPF; lli also writes a dump with --jit-kind=mcjit")
	},
}
