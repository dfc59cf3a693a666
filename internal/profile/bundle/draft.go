package bundle

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/perfspewd/perfspewd/lock"
)

// A draft lies inside its destination, which may be a mount point or the
// working directory. Its own files, and the folder that takes the replaced ones:
const (
	draftPrefix = ".perfspewd-unfinished-"
	notesFile   = "unfinished.json"
	rawFile     = "raw.data"
	reserveFile = "reserve"
	replacedDir = "replaced"
)

// Room on the disk, which nothing else can take meanwhile.
const (
	reportsRoom  = 16 << 20
	manifestRoom = 1 << 20
	leastRoom    = 512 << 10
)

// A Draft is a bundle in the making, in a private folder. Its destination stays
// as it is until Commit.
type Draft struct {
	*Bundle
	Facts

	home *os.Root // The destination.
	lock *os.File
	made []string // The folders that Begin made, innermost first.
	mode fs.FileMode
	held bool // By Hold.
}

// Facts are what it takes to finish a draft, beside its manifest.
type Facts struct {
	JIT     string `json:"jit"`     // The folder of this run's dumps and ELF files.
	Dumps   string `json:"dumps"`   // Where runtimes put theirs, until they are collected.
	Cwd     string `json:"cwd"`     // Of the recorded process.
	UID     int    `json:"uid"`     // Of the recorded process.
	Private string `json:"private"` // Why only the owner may read the bundle, if so.
}

// notes are what a draft leaves for Resume.
type notes struct {
	Manifest Manifest `json:"manifest"`
	Facts    Facts    `json:"facts"`
}

// Begin starts a bundle that is to replace the one in dir, if any. The caller closes it.
func Begin(dir string) (*Draft, error) {
	return openDraft(dir, func(d *Draft) (err error) {
		if err := d.checkRoom(); err != nil {
			return err
		}
		if d.Dir, err = os.MkdirTemp(d.Home(), draftPrefix); err != nil {
			return err
		}
		d.reserve(reportsRoom)
		// git and npm pass over it, should the command look at its own folder.
		ignore := os.WriteFile(d.Path(".gitignore"), []byte("*\n"), 0o600)
		return cmp.Or(ignore, os.Mkdir(d.Path(JITDir), 0o700), d.Save())
	})
}

// Resume opens a draft that Unfinished found.
func Resume(path string) (*Draft, error) {
	return openDraft(filepath.Dir(path), func(d *Draft) error {
		path := filepath.Join(d.Home(), filepath.Base(path))
		var left notes
		if err := readJSON(filepath.Join(path, notesFile), &left); err != nil {
			return err
		}
		if !filepath.IsLocal(left.Facts.JIT) {
			return fmt.Errorf("%s is damaged", filepath.Join(path, notesFile))
		}
		d.Dir, d.Manifest, d.Facts, d.held = path, left.Manifest, left.Facts, true
		d.Sources = map[string]string{}
		return nil
	})
}

func openDraft(dir string, prepare func(*Draft) error) (_ *Draft, err error) {
	d := &Draft{Bundle: &Bundle{Manifest: Manifest{Version: Version, Sources: map[string]string{}}},
		Facts: Facts{JIT: JITDir, UID: os.Geteuid()}, mode: usualMode()}
	defer func() {
		if err != nil {
			d.Close()
		}
	}()
	if dir, err = filepath.Abs(dir); err != nil {
		return nil, err
	}
	for missing := dir; !exists(missing); missing = filepath.Dir(missing) {
		d.made = append(d.made, missing)
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return nil, err
	}
	// The daemon and the kernel report real paths.
	if dir, err = filepath.EvalSymlinks(dir); err != nil {
		return nil, err
	}
	if d.home, err = os.OpenRoot(dir); err != nil {
		return nil, err
	}
	if d.lock, err = d.home.Open("."); err != nil {
		return nil, err
	}
	if errors.Is(lock.File(d.lock), lock.ErrHeld) {
		return nil, fmt.Errorf("another recording is writing to %s", dir)
	}
	return d, prepare(d)
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return !errors.Is(err, fs.ErrNotExist)
}

// Unfinished returns dir if it is a draft with samples, or else the newest such draft in it, or "".
func Unfinished(dir string) (newest string) {
	var at time.Time
	for _, draft := range append(drafts(dir), dir) {
		if !isDraft(draft) {
			continue
		}
		if raw, err := os.Stat(filepath.Join(draft, rawFile)); err == nil && raw.Size() > 0 && raw.ModTime().After(at) {
			newest, at = draft, raw.ModTime()
		}
	}
	return newest
}

func drafts(dir string) (paths []string) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if path := filepath.Join(dir, entry.Name()); entry.IsDir() && isDraft(path) {
			paths = append(paths, path)
		}
	}
	return paths
}

func isDraft(dir string) bool {
	return strings.HasPrefix(filepath.Base(dir), draftPrefix) && exists(filepath.Join(dir, notesFile))
}

// Home is the real path of the destination.
func (d *Draft) Home() string { return d.home.Name() }

// Raw is the path for the samples before their code has names. It is no part of the bundle.
func (d *Draft) Raw() string { return d.Path(rawFile) }

// Save notes the manifest and the facts, in case we are killed.
func (d *Draft) Save() error { return d.Write(notesFile, writeJSON(&notes{d.Manifest, d.Facts})) }

// Hold makes Close leave the draft for Resume, unless it was committed.
func (d *Draft) Hold() { d.held = true }

// Close gives up a draft that is neither committed nor held.
func (d *Draft) Close() {
	if d.Dir != "" {
		if os.Remove(d.Path(reserveFile)); !d.held {
			os.RemoveAll(d.Dir)
		}
	}
	for _, dir := range d.made {
		_ = unix.Rmdir(dir) // Unless something is in it.
	}
	if d.home != nil {
		d.home.Close()
		d.lock.Close()
	}
}

// Keep makes the draft an addition to the destination's bundle, which it returns.
func (d *Draft) Keep() (*Bundle, error) {
	earlier, err := Open(d.Home())
	if err != nil {
		return nil, err
	}
	for _, name := range []string{ManifestFile, ProfileFile} {
		if info, err := d.home.Stat(name); err == nil {
			d.mode &= info.Mode().Perm() | 0o600
			d.Derive(earlier.Path(name))
		}
	}
	d.earlier = earlier
	return earlier, nil
}

// AddRun is Keep for a draft that is to hold one more run, whose files get a folder of their own.
func (d *Draft) AddRun() (*Bundle, error) {
	earlier, err := d.Keep()
	if err != nil {
		return nil, err
	}
	d.JIT = fmt.Sprintf("%s/run-%d", JITDir, len(earlier.Runs)+1)
	d.NoSources, d.Title = d.NoSources || earlier.NoSources, cmp.Or(d.Title, earlier.Title)
	return earlier, os.MkdirAll(d.Path(d.JIT), 0o700)
}

// PerfData is the name of this run's perf.data.
func (d *Draft) PerfData() string {
	if d.JIT == JITDir {
		return PerfDataFile
	}
	return d.JIT + "/" + PerfDataFile
}

// Changed returns a source file that differs from the kept bundle's copy, or "".
func (d *Draft) Changed() string {
	own, err := os.OpenRoot(d.Dir)
	if err != nil {
		return ""
	}
	defer own.Close()
	for _, name := range slices.Sorted(maps.Keys(d.earlier.Files)) {
		if now := fingerprint(own, name); isSource(name) && now != "" && now != d.earlier.Files[name] {
			return name
		}
	}
	return ""
}

// CheckNames refuses a destination in which something else has the name of one of our files.
func (d *Draft) CheckNames() error {
	earlier, err := Open(d.Home())
	names, ours := append([]string{JITDir, SourceDir, ManifestFile}, topFiles...), map[string]string{}
	if err == nil {
		names, ours = topFiles, earlier.ours(d.home)
	}
	for _, name := range names {
		if _, missing := d.home.Lstat(name); missing == nil && ours[name] == "" {
			return d.taken(name)
		}
	}
	return nil
}

func (d *Draft) taken(name string) error {
	return fmt.Errorf("%s already holds %s, which is not as this perfspewd wrote it", d.Home(), name)
}

// SourceDir returns the folder for copies of sources: not one that holds the user's own files.
func (d *Draft) SourceDir() string {
	ours := d.replaceable()
	if slices.ContainsFunc(filesIn(d.home, SourceDir), func(name string) bool { return ours[name] == "" }) {
		return spareSourceDir
	}
	return SourceDir
}

// Write creates or replaces a file of the draft, wholly or not at all.
func (d *Draft) Write(name string, write func(io.Writer) error) error {
	if err := os.MkdirAll(filepath.Dir(d.Path(name)), 0o700); err != nil {
		return err
	}
	file, err := os.CreateTemp(d.Dir, "partial-")
	if err != nil {
		return err
	}
	if err = cmp.Or(write(file), file.Close()); err == nil {
		err = os.Rename(file.Name(), d.Path(name))
	}
	if err != nil {
		os.Remove(file.Name())
		if failed, ok := errors.AsType[*fs.PathError](err); ok && failed.Path == file.Name() {
			failed.Path = name
		}
	}
	return err
}

// WithRoom lets write use the room that Begin kept for the reports.
func (d *Draft) WithRoom(write func() error) error {
	os.Remove(d.Path(reserveFile))
	defer d.reserve(manifestRoom)
	return write()
}

// free returns the bytes that we can still write, or false if the file system does not say.
func (d *Draft) free() (int64, bool) {
	var disk unix.Statfs_t
	if unix.Statfs(d.Home(), &disk) != nil || disk.Blocks == 0 {
		return 0, false
	}
	if os.Geteuid() == 0 {
		disk.Bavail = disk.Bfree
	}
	return int64(disk.Bavail) * disk.Bsize, true
}

func (d *Draft) checkRoom() error {
	if free, known := d.free(); known && free < leastRoom {
		return fmt.Errorf("the disk of %s has only %d KiB free", d.Home(), free>>10)
	}
	return nil
}

// reserve leaves most of a nearly full disk to the samples and the command.
// Where the file system cannot reserve, the reports take their chance.
func (d *Draft) reserve(size int64) {
	if free, known := d.free(); known {
		size = min(size, free/3)
	}
	if file, err := os.OpenFile(d.Path(reserveFile), os.O_WRONLY|os.O_CREATE, 0o600); err == nil {
		_ = unix.Fallocate(int(file.Fd()), 0, 0, size)
		file.Close()
	}
}
