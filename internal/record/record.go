// Package record profiles a command or a running process into a bundle: it
// runs a private daemon and a sampler, and turns what they write into a report.
package record

import (
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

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
	Dir string // Of the bundle.
	daemon.Setting
	// ModeGiven says that the user chose the setting, which a running process's own daemon then gets too.
	ModeGiven  bool
	PerfArgs   []string
	NoSources  bool
	Sources    []string // Folders and jars in which to look for sources.
	Append     bool     // Add a run to the bundle in Dir, if there is one.
	DumpDirs   []string // Where else the dumps of a stored recording may lie.
	LeaveAlone []string // The runtimes that get no switch.
	Title      string
	Version    string // Ours, for the manifest.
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
	perf      string // Stock perf, if it is the source.
	host      *runtimes.Host
	private   string // The folder of the socket.
	keepDumps bool   // The bundle lacks some of those that runtimes wrote.
	daemon    *daemon.Daemon
	log       *logbook // The daemon's.
	probes    *probing
	sampling  *sampling
	// userTime is the CPU time that the job spent outside the kernel, as far as it is known.
	userTime time.Duration
	// signals keeps those that would end us from doing so before the bundle is whole.
	signals chan os.Signal
	undo    []func()
}

// open checks all that it can before anything runs. The caller closes the session.
func open(options Options) (_ *session, err error) {
	s := &session{builder: &builder{Options: options}, host: runtimes.NewHost(options.LeaveAlone), log: newLogbook(),
		signals: make(chan os.Signal, 1)}
	if len(s.PerfArgs) > 0 {
		if s.perf, err = findPerf(); err != nil {
			return nil, err
		}
	}
	// The first event on an idle machine makes the kernel wait for all CPUs. Meanwhile we get ready.
	go sampler.Try() //nolint:errcheck // The sampler's start tells.
	defer func() {
		if err != nil {
			s.close()
		}
	}()
	for _, sig := range []os.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT} {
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
	private, err := daemon.StartPrivate(daemon.Options{Dir: s.bundle.Path(s.bundle.JIT), Mode: s.Mode, Only: s.Only, Log: s.log.Logger,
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
		s.probes.close()
	}
	if s.daemon != nil {
		// A JIT that runs on then stops sending, and does not complain that we are gone.
		_ = daemon.Control{Socket: s.daemon.Socket()}.Set(daemon.Setting{Mode: wire.ModeOff})
		s.daemon.Close()
		for _, sentence := range s.log.sentences() {
			s.warn("in taking a JIT's code: %s", sentence)
		}
		s.bundle.LostFunctions, s.daemon = int64(s.daemon.Status().Totals.Lost), nil
	}
}
