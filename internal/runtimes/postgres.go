package runtimes

// postgres gets no switch: a setting for all its connections would need a superuser.
var postgres = Runtime{
	Name:     "postgres",
	Binaries: []string{"postgres", "postmaster", "llvmjit.so"},
	Advise: func(h *Host, gap Gap) string {
		return h.unswitched(gap, "PostgreSQL's compiled code", "", "start the server with -c jit_profiling_support=on")
	},
}
