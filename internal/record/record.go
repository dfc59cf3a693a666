// Package record profiles a command or a running process into a bundle: it
// runs a private daemon and a sampler, and turns what they write into a report.
package record

import (
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"go.uber.org/zap"

	"github.com/perfspewd/perfspewd/internal/attach"
	"github.com/perfspewd/perfspewd/internal/daemon"
	"github.com/perfspewd/perfspewd/internal/daemon/slabsaver"
	"github.com/perfspewd/perfspewd/internal/perfdata/sampler"
	"github.com/perfspewd/perfspewd/internal/profile/bundle"
	"github.com/perfspewd/perfspewd/internal/profile/report"
	"github.com/perfspewd/perfspewd/internal/runtimes"
	"github.com/perfspewd/perfspewd/internal/wire"
)

// Options say how to record.
type Options struct {
	Dir       string // Of the bundle.
	Mode      wire.Mode
	PerfArgs  []string
	NoSources bool
	Sources   []string // Folders and jars in which to look for sources.
	Title     string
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
	*builder
	perf     string // Stock perf, if it is the source.
	host     *runtimes.Host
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
	s := &session{builder: &builder{Options: options}, host: runtimes.NewHost(), signals: make(chan os.Signal, 1)}
	if len(s.PerfArgs) > 0 {
		s.perf, err = findPerf()
	} else {
		err = explainDenial(sampler.Try(), paranoia())
	}
	if err != nil {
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
	private, err := daemon.StartPrivate(daemon.Options{Dir: s.bundle.Path(bundle.JITDir), Mode: s.Mode, Log: s.Log,
		Extensions: []daemon.Extension{slabsaver.New()}})
	if err != nil {
		return nil, err
	}
	s.daemon, s.private = private.Daemon, private.Folder
	s.undo = append(s.undo, func() { _ = private.Remove() }) // What is left in /tmp does no harm.
	return s, nil
}

func (s *session) createBundle() error {
	if err := s.begin(); err != nil {
		return err
	}
	s.undo = append(s.undo, s.end)
	if noexec(s.bundle.Dir) {
		return fmt.Errorf("%s is on a noexec mount, where a JIT cannot map its dump; choose another folder with -o", s.Dir)
	}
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
