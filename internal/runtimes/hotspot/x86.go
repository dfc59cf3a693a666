package hotspot

import (
	"bytes"

	"golang.org/x/arch/x86/x86asm"

	"github.com/perfspewd/perfspewd/internal/objfile/disasm"
)

// x86 finds the state of a frame by following what the instructions do to rsp and rbp.
type x86 struct{}

// An x86State has rsp and rbp in terms of what they were where it started.
type x86State struct {
	sp, fp value
	// savedFP is the rbp that was stored at savedAt since.
	savedAt, savedFP value
}

func x86Entry() x86State {
	return x86State{sp: value{base: stackPointer}, fp: value{base: framePointer}}
}

// returned is the rule of a state whose next instruction returns.
func (m x86State) returned() rule {
	if m.sp.plus(0).base == unknown || m.fp.base == unknown {
		return rule{}
	}
	return rule{pc: m.sp.load(), sp: m.sp.plus(8), fp: m.fp}
}

func (m *x86State) read(addr value) value {
	if addr == m.savedAt {
		return m.savedFP
	}
	return addr.load()
}

func (m *x86State) operand(arg x86asm.Arg) value {
	switch arg {
	case x86asm.RSP:
		return m.sp
	case x86asm.RBP:
		return m.fp
	}
	if addr := m.address(arg); addr.base != unknown {
		return m.read(addr)
	}
	return value{}
}

func (m *x86State) address(arg x86asm.Arg) value {
	if mem, ok := arg.(x86asm.Mem); ok && mem.Index == 0 && (mem.Base == x86asm.RSP || mem.Base == x86asm.RBP) {
		return m.operand(mem.Base).plus(int64(int32(mem.Disp)))
	}
	return value{}
}

func (m *x86State) execute(i *x86asm.Inst) {
	to, from := i.Args[0], i.Args[1]
	var result value
	switch i.Op {
	case x86asm.PUSH, x86asm.PUSHFQ:
		if m.sp = m.sp.plus(-8); to == x86asm.RBP {
			m.savedAt, m.savedFP = m.sp, m.fp
		}
		return
	case x86asm.POP, x86asm.POPFQ:
		result, m.sp = m.read(m.sp), m.sp.plus(8)
	case x86asm.LEAVE:
		m.sp, m.fp = m.fp.plus(8), m.read(m.fp)
	case x86asm.ADD, x86asm.SUB:
		if n, ok := from.(x86asm.Imm); ok && i.Op == x86asm.ADD {
			result = m.operand(to).plus(int64(n))
		} else if ok {
			result = m.operand(to).plus(-int64(n))
		}
	case x86asm.LEA:
		result = m.address(from)
	case x86asm.MOV:
		if result = m.operand(from); from == x86asm.RBP && m.address(to).base != unknown {
			m.savedAt, m.savedFP = m.address(to), m.fp
		}
	case x86asm.CMP, x86asm.TEST:
		return
	}
	switch to {
	case x86asm.RSP:
		m.sp = result
	case x86asm.RBP:
		m.fp = result
	case x86asm.EBP:
		m.fp = value{}
	}
}

// decode returns the instruction at pc, the address after it, and that to which it jumps, if it says.
func decode(b *liveBlob, pc uint64) (i x86asm.Inst, next, target uint64, ok bool) {
	if !b.has(pc) {
		return i, 0, 0, false
	}
	i, err := disasm.X86(b.code[pc-b.begin:])
	next = pc + uint64(i.Len)
	if distance, ok := i.Args[0].(x86asm.Rel); ok && i.Op != x86asm.CALL {
		target = next + uint64(distance)
	}
	return i, next, target, err == nil && i.Op != 0 && i.Op != x86asm.HLT && i.Op != x86asm.INT && i.Op != x86asm.UD2
}

func (x86) endsInCall(code []byte) bool {
	const direct, indirect = 0xe8, 0xff
	at := func(back int) byte { return byte(record(code).u8(uint64(len(code) - back))) }
	isCall := func(modRM, mode byte) bool { return modRM&0xf8 == mode<<6|2<<3 }
	return at(5) == direct || at(2) == indirect && isCall(at(1), 3) ||
		at(3) == indirect && isCall(at(2), 1) || at(6) == indirect && isCall(at(5), 2)
}

func (a x86) methodRule(b *liveBlob, pc uint64, interrupted bool, body rule) rule {
	const maxPrologue = 128
	if !interrupted { // A call that needs no safepoint may have registers pushed around it.
		return a.ahead(b, pc, 40, body)
	}
	if pc-b.entry < maxPrologue {
		if r, ok := a.prologue(b, pc); ok {
			return r
		}
	}
	return a.ahead(b, pc, 8, body)
}

// prologue reports whether the frame is not complete at pc, and gives the rule for what there is of it.
func (x86) prologue(b *liveBlob, pc uint64) (rule, bool) {
	const jump = 0xe9
	if b.code[b.entry-b.begin] == jump { // The JVM has overwritten the entry, to give the code up.
		return rule{}, pc < b.complete || b.osr
	}
	m := x86Entry()
	for at := b.entry; m.savedAt.base == unknown || uint64(8-m.sp.offset) < b.frameSize; {
		if at == pc {
			r := frameBelow(value{base: stackPointer, offset: 8 - m.sp.offset})
			if m.savedAt.base == unknown {
				r.fp = m.fp
			}
			return r, true
		}
		i, next, _, ok := decode(b, at)
		if m.execute(&i); !ok || next > pc || m.sp.base != stackPointer {
			return rule{}, pc < b.complete
		}
		at = next
	}
	return rule{}, false
}

// ahead looks through the next instructions for an epilogue, or for the end of
// a stretch in which something is pushed on the frame.
func (x86) ahead(b *liveBlob, pc uint64, window int, body rule) rule {
	const maxInstructions = 200
	m, pushed := x86Entry(), int64(0)
	for n := 0; n < window || m.sp.offset > 0 && n < maxInstructions; n++ {
		i, next, target, ok := decode(b, pc)
		if i.Op == x86asm.RET || i.Op == x86asm.JMP && target != 0 && !b.has(target) {
			return m.returned()
		}
		if pc = next; !ok || i.Op == x86asm.CALL || i.Op == x86asm.JMP {
			break
		}
		if m.execute(&i); m.sp.base == stackPointer {
			pushed = max(pushed, m.sp.offset)
		}
	}
	if body.sp.base == stackPointer {
		return frameBelow(body.sp.plus(pushed))
	}
	return body
}

// stubRule searches for a way to a return.
func (x86) stubRule(b *liveBlob, pc uint64) rule {
	const maxInstructions = 2000
	type path struct {
		pc uint64
		x86State
	}
	paths, seen := []path{{pc, x86Entry()}}, map[uint64]bool{}
	for len(paths) > 0 && len(seen) < maxInstructions {
		p := &paths[len(paths)-1]
		i, next, target, ok := decode(b, p.pc)
		if r := p.returned(); i.Op == x86asm.RET && r != (rule{}) {
			return r
		}
		if !ok || seen[p.pc] || i.Op == x86asm.RET {
			paths = paths[:len(paths)-1]
			continue
		}
		seen[p.pc] = true
		if _, loads := i.Args[1].(x86asm.Mem); !loads || i.Op != x86asm.MOV || i.Args[0] != x86asm.RBP {
			p.execute(&i) // A stub loads rbp only to restore all registers, which does not change it.
		}
		if p.pc = next; i.Op == x86asm.JMP {
			p.pc = target
		} else if target != 0 {
			paths = append(paths, *p)
			paths[len(paths)-2].pc = target
		}
	}
	return rule{}
}

func (x86) phase(c codelet, code []byte, offset int) phase {
	const enter, pushCallerSP, leave, maxEpilogue = "\x55\x48\x8b\xec", "\x41\x55", 0xc9, 24
	if c.isEntry {
		switch start := bytes.Index(code, []byte(enter)); {
		case start < 0 || offset < start+len(enter):
			return entering
		case offset < start+len(enter)+len(pushCallerSP):
			return unsure
		}
	}
	// A frame ends with leave, a pop of the return address, and soon a jump.
	piece := &liveBlob{blob: &blob{end: uint64(len(code))}, code: code}
	for start := max(offset-maxEpilogue, 0); start < offset; start++ {
		for at := uint64(start + 1); code[start] == leave && at <= uint64(offset); {
			i, next, _, ok := decode(piece, at)
			if !ok || at == uint64(start+1) && i.Op != x86asm.POP {
				break
			} else if at == uint64(offset) {
				return unsure
			} else if at = next; i.Op == x86asm.JMP || i.Op == x86asm.RET {
				break
			}
		}
	}
	if c.bytecode >= 0 {
		return executing
	}
	return framed
}
