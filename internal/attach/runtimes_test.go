package attach_test

import (
	"bytes"
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/perfspewd/perfspewd/internal/attach"
	"github.com/perfspewd/perfspewd/internal/testenv"
	"github.com/perfspewd/perfspewd/internal/wire"
	"github.com/perfspewd/perfspewd/perfmap"
)

// A workload prints "ready", and then runs for as many milliseconds of CPU time as its last argument says.
type workload struct {
	name    string
	command func(*testing.T) []string
	hot     string // in the name of the hottest function
	line    string // the hottest line, where the JIT gives lines
}

func lli(flags ...string) func(*testing.T) []string {
	return func(t *testing.T) []string {
		dir := testenv.Dir(t)
		testenv.Run(t, "clang-16", "-O2", "-g", "-S", "-emit-llvm", "-o", dir+"/hot.ll", "testdata/hot.c")
		// Debian's MCJIT would put a dump of its own in the home directory.
		return append(append([]string{"env", "JITDUMPDIR=/dev/null", testenv.Tool(t, "lli-16")}, flags...), dir+"/hot.ll")
	}
}

func java(program string) func(*testing.T) []string {
	return func(t *testing.T) []string {
		dir := testenv.Dir(t)
		testenv.Run(t, "javac", "-d", dir, "testdata/Hot.java")
		return steps(testenv.Tool(t, program), "-XX:+DisableAttachMechanism -XX:-UsePerfData -XX:CompileCommand=dontinline,Hot::hot -cp "+dir+" Hot")
	}
}

var workloads = []workload{
	{"lli-orc", lli(), "hot", "hot.c:8"},
	{"lli-jitlink", lli("--jit-linker=jitlink"), "hot", "hot.c:8"},
	{"lli-mcjit", lli("--jit-kind=mcjit"), "hot", "hot.c:8"},
	{"erlang", func(t *testing.T) []string {
		dir := testenv.Dir(t)
		testenv.Run(t, "erlc", "-o", dir, "testdata/hot.erl")
		return []string{testenv.Tool(t, "erl"), "-noinput", "-pa", dir, "-run", "hot", "main"}
	}, "hot:hot/2", ""},
	{"php", func(t *testing.T) []string {
		return steps(testenv.Tool(t, "php"), "-d opcache.enable_cli=1 -d opcache.jit_buffer_size=16M -d opcache.jit=tracing "+
			"-d opcache.file_update_protection=0 -d opcache.jit_debug=0x100 testdata/hot.php")
	}, "$hot$", ""},
	{"jvm", java("java"), "C2: Hot.hot (Hot.java:", ""},
}

// TestRuntimes samples real JITs with perf, and counts what the dump alone names.
func TestRuntimes(t *testing.T) {
	needBPF(t)
	for _, w := range workloads {
		t.Run(w.name, func(t *testing.T) {
			command := w.command(t)
			t.Run("started before", func(t *testing.T) {
				r := startRecording(t, `exec "$@" 600000`, command)
				r.perf.release()
				r.perf.await("ready")
				tool, dir := startAttach(t, r.pid)
				r.since = wire.Now()
				enough := cpuTime(t, r.pid) + 0.4
				eventually(t, "samples", func() bool { return cpuTime(t, r.pid) > enough })
				testenv.Check(t, syscall.Kill(r.pid, syscall.SIGKILL))
				r.check(t, w, tool, dir)
			})
			t.Run("started after", func(t *testing.T) {
				r := startRecording(t, `"$@" 700; true`, command)
				tool, dir := startAttach(t, r.pid)
				r.perf.release()
				r.check(t, w, tool, dir)
			})
		})
	}
}

// MCJIT announces main before it has filled in the addresses that main calls.
func TestMCJITCodeIsLinked(t *testing.T) {
	needBPF(t)
	target := start(t, append([]string{"sh", "-c", `read _; exec "$@" 600000`, "sh"}, lli("--jit-kind=mcjit")(t)...)...)
	s := follow(t, target.pid, attach.Options{Command: []string{"lli-16"}})
	target.release()
	awaitName(t, target.pid, "main")
	s.close()
	for _, l := range loads(t, s.daemon.Dir(), target.pid) {
		if live := readMemory(t, target.pid, l.Addr, len(l.Code)); !bytes.Equal(live, l.Code) {
			t.Errorf("%s is\n%x in the dump, and\n%x in memory", l.Name, l.Code, live)
		}
	}
}

// A recording is perf around a shell, which waits for a line before it runs a script.
type recording struct {
	perf  *child
	pid   int
	file  string
	since uint64 // when the samples start to count
}

func startRecording(t *testing.T, script string, command []string) *recording {
	t.Helper()
	r := &recording{file: testenv.Dir(t) + "/perf.data"}
	argv := steps(testenv.Tool(t, "perf"), "record -q -B -N --no-bpf-event -k mono -e cpu-clock:u -F 2000 -o "+r.file+" -- sh -c")
	r.perf = start(t, append(append(argv, "echo $$; read _; "+script, "sh"), command...)...)
	r.pid = r.perf.awaitPID()
	return r
}

func (r *recording) check(t *testing.T, w workload, tool *child, dir string) {
	t.Helper()
	if output := tool.finish(0); strings.Contains(output, `"level"`) {
		t.Errorf("attach complained:\n%s", output)
	}
	_ = r.perf.Wait()       // perf ends as its command did
	if w.name != "erlang" { // perf reads no map for code in a memfd
		r.count(t, r.file).check(t, "perf map", w.hot)
	}
	for pid, dump := range testenv.Dumps(dir) {
		testenv.Check(t, os.Remove(perfmap.Path(pid)))
		testenv.Run(t, perfspewd(t), "check", dump)
	}
	injected := r.file + ".injected"
	testenv.Run(t, perfspewd(t), "inject", "--dir", dir, "-i", r.file, "-o", injected)
	r.count(t, injected).check(t, "dump", w.hot)
	if w.line != "" {
		checkLines(t, injected, w.line)
	}
}

func checkLines(t *testing.T, file, line string) {
	t.Helper()
	report := testenv.Run(t, "perf", "report", "-q", "-i", file, "--stdio", "--symbols", "hot", "--percentage", "relative", "--sort", "sym,srcline")
	top := regexp.MustCompile(`([\d.]+)%.*\s(\S+:\d+)`).FindStringSubmatch(report)
	if top == nil || top[2] != line {
		t.Fatalf("the hot line is not %s:\n%s", line, report)
	}
	t.Logf("%s has %s%% of the function's samples", line, top[1])
}

// A tally counts the samples in JIT code, by name; "[unknown]" has those without one.
type tally map[string]int

var (
	sampleLine = regexp.MustCompile(`(?m)^\s*(\d+)\.(\d{9}):\s+[0-9a-f]+ (.*) \((/.*|\[.*\])\)$`)
	jitMemory  = regexp.MustCompile(`^/tmp/perf-\d+\.map$|^/memfd:|^/dev/zero|^//anon|^\[unknown\]$|\.injected\.jit/`)
)

func (r *recording) count(t *testing.T, file string) tally {
	t.Helper()
	counts := tally{}
	script := testenv.Run(t, "perf", "script", "--ns", "-F", "time,ip,sym,dso", "-i", file)
	for _, m := range sampleLine.FindAllStringSubmatch(script, -1) {
		if when, _ := strconv.ParseUint(m[1]+m[2], 10, 64); when >= r.since && jitMemory.MatchString(m[4]) {
			if counts[m[3]]++; m[3] == "[unknown]" && counts[m[3]] <= 3 {
				t.Log("unnamed:", m[0])
			}
		}
	}
	return counts
}

func (counts tally) check(t *testing.T, source, hot string) {
	t.Helper()
	total, top := 0, ""
	for name, n := range counts {
		if total += n; n > counts[top] {
			top = name
		}
	}
	named := 100 * float64(total-counts["[unknown]"]) / float64(total)
	result := fmt.Sprintf("%s: %.1f%% of %d JIT samples named, most as %s", source, named, total, top)
	if total < 30 || named < 95 || !strings.Contains(top, hot) {
		t.Fatalf("%s; want 95%% and %s\n%v", result, hot, counts)
	}
	t.Log(result)
}
