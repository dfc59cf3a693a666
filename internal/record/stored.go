package record

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/perfspewd/perfspewd/internal/inject"
	"github.com/perfspewd/perfspewd/internal/profile"
	"github.com/perfspewd/perfspewd/internal/profile/bundle"
	"github.com/perfspewd/perfspewd/internal/profile/report"
	"github.com/perfspewd/perfspewd/internal/runtimes"
)

// Convert makes a bundle of anyone's recording. That and its dumps stay as they are.
func Convert(options Options, input string) (*Result, error) {
	info, err := os.Stat(input)
	if err != nil {
		return nil, err
	}
	b := &builder{Options: options, input: input}
	if err := b.begin(); err != nil {
		return nil, err
	}
	defer b.end()
	if ours, err := os.Stat(filepath.Join(b.Dir, bundle.PerfDataFile)); err == nil && os.SameFile(info, ours) {
		return nil, errors.New("the new bundle would replace the recording; choose another folder with -o")
	}
	if b.bundle.Cwd, err = unix.Getwd(); err != nil {
		return nil, err
	}
	// Whoever wrote the recording chose the files that it names.
	b.bundle.UID, b.bundle.Start = owner(info), info.ModTime()
	b.bundle.Title = cmp.Or(b.Title, filepath.Base(input))
	b.bundle.Derive(input)
	if err := b.compactInput(info.Size()); err != nil {
		return nil, fmt.Errorf("%s: %w", input, err)
	}
	return b.build(b.copyAll)
}

// Resume finishes what a recording that was killed, or that failed, left in the
// draft options.Dir.
func Resume(options Options) (*Result, error) {
	b := &builder{Options: options}
	if err := b.open(bundle.Resume); err != nil {
		return nil, err
	}
	defer b.end()
	if b.bundle.JIT != bundle.JITDir {
		var err error
		if b.earlier, err = b.bundle.AddRun(); err != nil {
			return nil, err
		}
	}
	if raw, err := os.Stat(b.bundle.Raw()); err == nil && b.bundle.Seconds == 0 {
		b.bundle.Seconds = max(0, raw.ModTime().Sub(b.bundle.Start).Seconds())
		b.warn("record was killed, and the profile ends there")
	}
	dumps := b.bundle.Dumps
	if _, err := os.Stat(dumps); err != nil { // As after a reboot.
		b.bundle.Dumps = ""
	}
	return b.build(func(processes []inject.Process) error {
		err := b.copyAll(processes)
		if err == nil {
			runtimes.RemoveDumps(dumps)
		}
		return err
	})
}

func (b *builder) copyAll(processes []inject.Process) error { return b.collectOthers(nil, processes) }

// Rewrite writes the reports of a bundle again, from p, which is its profile.
// It adds the sources that it lacks from options.Sources.
func Rewrite(options Options, p *profile.Profile) (*Result, error) {
	b := &builder{Options: options}
	if err := b.open(bundle.Begin); err != nil {
		return nil, err
	}
	defer b.end()
	earlier, err := b.bundle.Keep()
	if err != nil {
		return nil, err
	}
	if earlier.NoSources && len(b.Sources) > 0 {
		return nil, errors.New("the bundle was made with --no-sources, and takes none")
	}
	sources := b.bundle.Sources
	maps.Copy(sources, earlier.Sources)
	b.bundle.Manifest = earlier.Manifest
	b.bundle.Version, b.bundle.Sources = bundle.Version, sources
	b.applyOptions()

	b.sources.onlyRoots = true
	for _, file := range bundle.SourceFiles(p) {
		if name := cmp.Or(sources[file], file); earlier.Holds(name) {
			b.bundle.Derive(earlier.Path(name))
		} else if name := b.sources.place(file); name != file {
			sources[file] = name
		}
	}
	result := &Result{Report: report.New(b.bundle.Bundle, p)}
	err = b.bundle.WithRoom(func() error { return result.Report.WriteFiles(b.bundle) })
	if err = cmp.Or(err, b.sources.failure); err != nil {
		return nil, err
	}
	result.Bundle, err = b.bundle.Commit()
	return result, err
}
