package inject

import (
	"cmp"
	"slices"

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
	process   *process
	functions []*function // as in Object.Functions
	path      string      // as the recording calls it

	// perf finds unwind tables in the process's memory, at their distance from
	// the object's lowest mapping. So these two ranges are mapped as well.
	anchor, tables span
}

// pack puts functions into one object, end to end.
func pack(functions []*function) *object {
	o := &object{process: functions[0].owner.process, functions: functions}
	next := uint64(elfobj.TextStart)
	for _, f := range functions {
		f.object, f.offset = o, next+(f.start-next)%16 // aligned as in memory
		next = f.offset + min(f.end-f.start, maxExtent)
	}
	return o
}

// An addressPlan lays objects out like memory, as perf's unwinders need. It
// serves a space and those forked from it, which map each other's objects.
type addressPlan struct {
	files perfmap.Ranges[struct{}] // mappings that perf reads as it unwinds
	code  perfmap.Ranges[struct{}] // reached functions, anchors and tables
}

func reserve(r *perfmap.Ranges[struct{}], s span) {
	r.Set(perfmap.Range[struct{}]{Start: s.start, End: s.end})
}

// overlap returns the first range of r that s overlaps.
func overlap(r *perfmap.Ranges[struct{}], s span) (span, bool) {
	for hit := range r.Overlapping(s.start, s.end) {
		return span{start: hit.Start, end: hit.End}, true
	}
	return span{}, false
}

// spread puts functions into as few objects as keep their distances. A process
// needs another one where it reuses an address, or has code far apart.
func (p *addressPlan) spread(functions []*function) (objects []*object) {
	slices.SortStableFunc(functions, func(a, b *function) int { return cmp.Compare(a.start, b.start) })
	var open []*object // by the end of their last function
	end := func(o *object) uint64 { return o.functions[len(o.functions)-1].end }
	for _, f := range functions {
		for len(open) > 0 && end(open[0]) <= f.start && !p.joins(open[0], f) {
			open = open[1:]
		}
		if len(open) > 0 && end(open[0]) <= f.start {
			f.object, open = open[0], open[1:]
		} else {
			f.object = &object{process: f.owner.process, anchor: p.anchorBelow(f.start)}
			objects = append(objects, f.object)
		}
		f.object.functions, f.offset = append(f.object.functions, f), f.start-f.object.anchor.start
		at, _ := slices.BinarySearchFunc(open, f.end, func(o *object, at uint64) int { return cmp.Or(cmp.Compare(end(o), at), -1) })
		open = slices.Insert(open, at, f.object)
	}
	return objects
}

// joins reports whether f can follow o's functions. libdw takes an object to be
// one range, so no library may lie within it.
func (p *addressPlan) joins(o *object, f *function) bool {
	gap := span{start: o.functions[len(o.functions)-1].end, end: f.start}
	file, crosses := overlap(&p.files, gap)
	within := file.start <= gap.start && file.end >= gap.end
	return gap.end-gap.start <= maxGap && f.end-o.anchor.start <= maxExtent && (!crosses || within)
}

// anchorBelow reserves the byte that an object starts at in memory.
func (p *addressPlan) anchorBelow(addr uint64) span {
	const align = 8 // keeps instructions and tables aligned in the object
	at := (addr - elfobj.TextStart) &^ (align - 1)
	for at < addr {
		taken, ok := overlap(&p.code, span{start: at, end: at + align})
		if !ok {
			break
		}
		at = (taken.start - align) &^ (align - 1)
	}
	p.take(span{start: at, end: at + align})
	return span{start: at, end: at + 1}
}

// take reserves a range, as one with those that it touches, so that a search
// for room passes them in one step.
func (p *addressPlan) take(s span) {
	if below, ok := p.code.Find(s.start - 1); ok {
		s.start = below.Start
	}
	if above, ok := p.code.Find(s.end); ok {
		s.end = above.End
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
	for at := o.anchor.start + o.End(); at-o.anchor.start < 2*maxExtent-size; {
		start := at + (o.anchor.start-at)%word
		room := span{start: start, end: start + size}
		taken, ok := overlap(&p.code, room)
		if !ok {
			taken, ok = overlap(&p.files, room)
		}
		if !ok {
			p.take(span{start: at, end: room.end})
			o.tables, o.UnwindAddr = room, start-o.anchor.start
			return
		}
		at = taken.end
	}
	for _, f := range o.Functions {
		f.Unwind = nil // no room: perf falls back to frame pointers
	}
}
