// Package report presents a bundle: as a page, as Markdown and on a terminal.
package report

import (
	"fmt"
	"io"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/perfspewd/perfspewd/internal/profile"
	"github.com/perfspewd/perfspewd/internal/profile/bundle"
	"github.com/perfspewd/perfspewd/internal/profile/code"
	"github.com/perfspewd/perfspewd/internal/runtimes"
	"github.com/perfspewd/perfspewd/internal/text"
)

// Report is a bundle's profile, summed up.
type Report struct {
	bundle  *bundle.Bundle
	judge   *profile.Judge
	samples []profile.Sample
	code    func() (*code.Run, error)
	filter  Filter // What chose them.
	// Each is worked out by the first file that needs it, while the others get on.
	sums  func() *profile.Sums
	lines func() [][]profile.LineCost
	tree  func() *profile.Tree
}

// New reports on p, which is b's profile.
func New(b *bundle.Bundle, p *profile.Profile) *Report {
	return newReport(b, profile.NewJudge(p), p.Samples)
}

func newReport(b *bundle.Bundle, j *profile.Judge, samples []profile.Sample) *Report {
	r := &Report{bundle: b, judge: j, samples: samples}
	r.sums = sync.OnceValue(func() *profile.Sums { return j.Sum(samples) })
	r.tree = sync.OnceValue(func() *profile.Tree { return j.Tree(samples) })
	r.lines = sync.OnceValue(func() [][]profile.LineCost {
		listed := r.listed()
		return j.Lines(samples, func(f *profile.Function) bool { return listed[f.ID] })
	})
	return r
}

// Judge returns the judgement that the report uses, for others to share.
func (r *Report) Judge() *profile.Judge { return r.judge }

// Sums returns the report's figures.
func (r *Report) Sums() *profile.Sums { return r.sums() }

// listed returns, by row, whether a function's lines are shown: those of the
// hottest functions, of the program's hottest, and of their large callers.
func (r *Report) listed() []bool {
	const mostFunctions, leastPercent = 200, 1
	listed, shown := make([]bool, len(r.judge.Rows)), map[bool]int{}
	for _, c := range r.sums().Functions {
		own := c.Kind == runtimes.Program
		shown[own]++
		listed[c.ID] = shown[own] <= mostFunctions || c.Total.Percent(r.sums().All) >= leastPercent
	}
	return listed
}

// WriteFolded writes the stacks for other tools' flame graphs.
func (r *Report) WriteFolded(w io.Writer) error {
	var count int64
	for _, s := range r.samples {
		count += s.Count
	}
	return r.tree().WriteFolded(w, count)
}

// WriteFiles writes the summary, the page and the folded stacks into a draft.
func (r *Report) WriteFiles(d *bundle.Draft) error {
	var group errgroup.Group
	for name, write := range map[string]func(io.Writer) error{
		bundle.ReportFile:  r.WriteHTML,
		bundle.SummaryFile: r.WriteMarkdown,
		bundle.FoldedFile:  r.WriteFolded,
	} {
		group.Go(func() error { return d.Write(name, write) })
	}
	return group.Wait()
}

// top returns at most n functions that have samples of their own. Libraries
// and helpers can fill that list, so further has the next of the
// program's functions, until n/2 of those are shown.
func (r *Report) top(n int) (top, further []profile.FunctionCost) {
	const leastPercent = 0.1
	shown := 0
	for _, c := range r.sums().Functions {
		if c.Self.Count == 0 || len(top) == n && (shown >= n/2 || c.Self.Percent(r.sums().All) < leastPercent) {
			break
		}
		own := c.Kind == runtimes.Program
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
	for _, line := range r.lines()[f.ID] {
		if line.Self.Value > hottest.Self.Value {
			hottest = line
		}
	}
	if hottest.Line == 0 {
		return text.Line(f.Place())
	}
	return text.Line(profile.Identity{Origin: hottest.File, Line: hottest.Line}.Place())
}

// headline says how much was sampled, and how far it can be trusted.
func (r *Report) headline() string {
	t := r.sums()
	if t.All.Count == 0 {
		return "No samples: the process used too little CPU time"
	}
	s := fmt.Sprintf("%d samples (%s", t.All.Count, r.amount())
	if runs := r.judge.Runs(); runs > 1 {
		s += fmt.Sprintf(" in %d runs", runs)
	}
	if taken := r.bundle.SamplesTaken; taken > 0 && r.filter == (Filter{}) {
		s += fmt.Sprintf("; the recording was thinned evenly from %d", taken)
	}
	s += fmt.Sprintf("): %.1f%% have the program's own frames", t.InProgram.Percent(t.All))
	if !r.judge.CutsUnknown {
		s += fmt.Sprintf(", %.1f%% whole stacks", t.Whole.Percent(t.All))
	}
	return s + fmt.Sprintf(", %.1f%% named", t.Named.Percent(t.All))
}

func (r *Report) amount() string {
	if r.judge.Unit == profile.Nanoseconds {
		return time.Duration(r.sums().All.Value).Round(time.Millisecond).String() + " of CPU"
	}
	return fmt.Sprintf("%.3g %s", float64(r.sums().All.Value), text.Line(r.judge.Event))
}
