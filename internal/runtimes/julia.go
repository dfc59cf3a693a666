package runtimes

var julia = Runtime{
	Name:     "julia",
	Binaries: []string{"julia", "libjulia*"},
	// It then announces its code to the eBPF probe.
	Switch: func(*Host) []Setting { return []Setting{unlessSet("ENABLE_GDBLISTENER", "1")} },
}
