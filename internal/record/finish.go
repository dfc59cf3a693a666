package record

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/perfspewd/perfspewd/internal/addrspace"
	"github.com/perfspewd/perfspewd/internal/inject"
	"github.com/perfspewd/perfspewd/internal/perfscript"
	"github.com/perfspewd/perfspewd/internal/profile"
	"github.com/perfspewd/perfspewd/internal/profile/bundle"
	"github.com/perfspewd/perfspewd/internal/profile/report"
	"github.com/perfspewd/perfspewd/internal/srcline"
)

// maxProblems keeps a test suite's thousand processes from filling the page.
const maxProblems = 5

// finish stops perf and fills the bundle. collect gathers a process's files,
// and each of drains brings files up to date once perf has stopped.
func (s *session) finish(collect func([]inject.Process) error, drains ...func()) (*Result, error) {
	slow := time.AfterFunc(3*time.Second, func() { s.Notify(`writing the profile; Ctrl-\ gives up`) })
	defer slow.Stop()

	// Whatever perf wrote before it failed is still worth having.
	perfErr := s.stopSampling()
	for _, drain := range drains {
		drain()
	}
	s.stopDaemon()
	processes, err := s.inject()
	if err != nil {
		return nil, errors.Join(perfErr, err)
	}
	// Moving a large dump to another file system takes as long as all the rest.
	collected := make(chan error, 1)
	go func() { collected <- collect(processes) }()
	profile, err := s.readProfile()
	if err := <-collected; err != nil {
		s.warn("not all dumps and maps are in the bundle: %v", err)
	}
	if err != nil {
		return nil, errors.Join(perfErr, err)
	}
	written := make(chan error, 1)
	go func() { written <- s.bundle.Write(bundle.ProfileFile, profile.WritePprof) }()
	result := &Result{Bundle: s.bundle, Report: report.New(s.bundle, profile)}
	return result, errors.Join(perfErr, result.Report.WriteFiles(), <-written, s.bundle.Save(), s.share())
}

func (s *session) inject() ([]inject.Process, error) {
	jit := s.bundle.Path(bundle.JITDir)
	result, err := inject.Run(addrspace.Options{Input: s.rawData(), Dirs: []string{jit}}, inject.Target{
		Output: s.bundle.Path(bundle.PerfDataFile), ObjectDir: jit, ObjectPrefix: bundle.JITDir, SourcePath: s.sources.place,
	})
	if err != nil {
		return nil, err
	}
	s.bundle.LostFunctions = max(s.bundle.LostFunctions, int64(result.Lost))
	// A dump's faults matter only if they left samples without a name.
	if result.NamedShare() < 0.99 {
		warnings := result.Warnings()
		for _, warning := range warnings[:min(maxProblems, len(warnings))] {
			s.warn("%s", warning)
		}
	}
	return result.Processes, os.Remove(s.rawData())
}

func (s *session) readProfile() (*profile.Profile, error) {
	recording, err := perfscript.Read(s.perf, s.bundle.Dir, bundle.PerfDataFile)
	if err != nil {
		return nil, err
	}
	p := &profile.Profile{Event: "cpu-clock", Unit: profile.Nanoseconds}
	if len(recording.Profiles) > 0 {
		p = recording.Profiles[0]
	}
	if len(recording.Profiles) > 1 {
		s.warn("the report shows %s, the event with most samples; the others are in perf.data", p.Event)
	}
	p.Start, p.Duration = s.bundle.Start, time.Duration(s.bundle.Seconds*float64(time.Second))
	for _, err := range srcline.Resolve(p, s.bundle.Dir) {
		s.warn("%v", err)
	}
	s.sources.placeNative(p)
	s.explainGaps(p)

	totals := p.Totals()
	s.bundle.Event, s.bundle.Samples, s.bundle.LostRecords = p.Event, totals.All.Count, recording.Lost
	s.bundle.NamedPercent = totals.Named.Percent(totals.All)
	return p, nil
}

// share gives the files that perf and the daemon keep private the mode of the
// manifest, as the step that uploads a bundle often runs as another user.
func (s *session) share() error {
	manifest, err := os.Stat(s.bundle.Path(bundle.ManifestFile))
	if err != nil {
		return err
	}
	errs := []error{os.Chmod(s.bundle.Path(bundle.PerfDataFile), manifest.Mode())}
	err = filepath.WalkDir(s.bundle.Path(bundle.JITDir), func(path string, entry fs.DirEntry, err error) error {
		if err == nil && (entry.IsDir() || entry.Type().IsRegular()) {
			err = adopt(path, manifest.Mode())
		}
		errs = append(errs, err)
		return nil
	})
	return errors.Join(append(errs, err)...)
}

// adopt also takes what belongs to a process of another user. A folder comes
// before its files, so that its user can no longer swap them.
func adopt(path string, mode fs.FileMode) error {
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	if info.IsDir() {
		mode |= mode & 0o444 >> 2
	}
	// A file with a second name may belong elsewhere, and only root can take another's.
	linked := !info.IsDir() && info.Sys().(*syscall.Stat_t).Nlink > 1
	if linked || owner(info) != os.Geteuid() && file.Chown(os.Geteuid(), os.Getegid()) != nil {
		return nil //nolint:nilerr // It stays as it is.
	}
	return file.Chmod(mode)
}
