package addrspace

import (
	"fmt"
	"time"

	"github.com/perfspewd/perfspewd/jitdump"
)

const (
	second = uint64(time.Second)
	hour   = uint64(time.Hour)
)

// setClock puts a dump's stamps on the recording's clock, and reports whether
// the dump can be used.
func (r *Recording) setClock(d *Dump) bool {
	if len(d.Loads) == 0 {
		return true
	}
	if !r.File.Timed() {
		return r.RefuseUntimed()
	}
	if d.Header.Flags&jitdump.FlagArchTimestamp != 0 && r.fromCycles(d) {
		return true
	}
	if !r.File.Monotonic() {
		return r.refuseClock("the recording was made without -k mono, so its times cannot be compared with those in "+d.Path, "-k mono")
	}
	if d.Side == nil && d.Marker != nil {
		r.rebase(d)
	}
	return true
}

func (r *Recording) refuseClock(cause, flags string) bool {
	if r.Refusal == nil {
		r.Refusal = &Problem{Kind: "wrong-clock", Path: r.Input, Loses: true, Cause: cause, Cure: r.recordAgain(flags)}
		r.report(*r.Refusal)
	}
	return false
}

// RefuseUntimed is for a recording such as `perf record --per-thread` makes.
func (r *Recording) RefuseUntimed() bool {
	return r.refuseClock("the recording has no timestamps", "-k mono -T")
}

// fromCycles converts the stamps of a dump that claims to count CPU cycles,
// unless they fit the recording better as they are.
func (r *Recording) fromCycles(d *Dump) bool {
	reference := r.lastTime
	if d.Marker != nil && d.Marker.Time != 0 {
		reference = d.Marker.Time
	}
	first := d.Loads[0].Time
	if r.cycles != nil && (!r.File.Monotonic() || distance(r.cycles.Time(first), reference) < distance(first, reference)) {
		for i := range d.Loads {
			d.Loads[i].Time = r.cycles.Time(d.Loads[i].Time)
		}
		return true
	}
	if r.File.Monotonic() {
		p := Problem{Kind: "cycle-flag", Path: d.Path, Offset: 32, Loses: true,
			Cause: "its header claims CPU timestamps, but the records hold nanoseconds, and are read as such",
			Cure:  "have the JIT clear JITDUMP_FLAGS_ARCH_TIMESTAMP"}
		if first > r.lastTime+second {
			p.Cause = "its header claims CPU timestamps, and the recording has no way to convert them"
			p.Cure = "have the JIT use CLOCK_MONOTONIC (unset JITDUMP_USE_ARCH_TIMESTAMP)"
		}
		r.report(p)
	}
	return false
}

func distance(a, b uint64) uint64 { return max(a, b) - min(a, b) }

// rebase mends a dump whose stamps all lie outside its process's life, as those
// from a time namespace or the wall clock do. A JIT maps its dump as it starts
// to write it, which ties the two clocks together.
func (r *Recording) rebase(d *Dump) {
	first, last := uint64(Never), uint64(0)
	for i := range d.Loads {
		first, last = min(first, d.Loads[i].Time), max(last, d.Loads[i].Time)
	}
	opened := first
	if d.Header.Timestamp <= first && first-d.Header.Timestamp < hour {
		opened = d.Header.Timestamp
	}
	born, mapped := d.Marker.Space.Start, d.Marker.Time
	// Stamps of 0 or 1 mean "from the start", and need no mending.
	if last >= born && first <= r.lastTime || last <= 1 || distance(opened, mapped) < second {
		return
	}
	p := Problem{Kind: "foreign-clock", Path: d.Path, Offset: d.Loads[0].Offset, Loses: true,
		Cause: "all its timestamps come after the recording's end, so it names nothing",
		Cure:  "have the JIT stamp records with the host's CLOCK_MONOTONIC, not the wall clock or a time namespace's"}
	if mapped != 0 {
		p.Cause = fmt.Sprintf("its timestamps are %v off the recording's clock, and were corrected",
			time.Duration(min(distance(opened, mapped), 1<<62)).Round(time.Second))
		for i := range d.Loads {
			d.Loads[i].Time += mapped - opened
		}
	}
	r.report(p)
}

// writtenSince reports whether a file may have been written during a space's
// life, rather than by an earlier process with the same pid.
func (r *Recording) writtenSince(f found, s *Space) bool {
	born, known := r.File.WallTime(s.Start)
	return s.Start == 0 || !known || f.modified.Add(time.Second).After(born)
}
