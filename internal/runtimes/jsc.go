package runtimes

import (
	"os"
	"slices"
	"strings"
)

// Bun and jsc both run JavaScriptCore, and read the same variable.
var (
	bun = Runtime{
		Name:     "bun",
		Binaries: []string{"bun", "bun.exe", "bun-profile"},
		Switch:   switchJSC,
		Advise:   adviseJSC,
	}
	jsc = Runtime{
		Name:        "jsc",
		Binaries:    []string{"jsc", "libjavascriptcoregtk*"},
		Switch:      switchJSC,
		OwnSwitches: []string{"JSC_useJITDump"},
		Advise:      adviseJSC,

		Parse: parseJSC,
		Compiler: Work{
			Symbols: []string{"JSC::DFG::Plan::", "JSC::JIT::compile"},
			Threads: []string{"JITWorker", "JIT Worklist"},
		},
		Collector: Work{
			Symbols: []string{"JSC::Heap::collect"},
			Threads: []string{"HeapHelper", "Heap Helper", "JSC Heap"},
		},
	}
)

// switchJSC leaves the dump's folder as it is: Bun aborts when it is given one.
func switchJSC(h *Host) Switch {
	switch {
	case slices.Contains(h.alone, "bun"), slices.Contains(h.alone, "jsc"):
		return Switch{Lack: "JavaScript has no names, because of --leave-alone"}
	case !canMapIn("/tmp"), !canMapIn(os.TempDir()):
		return Switch{Lack: "JavaScript has no names, as JavaScriptCore aborts unless /tmp and TMPDIR " +
			"are writable and not mounted noexec"}
	}
	return setting(unlessSet("JSC_useJITDump", "1"))
}

func adviseJSC(h *Host, gap Gap) string {
	return h.unswitched(gap, "JavaScript", "JSC_useJITDump", "start a recent Bun or jsc with JSC_useJITDump=1")
}

// parseJSC reads "JSC-TIER: NAME#HASH". The hash of its source is all that tells
// two functions of one name apart, so it stands in for the file.
func parseJSC(symbol string) (Name, bool) {
	rest, ok := strings.CutPrefix(symbol, "JSC-")
	tier, name, _ := strings.Cut(rest, ": ")
	hash := strings.LastIndexByte(name, '#')
	switch {
	case !ok:
		return Name{}, false
	case tier == "YarrJIT":
		return Name{Tier: "RegExp", Function: name}, true
	case hash >= 0 && (tier == "Baseline" || tier == "DFG" || tier == "FTL"):
		return Name{Tier: tier, Function: name[:hash], File: name[hash:]}, true
	case strings.HasPrefix(tier, "Wasm") && !strings.HasSuffix(tier, "Thunk"):
		return Name{Tier: tier, Function: name}, true
	}
	return Name{Tier: "Stub", Function: rest}, true
}
