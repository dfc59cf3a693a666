package runtimes

var qemu = Runtime{
	Name:     "qemu",
	Binaries: []string{"qemu-*"},
	Advise: func(h *Host, gap Gap) string {
		return h.unswitched(gap, "the code that QEMU translated", "", "start QEMU 8.0 or later with -perfmap")
	},
}
