package inject

import (
	"cmp"
	"maps"
	"slices"
	"sort"

	"github.com/perfspewd/perfspewd/internal/addrspace"
	"github.com/perfspewd/perfspewd/internal/perfdata"
)

type addition struct {
	perfdata.Mapping
	time uint64
}

// additions returns the mappings that give a space its functions.
func (g *Usage) additions(s *addrspace.Space) (added []addition) {
	uses := slices.SortedFunc(maps.Values(g.uses[s]), compareUses)
	lives := map[*object]*addrspace.Cell{}
	var unwound []*object
	for _, u := range uses {
		m := perfdata.Mapping{PID: s.PID, Start: u.Start, Size: u.End - u.Start, Exec: true, Path: addrspace.UnnamedPath}
		if f := u.function; f != nil {
			o := f.object
			m.Offset, m.Path, m.BuildID = f.offset+u.Start-f.Start, o.path, o.BuildID
			if o.UnwindAddr != 0 {
				if lives[o] == nil {
					lives[o], unwound = &addrspace.Cell{From: u.Time}, append(unwound, o)
				}
				lives[o].Until = max(lives[o].Until, u.last)
			}
		}
		added = append(added, addition{m, u.Time})
	}
	for _, o := range unwound {
		added = keepMapped(added, s, o, o.anchor, 0, lives[o])
		added = keepMapped(added, s, o, o.tables, o.UnwindOffset, lives[o])
	}
	return added
}

// compareUses puts what must end up on top last. A blank is never wider than
// what it hides, so only a load at the same instant goes over it.
func compareUses(a, b *use) int {
	if a.Time != b.Time {
		return cmp.Compare(a.Time, b.Time)
	}
	if a.function != nil && b.function != nil {
		return cmp.Or(compareFunctions(a.function, b.function), cmp.Compare(a.Start, b.Start))
	}
	since := func(u *use) (time uint64, named int) {
		if u.function == nil {
			return u.blank.Time, 0
		}
		return u.function.Time, 1
	}
	aTime, aNamed := since(a)
	bTime, bNamed := since(b)
	return cmp.Or(cmp.Compare(aTime, bTime), cmp.Compare(aNamed, bNamed), cmp.Compare(a.Start, b.Start))
}

// keepMapped maps a part of an object that is not code, and maps it again after
// each mapping that erases some of it while it is needed.
func keepMapped(added []addition, s *addrspace.Space, o *object, where addrspace.Span, offset uint64, life *addrspace.Cell) []addition {
	m := perfdata.Mapping{PID: s.PID, Start: where.Start, Size: where.End - where.Start, Offset: offset, Path: o.path, BuildID: o.BuildID}
	added = append(added, addition{m, life.From})
	first := sort.Search(len(s.Mappings), func(i int) bool { return s.Mappings[i].Time >= life.From })
	for _, later := range s.Mappings[first:] {
		if later.Time >= life.Until {
			break
		}
		if later.Start < where.End && where.Start < later.End {
			added = append(added, addition{m, later.Time + 1})
		}
	}
	return added
}

// edits puts each new mapping into the first round that reaches its time.
// Anywhere else perf would sort it wrongly, and without rounds it would have to
// hold the whole recording in memory.
func (g *Usage) edits() (edits []perfdata.Edit) {
	var added []addition
	for s := range g.Spaces {
		added = append(added, g.additions(s)...)
	}
	slices.SortStableFunc(added, func(a, b addition) int { return cmp.Compare(a.time, b.time) })
	for _, r := range g.Rounds {
		edit := perfdata.Edit{Offset: r.End}
		for ; len(added) > 0 && added[0].time <= r.LastTime; added = added[1:] {
			edit.Insert = g.File.AppendMapping(edit.Insert, added[0].Mapping, added[0].time)
		}
		if edit.Insert != nil {
			edits = append(edits, edit)
		}
	}
	if g.Traced {
		for _, m := range g.erasers() {
			edits = append(edits, perfdata.Edit{Offset: m.RecordOffset, Remove: int64(m.RecordSize)})
		}
		slices.SortStableFunc(edits, func(a, b perfdata.Edit) int { return cmp.Compare(a.Offset, b.Offset) })
	}
	return edits
}
