// Package bundle is the folder that `perfspewd record` writes. Every path in
// it is relative, so that it can be moved to another machine.
package bundle

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/perfspewd/perfspewd/internal/profile"
)

// Version is the version of the layout and of the manifest.
const Version = 2

// What a bundle holds.
const (
	ManifestFile = "manifest.json"
	PerfDataFile = "perf.data"
	ProfileFile  = "profile.pb.gz"
	FoldedFile   = "stacks.folded"
	SummaryFile  = "summary.md"
	ReportFile   = "report.html"
	JITDir       = "jit" // Dumps, maps, IR, and the ELF files made from them.
	SourceDir    = "src" // Copies of the sampled source files.

	// spareSourceDir stands in for a SourceDir that holds the user's own files.
	spareSourceDir = "perfspewd-src"
)

// MaxSourceSize is the size of the largest source file that a bundle holds.
const MaxSourceSize = 256 << 20

// ErrNotBundle means that a folder has no manifest of ours.
var ErrNotBundle = errors.New("not a folder that `perfspewd record` wrote")

// ErrUnfinished means that a folder holds no bundle, but a draft for Resume.
var ErrUnfinished = errors.New("the recording did not finish")

// Bundle is a folder and its manifest.
type Bundle struct {
	Dir string
	Manifest

	earlier *Bundle // Of a draft: the bundle whose files it keeps.
}

// Open reads the manifest in dir.
func Open(dir string) (*Bundle, error) {
	b := &Bundle{Dir: dir}
	err := readJSON(b.Path(ManifestFile), &b.Manifest)
	switch {
	case errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR):
		if Unfinished(dir) != "" {
			return nil, fmt.Errorf("%s: %w; `perfspewd report` finishes it", dir, ErrUnfinished)
		}
		return nil, fmt.Errorf("%s is %w: it has no %s", dir, ErrNotBundle, ManifestFile)
	case b.Version > Version:
		return nil, fmt.Errorf("%s is a version %d bundle, and this perfspewd reads version %d; upgrade it",
			dir, b.Version, Version)
	case err != nil:
		return nil, err
	case b.Version < 1:
		return nil, fmt.Errorf("%s is %w: its %s is another program's", dir, ErrNotBundle, ManifestFile)
	}
	if b.Version == 1 {
		b.Command = Redact(b.Command)
		b.Runs = []Run{{Start: b.Start, WallSeconds: b.Seconds, ExitStatus: b.ExitStatus}}
	}
	return b, nil
}

// Path returns the path of a file in the bundle.
func (b *Bundle) Path(name string) string { return filepath.Join(b.Dir, name) }

// Profile reads the bundle's samples.
func (b *Bundle) Profile() (*profile.Profile, error) {
	p, err := readProfile(b.Path(ProfileFile))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s has no %s: its recording did not finish; record again", b.Dir, ProfileFile)
	}
	return p, err
}

// Load reads a bundle and its samples. Of a pprof file, such as merged shards,
// it makes a bundle that has nothing else.
func Load(path string) (*Bundle, *profile.Profile, error) {
	if info, err := os.Stat(path); err == nil && !info.IsDir() {
		p, err := readProfile(path)
		return &Bundle{Dir: path}, p, err
	}
	b, err := Open(path)
	if err != nil {
		return nil, nil, err
	}
	p, err := b.Profile()
	return b, p, err
}

// LoadProfile is Load for the samples alone.
func LoadProfile(path string) (*profile.Profile, error) {
	_, p, err := Load(path)
	return p, err
}

func readProfile(path string) (*profile.Profile, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	p, err := profile.ReadPprof(file)
	if err != nil {
		return nil, fmt.Errorf("%s: %w; give a bundle, or pprof's merge of their %s files", path, err, ProfileFile)
	}
	return p, nil
}

// Source returns the bundle's copy of a source or IR file that the profile
// names. It reads no other file, though the folder may hold the user's own.
func (b *Bundle) Source(file string) ([]byte, error) {
	name := cmp.Or(b.Sources[file], file)
	if !b.mayHold(name) {
		return nil, fs.ErrNotExist
	}
	data, err := b.read(name)
	if err != nil && b.earlier != nil {
		data, err = b.earlier.read(name)
	}
	return data, err
}

// JITPath is the folder of the dumps: of a draft that adds none, the earlier bundle's.
func (b *Bundle) JITPath() string {
	if entries, _ := os.ReadDir(b.Path(JITDir)); len(entries) == 0 && b.earlier != nil {
		return b.earlier.Path(JITDir)
	}
	return b.Path(JITDir)
}

// RecordingPath is the bundle's perf.data: of a draft that has none, the earlier bundle's.
func (b *Bundle) RecordingPath() string {
	if !exists(b.Path(PerfDataFile)) && b.earlier != nil {
		return b.earlier.Path(PerfDataFile)
	}
	return b.Path(PerfDataFile)
}

// Holds reports whether the bundle has a source or IR file of that name.
func (b *Bundle) Holds(name string) bool { return b.mayHold(name) && exists(b.Path(name)) }

func (b *Bundle) mayHold(name string) bool {
	return under(name, JITDir) || isSource(name) && !b.NoSources
}

func (b *Bundle) read(name string) ([]byte, error) {
	root, err := os.OpenRoot(b.Dir)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	file, err := root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return readAtMost(file, MaxSourceSize)
}

// readAtMost refuses a large file, and all but a plain one, before it reads.
func readAtMost(file *os.File, limit int64) ([]byte, error) {
	info, err := file.Stat()
	switch {
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular():
		return nil, fmt.Errorf("%s is not a plain file", file.Name())
	case info.Size() > limit:
		return nil, fmt.Errorf("%s has %d bytes, and the limit is %d MiB", file.Name(), info.Size(), limit>>20)
	}
	data := make([]byte, info.Size())
	_, err = io.ReadFull(file, data)
	return data, err
}

func under(name, dir string) bool {
	return strings.HasPrefix(name, dir+"/") && path.Clean(name) == name
}

func isSource(name string) bool { return under(name, SourceDir) || under(name, spareSourceDir) }
