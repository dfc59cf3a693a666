package attach_test

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/perfspewd/perfspewd/internal/attach"
	"github.com/perfspewd/perfspewd/internal/attach/hook"
	"github.com/perfspewd/perfspewd/internal/attach/probe"
	"github.com/perfspewd/perfspewd/internal/testenv"
	"github.com/perfspewd/perfspewd/jitdump"
)

func steps(program, script string) []string {
	return append([]string{program}, strings.Fields(script)...)
}

// ready starts tinyjit, and waits for its `say ready`.
func ready(t *testing.T, program, script string) *child {
	t.Helper()
	c := start(t, steps(program, script)...)
	c.await("ready")
	return c
}

func serial(l jitdump.Load) int { return int(binary.LittleEndian.Uint64(l.Code[16:])) }

// expect compares "name:serial" for each load, in any order, so it checks the code bytes too.
func expect(t *testing.T, all []jitdump.Load, want string) {
	t.Helper()
	var got []string
	for _, l := range all {
		got = append(got, fmt.Sprint(l.Name, ":", serial(l)))
	}
	if slices.Sort(got); !slices.Equal(got, slices.Sorted(strings.FieldsSeq(want))) {
		t.Errorf("got %v, want %s", got, want)
	}
}

func expectText(t *testing.T, got string, want ...string) {
	t.Helper()
	for _, w := range want {
		if !strings.Contains(got, w) {
			t.Errorf("%q is missing from:\n%s", w, got)
		}
	}
}

func TestReplayAndFollow(t *testing.T) {
	jit := tinyJIT(t)
	for _, classic := range []bool{false, true} {
		target := ready(t, jit, "add old add gone remove say ready wait thread add _Z1fi remove pad 3000000 add large remove add last")
		s := follow(t, target.pid, attach.Options{Probes: probe.Options{Classic: classic}})
		expect(t, loads(t, s.daemon.Dir(), target.pid), "old:1")
		all := s.finish(target, target.pid)
		expect(t, all, "old:1 f(int):3 large:4 last:5")
		if !slices.IsSortedFunc(all, func(a, b jitdump.Load) int { return int(a.Timestamp) - int(b.Timestamp) }) {
			t.Errorf("functions that share an address are out of order: %v", all)
		}
	}
}

// The probe copies the code before its patch, and attach is stopped until after it.
func TestCodeIsFinal(t *testing.T) {
	target := ready(t, tinyJIT(t), "say ready wait add patched patch say done wait")
	tool, dir := startAttach(t, target.pid)
	tool.stop()
	target.release()
	target.await("done")
	testenv.Check(t, tool.Process.Signal(syscall.SIGCONT))
	awaitName(t, target.pid, "patched")
	target.finish(0)
	tool.finish(0)
	if all := loads(t, dir, target.pid); len(all) != 1 || all[0].Code[31] != 0x77 {
		t.Errorf("the patch is missing from %v", all)
	}
}

func TestFullDisk(t *testing.T) {
	target, dir := ready(t, tinyJIT(t), "say ready wait many 12 wait many 2000"), testenv.Dir(t)
	testenv.Check(t, unix.Mount("none", dir, "tmpfs", 0, "size=32k"))
	defer func() { testenv.Check(t, unix.Unmount(dir, unix.MNT_DETACH)) }()
	tool := start(t, perfspewd(t), "attach", "--dir", dir, strconv.Itoa(target.pid))
	tool.await("attached")
	target.release()
	awaitName(t, target.pid, "f11")
	target.finish(0)
	output := tool.finish(1)
	n := len(loads(t, dir, target.pid))
	if expectText(t, output, fmt.Sprintf(": %d functions in ", n), "no space left"); n < 12 || n > 1000 {
		t.Errorf("the dump has %d functions", n)
	}
}

func TestObjectTooLargeForTheProbe(t *testing.T) {
	target := ready(t, tinyJIT(t), "say ready wait pad 20000000 add large wait")
	s := follow(t, target.pid, attach.Options{})
	target.release()
	awaitName(t, target.pid, "large")
	expect(t, s.finish(target, target.pid), "large:1")
}

func checkSeries(t *testing.T, all []jitdump.Load, prefix string) (distinct int) {
	t.Helper()
	seen := map[string]bool{}
	for _, l := range all {
		if seen[l.Name] || l.Name != prefix+strconv.Itoa(serial(l)-1) {
			t.Fatalf("%s came twice, or with the code of number %d", l.Name, serial(l)-1)
		}
		seen[l.Name] = true
	}
	return len(seen)
}

func TestTightLoop(t *testing.T) {
	for step, prefix := range map[string]string{"many": "f", "churn": "c"} {
		target := ready(t, tinyJIT(t), "say ready wait "+step+" 50000")
		tool, dir := startAttach(t, target.pid)
		target.finish(0)
		tool.finish(0)
		if n := checkSeries(t, loads(t, dir, target.pid), prefix); n != 50000 {
			t.Errorf("%s: got %d functions", step, n)
		}
	}
}

func TestAttachWhileCompiling(t *testing.T) {
	const rounds = 400
	target := ready(t, tinyJIT(t), "say ready "+strings.Repeat("many 20 sleep 1 ", rounds)+"say done wait")
	s := follow(t, target.pid, attach.Options{})
	target.await("done")
	var serials []int
	for _, l := range s.finish(target, target.pid) {
		serials = append(serials, serial(l))
	}
	if slices.Sort(serials); len(serials) != 20*rounds || len(slices.Compact(serials)) != 20*rounds {
		t.Errorf("got %d functions, or some of them twice", len(serials))
	}
}

func TestDrops(t *testing.T) {
	jit, tiny := tinyJIT(t), attach.Options{Probes: probe.Options{RingSize: uint32(os.Getpagesize())}}
	t.Run("recovered", func(t *testing.T) {
		target := ready(t, jit, "say ready wait many 5000 say done wait")
		s := follow(t, target.pid, tiny)
		target.release()
		target.await("done")
		summary := s.close()
		if n := checkSeries(t, loads(t, s.daemon.Dir(), target.pid), "f"); n != 5000 || summary.Lost != 0 {
			t.Errorf("got %d functions and %+v", n, summary)
		}
	})
	t.Run("counted", func(t *testing.T) {
		target := ready(t, jit, "say ready wait churn 5000")
		s := follow(t, target.pid, tiny)
		target.finish(0)
		lost := s.close().Lost
		n := len(loads(t, s.daemon.Dir(), target.pid))
		if lost == 0 || n+int(lost) != 5000 || s.daemon.Status().Totals.Lost != lost {
			t.Errorf("got %d functions, and %d lost; the daemon has %+v", n, lost, s.daemon.Status().Totals)
		}
	})
}

func TestBadObjects(t *testing.T) {
	const script = " add a bad corrupt bad huge bad wild bad cycle add last "
	jit := tinyJIT(t)
	for _, c := range []struct{ script, want string }{
		{script + "say ready wait", "cyclic"},
		{"say ready wait" + script + "wait", "Skipped 3"},
	} {
		target := ready(t, jit, c.script)
		tool, dir := startAttach(t, target.pid)
		if strings.HasPrefix(c.script, "say") {
			target.release()
		}
		awaitName(t, target.pid, "last")
		testenv.Check(t, tool.Process.Signal(syscall.SIGINT))
		expectText(t, tool.finish(0), c.want, "corrupt ELF object", "over the limit of 256 MiB", "not readable memory", "Skipped 3")
		expect(t, loads(t, dir, target.pid), "a:1 cycle:5 last:6")
	}
}

func TestExitDuringReplay(t *testing.T) {
	const count = 200000
	target, dir := ready(t, tinyJIT(t), fmt.Sprint("pad 512 many ", count, " say ready wait")), testenv.Dir(t)
	tool := start(t, perfspewd(t), "attach", "--dir", dir, strconv.Itoa(target.pid))
	eventually(t, "the dump", func() bool { return len(testenv.Dumps(dir)) > 0 })
	tool.stop()
	target.finish(0)
	testenv.Check(t, tool.Process.Signal(syscall.SIGCONT))
	output := tool.finish(0)
	if n := len(loads(t, dir, target.pid)); n < count {
		expectText(t, output, "the process exited before it could be read", fmt.Sprint("Skipped ", count-n, " "))
	}
}

// Every child of a JIT has a copy of its code until it execs.
func TestExecDuringReplay(t *testing.T) {
	target, dir := ready(t, tinyJIT(t), "pad 512 many 200000 say ready wait exec cat"), testenv.Dir(t)
	tool := start(t, perfspewd(t), "attach", "--dir", dir, strconv.Itoa(target.pid))
	eventually(t, "the dump", func() bool { return len(testenv.Dumps(dir)) > 0 })
	tool.stop()
	target.release()
	eventually(t, "the exec", func() bool {
		program, _ := os.Readlink(fmt.Sprintf("/proc/%d/exe", target.pid))
		return strings.HasSuffix(program, "/cat")
	})
	testenv.Check(t, errors.Join(tool.Process.Signal(syscall.SIGCONT), tool.Process.Signal(syscall.SIGINT)))
	if output := tool.finish(0); strings.Contains(output, `"level"`) || strings.Contains(output, "Skipped") {
		t.Errorf("attach complained:\n%s", output)
	}
}

func TestChildren(t *testing.T) {
	jit := tinyJIT(t)
	t.Run("forked later", func(t *testing.T) {
		target := ready(t, jit, "add inherited say ready wait thread fork wait churn 1")
		s := follow(t, target.pid, attach.Options{})
		target.release()
		pid := target.awaitPID()
		awaitName(t, pid, "inherited")
		expect(t, s.finish(target, pid), "inherited:1 c0:2")
		expect(t, loads(t, s.daemon.Dir(), target.pid), "inherited:1")
	})
	t.Run("running already", func(t *testing.T) {
		target := start(t, steps(jit, "fork add old say ready wait churn 1")...)
		pid := target.awaitPID()
		target.await("ready")
		expect(t, follow(t, target.pid, attach.Options{}).finish(target, pid), "old:1 c0:2")
	})
	t.Run("outliving their launcher", func(t *testing.T) {
		target := start(t, "sh", "-c", `read _; exec 3<&0; sh -c 'echo $$; exec "$0" add first wait churn 1' "$0" <&3 &`, jit)
		s := follow(t, target.pid, attach.Options{})
		target.release()
		pid := target.awaitPID()
		awaitName(t, pid, "first")
		expect(t, s.finish(target, pid), "first:1 c0:2")
	})
	t.Run("of a set-user-id program", func(t *testing.T) {
		other := tinyJIT(t)
		testenv.Check(t, errors.Join(os.Chown(other, 65534, 0), os.Chmod(other, 0o755|os.ModeSetuid)))
		target := start(t, "sh", "-c", `read _; "$0" add first wait fork wait churn 1`, other)
		s := follow(t, target.pid, attach.Options{})
		target.release()
		eventually(t, "the program", func() bool { return len(testenv.Dumps(s.daemon.Dir())) > 0 })
		target.release()
		pid := target.awaitPID()
		awaitName(t, pid, "first")
		expect(t, s.finish(target, pid), "first:1 c0:2")
	})
	t.Run("exec of the same program", func(t *testing.T) {
		target := ready(t, jit, "add old say ready wait exec "+jit+" churn 1 add new wait")
		s := follow(t, target.pid, attach.Options{})
		target.release()
		awaitName(t, target.pid, "new")
		expect(t, s.finish(target, target.pid), "old:1 c0:1 new:2")
	})
}

func TestWhereTheHookHides(t *testing.T) {
	const script = "add old say ready wait churn 1"
	for name, prepare := range map[string]func(*testing.T) string{
		"stripped": func(t *testing.T) string { return tinyJIT(t, "-rdynamic", "-s") },
		"static":   func(t *testing.T) string { return tinyJIT(t, "-static", "-DNO_DLOPEN") },
		"no section headers": func(t *testing.T) string {
			jit := tinyJIT(t, "-rdynamic", "-no-pie")
			testenv.Run(t, "llvm-objcopy-16", "--strip-sections", jit)
			return jit
		},
	} {
		t.Run(name+", deleted", func(t *testing.T) {
			jit := prepare(t)
			target := ready(t, jit, script)
			testenv.Check(t, os.Remove(jit))
			expect(t, follow(t, target.pid, attach.Options{}).finish(target, target.pid), "old:1 c0:2")
		})
	}
	t.Run("library loaded later", func(t *testing.T) {
		target := ready(t, tinyJIT(t, "-s"), "say ready wait dlopen "+tinyJIT(t, "-shared", "-fPIC")+" "+script)
		s := follow(t, target.pid, attach.Options{})
		target.release()
		awaitName(t, target.pid, "old")
		expect(t, s.finish(target, target.pid), "old:1 c0:2")
	})
	// As libLLVM in a Python that has a JIT: the library calls its own hook, about the program's list.
	t.Run("two hooks, one list", func(t *testing.T) {
		library := tinyJIT(t, "-shared", "-fPIC", "-Wl,-Bsymbolic-functions")
		target := ready(t, tinyJIT(t, "-rdynamic"), "add program dlopen "+library+" "+script)
		s := follow(t, target.pid, attach.Options{})
		target.finish(0)
		if summary := s.close(); summary.Functions != 3 {
			t.Errorf("%+v", summary)
		}
		expect(t, loads(t, s.daemon.Dir(), target.pid), "program:1 old:1 c0:2")
	})
	t.Run("other namespaces", func(t *testing.T) {
		jit := tinyJIT(t)
		target := start(t, testenv.Tool(t, "unshare"), "--mount", "--pid", "--fork", "sh", "-c",
			`mount -t tmpfs none "$1" && cp "$0" "$1/jit" && exec "$1/jit" `+script, jit, testenv.Dir(t))
		target.await("ready")
		s := follow(t, target.pid, attach.Options{})
		target.finish(0)
		summary := s.close()
		if len(summary.Processes) != 1 {
			t.Fatalf("%+v", summary)
		}
		expect(t, loads(t, s.daemon.Dir(), summary.Processes[0].PID), "old:1 c0:2")
	})
	t.Run("separate debug file", func(t *testing.T) {
		jit, root := tinyJIT(t, "-Wl,--build-id=0xabcdef01"), testenv.Dir(t)
		debug := root + "/usr/lib/debug/.build-id/ab/cdef01.debug"
		testenv.Check(t, os.MkdirAll(filepath.Dir(debug), 0o755))
		testenv.Run(t, "strip", "--only-keep-debug", "-o", debug, jit)
		testenv.Run(t, "strip", jit)
		file, err := os.Open(jit)
		testenv.Check(t, err)
		defer file.Close()
		for root, want := range map[string]int{root: 1, "/": 0} {
			if hooks := hook.Find(file, root, jit); len(hooks) != want {
				t.Errorf("under %s: got %v", root, hooks)
			}
		}
	})
}

func TestExpectedCommandLosesNothing(t *testing.T) {
	command := steps(tinyJIT(t), "churn 1")
	target := start(t, append([]string{"sh", "-c", `read _; exec "$@"`, "sh"}, command...)...)
	expect(t, follow(t, target.pid, attach.Options{Command: command}).finish(target, target.pid), "c0:1")
}

// hookByte returns the first byte of the hook, as a running tinyjit has it.
func hookByte(t *testing.T, jit string, pid int) byte {
	t.Helper()
	var addr uint64
	for line := range strings.Lines(testenv.Run(t, "nm", jit)) {
		if strings.HasSuffix(line, " __jit_debug_register_code\n") {
			addr, _ = strconv.ParseUint(strings.Fields(line)[0], 16, 64)
		}
	}
	return readMemory(t, pid, addr, 1)[0]
}

func TestOthersAreUntouchedAndKillingIsSafe(t *testing.T) {
	jit := tinyJIT(t, "-no-pie")
	target, other := ready(t, jit, "add f say ready wait churn 100000 wait add g spin 1"), ready(t, jit, "add f say ready wait add g")
	original := hookByte(t, jit, target.pid)
	tool, dir := startAttach(t, target.pid)
	if hookByte(t, jit, target.pid) == original || hookByte(t, jit, other.pid) != original {
		t.Error("the breakpoint must be in the target, and only there")
	}
	other.finish(0)
	target.release()
	testenv.Check(t, tool.Process.Kill())
	tool.finish(-1)
	eventually(t, "the breakpoint to go", func() bool { return hookByte(t, jit, target.pid) == original })
	target.finish(0)
	if found := testenv.Dumps(dir); len(found) != 1 {
		t.Errorf("got dumps for %v", found)
	}
}

// A process that waits for no timer is soon seen twice with the same count of context switches.
func TestIdleCostsNothing(t *testing.T) {
	target := ready(t, tinyJIT(t), "add f say ready wait")
	tool, _ := startAttach(t, target.pid)
	eventually(t, "attach to stay asleep", func() bool {
		before := activity(t, tool.pid)
		time.Sleep(300 * time.Millisecond)
		return activity(t, tool.pid) == before
	})
	target.finish(0)
	tool.finish(0)
}

func TestAttachingTwiceRepeatsNothing(t *testing.T) {
	target, dir := ready(t, tinyJIT(t), "add f say ready wait"), testenv.Dir(t)
	for range 2 {
		output := start(t, perfspewd(t), "attach", "--dir", dir, "--duration", "10ms", strconv.Itoa(target.pid)).finish(0)
		expectText(t, output, "Stock 'perf inject' cannot find", "perfspewd inject --dir "+dir)
	}
	expect(t, loads(t, dir, target.pid), "f:1")
}

func TestSharesTheDefaultDirectory(t *testing.T) {
	jit, dir := tinyJIT(t), testenv.Dir(t)
	t.Setenv("PERF_SPEW_DIR", dir)
	t.Setenv("PERFSPEW_SOCKET", testenv.Dir(t)+"/socket")
	attached := func(prefix string) (target, tool *child) {
		target = ready(t, "env", prefix+jit+" add f say ready wait")
		tool = start(t, perfspewd(t), "attach", strconv.Itoa(target.pid))
		tool.await("attached")
		return target, tool
	}
	first, before := attached("")
	start(t, perfspewd(t), "serve").await("serving")
	second, after := attached("setpriv --reuid=65534 ")
	for target, tool := range map[*child]*child{first: before, second: after} {
		target.finish(0)
		tool.finish(0)
		expect(t, loads(t, dir, target.pid), "f:1")
	}
	start(t, perfspewd(t), "attach", strconv.Itoa(first.pid)).finish(1)
	testenv.Run(t, perfspewd(t), "clean", "--older-than", "0")
	if left, _ := filepath.Glob(dir + "/attach-*"); len(left) > 0 {
		t.Errorf("clean has left %v", left)
	}
}

func TestCapabilitiesSuffice(t *testing.T) {
	jit := tinyJIT(t)
	var major, minor int
	if _, _ = fmt.Sscanf(testenv.Run(t, "uname", "-r"), "%d.%d", &major, &minor); major*100+minor < 610 {
		t.Skip("this kernel's uprobes need root")
	}
	const nobody, caps = "--reuid=65534 --regid=65534 --clear-groups ", "+bpf,+perfmon,+sys_ptrace "
	target, dir := ready(t, "setpriv", nobody+jit+" add old say ready wait churn 1"), testenv.Dir(t)
	testenv.Check(t, os.Chown(dir, 65534, 65534))
	testenv.Run(t, "cp", perfspewd(t), dir)
	tool := start(t, steps("setpriv", fmt.Sprint(nobody, "--inh-caps=", caps, "--ambient-caps=", caps, dir, "/perfspewd attach --dir ", dir, " ", target.pid))...)
	tool.await("attached")
	target.finish(0)
	tool.finish(0)
	expect(t, loads(t, dir, target.pid), "old:1 c0:2")
}

func TestManual(t *testing.T) {
	target := ready(t, tinyJIT(t), "add busy_loop say ready spin 600000")
	script := testenv.Snippets(t, "docs/attach.md", "sh", 1)[0]
	script = strings.NewReplacer("sudo ", "", "sleep 5", "sleep 1", "6s", "1s").Replace(script)
	shell := exec.Command("sh", "-ec", script)
	shell.Dir = testenv.Dir(t)
	shell.Env = append(os.Environ(), "HOME="+shell.Dir, fmt.Sprint("PID=", target.pid), "PATH="+filepath.Dir(perfspewd(t))+":"+os.Getenv("PATH"))
	expectText(t, testenv.Output(t, shell), "busy_loop")
}

func TestMessages(t *testing.T) {
	jit := tinyJIT(t)
	idle, plain := strconv.Itoa(ready(t, jit, "say ready wait").pid), strconv.Itoa(start(t, "cat").pid)
	gone := start(t, "true")
	gone.finish(0)
	zombie := start(t, "true").pid
	testenv.Check(t, unix.Waitid(unix.P_PID, zombie, nil, unix.WEXITED|unix.WNOWAIT, nil))
	for _, c := range []struct {
		prefix, pid string
		status      int
		want        string
	}{
		{"", plain, 1, "no GDB JIT interface"},
		{"", idle, 0, "announced no code"},
		{"", strconv.Itoa(gone.pid), 1, "there is no process"},
		{"", strconv.Itoa(zombie), 1, "its main thread has exited"},
		{"", "java", 2, "not a process id"},
		{"setpriv --bounding-set=-all", idle, 1, "CAP_BPF, CAP_PERFMON"},
	} {
		argv := append(strings.Fields(c.prefix), perfspewd(t), "attach", "--dir", testenv.Dir(t), "--duration", "10ms", c.pid)
		expectText(t, start(t, argv...).finish(c.status), c.want)
	}
}
