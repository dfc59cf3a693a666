package addrspace

import (
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/perfspewd/perfspewd/internal/dumpfile"
	"github.com/perfspewd/perfspewd/perfmap"
)

// A perfMap is read only when a sample needs a name that the dumps lack.
type perfMap struct {
	found
	read      bool
	names     []string
	lines     timeline // all at time zero, so the later line wins
	functions map[int]*Function
}

func (r *Recording) findMaps(l listing) {
	for _, p := range r.processes {
		if f, ok := findMap(p.PID, l); ok {
			shared := &perfMap{found: f, functions: map[int]*Function{}}
			for _, s := range p.Spaces {
				if s.staleMap = !r.writtenSince(f, s); !s.staleMap {
					s.perfMap = shared
				}
			}
			if p.firstSpace().perfMap != nil {
				p.Map = f.Path
			}
		}
		for _, f := range l.maps[p.PID] {
			if f.begun() != 0 {
				s := p.spaceAt(f.begun())
				s.perfMap, s.staleMap = &perfMap{found: f, functions: map[int]*Function{}}, false
			}
		}
	}
}

// findInMap looks in the map of a space's process, then in those of the
// processes that it was forked from.
func (r *Recording) findInMap(s *Space, addr uint64, c *Cell) *Function {
	for ; s != nil; s = s.Parent {
		m := s.perfMap
		if m == nil {
			continue
		}
		r.readMap(m)
		if i, _ := m.lines.find(addr, 0, c); i >= 0 {
			return m.function(s, i)
		}
	}
	return nil
}

func (m *perfMap) function(s *Space, i int) *Function {
	f := m.functions[i]
	if f == nil {
		f = &Function{Span: m.lines.spans[i], Owner: s, Order: i, body: dumpfile.Function{Name: m.names[i]}}
		m.functions[i] = f
	}
	return f
}

func (r *Recording) readMap(m *perfMap) {
	if m.read {
		return
	}
	m.read = true
	spans, skipped, err := m.parse()
	m.lines = newTimeline(spans)
	if err != nil {
		r.report(Problem{Kind: "unreadable-map", Path: m.Path, InFile: true,
			Cause: fmt.Sprintf("using %d names, and skipping %d lines (%v)", len(spans), skipped, Cause(err))})
	}
}

// parse reads what it can, and returns the first error.
func (m *perfMap) parse() (spans []Span, skipped int, first error) {
	file, err := os.Open(m.Path)
	if err != nil {
		return nil, 0, err
	}
	defer file.Close()
	for r := perfmap.NewReader(file); ; {
		e, err := r.Next()
		switch {
		case err == nil:
			// As in perf, a line of no size names its own address.
			if end := e.Start + max(e.Size, 1); end > e.Start {
				spans, m.names = append(spans, Span{Start: e.Start, End: end}), append(m.names, e.Name)
			}
		case errors.Is(err, perfmap.ErrMalformed):
			if skipped++; first == nil {
				first = err
			}
		case errors.Is(err, io.EOF):
			return spans, skipped, first
		default:
			return spans, skipped, err
		}
	}
}
