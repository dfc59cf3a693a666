package diff

import (
	"cmp"
	"maps"
	"slices"

	"github.com/aclements/go-moremath/stats"

	"github.com/perfspewd/perfspewd/internal/profile"
)

// A Change is a function whose time changed beyond noise.
type Change struct {
	Function string `json:"function"`
	File     string `json:"file,omitempty"`
	// Line is the one that changed most, on the slower side. It is 0 if none stands out.
	Line int `json:"line,omitempty"`
	// Base and New are with all that it calls.
	Base float64 `json:"base"`
	New  float64 `json:"new"`
	// Explains is the part of the difference that no function further down the
	// stack explains, and JobPercent the same against the whole base.
	Explains   float64 `json:"explains"`
	JobPercent float64 `json:"job_percent"`
	Where      []Part  `json:"where"` // That time goes to these, largest first.
	Fails      bool    `json:"fails"`

	id          int32
	measuredNew float64 // New, whatever the machine's speed.
}

// A Part is a callee or a helper, or the function's own code.
type Part struct {
	Name    string  `json:"name"`
	Percent float64 `json:"percent"`
}

// ownCode is the name of the Part that is no call.
const ownCode = "[own code]"

// Place is a short form of the file and line.
func (c *Change) Place() string { return profile.Identity{Origin: c.File, Line: c.Line}.Place() }

// An assignment gives each trace to the deepest function on its stack that grew.
type assignment struct {
	*comparison
	grown    []bool
	newCalls map[edge]bool
	total    table
	own      table
}

// An edge is a call from a line of one function to another.
type edge struct{ caller, site, callee int32 }

// The sites that stand for several lines.
const anyLine, editedLines = -1, -2

// edge returns false for a line that both sides have: its call is not new, however seldom it was sampled.
func (c *comparison) edge(side int, caller, callee call) (edge, bool) {
	if line := c.sides[side].lines[caller.line]; line.read {
		return edge{caller.function, line.site, callee.function}, line.edited
	}
	return edge{caller.function, anyLine, callee.function}, true
}

func (c *comparison) assign(from, to int) *assignment {
	a := &assignment{comparison: c, grown: make([]bool, len(c.functions)), total: c.totals()}
	for f := range a.grown {
		a.grown[f] = c.growth(&a.total, int32(f), from, to) > 0
	}
	a.findNewCalls(from, to)
	a.own = c.sum(a.owner)
	return a
}

// findNewCalls finds where a function has more time only because another began to call it.
func (a *assignment) findNewCalls(from, to int) {
	times := a.callTimes(from)
	a.newCalls = map[edge]bool{}
	for e, time := range times[to] {
		before, _ := a.estimate(&a.total, e.callee, from)
		// A function that had next to no time answers for itself, unless it is another party's.
		called := a.functions[e.callee]
		if time < a.least || before < a.least/4 && (called.own || called.party == a.functions[e.caller].party) {
			continue
		}
		// A call that was only reworded, or moved, carries the callee's old time.
		if e.site == anyLine {
			a.newCalls[e] = times[from][e] == 0 && time < 1.5*a.growth(&a.total, e.callee, from, to)
		} else {
			a.newCalls[e] = times[from][edge{e.caller, editedLines, e.callee}] < time/4
		}
	}
}

// callTimes returns the time under each call that may be new. The side from has them by anyLine and editedLines.
func (a *assignment) callTimes(from int) (times [2]map[edge]float64) {
	for side, traces := range a.traces {
		times[side] = map[edge]float64{}
		counted := map[edge]*trace{} // Once for each trace, however deep it recurses.
		for i := range traces {
			t := &traces[i]
			add := func(e edge) {
				if counted[e] != t && e.caller != e.callee {
					times[side][e], counted[e] = times[side][e]+a.weight(side, t), t
				}
			}
			calls := a.sides[side].calls(t)
			for k, callee := range calls[:len(calls)-1] {
				e, mayBeNew := a.edge(side, calls[k+1], callee)
				edited := mayBeNew && e.site != anyLine
				switch {
				case side != from && (edited || mayBeNew && a.grown[e.callee]):
					add(e)
				case side == from && edited:
					add(edge{e.caller, editedLines, e.callee})
				}
				if side == from && a.grown[e.callee] {
					add(edge{e.caller, anyLine, e.callee})
				}
			}
		}
	}
	return times
}

// depth returns the place among a trace's calls of the function that answers for it, or -1.
func (a *assignment) depth(calls []call, side int) int {
	for k := len(calls) - 1; k > 0 && len(a.newCalls) > 0; k-- {
		if e, ok := a.edge(side, calls[k], calls[k-1]); ok && (e.site != anyLine || a.grown[e.callee]) &&
			a.newCalls[e] {
			return k
		}
	}
	return slices.IndexFunc(calls, func(c call) bool { return a.grown[c.function] })
}

func (a *assignment) owner(t *trace, side int) int32 {
	calls := a.sides[side].calls(t)
	if k := a.depth(calls, side); k >= 0 {
		return calls[k].function
	}
	return -1
}

// blame returns the functions that explain a growth from one side to the other, the likeliest cause first.
func (c *comparison) blame(from, to int) []Change {
	a, changes := c.assign(from, to), []Change{}
	for f, function := range c.functions {
		explains := c.growth(&a.own, int32(f), from, to)
		if explains == 0 {
			continue
		}
		total := a.total.of(int32(f))
		change := Change{Function: function.Label(), File: function.Origin, Explains: explains,
			JobPercent: 100 * explains * leastShare / cmp.Or(c.least,
				explains), id: int32(f), measuredNew: stats.Mean(total[next])}
		change.Base, _ = c.estimate(&a.total, change.id, base)
		change.New, _ = c.estimate(&a.total, change.id, next)
		changes = append(changes, change)
	}
	a.describe(changes, to)
	// The compiler and the collector work for a function, which is the better answer even if it is smaller.
	rank := func(c Change) float64 {
		if c.id <= runtimeRow {
			return c.Explains / 4
		}
		return c.Explains
	}
	slices.SortStableFunc(changes, func(a, b Change) int { return cmp.Compare(rank(b), rank(a)) })
	return changes
}

// describe finds the line of each change, and where its time goes.
func (a *assignment) describe(changes []Change, to int) {
	type detail struct {
		parts map[string]float64
		sites map[int32]float64
		lines map[line]float64 // Of the slower side.
	}
	details := make([]*detail, len(a.functions))
	for _, c := range changes {
		details[c.id] = &detail{map[string]float64{}, map[int32]float64{}, map[line]float64{}}
	}
	for side, traces := range a.traces {
		for i := range traces {
			t := &traces[i]
			calls := a.sides[side].calls(t)
			k := a.depth(calls, side)
			if k < 0 || details[calls[k].function] == nil {
				continue
			}
			d, weight, at := details[calls[k].function], a.weight(side, t), a.sides[side].lines[calls[k].line]
			if side != to {
				weight = -weight
			} else if at.number > 0 {
				d.lines[at] += weight
			}
			d.sites[at.site] += weight
			if k > 0 {
				d.parts[a.functions[calls[k-1].function].Label()] += weight
			} else {
				d.parts[cmp.Or(t.helper, ownCode)] += weight
			}
		}
	}
	for i := range changes {
		c, d := &changes[i], details[changes[i].id]
		c.Where = largestParts(d.parts)
		if at, ok := grownLine(d.lines, d.sites, c.Explains); ok {
			c.File, c.Line = at.file, at.number
		}
	}
}

func largestParts(growths map[string]float64) []Part {
	const most, leastPercent = 3, 10
	var all float64
	for _, growth := range growths {
		all += max(0, growth)
	}
	parts := []Part{}
	for _, name := range slices.Sorted(maps.Keys(growths)) {
		if percent := 100 * growths[name] / all; percent >= leastPercent {
			parts = append(parts, Part{name, percent})
		}
	}
	slices.SortStableFunc(parts, func(a, b Part) int { return cmp.Compare(b.Percent, a.Percent) })
	return parts[:min(most, len(parts))]
}

// grownLine returns the line that has a good part of a growth, if there is one.
func grownLine(lines map[line]float64, sites map[int32]float64, growth float64) (best line, ok bool) {
	if len(lines) == 0 {
		return best, false
	}
	best = slices.MaxFunc(slices.Collect(maps.Keys(lines)), func(a, b line) int {
		return cmp.Or(cmp.Compare(sites[a.site], sites[b.site]), cmp.Compare(lines[a], lines[b]), b.number-a.number)
	})
	// Without the source, time that another line lost may only have moved with its line's number.
	moved := !best.read && slices.Min(slices.Collect(maps.Values(sites))) < -growth/4
	return best, sites[best.site] > growth/4 && !moved
}
