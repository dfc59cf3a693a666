// Package report presents a bundle: as a page, as Markdown and on a terminal.
package report

import (
	"fmt"
	"io"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/perfspewd/perfspewd/internal/profile"
	"github.com/perfspewd/perfspewd/internal/profile/bundle"
	"github.com/perfspewd/perfspewd/internal/text"
)

// Report is a bundle's profile, summed up.
type Report struct {
	bundle  *bundle.Bundle
	profile *profile.Profile
	totals  profile.Totals
	tiers   []profile.TierCost
	costs   []profile.FunctionCost
	lines   [][]profile.LineCost
}

// New sums up p, which is b's profile.
func New(b *bundle.Bundle, p *profile.Profile) *Report {
	return &Report{bundle: b, profile: p, totals: p.Totals(), tiers: p.Tiers(), costs: p.Costs(), lines: p.Lines()}
}

// WriteFiles writes the summary, the page and the folded stacks into a draft.
func (r *Report) WriteFiles(d *bundle.Draft) error {
	var group errgroup.Group
	for name, write := range map[string]func(io.Writer) error{
		bundle.ReportFile:  r.WriteHTML,
		bundle.SummaryFile: r.WriteMarkdown,
		bundle.FoldedFile:  r.profile.WriteFolded,
	} {
		group.Go(func() error { return d.Write(name, write) })
	}
	return group.Wait()
}

// top returns at most n functions that have samples of their own. A runtime's
// compiler and collector can fill that list, so further has the next of the
// program's functions, until n/2 of those are shown.
func (r *Report) top(n int) (top, further []profile.FunctionCost) {
	const leastPercent = 0.1
	shown := 0
	for _, c := range r.costs {
		if c.Self.Count == 0 || len(top) == n && (shown >= n/2 || c.Self.Percent(r.totals.All) < leastPercent) {
			break
		}
		own := profile.InProgram(c.Tiers[0].Tier)
		if own {
			shown++
		}
		if len(top) < n {
			top = append(top, c)
		} else if own {
			further = append(further, c)
		}
	}
	return top, further
}

// place is a function's hottest line, or else where it is.
func (r *Report) place(f *profile.Function) string {
	var hottest profile.LineCost
	for _, line := range r.lines[f.ID] {
		if line.Self.Value > hottest.Self.Value {
			hottest = line
		}
	}
	if hottest.Line == 0 {
		return text.Line(f.Place())
	}
	return text.Line(profile.Identity{Origin: hottest.File, Line: hottest.Line}.Place())
}

// headline says how much was sampled, and how much of it has a name.
func (r *Report) headline() string {
	t := r.totals
	if t.All.Count == 0 {
		return "No samples: the process used too little CPU time"
	}
	s := fmt.Sprintf("%d samples (%s), %.1f%% named", t.All.Count, r.amount(), t.Named.Percent(t.All))
	if t.JIT.Count > 0 {
		s += fmt.Sprintf("; JIT code is %.1f%% of them, %.1f%% named", t.JIT.Percent(t.All), t.NamedJIT.Percent(t.JIT))
	}
	return s
}

func (r *Report) amount() string {
	if r.profile.Unit == profile.Nanoseconds {
		return time.Duration(r.totals.All.Value).Round(time.Millisecond).String() + " of CPU"
	}
	return fmt.Sprintf("%.3g %s", float64(r.totals.All.Value), text.Line(r.profile.Event))
}
