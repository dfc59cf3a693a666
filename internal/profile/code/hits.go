package code

import (
	"cmp"
	"maps"
	"slices"

	"github.com/perfspewd/perfspewd/internal/addrspace"
	"github.com/perfspewd/perfspewd/internal/perfdata"
	"github.com/perfspewd/perfspewd/internal/profile"
	"github.com/perfspewd/perfspewd/internal/profile/samples"
	"github.com/perfspewd/perfspewd/internal/runtimes"
	"github.com/perfspewd/perfspewd/internal/text"
)

// A Lister lists the compilations that have samples.
type Lister struct {
	// Hottest has them all.
	Hottest []*Hits

	recording *addrspace.Recording
	binaries  *addrspace.Binaries
	read      func(file string) ([]byte, error)
	files     map[string][]string
	graphs    map[string][]byte
	samples   int64
}

// Hits are the samples of one compilation. As in a profile, those of the helpers
// that it calls count for the call.
type Hits struct {
	Symbol  string
	Samples int64

	function *addrspace.Function
	helper   bool
	byOffset map[int]int64
	// exact holds the offsets at which an instruction is known to start.
	exact map[int]bool
	last  uint64 // the time of the last one
}

// maxDepth is how far up a stack a sample's function is looked for.
const maxDepth = 24

func newLister(r *addrspace.Recording, binaries *addrspace.Binaries, read func(string) ([]byte, error)) (*Lister, error) {
	l := &Lister{recording: r, binaries: binaries, read: read, files: map[string][]string{}, graphs: map[string][]byte{}}
	c := counter{Recording: r, hits: map[*addrspace.Function]*Hits{}, seen: map[address]sighting{}}
	err := samples.Each(r.File, func(s *perfdata.Sample) error {
		l.samples++
		return c.add(s)
	})
	l.Hottest = slices.SortedFunc(maps.Values(c.hits), func(a, b *Hits) int {
		return cmp.Or(cmp.Compare(b.Samples, a.Samples), cmp.Compare(a.function.Time, b.function.Time))
	})
	return l, err
}

type counter struct {
	*addrspace.Recording
	hits  map[*addrspace.Function]*Hits
	seen  map[address]sighting
	addrs []uint64
}

type address struct {
	pid  uint32
	addr uint64
}

type sighting struct {
	addrspace.Cell
	hits *Hits // nil outside the code of dumps
}

func (c *counter) add(s *perfdata.Sample) error {
	c.addrs = samples.Instructions(c.addrs[:0], s)
	for depth, addr := range c.addrs[:min(len(c.addrs), maxDepth)] {
		h, err := c.find(address{s.PID, addr}, s.Time)
		if err != nil {
			return err
		}
		if h == nil || h.helper && depth > 0 {
			continue
		}
		offset := int(addr - h.function.Start)
		h.Samples, h.last = h.Samples+1, max(h.last, s.Time)
		if h.byOffset[offset]++; addr == s.IP {
			h.exact[offset] = true
		}
		if !h.helper {
			break
		}
	}
	return nil
}

func (c *counter) find(at address, time uint64) (*Hits, error) {
	if seen := c.seen[at]; seen.Holds(at.addr, time) {
		return seen.hits, nil
	}
	place := c.Find(at.pid, at.addr, time)
	h := c.hits[place.Function]
	if f := place.Function; h == nil && f != nil && f.Load != nil {
		body, err := c.Read(f)
		if err != nil {
			return nil, err
		}
		symbol := text.Line(body.Name)
		h = &Hits{Symbol: symbol, function: f, helper: runtimes.ParseName(symbol).Kind == runtimes.Helper,
			byOffset: map[int]int64{}, exact: map[int]bool{}}
		c.hits[f] = h
	}
	c.seen[at] = sighting{place.Cell, h}
	return h, nil
}

// inlines reports whether a sample fell in an inlined call of a function.
func (l *Lister) inlines(h *Hits, label string) bool {
	body, err := l.recording.Read(h.function)
	if err != nil || len(body.Lines.Frames) == 0 || len(body.Views()) == 0 {
		return false
	}
	source := body.Views()[0]
	for offset := range h.byOffset {
		for _, at := range source.Lookup(uint32(offset)) {
			if at.Function != "" && profile.IdentityOf(runtimes.ParseName(at.Function)).HasLabel(label) {
				return true
			}
		}
	}
	return false
}
