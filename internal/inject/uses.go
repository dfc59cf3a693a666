package inject

import (
	"github.com/perfspewd/perfspewd/internal/addrspace"
	"github.com/perfspewd/perfspewd/perfmap"
)

// A Usage is the functions that a recording's samples reach, and the mappings
// that perf needs to find them.
type Usage struct {
	*addrspace.Recording
	uses      map[*addrspace.Space]map[useKey]*use
	functions map[*addrspace.Function]*function
	tallies   map[*addrspace.Process]*Process
	samples   uint64
	problems  []addrspace.Problem // beside the recording's own
}

// A function is one that a sample can reach, and its place in an ELF file.
type function struct {
	*addrspace.Function
	object  *object
	offset  uint64
	sampled uint64 // about when it was last sampled itself, or zero
}

// A use is a mapping to add to the recording, so that a space has a function
// in a range from a time on. With no function, it takes a name away.
type use struct {
	addrspace.Span
	useKey
	last    uint64 // the time of the last sample that needs it
	samples uint64
}

// A mapping erases, for perf, all that it covers. A function has a use for each
// mapping under which it is reached, so it is restored only when it is needed.
type useKey struct {
	function *function
	under    *addrspace.Mapping
	blank    addrspace.Span // the range and time of a use with no function
}

func newUsage(r *addrspace.Recording) *Usage {
	return &Usage{Recording: r, uses: map[*addrspace.Space]map[useKey]*use{},
		functions: map[*addrspace.Function]*function{}, tallies: map[*addrspace.Process]*Process{}}
}

// Reached yields the functions that the samples reach, in no order.
func (g *Usage) Reached(yield func(*addrspace.Function) bool) {
	for f := range g.functions {
		if !yield(f) {
			return
		}
	}
}

func (g *Usage) report(p addrspace.Problem) { g.problems = append(g.problems, p) }

func (g *Usage) tally(p *addrspace.Process) *Process {
	if g.tallies[p] == nil {
		g.tallies[p] = &Process{PID: p.PID, Map: p.Map}
	}
	return g.tallies[p]
}

func (g *Usage) lookUp(pid uint32, addr, time uint64) answer {
	p := g.Find(pid, addr, time)
	a := answer{Cell: p.Cell, pid: pid}
	if p.JIT {
		a.tally = g.tally(p.Space.Process)
	}
	if p.Function != nil {
		a.use = g.useFunction(p.Space, p.Function, p.Mapping)
	} else if p.Outdated {
		where := addrspace.Span{Start: p.Start, End: p.End, Time: p.Since}
		a.use = g.addUse(p.Space, useKey{under: p.Mapping, blank: where}, where)
	}
	return a
}

func (g *Usage) useFunction(s *addrspace.Space, f *addrspace.Function, under *addrspace.Mapping) *use {
	reached := g.functions[f]
	if reached == nil {
		reached = &function{Function: f}
		g.functions[f] = reached
	}
	return g.addUse(s, useKey{function: reached, under: under}, f.Span)
}

func (g *Usage) addUse(s *addrspace.Space, key useKey, where addrspace.Span) *use {
	uses := g.uses[s]
	if known := uses[key]; known != nil {
		return known
	}
	if m := key.under; m != nil && m.Time >= where.Time {
		where = addrspace.Span{Start: max(where.Start, m.Start), End: min(where.End, m.End), Time: m.Time + 1}
	}
	where.Time = max(where.Time, s.Start+1)
	if uses == nil {
		uses = map[useKey]*use{}
		g.uses[s] = uses
	}
	added := &use{Span: where, useKey: key}
	uses[key] = added
	return added
}

// needsMappings reports whether a sample has a name that perf would not find
// by itself, in the map of anonymous memory.
func (g *Usage) needsMappings() bool {
	for _, uses := range g.uses {
		for _, use := range uses {
			if use.samples > 0 && use.mapIgnored() {
				return true
			}
		}
	}
	return false
}

// mapIgnored reports whether u is a line of a map that perf does not look for there.
func (u *use) mapIgnored() bool {
	f := u.function
	return f != nil && f.Load == nil && u.under != nil &&
		(!u.under.Anonymous() || f.MapPath() != perfmap.Path(int(f.Owner.PID)))
}

// useEverything maps each function as it arrives, for a hardware trace. Forks
// pass them on, and erasers says which mappings must not take them away.
func (g *Usage) useEverything() {
	for s := range g.Spaces {
		for _, f := range g.Functions(s) {
			g.useFunction(s, f, nil).last = addrspace.Never
		}
	}
}

// erasers returns the mappings that a hardware trace must do without: to
// restore every function after each of them would take quadratic space.
func (g *Usage) erasers() (erasers []*addrspace.Mapping) {
	for s := range g.Spaces {
		named := false
		for a := s; a != nil; a = a.Parent {
			named = named || len(g.uses[a]) > 0
		}
		for _, m := range s.Mappings {
			if named && m.Fileless && m.Time > 0 {
				erasers = append(erasers, m)
			}
		}
	}
	return erasers
}
