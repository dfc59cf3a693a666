package addrspace

import (
	"path"
	"slices"
	"sort"
	"strings"
)

// A Process is one pid of a recording.
type Process struct {
	PID uint32
	// Spaces is in order of time, and never empty.
	Spaces []*Space
	// Markers are its mappings of dumps, in order of time.
	Markers []*Mapping
	// Dumps holds its dumps that exist, readable or not.
	Dumps []*Dump
	// Map is the path of its perf map, if there is one.
	Map string

	candidates []*Dump
}

// A Space is a process's memory from a fork or an exec to the next.
type Space struct {
	*Process
	Start uint64
	// Parent is the space whose memory it started with a copy of.
	Parent *Space
	// Program is the name that the kernel gave the process at its exec.
	Program string
	// Mappings is in order of time.
	Mappings []*Mapping

	forker   uint32 // the process that created its process
	mapped   timeline
	loads    []load // in order of time
	loaded   timeline
	perfMap  *perfMap
	staleMap bool // the map of its pid is that of an earlier process
}

// A Mapping is an mmap or mprotect of a recording.
type Mapping struct {
	Span
	Space *Space
	Path  string
	// Offset is the place in the file of Start.
	Offset, Inode uint64
	// BuildID is the file's, if the recording has it.
	BuildID string
	// Fileless says that no file could name the code in it.
	Exec, Fileless bool

	RecordSize   uint16
	RecordOffset int64
}

// anonymousPrefixes start the names for which perf looks in the perf map.
var anonymousPrefixes = []string{"//anon", "/dev/zero", "/anon_hugepage", "[heap]", "[stack", "/SYSV"}

// Anonymous reports whether perf looks in the perf map for code in m.
func (m *Mapping) Anonymous() bool {
	return slices.ContainsFunc(anonymousPrefixes, func(prefix string) bool { return strings.HasPrefix(m.Path, prefix) })
}

func (m *Mapping) lacksFile() bool {
	return m.Anonymous() || strings.HasPrefix(m.Path, "/memfd:") || strings.HasPrefix(m.Path, "[anon") ||
		strings.HasPrefix(m.Path, "/dev/shm/") || m.Path == UnnamedPath
}

// UnnamedPath is what inject maps where a function has been freed. It is no
// file, and unlike anonymous memory it does not send perf to the perf map.
const UnnamedPath = "[unnamed JIT code]"

// Injected reports whether m is an ELF file that an inject, ours or perf's, made of generated code.
func (m *Mapping) Injected() bool { return strings.HasPrefix(path.Base(m.Path), "jitted-") }

// JIT reports whether m can hold nothing but generated code.
func (m *Mapping) JIT() bool { return m != nil && m.Exec && m.Fileless }

// Root returns the space that s was forked from, through any number of forks.
func (s *Space) Root() *Space {
	for s.Parent != nil {
		s = s.Parent
	}
	return s
}

// Loads returns where and when functions of dumps arrived, in order of time.
func (s *Space) Loads() []Span { return s.loaded.spans }

// firstSpace skips the space that only stands for the time before the process began.
func (p *Process) firstSpace() *Space {
	if len(p.Spaces) > 1 && len(p.Spaces[0].Mappings) == 0 {
		return p.Spaces[1]
	}
	return p.Spaces[0]
}

func (p *Process) spaceAt(time uint64) *Space {
	c := everywhere
	return p.findSpace(time, &c)
}

// findSpace returns the space at a time, and shrinks c to its life.
func (p *Process) findSpace(time uint64, c *Cell) *Space {
	next := sort.Search(len(p.Spaces), func(i int) bool { return p.Spaces[i].Start > time })
	if next < len(p.Spaces) {
		c.Until = min(c.Until, p.Spaces[next].Start)
	}
	c.From = max(c.From, p.Spaces[next-1].Start)
	return p.Spaces[next-1]
}

// inherit looks an address up in a timeline of s, then in those of the spaces
// that it was forked from, as they were at the fork.
func (s *Space) inherit(of func(*Space) *timeline, addr, time uint64, c *Cell) (*Space, int) {
	last, _ := of(s).find(addr, time, c)
	from, until := c.From, c.Until
	for last < 0 && s.Parent != nil {
		s, time = s.Parent, s.Start
		last, _ = of(s).find(addr, time, c)
	}
	c.From, c.Until = from, until
	return s, last
}

func (s *Space) findMapping(addr, time uint64, c *Cell) *Mapping {
	if owner, i := s.inherit(func(s *Space) *timeline { return &s.mapped }, addr, time, c); i >= 0 {
		return owner.Mappings[i]
	}
	return nil
}

// forkOf returns when the line that leads to a descendant split from s.
func (s *Space) forkOf(descendant *Space) uint64 {
	for descendant.Parent != s {
		descendant = descendant.Parent
	}
	return descendant.Start
}
