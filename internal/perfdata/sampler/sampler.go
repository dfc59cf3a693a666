// Package sampler samples a process and its descendants with perf_event_open(2),
// and gives the records as `perf record -o -` would. Each sample has the kernel's
// call chain, the user's registers and a copy of the stack.
package sampler

import (
	"os"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/perfspewd/perfspewd/internal/perfdata"
)

// Frequency is the samples in a second of CPU time. It is not round, so that
// sampling does not keep step with timers.
const Frequency = 999

// tick is the longest time between two rounds. A record is in order, and so
// delivered, after two.
const tick = 20 * time.Millisecond

// A Sampler is a running recording. Read it to its end, or Close it.
type Sampler struct {
	headers *perfdata.File
	attr    unix.PerfEventAttr
	rings   []*ring
	events  []int
	queue   *queue
	waiter  *waiter
	done    chan struct{}

	// twice is nil unless a thread can have two events on a CPU.
	twice    *duplicates
	stripped atomic.Int64
	watched  time.Duration
}

// Command samples a process from its next exec on, which its main thread must call.
func Command(pid int) (*Sampler, error) {
	return start(func(s *Sampler) ([]byte, error) {
		s.attr.Bits |= unix.PerfBitEnableOnExec
		return nil, s.follow(pid)
	})
}

// Running samples all threads of a process from now on.
func Running(pid int) (*Sampler, error) {
	return start(func(s *Sampler) ([]byte, error) { return s.attachRunning(pid) })
}

func (s *Sampler) attachRunning(pid int) ([]byte, error) {
	s.twice = &duplicates{}
	if err := s.followThreads(pid); err != nil {
		return nil, err
	}
	// What changes from here on is in the rings, so the description misses nothing.
	if err := s.each(unix.PERF_EVENT_IOC_ENABLE); err != nil {
		return nil, err
	}
	return describeProcess(s.headers, pid)
}

// start has attach open the events and return the records that precede theirs.
func start(attach func(*Sampler) ([]byte, error)) (_ *Sampler, err error) {
	s := &Sampler{queue: newQueue(), done: make(chan struct{})}
	defer func() {
		if err != nil {
			s.release()
		}
	}()
	if s.rings, err = openRings(); err != nil {
		return nil, err
	}
	s.attr = newAttr(len(s.rings[0].data))
	if s.headers, err = perfdata.Describe(attrBytes(s.attr)); err != nil {
		return nil, err
	}
	head := s.headers.AppendPipeHeaders(nil)
	if !s.headers.Events[0].UserOnly() {
		head = s.headers.AppendKernelMapping(head, kernelText())
	}
	before, err := attach(s)
	if err != nil {
		return nil, err
	}
	var fds []int
	for _, r := range s.rings {
		fds = append(fds, r.fd)
	}
	if s.waiter, err = newWaiter(fds); err != nil {
		return nil, err
	}
	s.queue.add(func(dst []byte) []byte { return perfdata.AppendRound(append(append(dst, head...), before...)) })
	go s.run()
	return s, nil
}

// Read gives the recording. After Stop it reaches an end.
func (s *Sampler) Read(p []byte) (int, error) { return s.queue.Read(p) }

// Stop ends the sampling. What has been sampled can still be read.
func (s *Sampler) Stop() { s.waiter.stop() }

// Close ends the sampling, drops what has not been read, and frees all.
func (s *Sampler) Close() error {
	s.Stop()
	s.queue.end(os.ErrClosed)
	<-s.done
	return nil
}

// Stripped returns how many samples have no stack copy because the reader lagged.
func (s *Sampler) Stripped() int64 { return s.stripped.Load() }

// Watched returns the CPU time of all that was sampled, once the recording has
// been read to its end. A starved virtual machine gives far fewer samples for it.
func (s *Sampler) Watched() time.Duration { return s.watched }

// run does nothing but empty the rings, which hold as little as 64 ms.
func (s *Sampler) run() {
	defer close(s.done)
	defer s.release()
	for unsettled := false; s.waiter.wait(tick); {
		// One empty round delivers the last records; more would only wake the reader.
		fresh := s.pending()
		if fresh || unsettled {
			s.queue.add(s.drain)
		}
		unsettled = fresh
	}
	err := s.each(unix.PERF_EVENT_IOC_DISABLE)
	s.watched = s.count()
	s.queue.add(s.drain)
	s.queue.add(s.appendUntoldLosses)
	s.queue.end(err)
}

func (s *Sampler) pending() bool {
	for _, r := range s.rings {
		if r.pending() {
			return true
		}
	}
	return false
}

// drain appends one round to the queue.
func (s *Sampler) drain(queue []byte) []byte {
	for _, r := range s.rings {
		r.each(func(record span) {
			switch kind := perfdata.Type(record.word(0)); {
			case kind != perfdata.TypeSample:
				s.twice.observe(kind, record)
				queue = record.appendTo(queue, 0, record.size())
			case !s.twice.repeats(r.cpu, record):
				lagging := len(queue) > maxWithStacks
				if queue = appendSample(queue, record, !lagging); lagging {
					s.stripped.Add(1)
				}
			}
		})
	}
	return perfdata.AppendRound(queue)
}

// appendUntoldLosses speaks for the kernel, which tells of a loss only before
// the next record that it has room for.
func (s *Sampler) appendUntoldLosses(queue []byte) []byte {
	for _, r := range s.rings {
		if r.room < uint64(s.attr.Sample_stack_user) {
			queue = s.headers.AppendLost(queue, 1)
		}
	}
	return queue
}

func (s *Sampler) release() {
	for _, fd := range s.events {
		unix.Close(fd)
	}
	closeRings(s.rings)
}
