package record

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/perfspewd/perfspewd/internal/runtimes"
	"github.com/perfspewd/perfspewd/internal/runtimes/hotspot"
	"github.com/perfspewd/perfspewd/internal/text"
	"github.com/perfspewd/perfspewd/internal/wire"
)

// nameJVM reports whether a running JVM's code will be named. The walker does
// that from outside where it can, as an agent stays in the JVM for good.
func (s *session) nameJVM(t *target) bool {
	memory, err := os.Open(fmt.Sprintf("/proc/%d/mem", t.PID))
	if err == nil {
		memory.Close()
	}
	switch {
	case hotspot.AsksFor(t.PID, "PreserveFramePointer"):
	case len(s.PerfArgs) > 0:
		s.warn("with --perf-arg, this JVM's callers are missing or wrong; start it with -XX:+PreserveFramePointer")
	case err != nil:
		s.warn("this JVM's memory is closed to you, so its Java code has no callers; run as root, " +
			"or start the JVM with -XX:+PreserveFramePointer")
	}
	if !hotspot.AsksFor(t.PID, "DebugNonSafepoints") {
		s.warn("this JVM knows lines and inlined calls only at calls and loop ends, so time is shown at the next of " +
			"those; for exact ones, start it with -XX:+UnlockDiagnosticVMOptions -XX:+DebugNonSafepoints")
	}
	if err == nil && len(s.PerfArgs) == 0 && s.Mode < wire.ModeIR {
		return true
	}
	if s.host.Agent == "" {
		s.warn(runtimes.NoAgent)
		return false
	}
	if err = t.jcmd("return code: 0", "JVMTI.agent_load", `"`+s.host.Agent+`"`, s.daemon.Socket()); err != nil {
		s.warn("the JVM did not load the agent, so its code has no lines: %v", err)
	}
	return err == nil
}

func (s *session) writeJVMMap(t *target) {
	if err := t.jcmd("", "Compiler.perfmap"); err != nil {
		s.warn("the JVM did not write its perf map: %v", err)
	}
}

// jcmd runs a diagnostic command. It exits 0 even if the JVM refuses, so want
// is what its output must hold.
func (t *target) jcmd(want string, args ...string) error {
	program, err := exec.LookPath("jcmd")
	if err != nil && t.UID == os.Geteuid() { // Never run what another user chose.
		java, _ := t.fs.Executable()
		program, err = exec.LookPath(filepath.Join(filepath.Dir(java), "jcmd"))
	}
	if err != nil {
		return errors.New("jcmd is not on the PATH; install a JDK")
	}
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	output, err := exec.CommandContext(ctx, program, append([]string{strconv.Itoa(t.PID)}, args...)...).CombinedOutput()
	if err != nil || !strings.Contains(string(output), want) {
		return fmt.Errorf("jcmd: %s", text.Shorten(strings.TrimSpace(string(output)), 300))
	}
	return nil
}
