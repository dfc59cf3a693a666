package record

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"

	"github.com/perfspewd/perfspewd/internal/inject"
	"github.com/perfspewd/perfspewd/internal/perfdata"
	"github.com/perfspewd/perfspewd/internal/profile"
	"github.com/perfspewd/perfspewd/internal/profile/bundle"
	"github.com/perfspewd/perfspewd/internal/profile/report"
	"github.com/perfspewd/perfspewd/internal/text"
)

// builder turns a raw recording into a bundle. It needs no live session.
type builder struct {
	Options
	perf    string
	bundle  *bundle.Draft
	sources *sources
	input   string                 // The raw recording, if it is not the draft's own.
	explain func(*profile.Profile) // If set, it warns of what the profile lacks.
}

// begin starts a draft. The caller calls end.
func (b *builder) begin() error {
	err := b.open(bundle.Begin)
	if err != nil {
		return err
	}
	if err := b.bundle.CheckNames(); err != nil {
		b.end()
		return fmt.Errorf("%w; move that away, or choose another folder with -o", err)
	}
	b.bundle.Arch, b.bundle.Writer = runtime.GOARCH, b.Version
	return nil
}

func (b *builder) open(draft func(dir string) (*bundle.Draft, error)) error {
	roots, err := openSourceRoots(b.Sources)
	if err != nil {
		return err
	}
	if b.bundle, err = draft(b.Dir); err != nil {
		roots.close()
		return fmt.Errorf("cannot write the bundle: %w", err)
	}
	b.sources = newSources(b.bundle, roots)
	b.applyOptions()
	return nil
}

func (b *builder) applyOptions() {
	b.bundle.NoSources = b.bundle.NoSources || b.NoSources
	if b.Title != "" {
		b.bundle.Title = b.Title
	}
}

func (b *builder) end() {
	b.sources.roots.close()
	b.bundle.Close()
}

// rawData is the recording, before the JIT code in it has names.
func (b *builder) rawData() string {
	return cmp.Or(b.input, b.bundle.Raw())
}

// warn tells the user, and the readers of the report.
func (b *builder) warn(format string, args ...any) {
	warning := fmt.Sprintf(format, args...)
	if !slices.Contains(b.bundle.Warnings, warning) {
		b.bundle.Warnings = append(b.bundle.Warnings, warning)
		b.Notify(warning)
	}
}

// build fills the draft and commits it. collect gathers the processes' files.
// If that fails, the draft stays for Resume.
func (b *builder) build(collect func([]inject.Process) error) (*Result, error) {
	if b.input == "" {
		b.bundle.Hold()
		_ = b.bundle.Save() // On a full disk, the earlier notes stay.
	}
	result, err := b.fill(collect)
	if err == nil {
		result.Bundle, err = b.bundle.Commit()
	}
	switch {
	case err == nil:
		if b.bundle.Private != "" && os.Getenv("SUDO_UID") != "" && os.Geteuid() == 0 {
			b.Notify("only root can read the bundle, as not everyone can read " + b.bundle.Private)
		}
		return result, nil
	case b.input == "" && bundle.Unfinished(b.bundle.Dir) != "":
		return nil, fmt.Errorf("%w; the samples are kept, and `perfspewd report %s` tries again",
			err, text.ShellWord(b.bundle.Dir))
	}
	return nil, err
}

// fill writes the reports before all that a reader can do without, as the disk may be nearly full.
func (b *builder) fill(collect func([]inject.Process) error) (*Result, error) {
	p, processes, err := b.readProfile()
	if err != nil {
		return nil, err
	}
	b.deriveFrom(processes)
	b.deriveFromBinaries(p)
	b.sources.placeAll(p)
	if b.sources.failure != nil {
		b.warn("not all sources are in the bundle: %v", b.sources.failure)
	}
	if b.explain != nil {
		b.explain(p)
	}
	totals := p.Sum()
	b.bundle.Event, b.bundle.Samples, b.bundle.NamedPercent = p.Event, totals.All.Count, totals.Named.Percent(totals.All)

	result := &Result{Report: report.New(b.bundle.Bundle, p)}
	err = b.bundle.WithRoom(func() error {
		written := make(chan error, 1)
		go func() { written <- b.bundle.Write(bundle.ProfileFile, p.WritePprof) }()
		return errors.Join(result.Report.WriteFiles(b.bundle), <-written)
	})
	if err != nil {
		return nil, err
	}

	warnings := len(b.bundle.Warnings)
	if err := b.writePerfData(); err != nil {
		os.Remove(b.bundle.Path(bundle.PerfDataFile))
		b.warn("the bundle has no perf.data: %v", err)
	}
	if err := collect(processes); err != nil {
		b.warn("not all dumps and maps are in the bundle: %v", err)
	}
	if len(b.bundle.Warnings) > warnings {
		_ = b.bundle.WithRoom(func() error { return result.Report.WriteFiles(b.bundle) }) // Or else the first ones stay.
	}
	return result, nil
}

// writePerfData leaves perf.data without the command line, which perf stores whole.
func (b *builder) writePerfData() error {
	return perfdata.EraseCommand(b.bundle.Path(bundle.PerfDataFile))
}

// deriveFromBinaries restricts the bundle to those who can read the binaries whose symbols it holds.
func (b *builder) deriveFromBinaries(p *profile.Profile) {
	seen := map[string]bool{}
	for _, l := range p.Locations {
		if l.Tier == profile.Native && !seen[l.Object] && filepath.IsAbs(l.Object) {
			seen[l.Object] = true
			b.bundle.Derive(l.Object)
		}
	}
}
