package record

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/perfspewd/perfspewd/internal/profile"
)

// addRun enters this run in the manifest, and returns the profile of all runs.
func (b *builder) addRun(p *profile.Profile) (*profile.Profile, error) {
	m, run, sampled := &b.bundle.Manifest, b.run, profile.Cost{}
	for _, s := range p.Samples {
		sampled.Add(s.Cost())
	}
	run.Start, run.ExitStatus, run.WallSeconds = m.Start, m.ExitStatus, cmp.Or(run.WallSeconds, m.Seconds)
	if p.Unit == profile.Nanoseconds {
		// The kernel's count lacks the children that the command did not wait for.
		run.CPUSeconds = max(run.CPUSeconds, time.Duration(sampled.Value).Seconds())
	}
	m.Runs = append(m.Runs[:0], run)
	if b.earlier == nil {
		return p, nil
	}

	earlier := &b.earlier.Manifest
	all, err := b.earlier.Profile()
	if err != nil {
		return nil, err
	}
	if all.Unit != p.Unit || p.Unit != profile.Nanoseconds && all.Event != p.Event {
		return nil, fmt.Errorf("this run counts %s, and the bundle's others %s; give each the same --perf-arg",
			p.Event, all.Event)
	}
	if name := b.bundle.Changed(); name != "" {
		b.warn("%s changed between the runs; record each version into a bundle of its own", name)
	}
	all.Append(p, len(earlier.Runs))

	m.Runs = slices.Concat(earlier.Runs, m.Runs)
	if status := earlier.ExitStatus; status != nil && *status != 0 {
		m.ExitStatus = status
	}
	if m.SamplesTaken > 0 || earlier.SamplesTaken > 0 {
		m.SamplesTaken = max(m.SamplesTaken, sampled.Count) + max(earlier.SamplesTaken, earlier.Samples)
	}
	m.LostRecords += earlier.LostRecords
	m.LostFunctions += earlier.LostFunctions
	m.Warnings = slices.Concat(earlier.Warnings,
		slices.DeleteFunc(m.Warnings, func(warning string) bool { return slices.Contains(earlier.Warnings, warning) }))
	added := m.Sources
	m.Sources = map[string]string{}
	maps.Copy(m.Sources, earlier.Sources)
	maps.Copy(m.Sources, added)
	return all, nil
}
