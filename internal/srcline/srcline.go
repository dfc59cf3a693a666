// Package srcline adds lines and inline frames to a profile, from the DWARF in
// the files that its samples fell in.
package srcline

import (
	"cmp"
	"debug/dwarf"
	"debug/elf"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/perfspewd/perfspewd/internal/objfile"
	"github.com/perfspewd/perfspewd/internal/profile"
	"github.com/perfspewd/perfspewd/internal/text"
)

// These bound the memory for DWARF: that of one binary, and how many are read at once.
const (
	maxDebugInfo = 512 << 20
	maxReaders   = 4
)

// site is a sampled instruction and what is known of it so far.
type site struct {
	address  uint64
	location *profile.Location
	position
	calls []call // Outermost first.
}

type position struct {
	file string
	line int
}

// call is an inlined call: the callee, and the place in its caller.
type call struct {
	name string
	position
}

// Resolve fills in the frames of p's locations. Relative objects lie in dir.
// It returns an error for each object whose DWARF it could not use.
func Resolve(p *profile.Profile, dir string) []error {
	var objects []string
	byObject := map[string][]*profile.Location{}
	for _, l := range p.Locations {
		if l.Symbol != "" && l.Tier != profile.Kernel {
			if byObject[l.Object] == nil {
				objects = append(objects, l.Object)
			}
			byObject[l.Object] = append(byObject[l.Object], l)
		}
	}
	sites, errs := make([][]site, len(objects)), make([]error, len(objects))
	var readers errgroup.Group
	readers.SetLimit(maxReaders)
	for i, object := range objects {
		path := object
		if !filepath.IsAbs(path) {
			path = filepath.Join(dir, path)
		}
		readers.Go(func() error {
			sites[i], errs[i] = resolveObject(path, byObject[object])
			return nil
		})
	}
	_ = readers.Wait() // Each has left its error in errs.
	var failures []error
	for i, object := range objects {
		if errs[i] != nil {
			failures = append(failures, fmt.Errorf("no lines for %s: %w", object, errs[i]))
			continue
		}
		for _, s := range sites[i] {
			s.apply(p)
		}
	}
	return failures
}

func (s *site) apply(p *profile.Profile) {
	l, at := s.location, s.position
	l.Frames = l.Frames[:0]
	for _, c := range slices.Backward(s.calls) {
		l.Frames = append(l.Frames, p.Frame(l, c.name, at.file, at.line))
		at = c.position
	}
	l.Frames = append(l.Frames, p.Frame(l, l.Symbol, at.file, at.line))
}

func resolveObject(path string, locations []*profile.Location) ([]site, error) {
	file, err := elf.Open(path)
	if err != nil {
		return nil, nil // Such as [vdso], or a binary that the job deleted.
	}
	defer file.Close()
	info := file.Section(".debug_info")
	if info == nil {
		return nil, nil
	}
	if info.Size > maxDebugInfo {
		return nil, fmt.Errorf("its DWARF is over %d MiB; perf report can still show them", maxDebugInfo>>20)
	}
	data, err := file.DWARF()
	if err != nil {
		return nil, err
	}
	var sites []site
	for _, l := range locations {
		for _, prog := range file.Progs {
			if prog.Type == elf.PT_LOAD && l.Offset-prog.Off < prog.Filesz {
				sites = append(sites, site{address: l.Offset - prog.Off + prog.Vaddr, location: l})
				break
			}
		}
	}
	slices.SortFunc(sites, func(a, b site) int { return cmp.Compare(a.address, b.address) })
	return sites, (&resolver{data: data, sites: sites}).readUnits()
}

// resolver reads DWARF once, front to back, and skips what holds no site.
type resolver struct {
	data  *dwarf.Data
	sites []site
	files []*dwarf.LineFile // Of the current unit.
}

func (r *resolver) between(low, high uint64) []site {
	search := func(address uint64) int {
		i, _ := slices.BinarySearchFunc(r.sites, address, func(s site, a uint64) int { return cmp.Compare(s.address, a) })
		return i
	}
	return r.sites[search(low):search(max(low, high))]
}

// within returns the sites in an entry's code.
func (r *resolver) within(entry *dwarf.Entry) ([]*site, error) {
	ranges, err := r.data.Ranges(entry)
	var found []*site
	for _, span := range ranges {
		sites := r.between(span[0], span[1])
		for i := range sites {
			found = append(found, &sites[i])
		}
	}
	return found, err
}

func (r *resolver) readUnits() error {
	entries := r.data.Reader()
	for {
		entry, err := entries.Next()
		if entry == nil {
			return err
		}
		if entry.Tag != dwarf.TagCompileUnit && entry.Tag != dwarf.TagSubprogram && entry.Tag != dwarf.TagInlinedSubroutine {
			continue
		}
		sites, err := r.within(entry)
		switch {
		case err != nil:
			return err
		case len(sites) == 0:
			entries.SkipChildren()
		case entry.Tag == dwarf.TagCompileUnit:
			if err := r.readLines(entry); err != nil {
				return err
			}
		case entry.Tag == dwarf.TagInlinedSubroutine:
			c := r.call(entry)
			for _, s := range sites {
				s.calls = append(s.calls, c)
			}
		}
	}
}

func (r *resolver) readLines(unit *dwarf.Entry) error {
	r.files = nil
	lines, err := r.data.LineReader(unit)
	if lines == nil {
		return err
	}
	var row dwarf.LineEntry
	for previous := (dwarf.LineEntry{EndSequence: true}); ; previous = row {
		if err := lines.Next(&row); errors.Is(err, io.EOF) {
			r.files = lines.Files()
			return nil
		} else if err != nil {
			return err
		}
		if !previous.EndSequence && previous.File != nil {
			sites := r.between(previous.Address, row.Address)
			for i := range sites {
				sites[i].position = position{previous.File.Name, previous.Line}
			}
		}
	}
}

func (r *resolver) call(entry *dwarf.Entry) call {
	c := call{name: text.Line(r.name(entry))}
	if i, ok := entry.Val(dwarf.AttrCallFile).(int64); ok && uint64(i) < uint64(len(r.files)) && r.files[i] != nil {
		line, _ := entry.Val(dwarf.AttrCallLine).(int64)
		c.position = position{r.files[i].Name, int(line)}
	}
	return c
}

// name follows an entry to its declaration, and spells it as perf spells symbols.
func (r *resolver) name(entry *dwarf.Entry) string {
	const maxHops = 4 // Corrupt DWARF can form a cycle.
	for range maxHops {
		if mangled, ok := entry.Val(dwarf.AttrLinkageName).(string); ok {
			return objfile.Demangle(mangled)
		}
		if name, ok := entry.Val(dwarf.AttrName).(string); ok {
			return name
		}
		offset, ok := entry.Val(dwarf.AttrAbstractOrigin).(dwarf.Offset)
		if !ok {
			offset, ok = entry.Val(dwarf.AttrSpecification).(dwarf.Offset)
		}
		if !ok {
			break
		}
		entries := r.data.Reader()
		entries.Seek(offset)
		if entry, _ = entries.Next(); entry == nil {
			break
		}
	}
	return "(inlined)"
}
