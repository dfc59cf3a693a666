package record

import (
	"slices"

	"github.com/perfspewd/perfspewd/internal/profile"
	"github.com/perfspewd/perfspewd/internal/runtimes"
)

// explainGaps lets each runtime that ran say what the profile lacks.
func (s *session) explainGaps(p *profile.Profile) {
	type costs struct{ unnamed, bare profile.Cost }
	var all profile.Cost
	ran := map[*runtimes.Runtime]*costs{}
	for i := range p.Samples {
		sample := &p.Samples[i]
		all.Add(sample)
		for _, l := range sample.Stack {
			r := runtimes.Of(l.Object)
			if r == nil {
				continue
			}
			if ran[r] == nil {
				ran[r] = &costs{}
			}
			if owner := sample.Owner(); owner.Tier == profile.Unnamed {
				ran[r].unnamed.Add(sample)
			} else if r.Interprets(owner.Symbol) {
				ran[r].bare.Add(sample)
			}
			break
		}
	}
	for _, r := range runtimes.All {
		if c := ran[r]; c != nil && r.Advise != nil {
			advice := r.Advise(s.host, runtimes.Gap{Unnamed: c.unnamed.Percent(all), Bare: c.bare.Percent(all)})
			if advice != "" && !slices.Contains(s.bundle.Warnings, advice) {
				s.warn("%s", advice)
			}
		}
	}
}
