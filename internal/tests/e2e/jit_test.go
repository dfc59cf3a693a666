package e2e

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"time"

	"github.com/perfspewd/perfspewd/jitdump"
	"github.com/perfspewd/perfspewd/perfmap"
)

// A jit is a running producer from testdata. It answers each command with a number:
//
//	open, close, flush, mode, pid     call the client
//	load SLOT NAME SOURCE             a function whose loop is at line 7
//	record SLOT NAME SOURCE           the same through the recorder, with IR, a graph and an inlined call
//	ranges|handlers|interpreter SLOT  the same, cut into symbols or opcodes
//	frameless SLOT NAME               the same without a frame pointer
//	caller SLOT NAME                  a function that calls the next slot
//	run SLOT MS                       runs it for that much CPU time
//	move SLOT SLOT, unload SLOT, address SLOT
//	burst N SIZE [PAUSE]              the next N numbered functions; answers how many failed
//	doom NS SIZE                      the same, until the kernel sends SIGKILL after NS nanoseconds
//	threads N                         N numbered functions on each of 8 threads
//	replay                            replays numbered functions from now on
//	count 0 FILE                      keeps their count in FILE, as each load returns
//	keep N                            from now on, unloads all but the last N numbered functions; in C only
//	fork, clone PID, race SLOT NAME, setuid UID, dial FD SOCKET, protect, exec, exit, retire   in C only
type jit struct {
	*world
	cmd    *exec.Cmd
	pid    int
	stdin  io.WriteCloser
	stdout *bufio.Reader
	stderr *output
}

func (w *world) startJIT(uid int, args ...string) *jit {
	j := &jit{world: w, cmd: w.command(uid, args...), stderr: new(output)}
	var err error
	j.stdin, err = j.cmd.StdinPipe()
	w.check(err)
	stdout, err := j.cmd.StdoutPipe()
	w.check(err)
	j.stdout, j.cmd.Stderr = bufio.NewReader(stdout), j.stderr
	w.start(j.cmd)
	if pid := j.ask("pid"); pid > 1 { // 1 is from a namespace
		j.pid = w.ownMap(pid)
	}
	return j
}

// ownMap removes a process's perf map after the test.
func (w *world) ownMap(pid int) int {
	w.Cleanup(func() {
		if w.daemon != nil && w.daemon.ProcessState == nil {
			w.signalDaemon(9)
		}
		os.Remove(perfmap.Path(pid))
	})
	return pid
}

// connect starts a producer and opens its client.
func (w *world) connect(client string) *jit {
	j := w.startJIT(root, program(w.T, client))
	j.do("open")
	return j
}

func (j *jit) tell(format string, args ...any) {
	_, err := fmt.Fprintf(j.stdin, format+"\n", args...)
	j.check(err)
}

func (j *jit) answer() []int {
	j.Helper()
	timeout := time.AfterFunc(time.Minute, func() { _ = j.cmd.Process.Kill() })
	defer timeout.Stop()
	line, err := j.stdout.ReadString('\n')
	if err != nil {
		j.Fatalf("the producer did not answer: %v\n%s%s", err, j.stderr, j.log)
	}
	var numbers []int
	for field := range strings.FieldsSeq(line) {
		n, err := strconv.Atoi(field)
		j.check(err)
		numbers = append(numbers, n)
	}
	return numbers
}

func (j *jit) ask(format string, args ...any) int {
	j.Helper()
	j.tell(format, args...)
	return j.answer()[0]
}

// do expects success.
func (j *jit) do(format string, args ...any) {
	j.Helper()
	if n := j.ask(format, args...); n != 0 {
		j.Fatalf("%s: answer %d\n%s%s", fmt.Sprintf(format, args...), n, j.stderr, j.log)
	}
}

// exit ends the producer without closing its client.
func (j *jit) exit() {
	j.Helper()
	j.stdin.Close()
	if err := j.cmd.Wait(); err != nil {
		j.Fatalf("%v\n%s", err, j.stderr)
	}
}

func (j *jit) kill() {
	j.check(j.cmd.Process.Kill())
	_ = j.cmd.Wait()
}

// functions reads a dump that must be whole, with unique code indexes.
func (w *world) functions(path string, visit func(*jitdump.Function)) {
	w.Helper()
	dump := w.read(path)
	r, err := jitdump.NewReader(strings.NewReader(dump))
	w.check(err)
	seen := map[uint64]bool{}
	for f, end := new(jitdump.Function), r.End(); ; end = r.End() {
		if err := r.ReadFunction(f); errors.Is(err, io.EOF) && end == int64(len(dump)) {
			return
		} else if err != nil || seen[f.Index] {
			w.Fatalf("%s has half a function, or index %d twice: %v", path, f.Index, err)
		}
		seen[f.Index] = true
		visit(f)
	}
}

func (w *world) names(dump string) (names []string) {
	w.Helper()
	w.functions(dump, func(f *jitdump.Function) { names = append(names, f.Name) })
	return names
}

// numbered checks that each numbered function in a dump is there once, with its
// code and its IR line, and in the perf map. It returns their numbers.
func (w *world) numbered(dump string, pid int) map[int]bool {
	w.Helper()
	var ir []string
	numbers, lines := map[int]bool{}, map[perfmap.Entry]bool{}
	w.functions(dump, func(f *jitdump.Function) {
		n, _ := strconv.Atoi(f.Name[1:])
		at := f.Lines.Lookup(0)[0]
		if ir == nil {
			ir = strings.Split(w.read(at.File), "\n")
		}
		if numbers[n] || f.Addr != uint64(1+n)<<28 || bytes.Count(f.Code, []byte{byte(n)}) != len(f.Code) || ir[at.Line-1] != f.Name {
			w.Fatalf("%s: %s is repeated or damaged", dump, f.Name)
		}
		numbers[n], lines[perfmap.Entry{Start: f.Addr, Size: uint64(len(f.Code)), Name: f.Name}] = true, true
	})
	r := perfmap.NewReader(strings.NewReader(w.read(perfmap.Path(pid))))
	for line, err := r.Next(); !errors.Is(err, io.EOF); line, err = r.Next() {
		if !lines[line] {
			w.Fatalf("the map of %d has %q twice, or should not have it", pid, r.Raw())
		}
		delete(lines, line)
	}
	if len(lines) > 0 {
		w.Fatalf("the map of %d lacks %d functions", pid, len(lines))
	}
	return numbers
}

func (j *jit) dump() string { return fmt.Sprintf("%s/jit-%d.dump", j.dir, j.pid) }

// hasNumbered expects exactly the first count numbered functions.
func (j *jit) hasNumbered(count int) {
	j.Helper()
	j.check(j.Flush())
	numbers := j.numbered(j.producer(j.pid).Files[0], j.pid)
	for n := range count {
		if !numbers[n] || len(numbers) != count {
			j.Fatalf("%d functions, want %d; number %d is there: %v\n%s", len(numbers), count, n, numbers[n], j.log)
		}
	}
}
