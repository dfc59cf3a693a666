package spewer

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/perfspewd/perfspewd/internal/daemon/mapfile"
	"github.com/perfspewd/perfspewd/internal/daemon/safefile"
	"github.com/perfspewd/perfspewd/internal/dumpfile"
	"github.com/perfspewd/perfspewd/internal/dumpfile/sidefile"
	"github.com/perfspewd/perfspewd/internal/proc"
	"github.com/perfspewd/perfspewd/lock"
	"github.com/perfspewd/perfspewd/perfmap"
)

// AttachPrefix starts the name of a subdirectory that a daemon for one attach writes in.
const AttachPrefix = "attach-"

// A Cleaner removes the files of exited producers, and only files that a daemon wrote.
type Cleaner struct {
	// Before spares a producer whose dump has changed since.
	Before time.Time
	DryRun bool
	// Removed is told of each file.
	Removed func(path string, size int64)

	// Running and Recent count the producers that were spared.
	Running, Recent int
	removed         int
}

// Clean goes through an output directory, as far as the user may.
func (c *Cleaner) Clean(path string) error {
	dir, err := safefile.OpenDir(path, safefile.Owner{})
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer dir.Close()
	return c.cleanDir(dir, AttachPrefix, userPrefix, processPrefix)
}

// cleanDir also enters the subdirectories with the given prefixes.
func (c *Cleaner) cleanDir(dir *safefile.Dir, prefixes ...string) error {
	names, err := dir.Names()
	slices.Sort(names)
	for _, name := range names {
		st, statErr := dir.Lstat(name)
		if statErr != nil || (os.Geteuid() != 0 && int(st.Uid) != os.Geteuid()) {
			continue
		}
		dir.Owner = safefile.Owner{UID: int(st.Uid)}
		if i := slices.IndexFunc(prefixes, func(p string) bool { return strings.HasPrefix(name, p) }); i >= 0 {
			if sub, subErr := dir.Sub(name, dir.Owner); subErr == nil {
				err = errors.Join(err, c.cleanSub(dir, name, sub, prefixes[i+1:]))
			}
		} else if pid, _, _ := dumpfile.Split(name); name == dumpfile.SideName(int(pid)) {
			err = errors.Join(err, c.cleanProducer(dir, int(pid)))
		}
	}
	return err
}

func (c *Cleaner) cleanSub(parent *safefile.Dir, name string, sub *safefile.Dir, prefixes []string) error {
	defer sub.Close()
	before := c.removed
	err := c.cleanDir(sub, prefixes...)
	// Only a user's home in the top directory is used again.
	home := strings.HasPrefix(name, userPrefix) && !strings.HasPrefix(filepath.Base(parent.Path(".")), AttachPrefix)
	if !c.DryRun && c.removed > before && !home {
		_ = lock.Do(func(g lock.Guard) error { return parent.RemoveEmpty(g, name) }) // perf may have left files
	}
	return err
}

func (c *Cleaner) cleanProducer(dir *safefile.Dir, pid int) error {
	files, err := openPair(dir, pid, os.O_RDONLY)
	if err != nil {
		return nil // not ours
	}
	defer files.close()
	current, err := proc.Open(pid)
	pidInUse := err == nil && !current.Exited()
	if err == nil {
		defer current.Close()
	} else if !proc.Absent(err) {
		return err
	}
	if (pidInUse && current.Same(files.identity())) || lock.File(files.side.handle) != nil {
		c.Running++
		return nil
	}
	for _, f := range []*os.File{files.dump.handle, files.side.handle} {
		if info, err := f.Stat(); err == nil && info.ModTime().After(c.Before) {
			c.Recent++
			return nil
		}
	}

	names, err := files.otherNames()
	if err != nil {
		return err
	}
	if !pidInUse {
		err = c.cleanMap(files, dir.Owner)
	}
	// The side file goes last, so that an interrupted run can be repeated.
	for _, name := range append(names, files.dump.name, files.side.name) {
		if strings.HasPrefix(name, dumpfile.Prefix) && name == filepath.Base(name) {
			err = errors.Join(err, c.remove(dir, name+safefile.Draft), c.remove(dir, name))
		}
	}
	return err
}

// otherNames returns the other files that the side file names, as far as it can be read.
func (p *pair) otherNames() (names []string, err error) {
	side, err := sidefile.NewReader(p.side.content())
	if err != nil {
		return nil, err
	}
	for record, err := side.Next(); err == nil; record, err = side.Next() {
		if f, ok := record.(sidefile.File); ok {
			names = append(names, f.Name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names), nil
}

// cleanMap removes a perf map, unless it has a line that we did not write.
func (c *Cleaner) cleanMap(files *pair, owner safefile.Owner) error {
	pid, written, ours := int(files.header.PID), mapfile.Retired{}, true
	if err := files.retireOwnLines(owner, written, func() {}, noLine); err != nil {
		return err
	}
	_, err := mapfile.Read(pid, owner, func(line perfmap.Entry, _ mapfile.Stamp) { ours = ours && written.Covers(line) })
	if err != nil || !ours {
		return nil //nolint:nilerr // gone, or not ours
	}
	path, name := filepath.Split(perfmap.Path(pid))
	dir, err := safefile.OpenDir(path, owner)
	if err != nil {
		return err
	}
	defer dir.Close()
	return errors.Join(c.remove(dir, name+safefile.Draft), c.remove(dir, name))
}

func (c *Cleaner) remove(dir *safefile.Dir, name string) error {
	st, err := dir.Lstat(name)
	if err != nil || int(st.Uid) != dir.Owner.UID || st.Mode&unix.S_IFMT != unix.S_IFREG {
		return nil
	}
	if !c.DryRun {
		if err := lock.Do(func(g lock.Guard) error { return dir.Remove(g, name) }); err != nil {
			return err
		}
	}
	c.removed++
	c.Removed(dir.Path(name), st.Size)
	return nil
}
