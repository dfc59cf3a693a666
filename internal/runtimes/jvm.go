package runtimes

import (
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/perfspewd/perfspewd/internal/runtimes/hotspot"
)

var jvm = Runtime{
	Name:        "java",
	Tiers:       Tiers{Low: []string{"C1"}},
	Binaries:    []string{"libjvm.so"},
	Switch:      switchJVM,
	OwnSwitches: []string{"DumpPerfMapAtExit"},
	Advise:      adviseJVM,
	Walker:      hotspot.NewWalker,

	Parts: []string{"java", "javac", "libjli.so", "libjava.so", "libjimage.so", "libzip.so", "libnio.so", "libnet.so",
		"libverify.so", "libjsvml.so", agentName},
	Parse: parseJVM,
	Judge: judgeJVM,
	Compiler: Work{
		Symbols: []string{"CompileBroker::compiler_thread_loop", "CompileBroker::invoke_compiler", "Deoptimization::"},
		Threads: []string{"C1 CompilerThre", "C2 CompilerThre", "JVMCI"},
	},
	Collector: Work{
		Symbols: []string{"VM_GenCollect", "VM_Serial", "VM_ParallelGC", "VM_G1", "DefNewGeneration::collect",
			"GenCollectedHeap::do_collection"},
		Threads: []string{"GC Thread", "G1 Conc", "G1 Main Marker", "G1 Refine", "G1 Service", "ZWorker", "ZDriver",
			"ZDirector",
			"XWorker", "Shenandoah"},
	},
}

const agentName = "libperfspew-jvmti.so"

// NoAgent is the advice for an installation without the JVM agent.
const NoAgent = "Java code may lack names and lines, as " + agentName +
	" is neither beside this program nor in ../lib/perfspewd; install the .deb or the tarball, or run make"

// switchJVM gives only flags that every JVM since 8u60 knows.
func switchJVM(h *Host) Switch {
	// Without the agent, the Walker reads names and lines from the JVM's memory.
	flags := "-XX:+UnlockDiagnosticVMOptions -XX:+DebugNonSafepoints -XX:-UnlockDiagnosticVMOptions"
	// A JVM that writes a class archive refuses any native agent.
	archives := h.job.mentions("-XX:ArchiveClassesAtExit", "-XX:+AutoCreateSharedArchive", "-Xshare:dump",
		"-XX:+RecordDynamicDumpInfo", "-XX:AOTCacheOutput", "-XX:AOTMode=")
	if h.Agent != "" && !archives {
		flags = `"-agentpath:` + h.openToAll(h.Agent) + `"`
	}
	return setting(before("JAVA_TOOL_OPTIONS", "-XX:+PreserveFramePointer "+flags, " "))
}

func adviseJVM(h *Host, gap Gap) string {
	if h.Agent == "" && gap.Unnamed >= worthAWord {
		return NoAgent
	}
	return h.unswitched(gap, "Java code", "JAVA_TOOL_OPTIONS", "start the JVM with -agentpath:"+h.Agent)
}

// findAgent returns the JVM agent's path, or "" for a program installed without it.
func findAgent() string {
	self, err := os.Executable()
	if err != nil {
		return ""
	}
	for _, folder := range []string{".", "../lib/perfspewd"} {
		if path := filepath.Join(filepath.Dir(self), folder, agentName); unix.Access(path, unix.R_OK) == nil {
			return path
		}
	}
	return ""
}

// parseJVM knows the one symbol of HotSpot's interpreter. Methods are spelled as our clients spell them.
func parseJVM(symbol string) (Name, bool) {
	return Name{Tier: "Interpreter", Function: "Interpreter", Role: Role{Kind: Helper, Opaque: true}},
		symbol == "Interpreter: bytecode" || symbol == "Interpreter"
}

func judgeJVM(n Name) Role {
	// The JVM's own perf map puts a return type first.
	name, _, _ := strings.Cut(n.Function, "(")
	name = name[strings.LastIndexByte(name, ' ')+1:]
	return libraryIf(hasPrefix(name, []string{"java.", "javax.", "jdk.", "sun.", "kotlin.", "kotlinx.", "scala.",
		"clojure."}))
}
