package attach

import (
	"io"
	"os"
	"slices"

	"github.com/perfspewd/perfspewd/internal/attach/probe"
)

// maxHeld bounds the bytes of the batches that wait to settle.
const maxHeld = 256 << 20

// A machine turns what happens to processes into writes to their dumps. It has
// no goroutine, clock or probe of its own: all that comes from its world.
//
// It owns targets, a target owns an output and sources, and a source owns
// batches. Calls go only downward, and each part changes only its own state.
// The machine alone decides the order, and that keeps one rule: what is read
// from a process counts only if its object is still registered after the next
// sync, as a JIT calls the hook before it frees anything.
type machine struct {
	world   world
	targets []*target
	byProbe map[uint32]*source
	// drops is the total of all probes, which had none beyond it at the time complete.
	drops, complete uint64
	summary         Summary
}

// A world is what a machine can learn.
type world interface {
	now() uint64
	// poll returns all that has happened since the last call.
	poll() news
}

// news is applied in the order of its fields.
type news struct {
	inputs []input
	events []*probe.Event
	// drops is the total of all probes at time. The inputs have each probe that it counts.
	drops, time uint64
}

// An input is something that the finder found.
type input interface{ applyTo(*machine) }

type (
	// foundProcess starts to follow a process.
	foundProcess struct{ *target }
	// foundSource adds a kind of hook to a process.
	foundSource struct {
		*target
		*source
	}
	// probed comes before the probe's first event.
	probed struct {
		*source
		id    uint32
		probe dropCounter
	}
	// foundHooks has all the hooks of a source, whenever one more is mapped.
	foundHooks struct {
		*source
		mapping
	}
	// foundDump is a dump that the process maps.
	foundDump struct {
		*target
		dump *os.File
	}
	// lostProcess means that a process is gone, or is no longer followed.
	lostProcess struct{ *target }
)

// A dropCounter is a probe.
type dropCounter interface {
	AddDrops(*probe.Drops)
	Close()
}

// memory is a process's, and reads as /proc/PID/mem does.
type memory interface {
	io.ReaderAt
	io.Closer
}

func (in foundProcess) applyTo(m *machine) { m.targets = append(m.targets, in.target) }
func (in foundSource) applyTo(*machine)    { in.sources = append(in.sources, in.source) }
func (in foundHooks) applyTo(m *machine)   { in.mapped(in.mapping, m.world.now()) }
func (in foundDump) applyTo(*machine)      { in.output.dumped.add(in.dump) }
func (in lostProcess) applyTo(*machine)    { in.state = max(in.state, ended) }
func (in probed) applyTo(m *machine)       { m.byProbe[in.id], in.probes[in.id] = in.source, in.probe }

// A target is a process with hooks.
type target struct {
	state   targetState
	output  output
	sources []*source
}

type targetState int

const (
	following targetState = iota
	ended                 // Its last events may be on their way.
	draining              // This round has them all, writes all, and closes it.
)

// hasAgent reports whether a source is a JVM that maps a dump. Its agent knows
// more than we do, and tells it too late to be compared function by function.
func (t *target) hasAgent(s *source) bool { return s.isJVM() && len(t.output.dumped.files) > 0 }

func newMachine(w world) *machine { return &machine{world: w, byProbe: map[uint32]*source{}} }

func (m *machine) sources(yield func(*target, *source) bool) {
	for _, t := range m.targets {
		for _, s := range t.sources {
			if !yield(t, s) {
				return
			}
		}
	}
}

// sync applies all that has happened so far.
func (m *machine) sync() {
	news := m.world.poll()
	for _, in := range news.inputs {
		in.applyTo(m)
	}
	for _, e := range news.events {
		if s := m.byProbe[e.Probe]; s != nil {
			s.apply(e)
		}
	}
	if news.drops != m.drops {
		for _, s := range m.sources {
			s.checkDrops(m.complete, m.world.now())
		}
	}
	m.drops, m.complete = news.drops, news.time
}

// round does what is due, and returns when something will be due next.
func (m *machine) round() (next uint64) {
	m.sync()
	for _, t := range m.targets {
		if t.state == ended {
			t.state = draining
		}
	}
	m.sync()
	for t, s := range m.sources {
		if !t.hasAgent(s) {
			m.replay(s, t.state == draining)
		}
	}
	m.advance()

	next = never
	for t, s := range m.sources {
		if t.state == draining || t.hasAgent(s) {
			for id := range s.probes {
				delete(m.byProbe, id)
			}
			s.removeProbes()
		} else {
			next = min(next, s.replayDue())
		}
		next = min(next, s.settleDue())
	}
	m.targets = slices.DeleteFunc(m.targets, func(t *target) bool {
		if t.state == ended {
			next = 0
		}
		if t.state == draining {
			m.close(t)
		}
		return t.state == draining
	})
	return next
}

// replay finds the code that a source's probes have not delivered.
func (m *machine) replay(s *source, last bool) {
	l, due := s.readList(m.world.now(), last)
	if !due {
		m.readObjects(s, 0)
		return
	}
	m.sync()
	s.acceptList(l, m.world.now())
	m.readObjects(s, l.since)
	s.finishList(l, m.world.now())
}

// readObjects reads the objects that are registered but unread, a group at a time.
func (m *machine) readObjects(s *source, since uint64) {
	for queue := s.unreadInOrder(); len(queue) > 0; {
		group := s.readGroup(queue)
		m.sync()
		s.acceptGroup(group, since, m.world.now())
		m.advance()
		queue = queue[len(group):]
	}
}

// advance reads the code that is due for it, and writes the batches that have settled.
func (m *machine) advance() {
	for more := true; more; {
		now, held, room := m.world.now(), 0, maxHeld
		for _, s := range m.sources {
			held += s.held
		}
		more = false
		for t, s := range m.sources {
			more = s.readCode(now, held > maxHeld || t.state == draining, &room) || more
		}
		m.sync()
		for t, s := range m.sources {
			if t.hasAgent(s) {
				s.discard()
			}
			last := t.state == draining
			t.output.write(s.settle(now, held > maxHeld || last, last && !more))
		}
	}
}

func (m *machine) close(t *target) {
	for _, s := range t.sources {
		s.close()
		m.summary.Skipped += s.skipped
		if lost := s.lost(); lost > 0 && !t.hasAgent(s) {
			m.summary.Lost += lost
			t.output.lose(lost)
		}
	}
	if p := t.output.close(); p.Functions > 0 {
		m.summary.Functions += p.Functions
		m.summary.Processes = append(m.summary.Processes, p)
	}
	m.summary.Failed += t.output.failures
}
