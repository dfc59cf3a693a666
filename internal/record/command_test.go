package record_test

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/perfspewd/perfspewd/internal/profile/bundle"
	"github.com/perfspewd/perfspewd/internal/testenv"
)

func TestPassesThrough(t *testing.T) {
	j := newJob(t).asPlainUser()
	extra, err := os.Open("testdata/hot.php")
	testenv.Check(t, err)
	defer extra.Close()
	const script = `cat; head -n 1 <&3; echo "$PATH" "$1"; ls /proc/$$/fd; exit 7`
	var outputs []string
	for _, cmd := range [][]string{{"perfspewd", "record", "sh"}, {"sh"}} {
		cmd := j.command(cmd[0], append(cmd[1:], "-c", script, "sh", "-o two words")...)
		_, err := extra.Seek(0, 0)
		testenv.Check(t, err)
		cmd.Stdin, cmd.ExtraFiles = strings.NewReader("input\n"), []*os.File{extra}
		stdout, _ := j.run(7, cmd)
		outputs = append(outputs, stdout)
	}
	if outputs[0] != outputs[1] || !strings.HasPrefix(outputs[0], "input\n<?php\n") {
		t.Errorf("under record:\n%swithout:\n%s", outputs[0], outputs[1])
	}
	testenv.Contains(t, j.read("perfspewd-profile/summary.md"), "ended with status 7")
}

func TestCancelledJob(t *testing.T) {
	j := newJob(t)
	cmd := j.start(j.recorder(testenv.Tool(t, "node"), "hot.js", "forever"))
	testenv.Check(t, syscall.Kill(-cmd.Process.Pid, syscall.SIGTERM))
	if _ = cmd.Wait(); cmd.ProcessState.ExitCode() != 128+15 {
		t.Errorf("record ended with %v", cmd.ProcessState)
	}
	j.checkNamed("hot")
}

func TestCommandThatIgnoresTheCancel(t *testing.T) {
	j := newJob(t)
	cmd := j.recorder("sh", "-c", `trap 'touch told' INT; echo started; while [ ! -e end ]; do sleep 0.1; done; exit 3`)
	testenv.Check(t, j.start(cmd).Process.Signal(os.Interrupt))
	testenv.Eventually(t, "the profile is written", func() bool {
		b, err := bundle.Open(filepath.Join(j.dir, "out"))
		return err == nil && len(b.Warnings) == 1 && b.ExitStatus == nil
	})
	testenv.Check(t, os.Rename(filepath.Join(j.dir, "told"), filepath.Join(j.dir, "end")))
	if _ = cmd.Wait(); cmd.ProcessState.ExitCode() != 3 {
		t.Errorf("record ended with %v", cmd.ProcessState)
	}
}

func TestGates(t *testing.T) {
	j := newJob(t).asPlainUser()
	j.output("gcc", "-O2", "-s", "-o", "stripped", "hot.c")
	j.record(0, "--perf-arg=-c1000000", "./stripped", "5")
	if paranoid, _ := os.ReadFile("/proc/sys/kernel/perf_event_paranoid"); string(paranoid) == "2\n" && !j.profile().UserOnly {
		t.Error("a plain user's profile claims to cover the kernel")
	}
	_, stderr := j.record(1, "--max-unnamed", "50%", "./stripped", "5")
	testenv.Contains(t, stderr, "[stripped]", "of the samples have no name")

	// No sample with 16 KiB of stack fits a buffer of one page.
	_, stderr = j.record(1, "--perf-arg=-m1", "--perf-arg=--call-graph=dwarf,16384", "./stripped", "5")
	testenv.Contains(t, stderr, "perf lost")
	testenv.Contains(t, j.read("out/summary.md"), "perf lost")
}

func TestRefusesBeforeTheCommandRuns(t *testing.T) {
	j := newJob(t)
	touch := []string{testenv.Tool(t, "touch"), "ran"}
	refused := func(status int, want string, name string, args ...string) {
		t.Helper()
		_, stderr := j.run(status, j.command(name, args...))
		testenv.Contains(t, stderr, want)
		if _, err := os.Stat(filepath.Join(j.dir, "ran")); err == nil {
			t.Fatalf("%v ran the command", args)
		}
	}
	record := func(flags ...string) []string { return append(append([]string{"record"}, flags...), touch...) }

	refused(1, "apt install linux-perf", "env", append([]string{"PATH=" + filepath.Join(j.top, "bin"), "perfspewd"}, record("--perf-arg=-g")...)...)
	refused(1, "unknown option", "perfspewd", record("--perf-arg=--nonsense")...)
	refused(1, "not found", "perfspewd", "record", "no-such-program")
	refused(1, "no process", "perfspewd", "record", "-p", "2147483647")
	refused(2, "either a command", "perfspewd", record("-p", "1")...)
	refused(2, "goes with -p", "perfspewd", record("--duration", "1s")...)
	refused(2, "a percentage", "perfspewd", record("--max-unnamed", "-1")...)
	refused(1, "no manifest.json", "perfspewd", "report", ".")
	refused(1, "hot.c", "perfspewd", "report", "hot.c")
	refused(1, "give a bundle", "perfspewd", "diff", "hot.c", "hot.js")

	testenv.Check(t, os.Mkdir(filepath.Join(j.dir, "src"), 0o755))
	refused(1, "already holds src", "perfspewd", record("-o", ".")...)

	testenv.Check(t, os.WriteFile(filepath.Join(j.dir, "manifest.json"), []byte(`{"perfspewd_bundle": 99}`), 0o644))
	refused(1, "upgrade it", "perfspewd", "report", ".")

	testenv.NeedRoot(t)
	refused(1, "noexec", "unshare", "--mount", "sh", "-c", "mount -t tmpfs -o noexec none src && perfspewd record -o src/out touch ran")
}
