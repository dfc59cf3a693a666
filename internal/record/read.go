package record

import (
	"time"

	"github.com/perfspewd/perfspewd/internal/addrspace"
	"github.com/perfspewd/perfspewd/internal/inject"
	"github.com/perfspewd/perfspewd/internal/perfscript"
	"github.com/perfspewd/perfspewd/internal/profile"
	"github.com/perfspewd/perfspewd/internal/profile/bundle"
	"github.com/perfspewd/perfspewd/internal/srcline"
)

// maxProblems keeps a test suite's thousand processes from filling the page.
const maxProblems = 5

// readProfile names the samples of the raw recording.
func (b *builder) readProfile() (_ *profile.Profile, _ []inject.Process, err error) {
	if b.perf == "" {
		if b.perf, err = findPerf(); err != nil {
			return nil, nil, err
		}
	}
	processes, err := b.inject()
	if err != nil {
		return nil, nil, err
	}
	recording, err := perfscript.Read(b.perf, b.bundle.Dir, bundle.PerfDataFile)
	if err != nil {
		return nil, nil, err
	}
	p := &profile.Profile{Event: "cpu-clock", Unit: profile.Nanoseconds}
	if len(recording.Profiles) > 0 {
		p = recording.Profiles[0]
	}
	if len(recording.Profiles) > 1 {
		b.warn("the report shows %s, the event with most samples; the others are in perf.data", p.Event)
	}
	p.Start, p.Duration = b.bundle.Start, time.Duration(b.bundle.Seconds*float64(time.Second))
	for _, err := range srcline.Resolve(p, b.bundle.Dir) {
		b.warn("%v", err)
	}
	b.bundle.LostRecords = recording.Lost
	return p, processes, nil
}

func (b *builder) inject() ([]inject.Process, error) {
	jit := b.bundle.Path(b.bundle.JIT)
	result, err := inject.Run(addrspace.Options{Input: b.rawData(), Dirs: []string{jit}}, inject.Target{
		Output: b.bundle.Path(bundle.PerfDataFile), ObjectDir: jit, ObjectPrefix: b.bundle.JIT, SourcePath: b.sources.place,
	})
	if err != nil {
		return nil, err
	}
	b.bundle.LostFunctions = max(b.bundle.LostFunctions, int64(result.Lost))
	// A dump's faults matter only if they left samples without a name.
	if result.NamedShare() < 0.99 {
		warnings := result.Warnings()
		for _, warning := range warnings[:min(maxProblems, len(warnings))] {
			b.warn("%s", warning)
		}
	}
	return result.Processes, nil
}
