package spewer

import (
	"iter"

	"github.com/perfspewd/perfspewd/internal/dumpfile"
	"github.com/perfspewd/perfspewd/perfmap"
)

// A symbol is what stays in memory of a function; the rest is read back from the files.
type symbol struct {
	name              string
	addr, time, index uint64
	unloaded          uint64 // when, or 0 while it lives
	dumpAt, sideAt    int64  // 0 if it is not in that file
	size, length      uint32 // of its code, and about that of its records in the dump
	overhang          uint32 // what perf takes its unwind data to occupy after the code
	detail            uint32 // the size of its lines and IR as they were sent, plus 1; or 0 if that is not known
	listed            bool   // its line may be in the perf map
}

func (s *symbol) entry() perfmap.Entry {
	return perfmap.Entry{Start: s.addr, Size: uint64(s.size), Name: s.name}
}

// symbolOf returns a load from an index, without its name.
func symbolOf(l *dumpfile.Load) symbol {
	return symbol{addr: l.Addr, time: l.Time, index: l.Index, dumpAt: l.Start(), sideAt: l.InlineOffset,
		size: l.Size, length: uint32(l.Offset-l.Start()) + l.Size + recordsSize}
}

func (s *symbol) livesAfter(time uint64) bool { return s.unloaded == 0 || s.unloaded > time }

// symbols gives each address the newest function that was loaded there. An
// unloaded one stays for a while, as earlier samples need it.
type symbols struct {
	perfmap.Ranges[*symbol]
	overlapped []perfmap.Range[*symbol]
	memory     int64 // about what the ranges take, here and in the map
	// The largest overhang, and the latest time of a function that has one.
	maxOverhang, lastOverhang uint64

	horizon      uint64 // the latest time at which a function was unloaded or overwritten
	ended, lived int    // how many ranges have been so since the last sweep, and how many lived at it
}

func (s *symbol) memory() int64 { return 128 + int64(len(s.name)) }

// place adds a function, and returns the ranges that it overlaps until the next call.
func (t *symbols) place(s *symbol) []perfmap.Range[*symbol] {
	r := perfmap.Range[*symbol]{Start: s.addr, End: s.addr + uint64(s.size), Value: s}
	t.overlapped = t.overlapped[:0]
	for old := range t.Overlapping(r.Start, r.End) {
		t.overlapped = append(t.overlapped, old)
	}
	if s.overhang > 0 {
		t.maxOverhang, t.lastOverhang = max(t.maxOverhang, uint64(s.overhang)), max(t.lastOverhang, s.time)
	}
	if !t.Set(r) {
		t.memory += s.memory()
		return nil
	}
	for _, old := range t.overlapped {
		t.memory -= old.Value.memory()
		t.ended, t.horizon = t.ended+1, max(t.horizon, s.time, old.Value.time)
		if old.Value.time > s.time { // it came earlier, but on another connection
			t.Set(old)
		}
	}
	for piece := range t.Overlapping(min(r.Start, t.overlapped[0].Start), max(r.End, t.overlapped[len(t.overlapped)-1].End)) {
		t.memory += piece.Value.memory()
	}
	return t.overlapped
}

func (t *symbols) unload(s *symbol, time uint64) {
	s.unloaded, t.ended, t.horizon = time, t.ended+1, max(t.horizon, time)
}

func (t *symbols) remove(r perfmap.Range[*symbol]) {
	t.Remove(r)
	t.memory -= r.Value.memory()
}

// safeTime returns a load's time, or a later one if perf would otherwise let the
// unwind data of a function just below it erase its name.
func (t *symbols) safeTime(addr, time uint64) uint64 {
	if time < t.lastOverhang {
		for r := range t.Overlapping(addr-min(addr, t.maxOverhang), addr) {
			if s := r.Value; s.addr+uint64(s.size) <= addr && addr < s.addr+uint64(s.size)+uint64(s.overhang) {
				time = max(time, s.time)
			}
		}
	}
	return time
}

// startingAt returns the function whose first byte is at addr, or nil.
func (t *symbols) startingAt(addr uint64) *symbol {
	if r, ok := t.Find(addr); ok && r.Value.addr == addr {
		return r.Value
	}
	return nil
}

// anyLive reports whether a function that still lived at a time has an address from start up to end.
func (t *symbols) anyLive(start, end, time uint64) bool {
	for r := range t.Overlapping(start, end) {
		if r.Value.livesAfter(time) {
			return true
		}
	}
	return false
}

func entryOf(r perfmap.Range[*symbol]) perfmap.Entry {
	return perfmap.Entry{Start: r.Start, Size: r.End - r.Start, Name: r.Value.name}
}

// readBack returns a range's line as it is read from a map.
func readBack(r perfmap.Range[*symbol]) perfmap.Entry {
	e := entryOf(r)
	e.Name = perfmap.ReadBack(e.Name)
	return e
}

// A listing shows the symbols to a perf map. Going through millions takes seconds, so it reports progress.
type listing struct {
	*symbols
	progress func()
}

// Entries implements mapfile.Ranges, and notes that each function is listed.
func (l listing) Entries(start, end uint64) iter.Seq[perfmap.Entry] {
	return func(yield func(perfmap.Entry) bool) {
		n := 0
		for r := range l.Overlapping(start, end) {
			if n++; n%4096 == 0 {
				l.progress()
			}
			r.Value.listed = true
			if !yield(entryOf(r)) {
				return
			}
		}
	}
}

// EntryAt implements mapfile.Ranges.
func (l listing) EntryAt(addr uint64) (perfmap.Entry, bool) {
	l.progress()
	if r, ok := l.Find(addr); ok {
		return entryOf(r), true
	}
	return perfmap.Entry{}, false
}
