package diff

import (
	"cmp"
	"math"
	"slices"

	"github.com/aclements/go-moremath/stats"
)

const (
	// leastShare is the part of the job that a function's change must amount to.
	leastShare = 0.02
	// significance is the standard errors that it must exceed. It is high, as a job has many functions.
	significance = 4.5

	// Until runs show otherwise, a function's time is taken to vary by this much
	// beyond sampling: a JIT compiles it sooner or later, and inlines it or not.
	// That counts as much as priorRuns more runs.
	priorSpread, priorRuns = 0.04, 2
	// The compiler and the collector work beside the job, for as long as the scheduler lets them.
	backgroundSpread = 0.15
	// The samples of a function come in bursts, so they vary more than independent ones.
	burstiness = 2
)

// A comparison is some runs of each side of a Pair.
type comparison struct {
	*Pair
	runs   [2][]int
	traces [2][]trace // Of those runs. A trace's run is its place in runs.
	// speeds says how slow the machine was in each run, against the base's mean.
	speeds [2][]float64
	self   table   // By function, with its helpers.
	least  float64 // leastShare of the base.
}

func newComparison(p *Pair, runs [2][]int) *comparison {
	c := &comparison{Pair: p, runs: runs}
	for i, s := range p.sides {
		if runs[i] == nil {
			for run := range s.runs {
				c.runs[i] = append(c.runs[i], run)
			}
		}
		places := slices.Repeat([]int{-1}, len(s.runs))
		for place, run := range c.runs[i] {
			places[run] = place
		}
		c.traces[i] = make([]trace, 0, len(s.traces))
		for _, t := range s.traces {
			if t.run = places[t.run]; t.run >= 0 {
				c.traces[i] = append(c.traces[i], t)
			}
		}
	}
	c.least = leastShare * stats.Mean(c.values(func(r run) float64 { return r.sampled })[base])
	c.self = c.sum(func(t *trace, _ int) int32 { return t.leaf.function })
	c.setSpeeds(nil)
	return c
}

// amounts has a value for each run of each side.
type amounts [2][]float64

func (c *comparison) values(of func(run) float64) (values amounts) {
	for side, runs := range c.runs {
		for _, run := range runs {
			values[side] = append(values[side], of(c.sides[side].runs[run]))
		}
	}
	return values
}

// A table has amounts for each function.
type table struct {
	runs   [2]int
	values [2][]float64
}

func (c *comparison) newTable() (t table) {
	for side, runs := range c.runs {
		t.runs[side], t.values[side] = len(runs), make([]float64, len(runs)*len(c.functions))
	}
	return t
}

func (t *table) add(side int, function int32, trace *trace) {
	t.values[side][int(function)*t.runs[side]+trace.run] += trace.value
}

func (t *table) of(function int32) (a amounts) {
	for side, n := range t.runs {
		a[side] = t.values[side][int(function)*n:][:n]
	}
	return a
}

// sum gives each trace to the function that owner returns, unless that is negative.
func (c *comparison) sum(owner func(t *trace, side int) int32) table {
	sums := c.newTable()
	for side, traces := range c.traces {
		for i := range traces {
			if function := owner(&traces[i], side); function >= 0 {
				sums.add(side, function, &traces[i])
			}
		}
	}
	return sums
}

// totals returns each function's time with all that it calls.
func (c *comparison) totals() table {
	totals, counted := c.newTable(), make([]*trace, len(c.functions))
	for side, traces := range c.traces {
		for i := range traces {
			for _, call := range c.sides[side].calls(&traces[i]) {
				if t := &traces[i]; counted[call.function] != t { // Once, however deep it recurses.
					counted[call.function] = t
					totals.add(side, call.function, t)
				}
			}
		}
	}
	return totals
}

// weight is what a trace adds to its side's mean run, on a machine of the base's speed.
func (c *comparison) weight(side int, t *trace) float64 {
	return t.value / c.speeds[side][t.run] / float64(len(c.runs[side]))
}

// estimate returns a side's mean on a machine of the base's speed, and the variance of that mean.
func (c *comparison) estimate(t *table, function int32, side int) (mean, variance float64) {
	var sum, squared float64
	for run, value := range t.of(function)[side] {
		value /= c.speeds[side][run]
		sum, squared = sum+value, squared+value*value
	}
	n, spread := float64(t.runs[side]), priorSpread
	if function == compilerRow || function == collectorRow {
		spread = backgroundSpread
	}
	mean = sum / n
	prior := burstiness*c.sides[side].period*mean + spread*spread*mean*mean
	return mean, (priorRuns*prior + squared - sum*mean) / (priorRuns + n - 1) / n
}

// growth returns how much a function grew from one side to the other, or 0 if that is little or may be noise.
func (c *comparison) growth(t *table, function int32, from, to int) float64 {
	was, wasVariance := c.estimate(t, function, from)
	is, isVariance := c.estimate(t, function, to)
	if is-was < max(c.least, significance*math.Sqrt(wasVariance+isVariance)) {
		return 0
	}
	return is - was
}

// netGrowth is the growth of all functions together. The compiler's work varies too much to count by default.
func (c *comparison) netGrowth(withCompiler bool) (net float64) {
	for function := range int32(len(c.functions)) {
		if function != compilerRow || withCompiler {
			was, _ := c.estimate(&c.self, function, base)
			is, _ := c.estimate(&c.self, function, next)
			net += is - was
		}
	}
	return net
}

// findSpeeds reads the machine's speed in each run from the functions that
// changed as most did. It returns the new side's against the base's.
func (c *comparison) findSpeeds() float64 {
	witnesses := c.typicalFunctions()
	if c.setSpeeds(witnesses) {
		// What runs under a culprit has grown too, if each function by too little to stand out.
		blamed := c.assign(base, next)
		under := c.sum(func(t *trace, side int) int32 {
			if owner := blamed.owner(t, side); owner >= 0 && c.growth(&blamed.own, owner, base, next) > 0 {
				return t.leaf.function
			}
			return -1
		})
		c.setSpeeds(slices.DeleteFunc(witnesses, func(f int32) bool {
			return stats.Mean(under.of(f)[next]) > stats.Mean(c.self.of(f)[next])/10
		}))
	}
	return stats.Mean(c.speeds[next])
}

// typicalFunctions returns those whose own time changed by about the median factor.
func (c *comparison) typicalFunctions() (typical []int32) {
	const leastSamples, tolerance = 20, 0.1
	type vote struct{ factor, weight float64 }
	var votes []vote
	var weight float64
	period := max(c.sides[base].period, c.sides[next].period)
	fewest := float64(min(len(c.runs[base]), len(c.runs[next])))
	means := func(f int32) (was, is float64) { return stats.Mean(c.self.of(f)[base]), stats.Mean(c.self.of(f)[next]) }
	for f := int32(runtimeRow); int(f) < len(c.functions); f++ {
		if was, is := means(f); min(was, is) > 0 && (was+is)*fewest >= 2*leastSamples*period {
			// By its root, so that one large function does not outvote many small ones.
			votes = append(votes, vote{is / was, math.Sqrt(min(was, is))})
			weight += math.Sqrt(min(was, is))
		}
	}
	if len(votes) < 3 {
		return nil
	}
	slices.SortFunc(votes, func(a, b vote) int { return cmp.Compare(a.factor, b.factor) })
	for weight /= 2; weight > votes[0].weight; votes = votes[1:] {
		weight -= votes[0].weight
	}
	for f := int32(runtimeRow); int(f) < len(c.functions); f++ {
		was, is := means(f)
		was *= votes[0].factor
		if math.Abs(is-was) <= 3*math.Sqrt((was+is)*period/fewest)+tolerance*was {
			typical = append(typical, f)
		}
	}
	return typical
}

// setSpeeds takes the speeds from the witnesses' time, unless they are too small
// a part of the job. Nil makes all runs equally fast.
func (c *comparison) setSpeeds(witnesses []int32) bool {
	const leastWitnessed = 0.2
	var sums amounts
	for side, runs := range c.runs {
		sums[side] = make([]float64, len(runs))
		if witnesses == nil {
			c.speeds[side] = slices.Repeat([]float64{1}, len(runs))
		}
		for _, f := range witnesses {
			for run, value := range c.self.of(f)[side] {
				sums[side][run] += value
			}
		}
	}
	usual := stats.Mean(sums[base])
	if usual < leastWitnessed*c.least/leastShare || min(slices.Min(sums[base]), slices.Min(sums[next])) == 0 {
		return false
	}
	for side := range sums {
		for run, sum := range sums[side] {
			c.speeds[side][run] = sum / usual
		}
	}
	return true
}
