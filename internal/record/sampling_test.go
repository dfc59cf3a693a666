package record_test

import (
	"bytes"
	"fmt"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/perfspewd/perfspewd/internal/profile/bundle"
	"github.com/perfspewd/perfspewd/internal/testenv"
)

// Whatever the source, stock perf finds every sample in the bundle, with its callers and its code.
func TestStockPerfReadsTheBundle(t *testing.T) {
	for name, flags := range map[string][]string{
		"own":        nil,
		"compressed": {"--perf-arg=-z", "--perf-arg=--call-graph=dwarf"},
		"two events": {"--perf-arg=-ecpu-clock,page-faults"},
	} {
		t.Run(name, func(t *testing.T) {
			j := newJob(t).asPlainUser()
			j.output("gcc", "-O2", "-g", "-fomit-frame-pointer", "-o", "hot", "hot.c")
			j.record(0, append(flags, "./hot", "3", "--token=abc")...)
			b, err := bundle.Open(filepath.Join(j.dir, "out"))
			testenv.Check(t, err)
			perf := func(args ...string) string { return j.output("perf", append(args, "-i", "out/perf.data")...) }

			if got := strings.Count(perf("script", "-F", "event"), b.Event); got != int(b.Samples) || got == 0 {
				t.Errorf("perf has %d samples of %s, and the manifest %d", got, b.Event, b.Samples)
			}
			testenv.Contains(t, perf("report", "--stdio", "--header"), "# arch : ", "reference time", "[.] hot")
			testenv.Contains(t, perf("annotate", "--stdio", "hot"), "// hot")
			if name != "two events" {
				testenv.Contains(t, perf("script", "-F", "ip,sym"), " _start\n")
			}
			if bytes.Contains([]byte(j.read("out/perf.data")), []byte("token")) {
				t.Error("perf.data holds the command line")
			}
		})
	}
}

func TestNoPerfAndLittleLockedMemory(t *testing.T) {
	j := newJob(t).asPlainUser()
	j.output("gcc", "-O2", "-g", "-o", "hot", "hot.c")
	// The inner recording gets what the outer one has left of the user's allowance.
	script := fmt.Sprintf(`PATH=%s/bin; ulimit -l %d; perfspewd record -o out ./hot 3`, j.top, min(256*runtime.NumCPU(), 8192))
	j.output("perfspewd", "record", "-o", "outer", "sh", "-c", script)
	testenv.Contains(t, j.read("out/summary.md"), "`mix`")
}
