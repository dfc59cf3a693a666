package runtimes

import (
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/perfspewd/perfspewd/internal/runtimes/hotspot"
)

var jvm = Runtime{
	Name:     "java",
	Binaries: []string{"libjvm.so"},
	Switch:   switchJVM,
	Advise:   adviseJVM,
	Walker:   hotspot.NewWalker,
}

const agentName = "libperfspew-jvmti.so"

// NoAgent is the advice for an installation without the JVM agent.
const NoAgent = "JVM code has names but no lines, as " + agentName +
	" is neither beside this program nor in ../lib/perfspewd; install the .deb or the tarball, or run make"

func switchJVM(h *Host) []Setting {
	flags := `"-agentpath:` + h.Agent + `"`
	if h.Agent == "" {
		flags = "-XX:+IgnoreUnrecognizedVMOptions -XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit"
	}
	return []Setting{before("JAVA_TOOL_OPTIONS", "-XX:+PreserveFramePointer "+flags, " ")}
}

func adviseJVM(h *Host, _ Gap) string {
	if h.Agent == "" {
		return NoAgent
	}
	return ""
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
