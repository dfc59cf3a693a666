package trace_test

import (
	"bytes"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/perfspewd/perfspewd/internal/testenv"
	"github.com/perfspewd/perfspewd/perfmap"
)

const fibName = "Ion: fib (fib.js:1:2)"

// What each thread does before fib: tail calls, a longjmp, and recursion with return buffers.
const shapes = `countdown(n=2) {
  again(n=1) -> tail call
  countdown(n=1) {
    again(n=0) -> tail call
    countdown(n=0) = 0
  } countdown = 1
} countdown = 2
catcher(n=1) {
  thrower(n=1) {
    thrower(n=0) -> no return seen
  } thrower -> no return seen
  same(n=-1) = -1
} catcher = -1
add_up(n=2) {
  add_up(n=1) {
    add_up(n=0) = {n=0, sum=0, squares=0}
  } add_up = {n=1, sum=1, squares=1}
} add_up = {n=2, sum=3, squares=5}
`

func fibTree(b *strings.Builder, indent string, n int) int {
	if n < 2 {
		fmt.Fprintf(b, "%s%s(n=%d) = %[3]d\n", indent, fibName, n)
		return n
	}
	fmt.Fprintf(b, "%s%s(n=%d) {\n", indent, fibName, n)
	result := fibTree(b, indent+"  ", n-1) + fibTree(b, indent+"  ", n-2)
	fmt.Fprintf(b, "%s} %s = %d\n", indent, fibName, result)
	return result
}

func fib(n int) int {
	a, b := 0, 1
	for range n {
		a, b = b, a+b
	}
	return a
}

func fibCalls(n int) int { return 2*fib(n+1) - 1 }

func TestTreesOfThreads(t *testing.T) {
	t.Parallel()
	var want []string
	for n := 17; n <= 20; n++ {
		var b strings.Builder
		fibTree(&b, "", n)
		want = append(want, shapes+b.String())
	}
	slices.Sort(want)
	for _, arch := range testenv.Architectures {
		t.Run(arch.Name, func(t *testing.T) {
			t.Parallel()
			untraced := arch.Command(t, arch.CompileC(t, "testdata/scenarios.c", "-I", examples), "threads", "17")
			results := testenv.Output(t, untraced)
			same(t, results, "1603\n2590\n4187\n6771\n")

			file := filepath.Join(t.TempDir(), "trace")
			got := rig{perfspewd: testenv.Perfspewd(t)}.trace(t, append([]string{"-o", file, "--"}, untraced.Args...)...)
			same(t, got, outcome{stdout: results})
			tree, err := os.ReadFile(file)
			testenv.Check(t, err)
			same(t, slices.Sorted(maps.Values(trees(string(tree)))), want)
		})
	}
}

func TestCommand(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	for name, test := range map[string]func(rig, *testing.T){
		"counts are exact":     rig.testCounts,
		"durations nest":       rig.testDurations,
		"deep recursion":       rig.testDeep,
		"fork, exec and kill":  rig.testFork,
		"nothing is left":      rig.testNothingIsLeft,
		"refusals and names":   rig.testRefusals,
		"signal handlers":      rig.testSignals,
		"jumps out of probes":  rig.testTimeouts,
		"another user":         rig.testOtherUser,
		"pressure":             rig.testPressure,
		"closed pipe":          rig.testClosedPipe,
		"status and messages":  rig.testMessages,
		"switching while live": rig.testAttach,
		"killed tracer":        rig.testKilledTracer,
		"stopped tracer":       rig.testStoppedTracer,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(r, t)
		})
	}
}

func (r rig) testCounts(t *testing.T) {
	got := r.trace(t, "--count", "--json", "--match", "fib", "--match", "ag??n", "--", r.program, "threads", "27")
	calls := fibCalls(27) + fibCalls(28) + fibCalls(29) + fibCalls(30)
	same(t, got.stdout, fmt.Sprintf("{\"function\":%q,\"calls\":%d}\n{\"function\":\"again\",\"calls\":8}\n", fibName, calls))
}

func (r rig) testDurations(t *testing.T) {
	calls := records(t, r.trace(t, "--json", "--", r.program, "deep", "20").stdout)
	same(t, len(calls), 21)
	for i, outer := range calls[1:] {
		inner := calls[i]
		if outer.Depth != inner.Depth-1 || outer.Start > inner.Start || outer.Start+uint64(*outer.Duration) < inner.Start+uint64(*inner.Duration) {
			t.Errorf("%+v does not lie within %+v", inner, outer)
		}
	}
}

func (r rig) testDeep(t *testing.T) {
	const n = 50_000
	got := onlyTree(t, r.trace(t, "--", r.program, "deep", fmt.Sprint(n)).stdout)
	contains(t, got, " [50000] add_up(n=0) = {n=0, sum=0, squares=0}\n")
	same(t, strings.Count(got, "} add_up = {"), n)
	if len(got) > 360*n {
		t.Errorf("the tree has %d bytes", len(got))
	}
}

func (r rig) testFork(t *testing.T) {
	got := r.trace(t, "--json", "--", r.program, "fork")
	byPID := make(map[int][]string)
	for _, c := range records(t, got.stdout) {
		byPID[c.PID] = append(byPID[c.PID], fmt.Sprint(c.Function, " ", c.Args.N, " ", c.End))
		slices.Sort(byPID[c.PID])
	}
	same(t, slices.SortedFunc(maps.Values(byPID), slices.Compare), [][]string{
		{"fatal 9 unfinished", "in_child 4 return", "same 3 return"},
		{"same 1 return", "same 2 return"},
	})
	same(t, got.stderr, "")
}

// More processes than a daemon's status remembers.
func (r rig) testNothingIsLeft(t *testing.T) {
	calls := records(t, r.trace(t, "--json", "--", "sh", "-c", `for i in $(seq 110); do "$0" deep 0; done`, r.program).stdout)
	same(t, len(calls), 110)
	for _, c := range calls {
		if os.Remove(perfmap.Path(c.PID)) == nil {
			t.Errorf("the perf map of %d is left behind", c.PID)
		}
	}
}

func (r rig) testRefusals(t *testing.T) {
	const name = "\"quoted\" [2J \uFFFD"
	got := r.trace(t, "--", r.program, "odd")
	same(t, slices.Collect(maps.Values(trees(got.stdout))), []string{name + "(n=3) = 3\n"})
	contains(t, got.stderr, `not tracing variadic, with the signature "i32(ptr, ...)": variable arguments`)
	contains(t, got.stderr, `not tracing unsigned [2J , with the signature "": expected a type`)
	same(t, records(t, r.trace(t, "--json", "--", r.program, "odd").stdout)[0].Function, name)
}

// dropped returns the number of events that a trace says it dropped.
func dropped(stderr string) int {
	n := 0
	if m := regexp.MustCompile(`(\d+) events were dropped`).FindStringSubmatch(stderr); m != nil {
		n, _ = strconv.Atoi(m[1])
	}
	return n
}

func (r rig) testSignals(t *testing.T) {
	got := r.trace(t, "--json", "--", r.program, "signals", "21")
	var ticks int
	_, err := fmt.Sscan(got.stderr, &ticks)
	testenv.Check(t, err)
	calls := make(map[string]int)
	for _, c := range records(t, got.stdout) {
		calls[c.Function]++
		if c.Function == fibName && string(c.Result) != fmt.Sprint(fib(int(c.Args.N))) {
			t.Fatalf("wrong call: %+v", c)
		}
	}
	same(t, calls[fibName], fibCalls(21))
	same(t, 2*calls["same"]+dropped(got.stderr), 2*ticks)
}

func (r rig) testTimeouts(t *testing.T) {
	got := r.trace(t, "--", r.program, "timeouts")
	same(t, got.stderr, "")
	for _, tree := range trees(got.stdout) {
		same(t, strings.Count("\n"+tree, "\nsame(n="), 20)
	}
	contains(t, onlyTree(t, got.stdout), "same(n=19) = 19")
}

// testPressure overfills the trace memory while nobody reads the output.
func (r rig) testPressure(t *testing.T) {
	const calls, loads = 4_500_000, 2_000
	dir := testenv.Dir(t)
	fifo := filepath.Join(dir, "fifo")
	testenv.Check(t, syscall.Mkfifo(fifo, 0o600))
	output, err := os.OpenFile(fifo, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	testenv.Check(t, err)
	defer output.Close()
	var stderr bytes.Buffer
	cmd := r.command("-o", fifo, "--dir", dir, "--", r.program, "obey")
	cmd.Stderr = &stderr
	p := startPuppet(t, cmd)
	p.do(t, fmt.Sprint("same ", calls))
	p.do(t, fmt.Sprint("under_pressure ", loads))
	p.orders.Close()

	// grep is much quicker at this than a test under the race detector.
	count := exec.Command("grep", "-cF", " = ")
	count.Stdin = struct{ io.Reader }{output}
	whole, err := strconv.Atoi(strings.TrimSpace(testenv.Output(t, count)))
	testenv.Check(t, err)
	testenv.Check(t, cmd.Wait())
	if lost := dropped(stderr.String()); lost < 2*loads || 2*whole+lost != 2*(calls+loads) {
		t.Errorf("%d calls and %d dropped events, of %d calls\n%s", whole, lost, calls+loads, &stderr)
	}

	dumps, _ := filepath.Glob(filepath.Join(dir, "jit-*.dump"))
	same(t, len(dumps), 1)
	testenv.RemoveMaps(dir)
	dump, err := os.ReadFile(dumps[0])
	testenv.Check(t, err)
	same(t, bytes.Count(dump, []byte("under_pressure\x00")), loads)
}

func (r rig) testClosedPipe(t *testing.T) {
	script := `{ "$0" trace -- "$1" deep 20000; echo "status $?" >&2; } | head -1`
	out, err := exec.Command("sh", "-c", script, r.perfspewd, r.program).CombinedOutput()
	testenv.Check(t, err)
	same(t, string(out), " THREAD   DURATION  CALL\nstatus 0\n")
}

func (r rig) testMessages(t *testing.T) {
	for _, test := range []struct {
		args   []string
		status int
		stderr string
	}{
		{[]string{"sh", "-c", "exit 7"}, 7, "no function had a probe"},
		{[]string{"--", r.program, "killed"}, 137, ""},
		{[]string{"--match", "fi", "--", r.program, "none"}, 0, `no function matches "fi"`},
		{[]string{"--", "no-such-command"}, 1, "not found"},
		{[]string{"-p", fmt.Sprint(os.Getpid())}, 1, "has no probes"},
		{[]string{"-p", "99999999"}, 1, "there is no process"},
		{[]string{"-p", "0"}, 2, "above 0"},
		{nil, 2, "either a command"},
		{[]string{"--duration", "1s", "true"}, 2, "goes with -p"},
	} {
		got := r.trace(t, test.args...)
		if got.status != test.status || !strings.Contains(got.stderr, test.stderr) {
			t.Errorf("%q: got %+v", test.args, got)
		}
	}
}
