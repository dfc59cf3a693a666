package e2e

import (
	"bytes"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/perfspewd/perfspewd/internal/daemon"
	"github.com/perfspewd/perfspewd/internal/testenv"
)

// bin holds the programs, where any user can run them.
var bin string

func TestMain(m *testing.M) {
	if flag.Parse(); testing.Short() || runtime.GOARCH != "amd64" {
		return
	}
	var err error
	if bin, err = os.MkdirTemp("/tmp", "spew-bin"); err != nil || os.Chmod(bin, 0o755) != nil {
		panic(err)
	}
	defer os.RemoveAll(bin)
	m.Run()
}

var building sync.Mutex

// program builds perfspewd or a producer, once.
func program(t *testing.T, name string) string {
	building.Lock()
	defer building.Unlock()
	path := filepath.Join(bin, name)
	if _, err := os.Stat(path); err == nil {
		return path
	}
	switch sanitizers, isC := strings.CutPrefix(name, "c"); {
	case name == "perfspewd":
		testenv.Run(t, "install", testenv.Perfspewd(t), path)
	case name == "go":
		testenv.Run(t, "env", "CGO_ENABLED=0", "go", "build", "-trimpath", "-o", path, "./testdata/gojit")
	case name == "plain":
		script := "#!/bin/sh\nexec " + testenv.Tool(t, "python3") + " " + filepath.Join(testenv.Root(), "internal/tests/e2e/testdata/plain.py")
		testenv.Check(t, os.WriteFile(path, []byte(script), 0o755))
	case isC && sanitizers != "":
		testenv.Run(t, "install", testenv.CompileC(t, "testdata/jit.c", "-fsanitize="+sanitizers[1:], "-fno-sanitize-recover=all"), path)
	default:
		testenv.Run(t, "install", testenv.CompileC(t, "testdata/jit.c"), path)
	}
	return path
}

// A world is one test's folder, with a socket and an output directory in it.
type world struct {
	*testing.T
	daemon.Control
	root, dir, source string
	daemon            *exec.Cmd
	log               *output
}

func newWorld(t *testing.T) *world {
	root := testenv.Dir(t)
	w := &world{T: t, root: root, dir: filepath.Join(root, "out"), source: filepath.Join(root, "source.js"), log: new(output)}
	w.Socket = filepath.Join(root, "socket")
	w.check(os.WriteFile(w.source, []byte("enter()\n\n\n\n\n\nwhile (--n);\n\nleave()\n"), 0o644))
	return w
}

// serving returns a world whose daemon runs.
func serving(t *testing.T, flags ...string) *world {
	w := newWorld(t)
	w.serve(flags...)
	return w
}

func (w *world) check(err error) {
	w.Helper()
	testenv.Check(w, err)
}

// output collects what a process prints while it runs.
type output struct {
	mu  sync.Mutex
	buf bytes.Buffer
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.buf.Write(p)
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.buf.String()
}

const root = 0

// command prepares a process of a user, with the world's socket and directory.
func (w *world) command(uid int, args ...string) *exec.Cmd {
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Dir = w.root
	cmd.Env = append(os.Environ(), "PERFSPEW_SOCKET="+w.Socket, "PERF_SPEW_DIR="+w.dir, "HOME="+w.root, "DEBUGINFOD_URLS=")
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if uid != root {
		testenv.NeedRoot(w)
		cmd.SysProcAttr.Credential = &syscall.Credential{Uid: uint32(uid), Gid: uint32(uid)}
	}
	return cmd
}

// start runs a process, which ends with the test at the latest, and so do its children.
func (w *world) start(cmd *exec.Cmd) {
	w.check(cmd.Start())
	w.Cleanup(func() {
		if cmd.ProcessState == nil {
			_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL)
			_ = cmd.Wait()
		}
	})
}

func (w *world) serve(flags ...string) {
	w.startDaemon(w.command(root, append([]string{program(w.T, "perfspewd"), "serve"}, flags...)...))
}

func (w *world) startDaemon(cmd *exec.Cmd) {
	w.daemon, cmd.Stderr = cmd, w.log
	w.start(cmd)
	testenv.Eventually(w, "the daemon answers", func() bool {
		_, err := w.Setting()
		return err == nil
	})
}

func (w *world) signalDaemon(signal syscall.Signal) {
	w.check(w.daemon.Process.Signal(signal))
	switch signal {
	case syscall.SIGKILL:
		_ = w.daemon.Wait()
	case syscall.SIGTERM:
		w.check(w.daemon.Wait())
	case syscall.SIGSTOP:
		_, err := syscall.Wait4(w.daemon.Process.Pid, nil, syscall.WUNTRACED, nil)
		w.check(err)
	}
}

// perfspewd runs a command as a user, expects an exit status, and returns all that it printed.
func (w *world) perfspewd(uid, status int, args ...string) string {
	w.Helper()
	cmd := w.command(uid, append([]string{program(w.T, "perfspewd")}, args...)...)
	out, _ := cmd.CombinedOutput()
	if got := cmd.ProcessState.ExitCode(); got != status {
		w.Fatalf("perfspewd %v: status %d, want %d\n%s", args, got, status, out)
	}
	return string(out)
}

// producer returns the status of the latest process with a pid.
func (w *world) producer(pid int) (found daemon.ProducerStatus) {
	w.Helper()
	status, err := w.Status()
	w.check(err)
	for _, p := range status.Producers {
		if p.PID == pid {
			found = p
		}
	}
	if found.PID == 0 {
		w.Fatalf("no producer %d in %+v\n%s", pid, status, w.log)
	}
	return found
}

// awaitLog waits for lines of the daemon's, which reach us through a pipe.
func (w *world) awaitLog(parts ...string) {
	w.Helper()
	for _, part := range parts {
		testenv.Eventually(w, "the log has "+part, func() bool { return strings.Contains(w.log.String(), part) })
	}
}

// finished waits until the daemon has closed a producer's files.
func (w *world) finished(pid int) daemon.ProducerStatus {
	w.awaitLog(fmt.Sprintf(`"producer finished","pid":%d,`, pid))
	return w.producer(pid)
}

func (w *world) read(path string) string {
	w.Helper()
	data, err := os.ReadFile(path)
	w.check(err)
	return string(data)
}

func bothClients(t *testing.T, test func(t *testing.T, client string)) {
	t.Parallel()
	for _, client := range []string{"c", "go"} {
		t.Run(client, func(t *testing.T) {
			t.Parallel()
			test(t, client)
		})
	}
}
