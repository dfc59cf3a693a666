package attach_test

import (
	"bufio"
	"errors"
	"io"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/procfs"
	"go.uber.org/goleak"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"
	"golang.org/x/sys/unix"

	"github.com/perfspewd/perfspewd/internal/attach"
	"github.com/perfspewd/perfspewd/internal/daemon"
	"github.com/perfspewd/perfspewd/internal/testenv"
	"github.com/perfspewd/perfspewd/internal/wire"
	"github.com/perfspewd/perfspewd/jitdump"
	"github.com/perfspewd/perfspewd/perfmap"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func needBPF(t *testing.T) {
	t.Helper()
	if testing.Short() {
		t.Skip("needs eBPF and child processes")
	}
	testenv.NeedRoot(t)
}

var built string

// perfspewd asks make only once.
func perfspewd(t *testing.T) string {
	t.Helper()
	if built == "" {
		built = testenv.Perfspewd(t)
	}
	return built
}

func tinyJIT(t *testing.T, flags ...string) string {
	t.Helper()
	needBPF(t)
	return testenv.CompileC(t, "testdata/tinyjit.c", flags...)
}

// A child is a process that the test talks to in lines.
type child struct {
	*exec.Cmd
	t   *testing.T
	pid int
	in  io.WriteCloser
	out *bufio.Reader
	log strings.Builder
}

func start(t *testing.T, argv ...string) *child {
	t.Helper()
	c := &child{Cmd: exec.Command(argv[0], argv[1:]...), t: t}
	r, w, err := os.Pipe()
	testenv.Check(t, err)
	defer w.Close()
	testenv.Check(t, r.SetReadDeadline(time.Now().Add(3*time.Minute)))
	c.Stdout, c.Stderr, c.out, c.SysProcAttr = w, w, bufio.NewReader(r), &syscall.SysProcAttr{Setpgid: true}
	c.in, err = c.StdinPipe()
	testenv.Check(t, errors.Join(err, c.Start()))
	c.pid = c.Process.Pid
	t.Cleanup(func() {
		if c.ProcessState == nil {
			_ = syscall.Kill(-c.pid, syscall.SIGKILL)
			_ = c.Wait()
		}
		r.Close()
		os.Remove(perfmap.Path(c.pid))
	})
	return c
}

// await returns the next line that has a word.
func (c *child) await(word string) string {
	c.t.Helper()
	for {
		line, err := c.out.ReadString('\n')
		if c.log.WriteString(line); err != nil {
			c.t.Fatalf("%v did not print %q: %v\n%s", c.Args, word, err, &c.log)
		}
		if strings.Contains(line, word) {
			return strings.TrimSpace(line)
		}
	}
}

func (c *child) awaitPID() int {
	c.t.Helper()
	pid, err := strconv.Atoi(c.await(""))
	testenv.Check(c.t, err)
	return pid
}

// release ends one wait.
func (c *child) release() {
	c.t.Helper()
	_, err := io.WriteString(c.in, "\n")
	testenv.Check(c.t, err)
}

// stop returns once all of the child's threads are stopped.
func (c *child) stop() {
	c.t.Helper()
	testenv.Check(c.t, c.Process.Signal(syscall.SIGSTOP))
	testenv.Check(c.t, unix.Waitid(unix.P_PID, c.pid, nil, unix.WSTOPPED, nil))
}

// finish ends all waits, and returns all that was printed.
func (c *child) finish(status int) string {
	c.t.Helper()
	c.in.Close()
	_, err := io.Copy(&c.log, c.out)
	testenv.Check(c.t, err)
	if _ = c.Wait(); c.ProcessState.ExitCode() != status {
		c.t.Fatalf("%v: %v, want status %d\n%s", c.Args, c.ProcessState, status, &c.log)
	}
	return c.log.String()
}

// startAttach runs the command, and returns once it has attached.
func startAttach(t *testing.T, pid int) (c *child, dir string) {
	t.Helper()
	dir = testenv.Dir(t)
	t.Cleanup(func() { testenv.RemoveMaps(dir) })
	c = start(t, perfspewd(t), "attach", "--dir", dir, strconv.Itoa(pid))
	c.await("attached")
	return c, dir
}

// A session is an attach in this process.
type session struct {
	*attach.Session
	t      *testing.T
	daemon *daemon.Daemon
	logs   *observer.ObservedLogs
}

func follow(t *testing.T, pid int, options attach.Options) *session {
	t.Helper()
	core, logs := observer.New(zap.InfoLevel)
	dir := testenv.Dir(t)
	t.Cleanup(func() { testenv.RemoveMaps(dir) })
	d, err := daemon.Start(daemon.Options{Dir: dir, Socket: dir + "/socket", Mode: wire.ModeSrc})
	testenv.Check(t, err)
	options.Daemon, options.Log = d, zap.New(core)
	s, err := attach.Start(options)
	testenv.Check(t, err)
	_, err = s.Follow(pid)
	testenv.Check(t, err)
	return &session{s, t, d, logs}
}

func eventually(t *testing.T, what string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !condition(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting for %s", what)
		}
	}
}

func readMemory(t *testing.T, pid int, addr uint64, size int) []byte {
	t.Helper()
	memory, err := os.Open("/proc/" + strconv.Itoa(pid) + "/mem")
	testenv.Check(t, err)
	defer memory.Close()
	data := make([]byte, size)
	_, err = memory.ReadAt(data, int64(addr))
	testenv.Check(t, err)
	return data
}

// cpuTime returns a process's CPU time in seconds.
func cpuTime(t *testing.T, pid int) float64 {
	t.Helper()
	p, err := procfs.NewProc(pid)
	testenv.Check(t, err)
	stat, err := p.Stat()
	testenv.Check(t, err)
	return stat.CPUTime()
}

// activity changes whenever a thread of a process runs.
func activity(t *testing.T, pid int) (sum float64) {
	t.Helper()
	threads, err := procfs.AllThreads(pid)
	testenv.Check(t, err)
	for _, thread := range threads {
		status, err := thread.NewStatus()
		testenv.Check(t, err)
		sum += float64(status.TotalCtxtSwitches())
	}
	return sum + cpuTime(t, pid)
}

// awaitName waits until a process's perf map has a function.
func awaitName(t *testing.T, pid int, name string) {
	t.Helper()
	eventually(t, name, func() bool {
		lines, _ := os.ReadFile(perfmap.Path(pid))
		return strings.Contains(string(lines), " "+name+"\n")
	})
}

func (s *session) close() attach.Summary {
	summary := s.Close()
	s.daemon.Close()
	return summary
}

// finish lets the target run to its end, and returns what was written for a process.
func (s *session) finish(target *child, pid int) []jitdump.Load {
	s.t.Helper()
	target.finish(0)
	<-s.Done()
	if summary := s.close(); summary.Lost > 0 || summary.Failed > 0 {
		s.t.Errorf("%+v\n%v", summary, s.logs.All())
	}
	return loads(s.t, s.daemon.Dir(), pid)
}

func loads(t *testing.T, dir string, pid int) (all []jitdump.Load) {
	t.Helper()
	path := testenv.Dumps(dir)[pid]
	if path == "" {
		return nil
	}
	file, err := os.Open(path)
	testenv.Check(t, err)
	defer file.Close()
	r, err := jitdump.NewReader(file)
	testenv.Check(t, err)
	for {
		var f jitdump.Function
		if err := r.ReadFunction(&f); errors.Is(err, io.EOF) {
			return all
		} else if err != nil {
			t.Fatal(err)
		}
		f.Code = append([]byte{}, f.Code...)
		all = append(all, f.Load)
	}
}
