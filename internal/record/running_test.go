package record_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/perfspewd/perfspewd/internal/testenv"
)

func (j *job) recordRunning(cmd *exec.Cmd, flags ...string) (stderr string) {
	j.Helper()
	_, stderr = j.record(0, append([]string{"-p", strconv.Itoa(cmd.Process.Pid), "--duration", "1500ms"}, flags...)...)
	return stderr
}

func (j *job) startJVM(flags ...string) *exec.Cmd {
	j.output("javac", "Hot.java")
	return j.start(j.command("java", append(flags, "-XX:+UnlockDiagnosticVMOptions", "-XX:+DebugNonSafepoints", "-XX:-UsePerfData", "Hot", "600000")...))
}

func TestRunningJVM(t *testing.T) {
	j := newJob(t).withAgent().asPlainUser()
	jvm := j.startJVM()
	j.recordRunning(jvm)
	j.checkNamed("Hot.")
	j.checkLine("Hot.mix", "Hot.java")
	// Bytecode needs the agent. The second time, it is there already and its daemon is gone.
	for range 2 {
		j.recordRunning(jvm, "--mode", "ir")
		j.checkNamed("Hot.")
		j.read(fmt.Sprintf("out/jit/jit-%d.bytecode", jvm.Process.Pid))
	}
	testenv.Check(t, os.RemoveAll(filepath.Join(j.top, "lib")))
	testenv.Contains(t, j.recordRunning(jvm, "--mode", "ir"), "libperfspew-jvmti.so")
	j.checkNamed("Hot.")
	if _, err := os.Stat(fmt.Sprintf("/tmp/perf-%d.map", jvm.Process.Pid)); err == nil {
		t.Error("the perf map is left")
	}
}

func TestRunningProducer(t *testing.T) {
	j := newJob(t).withAgent()
	j.env = []string{"PERFSPEW_SOCKET=" + filepath.Join(j.top, "socket")}
	j.start(j.command("sh", "-c", `exec perfspewd serve --dir ../dumps 2>&1`))
	jvm := j.startJVM("-agentpath:" + filepath.Join(j.top, "lib/perfspewd/libperfspew-jvmti.so"))
	j.recordRunning(jvm)
	j.checkLine("Hot.mix", "Hot.java")
	for _, dir := range []string{"out/jit", "../dumps"} {
		j.read(fmt.Sprintf("%s/jit-%d.dump", dir, jvm.Process.Pid))
	}
	testenv.Contains(t, j.output("perfspewd", "status", "--json"), `"running": true`)
}

func TestRunningWithAMap(t *testing.T) {
	j := newJob(t).asPlainUser()
	node := j.start(j.command("node", "--perf-basic-prof", "hot.js", "forever"))
	j.recordRunning(node)
	j.checkNamed("hot")
	_, err := os.Stat(fmt.Sprintf("/tmp/perf-%d.map", node.Process.Pid))
	testenv.Check(t, err)
}
