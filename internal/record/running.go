package record

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/prometheus/procfs"

	"github.com/perfspewd/perfspewd/internal/daemon"
	"github.com/perfspewd/perfspewd/internal/dumpfile"
	"github.com/perfspewd/perfspewd/internal/inject"
	"github.com/perfspewd/perfspewd/internal/proc"
	"github.com/perfspewd/perfspewd/internal/profile/bundle"
	"github.com/perfspewd/perfspewd/lock"
	"github.com/perfspewd/perfspewd/perfmap"
)

// patience is how long a JVM or another daemon has to answer.
const patience = 20 * time.Second

// target is a process that we did not start.
type target struct {
	*proc.Process
	fs        procfs.Proc
	jvm       bool
	streaming bool // To a daemon that runs.
	hadMap    bool
}

// Running records a process until it exits, a signal arrives, or a duration
// other than zero has passed.
func Running(options Options, pid int, duration time.Duration) (*Result, error) {
	t, err := inspect(pid)
	if err != nil {
		return nil, err
	}
	defer t.Close()
	s, err := open(options)
	if err != nil {
		return nil, err
	}
	defer s.close()
	s.describe(t)
	if t.streaming && s.ModeGiven {
		if err := s.borrowSetting(t); err != nil {
			return nil, err
		}
	}
	s.loadProbes(nil)

	ownMap := t.jvm && !t.streaming && !s.nameJVM(t)
	if ownMap {
		s.writeJVMMap(t) // In case it exits meanwhile.
	}
	s.probes.follow(pid) // After the agent, so that the probes leave the JVM to it.
	if err := s.startSampling(pid, false); err != nil {
		return nil, err
	}
	before := t.userTime()
	s.await(t, duration)
	s.userTime = t.userTime() - before
	return s.finish(func(processes []inject.Process) error { return s.collectOthers(t, processes) }, func() {
		if t.streaming {
			_ = t.control().Flush() // One that cannot be asked has written all but the last few milliseconds.
		} else if ownMap && !t.Exited() {
			s.writeJVMMap(t)
		}
	})
}

// describe tells the bundle whose process it holds.
func (s *session) describe(t *target) {
	argv, _ := t.fs.CmdLine() // A process that has just exited has neither.
	s.bundle.Cwd, _ = t.fs.Cwd()
	s.bundle.Command, s.bundle.UID = bundle.Redact(argv), t.UID
	if t.UID != os.Geteuid() {
		s.bundle.Restrict("another user's process")
	}
	if root := fmt.Sprintf("/proc/%d/root", t.PID); !sameFile(root, "/") {
		s.sources.root = root
		s.bundle.Restrict("a container's process")
	}
}

func inspect(pid int) (*target, error) {
	fs, err := procfs.NewProc(pid)
	if err != nil {
		return nil, fmt.Errorf("there is no process %d", pid)
	}
	maps, err := fs.ProcMaps()
	if errors.Is(err, os.ErrPermission) {
		return nil, fmt.Errorf("process %d is not yours to inspect; run as its user, or as root", pid)
	} else if err != nil {
		return nil, err
	}
	t := &target{fs: fs}
	for _, m := range maps {
		name := filepath.Base(m.Pathname)
		t.jvm = t.jvm || strings.HasPrefix(name, "libjvm.so")
		_, isDump := dumpfile.PID(name)
		t.streaming = t.streaming || isDump && served(m.Pathname)
	}
	_, err = os.Lstat(perfmap.Path(pid))
	t.hadMap = err == nil
	t.Process, err = proc.Open(pid)
	return t, err
}

// userTime is zero once the process is gone.
func (t *target) userTime() time.Duration {
	stat, _ := t.fs.Stat()
	return time.Duration(stat.UTime) * proc.Tick
}

// served reports whether a daemon has the dump open, and so holds its side file's lock.
func served(dump string) bool {
	side, _, err := openRegular(dumpfile.SidePath(dump), 0)
	if err != nil {
		return false
	}
	defer side.Close()
	return errors.Is(lock.File(side), lock.ErrHeld)
}

func (s *session) await(t *target, duration time.Duration) {
	var timeout <-chan time.Time
	if duration > 0 {
		timeout = time.After(duration)
	} else {
		s.Notify(fmt.Sprintf("recording process %d; press Ctrl-C to stop", t.PID))
	}
	select {
	case <-timeout:
	case <-t.Done():
	case <-s.sampling.done:
	case <-s.signals:
	}
}

// control talks to the process's own daemon.
func (t *target) control() daemon.Control {
	control := daemon.Control{FlushTime: patience}
	env, _ := t.fs.Environ()
	for _, variable := range env {
		if socket, ok := strings.CutPrefix(variable, "PERFSPEW_SOCKET="); ok {
			control.Socket = socket
		}
	}
	return control
}

// borrowSetting gives the process's own daemon our setting until the session closes.
func (s *session) borrowSetting(t *target) error {
	control := t.control()
	old, err := control.Setting()
	ours := s.Setting
	if old.Gently, ours.Gently = true, true; err == nil {
		err = control.Set(ours)
	}
	if err != nil {
		return fmt.Errorf("cannot set the mode of the daemon that process %d streams to: %w", t.PID, err)
	}
	s.undo = append(s.undo, func() {
		if err := control.Set(old); err != nil {
			s.Notify(fmt.Sprintf("the daemon's mode could not be set back to %s: %v", old.Mode, err))
		}
	})
	return nil
}

func sameFile(a, b string) bool {
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}
