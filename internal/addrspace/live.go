package addrspace

import (
	"fmt"
	"io"
	"os"

	"github.com/perfspewd/perfspewd/internal/addrspace/unwind"
	"github.com/perfspewd/perfspewd/internal/wire"
	"github.com/perfspewd/perfspewd/perfmap"
)

// A present is a space as it is at the newest record, where a Recording knows
// all its past. An Unwinder has one for each space with samples.
type present struct {
	*Space
	parent *present
	// memory is nil unless the process is there to be read.
	memory *os.File

	regions perfmap.Ranges[*region]
	applied int // how many of the space's mappings are in regions
	recent  [4]perfmap.Range[*region]
	oldest  int

	// newWalker is that of the runtime that the process has loaded, if it has one.
	newWalker func(*unwind.Process) unwind.Walker
	runtime   *region
	walker    unwind.Walker
	feed      Feed
	dumps     []*growingDump
}

// A region is an executable mapping, with its binary once that is needed.
type region struct {
	*Mapping
	binary *Binary
	opened bool
}

func (u *Unwinder) present(s *Space) *present {
	p := u.presents[s]
	if p == nil {
		p = &present{Space: s}
		if s.Parent != nil {
			p.parent = u.present(s.Parent)
			p.newWalker, p.runtime = p.parent.newWalker, p.parent.runtime
		}
		if u.Live && s == s.spaceAt(Never) {
			p.memory, _ = os.Open(fmt.Sprintf("/proc/%d/mem", s.PID)) // It may have exited.
		}
		u.presents[s] = p
	}
	for ; p.applied < len(s.Mappings); p.applied++ {
		u.addRegion(p, s.Mappings[p.applied])
	}
	return p
}

func (u *Unwinder) addRegion(p *present, m *Mapping) {
	r := &region{Mapping: m}
	p.regions.Set(perfmap.Range[*region]{Start: m.Start, End: m.End, Value: r})
	clear(p.recent[:])
	if _, isDump := DumpPID(m.Path); isDump {
		p.dumps = append(p.dumps, u.follow(m))
	} else if m.Exec && !m.Fileless && p.newWalker == nil && u.NewWalker != nil {
		p.newWalker, p.runtime = u.NewWalker(m.Path), r
	}
}

// find returns the executable mapping at an address, or nil.
func (p *present) find(addr uint64) *region {
	for i := range p.recent {
		if r := &p.recent[i]; addr-r.Start < r.End-r.Start {
			return r.Value
		}
	}
	r, ok := p.regions.Find(addr)
	if !ok && p.parent != nil {
		if inherited := p.parent.find(addr); inherited != nil && inherited.Time <= p.Start {
			return inherited
		}
	}
	if !ok || !r.Value.Exec {
		return nil
	}
	p.recent[p.oldest], p.oldest = r, (p.oldest+1)%len(p.recent)
	return r.Value
}

func (p *present) isCode(addr uint64) bool { return p.find(addr) != nil }

func (p *present) close() {
	if p.memory != nil {
		p.memory.Close()
		p.memory = nil
	}
	if p.feed != nil {
		p.feed.Close()
		p.feed = nil
	}
	for _, d := range p.dumps {
		d.close()
	}
}

func (u *Unwinder) binary(p *present, r *region) *Binary {
	if !r.opened && !r.Fileless {
		root := ""
		if _, err := os.Stat(RootOf(p.PID)); u.Live && err == nil {
			root = RootOf(p.PID)
		}
		r.binary, r.opened = u.Binaries.Of(r.Mapping, root), true
	}
	return r.binary
}

// walkerOf returns the walker of a space's runtime, or nil.
func (u *Unwinder) walkerOf(p *present) unwind.Walker {
	if p.walker != nil || p.newWalker == nil {
		return p.walker
	}
	var memory io.ReaderAt = p.memory // A nil file fails each read.
	binary := u.binary(p, p.runtime)
	p.walker = p.newWalker(&unwind.Process{
		PID: int(p.PID), Memory: memory,
		Symbol: func(name string) (uint64, bool) { return binary.symbolIn(p.runtime.Mapping, name) },
		Announce: func(f *wire.Function) {
			if feed := u.feedOf(p); feed != nil {
				_ = feed.Load(f) // The daemon counts what it cannot write.
			}
		},
		NameAt: func(addr, time uint64) string {
			for _, d := range p.dumps {
				if name, own := d.ownName(u, addr, time); own {
					return name
				}
			}
			if feed := u.feedOf(p); feed != nil {
				return feed.NameAt(addr, time)
			}
			return ""
		},
		NameThread: func(tid uint32, name string) { u.ThreadNames[Thread{p.PID, tid}] = name },
	})
	return p.walker
}

// feedOf returns nil once the process is gone.
func (u *Unwinder) feedOf(p *present) Feed {
	if p.feed == nil && p.memory != nil && u.Feed != nil {
		if feed, err := u.Feed(int(p.PID)); err == nil {
			p.feed = feed
		}
	}
	return p.feed
}

// symbolIn returns a symbol's address in the process that has the binary's code at m.
func (b *Binary) symbolIn(m *Mapping, name string) (uint64, bool) {
	if b == nil {
		return 0, false
	}
	// A mapping starts and ends at a page, which may hold other segments too.
	middle := (m.End - m.Start) / 2
	linked, mapped := b.file.Address(m.Offset + middle)
	symbol, found := b.file.Lookup(name)
	return symbol.Start + m.Start + middle - linked, mapped && found
}
