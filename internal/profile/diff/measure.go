package diff

import (
	"cmp"
	"math"
	"slices"

	"github.com/aclements/go-moremath/stats"
)

const (
	// enoughRuns is the number on each side from which a total over the threshold can pass as noise.
	enoughRuns = 5
	// falseAlarms is how often noise may pass for a growth in each of the three measures.
	falseAlarms = 0.0025
	// power is how often a growth of Measure.Detectable is seen.
	power = 0.9
)

// A Measure is an amount of the whole job.
type Measure struct {
	Base   float64 `json:"base"`
	New    float64 `json:"new"`
	Growth float64 `json:"growth_percent"`
	// Detectable is the least growth that the runs' spread lets one see. It is 0 with one run a side.
	Detectable float64      `json:"detectable_percent,omitempty"`
	Verdict    Verdict      `json:"verdict"`
	Runs       [2][]float64 `json:"runs"`
}

func (m *Measure) fails() bool { return m != nil && (m.Verdict == Slower || m.Verdict == Undecided) }

// measure judges a growth in percent of whole, or else of the base.
func measure(runs [2][]float64, whole, threshold float64) Measure {
	a, b := trim(runs[base]), trim(runs[next])
	whole = cmp.Or(whole, a.mean, 1)
	m := Measure{Base: a.mean, New: b.mean, Growth: 100 * (b.mean - a.mean) / whole, Verdict: Same, Runs: runs}

	beyondNoise := false
	if freedom := a.kept + b.kept - 2; freedom > 0 {
		t := stats.InvCDF(stats.TDist{V: freedom})
		noise := 100 * math.Sqrt((a.squares+b.squares)/freedom*(1/a.kept+1/b.kept)) / whole
		m.Detectable = (t(1-falseAlarms) + t(power)) * noise
		beyondNoise = math.Abs(m.Growth) > t(1-falseAlarms)*noise
	}
	// With few runs, it is enough that the sides do not overlap, as two single runs never do.
	fewest := min(len(runs[base]), len(runs[next]))
	apart := slices.Min(runs[next]) > slices.Max(runs[base]) || slices.Max(runs[next]) < slices.Min(runs[base])
	suggestive := fewest == 1 || fewest < enoughRuns && apart
	switch {
	case m.Growth > threshold && beyondNoise:
		m.Verdict = Slower
	case m.Growth > threshold && suggestive:
		m.Verdict = Undecided
	case m.Growth < -threshold && (beyondNoise || suggestive):
		m.Verdict = Faster
	}
	return m
}

// trimmed is a side's runs without the slowest fifth: a busy machine only ever adds time.
type trimmed struct{ kept, mean, squares float64 }

// trim takes the spread as Yuen's test does, with each dropped run set to the slowest that is kept.
func trim(runs []float64) trimmed {
	sorted := slices.Sorted(slices.Values(runs))
	kept := len(sorted) - len(sorted)/enoughRuns
	t := trimmed{kept: float64(kept), mean: stats.Mean(sorted[:kept])}
	for i := kept; i < len(sorted); i++ {
		sorted[i] = sorted[kept-1]
	}
	t.squares = squares(sorted)
	return t
}

// squares sums the squared distances from the mean.
func squares(values []float64) float64 {
	if len(values) < 2 {
		return 0
	}
	return stats.Variance(values) * float64(len(values)-1)
}
