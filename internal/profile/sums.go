package profile

import (
	"cmp"
	"slices"

	"github.com/perfspewd/perfspewd/internal/runtimes"
)

// Cost is a number of samples and the sum of their values.
type Cost struct{ Count, Value int64 }

// Cost is what a sample stands for.
func (s Sample) Cost() Cost { return Cost{s.Count, s.Value} }

// Add adds another cost.
func (c *Cost) Add(other Cost) {
	c.Count += other.Count
	c.Value += other.Value
}

// Percent is the share of total, which is 0 in an empty profile.
func (c Cost) Percent(total Cost) float64 {
	if total.Value == 0 {
		return 0
	}
	return 100 * float64(c.Value) / float64(total.Value)
}

// Sums is where the time of some samples went.
type Sums struct {
	All Cost
	// These are by the code that the time is charged to.
	Named, JIT, NamedJIT Cost
	InProgram            Cost // With a function of the program on the stack.
	Whole                Cost // With a stack that is not cut.

	Kinds     [runtimes.NumKinds]Cost
	Tiers     []TierCost     // Largest first.
	Functions []FunctionCost // The largest Self first.
}

// TierCost is the time charged to the code of one tier.
type TierCost struct {
	Tier string
	Cost
}

// HelperCost is the time that a function spent in one helper.
type HelperCost struct {
	*Function
	Cost
}

// FunctionCost is the time of one of a Judge's rows.
type FunctionCost struct {
	*Function
	Kind runtimes.Kind
	// Self is charged to it: its own time and its helpers'. Total is with all that it calls.
	Self, Total Cost
	Tiers       []TierCost   // Self by tier, largest first.
	Helpers     []HelperCost // Their part of Self, largest first.
}

// Sum sums all samples.
func (p *Profile) Sum() *Sums { return NewJudge(p).Sum(p.Samples) }

// Sum sums some of the profile's samples, such as those of one run.
func (j *Judge) Sum(samples []Sample) *Sums {
	sums := &Sums{}
	rows := make([]FunctionCost, len(j.Rows))
	helpers := map[[2]int32]int{} // The index in Helpers, by function and helper.
	for _, s := range samples {
		cost, c := s.Cost(), j.Charge(s)
		sums.add(s, c, j.Leaf(s))
		row := &rows[c.Function.ID]
		row.Self.Add(cost)
		row.Tiers = addTier(row.Tiers, c.Tier(), cost)
		if c.Helper != nil {
			key := [2]int32{int32(c.Function.ID), int32(c.Helper.ID)}
			i, ok := helpers[key]
			if !ok {
				i = len(row.Helpers)
				helpers[key], row.Helpers = i, append(row.Helpers, HelperCost{Function: c.Helper})
			}
			row.Helpers[i].Add(cost)
		}
	}
	totals, inProgram := j.totals(samples)
	sums.InProgram = inProgram
	for id := range rows {
		row := &rows[id]
		row.Function, row.Kind, row.Total = j.Rows[id], j.kinds[id], totals[id].Cost
		if id >= len(j.Functions) {
			row.Total = row.Self
		}
		for _, t := range row.Tiers {
			sums.Tiers = addTier(sums.Tiers, t.Tier, t.Cost)
		}
		sortTiers(row.Tiers)
		slices.SortStableFunc(row.Helpers, func(a, b HelperCost) int { return cmp.Compare(b.Value, a.Value) })
	}
	sortTiers(sums.Tiers)
	sums.Functions = largestFirst(rows)
	return sums
}

func (t *Sums) add(s Sample, c Charge, leaf *Location) {
	cost := s.Cost()
	t.All.Add(cost)
	t.Kinds[c.Kind].Add(cost)
	if !s.Cut {
		t.Whole.Add(cost)
	}
	named := c.Location.Symbol != ""
	// A stripped program's time in the C library or the kernel has their names.
	if named || leaf.Symbol != "" && !c.Location.JIT() {
		t.Named.Add(cost)
	}
	if c.Location.JIT() {
		t.JIT.Add(cost)
		if named {
			t.NamedJIT.Add(cost)
		}
	}
}

func addTier(tiers []TierCost, tier string, cost Cost) []TierCost {
	for i := range tiers {
		if tiers[i].Tier == tier {
			tiers[i].Add(cost)
			return tiers
		}
	}
	return append(tiers, TierCost{tier, cost})
}

func sortTiers(tiers []TierCost) {
	slices.SortFunc(tiers, func(a, b TierCost) int {
		return cmp.Or(cmp.Compare(b.Value, a.Value), cmp.Compare(a.Tier, b.Tier))
	})
}

// largestFirst returns the rows that have samples. It sorts pointers, as the rows are large.
func largestFirst(rows []FunctionCost) []FunctionCost {
	var order []*FunctionCost
	for i := range rows {
		if rows[i].Total.Count > 0 {
			order = append(order, &rows[i])
		}
	}
	slices.SortFunc(order, func(a, b *FunctionCost) int {
		if order := cmp.Or(cmp.Compare(b.Self.Value, a.Self.Value),
			cmp.Compare(b.Total.Value, a.Total.Value)); order != 0 {
			return order
		}
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.ID, b.ID))
	})
	sorted := make([]FunctionCost, len(order))
	for i, row := range order {
		sorted[i] = *row
	}
	return sorted
}

// A tally counts each stack once, however often recursion comes back to it.
type tally struct {
	Cost
	stack int32 // 1 + the last one that it counted.
}

func (t *tally) count(stack int32, cost Cost) {
	if t.stack != stack {
		t.stack = stack
		t.Add(cost)
	}
}

// byStack sums samples by their stack, so that each is walked once.
func (p *Profile) byStack(samples []Sample) []Cost {
	costs := make([]Cost, len(p.Stacks))
	for _, s := range samples {
		costs[s.Stack].Add(s.Cost())
	}
	return costs
}

// totals returns the time under each row, and under any of the program's.
func (j *Judge) totals(samples []Sample) (rows []tally, inProgram Cost) {
	rows = make([]tally, len(j.Rows))
	costs := j.byStack(samples)
	j.tallyStacks(costs, j.frames, rows)
	for id, cost := range costs {
		if cost.Count > 0 && j.hasProgram(j.Stacks[id]) {
			inProgram.Add(cost)
		}
	}
	return rows, inProgram
}

func (j *Judge) hasProgram(stack []LocationID) bool {
	for _, l := range stack {
		for _, f := range j.functionsAt(l) {
			if j.kinds[f] == runtimes.Program {
				return true
			}
		}
	}
	return false
}

// tallyStacks adds each stack's cost to the tallies of its frames. keys has one for each of j.frames.
func (j *Judge) tallyStacks(costs []Cost, keys []int32, tallies []tally) {
	// Most locations have one key. For those, this table spares two lookups.
	only := make([]int32, len(j.Locations))
	for l := range only {
		own := keys[j.starts[l]:j.starts[l+1]]
		if only[l] = own[0]; slices.Max(own) != slices.Min(own) {
			only[l] = -1
		}
	}
	for id, cost := range costs {
		if cost.Count == 0 {
			continue
		}
		stamp := int32(id + 1)
		for _, l := range j.Stacks[id] {
			if key := only[l]; key >= 0 {
				tallies[key].count(stamp, cost)
				continue
			}
			for _, key := range keys[j.starts[l]:j.starts[l+1]] {
				tallies[key].count(stamp, cost)
			}
		}
	}
}
