package runtimes

import "strings"

var deno = Runtime{
	Name:     "deno",
	Binaries: []string{"deno"},
	Switch:   switchDeno,
	Advise: func(h *Host, gap Gap) string {
		return h.unswitched(gap, "JavaScript", "DENO_V8_FLAGS",
			"start Deno with --v8-flags=--perf-prof,--interpreted-frames-native-stack")
	},

	Compiler:  v8Compiler,
	Collector: v8Collector,
	Opaque:    node.Opaque,
	Glue:      v8Glue,
}

func switchDeno(h *Host) Switch {
	// It stops at a flag that its V8 lacks, and the oldest cannot keep the dump out of the working directory.
	if version, _ := h.ask("deno", nil, "--version"); strings.HasPrefix(version, "deno 1.") {
		return Switch{Lack: "JavaScript has no names; that takes Deno 2 or later"}
	}
	// The + stands for a file without a name. V8 would print a log that is no regular file.
	flags := nodeFlags + " --no-logfile-per-isolate --logfile=+"
	// V8 aborts without its dump, and Dumps is gone for a process that outlives the recording.
	if canMapIn("/tmp") {
		flags += " --perf-prof --perf-prof-path=/tmp"
	}
	return setting(before("DENO_V8_FLAGS", strings.ReplaceAll(flags, " ", ","), ","))
}
