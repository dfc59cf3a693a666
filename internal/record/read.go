package record

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/perfspewd/perfspewd/internal/addrspace"
	"github.com/perfspewd/perfspewd/internal/inject"
	"github.com/perfspewd/perfspewd/internal/perfdata"
	"github.com/perfspewd/perfspewd/internal/profile"
	"github.com/perfspewd/perfspewd/internal/profile/samples"
	"github.com/perfspewd/perfspewd/internal/runtimes"
)

// maxProblems keeps a test suite's thousand processes from filling the page.
const maxProblems = 5

// compact writes the draft's raw recording, in which each stack copy has become a call chain.
func (b *builder) compact(in *perfdata.File, options addrspace.UnwindOptions) error {
	options.Binaries, options.NewWalker = &b.binaries, runtimes.NewWalker
	b.unwinder = addrspace.NewUnwinder(in, options)
	defer b.unwinder.Close()
	var err error
	b.counts, err = perfdata.Compact(in, b.bundle.Raw(), perfdata.Budget, b.unwinder)
	return err
}

// compactInput is compact for someone else's recording.
func (b *builder) compactInput(size int64) error {
	file, err := os.Open(b.input)
	if err != nil {
		return err
	}
	defer file.Close()
	in, err := perfdata.Open(file, size)
	if err != nil {
		return err
	}
	if in.Unfinished {
		b.warn("the recording is unfinished or cut short, and the profile ends where it does")
	}
	return b.compact(in, addrspace.UnwindOptions{})
}

// openRecording finds the processes of the raw recording, and their dumps.
func (b *builder) openRecording() (*addrspace.Recording, error) {
	options := addrspace.Options{Input: b.bundle.Raw(), Dirs: append([]string{b.bundle.Path(b.bundle.JIT)}, b.DumpDirs...)}
	if b.bundle.Dumps != "" {
		options.Dirs = append(options.Dirs, b.bundle.Dumps)
	}
	options.Repair = b.sources.scripts.Repair
	if b.input != "" {
		options.Beside = filepath.Dir(b.input)
	}
	if b.unwinder != nil {
		options.OpenDump = b.unwinder.OpenDump
	}
	return addrspace.Open(options)
}

// readProfile names the samples, and finds beside that what stock perf will need.
func (b *builder) readProfile(r *addrspace.Recording) (*profile.Profile, error) {
	var group errgroup.Group
	group.Go(func() (err error) {
		b.usage, err = inject.Reach(r)
		return err
	})
	options := samples.Options{Binaries: &b.binaries}
	if b.unwinder != nil {
		options.ThreadNames = b.unwinder.ThreadNames
	}
	p, warnings, err := samples.Read(r, options)
	if err := cmp.Or(err, group.Wait()); err != nil {
		return nil, err
	}
	if b.bundle.Seconds == 0 {
		b.bundle.Seconds = p.Duration.Round(time.Millisecond).Seconds()
	}
	if b.input != "" && !p.Start.IsZero() {
		b.bundle.Start = p.Start
	}
	p.Start = b.bundle.Start
	if b.counts.Kept < b.counts.Taken {
		b.bundle.SamplesTaken = b.counts.Taken
	}
	b.bundle.LostRecords = int64(r.LostRecords())
	b.bundle.LostFunctions = max(b.bundle.LostFunctions, int64(r.Lost))
	warnings = append(warnings, problemsThatMatter(b.usage.Result())...)
	for _, warning := range warnings[:min(maxProblems, len(warnings))] {
		b.warn("%s", warning)
	}
	return p, nil
}

// problemsThatMatter leaves out what was mended, and the faults of processes
// that were never sampled in generated code.
func problemsThatMatter(result inject.Result) (warnings []string) {
	idle := func(problem addrspace.Problem) bool {
		owners := 0
		for _, p := range result.Processes {
			if p.PID == problem.PID && p.PID != 0 || p.Map == problem.Path || slices.Contains(p.Dumps, problem.Path) {
				if owners++; p.JITSamples > 0 {
					return false
				}
			}
		}
		return owners > 0
	}
	for _, problem := range result.Problems {
		if len(warnings) < maxProblems && !problem.StockOnly && !problem.Mended && !idle(problem) {
			warnings = append(warnings, problem.String())
		}
	}
	return warnings
}
