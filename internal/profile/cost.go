package profile

import (
	"cmp"
	"slices"
)

// Cost is a number of samples and the sum of their values.
type Cost struct{ Count, Value int64 }

// Add counts a sample.
func (c *Cost) Add(s *Sample) {
	c.Count += s.Count
	c.Value += s.Value
}

// Percent is the share of total, which is 0 in an empty profile.
func (c Cost) Percent(total Cost) float64 {
	if total.Value == 0 {
		return 0
	}
	return 100 * float64(c.Value) / float64(total.Value)
}

// Owner is the location that the sample's own time is charged to: the
// innermost, unless that is an interpreter at work for a trampoline.
func (s *Sample) Owner() *Location {
	for i, l := range s.Stack {
		if l.Tier == trampolineTier {
			return l
		}
		// Without eBPF, Python's JIT code is known only by its caller.
		executor := l.Tier == executorTier || l.Tier == Unnamed && i+1 < len(s.Stack) && s.Stack[i+1].InterpretsPython()
		if l.JIT() && !executor {
			break
		}
	}
	return s.Stack[0]
}

// Totals sums a profile, by whether each sample's owner has a name.
type Totals struct{ All, Named, JIT, NamedJIT Cost }

// Totals sums the samples.
func (p *Profile) Totals() Totals {
	var t Totals
	for i := range p.Samples {
		s := &p.Samples[i]
		owner := s.Owner()
		t.All.Add(s)
		if owner.JIT() {
			t.JIT.Add(s)
		}
		if owner.Symbol != "" {
			t.Named.Add(s)
			if owner.JIT() {
				t.NamedJIT.Add(s)
			}
		}
	}
	return t
}

// TierCost is the time spent in the code of one tier.
type TierCost struct {
	Tier string
	Cost
}

type tierCosts []TierCost

func (t *tierCosts) add(tier string, s *Sample) {
	i := slices.IndexFunc(*t, func(c TierCost) bool { return c.Tier == tier })
	if i < 0 {
		i, *t = len(*t), append(*t, TierCost{Tier: tier})
	}
	(*t)[i].Add(s)
}

func (t tierCosts) sort() {
	slices.SortFunc(t, func(a, b TierCost) int { return cmp.Or(cmp.Compare(b.Value, a.Value), cmp.Compare(a.Tier, b.Tier)) })
}

// Tiers returns the time by tier, largest first.
func (p *Profile) Tiers() []TierCost {
	var tiers tierCosts
	for i := range p.Samples {
		tiers.add(p.Samples[i].Owner().Tier, &p.Samples[i])
	}
	tiers.sort()
	return tiers
}

// FunctionCost is the time in a function itself, and with all that it calls.
type FunctionCost struct {
	*Function
	Self, Total Cost
	Tiers       []TierCost // Self by tier, largest first.
}

// Costs returns the cost of each function, the largest Self first.
func (p *Profile) Costs() []FunctionCost {
	costs := make([]FunctionCost, len(p.Functions))
	counted := make([]*Sample, len(p.Functions)) // Recursion counts once.
	for i := range p.Samples {
		s := &p.Samples[i]
		owner := s.Owner()
		c := &costs[owner.Frames[0].Function.ID]
		c.Self.Add(s)
		(*tierCosts)(&c.Tiers).add(owner.Tier, s)
		for _, l := range s.Stack {
			for _, frame := range l.Frames {
				if id := frame.Function.ID; counted[id] != s {
					counted[id] = s
					costs[id].Total.Add(s)
				}
			}
		}
	}
	for id := range costs {
		costs[id].Function = p.Functions[id]
		tierCosts(costs[id].Tiers).sort()
	}
	costs = slices.DeleteFunc(costs, func(c FunctionCost) bool { return c.Total.Count == 0 })
	slices.SortFunc(costs, func(a, b FunctionCost) int {
		if order := cmp.Or(cmp.Compare(b.Self.Value, a.Self.Value), cmp.Compare(b.Total.Value, a.Total.Value)); order != 0 {
			return order
		}
		return cmp.Compare(a.Name, b.Name)
	})
	return costs
}

// LineCost is the time at one line of a function.
type LineCost struct {
	File        string
	Line        int
	Self, Total Cost
}

// CompareLines orders by file, then by line.
func CompareLines(a, b LineCost) int {
	return cmp.Or(cmp.Compare(a.File, b.File), cmp.Compare(a.Line, b.Line))
}

// Lines returns the sampled lines of each function by its ID, in order.
func (p *Profile) Lines() [][]LineCost {
	type key struct {
		function *Function
		file     string
		line     int
	}
	type tally struct {
		LineCost
		counted *Sample
	}
	tallies := map[key]*tally{}
	byLocation := make([][]*tally, len(p.Locations))
	for _, l := range p.Locations {
		for _, frame := range l.Frames {
			k := key{frame.Function, frame.File, frame.Line}
			if tallies[k] == nil {
				tallies[k] = &tally{LineCost: LineCost{File: frame.File, Line: frame.Line}}
			}
			byLocation[l.ID] = append(byLocation[l.ID], tallies[k])
		}
	}
	for i := range p.Samples {
		s := &p.Samples[i]
		byLocation[s.Owner().ID][0].Self.Add(s)
		for _, l := range s.Stack {
			for _, t := range byLocation[l.ID] {
				if t.counted != s {
					t.counted = s
					t.Total.Add(s)
				}
			}
		}
	}
	lines := make([][]LineCost, len(p.Functions))
	for k, t := range tallies {
		if t.Line > 0 && t.Total.Count > 0 {
			lines[k.function.ID] = append(lines[k.function.ID], t.LineCost)
		}
	}
	for _, costs := range lines {
		slices.SortFunc(costs, CompareLines)
	}
	return lines
}
