// Package diff answers whether a change made a job slower, and where.
//
// The job's CPU and wall time are judged against the spread between its runs.
// Its functions are judged against each other within each run, which takes the
// machine's speed out, and so sees far smaller changes.
package diff

import (
	"errors"
	"fmt"
	"slices"

	"github.com/perfspewd/perfspewd/internal/profile"
	"github.com/perfspewd/perfspewd/internal/profile/bundle"
)

// The indexes of the two sides.
const (
	base = iota
	next
)

// Input is one side's bundle and its profile.
type Input struct {
	Bundle  *bundle.Bundle
	Profile *profile.Profile
}

// Options say how to compare.
type Options struct {
	Threshold float64 // In percent.
	// Absolute takes the machine to have been equally fast in all runs.
	Absolute bool
	// Runs chooses among the base's runs and the new ones. Nil stands for all.
	Runs [2][]int
}

// A Verdict is the answer for a job, or for one of its measures.
type Verdict string

// The verdicts.
const (
	Slower    Verdict = "slower"    // By more than the threshold.
	Undecided Verdict = "undecided" // Over the threshold, with too few runs to tell it from the machine.
	Same      Verdict = "same"      // Within the threshold, or within the noise of enough runs.
	Faster    Verdict = "faster"
)

// Result is a comparison. Amounts are for one run, and growths in percent.
type Result struct {
	Version   int     `json:"perfspewd_diff"`
	Verdict   Verdict `json:"verdict"`
	Threshold float64 `json:"threshold_percent"`
	Runs      [2]int  `json:"runs"`
	Event     string  `json:"event"`
	Unit      string  `json:"unit"`

	CPU Measure `json:"cpu"`
	// Wall is nil for a job that did not run to its end. Waiting is the part of it
	// in which nothing of the job ran; its growth is in percent of Wall.
	Wall    *Measure `json:"wall,omitempty"`
	Waiting *Measure `json:"waiting,omitempty"`

	// Shared is the growth that most functions have in common. If Discounted, the
	// functions' new amounts are without it.
	Shared     float64 `json:"shared_percent"`
	Discounted bool    `json:"shared_discounted"`

	Grown  []Change `json:"grown"` // The culprit first.
	Shrunk []Change `json:"shrunk"`
	Notes  []string `json:"notes"`

	comparison *comparison
}

// Fails reports whether a gate should stop the change.
func (r *Result) Fails() bool { return r.Verdict == Slower || r.Verdict == Undecided }

// A Pair is two sides whose functions are matched.
type Pair struct {
	sides       [2]*side
	functions   []function
	event, unit string
	notes       []string
}

// Match pairs the functions and lines of two sides.
func Match(old, changed Input) (*Pair, error) {
	a, b := old.Profile, changed.Profile
	if a.Unit != b.Unit || a.Unit != profile.Nanoseconds && a.Event != b.Event {
		return nil, fmt.Errorf("the profiles count different events, %q and %q; record both with the same --perf-arg",
			a.Event, b.Event)
	}
	p := &Pair{event: a.Event, unit: a.Unit}
	judges := [2]*profile.Judge{profile.NewJudge(a), profile.NewJudge(b)}
	ids := p.matchFunctions(judges)
	sites, userOnly := &sites{ids: map[site]int32{}, byText: true}, a.UserOnly != b.UserOnly
	for _, in := range []Input{old, changed} {
		sites.byText = sites.byText && in.Bundle.Version > 0 && !in.Bundle.NoSources // A pprof file has no version.
	}
	for i, in := range []Input{old, changed} {
		p.sides[i] = newSide(in.Bundle, judges[i], ids[i], sites, userOnly)
		p.notes = append(p.notes, p.sides[i].notes([]string{"base", "new"}[i])...)
	}
	p.sides[base].findEdits(p.sides[next])
	p.sides[next].findEdits(p.sides[base])
	if userOnly {
		p.notes = append(p.notes, "Only one side could sample the kernel, so the functions are compared without it.")
	}
	if p.both(func(s *side) bool { return s.timed }) || p.both(func(s *side) bool { return len(s.traces) > 0 }) {
		return p, nil
	}
	return nil, errors.New("a profile has no samples, so nothing can be compared; record a longer run")
}

func (p *Pair) both(holds func(*side) bool) bool { return holds(p.sides[base]) && holds(p.sides[next]) }

// Compare judges the job and its functions.
func (p *Pair) Compare(o Options) *Result {
	c := newComparison(p, o.Runs)
	r := &Result{Version: 1, Threshold: o.Threshold, Event: p.event, Unit: p.unit, comparison: c,
		Runs: [2]int{len(c.runs[base]), len(c.runs[next])}, Notes: append([]string{}, p.notes...)}
	r.judgeJob(c)

	drift := c.findSpeeds()
	r.Shared, r.Discounted = 100*(drift-1), !o.Absolute
	if r.Discounted {
		r.Grown = c.blame(base, next)
	}
	// If no function stands out from the others, the job's growth is in many.
	if o.Absolute || len(r.Grown) == 0 && r.CPU.fails() {
		c.setSpeeds(nil)
		r.Grown, r.Discounted = c.blame(base, next), false
	}
	r.Shrunk = c.blame(next, base)
	r.judgeFunctions(c, o.Absolute)

	verdicts := []Verdict{r.CPU.Verdict}
	if r.Wall != nil {
		verdicts = append(verdicts, r.Wall.Verdict)
	}
	switch {
	case slices.Contains(verdicts, Slower), r.Culprit() != nil:
		r.Verdict = Slower
	case slices.Contains(verdicts, Undecided):
		r.Verdict = Undecided
	case slices.Contains(verdicts, Faster):
		r.Verdict = Faster
	default:
		r.Verdict = Same
	}
	return r
}

func (r *Result) judgeJob(c *comparison) {
	cpu := func(run run) float64 { return run.sampled }
	if c.unit == profile.Nanoseconds && c.both(func(s *side) bool { return s.counted }) {
		cpu = func(run run) float64 { return run.cpu }
	}
	r.CPU = measure(c.values(cpu), 0, r.Threshold)
	if !c.both(func(s *side) bool { return s.timed }) {
		return
	}
	wall := measure(c.values(func(run run) float64 { return run.wall }), 0, r.Threshold)
	r.Wall = &wall
	if c.both(func(s *side) bool { return s.sliced }) {
		// It varies far less than the wall time, and so can vouch for that.
		waiting := measure(c.values(func(run run) float64 { return run.waiting }), wall.Base, r.Threshold)
		if r.Waiting = &waiting; waiting.Verdict == Slower && wall.Growth > r.Threshold/2 {
			wall.Verdict = Slower
		}
	}
}

// judgeFunctions marks those that fail the gate by themselves.
func (r *Result) judgeFunctions(c *comparison, absolute bool) {
	if !r.Discounted && !absolute || r.CPU.Verdict == Faster {
		return // What most functions share is the job's to answer for.
	}
	for i := range r.Grown {
		g := &r.Grown[i]
		// Work that only moved to another function has not made the job slower.
		added := c.netGrowth(g.id == compilerRow) > max(c.least, g.Explains/2)
		// The machine's speed can excuse a growth, but never makes one.
		g.Fails = added && min(g.New, g.measuredNew) > g.Base*(1+r.Threshold/100)
	}
}

// Culprit returns the first function that fails the gate, or nil.
func (r *Result) Culprit() *Change {
	if i := slices.IndexFunc(r.Grown, func(c Change) bool { return c.Fails }); i >= 0 {
		return &r.Grown[i]
	}
	return nil
}
