package daemon

import (
	"fmt"
	"path/filepath"

	"github.com/perfspewd/perfspewd/debuginfo"
	"github.com/perfspewd/perfspewd/internal/dumpfile"
	"github.com/perfspewd/perfspewd/internal/text"
)

func newLocation(name string, start, size uint64, stack []debuginfo.Location) *Location {
	l := &Location{Name: name, Start: text.Address(start), Size: size, Stack: []Position{}}
	for _, frame := range stack {
		l.Stack = append(l.Stack, Position(frame))
	}
	return l
}

// LookupStored describes the last function that a process had at an address,
// from its dumps under dir. It returns nil if there are none.
func LookupStored(dir string, pid int, addr text.Address) (*Location, error) {
	var newest *dumpfile.Index
	for path := range dumpfile.Under(dir) {
		if filepath.Base(path) != dumpfile.DumpName(pid) {
			continue
		}
		x, err := dumpfile.Open(path)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		if newest == nil || x.Header.Timestamp > newest.Header.Timestamp { // A pid is used again.
			newest = x
		}
	}
	if newest == nil {
		return nil, nil
	}
	defer newest.Close()
	var last *dumpfile.Load
	for i := range newest.Loads {
		if l := &newest.Loads[i]; uint64(addr)-l.Addr < uint64(l.Size) && (last == nil || l.Time >= last.Time) {
			last = l
		}
	}
	if last == nil {
		return nil, fmt.Errorf("process %d never had a function at %s", pid, addr)
	}
	f, err := newest.Function(last)
	return newLocation(text.Line(f.Name), last.Addr, uint64(last.Size), f.Lines.Lookup(uint32(uint64(addr)-last.Addr))), err
}
