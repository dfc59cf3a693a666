package record_test

import (
	"cmp"
	"maps"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/perfspewd/perfspewd/internal/objfile"
	"github.com/perfspewd/perfspewd/internal/profile"
	"github.com/perfspewd/perfspewd/internal/testenv"
	"github.com/perfspewd/perfspewd/internal/testenv/programs"
	"github.com/perfspewd/perfspewd/internal/text"
)

// A place is a frame of a thread's stack, counted from the innermost.
type place struct {
	tid, level int
	symbol     string
}

// stacks counts the samples of each thread, and the frames at each place.
type stacks struct {
	samples map[int]int64
	frames  map[place]int64
}

func (j *job) ourStacks() stacks {
	p, s := j.profile(), stacks{map[int]int64{}, map[place]int64{}}
	for _, sample := range p.Samples {
		tid := p.Threads[sample.Thread].TID
		s.samples[tid] += sample.Count
		for level, id := range p.Stacks[sample.Stack] {
			s.frames[place{tid, level, p.Locations[id].Symbol}] += sample.Count
		}
	}
	return s
}

// perfsStacks has the frames that `perf script` names.
func (j *job) perfsStacks(dir string) stacks {
	cmd := j.command("perf", "script", "-f", "-F", "tid,ip,sym,symoff",
		"--no-inline", "--no-demangle", "--max-stack", "1024")
	cmd.Dir = filepath.Join(j.dir, dir)
	s, names := stacks{map[int]int64{}, map[place]int64{}}, map[string]string{}
	var at place
	for line := range strings.Lines(testenv.Output(j, cmd)) {
		if tid, err := strconv.Atoi(strings.TrimSpace(line)); err == nil && line[0] != '\t' {
			at = place{tid: tid}
			s.samples[tid]++
		} else if _, symbol, ok := strings.Cut(strings.TrimSpace(line), " "); ok {
			// A return address at a function's start follows the last call of the function before.
			symbol, offset, _ := strings.Cut(symbol, "+0x")
			misnamed := offset == "0" && at.level > 0
			if names[symbol] == "" {
				names[symbol] = objfile.Demangle(symbol)
			}
			if at.symbol = names[symbol]; symbol != "[unknown]" && !misnamed {
				s.frames[at]++
			}
			at.level++
		}
	}
	return s
}

func (j *job) checkAgainstPerf(dir string) {
	j.Helper()
	ours, perfs := j.ourStacks(), j.perfsStacks(dir)
	if !maps.Equal(ours.samples, perfs.samples) {
		j.Errorf("by thread, we have %v samples, and perf has %v", ours.samples, perfs.samples)
	}
	var named, agreed int64
	missed := map[string]int64{}
	for at, n := range perfs.frames {
		named, agreed = named+n, agreed+min(n, ours.frames[at])
		missed[at.symbol] += max(0, n-ours.frames[at])
	}
	j.Logf("we agree on %d of the %d frames that perf names: %.3f%%", agreed, named, 100*float64(agreed)/float64(named))
	if named < 1000 || agreed*1000 < named*999 {
		worst := slices.SortedFunc(maps.Keys(missed), func(a, b string) int { return cmp.Compare(missed[b], missed[a]) })
		for _, symbol := range worst[:min(10, len(worst))] {
			j.Errorf("perf has %d more frames of %s", missed[symbol], symbol)
		}
	}
}

// The C++ program is clang's compiler, and the Python job parses and prints its own library.
var (
	clang = programs.Program{Name: "clang", Command: []string{
		"clang++-16", "-O1", "-S", "-o", "/dev/null", "-include", "regex", "-include", "future", "-xc++", "/dev/null"}}
	python = programs.Program{Name: "python", Command: []string{"/usr/bin/python3", "-c",
		"import ast, argparse\nfor _ in range(20): ast.unparse(ast.parse(open(argparse.__file__).read()))"}}
)

func TestAgreesWithPerfAndObjdump(t *testing.T) {
	for _, program := range []programs.Program{programs.H2, programs.TSC, python, clang} {
		t.Run(program.Name, func(t *testing.T) {
			j := newJob(t).withAgent()
			testenv.Tool(t, program.Command[0])
			testenv.Check(t, program.Install(j.dir))
			j.run(0, j.recorder(program.Command...))
			j.checkAgainstPerf("out")
			if runtime.GOARCH == "amd64" && (program.Name == programs.H2.Name || program.Name == programs.TSC.Name) {
				j.checkListings()
				if size := len(j.read("out/report.html")); size > 5e6 {
					t.Errorf("the page has %d bytes", size)
				}
			}
		})
	}
}

// Here perf makes the recording, and unwinds its stack copies by itself.
func TestUnwindsAsPerfDoes(t *testing.T) {
	j := newJob(t)
	j.output("perf", append([]string{"record", "-o", "perf.data", "-N", "-e", "cpu-clock:u", "-F", "499", "-m", "8M",
		"--call-graph", "dwarf,32768", "--"}, python.Command...)...)
	j.output("perfspewd", "report", "-o", "out", "perf.data")
	j.checkAgainstPerf(".")
}

func TestOddThreadNames(t *testing.T) {
	j := newJob(t).asPlainUser()
	const script = `
import ctypes, sys, time
for name in sys.argv[1:]:
    ctypes.CDLL(None).prctl(15, name.encode())
    end = time.thread_time() + 0.1
    while time.thread_time() < end: sum(range(10000))`
	j.record(0, "/usr/bin/python3", "-c", script, "\tx", "a 1/2 3 x: b")
	p, counts := j.profile(), map[string]int64{}
	for _, s := range p.Samples {
		if thread := p.Threads[s.Thread]; thread.Process == "python3" && p.Leaf(s).Tier == profile.Native {
			counts[thread.Name] += s.Count
		}
	}
	if counts[text.Line("\tx")] == 0 || counts["a 1/2 3 x: b"] == 0 {
		t.Errorf("the threads have these samples: %v", counts)
	}
}
