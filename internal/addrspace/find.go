package addrspace

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/perfspewd/perfspewd/internal/dumpfile"
	"github.com/perfspewd/perfspewd/internal/proc"
	"github.com/perfspewd/perfspewd/perfmap"
)

// maxDepth is how many levels below a directory are searched. Our daemon uses two.
const maxDepth = 3

const deletedSuffix = " (deleted)"

// DumpPID returns the number in the name of a dump, which may have been deleted.
func DumpPID(path string) (uint32, bool) {
	return dumpfile.PID(strings.TrimSuffix(path, deletedSuffix))
}

// A found file exists, and is a regular one.
type found struct {
	Path     string
	id       fileID
	modified time.Time
}

type fileID struct{ device, inode uint64 }

func stat(path string) (found, bool) {
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() {
		return found{}, false
	}
	sys := info.Sys().(*syscall.Stat_t)
	return found{path, fileID{sys.Dev, sys.Ino}, info.ModTime()}, true
}

// begun returns the monotonic time in the name of a file's folder, or 0. record's hook for node makes
// a folder such as 1234567890-XYZABC for each process as it starts, since pids come round again.
func (f found) begun() uint64 {
	digits, random, _ := strings.Cut(filepath.Base(filepath.Dir(f.Path)), "-")
	if time, err := strconv.ParseUint(digits, 10, 64); err == nil && len(random) == 6 && len(digits) > 9 {
		return time
	}
	return 0
}

// listing holds the dumps and maps under Options.Dirs, by the pid in their names.
type listing struct {
	dumps, maps map[uint32][]found
	// Containers reuse names, so the dumps are also kept by each ending of their
	// paths, and by inode.
	endings map[string]found
	inodes  map[uint64][]found
}

// endings yields "/a/b/c", "/b/c" and "/c" for "/a/b/c".
func endings(path string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for i := range path {
			if path[i] == '/' && !yield(path[i:]) {
				return
			}
		}
	}
}

func (l listing) add(path string) {
	dump, isDump := DumpPID(path)
	perfMap, isMap := dumpfile.MapPID(path)
	if !isDump && !isMap {
		return
	}
	switch f, ok := stat(path); {
	case ok && isMap:
		l.maps[perfMap] = append(l.maps[perfMap], f)
	case ok:
		l.dumps[dump], l.inodes[f.id.inode] = append(l.dumps[dump], f), append(l.inodes[f.id.inode], f)
		for ending := range endings("/" + path) {
			l.endings[ending] = cmp.Or(l.endings[ending], f)
		}
	}
}

func (r *Recording) listDirs() listing {
	l := listing{map[uint32][]found{}, map[uint32][]found{}, map[string]found{}, map[uint64][]found{}}
	dirs := r.Dirs
	if r.Bundled {
		dirs = []string{filepath.Join(r.Beside, "jit")}
	}
	for _, dir := range dirs {
		// Other users' directories are expected to be closed to us.
		_ = fs.WalkDir(os.DirFS(dir), ".", func(path string, entry fs.DirEntry, err error) error {
			if err != nil && path == "." {
				r.report(Problem{Kind: "unreadable-dir", Path: dir, Cause: fmt.Sprintf("it cannot be searched for dumps (%v)", Cause(err)), Cure: "correct --dir"})
			}
			if err == nil && entry.IsDir() && strings.Count(path, "/") >= maxDepth {
				return fs.SkipDir
			}
			l.add(filepath.Join(dir, path))
			return nil
		})
	}
	return l
}

// firstOf returns the first of the paths that exists.
func firstOf(paths ...string) (found, bool) {
	for _, path := range paths {
		if f, ok := stat(path); ok {
			return f, true
		}
	}
	return found{}, false
}

// RootOf returns the way into a running process's file system.
func RootOf(pid uint32) string { return fmt.Sprintf("/proc/%d/root", pid) }

// A match is a file that a marker may name. The more of their paths' endings
// agree, the higher its rank; with the marker's inode it has the highest.
type match struct {
	found
	rank   int
	Marker *Mapping
}

// locate finds the dump that a marker names: where it was, in the process's own
// root, or where it has been moved.
func (r *Recording) locate(m *Mapping, l listing) (match, bool) {
	path := strings.TrimSuffix(m.Path, deletedSuffix)
	beside := filepath.Join(r.Beside, filepath.Base(path))
	named, _ := DumpPID(path)
	for _, f := range l.dumps[named] {
		if f.begun() != 0 && m.Space.spaceAt(f.begun()) == m.Space {
			return match{f, math.MaxInt, m}, true
		}
	}
	if copies := l.dumps[named]; r.Bundled && len(copies) == 1 { // The original may live on, and grow.
		return match{copies[0], math.MaxInt, m}, true
	}
	if f, ok := stat(path); ok && f.id.inode == m.Inode {
		return match{f, math.MaxInt, m}, true
	}
	for _, f := range l.inodes[m.Inode] {
		if pid, _ := DumpPID(f.Path); pid == named || pid == m.Space.PID {
			return match{f, math.MaxInt, m}, true
		}
	}
	for _, path := range []string{beside, RootOf(m.Space.PID) + path} {
		if f, ok := stat(path); ok && f.id.inode == m.Inode {
			return match{f, math.MaxInt, m}, true
		}
	}

	// A copy has another inode.
	if f, ok := stat(path); ok {
		return match{f, len(path), m}, true
	}
	for ending := range endings(path) {
		if f, ok := l.endings[ending]; ok {
			return match{f, len(ending), m}, true
		}
	}
	if own := l.dumps[m.Space.PID]; own != nil {
		return match{own[0], 0, m}, true
	}
	f, ok := stat(beside)
	return match{f, 0, m}, ok
}

// matchMarkers returns the dump of each marker that has one. A process does not
// get a file that another one matches better: containers all have a jit-1.dump.
func (r *Recording) matchMarkers(l listing) map[*Mapping]match {
	matches, best := map[*Mapping]match{}, map[fileID]match{}
	for _, marker := range r.Markers {
		if m, ok := r.locate(marker, l); ok {
			if matches[marker] = m; m.rank >= best[m.id].rank {
				best[m.id] = m
			}
		}
	}
	maps.DeleteFunc(matches, func(marker *Mapping, m match) bool {
		return m.rank < best[m.id].rank && marker.Space.Process != best[m.id].Marker.Space.Process
	})
	return matches
}

const closedCure = "run as the user of that process, or as root"

// findDumps fills r.Dumps with the files that belong to the recording's processes.
func (r *Recording) findDumps(l listing) {
	used := map[fileID]bool{}
	add := func(f found, p *Process, marker *Mapping) {
		if !slices.ContainsFunc(p.candidates, func(d *Dump) bool { return d.id == f.id }) {
			d := &Dump{found: f, Process: p, Marker: marker}
			r.Dumps, p.candidates, used[f.id] = append(r.Dumps, d), append(p.candidates, d), true
		}
	}

	var missing []*Mapping
	matches, reported := r.matchMarkers(l), map[string]bool{}
	for _, m := range r.Markers {
		if f, ok := matches[m]; ok {
			add(f.found, m.Space.Process, m)
		} else if !reported[m.Path] {
			missing, reported[m.Path] = append(missing, m), true
		}
	}
	for _, p := range r.Processes() {
		for _, f := range l.dumps[p.PID] {
			if !used[f.id] {
				add(f, p, nil)
			}
		}
	}
	for _, m := range missing {
		// Our clients map a dump under two names when they are in a namespace.
		twin := slices.ContainsFunc(m.Space.candidates, func(d *Dump) bool { return d.id.inode == m.Inode })
		p := Problem{Kind: "missing-dump", Path: m.Path, PID: m.Space.PID, Loses: true, StockOnly: twin,
			Cause: fmt.Sprintf("process %d mapped this dump, and it is gone", m.Space.PID),
			Cure:  "keep dumps until after inject; if it was moved, pass its directory as --dir"}
		if _, err := os.Stat(m.Path); errors.Is(err, os.ErrPermission) {
			p.Cause = fmt.Sprintf("process %d mapped this dump, and its directory is closed to you: permission denied", m.Space.PID)
			p.Cure = closedCure
		}
		r.report(p)
	}
}

// findMap returns a process's perf map: a saved copy, or where perf looks.
func findMap(pid uint32, l listing) (found, bool) {
	for _, saved := range l.maps[pid] {
		if saved.begun() == 0 {
			return saved, true
		}
	}
	paths := []string{perfmap.Path(int(pid))}
	if live, err := proc.Open(int(pid)); err == nil {
		paths = append(paths, RootOf(pid)+perfmap.Path(live.InnerPID))
		live.Close()
	}
	return firstOf(paths...)
}

// fromEarlierProcess reports whether a dump that nobody mapped was left by
// another process with the same pid.
func (r *Recording) fromEarlierProcess(d *Dump) bool {
	if d.Marker != nil {
		return false
	}
	if first := d.Process.firstSpace(); first.Start != 0 || d.Side == nil {
		return !r.writtenSince(d.found, first)
	}
	live, err := proc.Open(int(d.Process.PID))
	if err != nil {
		return false
	}
	defer live.Close()
	end, _ := r.File.WallTime(r.lastTime)
	return d.Side.BootID == live.BootID && d.Side.StartTicks < live.StartTicks && live.Started().Add(time.Second).Before(end)
}
