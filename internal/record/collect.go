package record

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/perfspewd/perfspewd/feedback"
	"github.com/perfspewd/perfspewd/internal/dumpfile"
	"github.com/perfspewd/perfspewd/internal/inject"
	"github.com/perfspewd/perfspewd/internal/profile/bundle"
	"github.com/perfspewd/perfspewd/perfmap"
)

// collectOwn moves the dumps and maps of the command's processes into the
// bundle, and removes what else our switches made them write.
func (s *session) collectOwn(processes []inject.Process) error {
	var errs []error
	pids, dirs := map[int]bool{}, map[string]bool{s.sources.cwd: true, "/tmp": true}
	for _, p := range processes {
		pids[int(p.PID)] = true
		for _, path := range append(p.Dumps, p.Map) {
			if path == "" || s.inBundle(path) {
				continue
			}
			dirs[filepath.Dir(path)] = true
			if served(path) { // The command runs a daemon of its own.
				errs = append(errs, s.copyDump(path))
			} else {
				errs = append(errs, s.move(path))
			}
		}
	}
	for dir := range dirs {
		s.sweep(dir, pids)
	}
	return errors.Join(errs...)
}

// collectOthers copies the files of processes that run on.
func (s *session) collectOthers(t *target, processes []inject.Process) error {
	var errs []error
	for _, p := range processes {
		for _, path := range p.Dumps {
			if !s.inBundle(path) {
				errs = append(errs, s.copyDump(path))
			}
		}
		switch {
		case p.Map == "":
		case !t.hadMap && p.Map == perfmap.Path(t.PID) && (t.jvm && !t.streaming || slices.ContainsFunc(p.Dumps, s.inBundle)):
			errs = append(errs, s.move(p.Map)) // It was written for us.
		default:
			errs = append(errs, s.copy(p.Map))
		}
	}
	return errors.Join(errs...)
}

func (s *session) inBundle(path string) bool { return strings.HasPrefix(path, s.bundle.Dir+"/") }

// nameFor returns a free name in the bundle: a process that changes its folder
// and runs another program has two dumps of one name.
func (s *session) nameFor(path string) (string, error) {
	for dir, n := bundle.JITDir, 2; ; dir, n = filepath.Join(bundle.JITDir, strconv.Itoa(n)), n+1 {
		name := filepath.Join(dir, filepath.Base(path))
		if _, err := os.Lstat(s.bundle.Path(name)); err != nil {
			return name, os.MkdirAll(s.bundle.Path(dir), 0o755)
		}
	}
}

func (s *session) move(path string) error {
	name, err := s.nameFor(path)
	if err == nil {
		err = os.Rename(path, s.bundle.Path(name))
	}
	if errors.Is(err, syscall.EXDEV) {
		if err = s.copy(path); err == nil {
			err = os.Remove(path)
		}
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil // A forked child lists its parent's dump too.
	}
	return err
}

func (s *session) copy(path string) error {
	file, _, err := openRegular(path, syscall.O_NOFOLLOW)
	if err != nil {
		return err
	}
	defer file.Close()
	name, err := s.nameFor(path)
	if err != nil {
		return err
	}
	return copyInto(s.bundle, name, file)
}

// copyDump copies a dump, and what a daemon keeps beside it.
func (s *session) copyDump(path string) error {
	errs := []error{s.copy(path)}
	for _, beside := range []string{dumpfile.SidePath(path), strings.TrimSuffix(path, ".dump") + feedback.Extension} {
		if err := s.copy(beside); !errors.Is(err, fs.ErrNotExist) {
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}

var (
	// litter matches V8's logs, .NET's list of assemblies, and a dump that could not be mapped.
	litter = regexp.MustCompile(`^(?:isolate-0x[0-9a-f]+-(\d+)-v8\.log|perfinfo-(\d+)\.map|jit-(\d+)\.dump)$`)
	// wantedLog matches what V8 logs only for the user's own flags, such as --prof.
	wantedLog = regexp.MustCompile(`(?m)^(?:profiler|shared-library|code-creation|script|map-create|timer-event-start),`)
)

func (s *session) sweep(dir string, pids map[int]bool) {
	entries, _ := os.ReadDir(dir) // The command may have removed it.
	for _, entry := range entries {
		match := litter.FindStringSubmatch(entry.Name())
		if match == nil {
			continue
		}
		pid, _ := strconv.Atoi(strings.Join(match[1:], ""))
		if path := filepath.Join(dir, entry.Name()); pids[pid] && s.isLitter(path) {
			os.Remove(path)
		}
	}
}

func (s *session) isLitter(path string) bool {
	file, info, err := openRegular(path, syscall.O_NOFOLLOW)
	if err != nil {
		return false
	}
	defer file.Close()
	head, err := io.ReadAll(io.LimitReader(file, 64<<10))
	return err == nil && !wantedLog.Match(head) && !served(path) && !info.ModTime().Before(s.bundle.Start.Add(-clockTick))
}

// clockTick is how far the times of files may lag behind the clock.
const clockTick = 2 * time.Second

func owner(info fs.FileInfo) int { return int(info.Sys().(*syscall.Stat_t).Uid) }
