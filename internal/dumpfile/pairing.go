package dumpfile

import (
	"fmt"

	"github.com/perfspewd/perfspewd/jitdump"
)

// pairing gives each load its line table and unwind data. Tables go by address,
// as some writers put them all before the loads, or each after its load.
type pairing struct {
	x        *Index
	last     table            // the newest table, until it is taken
	waiting  map[uint64]table // older ones, by address
	unwind   int64
	fresh    bool           // no load has followed that unwind record
	byIndex  map[uint64]int // filled only when a move needs it
	indexed  int
	evidence evidence
}

// A table is a debug record's place, and the address of its first entry.
type table struct {
	offset       int64
	addr, first  uint64
	followedLoad bool
}

func (p *pairing) add(r *jitdump.Outline, offset int64) {
	switch r.Type {
	case jitdump.TypeDebugInfo:
		if r.Size > 0 {
			p.setAside()
			p.last = table{offset: offset, addr: r.Addr, first: r.FirstEntry}
		}
	case jitdump.TypeUnwind:
		if p.fresh, p.unwind = r.Size > 0, 0; p.fresh {
			p.unwind = offset
		}
	case jitdump.TypeLoad:
		p.addLoad(r, offset)
	case jitdump.TypeMove:
		p.addMove(r, offset)
	}
}

func (p *pairing) setAside() {
	if p.last.offset == 0 {
		return
	}
	if p.waiting == nil {
		p.waiting = map[uint64]table{}
	}
	p.waiting[p.last.addr], p.last = p.last, table{}
}

func (p *pairing) addLoad(r *jitdump.Outline, offset int64) {
	l := Load{Time: r.Timestamp, Until: Forever, Addr: r.Addr, Size: uint32(r.Size), PID: r.PID,
		Offset: offset, index: r.Index, unwindOffset: p.unwind, ownsUnwind: p.fresh}
	p.fresh = false

	t := p.last
	if t.offset != 0 && (t.addr == l.Addr || p.misaddressed(t, &l)) {
		p.last = table{}
	} else {
		t, p.last.followedLoad = p.waiting[l.Addr], true
	}
	delete(p.waiting, l.Addr)
	p.give(&l, t)
	if l.Addr+uint64(l.Size) > l.Addr {
		p.x.Loads = append(p.x.Loads, l)
	}
}

// misaddressed reports whether t is l's, although it names another address.
// perf ignores that field, so a writer can get away with it.
func (p *pairing) misaddressed(t table, l *Load) bool {
	n := len(p.x.Loads)
	afterItsLoad := n > 0 && p.x.Loads[n-1].Addr == t.addr
	return !t.followedLoad && !afterItsLoad && t.first-l.Addr < uint64(l.Size) && p.waiting[l.Addr].offset == 0
}

func (p *pairing) give(l *Load, t table) {
	if l.DebugOffset = t.offset; t.offset != 0 {
		p.evidence.add(int64(t.first - l.Addr))
	}
}

func (p *pairing) addMove(r *jitdump.Outline, offset int64) {
	if p.byIndex == nil {
		p.byIndex = map[uint64]int{}
	}
	for ; p.indexed < len(p.x.Loads); p.indexed++ {
		p.byIndex[p.x.Loads[p.indexed].index] = p.indexed
	}
	i, ok := p.byIndex[r.Index]
	if !ok || r.Addr+uint64(p.x.Loads[i].Size) < r.Addr {
		p.x.malformed(fmt.Errorf("%w at offset %d: it moves function %d, which was not loaded", jitdump.ErrMalformed, offset, r.Index))
		return
	}
	l := p.x.Loads[i]
	l.Time, l.Addr, l.moved = r.Timestamp, r.Addr, true
	p.x.Loads = append(p.x.Loads, l)
}

// finish places the tables that came after their loads. Where such an address
// was reused, each table went to the load after its own.
func (p *pairing) finish() {
	if p.setAside(); len(p.waiting) == 0 {
		return
	}
	loadsAt := map[uint64][]*Load{}
	for i := range p.x.Loads {
		if l := &p.x.Loads[i]; p.waiting[l.Addr].offset > l.Offset {
			loadsAt[l.Addr] = append(loadsAt[l.Addr], l)
		}
	}
	for addr, loads := range loadsAt {
		if loads[0].DebugOffset != 0 {
			continue // tables come first here, and this one's load was cut off
		}
		for i, l := range loads[1:] {
			loads[i].DebugOffset = l.DebugOffset
		}
		p.give(loads[len(loads)-1], p.waiting[addr])
	}
}
