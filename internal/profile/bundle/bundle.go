// Package bundle is the folder that `perfspewd record` writes. Every path in
// it is relative, so that it can be moved to another machine.
package bundle

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/perfspewd/perfspewd/internal/profile"
)

// Version is the version of the layout and of the manifest.
const Version = 1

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
)

// ErrNotBundle means that a folder has no manifest of ours.
var ErrNotBundle = errors.New("not a folder that `perfspewd record` wrote")

// Manifest describes a recording.
type Manifest struct {
	Version int `json:"perfspewd_bundle"`

	Command    []string  `json:"command"`
	PID        int       `json:"pid"`
	ExitStatus *int      `json:"exit_status"` // Null if the process ran on.
	Start      time.Time `json:"start"`
	Seconds    float64   `json:"seconds"`
	Arch       string    `json:"arch"`
	Writer     string    `json:"perfspewd_version"`

	Event         string   `json:"event"`
	Samples       int64    `json:"samples"`
	SamplesTaken  int64    `json:"samples_taken,omitempty"` // If they were thinned to Samples.
	NamedPercent  float64  `json:"named_percent"`
	LostRecords   int64    `json:"lost_records"`   // By perf.
	LostFunctions int64    `json:"lost_functions"` // By the JITs or the daemon.
	Warnings      []string `json:"warnings,omitempty"`

	// Sources maps a file's name in the profile to its copy, where they differ.
	Sources map[string]string `json:"sources,omitempty"`
}

// Losses says what the recording lacks, and how to avoid that.
func (m *Manifest) Losses() []string {
	var losses []string
	if m.LostRecords > 0 {
		losses = append(losses, fmt.Sprintf("perf lost %d records; raise `ulimit -l`, sample less often (--perf-arg=-F499) or enlarge its buffer (--perf-arg=-m16M)", m.LostRecords))
	}
	if m.LostFunctions > 0 {
		losses = append(losses, fmt.Sprintf("%d JIT functions were lost on their way to the dump; check for a full disk or a starved machine", m.LostFunctions))
	}
	return losses
}

// Bundle is a folder and its manifest.
type Bundle struct {
	Dir string
	Manifest
}

// Open reads the manifest in dir.
func Open(dir string) (*Bundle, error) {
	b := &Bundle{Dir: dir}
	data, err := os.ReadFile(b.Path(ManifestFile))
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		return nil, fmt.Errorf("%s is %w: it has no %s", dir, ErrNotBundle, ManifestFile)
	} else if err != nil {
		return nil, err
	}
	err = json.Unmarshal(data, &b.Manifest)
	switch {
	case b.Version > Version:
		return nil, fmt.Errorf("%s is a version %d bundle, and this perfspewd reads version %d; upgrade it", dir, b.Version, Version)
	case err != nil:
		return nil, fmt.Errorf("%s: %w", b.Path(ManifestFile), err)
	case b.Version < 1:
		return nil, fmt.Errorf("%s is %w: its %s is another program's", dir, ErrNotBundle, ManifestFile)
	}
	return b, nil
}

// Create makes dir an empty bundle. It replaces an earlier bundle, and refuses
// to overwrite anything else.
func Create(dir string) (*Bundle, error) {
	abs, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	b := &Bundle{Dir: abs, Manifest: Manifest{Version: Version}}
	_, notBundle := Open(dir)
	for _, name := range []string{JITDir, SourceDir, PerfDataFile, ProfileFile, FoldedFile, SummaryFile, ReportFile, ManifestFile} {
		if _, err := os.Lstat(b.Path(name)); err == nil && notBundle != nil {
			return nil, fmt.Errorf("%s already holds %s and is no bundle; choose a new folder with -o", dir, name)
		}
		if err := os.RemoveAll(b.Path(name)); err != nil {
			return nil, err
		}
	}
	if err := os.MkdirAll(b.Path(JITDir), 0o755); err != nil {
		return nil, err
	}
	return b, b.Save()
}

// Path returns the path of a file in the bundle.
func (b *Bundle) Path(name string) string { return filepath.Join(b.Dir, name) }

// Write creates a file of the bundle. It replaces a link and does not follow
// it, as a bundle may come from anywhere.
func (b *Bundle) Write(name string, write func(io.Writer) error) error {
	if err := os.Remove(b.Path(name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	file, err := os.OpenFile(b.Path(name), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if err != nil {
		return err
	}
	return errors.Join(write(file), file.Close())
}

// Save writes the manifest.
func (b *Bundle) Save() error {
	return b.Write(ManifestFile, func(w io.Writer) error {
		encoder := json.NewEncoder(w)
		encoder.SetIndent("", "  ")
		encoder.SetEscapeHTML(false)
		return encoder.Encode(b.Manifest)
	})
}

// Profile reads the bundle's samples.
func (b *Bundle) Profile() (*profile.Profile, error) {
	p, err := readProfile(b.Path(ProfileFile))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s has no %s: its recording did not finish; record again", b.Dir, ProfileFile)
	}
	return p, err
}

// LoadProfile reads the samples of a bundle, or a pprof file such as merged shards.
func LoadProfile(path string) (*profile.Profile, error) {
	if info, err := os.Stat(path); err == nil && !info.IsDir() {
		return readProfile(path)
	}
	b, err := Open(path)
	if err != nil {
		return nil, err
	}
	return b.Profile()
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
// names. It reads nothing outside the bundle.
func (b *Bundle) Source(file string) ([]byte, error) {
	root, err := os.OpenRoot(b.Dir)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	if copied, ok := b.Sources[file]; ok {
		file = copied
	}
	return root.ReadFile(file)
}
