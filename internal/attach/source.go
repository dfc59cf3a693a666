package attach

import (
	"hash/maphash"
	"os"
	"unsafe"

	"go.uber.org/zap"

	"github.com/perfspewd/perfspewd/debuginfo"
	"github.com/perfspewd/perfspewd/internal/attach/hook"
	"github.com/perfspewd/perfspewd/internal/attach/object"
	"github.com/perfspewd/perfspewd/internal/attach/probe"
	"github.com/perfspewd/perfspewd/internal/text"
)

// maxWarnings keeps a JIT whose every object is bad from flooding the log.
const maxWarnings = 10

var seed = maphash.MakeSeed()

// A source is the hooks of one kind in one process, which may tell of the same
// code. It turns their probes' events into batches.
type source struct {
	writer *writer
	output *output
	kind   hook.Kind
	probes []*probe.Probe
	// memory is nil until a hook has been found mapped.
	memory *os.File

	// known has the registered batches by key: the address of a
	// jit_code_entry, or of a JVM's code.
	known    map[uint64]*batch
	warnings int
	replayState
}

func newSource(w *writer, out *output, kind hook.Kind) *source {
	return &source{writer: w, output: out, kind: kind, known: map[uint64]*batch{}, replayState: replayState{
		listAt: never, unread: map[uint64]unreadEntry{},
	}}
}

// hasAgent reports whether the source is a JVM that maps a dump. Its agent knows
// more than we do, and tells it too late to be compared function by function.
func (s *source) hasAgent() bool { return s.kind != hook.GDB && len(s.output.dumped.files) > 0 }

func (s *source) apply(e *probe.Event) {
	if s.kind == hook.HotSpot {
		s.applyMethod(e)
		return
	}
	s.supersede(e)
	span := e.Spans[probe.Object]
	switch {
	case e.Action == probe.Unregister:
		if b := s.known[e.Entry]; b != nil {
			b.remove(e.Time)
			delete(s.known, e.Entry)
		}
	case span.Data == nil:
		s.unread[e.Entry] = unreadEntry{Entry: object.Entry{Addr: e.Entry, Object: span.Addr, Size: span.Size}, announced: e.Time}
	default:
		s.addObject(e.Entry, span.Addr, span.Data, &batch{loaded: e.Time, born: e.Time, snapshot: e.Spans[probe.Code]})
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
	b.memory = nil // the code is complete, and the JVM frees it without a word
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
	if old != nil && old.identity == b.identity && (s.kind == hook.GDB || old.listed || b.listed) {
		if old.recovered && !b.recovered { // its event was not dropped after all
			old.recovered = false
			s.recovered--
		}
		if b.listed && s.kind == hook.GDB { // it may have come before the hook was found mapped
			old.memory = s.memory
		}
		return false
	}
	if old != nil {
		old.memory = nil
	}
	if b.recovered {
		s.recovered++
	}
	b.source, b.memory, s.known[key] = s, s.memory, b
	return true
}

func (s *source) enqueue(b *batch, functions []object.Function) {
	b.functions, b.code, b.due = functions, make([][]byte, len(functions)), b.born+firstRead
	for _, f := range functions {
		b.size += 2*int(f.Size) + len(f.Name) + len(f.Lines.Entries)*int(unsafe.Sizeof(debuginfo.Entry{}))
	}
	s.writer.held += b.size
	s.writer.waiting = append(s.writer.waiting, b)
}

func (s *source) skip(addr uint64, err error) {
	s.writer.summary.Skipped++
	s.warn("skipped an object", addr, err)
}

func (s *source) warn(what string, addr uint64, err error) {
	if s.warnings++; s.warnings <= maxWarnings {
		s.output.log.Warn(what, zap.Stringer("address", text.Address(addr)), zap.Error(err))
	} else if s.warnings == maxWarnings+1 {
		s.output.log.Warn("further bad objects are only counted")
	}
}

func (s *source) close() {
	s.reportListError()
	if lost := s.lost(); lost > 0 && !s.hasAgent() {
		s.writer.summary.Lost += lost
		s.output.report(s.output.feed.Lose(lost))
	}
	s.removeProbes()
	if s.memory != nil {
		s.memory.Close()
	}
}

func (s *source) removeProbes() {
	for _, p := range s.probes {
		delete(s.writer.byProbe, p.ID)
		p.Close()
	}
	s.probes = nil
}
