// Package attach names the code of JITs that write no files for perf, from
// what they tell debuggers and tracers.
//
// A finder follows the process tree and puts probes on each hook that it maps.
// A machine turns the probes' events, and the code that was there before them,
// into functions for the daemon. Each has a goroutine, because the finder races
// with JITs that are starting and must not wait for a large object.
package attach

import (
	"errors"
	"fmt"
	"os"
	"sync"

	"go.uber.org/zap"

	"github.com/perfspewd/perfspewd/internal/attach/probe"
	"github.com/perfspewd/perfspewd/internal/attach/tree"
	"github.com/perfspewd/perfspewd/internal/daemon"
)

// Options are the settings of a Session.
type Options struct {
	// Daemon writes the files. It must outlive the Session.
	Daemon *daemon.Daemon
	Log    *zap.Logger
	// Command is a command that a followed process is about to run. Its hooks
	// are probed before it starts, so that not even its first function escapes.
	Command []string
	// SkipDumped leaves out functions that a process also puts in a dump that it maps.
	SkipDumped bool
	// SkipJVMs is for a caller that reads their code itself, with its lines.
	SkipJVMs bool
	Probes   probe.Options
}

// A Summary is what a Session did.
type Summary struct {
	// Hooks counts the hooks that were found mapped.
	Hooks int
	// Failed counts the errors that were logged: in probing, or in writing.
	Failed int
	// Functions counts those that the dumps hold, and Processes has the processes with any.
	Functions int
	Processes []Process
	// Skipped counts objects that were corrupt or unreadable.
	Skipped int
	// Lost counts objects that the kernel's buffer dropped, and that were removed
	// before they could be recovered.
	Lost uint64
}

// A Process is one that functions were written for.
type Process struct {
	PID, Functions int
	Dump           string
}

// A Session follows processes until it is closed.
type Session struct {
	finder  *finder
	writer  *writer
	running sync.WaitGroup
	summary Summary // the writer's, once it has stopped
}

// Start loads the BPF programs. Its error is one line, with the cause and the cure.
func Start(options Options) (*Session, error) {
	if options.Log == nil {
		options.Log = zap.NewNop()
	}
	probes, err := probe.Open(options.Probes)
	if err != nil {
		return nil, err
	}
	watcher, err := tree.New()
	if err != nil {
		probes.Close()
		return nil, explain(err)
	}
	s := &Session{writer: newWriter(probes)}
	s.finder = newFinder(watcher, s.writer, options)
	s.running.Go(s.finder.run)
	s.running.Go(func() { s.summary = s.writer.run() })
	return s, nil
}

func explain(err error) error {
	if errors.Is(err, os.ErrPermission) {
		return fmt.Errorf("%w: %w", err, probe.ErrPrivilege)
	}
	return err
}

// Follow attaches to a process and to its descendants, present and future. It
// returns the number of hooks found so far, once the code that they have
// announced already is with the daemon.
func (s *Session) Follow(pid int) (hooks int, err error) {
	s.finder.do(func() {
		err = s.finder.follow(pid)
		hooks = s.finder.hooks
	})
	s.writer.catchUp()
	return hooks, explain(err)
}

// Done is closed when the followed processes have exited, and have left no JIT behind.
func (s *Session) Done() <-chan struct{} { return s.finder.done }

// Close removes the probes, and hands the last functions to the daemon.
func (s *Session) Close() Summary {
	s.finder.do(s.finder.stop)
	s.writer.stop()
	s.running.Wait()
	s.finder.watcher.Close()
	s.writer.probes.Close()
	summary := s.summary
	summary.Hooks, summary.Failed = s.finder.hooks, summary.Failed+s.finder.failed
	return summary
}
