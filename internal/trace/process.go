package trace

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/perfspewd/perfspewd/internal/proc"
)

// lingering is how long a call runs before it is shown without its result.
const lingering = 500 * time.Millisecond

// process is the trace of one JIT.
type process struct {
	tracer  *Tracer
	pid     int
	life    *proc.Process
	region  *region
	board   *switchboard
	chunks  chunkReader
	threads map[uint32]*thread
}

// attach takes over the trace memory at path and switches its probes on.
func attach(t *Tracer, pid int, path string) (*process, error) {
	r, err := openRegion(path)
	if err != nil {
		return nil, err
	}
	p := &process{tracer: t, pid: pid, region: r, chunks: chunkReader{region: r}, threads: make(map[uint32]*thread)}
	if p.life, err = proc.Open(pid); err != nil {
		r.close()
		return nil, err
	}
	if r.tracer.Load() != tracerExpected {
		// A tracer that was killed leaves probes on and events behind.
		r.switchOff()
		r.session.Add(1)
		r.late.Store(0)
		if err := errors.Join(p.chunks.read(func(batch) error { return nil }), r.wipe()); err != nil {
			p.close()
			return nil, err
		}
	}
	p.board = newSwitchboard(r, t)
	r.spin.Store(uint64(spin))
	r.tracer.Store(tracerAttached)
	return p, nil
}

func (p *process) close() {
	p.life.Close()
	p.region.close()
}

// run traces until the process ends or the tracer stops.
func (p *process) run() error {
	defer p.close()
	r := p.region

	var ending atomic.Bool
	var answering sync.WaitGroup
	answering.Go(func() {
		for last := p.board.answer(); !ending.Load() && !p.tracer.stopping.Load(); last = p.board.answer() {
			waitWhile(&r.lastProbe, last)
		}
		// Done here, as the output may be stuck on a full pipe.
		r.switchOff()
		r.tracer.Store(tracerNone)
		wake(&r.answered)
	})
	err := p.follow()
	ending.Store(true)
	wake(&r.lastProbe)
	answering.Wait()

	if err == nil {
		_, err = p.drain()
	}
	p.finish()
	return errors.Join(err, r.wipe())
}

// follow polls, since a doorbell would cost the JIT a system call.
func (p *process) follow() error {
	for wait := 1; !p.tracer.stopping.Load(); wait = min(2*wait, 16) {
		busy, err := p.drain()
		if err != nil {
			return err
		}
		if busy {
			wait = 1
		}
		select {
		case <-p.life.Done():
			return nil
		case <-time.After(time.Duration(wait) * time.Millisecond):
		}
	}
	return nil
}

// drain writes out the events so far, and reports whether there were any.
func (p *process) drain() (busy bool, err error) {
	if p.tracer.output == nil {
		return false, nil
	}
	now := time.Now()
	err = p.chunks.read(func(b batch) error {
		busy = true
		t := p.threads[b.thread]
		if t == nil {
			t = &thread{Thread: Thread{p.pid, int(b.tid)}, output: p.tracer.output}
			p.threads[b.thread] = t
		}
		t.lastSeen = now
		return p.tracer.write(func() error {
			if err := t.add(b, p.board.snapshot()); err != nil {
				return fmt.Errorf("the trace memory of process %d is corrupt: %w", p.pid, err)
			}
			if b.last {
				t.end()
				delete(p.threads, b.thread)
			}
			return nil
		})
	})
	if err != nil {
		return busy, err
	}
	return busy, p.tracer.write(func() error {
		for _, t := range p.threads {
			if now.Sub(t.lastSeen) > lingering {
				t.open()
			}
		}
		return nil
	})
}

// finish ends the calls that are still open, and adds up the totals.
func (p *process) finish() {
	r, tracer := p.region, p.tracer
	_ = tracer.write(func() error { // The tracer keeps the output's error.
		for _, t := range p.threads {
			t.end()
		}
		tracer.totals.Dropped += r.count(0)
		for id, f := range p.board.snapshot() {
			if f != nil && tracer.output == nil {
				tracer.totals.Calls[f.name] += r.count(uint32(id))
			}
		}
		return nil
	})
	if n := r.overflow.Load(); n > 0 {
		tracer.warn(fmt.Sprintf("%d functions of process %d have no probe: it has room for %d, and for %d MiB of names and signatures", n, p.pid, maxProbes-1, textSize>>20))
	}
	if n := r.late.Load(); n > 0 {
		tracer.warn(fmt.Sprintf("the first calls of %d functions of process %d may be missing: it stopped waiting for this trace, which was stalled", n, p.pid))
	}
}
