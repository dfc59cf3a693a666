package addrspace

import (
	"cmp"
	"maps"
	"slices"
	"sort"
	"unique"

	"github.com/perfspewd/perfspewd/internal/perfdata"
)

// A tree is the processes and threads that the records so far describe. It is
// the one place that knows what a fork and an exec do.
type tree struct {
	// Markers are all mappings of dumps, in order of time.
	Markers []*Mapping

	processes map[uint32]*Process
	buildIDs  map[string][]byte       // by path, for mappings that have none
	threads   map[uint32][]threadName // by tid, in order of time
}

type threadName struct {
	time uint64
	name string
}

// A change is a fork, an exec, a new name or a mapping.
type change struct {
	time    uint64
	task    perfdata.Task
	mapping *Mapping
}

func newTree(f *perfdata.File) tree {
	return tree{processes: map[uint32]*Process{}, threads: map[uint32][]threadName{}, buildIDs: f.BuildIDs()}
}

// readChange reports false for a record that changes no process.
func readChange(r perfdata.Record, time uint64) (change, bool, error) {
	switch r.Type() {
	case perfdata.TypeMmap, perfdata.TypeMmap2:
		m, err := r.Mapping()
		mapping := &Mapping{Span: Span{m.Start, m.Start + m.Size, time}, Path: unique.Make(m.Path).Value(),
			Offset: m.Offset, Inode: m.Inode, BuildID: string(m.BuildID), Exec: m.Exec, RecordSize: uint16(len(r))}
		mapping.Fileless = mapping.lacksFile()
		return change{time, perfdata.Task{PID: m.PID}, mapping}, r.User() && mapping.End > mapping.Start, err
	case perfdata.TypeFork, perfdata.TypeComm:
		task, err := r.Task()
		return change{time: time, task: task}, true, err
	}
	return change{}, false, nil
}

// apply takes changes in order of time.
func (t *tree) apply(c change) {
	s := t.process(c.task.PID).spaceAt(Never)
	if m := c.mapping; m != nil {
		m.Space, s.Mappings = s, append(s.Mappings, m)
		m.BuildID = cmp.Or(m.BuildID, string(t.buildIDs[m.Path]))
		if _, ok := DumpPID(m.Path); ok {
			t.Markers, s.Markers = append(t.Markers, m), append(s.Markers, m)
		}
		return
	}
	if name := cmp.Or(c.task.Name, t.threadName(c.task.ParentTID, Never-1, new(Cell))); name != "" {
		t.threads[c.task.TID] = append(t.threads[c.task.TID], threadName{c.time, name})
	}
	switch {
	case c.task.Exec:
		s.Spaces = append(s.Spaces, &Space{Process: s.Process, Start: c.time, Program: c.task.Name, forker: s.forker})
	case c.task.Parent != 0 && c.task.Parent != c.task.PID && c.time != 0:
		parent := t.process(c.task.Parent).spaceAt(Never)
		s.Spaces = append(s.Spaces,
			&Space{Process: s.Process, Start: c.time, Parent: parent, Program: parent.Program, forker: parent.PID})
	case s.Program == "" && c.task.TID == c.task.PID:
		s.Program = c.task.Name // Runtimes rename their main thread, which does not rename the program.
	}
}

// replay builds the processes from changes in any order, for lookups at any time.
func (t *tree) replay(changes []change) {
	slices.SortStableFunc(changes, func(a, b change) int { return cmp.Compare(a.time, b.time) })
	for _, c := range changes {
		t.apply(c)
	}
	for s := range t.Spaces {
		spans := make([]Span, len(s.Mappings))
		for i, m := range s.Mappings {
			spans[i] = m.Span
		}
		s.mapped = newTimeline(spans)
	}
}

func (t *tree) process(pid uint32) *Process {
	p := t.processes[pid]
	if p == nil {
		p = &Process{PID: pid}
		p.Spaces = []*Space{{Process: p}}
		t.processes[pid] = p
	}
	return p
}

// threadName shrinks c to the time for which the thread has that name.
func (t *tree) threadName(tid uint32, time uint64, c *Cell) string {
	names := t.threads[tid]
	next := sort.Search(len(names), func(i int) bool { return names[i].time > time })
	if next < len(names) {
		c.Until = min(c.Until, names[next].time)
	}
	if next == 0 {
		return ""
	}
	c.From = max(c.From, names[next-1].time)
	return names[next-1].name
}

// Names returns what the kernel called a thread and its program at a time, and for how long.
func (t *tree) Names(thread Thread, time uint64) (program, name string, life Cell) {
	life = everywhere
	if p := t.processes[thread.PID]; p != nil {
		program = p.findSpace(time, &life).Program
	}
	name = t.threadName(thread.TID, time, &life)
	return program, name, life
}

// Processes returns every process, by pid.
func (t *tree) Processes() []*Process {
	return slices.SortedFunc(maps.Values(t.processes), func(a, b *Process) int { return cmp.Compare(a.PID, b.PID) })
}

// Spaces yields every space, by pid and then by time.
func (t *tree) Spaces(yield func(*Space) bool) {
	for _, p := range t.Processes() {
		for _, s := range p.Spaces {
			if !yield(s) {
				return
			}
		}
	}
}
