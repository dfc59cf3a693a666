package runtimes

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

var node = Runtime{
	Name: "node",
	Tiers: Tiers{Helper: []string{"Builtin", "Handler", "BytecodeHandler", "RegExp"},
		Interpreted: []string{"Ignition"}, Low: []string{"Ignition", "Sparkplug", "Liftoff"}},
	Binaries:    []string{"node", "nodejs", "libnode.so*"},
	Switch:      switchNode,
	OwnSwitches: []string{"--perf-prof", "--perf-basic-prof"},
	Advise:      adviseNode,

	Parse:     parseV8,
	Judge:     judgeJS,
	Compiler:  v8Compiler,
	Collector: v8Collector,
	Opaque:    []string{"Builtins_" + v8Trampoline},
	Glue:      v8Glue,
}

// nodeFlags are repeated in hooks/node.cjs. The map names what a kill leaves unwritten in the dump's buffer.
const nodeFlags = "--perf-basic-prof --interpreted-frames-native-stack"

func switchNode(h *Host) Switch {
	// A snapshot is tied to V8's flags, and the permission model refuses to read the hook.
	for _, flag := range []string{"--snapshot-blob", "--build-snapshot", "--permission", "--experimental-permission"} {
		if h.job.passes("node", flag) || slices.Contains(strings.Fields(os.Getenv("NODE_OPTIONS")), flag) {
			return Switch{Lack: "JavaScript has no names, as node would not start with both " + flag + " and our switch"}
		}
	}
	// The path leads through Dumps, so that the hook finds it from this variable alone.
	// node shortens it without a look at the disk, and so also after the recording.
	way, _ := filepath.Rel(filepath.Dir(h.Dumps), h.hooks) // Both are absolute.
	hook := "--require " + h.Dumps + "/../" + way + "/node.cjs"
	// Either perf flag turns on V8's log. V8 prints a log that it cannot create, and newer
	// ones abort without their dump. Only the command line can send these elsewhere.
	folders := h.job.folders()
	switch {
	case !slices.ContainsFunc(folders, func(dir string) bool { return !canMapIn(dir) }):
		return setting(before("NODE_OPTIONS", "--perf-prof "+nodeFlags+" "+hook, " "))
	case !slices.ContainsFunc(folders, func(dir string) bool { return unix.Access(dir, unix.W_OK) != nil }):
		return setting(before("NODE_OPTIONS", nodeFlags+" "+hook, " "))
	case h.job.runs("node"):
		return Switch{
			Env:   []Setting{before("NODE_OPTIONS", hook, " ")},
			Flags: append(strings.Fields(nodeFlags), "--no-logfile-per-isolate", "--logfile=+"),
		}
	}
	return Switch{Lack: "JavaScript has no names, as node cannot take our switch in a folder that it cannot write to; " +
		"work in a writable one, or make node itself the command"}
}

func adviseNode(h *Host, gap Gap) string {
	switch {
	case h.noted("node-printed-log"):
		return "node printed V8's log on stdout, as the command moved to a folder that it cannot write to; " +
			"use a writable one, or --leave-alone node"
	case h.noted("node-without-dump") && gap.Share >= worthAWord:
		return "JavaScript has names but no lines where node ran in a read-only or noexec folder"
	}
	gap.Unnamed += gap.Bare // Its interpreter is in its binary.
	return h.unswitched(gap, "JavaScript", "NODE_OPTIONS", "start node with --perf-prof --interpreted-frames-native-stack")
}
