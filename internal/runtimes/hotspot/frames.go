package hotspot

import (
	"strings"

	"github.com/perfspewd/perfspewd/internal/addrspace/unwind"
)

// A blobKind is how the frames of a blob's code are built.
type blobKind int

const (
	compiled blobKind = iota
	// wrapper leads to a native method, and keeps a frame pointer.
	wrapper
	interpreter
	// dispatch picks a callee and jumps to it.
	dispatch
	// adapter moves arguments and the return address, and jumps on.
	adapter
	stubs
)

func kindOf(b *blob) blobKind {
	switch name := strings.ToLower(b.name); {
	case b.method != 0 && b.frameSize == 0, name == "vtable chunks", name == "inlinecachebuffer":
		return dispatch
	case b.method != 0 && b.level == 0:
		return wrapper
	case b.method != 0:
		return compiled
	case name == "interpreter":
		return interpreter
	case strings.HasSuffix(name, "adapters"):
		return adapter
	}
	return stubs
}

// A result is how the search for a caller ended.
type result int

const (
	found result = iota
	beyondCopy
	lost
)

// A value is a register of a frame plus an offset, or the word that is stored there.
type value struct {
	base   base
	stored bool
	offset int64
}

type base uint8

const (
	unknown base = iota
	stackPointer
	framePointer
)

func (v value) plus(n int64) value {
	if v.stored || v.base == unknown {
		return value{}
	}
	v.offset += n
	return v
}

func (v value) load() value {
	v = v.plus(0)
	v.stored = true
	return v
}

func (v value) in(s *unwind.Stack, f unwind.Frame) (uint64, result) {
	n := uint64(v.offset) + [...]uint64{stackPointer: f.SP, framePointer: f.FP}[v.base]
	switch {
	case v.base == unknown, v.stored && n < f.SP, v.stored && n-f.SP > maxFrame:
		return 0, lost
	case !v.stored:
		return n, found
	}
	if word, ok := s.Word(n); ok {
		return word, found
	}
	return 0, beyondCopy
}

// maxFrame is more than a frame with the most locals and operands that a class file allows.
const maxFrame = 2 << 20

// A rule leads from a frame to its caller. The zero rule leads nowhere.
type rule struct {
	pc, sp, fp value
	// linked means that the return address is in the link register.
	linked bool
}

// frameBelow is the rule of a complete frame that ends at an address. On all
// three architectures its last words are the frame pointer and the return address.
func frameBelow(end value) rule {
	return rule{pc: end.plus(-8).load(), sp: end, fp: end.plus(-16).load()}
}

func (r rule) apply(s *unwind.Stack, f unwind.Frame) (unwind.Frame, result) {
	pc, a := r.pc.in(s, f)
	if link, ok := s.Link(); r.linked && ok && f.Interrupted {
		pc, a = link, found
	}
	sp, b := r.sp.in(s, f)
	fp, c := r.fp.in(s, f)
	return unwind.Frame{PC: pc & addressBits, SP: sp, FP: fp}, max(a, b, c)
}

// addressBits leaves out the signature that arm64 may put on a return address.
const addressBits = 1<<48 - 1

// A site is what is known of one address in a blob.
type site struct {
	pc    uint64
	named bool
	// rules are for a return address and for an interrupted instruction, once they were needed.
	rules [2]*rule
	phase phase // in the interpreter
}

func (w *walker) siteAt(b *liveBlob, pc uint64) *site {
	at := b.sites[pc]
	if at == nil {
		at = &site{pc: pc}
		b.sites[pc] = at
	}
	return at
}

// caller finds the caller of a frame. whole says that a compiled frame is known to be complete.
func (w *walker) caller(s *unwind.Stack, b *liveBlob, at *site, f unwind.Frame, whole bool) (unwind.Frame, result) {
	switch {
	case b.kind == interpreter:
		return w.interpreterCaller(s, at, f)
	case b.kind == compiled && whole:
		return b.sizedFrame().apply(s, f)
	case b.kind == compiled && f.Interrupted && at.pc >= b.stubs:
		// The method calls the interpreter through a stub of its own. Its handlers are left alone.
		inner, result := w.arch.frameless.apply(s, f)
		if result != found || !b.has(inner.PC) {
			return f, lost
		}
		return b.sizedFrame().apply(s, inner)
	case b.kind == adapter && f.Interrupted:
		return w.movingCaller(s, f, true)
	case f.PC == w.entryReturn:
		return w.arch.pointedFrame().apply(s, f)
	}
	known := &at.rules[0]
	if f.Interrupted {
		known = &at.rules[1]
	}
	if *known == nil {
		*known = new(w.findRule(b, at.pc, f.Interrupted))
	}
	return (*known).apply(s, f)
}

func (b *blob) sizedFrame() rule {
	return frameBelow(value{base: stackPointer, offset: int64(b.frameSize)})
}

func (w *walker) findRule(b *liveBlob, pc uint64, interrupted bool) rule {
	switch b.kind {
	case dispatch:
		if interrupted {
			return w.arch.frameless
		}
	case compiled, wrapper:
		body := b.sizedFrame()
		if b.kind == wrapper {
			body = w.arch.pointedFrame()
		}
		if interrupted && !b.osr && pc <= b.entry {
			return w.arch.frameless
		}
		return w.arch.methodRule(b, pc, interrupted, body)
	case stubs:
		r := w.arch.stubRule(b, pc)
		if r == (rule{}) { // Stubs are added to a blob over time.
			w.reread(b)
			r = w.arch.stubRule(b, pc)
		}
		if r == (rule{}) && !interrupted && b.frameSize > 0 {
			return b.sizedFrame()
		}
		return r
	}
	return rule{}
}

// movingCaller finds the caller in an adapter or at the start of an interpreted
// method. These take the return address off the stack to make room for
// arguments or locals, and keep the caller's stack pointer in a register.
func (w *walker) movingCaller(s *unwind.Stack, f unwind.Frame, inAdapter bool) (unwind.Frame, result) {
	if w.arch.movedReturn < 0 {
		return f, lost
	}
	moved, _ := s.Register(w.arch.movedReturn)
	top, _ := s.Word(f.SP)
	callerSP, _ := s.Register(w.arch.callerSP)
	for _, pc := range []uint64{moved, top} {
		b := w.blobAt(pc)
		if b == nil {
			continue
		}
		if b.kind == interpreter || pc == w.entryReturn { // These need only their frame pointer.
			return unwind.Frame{PC: pc, SP: f.SP, FP: f.FP}, found
		}
		// An adapter may not have set the register yet. Only one of the two may fit.
		fits := func(sp uint64) bool {
			next, result := b.sizedFrame().apply(s, unwind.Frame{SP: sp})
			return b.kind == compiled && sp >= f.SP && result == found && w.mayCall(s, b, next)
		}
		set, unset := fits(callerSP), inAdapter && callerSP != f.SP+8 && fits(f.SP+8)
		if set == unset {
			break
		} else if unset {
			callerSP = f.SP + 8
		}
		return unwind.Frame{PC: pc, SP: callerSP, FP: f.FP}, found
	}
	return f, lost
}
