package hotspot

import (
	"sort"
	"strings"

	"github.com/perfspewd/perfspewd/internal/addrspace/unwind"
)

// A phase is what the interpreter is doing at one of its instructions.
type phase uint8

const (
	unseen phase = iota
	// entering has no frame yet.
	entering
	// framed has a frame, which may be half filled.
	framed
	// executing runs a bytecode, whose address is in a register.
	executing
	// unsure may have given up its frame.
	unsure
)

// A codelet is a piece of the interpreter.
type codelet struct {
	begin, end uint64
	bytecode   int32 // Negative if it implements none.
	isEntry    bool
}

func (w *walker) readCodelets() (list []codelet) {
	const maxCodelets = 4096
	r := w.reader()
	queue := r.u64(w.interpreter)
	begin := r.u64(queue + w.queueBuffer)
	for end := begin + r.u32(queue+w.queueEnd); begin < end && r.expect(len(list) < maxCodelets); {
		h := r.bytes(begin, w.structs["InterpreterCodelet"])
		c := codelet{begin: begin, end: begin + h.u32(w.codeletSize), bytecode: int32(h.u32(w.codeletBytecode))}
		c.isEntry = c.bytecode < 0 && strings.HasPrefix(r.cString(h.u64(w.codeletDescription), maxName), "method entry")
		list, begin = append(list, c), c.end
	}
	return list
}

func (w *walker) phaseAt(at *site) phase {
	if at.phase != unseen {
		return at.phase
	}
	if w.codelets == nil {
		w.codelets = w.readCodelets()
	}
	at.phase = unsure
	b := w.blobAt(at.pc)
	i := sort.Search(len(w.codelets), func(i int) bool { return w.codelets[i].end > at.pc })
	if b != nil && i < len(w.codelets) {
		if c := w.codelets[i]; b.has(c.begin) && c.begin <= at.pc && c.end <= b.end {
			at.phase = w.arch.phase(c, b.code[c.begin-b.begin:c.end-b.begin], int(at.pc-c.begin))
		}
	}
	return at.phase
}

// interpreted returns the method of an interpreted frame, and the bytecode at which it last made a call.
func (w *walker) interpreted(s *unwind.Stack, f unwind.Frame) (m *liveMethod, bcp uint64, _ result) {
	addr, a := slot(w.arch.methodSlot).in(s, f)
	bcp, b := slot(w.arch.bytecodeSlot).in(s, f)
	if a != found || b != found {
		return nil, 0, max(a, b)
	}
	if m = w.methodAt(addr); m != nil && m.size > 0 && !m.has(bcp) {
		m.until = 0 // Another method may have its address.
		m = w.methodAt(addr)
	}
	switch {
	case m != nil && m.size == 0: // a native method
		return m, m.bytecode, found
	case m == nil && w.gone: // The frame is still there to step over.
		return nil, 0, found
	case m == nil || !m.has(bcp):
		return nil, 0, lost
	}
	return m, bcp, found
}

func (m *method) has(bcp uint64) bool { return bcp-m.bytecode < m.size }

// slot is a word of an interpreted frame.
func slot(index int64) value { return value{base: framePointer, offset: 8 * index}.load() }

// bytecodeAddress returns what stands for an interpreted frame in a chain. That
// is the interpreter's own address while the frame does not tell its method.
func (w *walker) bytecodeAddress(s *unwind.Stack, at *site) uint64 {
	if s.Interrupted && w.phaseAt(at) != framed && at.phase != executing {
		return s.PC
	}
	m, bcp, _ := w.interpreted(s, s.Frame)
	if m == nil {
		return s.PC
	}
	if !m.announced {
		w.announceBytecode(m)
	}
	if !s.Interrupted {
		return bcp + 1 // as a return address would be
	}
	if current, ok := s.Register(w.arch.bytecode); ok && at.phase == executing && m.has(current) {
		return current
	}
	return bcp
}

func (w *walker) interpreterCaller(s *unwind.Stack, at *site, f unwind.Frame) (unwind.Frame, result) {
	// An adapter has moved the stack pointer of a compiled caller, so the frame keeps the one before.
	r := w.arch.pointedFrame()
	r.sp = slot(w.arch.callerSlot)
	if f.Interrupted {
		switch phase := w.phaseAt(at); {
		case phase == entering:
			return w.movingCaller(s, f, false)
		case phase == unsure:
			return f, lost
		case f.SP > f.FP+uint64(8*w.arch.bytecodeSlot): // The frame is being filled.
			return r.apply(s, f)
		}
	}
	if _, _, result := w.interpreted(s, f); result != found {
		return f, result
	}
	return r.apply(s, f)
}
