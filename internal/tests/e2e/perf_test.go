package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"github.com/perfspewd/perfspewd/internal/testenv"
)

// A recording is a producer under stock perf.
type recording struct {
	*jit
	uid     int
	scratch string
	runs    []run
}

// A run is a time in which one slot's loop ran, and what perf should call it.
type run struct {
	loop, start, end int
	name, line       string
}

const loopOffset, loopSize = 80, 5

// record starts a command under perf record. args may start with perf's flags.
func (w *world) record(uid int, args ...string) *recording {
	r := &recording{uid: uid, scratch: testenv.Dir(w)}
	if uid != root {
		w.check(os.Chown(r.scratch, uid, uid))
	}
	r.jit = w.startJIT(uid, r.perfArgs(w, append([]string{"record", "-q", "-k", "mono", "-e", "cpu-clock:u", "-F", "2000", "--no-bpf-event", "-N", "-o", r.path("perf.data")}, args...)...)...)
	return r
}

func (r *recording) path(name string) string { return filepath.Join(r.scratch, name) }

func (r *recording) perfArgs(w *world, args ...string) []string {
	return append([]string{testenv.Tool(w, "perf"), "--buildid-dir", r.path("cache")}, args...)
}

func (r *recording) perf(args ...string) string {
	r.Helper()
	return testenv.Output(r, r.command(r.uid, r.perfArgs(r.world, args...)...))
}

// run runs a slot, whose samples should get a name and a "file:line", unless that is empty.
func (r *recording) run(slot int, name, line string) {
	r.tell("run %d 150", slot)
	answer := r.answer()
	r.runs = append(r.runs, run{answer[0] + loopOffset, answer[1], answer[2], name, line})
}

// inject runs stock perf inject and returns its output's path.
func (r *recording) inject() string {
	r.Helper()
	r.check(r.Flush())
	r.perf("inject", "--jit", "-i", r.path("perf.data"), "-o", r.path("perf.jit.data"))
	return r.path("perf.jit.data")
}

var sampleLine = regexp.MustCompile(`(?m)^ *(\d+)\.(\d{9}): +([0-9a-f]+) (.*)\n(?:  (\S+).*\n)?`)

// checkSamples expects 99% of each run's samples to have its name and line.
func (r *recording) checkSamples(data string, withLines bool) {
	r.Helper()
	fields := "time,ip,sym"
	if withLines {
		fields += ",srcline"
	}
	script := r.perf("script", "-i", data, "--ns", "-G", "-F", fields)
	for _, run := range r.runs {
		total, right, wrong := 0, 0, ""
		for _, m := range sampleLine.FindAllStringSubmatch(script, -1) {
			time, _ := strconv.Atoi(m[1] + m[2])
			ip, _ := strconv.ParseInt(m[3], 16, 64)
			if time < run.start || time > run.end || int(ip) < run.loop || int(ip) >= run.loop+loopSize {
				continue
			}
			if total++; strings.TrimSpace(m[4]) == run.name && (!withLines || run.line == "" || m[5] == run.line) {
				right++
			} else {
				wrong = m[0]
			}
		}
		if total < 5 || right*100 < total*99 {
			r.Errorf("%d of %d samples are %s at %s; another is %s", right, total, run.name, run.line, wrong)
		}
	}
}

// checkAnnotation expects a text right above the hot loop of a symbol.
func (r *recording) checkAnnotation(data, symbol, text string) {
	r.Helper()
	out := r.perf("annotate", "-i", data, "--stdio", "-s", symbol)
	if !regexp.MustCompile(fmt.Sprintf(`%s\s*\n.*:\s+dec\s`, regexp.QuoteMeta(text))).MatchString(out) {
		r.Errorf("%q is not above the loop:\n%s", text, out)
	}
}
