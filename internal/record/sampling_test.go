package record_test

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"github.com/perfspewd/perfspewd/internal/perfdata"
	"github.com/perfspewd/perfspewd/internal/perfdata/perftest"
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
	script := fmt.Sprintf(`PATH=%s/bin; ulimit -l %d; perfspewd record -o out ./hot 3`, j.top,
		min(256*runtime.NumCPU(), 8192))
	j.output("perfspewd", "record", "-o", "outer", "sh", "-c", script)
	testenv.Contains(t, j.read("out/summary.md"), "`mix`")
}

func TestStoppedRecorderTellsOfItsLoss(t *testing.T) {
	j := newJob(t)
	// However many CPUs there are, the job fills the ring of the one that it keeps to.
	const script = `echo; read x; taskset -cp $(cut -d' ' -f39 /proc/$$/stat) $$; eval "$0"; touch end`
	cmd := j.recorder("sh", "-c", script, busy)
	stdin, err := cmd.StdinPipe()
	testenv.Check(t, err)
	testenv.Check(t, j.start(cmd).Process.Signal(syscall.SIGSTOP))
	stdin.Close()
	testenv.Eventually(t, "the job ends", func() bool { return syscall.Access(filepath.Join(j.dir, "end"), 0) == nil })
	testenv.Check(t, cmd.Process.Signal(syscall.SIGCONT))
	if _ = cmd.Wait(); cmd.ProcessState.ExitCode() != 1 {
		t.Errorf("record ended with %v", cmd.ProcessState)
	}
	testenv.Contains(t, j.read("out/summary.md"), " lost ")
}

func TestLongRecordingSaysThatItIsThinned(t *testing.T) {
	j := newJob(t)
	const taken = perfdata.Budget * 6 / 5
	r := perftest.New()
	r.Exec(7, 1)
	for i := range uint64(taken) {
		if r.Sample(7, 2+i, 0x1000); i%1000 == 0 {
			r.Round()
		}
	}
	testenv.Check(t, os.WriteFile(filepath.Join(j.dir, "long.data"), r.File(), 0o644))
	j.output("perfspewd", "report", "-o", "out", "long.data")
	b, err := bundle.Open(filepath.Join(j.dir, "out"))
	testenv.Check(t, err)
	if b.SamplesTaken != taken || b.Samples < perfdata.Budget-2 || b.Samples > perfdata.Budget+2 {
		t.Errorf("the manifest has %d samples of %d", b.Samples, b.SamplesTaken)
	}
	testenv.Contains(t, j.read("out/summary.md"), "600ms", "thinned evenly from 600000")
}
