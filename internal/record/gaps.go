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
	judge := profile.NewJudge(p)
	for _, sample := range p.Samples {
		all.Add(sample.Cost())
		for l := range p.Walk(sample) {
			r := runtimes.Of(l.Object)
			if r == nil {
				continue
			}
			if ran[r] == nil {
				ran[r] = &costs{}
			}
			if owner := judge.Charge(sample).Location; owner.Tier == profile.Unnamed {
				ran[r].unnamed.Add(sample.Cost())
			} else if r.Interprets(owner.Symbol) {
				ran[r].bare.Add(sample.Cost())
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
