package attach

import (
	"sync"
	"time"

	"github.com/perfspewd/perfspewd/internal/attach/hook"
	"github.com/perfspewd/perfspewd/internal/attach/probe"
	"github.com/perfspewd/perfspewd/internal/wire"
)

const tick = 2 * time.Millisecond

// A writer runs a machine, and is its world: the clock, the probes, and what the finder posts.
type writer struct {
	probes *probe.Set
	posted chan struct{}

	mu       sync.Mutex
	inbox    []input
	caughtUp []chan struct{}
	stopping bool
}

func newWriter(probes *probe.Set) *writer {
	return &writer{probes: probes, posted: make(chan struct{}, 1)}
}

// change runs f under the lock, and then has a round start.
func (w *writer) change(f func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	f()
	select {
	case w.posted <- struct{}{}:
	default:
	}
}

func (w *writer) post(in input) { w.change(func() { w.inbox = append(w.inbox, in) }) }

// addProbe holds the inbox while the probe is attached, so that the machine
// knows of it before it looks at the first event.
func (w *writer) addProbe(s *source, path string, h hook.Hook, pid int) (err error) {
	w.change(func() {
		var p *probe.Probe
		if p, err = w.probes.Attach(path, h, pid); err == nil {
			w.inbox = append(w.inbox, probed{s, p.ID, p})
		}
	})
	return err
}

// catchUp waits for a whole round that starts after the call.
func (w *writer) catchUp() {
	done := make(chan struct{})
	w.change(func() { w.caughtUp = append(w.caughtUp, done) })
	<-done
}

// stop makes run return after one more round.
func (w *writer) stop() { w.change(func() { w.stopping = true }) }

func (w *writer) now() uint64 { return wire.Now() }

func (w *writer) poll() (n news) {
	n.events = w.probes.Take()
	n.time, n.drops = wire.Now(), w.probes.Dropped()
	w.mu.Lock()
	defer w.mu.Unlock()
	n.inputs, w.inbox = w.inbox, nil
	return n
}

func (w *writer) run() Summary {
	m := newMachine(w)
	for {
		w.mu.Lock()
		stopping, caughtUp := w.stopping, w.caughtUp
		w.caughtUp = nil
		w.mu.Unlock()
		next := m.round()
		for _, done := range caughtUp {
			close(done)
		}
		if stopping {
			return m.summary
		}
		var timer <-chan time.Time
		if next != never {
			timer = time.After(max(tick, time.Duration(next)-time.Duration(wire.Now())))
		}
		select {
		case <-w.probes.Ready():
		case <-w.posted:
		case <-timer:
		}
	}
}
