package inject

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/perfspewd/perfspewd/internal/addrspace"
	v8 "github.com/perfspewd/perfspewd/internal/runtimes/v8"
	"github.com/perfspewd/perfspewd/internal/testenv"
)

// A bench is a directory in which real perf runs, with a cache of its own.
type bench struct {
	*testing.T
	dir    string
	env    []string
	daemon *os.Process
}

func newBench(t *testing.T) *bench {
	if testing.Short() {
		t.Skip("needs perf")
	}
	dir := testenv.Dir(t)
	return &bench{T: t, dir: dir, env: append(os.Environ(), "HOME="+dir, "JITDUMPDIR="+dir, "PERF_BUILDID_DIR="+dir+"/.debug", "DEBUGINFOD_URLS=")}
}

// newJITBench is for tests that run generated code.
func newJITBench(t *testing.T) *bench {
	if runtime.GOARCH != "amd64" {
		t.Skip("the test's code is for x86-64")
	}
	return newBench(t)
}

func (b *bench) path(name string) string { return filepath.Join(b.dir, name) }

func (b *bench) command(name string, args ...string) *exec.Cmd {
	cmd := exec.Command(testenv.Tool(b, name), args...)
	cmd.Dir, cmd.Env = b.dir, b.env
	return cmd
}

func (b *bench) run(name string, args ...string) string {
	b.Helper()
	return testenv.Output(b, b.command(name, args...))
}

// perf splits flags at spaces, and adds args as they are.
func (b *bench) perf(flags string, args ...string) string {
	b.Helper()
	return b.run("perf", append(strings.Fields(flags), args...)...)
}

// recordFlags leave out the slow parts of perf record that no test needs.
const recordFlags = "record -q -B -N --no-bpf-event -F 2000 -e cpu-clock:u "

func (b *bench) record(flags string, command ...string) {
	b.Helper()
	b.perf(recordFlags+"-k mono -o perf.data "+flags+" --", command...)
}

func (b *bench) inject(dirs ...string) Result {
	b.Helper()
	result, err := Run(addrspace.Options{Input: b.path("perf.data"), Dirs: dirs, Repair: v8.NewRepairer(v8.ReadFile).Repair},
		Target{Output: b.path("ours.data")})
	testenv.Check(b, err)
	for _, p := range result.Processes {
		for _, path := range append(p.Dumps, p.Map) {
			if filepath.Dir(path) == "/tmp" {
				b.Cleanup(func() { os.Remove(path) })
			}
		}
	}
	return result
}

// A frame is an address of a sample, as perf names it.
type frame struct{ symbol, object string }

var frameLine = regexp.MustCompile(`^\s*[0-9a-f]+ (.*) \((/.*|\[.*\])\)$`)

// script returns the stack of each sample in order.
func (b *bench) script(input, flags string) (stacks [][]frame) {
	b.Helper()
	cmd := b.command("perf", strings.Fields("script --no-inline -F period,ip,sym,dso -i "+input+" "+flags)...)
	var stderr strings.Builder
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil || input == "ours.data" && strings.Contains(stderr.String(), "order") {
		b.Fatalf("perf script -i %s: %v\n%s", input, err, &stderr)
	}
	for line := range strings.Lines(string(out)) {
		if line = strings.TrimSuffix(line, "\n"); line != "" && line[0] != '\t' {
			_, line, _ = strings.Cut(strings.TrimSpace(line), " ")
			stacks = append(stacks, nil)
		}
		if match := frameLine.FindStringSubmatch(line); match != nil {
			stacks[len(stacks)-1] = append(stacks[len(stacks)-1], frame{match[1], match[2]})
		}
	}
	return stacks
}

func (f frame) jitted() bool {
	return strings.Contains(f.object, "/jitted-") && f.symbol != "[unknown]"
}

func (f frame) fromMap() bool { return strings.HasSuffix(f.object, ".map") && f.symbol != "[unknown]" }

// names returns the JIT functions that were sampled, in order and without repeats.
// It leaves out those of jit.c that only call, and get a sample now and then.
func (b *bench) names() (names []string) {
	b.Helper()
	for _, stack := range b.script("ours.data", "-G") {
		if stack[0].jitted() && stack[0].symbol != "middle" && stack[0].symbol != "outer" {
			names = append(names, stack[0].symbol)
		}
	}
	return slices.Compact(names)
}

// agreeWithStock compares every JIT frame that has a name after perf inject.
func (b *bench) agreeWithStock() {
	b.Helper()
	b.perf("--buildid-dir /dev/null inject --jit -i perf.data -o stock.data")
	// perf shows no frame at all of a chain that holds garbage, as PHP's can.
	both := func(input string) [][]frame { return append(b.script(input, "-G"), b.script(input, "")...) }
	stock, ours := both("stock.data"), both("ours.data")
	if len(stock) != len(ours) {
		b.Fatalf("stock has %d samples, and we have %d", len(stock), len(ours))
	}
	named := 0
	for i, stack := range stock {
		for depth, want := range stack {
			if !want.jitted() && !want.fromMap() {
				continue
			}
			if named++; depth >= len(ours[i]) || ours[i][depth].symbol != want.symbol {
				b.Fatalf("sample %d, frame %d:\nstock %v\nours  %v", i, depth, stack, ours[i])
			}
		}
	}
	if b.Logf("%d frames agree", named); named < 20 {
		b.Errorf("stock names only %d frames", named)
	}
}

// objects returns the base names of the ELF files.
func objects(result Result) (names []string) {
	for _, p := range result.Processes {
		for _, path := range p.Objects {
			names = append(names, filepath.Base(path))
		}
	}
	return names
}

// hotLine returns the line with the most samples in an object of ours.
func (b *bench) hotLine(result Result) string {
	b.Helper()
	counts, all, hottest := map[string]int{}, 0, ""
	for line := range strings.Lines(b.perf("script -G -F ip,dso,srcline -i ours.data --dsos", strings.Join(objects(result), ","))) {
		if line = strings.TrimSpace(line); strings.HasSuffix(line, ".so)") {
			all++
		} else if counts[line]++; counts[line] > counts[hottest] {
			hottest = line
		}
	}
	b.Logf("%s has %d of %d samples", hottest, counts[hottest], all)
	return hottest
}
