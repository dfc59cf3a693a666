package dumpfile

import (
	"fmt"
	"slices"

	"github.com/perfspewd/perfspewd/jitdump"
)

// pairing gives each load its line table and unwind data. Tables go by address,
// as some writers put them all before the loads, or each after its load.
type pairing struct {
	x        *Index
	last     table            // the newest table, until it is taken
	waiting  map[uint64]table // older ones, by address
	unwind   unwindRecord     // the newest
	evidence evidence

	// What finish has done, which more records can prove wrong.
	changed     map[int]int64 // by position, a load's DebugOffset before
	allEvidence evidence
}

type unwindRecord struct {
	offset   int64
	hasRules bool
	loads    int // that have followed it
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
		p.unwind = unwindRecord{offset: offset, hasRules: r.Size > 0}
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
	u := &p.unwind
	if u.loads++; u.loads == 2 && (!u.hasRules || !p.x.servesSeveral(u.offset)) {
		u.offset, u.hasRules = 0, false
	}
	l := Load{Time: r.Timestamp, Until: Forever, Addr: r.Addr, Size: uint32(r.Size), PID: r.PID, Index: r.Index,
		Place: Place{Offset: offset, UnwindOffset: u.offset}, hasRules: u.hasRules, ownsUnwind: u.loads == 1}

	t := p.last
	if t.offset != 0 && (t.addr == l.Addr || p.misaddressed(t, &l)) {
		p.last = table{}
	} else {
		t, p.last.followedLoad = p.waiting[l.Addr], true
	}
	if len(p.waiting) > 0 {
		delete(p.waiting, l.Addr)
	}
	if l.DebugOffset = t.offset; t.offset != 0 {
		p.evidence.add(int64(t.first - l.Addr))
	}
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

func (p *pairing) addMove(r *jitdump.Outline, offset int64) {
	old := p.x.find(r.Index)
	if old == nil || r.Addr+uint64(old.Size) < r.Addr {
		p.x.malformed(fmt.Errorf("%w at offset %d: it moves function %d, which was not loaded",
			jitdump.ErrMalformed, offset, r.Index))
		return
	}
	l := *old
	l.Time, l.Addr, l.moved, old.Until = r.Timestamp, r.Addr, true, r.Timestamp
	p.x.Loads = append(p.x.Loads, l)
}

// finish places the tables that came after their loads. Where such an address
// was reused, each table went to the load after its own.
func (p *pairing) finish() {
	if p.allEvidence = p.evidence; len(p.waiting) == 0 && p.last.offset == 0 {
		return
	}
	left := func(addr uint64) table {
		if p.last.offset != 0 && p.last.addr == addr {
			return p.last
		}
		return p.waiting[addr]
	}
	all, loadsAt := p.x.Loads, map[uint64][]int{}
	for i := range all {
		if l := &all[i]; left(l.Addr).offset > l.Offset && !l.moved {
			loadsAt[l.Addr] = append(loadsAt[l.Addr], i)
		}
	}
	p.changed = map[int]int64{}
	given := map[int64]int64{} // by load record
	for addr, loads := range loadsAt {
		if all[loads[0]].DebugOffset != 0 {
			continue // tables come first here, and this one's load was cut off
		}
		t := left(addr)
		p.allEvidence.add(int64(t.first - addr))
		for _, i := range slices.Backward(loads) {
			p.changed[i] = all[i].DebugOffset
			all[i].DebugOffset, t.offset = t.offset, all[i].DebugOffset
			given[all[i].Offset] = all[i].DebugOffset
		}
	}
	for i := 0; i < len(all) && len(given) > 0; i++ {
		if offset, ok := given[all[i].Offset]; ok && all[i].moved {
			p.changed[i], all[i].DebugOffset = all[i].DebugOffset, offset
		}
	}
}

// reopen undoes finish.
func (p *pairing) reopen() {
	for i, offset := range p.changed {
		p.x.Loads[i].DebugOffset = offset
	}
	p.changed = nil
}
