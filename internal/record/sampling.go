package record

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"sync/atomic"
	"time"

	"github.com/prometheus/procfs"

	"github.com/perfspewd/perfspewd/internal/addrspace"
	"github.com/perfspewd/perfspewd/internal/perfdata"
	"github.com/perfspewd/perfspewd/internal/perfdata/sampler"
)

// A source gives the records of a running job, as `perf record -o -` does.
type source interface {
	io.ReadCloser
	// Stop brings the records to an end. It may be called at any time.
	Stop()
}

// sampling stores a source's records while the job runs.
type sampling struct {
	source
	stopping atomic.Bool
	done     chan struct{}

	err error // Set when done is closed.
}

// startSampling returns once pid is sampled: from its next exec on if it is gated.
func (s *session) startSampling(pid int, gated bool) (err error) {
	run := &sampling{done: make(chan struct{})}
	ready := func() error { return nil }
	switch {
	case len(s.PerfArgs) > 0:
		var perf *stockPerf
		perf, err = startPerf(s.perf, pid, gated, s.PerfArgs)
		run.source, ready = perf, perf.enable
	case gated:
		run.source, err = sampler.Command(pid)
	default:
		run.source, err = sampler.Running(pid)
	}
	if err != nil {
		return cmp.Or(explainDenial(sampler.Try(), paranoia()), fmt.Errorf("cannot sample: %w", err))
	}
	go run.store(s.compactLive, pid)
	if err := ready(); err != nil {
		_ = run.stop() // perf's own words say more.
		return err
	}
	s.sampling, s.bundle.PID, s.bundle.Start = run, pid, time.Now()
	_ = s.bundle.Save() // Without it, what a kill leaves only lacks its caption.
	return nil
}

// compactLive turns each stack copy into a call chain while the job runs.
func (s *session) compactLive(in *perfdata.File) error {
	return s.compact(in, addrspace.UnwindOptions{Live: true, MovedTo: s.bundle.Dumps, Loaded: s.sources.scripts.Warm,
		Feed: func(pid int) (addrspace.Feed, error) { return s.daemon.Feed(pid) }})
}

func (r *sampling) store(compact func(*perfdata.File) error, pid int) {
	defer close(r.done)
	in, err := perfdata.OpenStream(r.source)
	if err == nil {
		err = compact(in)
	}
	if err != nil {
		r.err = fmt.Errorf("cannot store the samples: %w", err)
	} else if !r.stopping.Load() && alive(pid) {
		r.err = errors.New("perf ended before the job did, so the profile lacks the rest; " +
			"see whether something signalled it")
	}
	r.err = errors.Join(r.Close(), r.err)
}

// alive reports whether a process has not begun to exit, which is when perf ends by itself.
func alive(pid int) bool {
	const exiting = 0x4 // PF_EXITING
	process, err := procfs.NewProc(pid)
	if err != nil {
		return false
	}
	stat, err := process.Stat()
	return err == nil && stat.Flags&exiting == 0
}

// stop returns once the last sample is stored.
func (r *sampling) stop() error {
	r.stopping.Store(true)
	r.Stop()
	<-r.done
	return r.err
}

func (s *session) stopSampling() error {
	s.bundle.Seconds = time.Since(s.bundle.Start).Round(time.Millisecond).Seconds()
	err := s.sampling.stop()
	counts := s.counts
	if own, ok := s.sampling.source.(*sampler.Sampler); ok && own.Stripped() > counts.Taken/100 {
		s.warn("%d of %d samples have only the callers that frame pointers give, "+
			"as the machine was too busy to unwind them",
			own.Stripped(), counts.Taken)
	}
	if err == nil {
		err = s.checkCoverage(counts.Taken)
	}
	if err != nil {
		s.bundle.Warnings = append(s.bundle.Warnings, err.Error())
	}
	return err
}

// checkCoverage fails if most of a busy job's time gave no samples.
func (s *session) checkCoverage(samples int64) error {
	const busy = 300 * time.Millisecond
	used := s.userTime.Round(time.Millisecond)
	own, isOwn := s.sampling.source.(*sampler.Sampler)
	switch {
	case used < busy:
		return nil
	case !isOwn && samples == 0:
		return fmt.Errorf("the job took %v of CPU time and gave no sample; "+
			"choose another event or period with --perf-arg", used)
	case isOwn && (samples == 0 || own.Watched() < used/4):
		return fmt.Errorf("the job took %v of CPU time, and only %v of it was sampled; "+
			"the kernel does not sample a setuid or unreadable program, so run perfspewd behind sudo and its like",
			used, (time.Duration(samples) * time.Second / sampler.Frequency).Round(time.Millisecond))
	}
	return nil
}
