package trace_test

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/perfspewd/perfspewd/internal/testenv"
)

var examples = filepath.Join(testenv.Root(), "examples/trace")

// rig is the binary and the program of testdata/scenarios.c.
type rig struct{ perfspewd, program string }

func newRig(t *testing.T) rig {
	t.Helper()
	if testing.Short() {
		t.Skip("runs a compiler")
	}
	return rig{testenv.Perfspewd(t), testenv.CompileC(t, "testdata/scenarios.c", "-I", examples)}
}

type outcome struct {
	stdout, stderr string
	status         int
}

func (r rig) command(args ...string) *exec.Cmd {
	return exec.Command(r.perfspewd, append([]string{"trace"}, args...)...)
}

func (r rig) trace(t *testing.T, args ...string) outcome {
	t.Helper()
	var stdout, stderr bytes.Buffer
	cmd := r.command(args...)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); cmd.ProcessState == nil {
		t.Fatal(err)
	}
	return outcome{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

// slowCall matches a call with no callees that a busy machine held up for so long that it has two lines.
var slowCall = regexp.MustCompile(`\) \{\n *(?:\[\d+\] )?\} .*?( = | -> |\n)`)

// trees splits a trace by thread, and leaves out what depends on time.
func trees(trace string) map[string]string {
	byThread := make(map[string]*strings.Builder)
	for line := range strings.Lines(strings.TrimPrefix(trace, " THREAD   DURATION  CALL\n")) {
		tid := strings.TrimSpace(line[:7])
		if byThread[tid] == nil {
			byThread[tid] = new(strings.Builder)
		}
		byThread[tid].WriteString(line[20:])
	}
	result := make(map[string]string)
	for tid, tree := range byThread {
		result[tid] = slowCall.ReplaceAllString(tree.String(), ")$1")
	}
	return result
}

func onlyTree(t *testing.T, trace string) string {
	t.Helper()
	all := slices.Collect(maps.Values(trees(trace)))
	if len(all) != 1 {
		t.Fatalf("%d threads in %.300q", len(all), trace)
	}
	return all[0]
}

type record struct {
	PID, TID, Depth int
	Function, End   string
	Args            struct{ N int64 }
	Result          json.RawMessage
	Start           uint64 `json:"start_ns"`
	Duration        *int64 `json:"duration_ns"`
	Dropped         int
}

func records(t *testing.T, lines string) (all []record) {
	t.Helper()
	for line := range strings.Lines(lines) {
		var r record
		if err := json.Unmarshal([]byte(line), &r); err != nil {
			t.Fatalf("%v in %q", err, line)
		}
		all = append(all, r)
	}
	return all
}

func same[T any](t *testing.T, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmp.AllowUnexported(outcome{})); diff != "" {
		t.Errorf("-want +got:\n%.3000s", diff)
	}
}

func contains(t *testing.T, got, want string) {
	t.Helper()
	if !strings.Contains(got, want) {
		t.Errorf("%q is not in %q", want, got)
	}
}

// puppet is the scenario "obey".
type puppet struct {
	*exec.Cmd
	orders  io.WriteCloser
	replies *bufio.Reader
}

func startPuppet(t *testing.T, cmd *exec.Cmd) puppet {
	t.Helper()
	orders, err := cmd.StdinPipe()
	testenv.Check(t, err)
	replies, err := cmd.StdoutPipe()
	testenv.Check(t, err)
	testenv.Check(t, cmd.Start())
	t.Cleanup(func() {
		orders.Close()
		_ = cmd.Wait()
	})
	p := puppet{cmd, orders, bufio.NewReader(replies)}
	p.do(t, "")
	return p
}

func (p puppet) do(t *testing.T, order string) {
	t.Helper()
	fmt.Fprintln(p.orders, order)
	_, err := p.replies.ReadString('\n')
	testenv.Check(t, err)
}

func (p puppet) pid() string { return fmt.Sprint(p.Process.Pid) }

// attach starts `trace -p`, and returns once the probes are on.
func (r rig) attach(t *testing.T, p puppet, stdout io.Writer, flags ...string) *exec.Cmd {
	t.Helper()
	cmd := r.command(append(flags, "-p", p.pid())...)
	cmd.Stdout = stdout
	stderr, err := cmd.StderrPipe()
	testenv.Check(t, err)
	testenv.Check(t, cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
	line, _ := bufio.NewReader(stderr).ReadString('\n')
	contains(t, line, "tracing process")
	return cmd
}

func interrupt(t *testing.T, cmd *exec.Cmd) {
	t.Helper()
	testenv.Check(t, cmd.Process.Signal(os.Interrupt))
	testenv.Check(t, cmd.Wait())
}
