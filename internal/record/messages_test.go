package record_test

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/prometheus/procfs"

	"github.com/perfspewd/perfspewd/internal/profile/bundle"
	"github.com/perfspewd/perfspewd/internal/testenv"
)

func (j *job) lacks(text string, unwanted ...string) {
	j.Helper()
	for _, part := range unwanted {
		if strings.Contains(text, part) {
			j.Errorf("%q is in:\n%s", part, text)
		}
	}
}

// poll returns at once for the event of a thread that has exited, and a sampler can spin on that.
func TestSleepCostsNoCore(t *testing.T) {
	j := newJob(t).asPlainUser()
	sleeper := j.start(j.command("/usr/bin/python3", "-uc",
		"import threading, time; threading.Timer(1, int).start(); print(); time.sleep(60)"))
	var recorders []*exec.Cmd
	for i, args := range [][]string{
		{"-p", strconv.Itoa(sleeper.Process.Pid), "--duration", "3s"}, {"sleep", "3"}, {"--perf-arg=-g", "sleep", "3"},
	} {
		recorders = append(recorders, j.recorder(append([]string{"-o", fmt.Sprint("out", i)}, args...)...))
		testenv.Check(t, recorders[i].Start())
	}
	for _, cmd := range recorders {
		testenv.Check(t, cmd.Wait())
		if used := cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime(); used.Seconds() > 0.6 {
			t.Errorf("%s took %v of CPU", cmd.Args, used)
		}
	}
}

func TestPerfEndedEarly(t *testing.T) {
	j := newJob(t)
	var stderr bytes.Buffer
	cmd := j.recorder("--perf-arg=-g", "sh", "-c", "echo; read x; :")
	stdin, err := cmd.StdinPipe()
	testenv.Check(t, err)
	cmd.Stderr = &stderr
	j.start(cmd)
	all, err := procfs.AllProcs()
	testenv.Check(t, err)
	for _, p := range all {
		if stat, _ := p.Stat(); stat.PPID == cmd.Process.Pid && strings.HasPrefix(stat.Comm, "perf") {
			testenv.Check(t, syscall.Kill(p.PID, syscall.SIGTERM))
			testenv.Eventually(t, "perf is reaped", func() bool { return syscall.Kill(p.PID, 0) != nil })
		}
	}
	stdin.Close()
	if _ = cmd.Wait(); cmd.ProcessState.ExitCode() != 1 {
		t.Errorf("record ended with %v", cmd.ProcessState)
	}
	testenv.Contains(t, stderr.String(), "perf ended before the job did")
	testenv.Contains(t, j.read("out/summary.md"), "perf ended before the job did")
}

// busy is a shell's script for half a second of CPU time, outside the kernel.
const busy = `until read -r a a a a a a a a a a a a a ticks a </proc/$$/stat && [ $ticks -gt 50 ]; do
	i=0; while [ $((i+=1)) -lt 9999 ]; do :; done; done`

func TestBusyCommandWithoutSamples(t *testing.T) {
	j := newJob(t).asPlainUser()
	_, stderr := j.record(1, "--perf-arg=-c100000000000", "sh", "-c", busy)
	testenv.Contains(t, stderr, "gave no sample", "period")

	// The kernel stops sampling at the exec of a program that its user may not read.
	testenv.Run(t, "install", "-m", "111", testenv.Tool(t, "sh"), filepath.Join(j.dir, "secret"))
	if dumpable, _ := os.ReadFile("/proc/sys/fs/suid_dumpable"); string(dumpable) != "1\n" {
		_, stderr = j.record(1, "sh", "-c", `i=0; while [ $((i+=1)) -lt 9999 ]; do :; done; ./secret -c "$0"`, busy)
		testenv.Contains(t, stderr, "setuid")
	}
}

func TestProbesAreMissedOnlyWhereTheyWouldHelp(t *testing.T) {
	j := newJob(t).asPlainUser()
	if _, stderr := j.record(7, "sh", "-c", "exit 7"); strings.Contains(stderr, "perfspewd:") {
		t.Errorf("a plain command gives:\n%s", stderr)
	}
	j.output("gcc", "-O1", "-o", "silent", "unnamed.c")
	_, stderr := j.record(0, "./silent")
	j.lacks(stderr, "eBPF")
	j.output("gcc", "-O1", "-DHOOK", "-o", "announcing", "unnamed.c")
	_, stderr = j.record(0, "./announcing")
	testenv.Contains(t, stderr, "announced only to debuggers", "eBPF needs root")
}

func TestDaemonsWarningsArePlainAndFew(t *testing.T) {
	j := newJob(t).asPlainUser()
	_, stderr := j.record(0, "/usr/bin/python3", "-c", `import os, socket
for _ in range(5):
    s = socket.socket(socket.AF_UNIX)
    s.connect(os.environ["PERFSPEW_SOCKET"])
    s.send(bytes(16))
    s.recv(999)`)
	j.lacks(stderr, `{"`)
	if strings.Count(stderr, "closed a connection") != 1 {
		t.Errorf("want one warning in:\n%s", stderr)
	}
}

func TestQuitEndsARecordingQuietly(t *testing.T) {
	j := newJob(t).asPlainUser()
	sleeper := j.start(j.command("sh", "-c", "echo; exec sleep 60"))
	cmd := j.start(j.command("sh", "-c", `exec perfspewd record -o out -p $0 2>&1`, strconv.Itoa(sleeper.Process.Pid)))
	testenv.Check(t, cmd.Process.Signal(syscall.SIGQUIT))
	testenv.Check(t, cmd.Wait()) // Go prints its goroutines with the status 2.
	_, err := bundle.Open(filepath.Join(j.dir, "out"))
	testenv.Check(t, err)
}

func TestJVMSaysNothingOfOurEnd(t *testing.T) {
	j := newJob(t).withAgent().asPlainUser()
	j.output("javac", "Hot.java")
	jvm := j.start(j.command("sh", "-c", "exec java -XX:-UsePerfData Hot 600000 2>jvm.log"))
	j.recordRunning(jvm)
	j.recordRunning(jvm) // Meanwhile it has looked for the first daemon.
	j.lacks(j.read("jvm.log"), "perfspew:")
}
