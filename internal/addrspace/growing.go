package addrspace

import (
	"debug/elf"
	"os"
	"path/filepath"
	"sort"
	"time"

	"github.com/perfspewd/perfspewd/internal/dumpfile"
	"github.com/perfspewd/perfspewd/internal/objfile/ehframe"
	"github.com/perfspewd/perfspewd/internal/wire"
	"github.com/perfspewd/perfspewd/perfmap"
)

// writeDelay is how long after its load a function is in the daemon's dump.
const writeDelay = uint64(10 * time.Millisecond)

// A growingDump is a dump that its JIT is still writing. Following it gives the
// unwinder the rules of generated code, and leaves little to index at the end.
type growingDump struct {
	marker *Mapping
	found                  // zero until it has been found
	index  *dumpfile.Index // nil until it has a header
	whole  uint64          // the time up to which the index has all loads

	// ruled holds the loads with unwind rules, and later ones that cover them.
	ruled perfmap.Ranges[*ruledCode]
	next  int // the first load that has not been considered for it
}

type ruledCode struct {
	load int
	fdes []ehframe.FDE
	read bool
}

func (u *Unwinder) follow(marker *Mapping) *growingDump {
	if f, ok := stat(marker.Path); ok && u.growing[f.id] != nil {
		return u.growing[f.id]
	}
	return &growingDump{marker: marker}
}

// reopen looks for a dump where it was mapped, and where a hook may have moved it.
// What is wrong with it is reported at the end.
func (u *Unwinder) reopen(d *growingDump) {
	d.close()
	*d = growingDump{marker: d.marker, whole: d.whole}
	f, ok := stat(d.marker.Path)
	if !ok && u.MovedTo != "" {
		folders, _ := os.ReadDir(u.MovedTo)
		for i := 0; i < len(folders) && !ok; i++ {
			if f.Path = filepath.Join(u.MovedTo, folders[i].Name(), filepath.Base(d.marker.Path)); f.begun() > d.marker.Time {
				f, ok = stat(f.Path)
			}
		}
	}
	if ok {
		d.found, u.growing[f.id] = f, d
		d.index, _ = dumpfile.OpenSince(f.Path, u.began)
	}
}

// OpenDump is Options.OpenDump for a recording that has passed through u. It
// leaves out code that was gone when the recording began.
func (u *Unwinder) OpenDump(path string) (*dumpfile.Index, error) {
	f, _ := stat(path)
	if d := u.growing[f.id]; d != nil && d.index != nil && d.Path == path {
		defer d.close()
		if d.index.Update() == nil {
			return d.index, nil
		}
	}
	return dumpfile.OpenSince(path, u.began)
}

// catchUp considers the loads up to a time.
func (d *growingDump) catchUp(u *Unwinder, time uint64) {
	if time > d.whole {
		d.whole = max(time, wire.Now()-writeDelay)
		if d.index == nil || d.index.Update() != nil {
			u.reopen(d)
		}
	}
	for ; d.index != nil && d.next < len(d.index.Loads) && d.index.Loads[d.next].Time <= time; d.next++ {
		l := &d.index.Loads[d.next]
		if u.Loaded != nil {
			u.Loaded(d.index, l)
		}
		r := perfmap.Range[*ruledCode]{Start: l.Addr, End: l.Addr + uint64(l.Size)}
		if l.HasUnwindRules() {
			r.Value = &ruledCode{load: d.next}
		}
		if r.Value != nil || d.ruled.Len() > 0 {
			d.ruled.Set(r)
		}
	}
}

func (d *growingDump) rule(machine elf.Machine, addr uint64) (found rule) {
	r, _ := d.ruled.Find(addr)
	code := r.Value
	if code == nil {
		return found
	}
	l := &d.index.Loads[code.load]
	if !code.read {
		f, _ := d.index.Function(l) // Without rules, the frame pointer is tried.
		code.fdes, code.read = f.Unwind, true
	}
	offset := addr - l.Addr
	i := sort.Search(len(code.fdes), func(i int) bool { return code.fdes[i].Start > offset }) - 1
	if i >= 0 && offset-code.fdes[i].Start < code.fdes[i].Size {
		found.Rule, found.known = code.fdes[i].Rule(machine, offset-code.fdes[i].Start)
	}
	return found
}

// ownName looks an address up, unless the dump is a daemon's, which answers faster.
func (d *growingDump) ownName(u *Unwinder, addr, time uint64) (name string, own bool) {
	if d.catchUp(u, time); d.index == nil || d.index.Side != nil {
		return "", false
	}
	for i := d.next - 1; i >= 0; i-- {
		if l := &d.index.Loads[i]; addr-l.Addr < uint64(l.Size) {
			name, _ = d.index.Name(l.Place) // Unreadable is as good as unnamed.
			break
		}
	}
	return name, name != ""
}

func (d *growingDump) close() {
	if d.index != nil {
		d.index.Close()
	}
}

// generatedRule looks in the dumps of a space, and of those that it was forked from.
func (u *Unwinder) generatedRule(p *present, addr, time uint64) rule {
	for ; p != nil; p = p.parent {
		for _, d := range p.dumps {
			d.catchUp(u, time)
			if found := d.rule(u.machine, addr); found.known {
				return found
			}
		}
	}
	return rule{}
}
