package record

import (
	"slices"

	"github.com/perfspewd/perfspewd/internal/profile"
	"github.com/perfspewd/perfspewd/internal/runtimes"
)

// A processGap sums the samples of one program that a process ran.
type processGap struct {
	runtime               int // In runtimes.All, or past its end.
	names                 bool
	all, unnamed, helpers profile.Cost
}

// explainGaps lets each runtime that ran say what the profile lacks.
func (s *session) explainGaps(p *profile.Profile) {
	// Fewer samples, as of a start-up, may well miss all the named code.
	const fewest = 50
	processes, all := sumGaps(p)
	for i, r := range runtimes.All {
		var gap runtimes.Gap
		for _, g := range processes {
			if g.runtime != i {
				continue
			}
			gap.Share += g.all.Percent(all)
			if all.Count >= fewest {
				gap.Unnamed += g.unnamed.Percent(all)
			}
			if !g.names && g.all.Count >= fewest {
				gap.Bare += g.helpers.Percent(all)
			}
		}
		if advice := s.host.Advice(r, gap); gap.Share > 0 && advice != "" {
			s.warn("%s", advice)
		}
	}
}

// sumGaps goes by process, as a stack in unnamed code often ends before it reaches the runtime's binary.
func sumGaps(p *profile.Profile) (_ map[profile.Thread]*processGap, all profile.Cost) {
	holder, byObject := make([]int, len(p.Locations)), map[string]int{}
	for i, l := range p.Locations {
		if _, ok := byObject[l.Object]; !ok {
			if byObject[l.Object] = slices.Index(runtimes.All, runtimes.Of(l.Object)); byObject[l.Object] < 0 {
				byObject[l.Object] = len(runtimes.All)
			}
		}
		holder[i] = byObject[l.Object]
	}
	processes, judge := map[profile.Thread]*processGap{}, profile.NewJudge(p)
	for _, sample := range p.Samples {
		key := p.Threads[sample.Thread]
		key.TID, key.Name = 0, ""
		g := processes[key]
		if g == nil {
			g = &processGap{runtime: len(runtimes.All)}
			if r := runtimes.Of(key.Process); r != nil {
				g.runtime = slices.Index(runtimes.All, r)
			}
			processes[key] = g
		}
		for l := range p.Walk(sample) {
			g.runtime, g.names = min(g.runtime, holder[l.ID]), g.names || l.JIT() && l.Tier != profile.Unnamed
		}
		all.Add(sample.Cost())
		g.all.Add(sample.Cost())
		switch judge.Charge(sample).Kind {
		case runtimes.Unnamed:
			g.unnamed.Add(sample.Cost())
		case runtimes.Helper:
			g.helpers.Add(sample.Cost())
		default:
		}
	}
	return processes, all
}
