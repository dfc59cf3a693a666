package runtimes

import (
	"os/exec"

	"golang.org/x/sys/unix"
)

var node = Runtime{
	Name:     "node",
	Binaries: []string{"node", "nodejs", "libnode.so*"},
	Switch:   switchNode,
	Advise:   adviseNode,

	Parse:     parseV8,
	Judge:     judgeJS,
	Compiler:  v8Compiler,
	Collector: v8Collector,
	Opaque:    []string{"Builtins_" + v8Trampoline},
	Glue:      v8Glue,
}

func switchNode(*Host) []Setting {
	// Either perf flag turns on V8's log, and node 20 prints a log that it cannot create.
	if unix.Access(".", unix.W_OK) != nil {
		if log, _ := exec.Command("node", "--perf-prof", "--eval", "0").Output(); len(log) > 0 {
			return nil
		}
	}
	// The map names what a kill leaves unwritten in the dump's buffer.
	return []Setting{before("NODE_OPTIONS", "--perf-prof --perf-basic-prof --interpreted-frames-native-stack", " ")}
}

func adviseNode(_ *Host, gap Gap) string {
	if gap.Unnamed < worthAWord {
		return ""
	}
	return "JavaScript has no names; if node's folder is read-only, run it in a writable one"
}
