package attach

import (
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/prometheus/procfs"
	"go.uber.org/zap"

	"github.com/perfspewd/perfspewd/internal/attach/hook"
	"github.com/perfspewd/perfspewd/internal/attach/tree"
	"github.com/perfspewd/perfspewd/internal/dumpfile"
	"github.com/perfspewd/perfspewd/internal/wire"
)

const (
	// forkDelay lets most children of a JIT exec before they are given a copy of its code.
	forkDelay = 5 * time.Millisecond
	// orphanGrace is how long a launcher's children get to turn into a JIT after it exits.
	orphanGrace = time.Second
	// expectedStarters is how many processes may stand between Follow and the
	// expected command: a recorder, perf and so on.
	expectedStarters = 8
	// execMargin puts replayed code after every tool's record of the same exec or fork.
	execMargin = uint64(20 * time.Microsecond)
)

// A finder probes the hooks that the processes of a tree map.
type finder struct {
	Options
	watcher  *tree.Watcher
	writer   *writer
	requests chan func()
	done     chan struct{}

	files     hookCache
	expected  []*os.File
	starters  int // how many more processes get probes on the expected files
	processes map[int]*process
	roots     map[int]bool // those of Follow that are alive
	started   uint64
	// orphaned is when the last root exited.
	orphaned          time.Time
	finished, stopped bool
	hooks, failed     int
}

// A process is the finder's view of one.
type process struct {
	pid int
	// due is when to look at it, if it has only forked.
	due time.Time
	// since is the earliest time at which its present code can have run.
	since   uint64
	seen    map[mappingID][]place
	probed  map[hookID]bool // false where that failed
	sources map[hook.Kind]*source
	target  *target // It and the sources are the machine's, and here only name them in inputs.
	isJIT   bool
}

type mappingID struct {
	start         uintptr
	device, inode uint64
}

type hookID struct {
	file   fileID
	offset uint64
}

func newFinder(watcher *tree.Watcher, w *writer, options Options) *finder {
	f := &finder{
		Options:   options,
		watcher:   watcher,
		writer:    w,
		requests:  make(chan func(), 1),
		done:      make(chan struct{}),
		files:     hookCache{map[fileID][]hook.Hook{}, options.SkipJVMs},
		starters:  expectedStarters,
		processes: map[int]*process{},
		roots:     map[int]bool{},
		started:   wire.Now(),
	}
	f.expected = f.files.ofCommand(options.Command)
	return f
}

// do runs a function on the finder's goroutine, and waits for it.
func (f *finder) do(request func()) {
	done := make(chan struct{})
	f.requests <- func() { request(); close(done) }
	f.watcher.Wake()
	<-done
}

func (f *finder) run() {
	for !f.stopped {
		f.step(f.timeout())
		select {
		case request := <-f.requests:
			request()
		default:
		}
	}
}

func (f *finder) timeout() time.Duration {
	for _, p := range f.processes {
		if !p.due.IsZero() {
			return forkDelay / 2
		}
	}
	if !f.orphaned.IsZero() && !f.finished {
		return orphanGrace / 4
	}
	return -1
}

func (f *finder) step(timeout time.Duration) {
	for pid, change := range f.watcher.Wait(timeout) {
		switch change {
		case tree.Forked:
			f.process(pid).due = time.Now().Add(forkDelay)
		case tree.Mapped:
			f.scan(f.process(pid))
		case tree.Exited:
			f.forget(pid)
		}
	}
	jitLeft := false
	for _, p := range f.processes {
		if !p.due.IsZero() && time.Now().After(p.due) {
			f.scan(p)
		}
		jitLeft = jitLeft || p.isJIT
	}
	if !f.finished && !f.orphaned.IsZero() &&
		(f.watcher.Len() == 0 || !jitLeft && time.Since(f.orphaned) > orphanGrace) {
		f.finished = true
		close(f.done)
	}
}

func (f *finder) follow(pid int) error {
	if err := f.watcher.Add(pid); err != nil {
		return err
	}
	if _, err := os.Readlink(fmt.Sprintf("/proc/%d/exe", pid)); errors.Is(err, os.ErrNotExist) {
		return fmt.Errorf("process %d cannot be probed: its main thread has exited, or it is a kernel thread", pid)
	} else if err != nil {
		return err
	}
	f.roots[pid], f.orphaned = true, time.Time{}
	f.step(0)
	return nil
}

func (f *finder) stop() {
	for pid := range f.processes {
		f.forget(pid)
	}
	for _, file := range f.expected {
		file.Close()
	}
	f.stopped = true
}

func (f *finder) process(pid int) *process {
	if p := f.processes[pid]; p != nil {
		return p
	}
	p := &process{pid: pid, probed: map[hookID]bool{}, sources: map[hook.Kind]*source{}}
	f.processes[pid] = p
	if f.starters > 0 && pid != os.Getpid() {
		f.starters--
		for _, file := range f.expected { // a probe outlasts exec
			id, hooks, _ := f.files.of(file, "/", "") // cached
			for _, h := range hooks {
				f.probe(p, file, id, h)
			}
		}
	}
	return p
}

func (f *finder) forget(pid int) {
	if p := f.processes[pid]; p != nil && p.target != nil {
		f.writer.post(lostProcess{p.target})
	}
	delete(f.processes, pid)
	if f.roots[pid] {
		if delete(f.roots, pid); len(f.roots) == 0 {
			f.orphaned = time.Now()
		}
	}
}

// scan looks at the files that a process has mapped since the last scan.
func (f *finder) scan(p *process) {
	p.due = time.Time{}
	mappings, err := readMaps(p.pid)
	if errors.Is(err, os.ErrPermission) && p.seen == nil {
		f.fail(p, "cannot read the process", err)
	}
	if since := max(f.started, f.watcher.Since(p.pid)+execMargin); since != p.since {
		p.since, p.seen, p.isJIT = since, map[mappingID][]place{}, false
	}
	seen, places, changed := make(map[mappingID][]place, len(p.seen)), map[hook.Kind][]place{}, map[hook.Kind]bool{}
	var dumps []*procfs.ProcMap
	for _, m := range mappings {
		if !m.Perms.Execute || m.Inode == 0 {
			continue
		}
		if _, isDump := dumpfile.PID(m.Pathname); isDump {
			dumps = append(dumps, m)
			continue
		}
		id := mappingID{m.StartAddr, m.Dev, m.Inode}
		found, known := p.seen[id]
		if !known {
			found = f.examine(p, m)
		}
		seen[id] = found
		for _, h := range found {
			places[h.Kind], changed[h.Kind] = append(places[h.Kind], h), changed[h.Kind] || !known
		}
	}
	p.seen = seen
	if f.SkipDumped && p.target != nil {
		for _, m := range dumps {
			if file, err := openMapped(p.pid, m); err == nil {
				f.writer.post(foundDump{p.target, file})
			}
		}
	}
	for kind, all := range places {
		if changed[kind] {
			f.replay(p, p.sources[kind], all)
		}
	}
}

// replay has the writer find the code that a source's hooks have announced already.
func (f *finder) replay(p *process, s *source, places []place) {
	memory, err := os.Open(fmt.Sprintf("/proc/%d/mem", p.pid))
	if err != nil {
		f.fail(p, "cannot read the code that exists already", err)
		return
	}
	p.isJIT = true
	f.writer.post(foundHooks{s, mapping{memory, places, p.since, p.since == f.started}})
}

// examine probes the hooks in a mapping.
func (f *finder) examine(p *process, m *procfs.ProcMap) (places []place) {
	file, err := openMapped(p.pid, m)
	if err != nil { // as for a JIT's own shared memory, or a process that has exited
		f.Log.Debug("cannot open a mapped file", zap.Int("pid", p.pid), zap.Error(err))
		return nil
	}
	defer file.Close()
	id, hooks, err := f.files.of(file, fmt.Sprintf("/proc/%d/root", p.pid), m.Pathname)
	if err != nil {
		f.Log.Warn("cannot search a mapped file", zap.Int("pid", p.pid), zap.String("file", m.Pathname), zap.Error(err))
	}
	for _, h := range hooks {
		offset := h.Offset - uint64(m.Offset)
		if offset < uint64(m.EndAddr-m.StartAddr) && f.probe(p, file, id, h) {
			f.hooks++
			places = append(places, place{h, uint64(m.StartAddr) + offset})
		}
	}
	return places
}

// probe reports whether the process has a probe on a hook. It tries each once.
func (f *finder) probe(p *process, file *os.File, id fileID, h hook.Hook) bool {
	key := hookID{id, h.Offset}
	if ok, tried := p.probed[key]; tried {
		return ok
	}
	s, err := f.source(p, h.Kind)
	if err == nil && h.Kind != hook.BareHotSpot {
		err = f.writer.addProbe(s, fmt.Sprintf("/proc/self/fd/%d", file.Fd()), h, p.pid)
	}
	if p.probed[key] = err == nil; err != nil {
		f.fail(p, "cannot follow "+h.Kind.String(), err)
	}
	return err == nil
}

func (f *finder) source(p *process, kind hook.Kind) (*source, error) {
	log := f.Log.With(zap.Int("pid", p.pid))
	if p.target == nil {
		feed, err := f.Daemon.Feed(p.pid)
		if err != nil {
			return nil, err
		}
		p.target = newTarget(p.pid, feed, log)
		f.writer.post(foundProcess{p.target})
	}
	if p.sources[kind] == nil {
		p.sources[kind] = newSource(kind, log, func() bool { return exited(p.pid) })
		f.writer.post(foundSource{p.target, p.sources[kind]})
	}
	return p.sources[kind], nil
}

// fail reports an error, unless its cause is that the process has exited.
func (f *finder) fail(p *process, what string, err error) {
	if !exited(p.pid) {
		f.failed++
		f.Log.Error(what, zap.Int("pid", p.pid), zap.Error(explain(err)))
	}
}

// exited is true of a zombie too.
func exited(pid int) bool {
	_, err := os.Readlink(fmt.Sprintf("/proc/%d/exe", pid))
	return errors.Is(err, os.ErrNotExist)
}
