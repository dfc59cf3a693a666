package record_test

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/perfspewd/perfspewd/internal/dumpfile"
	"github.com/perfspewd/perfspewd/internal/profile"
	"github.com/perfspewd/perfspewd/internal/testenv"
)

func (j *job) installJIT() string {
	needX86(j.T)
	return testenv.CompileC(j, filepath.Join(testenv.Root(), "internal/inject/testdata/jit.c"), "-fno-optimize-sibling-calls")
}

func TestGeneratedCodeIsUnwoundByItsRules(t *testing.T) {
	j := newJob(t).asPlainUser()
	jit := j.installJIT()
	j.record(0, jit, "stacks")
	testenv.Contains(t, j.read("out/stacks.folded"),
		";run;outer;middle;near ", ";run;outer;middle;far ", ";run;outer;middle;reused ")
	j.record(0, jit, "memory")
	testenv.Contains(t, j.read("out/stacks.folded"), ";run;in a file ", ";run;old name ", ";run;new name ", ";run;inherited ")
}

func TestBinariesThatTheJobReplaces(t *testing.T) {
	j := newJob(t).asPlainUser()
	j.output("gcc", "-O2", "-g", "-Dmix=first", "-o", "one", "hot.c")
	j.output("gcc", "-O2", "-g", "-Dmix=second", "-o", "two", "hot.c")
	// Each is removed once record has opened it.
	j.record(0, "sh", "-ec", `for b in one two; do cp $b run; ./run 3
		until grep -q "/run$" /proc/$PPID/maps; do sleep 0.05; done; rm run; done`)
	testenv.Contains(t, j.read("out/stacks.folded"), ";first ", ";second ")

	j.output("perf", "record", "-o", "perf.data", "-N", "-e", "cpu-clock:u", "./one", "3")
	j.output("cp", "two", "one")
	_, stderr := j.run(0, j.command("perfspewd", "report", "-o", "out", "perf.data"))
	testenv.Contains(t, stderr, "not the build that ran")
	if folded := j.read("out/stacks.folded"); strings.Contains(folded, "second") {
		t.Errorf("the samples have another build's names:\n%s", folded)
	}
}

func TestAStackCopyIsNotStored(t *testing.T) {
	j := newJob(t).asPlainUser()
	j.env = []string{"PASSWORD=correct-horse-battery"} // The environment lies at the top of the stack.
	j.output("gcc", "-O2", "-o", "hot", "hot.c")
	for _, flags := range [][]string{nil, {"--perf-arg=--call-graph=dwarf,32768", "--perf-arg=-F99"}} {
		j.record(0, append(flags, "./hot", "5")...)
		j.checkAbsent("out", "correct-horse-battery", "")
		testenv.Contains(t, j.read("out/stacks.folded"), "_start;", ";main;hot")
	}
}

// These are Docker's default capabilities plus PERFMON, as far as they matter.
func TestHiddenKernelAddressesAreNoGap(t *testing.T) {
	testenv.NeedRoot(t)
	j := newJob(t)
	_, stderr := j.run(0, j.command("setpriv", "--bounding-set=-syslog,-sys_admin,-bpf", "perfspewd", "record", "-o", "out",
		"--max-unnamed", "10", "dd", "if=/dev/urandom", "of=/dev/null", "bs=1M", "count=200"))
	if j.profile().UserOnly {
		t.Errorf("the kernel was not sampled:\n%s", stderr)
	}
	if symbols := j.output("setpriv", "--bounding-set=-syslog", "head", "-1", "/proc/kallsyms"); symbols[:4] == "0000" {
		testenv.Contains(t, j.read("out/stacks.folded"), ";[kernel] ")
	}
}

func TestAFaultIsToldEvenIfAllHasAName(t *testing.T) {
	j := newJob(t)
	j.env = []string{"PERFSPEW_SOCKET=" + filepath.Join(j.top, "socket")}
	j.start(j.command("sh", "-c", `exec perfspewd serve --dir ../dumps 2>&1`))
	j.output("perf", "record", "-o", "perf.data", "-N", "-k", "mono", "-e", "cpu-clock:u", j.installJIT(), "lines", "hot.c")
	sides, _ := filepath.Glob(filepath.Join(j.top, "dumps/*.side"))
	testenv.Check(t, os.WriteFile(sides[0], []byte("what has the inline frames is damaged"), 0o600))
	stdout, stderr := j.run(0, j.command("perfspewd", "report", "-o", "out", "perf.data"))
	testenv.Contains(t, stdout+stderr, "with source", "inline frames and unloads may be missing")
}

func TestABundleKeepsOnlySampledCode(t *testing.T) {
	j := newJob(t).asPlainUser()
	j.record(0, testenv.Tool(t, "node"), "hot.js", "briefly")
	dumps := slices.Collect(maps.Values(testenv.Dumps(filepath.Join(j.dir, "out"))))
	x, err := dumpfile.Open(dumps[0])
	testenv.Check(t, err)
	sampled := j.profile().Locations
	for _, l := range x.Loads {
		if !slices.ContainsFunc(sampled, func(at *profile.Location) bool { return at.Offset-l.Addr < uint64(l.Size) }) {
			t.Errorf("the dump has the code at %#x, which no sample reached", l.Addr)
		}
	}
	if len(x.Loads) == 0 || len(x.Omitted) == 0 {
		t.Errorf("the dump has the code of %d functions, and lists %d more", len(x.Loads), len(x.Omitted))
	}
	stdout := j.output("perfspewd", "check", "out/perf.data")
	if testenv.Contains(t, stdout, dumps[0][len(j.dir)+1:]); strings.Contains(stdout, "perfspewd record") {
		t.Errorf("check advises what was just done:\n%s", stdout)
	}
}
