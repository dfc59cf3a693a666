// Package record profiles a command or a running process into a bundle: it
// runs a private daemon and a sampler, and turns what they write into a report.
package record

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"runtime"
	"syscall"
	"time"

	"go.uber.org/zap"

	"github.com/perfspewd/perfspewd/internal/attach"
	"github.com/perfspewd/perfspewd/internal/daemon"
	"github.com/perfspewd/perfspewd/internal/daemon/slabsaver"
	"github.com/perfspewd/perfspewd/internal/profile/bundle"
	"github.com/perfspewd/perfspewd/internal/profile/report"
	"github.com/perfspewd/perfspewd/internal/runtimes"
	"github.com/perfspewd/perfspewd/internal/wire"
	"github.com/perfspewd/perfspewd/lock"
)

// Options say how to record.
type Options struct {
	Dir       string // Of the bundle.
	Mode      wire.Mode
	PerfArgs  []string
	NoSources bool
	Version   string // Ours, for the manifest.
	Log       *zap.Logger
	// Notify gets what the user should know at once, one sentence at a time.
	Notify func(string)
}

// Result is a finished recording.
type Result struct {
	Bundle *bundle.Bundle
	Report *report.Report
}

// session is one recording.
type session struct {
	Options
	host     *runtimes.Host
	perf     string
	bundle   *bundle.Bundle
	sources  *sources
	private  string // The folder of the socket and the hooks.
	daemon   *daemon.Daemon
	probes   *attach.Session // Nil without the privilege.
	sampling *sampling
	// userTime is the CPU time that the job spent outside the kernel, as far as it is known.
	userTime time.Duration
	// signals keeps those that would end us from doing so before the bundle is whole.
	signals chan os.Signal
	undo    []func()
}

// open checks all that it can before anything runs. The caller closes the session.
func open(options Options) (_ *session, err error) {
	s := &session{Options: options, host: runtimes.NewHost(), signals: make(chan os.Signal, 1)}
	if s.perf, err = findPerf(); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			s.close()
		}
	}()
	for _, sig := range []os.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP} {
		if !signal.Ignored(sig) {
			signal.Notify(s.signals, sig)
		}
	}
	// Nor may a reader of our messages that has gone.
	brokenPipes := make(chan os.Signal, 1)
	signal.Notify(brokenPipes, syscall.SIGPIPE)
	s.undo = append(s.undo, func() { signal.Stop(s.signals); signal.Stop(brokenPipes) })

	if err := s.createBundle(); err != nil {
		return nil, err
	}
	// Not $TMPDIR: a socket's path is short, and RUBYOPT cannot hold a space.
	if s.private, err = os.MkdirTemp("/tmp", "perfspewd-record-"); err != nil {
		return nil, fmt.Errorf("%w; perf maps need a writable /tmp, such as --tmpfs /tmp:exec in a container", err)
	}
	s.undo = append(s.undo, func() { os.RemoveAll(s.private) })
	if err := os.Chmod(s.private, 0o755); err != nil { // The command may change its user.
		return nil, err
	}
	s.daemon, err = daemon.Start(daemon.Options{Socket: filepath.Join(s.private, "socket"),
		Dir: s.bundle.Path(bundle.JITDir), Mode: s.Mode, Log: s.Log, Extensions: []daemon.Extension{slabsaver.New()}})
	return s, err
}

func (s *session) createBundle() error {
	if err := os.MkdirAll(s.Dir, 0o755); err != nil {
		return fmt.Errorf("%w; choose another folder with -o", err)
	}
	// The daemon and the kernel report real paths.
	path, err := filepath.Abs(s.Dir)
	if err == nil {
		path, err = filepath.EvalSymlinks(path)
	}
	if err != nil {
		return err
	}
	if noexec(path) {
		return fmt.Errorf("%s is on a noexec mount, where a JIT cannot map its dump; choose another folder with -o", s.Dir)
	}
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	s.undo = append(s.undo, func() { dir.Close() })
	if errors.Is(lock.File(dir), lock.ErrHeld) {
		return fmt.Errorf("another recording is writing to %s; choose another folder with -o", s.Dir)
	}
	if s.bundle, err = bundle.Create(path); err != nil {
		return err
	}
	s.bundle.Arch, s.bundle.Writer, s.bundle.Sources = runtime.GOARCH, s.Version, map[string]string{}
	s.sources = &sources{bundle: s.bundle, off: s.NoSources, root: "/", uid: os.Geteuid(), placed: map[string]string{}}
	return nil
}

func (s *session) close() {
	s.stopDaemon()
	for _, undo := range s.undo {
		undo()
	}
}

func (s *session) stopDaemon() {
	if s.probes != nil {
		s.probes.Close()
		s.probes = nil
	}
	if s.daemon != nil {
		s.daemon.Close()
		s.bundle.LostFunctions, s.daemon = int64(s.daemon.Status().Totals.Lost), nil
	}
}

// rawData is the recording, before the JIT code in it has names.
func (s *session) rawData() string { return s.bundle.Path(filepath.Join(bundle.JITDir, "raw.data")) }

// warn tells the user, and the readers of the report.
func (s *session) warn(format string, args ...any) {
	warning := fmt.Sprintf(format, args...)
	s.bundle.Warnings = append(s.bundle.Warnings, warning)
	s.Notify(warning)
}
