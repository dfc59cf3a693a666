package addrspace

import (
	"slices"

	"github.com/perfspewd/perfspewd/internal/dumpfile"
)

// A Function is a load of a dump, or a line of a perf map.
type Function struct {
	Span
	Owner *Space
	// Dump and Load are nil for a line of a map.
	Dump *Dump
	Load *dumpfile.Load
	// Order is its place among the lines of the map, or the loads of the space.
	Order int

	body dumpfile.Function
	read bool
}

// MapPath returns the perf map that a function without a dump is from.
func (f *Function) MapPath() string { return f.Owner.perfMap.Path }

// A Place is what lies at an address, and around it as far as its cell.
type Place struct {
	Cell
	// Space is nil for a process that the recording does not describe.
	Space *Space
	// Mapping is nil where the recording has none.
	Mapping *Mapping
	// JIT says that the code was generated. Function is nil if nothing names it.
	JIT      bool
	Function *Function
	// Outdated says that perf would show an older name here from the time Since on:
	// that of freed code, or one from an earlier process's map.
	Outdated bool
	Since    uint64
}

// Find decides what code a process had at an address and a time. It is safe for
// concurrent use.
func (r *Recording) Find(pid uint32, addr, time uint64) Place {
	p := Place{Cell: everywhere}
	process := r.processes[pid]
	if process == nil {
		return p
	}
	s := process.findSpace(time, &p.Cell)
	p.Space, p.Mapping = s, s.findMapping(addr, time, &p.Cell)
	owner, i := s.inherit(func(s *Space) *timeline { return &s.loaded }, addr, time, &p.Cell)
	loaded := i >= 0 && !owner.replaced(&owner.loads[i], p.Mapping, addr, &p.Cell)
	if p.JIT = loaded || p.Mapping.JIT(); !p.JIT {
		return p
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	if !loaded {
		p.Function = r.findInMap(s, addr, &p.Cell)
		p.Outdated = p.Function == nil && s.staleMap
		return p
	}
	switch until := owner.loads[i].Until; {
	case s == owner && time < until:
		p.Until, p.Function = min(p.Until, until), owner.function(i)
	case s != owner && (time < until || until > owner.forkOf(s)):
		p.Function = owner.function(i)
	default:
		p.From, p.Outdated, p.Since = max(p.From, until), true, until
	}
	return p
}

// replaced reports whether m is a file, such as a library, that was mapped
// where a load used to be. perf sees no munmap, and reports an mprotect as a
// mapping, so the sign is that the load lay in something else.
func (s *Space) replaced(l *load, m *Mapping, addr uint64, c *Cell) bool {
	if m == nil || m.Fileless || m.Time <= l.Time || m.Injected() {
		return false
	}
	then := *c
	home := s.findMapping(addr, l.Time, &then)
	if _, next := s.mapped.find(addr, l.Time, &then); home == nil && next >= 0 {
		home = s.Mappings[next] // the pages became executable after the load
	}
	c.Start, c.End = then.Start, then.End
	return home != nil && home.Path != m.Path
}

func (s *Space) function(i int) *Function {
	l := &s.loads[i]
	if l.function == nil {
		l.function = &Function{Span: s.loaded.spans[i], Owner: s, Dump: l.dump, Load: l.Load, Order: i}
	}
	return l.function
}

// Functions returns every function that a space's own dumps and map describe.
func (r *Recording) Functions(s *Space) (functions []*Function) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for i := range s.loads {
		functions = append(functions, s.function(i))
	}
	if m := s.perfMap; m != nil && slices.ContainsFunc(s.Mappings, (*Mapping).JIT) {
		r.readMap(m)
		for i := range m.names {
			functions = append(functions, m.function(s, i))
		}
	}
	return functions
}

// Read returns a function's name, code and lines, which the caller must not
// change. A line of a map has only a name. It is safe for concurrent use.
func (r *Recording) Read(f *Function) (*dumpfile.Function, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if f.Load != nil && !f.read {
		var err error
		if f.body, err = r.from(f.Dump).Function(f.Load); err != nil {
			return nil, err
		}
		if f.read = true; r.Repair != nil {
			r.Repair(f.Owner.PID, f.Dump.Index, f.Load, &f.body)
		}
	}
	return &f.body, nil
}
