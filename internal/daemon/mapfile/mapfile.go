// Package mapfile keeps /tmp/perf-PID.map equal to a changing set of disjoint
// ranges, while perf may read it and the process may add lines of its own.
//
// A range that overlaps no other is appended. Any other change leaves the file
// behind, though still disjoint, until Settle patches or rewrites it.
package mapfile

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/perfspewd/perfspewd/internal/daemon/safefile"
	"github.com/perfspewd/perfspewd/lock"
	"github.com/perfspewd/perfspewd/perfmap"
)

// Retired remembers functions whose lines may be in a map, to tell what is left
// of them from another writer's lines. It holds the extent of each name.
type Retired map[string]struct{ start, end uint64 }

// Add remembers a function.
func (r Retired) Add(e perfmap.Entry) {
	name := perfmap.ReadBack(e.Name)
	span, known := r[name]
	if !known {
		span.start = e.Start
	}
	span.start, span.end = min(span.start, e.Start), max(span.end, e.Start+e.Size)
	r[name] = span
}

// Covers reports whether a line is part of a remembered function.
func (r Retired) Covers(line perfmap.Entry) bool {
	span, known := r[line.Name]
	return known && span.start <= line.Start && line.Start+line.Size <= span.end
}

// A File is one process's map. It is not safe for concurrent use.
type File struct {
	dir  *safefile.Dir
	name string

	reader   *os.File // holds the file lock
	appender *os.File // nil until needed, as it would break a lease
	size     int64    // as we left it

	retired  Retired
	retiring []perfmap.Entry          // not yet in retired, which only a survey needs
	layout   layout                   // of no use while it is shared
	changed  perfmap.Ranges[struct{}] // where the file differs from the ranges
	behind   bool                     // it may differ anywhere
	shared   bool                     // someone else has written to it
	buffered bool                     // they write parts of lines, so ours could land inside theirs
}

// Open takes over the map of a process that started at the given time, with
// the retired functions in it. A file from before then, or anything that is
// not a plain file of the owner, is replaced.
func Open(pid int, owner safefile.Owner, started time.Time, retired Retired) (*File, error) {
	dir, name := filepath.Split(perfmap.Path(pid))
	m := &File{name: name, retired: retired}
	var err error
	if m.dir, err = safefile.OpenDir(dir, owner); err != nil {
		return nil, err
	}
	if err := m.open(started); err != nil {
		m.dir.Close()
		return nil, err
	}
	return m, nil
}

func (m *File) open(started time.Time) error {
	return lock.Do(func(g lock.Guard) error {
		// The process may be making the file just now, so it is never removed unseen.
		fresh, err := m.dir.Create(g, m.name)
		if errors.Is(err, fs.ErrExist) {
			if kept, err := m.keep(started); kept || errors.Is(err, lock.ErrHeld) {
				return err
			}
			fresh, err = m.dir.Replace(g, m.name)
		}
		if err != nil {
			return err
		}
		defer fresh.Close()
		return m.adopt(fresh, 0)
	})
}

// keep adopts the existing file if it is the owner's and recent.
func (m *File) keep(started time.Time) (bool, error) {
	old, err := m.dir.Open(m.name, os.O_RDONLY)
	if err != nil {
		return false, err
	}
	defer old.Close()
	info, err := old.Stat()
	if err != nil || info.ModTime().Before(started) {
		return false, err
	}
	if err := m.adopt(old, info.Size()); err != nil {
		return false, err
	}
	m.shared, m.behind = true, true // until Settle has seen whose the lines are
	return true, old.Chmod(0o600)
}

// adopt makes f the file, through a descriptor of our own.
func (m *File) adopt(f *os.File, size int64) error {
	reader, err := safefile.ReopenAs(f, os.O_RDONLY, m.Path())
	if err != nil {
		return err
	}
	if err := lock.File(reader); err != nil {
		reader.Close()
		return err
	}
	m.closeFiles()
	m.reader, m.size, m.layout = reader, size, layout{}
	return nil
}

// Path returns the map's path.
func (m *File) Path() string { return m.dir.Path(m.name) }

// Retire notes that a function whose line may be in the file has been cut.
func (m *File) Retire(e perfmap.Entry) { m.retiring = append(m.retiring, e) }

// FallBehind notes that the ranges have changed in a way that Append cannot express.
func (m *File) FallBehind() { m.behind = true }

// Behind reports whether Settle has work to do.
func (m *File) Behind() bool { return m.behind || m.changed.Len() > 0 }

// Waits reports whether new lines are held back until the final Settle.
func (m *File) Waits() bool { return m.buffered }

func (m *File) closeAppender() {
	m.appender.Close()
	m.appender = nil
}

func (m *File) closeFiles() {
	m.closeAppender()
	m.reader.Close()
}

// Close releases the map as it is.
func (m *File) Close() {
	m.closeFiles()
	m.dir.Close()
}
