package record

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"sync"

	"github.com/perfspewd/perfspewd/internal/addrspace"
	"github.com/perfspewd/perfspewd/internal/dumpfile"
	"github.com/perfspewd/perfspewd/internal/inject"
	"github.com/perfspewd/perfspewd/internal/perfdata"
	"github.com/perfspewd/perfspewd/internal/profile"
	"github.com/perfspewd/perfspewd/internal/profile/bundle"
	"github.com/perfspewd/perfspewd/internal/profile/code"
	"github.com/perfspewd/perfspewd/internal/profile/report"
	"github.com/perfspewd/perfspewd/internal/text"
)

// builder turns a raw recording into a bundle. It needs no live session.
type builder struct {
	Options
	bundle  *bundle.Draft
	sources *sources
	input   string                                       // The recording that the draft's is made from, if it is someone else's.
	explain func(*profile.Profile, *addrspace.Recording) // If set, it warns of what the profile lacks.

	run     bundle.Run     // As far as it was measured beside the samples.
	earlier *bundle.Bundle // The bundle that this run is added to, if any.

	binaries addrspace.Binaries
	unwinder *addrspace.Unwinder // Nil unless this process wrote the raw recording.
	counts   perfdata.Compacted
	usage    *inject.Usage
	sampled  map[string]*sampledDump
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
	if b.Append {
		if b.earlier, err = b.bundle.AddRun(); err != nil && !errors.Is(err, bundle.ErrNotBundle) && !errors.Is(err, bundle.ErrUnfinished) {
			b.end()
			return err
		}
	}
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
	b.binaries.Close()
	b.sources.roots.close()
	b.bundle.Close()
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
	recording, err := b.openRecording()
	if err != nil {
		return nil, err
	}
	defer recording.Close()
	p, err := b.readProfile(recording)
	if err != nil {
		return nil, err
	}
	processes := b.usage.Result().Processes
	b.deriveFrom(processes)
	b.deriveFromBinaries(p)
	b.sources.placeAll(append(bundle.SourceFiles(p), b.otherSources()...))
	if b.sources.failure != nil {
		b.warn("not all sources are in the bundle: %v", b.sources.failure)
	}
	if b.explain != nil {
		b.explain(p, recording)
	}
	if p, err = b.addRun(p); err != nil {
		return nil, err
	}
	result := &Result{Report: report.New(b.bundle.Bundle, p)}
	totals := result.Report.Sums()
	b.bundle.Event, b.bundle.Samples, b.bundle.NamedPercent = p.Event, totals.All.Count, totals.Named.Percent(totals.All)
	result.Report.UseCode(sync.OnceValues(func() (*code.Run, error) { return code.New(recording, &b.binaries, b.bundle.Source) }))
	err = b.bundle.WithRoom(func() error {
		written := make(chan error, 1)
		go func() { written <- b.bundle.Write(bundle.ProfileFile, result.Report.Judge().WritePprof) }()
		return errors.Join(result.Report.WriteFiles(b.bundle), <-written)
	})
	if err != nil {
		return nil, err
	}

	warnings := len(b.bundle.Warnings)
	if err := b.writePerfData(); err != nil {
		os.Remove(b.bundle.Path(b.bundle.PerfData()))
		b.warn("the bundle has no perf.data: %v", err)
	}
	b.findSampled()
	if err := errors.Join(b.shrinkOwn(), collect(processes)); err != nil {
		b.warn("not all dumps and maps are in the bundle: %v", err)
	}
	if len(b.bundle.Warnings) > warnings {
		_ = b.bundle.WithRoom(func() error { return result.Report.WriteFiles(b.bundle) }) // Or else the first ones stay.
	}
	return result, nil
}

// otherSources lists the files behind the views of a function that its lines in the profile do not show.
func (b *builder) otherSources() (files []string) {
	for f := range b.usage.Reached {
		if f.Load == nil || f.Load.InlineOffset == 0 {
			continue
		}
		if body, err := b.usage.Read(f); err == nil && len(body.Lines.Others) > 0 {
			for _, file := range body.Lines.Files {
				file, _, _ = dumpfile.SplitGraph(file)
				files = append(files, file)
			}
		}
	}
	return slices.DeleteFunc(files, func(file string) bool { return file == "" || b.inBundle(file) })
}

func (b *builder) writePerfData() error {
	_, err := b.usage.Write(inject.Target{Output: b.bundle.Path(b.bundle.PerfData()),
		ObjectDir: b.bundle.Path(b.bundle.JIT), ObjectPrefix: b.bundle.JIT, SourcePath: b.sources.place, Binaries: &b.binaries})
	return err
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
