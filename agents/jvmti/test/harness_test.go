// These tests run the agent in a real JVM, under stock perf. They lie apart from
// its sources because Go takes C files in a package for cgo.
package test

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/perfspewd/perfspewd/internal/daemon"
	"github.com/perfspewd/perfspewd/internal/testenv"
	"github.com/perfspewd/perfspewd/internal/wire"
)

var (
	classes     string
	compileOnce sync.Once
)

// kotlin has a class with a line map.
var kotlin = filepath.Join(testenv.Root(), "internal/runtimes/hotspot/testdata/kotlin")

func TestMain(m *testing.M) {
	var err error
	if classes, err = os.MkdirTemp("", "classes"); err != nil {
		panic(err)
	}
	defer os.RemoveAll(classes)
	m.Run()
}

// A run is one JVM that runs shop.Hot, and the daemon and perf around it.
type run struct {
	*testing.T
	dir, socket, agent, source string

	daemon *daemon.Daemon
	cmd    *exec.Cmd
	pid    int
	stdin  io.WriteCloser
	stdout *bufio.Reader
	stderr bytes.Buffer
}

func newRun(t *testing.T) *run {
	if testing.Short() {
		t.Skip("runs a JVM and perf")
	}
	t.Parallel()
	dir := testenv.Dir(t)
	r := &run{T: t, dir: dir, socket: dir + "/socket", agent: testenv.Make(t, "build/libperfspew-jvmti.so")}
	r.source = filepath.Join(testenv.Root(), "agents/jvmti/test/testdata/shop/Hot.java")
	_, err := os.Stat(r.agent) // Go's test cache then notices a new agent.
	testenv.Check(t, err)
	compileOnce.Do(func() { testenv.Run(t, "javac", "-encoding", "UTF-8", "-d", classes, r.source) })
	return r
}

func (r *run) agentPath() string {
	return "-agentpath:" + r.agent + "=socket=" + r.socket + ",source=testdata"
}

func (r *run) serve(mode wire.Mode) {
	d, err := daemon.Start(daemon.Options{Socket: r.socket, Dir: r.socket + ".d", Mode: mode})
	testenv.Check(r, err)
	r.daemon = d
	r.Cleanup(d.Close)
}

// start runs the JVM under perf. Unless flags say otherwise its code stays in place.
func (r *run) start(flags ...string) {
	args := []string{"record", "-q", "-k", "mono", "-e", "cpu-clock:u", "-B", "-N", "-o", r.dir + "/perf.data", "--",
		testenv.Tool(r, "java"), "-XX:+UseSerialGC", "-XX:-MethodFlushing", "-XX:CompileCommand=quiet", "-XX:CompileCommand=dontinline,shop.Hot::spin"}
	r.cmd = exec.Command(testenv.Tool(r, "perf"), slices.Concat(args, flags, []string{"-cp", classes + ":" + kotlin, "shop.Hot"})...)
	r.cmd.Stderr = &r.stderr
	var err error
	r.stdin, err = r.cmd.StdinPipe()
	testenv.Check(r, err)
	stdout, err := r.cmd.StdoutPipe()
	testenv.Check(r, err)
	testenv.Check(r, r.cmd.Start())
	r.Cleanup(func() {
		r.stdin.Close()
		_ = r.cmd.Wait() // stop has usually done it.
		if r.daemon != nil {
			_ = r.daemon.Flush()
		}
		os.Remove(r.perfMap())
	})
	r.stdout = bufio.NewReader(stdout)
	r.pid = int(r.readNumber())
}

func (r *run) perfMap() string { return fmt.Sprintf("/tmp/perf-%d.map", r.pid) }

func (r *run) readNumber() (n uint64) {
	if _, err := fmt.Fscanln(r.stdout, &n); err != nil {
		r.stdin.Close()
		r.Fatalf("the JVM did not answer: %v; %v\n%s", err, r.cmd.Wait(), &r.stderr)
	}
	return n
}

// A span is a stretch of CLOCK_MONOTONIC, or of addresses.
type span struct{ start, end uint64 }

func (s span) has(n uint64) bool { return s.start <= n && n < s.end }

func (r *run) do(command string, calls int) span {
	fmt.Fprintln(r.stdin, command, calls)
	return span{r.readNumber(), r.readNumber()}
}

func (r *run) jcmd(args ...string) string {
	return testenv.Run(r, "jcmd", append([]string{"-J-XX:TieredStopAtLevel=1", strconv.Itoa(r.pid)}, args...)...)
}

// A compiled method is one line of the JVM's own list.
type compiled struct {
	span
	name string // as it starts in a profile
}

var (
	codeListLine = regexp.MustCompile(`(?m)^\d+ (\d) -?\d+ ([^(]+)\(.* \[0x\w+, 0x(\w+) - 0x(\w+)\]$`)
	hiddenSuffix = regexp.MustCompile(`[/+]0x\w+`)
)

func (r *run) codeList() (list []compiled) {
	for _, m := range codeListLine.FindAllStringSubmatch(r.jcmd("Compiler.codelist"), -1) {
		tier := []string{"Wrapper", "C1", "C1", "C1", "C2"}[number(m[1], 10)]
		name := hiddenSuffix.ReplaceAllString(m[2], "")
		if strings.HasPrefix(name, "shop.Hot.mix") {
			name = "shop.Hot.mix𝛑" // jcmd garbles it.
		}
		if tier == "Wrapper" && strings.HasPrefix(name, "java.lang.invoke.MethodHandle.") {
			tier, name = "Stub", "MethodHandle intrinsic"
		}
		list = append(list, compiled{span{number(m[3], 16), number(m[4], 16)}, tier + ": " + name})
	}
	return list
}

func number(digits string, base int) uint64 {
	n, _ := strconv.ParseUint(digits, base, 64) // Patterns took the digits.
	return n
}

// warmUp spins until C2 has compiled the hot method.
func (r *run) warmUp() {
	for compiled := false; !compiled; compiled = strings.Contains(r.jcmd("Compiler.codelist"), " 4 0 shop.Hot.spin(") {
		r.do("spin", 3000)
	}
}

type sample struct {
	time, ip       uint64
	symbol, object string
}

var sampleLine = regexp.MustCompile(`(?m)^ *(\d+)\.(\d{9}): +(\w+) (.*) \((.*)\)$`)

// stop ends the JVM, injects, and returns the samples that fell in no file.
func (r *run) stop() (samples []sample) {
	r.stdin.Close()
	if err := r.cmd.Wait(); err != nil {
		r.Fatalf("%v\n%s", err, &r.stderr)
	}
	if r.daemon != nil {
		if status := r.daemon.Status(); status.Totals.Lost > 0 {
			r.Errorf("records were lost: %+v", status)
		}
		r.daemon.Close()
		r.daemon = nil
	}
	os.Remove(r.perfMap()) // The names must come from the dump.
	testenv.Run(r, "perf", "inject", "--jit", "-i", r.dir+"/perf.data", "-o", r.dir+"/perf.jit.data")
	for _, m := range sampleLine.FindAllStringSubmatch(r.perf("script", "--ns", "-F", "time,ip,sym,dso"), -1) {
		if object := m[5]; strings.Contains(object, "/jitted-") || object == r.perfMap() || object == "[unknown]" || object == "//anon" {
			samples = append(samples, sample{number(m[1]+m[2], 10), number(m[3], 16), m[4], object})
		}
	}
	return samples
}

func (r *run) perf(command string, args ...string) string {
	return testenv.Run(r, "perf", append([]string{command, "-i", r.dir + "/perf.jit.data"}, args...)...)
}

// awaitEvents returns once the daemon has heard of the listed methods, by the names that the JVM gives them.
func (r *run) awaitEvents(list []compiled) {
	deadline := time.Now().Add(time.Minute)
	for _, c := range list {
		for !strings.HasPrefix(r.lookup(c.start).Name+" (", c.name+" (") {
			if time.Sleep(10 * time.Millisecond); time.Now().After(deadline) {
				r.Fatalf("%s is named %q", c.name, r.lookup(c.start).Name)
			}
		}
	}
}

// measure spins once the agent has told of all code, and holds each sample to the JVM's own lists.
func (r *run) measure() []sample {
	r.Helper()
	old := r.codeList()
	r.awaitEvents(old)
	during := r.do("spin", 4000)
	list := r.codeList()
	r.awaitEvents(list)
	samples := r.stop()
	for _, s := range samples {
		name, _, _ := strings.Cut(s.symbol, " (")
		has := func(c compiled) bool { return c.has(s.ip) }
		i := slices.IndexFunc(list, has)
		switch {
		case name == "[unknown]" && (!during.has(s.time) || i >= 0 && !slices.ContainsFunc(old, has)):
			// It ran before its event came.
		case i >= 0 && name != list[i].name:
			r.Errorf("%+v is in %s", s, list[i].name)
		case i < 0 && during.has(s.time) && !strings.HasPrefix(name, "Stub: ") && name != "Interpreter: bytecode":
			r.Errorf("%+v is in no method", s)
		}
	}
	r.checkLines(samples)
	return samples
}

// hottest returns the hottest compilation of spin.
func (r *run) hottest(samples []sample) (best sample) {
	counts := map[string]int{}
	for _, s := range samples {
		if strings.HasPrefix(s.symbol, "C2: shop.Hot.spin ") {
			if counts[s.object]++; counts[s.object] > counts[best.object] {
				best = s
			}
		}
	}
	return best
}

func (r *run) annotate(hot sample) string {
	return r.perf("annotate", "--stdio", "--dsos", filepath.Base(hot.object), "-s", hot.symbol)
}

// line returns the number of the source line with a text.
func (r *run) line(text string) int {
	source, err := os.ReadFile(r.source)
	testenv.Check(r, err)
	before, _, _ := bytes.Cut(source, []byte(text))
	return bytes.Count(before, []byte("\n")) + 1
}
