package addrspace

import (
	"fmt"
	"path"

	"github.com/perfspewd/perfspewd/internal/dumpfile"
)

// TargetName names what a process had at an address and a time, as the target of
// a call, or returns "". Without binaries, native code is named by its file.
func (r *Recording) TargetName(pid uint32, addr, time uint64, binaries *Binaries) string {
	p := r.Find(pid, addr, time)
	f, m := p.Function, p.Mapping
	if p.Space == nil {
		return ""
	}
	if omitted := p.Space.omitted(addr, time); omitted != nil && (f == nil || f.Load == nil || f.Time < omitted.Time) {
		return plusOffset(omitted.Name, addr-omitted.Addr)
	}
	switch {
	case f != nil:
		return plusOffset(r.symbol(f), addr-f.Start)
	case m == nil || m.Fileless || m.Injected():
		return ""
	}
	offset := addr - m.Start + m.Offset
	if binaries != nil {
		if name, start := binaries.Of(m, "").symbolAt(offset); name != "" {
			return plusOffset(name, offset-start)
		}
	}
	return plusOffset(path.Base(m.Path), offset)
}

func plusOffset(name string, offset uint64) string {
	if offset == 0 || name == "" {
		return name
	}
	return fmt.Sprintf("%s+%#x", name, offset)
}

// symbol reads only a function's name, or returns "".
func (r *Recording) symbol(f *Function) string {
	r.mu.Lock()
	defer r.mu.Unlock()
	if f.Load == nil || f.read {
		return f.body.Name
	}
	name, _ := r.from(f.Dump).Name(f.Load.Place)
	return name
}

// omitted finds a load that a bundle's copy of a dump lists without its code.
func (s *Space) omitted(addr, time uint64) (last *dumpfile.Summary) {
	for ; s != nil && last == nil; s, time = s.Parent, s.Start {
		for _, d := range s.Dumps {
			for i := 0; d.Index != nil && i < len(d.Omitted); i++ {
				l := &d.Omitted[i]
				if addr-l.Addr < uint64(l.Size) && l.Time <= time && time < l.Until && (last == nil || l.Time >= last.Time) {
					last = l
				}
			}
		}
	}
	return last
}
