package inject

import (
	"cmp"
	"slices"

	"github.com/perfspewd/perfspewd/internal/addrspace"
	"github.com/perfspewd/perfspewd/internal/objfile/elfobj"
	"github.com/perfspewd/perfspewd/perfmap"
)

const (
	// maxGap is the largest hole between two functions of an object that is
	// laid out like memory, and maxExtent the most that it spans.
	maxGap    = 64 << 20
	maxExtent = 1 << 30
)

// An object is one ELF file, with functions of one process.
type object struct {
	elfobj.Object
	elfobj.Layout
	process   *addrspace.Process
	functions []*function // as in Object.Functions
	path      string      // as the recording calls it

	// perf finds unwind tables in the process's memory, at their distance from
	// the object's lowest mapping. So these two ranges are mapped as well.
	anchor, tables addrspace.Span
}

// pack puts functions into one object, end to end.
func pack(functions []*function) *object {
	o := &object{process: functions[0].Owner.Process, functions: functions}
	next := uint64(elfobj.TextStart)
	for _, f := range functions {
		f.object, f.offset = o, next+(f.Start-next)%16 // aligned as in memory
		next = f.offset + min(f.End-f.Start, maxExtent)
	}
	return o
}

// An addressPlan lays objects out like memory, as perf's unwinders need. It
// serves a space and those forked from it, which map each other's objects.
type addressPlan struct {
	files perfmap.Ranges[struct{}] // mappings that perf reads as it unwinds
	code  perfmap.Ranges[struct{}] // reached functions, anchors and tables
}

func reserve(r *perfmap.Ranges[struct{}], s addrspace.Span) {
	r.Set(perfmap.Range[struct{}]{Start: s.Start, End: s.End})
}

// overlap returns the first range of r that s overlaps.
func overlap(r *perfmap.Ranges[struct{}], s addrspace.Span) (addrspace.Span, bool) {
	for hit := range r.Overlapping(s.Start, s.End) {
		return addrspace.Span{Start: hit.Start, End: hit.End}, true
	}
	return addrspace.Span{}, false
}

// spread puts functions into as few objects as keep their distances. A process
// needs another one where it reuses an address, or has code far apart.
func (p *addressPlan) spread(functions []*function) (objects []*object) {
	slices.SortStableFunc(functions, func(a, b *function) int { return cmp.Compare(a.Start, b.Start) })
	var open []*object // by the end of their last function
	end := func(o *object) uint64 { return o.functions[len(o.functions)-1].End }
	for _, f := range functions {
		for len(open) > 0 && end(open[0]) <= f.Start && !p.joins(open[0], f) {
			open = open[1:]
		}
		if len(open) > 0 && end(open[0]) <= f.Start {
			f.object, open = open[0], open[1:]
		} else {
			f.object = &object{process: f.Owner.Process, anchor: p.anchorBelow(f.Start)}
			objects = append(objects, f.object)
		}
		f.object.functions, f.offset = append(f.object.functions, f), f.Start-f.object.anchor.Start
		at, _ := slices.BinarySearchFunc(open, f.End, func(o *object, at uint64) int { return cmp.Or(cmp.Compare(end(o), at), -1) })
		open = slices.Insert(open, at, f.object)
	}
	return objects
}

// joins reports whether f can follow o's functions. libdw takes an object to be
// one range, so no library may lie within it.
func (p *addressPlan) joins(o *object, f *function) bool {
	gap := addrspace.Span{Start: o.functions[len(o.functions)-1].End, End: f.Start}
	file, crosses := overlap(&p.files, gap)
	within := file.Start <= gap.Start && file.End >= gap.End
	return gap.End-gap.Start <= maxGap && f.End-o.anchor.Start <= maxExtent && (!crosses || within)
}

// anchorBelow reserves the byte that an object starts at in memory.
func (p *addressPlan) anchorBelow(addr uint64) addrspace.Span {
	const align = 8 // keeps instructions and tables aligned in the object
	at := (addr - elfobj.TextStart) &^ (align - 1)
	for at < addr {
		taken, ok := overlap(&p.code, addrspace.Span{Start: at, End: at + align})
		if !ok {
			break
		}
		at = (taken.Start - align) &^ (align - 1)
	}
	p.take(addrspace.Span{Start: at, End: at + align})
	return addrspace.Span{Start: at, End: at + 1}
}

// take reserves a range, as one with those that it touches, so that a search
// for room passes them in one step.
func (p *addressPlan) take(s addrspace.Span) {
	if below, ok := p.code.Find(s.Start - 1); ok {
		s.Start = below.Start
	}
	if above, ok := p.code.Find(s.End); ok {
		s.End = above.End
	}
	reserve(&p.code, s)
}

// placeTables finds room for an object's unwind tables after its functions.
func (p *addressPlan) placeTables(o *object) {
	size := o.UnwindSize()
	if size == 0 {
		return
	}
	const word = 8 // perf reads whole aligned words
	size = (size + 2*word) &^ (word - 1)
	for at := o.anchor.Start + o.End(); at-o.anchor.Start < 2*maxExtent-size; {
		start := at + (o.anchor.Start-at)%word
		room := addrspace.Span{Start: start, End: start + size}
		taken, ok := overlap(&p.code, room)
		if !ok {
			taken, ok = overlap(&p.files, room)
		}
		if !ok {
			p.take(addrspace.Span{Start: at, End: room.End})
			o.tables, o.UnwindAddr = room, start-o.anchor.Start
			return
		}
		at = taken.End
	}
	for _, f := range o.Functions {
		f.Unwind = nil // no room: perf falls back to frame pointers
	}
}
