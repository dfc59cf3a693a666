package record

import (
	"errors"
	"fmt"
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

	"golang.org/x/sys/unix"

	"github.com/perfspewd/perfspewd/feedback"
	"github.com/perfspewd/perfspewd/internal/dumpfile"
	"github.com/perfspewd/perfspewd/internal/inject"
	"github.com/perfspewd/perfspewd/perfmap"
)

// collectOwn moves the dumps and maps of the command's processes into the
// bundle, and removes what else our switches made them write.
func (s *session) collectOwn(processes []inject.Process) error {
	var errs []error
	pids, dirs, taken := map[int]bool{}, map[string]bool{s.bundle.Cwd: true, "/tmp": true}, map[string]bool{}
	wanted := s.host.UserWantsFiles()
	for _, p := range processes {
		pids[int(p.PID)] = true
		for _, path := range append(p.Dumps, p.Map) {
			// A forked child lists its parent's dump too.
			if path == "" || s.inBundle(path) || taken[path] {
				continue
			}
			dirs[filepath.Dir(path)], taken[path] = true, true
			switch info, err := os.Lstat(path); {
			case served(path): // The command runs a daemon of its own.
				errs = append(errs, s.copyDump(path))
			case err == nil && s.fromBefore(info), wanted && !strings.HasPrefix(path, s.host.Dumps):
				errs = append(errs, s.copy(path))
			default:
				errs = append(errs, s.move(path, p))
			}
		}
	}
	for dir := range dirs {
		s.sweep(dir, pids, taken)
	}
	return errors.Join(errs...)
}

// collectOthers copies the files of processes that we did not start. t is the
// one that we attached to, if any.
func (b *builder) collectOthers(t *target, processes []inject.Process) error {
	var errs []error
	taken := map[string]bool{}
	for _, p := range processes {
		for _, path := range p.Dumps {
			if !b.inBundle(path) && !taken[path] {
				errs, taken[path] = append(errs, b.copyDump(path)), true
			}
		}
		switch {
		case p.Map == "" || b.inBundle(p.Map):
		case t != nil && !t.hadMap && p.Map == perfmap.Path(t.PID) && (t.jvm && !t.streaming || b.ownDaemonServed(p)):
			errs = append(errs, b.move(p.Map, p)) // It was written for us.
		default:
			errs = append(errs, b.copy(p.Map))
		}
	}
	return errors.Join(errs...)
}

// deriveFrom restricts the bundle to those who can read the processes' files.
// Of those in our own folders, the bundle has the originals.
func (b *builder) deriveFrom(processes []inject.Process) {
	for _, p := range processes {
		for _, path := range append(p.Dumps, p.Map) {
			ours := b.inBundle(path) || b.bundle.Dumps != "" && strings.HasPrefix(path, b.bundle.Dumps+"/")
			if path != "" && !ours && (path != p.Map || !b.ownDaemonServed(p)) {
				b.bundle.Derive(path)
			}
		}
	}
}

func (b *builder) ownDaemonServed(p inject.Process) bool {
	return slices.ContainsFunc(p.Dumps, func(dump string) bool {
		_, err := os.Lstat(dumpfile.SidePath(dump))
		return b.inBundle(dump) && err == nil
	})
}

func (b *builder) inBundle(path string) bool { return strings.HasPrefix(path, b.bundle.Dir+"/") }

// nameFor returns a free name in the bundle: a process that changes its folder
// and runs another program has two dumps of one name.
func (b *builder) nameFor(path string) (string, error) {
	for dir, n := b.bundle.JIT, 2; ; dir, n = filepath.Join(b.bundle.JIT, strconv.Itoa(n)), n+1 {
		name := filepath.Join(dir, filepath.Base(path))
		if _, err := os.Lstat(b.bundle.Path(name)); err != nil {
			return name, os.MkdirAll(b.bundle.Path(dir), 0o700)
		}
	}
}

// move removes the original only once the bundle has all of it.
func (b *builder) move(path string, p inject.Process) error {
	// Through a descriptor or a second name, others could still change a file that was only renamed.
	var stat unix.Stat_t
	exited := errors.Is(unix.Kill(int(p.PID), 0), unix.ESRCH)
	if exited && b.sampled[path] == nil && unix.Lstat(path, &stat) == nil && stat.Mode&unix.S_IFMT == unix.S_IFREG && stat.Nlink == 1 {
		if name, err := b.nameFor(path); err == nil && os.Rename(path, b.bundle.Path(name)) == nil {
			return nil
		}
	}
	if err := b.copy(path); err != nil {
		return err
	}
	return os.Remove(path)
}

func (b *builder) copy(path string) error {
	file, _, err := openRegular(path, syscall.O_NOFOLLOW)
	if err != nil {
		return err
	}
	defer file.Close()
	name, err := b.nameFor(path)
	if d := b.sampled[path]; err == nil && d != nil {
		err = b.writeSampled(name, d)
	} else if err == nil {
		err = b.bundle.Write(name, copyOf(file))
	}
	if err != nil {
		return fmt.Errorf("%s stays where it is: %w", path, err)
	}
	return nil
}

// copyDump copies a dump, and what a daemon keeps beside it.
func (b *builder) copyDump(path string) error {
	errs := []error{b.copy(path)}
	besides := []string{strings.TrimSuffix(path, ".dump") + feedback.Extension}
	if b.sampled[path] == nil {
		besides = append(besides, dumpfile.SidePath(path))
	}
	for _, beside := range besides {
		if err := b.copy(beside); !errors.Is(err, fs.ErrNotExist) {
			b.bundle.Derive(beside)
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

// sweep spares what was to be taken: if that is still there, the bundle lacks it.
func (s *session) sweep(dir string, pids map[int]bool, taken map[string]bool) {
	entries, _ := os.ReadDir(dir) // The command may have removed it.
	for _, entry := range entries {
		match := litter.FindStringSubmatch(entry.Name())
		if match == nil {
			continue
		}
		pid, _ := strconv.Atoi(strings.Join(match[1:], ""))
		if path := filepath.Join(dir, entry.Name()); pids[pid] && !taken[path] && s.isLitter(path) {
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
	return err == nil && !wantedLog.Match(head) && !served(path) && !s.fromBefore(info)
}

// fromBefore reports whether a file was left by an earlier process with the same pid.
func (s *session) fromBefore(info fs.FileInfo) bool {
	return info.ModTime().Before(s.bundle.Start.Add(-clockTick))
}

// clockTick is how far the times of files may lag behind the clock.
const clockTick = 2 * time.Second

func owner(info fs.FileInfo) int { return int(info.Sys().(*syscall.Stat_t).Uid) }
