package runtimes

import "os"

// Bun and jsc both run JavaScriptCore, which aborts if it cannot create and map its dump.
var (
	bun = Runtime{
		Name:        "bun",
		Binaries:    []string{"bun", "bun.exe", "bun-profile"},
		Switch:      switchBun,
		OwnSwitches: []string{"JSC_useJITDump"},
		Advise: func(h *Host, gap Gap) string {
			return h.unswitched(gap, "JavaScript", "BUN_JSC_useJITDump", "start Bun with BUN_JSC_useJITDump=1")
		},
	}
	jsc = Runtime{
		Name:     "jsc",
		Binaries: []string{"jsc", "libjavascriptcoregtk*"},
		Switch:   switchJSC,
		Advise: func(h *Host, gap Gap) string {
			return h.unswitched(gap, "JavaScript", "", "start JavaScriptCore with JSC_useJITDump=1")
		},
	}
)

func switchBun(h *Host) Switch {
	// It refuses to start with a variable that it does not know.
	if _, err := h.ask("bun", []string{"BUN_JSC_useJITDump=0"}, "--eval", "0"); err != nil {
		return Switch{Lack: "JavaScript has no names; that takes a bun on the PATH that knows BUN_JSC_useJITDump"}
	}
	if h.job.passes("jsc", "") {
		// It reads jsc's variables too, and aborts when it is given a folder for the dump.
		return Switch{
			Env:  []Setting{unlessSet("BUN_JSC_useJITDump", "0")},
			Lack: "Bun's JavaScript has no names, as its switch and jsc's exclude each other; record them apart",
		}
	}
	if !canMapIn(os.TempDir()) {
		return Switch{Lack: "Bun's JavaScript has no names; set TMPDIR to a writable folder that is not mounted noexec"}
	}
	return setting(unlessSet("BUN_JSC_useJITDump", "1"))
}

// switchJSC needs the command to name jsc, as these variables abort any program that is built on Bun.
func switchJSC(h *Host) Switch {
	// Not Dumps, which is gone for a process that outlives the recording.
	if !h.job.passes("jsc", "") || !canMapIn("/tmp") {
		return Switch{}
	}
	return setting(unlessSet("JSC_useJITDump", "1"), unlessSet("JSC_jitDumpDirectory", "/tmp"))
}
