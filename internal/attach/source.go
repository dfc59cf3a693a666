package attach

import (
	"cmp"
	"errors"
	"hash/maphash"
	"slices"

	"go.uber.org/zap"

	"github.com/perfspewd/perfspewd/internal/attach/hook"
	"github.com/perfspewd/perfspewd/internal/attach/object"
	"github.com/perfspewd/perfspewd/internal/attach/probe"
	"github.com/perfspewd/perfspewd/internal/text"
)

// maxWarnings keeps a JIT whose every object is bad from flooding the log.
const maxWarnings = 10

var (
	seed     = maphash.MakeSeed()
	errFreed = errors.New("its code was freed before it could be read")
)

// A source is the hooks of one kind in one process, which may tell of the same
// code. It turns their probes' events into batches, and those into writes.
type source struct {
	kind   hook.Kind
	log    *zap.Logger
	exited func() bool // whether the process has
	probes map[uint32]dropCounter
	// memory is nil until a hook has been found mapped.
	memory memory

	// known has the registered batches by key: the address of a
	// jit_code_entry, or of a JVM's code.
	known map[uint64]*batch
	// waiting has the batches that are not written, in the order of their
	// announcements, and held their size.
	waiting []*batch
	held    int
	// removals has the written batches that were removed since the last settle.
	removals []write

	warnings, skipped int
	replayState
}

func newSource(kind hook.Kind, log *zap.Logger, exited func() bool) *source {
	return &source{
		kind: kind, log: log, exited: exited, probes: map[uint32]dropCounter{}, known: map[uint64]*batch{},
		replayState: replayState{listAt: never, unread: map[uint64]unreadEntry{}},
	}
}

func (s *source) isJVM() bool { return s.kind != hook.GDB }

func (s *source) apply(e *probe.Event) {
	if s.isJVM() {
		s.applyMethod(e)
		return
	}
	s.abandon(e.Entry)
	span := e.Spans[probe.Object]
	switch {
	case e.Action == probe.Unregister:
		s.lastRemoval = max(s.lastRemoval, e.Time)
		s.remove(e.Entry, e.Time)
	case span.Data == nil:
		entry := object.Entry{Addr: e.Entry, Object: span.Addr, Size: span.Size}
		s.unread[e.Entry] = unreadEntry{Entry: entry, announced: e.Time}
	default:
		s.addObject(e.Entry, span.Addr, span.Data, &batch{loaded: e.Time, born: e.Time, snapshot: e.Spans[probe.Code]})
	}
}

func (s *source) remove(key, when uint64) {
	b := s.known[key]
	if b == nil {
		return
	}
	delete(s.known, key)
	b.removedAt = when
	if b.on(removed); b.state == finished {
		s.removals = append(s.removals, write{unloads: b.unloads()})
	}
}

func (s *source) applyMethod(e *probe.Event) {
	for _, span := range e.Spans {
		if span.Data == nil {
			s.incomplete++
			s.requestList(e.Time)
			return
		}
	}
	code := e.Spans[probe.Code]
	name := s.vm.MethodAt(s.memory, code.Addr, string(e.Spans[probe.Class].Data), string(e.Spans[probe.Method].Data))
	b := &batch{loaded: e.Time, born: e.Time, snapshot: code}
	s.addFunction(object.Function{Name: name, Addr: code.Addr, Size: code.Size}, b)
	b.on(doubted) // the code is complete, and the JVM frees it without a word
}

func (s *source) addFunction(f object.Function, b *batch) {
	if b.identity = maphash.String(seed, f.Name) + f.Size; s.claim(f.Addr, b) {
		s.enqueue(b, []object.Function{f})
	}
}

func (s *source) addObject(entry, addr uint64, data []byte, b *batch) {
	if b.identity = maphash.Bytes(seed, data); !s.claim(entry, b) {
		return
	}
	functions, err := object.Parse(data)
	if err != nil && len(functions) == 0 {
		s.skip(addr, err)
	} else if err != nil {
		s.warn("kept only part of an object", addr, err)
	}
	if len(functions) > 0 {
		b.size = len(data)
		s.enqueue(b, functions)
	}
}

// claim makes b the batch of a key, unless that batch is known already: a list
// and the probe both see what is announced while the list is read.
func (s *source) claim(key uint64, b *batch) bool {
	old := s.known[key]
	// A JVM reports no removals, so two of its events are two compilations.
	if old != nil && old.identity == b.identity && (!s.isJVM() || old.listed || b.listed) {
		if old.recovered && !b.recovered { // its event was not dropped after all
			old.recovered = false
			s.recovered--
		}
		if b.listed && !s.isJVM() {
			old.on(relisted)
		}
		return false
	}
	if old != nil {
		old.on(doubted)
	}
	if b.recovered {
		s.recovered++
	}
	if s.known[key], b.state = b, watched; s.memory == nil {
		b.on(doubted)
	}
	return true
}

func (s *source) enqueue(b *batch, functions []object.Function) {
	b.fill(functions)
	s.held += b.size
	s.waiting = append(s.waiting, b)
}

// readCode reads the batches that are due, or all. It reports whether it had to
// leave some unread for want of room.
func (s *source) readCode(now uint64, all bool, room *int) (more bool) {
	memory := object.NewCache(s.memory)
	for _, b := range s.waiting {
		if b.state == watched && (all || b.due <= now) {
			if *room < 0 {
				return true
			}
			*room -= b.size
			b.read(memory)
		}
	}
	return false
}

// settle follows a sync, and returns what is ready for the dump. With hurry it
// waits for no batch that was read, and with all for none.
func (s *source) settle(now uint64, hurry, all bool) (writes []write) {
	writes, s.removals = s.removals, nil
	s.waiting = slices.DeleteFunc(s.waiting, func(b *batch) bool {
		if !b.settle(now, hurry) && !all {
			return false
		}
		s.held -= b.size
		addr := b.functions[0].Addr
		loads, blind := b.take()
		writes = append(writes, write{loads, b.unloads()})
		switch cause := cmp.Or(b.readErr, errFreed); {
		case blind == 0 || b.listed && s.leftByExec(cause):
		case blind > maxBlind:
			s.skip(addr, cause)
		default:
			s.warn("wrote zeros for the code of an object", addr, cause)
		}
		return true
	})
	return writes
}

// discard drops the batches that wait.
func (s *source) discard() { s.waiting, s.held = nil, 0 }

func (s *source) settleDue() uint64 {
	due := uint64(never)
	for _, b := range s.waiting {
		due = min(due, b.due)
	}
	return due
}

func (s *source) skip(addr uint64, err error) {
	s.skipped++
	s.warn("skipped an object", addr, err)
}

func (s *source) warn(what string, addr uint64, err error) {
	if s.warnings++; s.warnings <= maxWarnings {
		s.log.Warn(what, zap.Stringer("address", text.Address(addr)), zap.Error(err))
	} else if s.warnings == maxWarnings+1 {
		s.log.Warn("further bad objects are only counted")
	}
}

func (s *source) removeProbes() {
	for _, p := range s.probes {
		p.Close()
	}
	clear(s.probes)
}

func (s *source) close() {
	s.reportListError()
	if s.memory != nil {
		s.memory.Close()
	}
}
