// Package tree follows a process and its descendants: when they fork, map a
// file and exit. It uses perf events that the processes inherit, so it costs
// nothing elsewhere, and the kernel translates pids into our namespace.
package tree

import (
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"github.com/perfspewd/perfspewd/internal/proc"
)

// A Change is what happened to a process since it was last reported. A later
// one in this list stands for the earlier ones too.
type Change int

// The changes.
const (
	Forked Change = iota + 1
	Mapped        // it mapped code from a file, or was found running
	Exited
)

// A Watcher is not safe for concurrent use, except for Wake.
type Watcher struct {
	rings     []*ring
	events    []int // of the threads that were running already
	wake      *os.File
	processes map[int]*process
	changes   map[int]Change
}

type process struct {
	*proc.Process
	since uint64
}

// New returns a Watcher with no processes.
func New() (*Watcher, error) {
	wake, err := unix.Eventfd(0, unix.EFD_CLOEXEC)
	if err != nil {
		return nil, err
	}
	w := &Watcher{wake: os.NewFile(uintptr(wake), "wake"), processes: map[int]*process{}, changes: map[int]Change{}}
	if w.rings, err = openRings(); err != nil {
		w.Close()
		return nil, err
	}
	return w, nil
}

// Add watches a process and all its descendants, present and future.
func (w *Watcher) Add(pid int) error {
	if err := w.track(pid); errors.Is(err, unix.ESRCH) {
		return fmt.Errorf("there is no process %d", pid)
	} else if proc.Absent(err) {
		return fmt.Errorf("%d is not the id of a process; for a thread, see Tgid in /proc/%[1]d/status", pid)
	} else if err != nil {
		return err
	}
	// A thread that is not watched yet can start another, so go round until none is new.
	const maxPasses = 4
	watched := map[int]bool{}
	for pass, before := 0, -1; pass < maxPasses && len(watched) > before; pass++ {
		before = len(watched)
		for _, member := range w.descendants([]int{pid}) {
			if err := w.watchThreads(member, watched); err != nil && (member == pid || !errors.Is(err, os.ErrPermission)) {
				return err
			}
		}
	}
	return nil
}

func (w *Watcher) track(pid int) error {
	if w.processes[pid] != nil {
		return nil
	}
	p, err := proc.Open(pid)
	if err == nil {
		w.processes[pid] = &process{Process: p}
		go func() {
			p.Wait()
			w.Wake()
		}()
	}
	return err
}

func (w *Watcher) note(pid int, change Change) *process {
	if w.track(pid) != nil { // it has come and gone
		return nil
	}
	w.changes[pid] = max(w.changes[pid], change)
	return w.processes[pid]
}

// descendants reports the roots and their descendants as Mapped, and returns them.
func (w *Watcher) descendants(roots []int) []int {
	children := map[int][]int{}
	all, _ := procfs.AllProcs()
	for _, p := range all {
		if stat, err := p.Stat(); err == nil && p.PID != os.Getpid() {
			children[stat.PPID] = append(children[stat.PPID], p.PID)
		}
	}
	for i := 0; i < len(roots); i++ {
		w.note(roots[i], Mapped)
		roots = append(roots, children[roots[i]]...)
		delete(children, roots[i])
	}
	return roots
}

func (w *Watcher) watchThreads(pid int, watched map[int]bool) error {
	threads, _ := os.ReadDir(fmt.Sprintf("/proc/%d/task", pid)) // none, if it has exited
	for _, thread := range threads {
		tid, _ := strconv.Atoi(thread.Name())
		if watched[tid] {
			continue
		}
		watched[tid] = true
		for _, r := range w.rings {
			fd, err := r.watch(tid)
			if errors.Is(err, unix.ESRCH) {
				break
			}
			if err != nil {
				return fmt.Errorf("watching thread %d with perf_event_open: %w", tid, err)
			}
			w.events = append(w.events, fd)
		}
	}
	return nil
}

// Wait returns the changes by pid, once there are any, Wake is called or the
// timeout passes. A negative timeout never does.
func (w *Watcher) Wait(timeout time.Duration) map[int]Change {
	fds := []unix.PollFd{{Fd: int32(w.wake.Fd()), Events: unix.POLLIN}}
	for _, r := range w.rings {
		fds = append(fds, unix.PollFd{Fd: int32(r.fd), Events: unix.POLLIN})
	}
	var limit *unix.Timespec
	if len(w.changes) > 0 {
		limit = &unix.Timespec{}
	} else if timeout >= 0 {
		limit = new(unix.NsecToTimespec(int64(timeout)))
	}
	_, _ = unix.Ppoll(fds, limit, nil) // a signal only ends the wait early
	if fds[0].Revents != 0 {
		_, _ = w.wake.Read(make([]byte, 8))
	}
	w.read()
	for pid, p := range w.processes {
		select {
		case <-p.Done():
			p.Close()
			delete(w.processes, pid)
			w.changes[pid] = Exited
		default:
		}
	}
	changes := w.changes
	w.changes = map[int]Change{}
	return changes
}

// Wake ends a Wait.
func (w *Watcher) Wake() { _, _ = w.wake.Write(binary.NativeEndian.AppendUint64(nil, 1)) }

// Len returns the number of live processes.
func (w *Watcher) Len() int { return len(w.processes) }

// Since returns when a process last forked or exec'd, on the host's
// CLOCK_MONOTONIC, or 0 if that was before Add.
func (w *Watcher) Since(pid int) uint64 {
	w.read()
	if p := w.processes[pid]; p != nil {
		return p.since
	}
	return 0
}

func (w *Watcher) read() {
	le := binary.LittleEndian
	for _, r := range w.rings {
		for record := range r.records() {
			kind, misc := le.Uint32(record), le.Uint16(record[4:])
			pid, stamp := int(le.Uint32(record[8:])), le.Uint64(record[len(record)-8:])
			var born *process
			switch {
			case kind == unix.PERF_RECORD_FORK && le.Uint32(record[16:]) == uint32(pid): // not a thread
				born = w.note(pid, Forked)
			case kind == unix.PERF_RECORD_EXIT && le.Uint32(record[16:]) == uint32(pid):
				born = w.resume(pid)
			case kind == unix.PERF_RECORD_COMM && misc&unix.PERF_RECORD_MISC_COMM_EXEC != 0:
				born = w.note(pid, Forked)
			case kind == unix.PERF_RECORD_MMAP && record[40] == '/' && record[41] != '/': // not "//anon" or "[vdso]"
				w.note(pid, Mapped)
			}
			if born != nil {
				born.since = max(born.since, stamp)
			}
		}
		if r.overflowed {
			r.overflowed = false
			w.descendants(slices.Collect(maps.Keys(w.processes)))
		}
	}
}

// resume watches a process again if it lives on after its exit record: the kernel
// takes the events from one that runs a set-user-id program, such as sudo.
func (w *Watcher) resume(pid int) *process {
	fd, err := openEvent(pid, w.rings[0].cpu, 0) // fails if it is exiting
	if err != nil {
		return nil
	}
	unix.Close(fd)
	if p := w.processes[pid]; p != nil && p.Replaced() {
		return nil // another process has its pid
	}
	_ = w.Add(pid) // it may be exiting by now
	return w.processes[pid]
}

// Close stops watching.
func (w *Watcher) Close() {
	for _, fd := range w.events {
		unix.Close(fd)
	}
	for _, p := range w.processes {
		p.Close()
	}
	for _, r := range w.rings {
		r.close()
	}
	w.wake.Close()
}
