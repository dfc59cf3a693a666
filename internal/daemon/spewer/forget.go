package spewer

import (
	"cmp"
	"errors"
	"maps"
	"slices"

	"github.com/perfspewd/perfspewd/internal/daemon/safefile"
	"github.com/perfspewd/perfspewd/internal/dumpfile/sidefile"
	"github.com/perfspewd/perfspewd/internal/wire"
	"github.com/perfspewd/perfspewd/perfmap"
)

const (
	// remembered is how many of the latest unloaded functions stay in memory and in the map, at least.
	remembered = 1 << 14
	// minSweep is how many functions end between two sweeps, at least.
	minSweep = 1 << 13
)

// sweep makes the costs follow the live code. Once as many functions have ended as
// lived at the last sweep, it writes a checkpoint, and forgets code that is long gone.
func (o *Output) sweep() {
	t := &o.symbols
	if t.ended < max(minSweep, t.lived) {
		return
	}
	live := make([]sidefile.Live, 0, t.lived)
	ends := make([]uint64, 0, max(t.Len()-t.lived, 0))
	for r := range t.All() {
		if s := r.Value; s.unloaded != 0 {
			ends = append(ends, s.unloaded)
		} else if s.dumpAt != 0 {
			live = append(live, sidefile.Live{Start: s.dumpAt, Inline: s.sideAt})
		}
		if (len(live)+len(ends))%4096 == 0 {
			o.spewer.progress()
		}
	}
	t.ended, t.lived = 0, t.Len()-len(ends)
	_ = o.checkpoint(live) // without it, readers start at an earlier one
	if len(ends) >= remembered+max(remembered, t.lived) {
		slices.Sort(ends)
		o.forget(ends[len(ends)-remembered-1], len(ends)-remembered)
	}
}

func (o *Output) checkpoint(live []sidefile.Live) error {
	if o.latestAt == 0 { // a side file of version 1 has no place to point to it
		return nil
	}
	slices.SortFunc(live, func(a, b sidefile.Live) int { return cmp.Compare(a.Start, b.Start) })
	h := &o.history
	data := sidefile.Checkpoint{Previous: o.latest.Checkpoint, Horizon: o.symbols.horizon, DumpEnd: o.dump.size,
		Functions: h.functions, Lost: o.recorded, Streams: h.streams, Files: h.files,
		LastIndexes: slices.Sorted(maps.Values(h.last)), Loads: slices.Compact(live)}.Append(nil)
	if len(data) > wire.MaxFrame {
		return errors.New("too many live functions for a checkpoint")
	}
	if err := o.account.checkRoom(int64(len(data))); err != nil {
		return err
	}
	at := o.side.size
	if err := o.writeAll([]write{{file: &o.side, data: data}}); err != nil {
		return err
	}
	o.latest.Checkpoint = at
	return o.writeLatest()
}

// writeLatest overwrites a record, and so works on a full disk.
func (p *pair) writeLatest() error {
	if p.latestAt == 0 {
		return nil
	}
	return safefile.WriteAt(p.side.handle, p.latest.Append(nil), p.latestAt)
}

// forget drops up to count ranges of functions that were unloaded by a time.
func (o *Output) forget(until uint64, count int) {
	gone := make([]perfmap.Range[*symbol], 0, count)
	for _, tie := range []bool{false, true} { // many can have one time
		for r := range o.symbols.All() {
			if end := r.Value.unloaded; len(gone) < count && end != 0 && end <= until && (end == until) == tie {
				gone = append(gone, r)
			}
		}
	}
	for _, r := range gone {
		o.symbols.remove(r)
		if o.perfMap != nil && r.Value.listed {
			o.perfMap.Retire(r.Value.entry())
		}
	}
	o.countMemory()
	if o.perfMap != nil {
		o.perfMap.FallBehind()
		o.settle(false) // at once, or a new line could overlap a forgotten one
	}
}
