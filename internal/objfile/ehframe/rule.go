package ehframe

import (
	"debug/elf"

	"github.com/perfspewd/perfspewd/internal/cursor"
)

// A Rule leads from one instruction to its function's caller. Registers have
// DWARF's numbers.
type Rule struct {
	CFA CFA
	// Return is Undefined in a thread's outermost frame, and is never Unchanged:
	// an address that is still in the link register is InRegister.
	Return, FP Saved
	// BX is x86-64's rbx, from which the dynamic linker's trampoline counts its frame.
	BX Saved
	// Signal marks a handler's trampoline. Its caller was interrupted, so Return
	// is an instruction that has yet to run.
	Signal bool
	// Signed means that the upper bits of the return address authenticate it.
	Signed bool
}

// A CFA gives the caller's stack pointer: Register plus Offset, or if Indirect,
// Addend plus the word at that address.
type CFA struct {
	Register       uint8
	Indirect       bool
	Offset, Addend int32
}

// Saved says where the caller's value of a register is.
type Saved struct {
	How      How
	Register uint8
	Offset   int32
}

// How is the kind of place in which a register is saved.
type How uint8

// The places.
const (
	Unchanged  How = iota
	Undefined      // The caller has no such value.
	AtCFA          // In memory, at the CFA plus Offset.
	AtRegister     // In memory, at Register plus Offset.
	InRegister     // In Register.
	Unknown        // The rule is one that a Saved cannot hold.
)

// The instructions (DW_CFA_*). The last three have an operand in their low bits.
const (
	nop                    = 0x00
	advance1               = 0x02
	advance2               = 0x03
	advance4               = 0x04
	offsetExtended         = 0x05
	restoreExtended        = 0x06
	undefined              = 0x07
	sameValue              = 0x08
	inRegister             = 0x09
	rememberState          = 0x0a
	restoreState           = 0x0b
	defCFA                 = 0x0c
	defCFARegister         = 0x0d
	defCFAOffset           = 0x0e
	defCFAExpression       = 0x0f
	expression             = 0x10
	offsetExtendedSigned   = 0x11
	defCFASigned           = 0x12
	defCFAOffsetSigned     = 0x13
	valueOffset            = 0x14
	valueOffsetSigned      = 0x15
	valueExpression        = 0x16
	negateReturnStateAtPC  = 0x2c
	negateReturnState      = 0x2d
	argumentsSize          = 0x2e
	negativeOffsetExtended = 0x2f
	advance                = 0x40
	offset                 = 0x80
	restore                = 0xc0
)

// A row is the state that instructions change.
type row struct {
	Rule
	// computed, where it is not nil, gives the CFA. The register and the offset
	// stay, as hand-written code goes back to them by setting only one.
	computed []byte
}

type evaluator struct {
	row
	cie        *CIE
	fp, bx     uint64
	initial    Rule
	remembered [8]row
	depth      int
}

// Rule returns the rule at an offset in the function. It reports false if the
// instructions are damaged, or find the CFA in a way that a Rule cannot hold.
func (f *FDE) Rule(machine elf.Machine, at uint64) (Rule, bool) {
	e := evaluator{cie: &f.CIE, fp: 6, bx: 3}
	switch machine {
	case elf.EM_AARCH64:
		e.fp, e.bx = 29, noRegister
	case elf.EM_RISCV:
		e.fp, e.bx = 8, noRegister
	}
	e.CFA.Register = noRegister
	ok := at < f.Size && e.run([]byte(f.CIE.Instructions), at)
	if e.initial = e.Rule; !ok || !e.run(f.Instructions, at) {
		return Rule{}, false
	}
	if e.computed != nil {
		e.CFA = evaluate(e.computed, f.Start+at)
	}
	if e.Return.How == Unchanged {
		e.Return = Saved{How: InRegister, Register: f.CIE.ReturnRegister}
	}
	e.Signal = f.CIE.Signal
	return e.Rule, e.CFA.Register != noRegister
}

const noRegister = 0xff

func register(c *cursor.Cursor) uint8 { return uint8(min(c.ULEB(), noRegister)) }

// run follows instructions until they have passed the offset at.
func (e *evaluator) run(instructions []byte, at uint64) bool {
	c := cursor.New(instructions)
	for reached := uint64(0); c.Len() > 0 && reached <= at; {
		switch op := c.U8(); {
		case op >= restore:
			e.restore(uint64(op - restore))
		case op >= offset:
			e.saveAt(uint64(op-offset), int64(c.ULEB()))
		case op >= advance:
			reached += e.cie.CodeAlign * uint64(op-advance)
		case op == advance1:
			reached += e.cie.CodeAlign * uint64(c.U8())
		case op == advance2:
			reached += e.cie.CodeAlign * uint64(c.U16())
		case op == advance4:
			reached += e.cie.CodeAlign * uint64(c.U32())
		case !e.step(op, &c):
			return false
		}
	}
	return c.Err() == nil
}

func (e *evaluator) step(op byte, c *cursor.Cursor) bool {
	switch op {
	case nop:
	case argumentsSize:
		c.ULEB()
	case negateReturnState, negateReturnStateAtPC:
		e.Signed = !e.Signed
	case rememberState:
		if e.depth == len(e.remembered) {
			return false
		}
		e.remembered[e.depth] = e.row
		e.depth++
	case restoreState:
		if e.depth == 0 {
			return false
		}
		e.depth--
		e.row = e.remembered[e.depth]
	case defCFA:
		e.CFA, e.computed = CFA{Register: register(c), Offset: int32(c.ULEB())}, nil
	case defCFASigned:
		e.CFA, e.computed = CFA{Register: register(c), Offset: int32(c.SLEB() * e.cie.DataAlign)}, nil
	case defCFARegister:
		e.CFA.Register, e.computed = register(c), nil
	case defCFAOffset:
		e.CFA.Offset = int32(c.ULEB())
	case defCFAOffsetSigned:
		e.CFA.Offset = int32(c.SLEB() * e.cie.DataAlign)
	case defCFAExpression:
		e.computed = c.Bytes(c.ULEB())
	default:
		return e.stepRegister(op, c.ULEB(), c)
	}
	return true
}

func (e *evaluator) stepRegister(op byte, r uint64, c *cursor.Cursor) bool {
	switch op {
	case offsetExtended:
		e.saveAt(r, int64(c.ULEB()))
	case offsetExtendedSigned:
		e.saveAt(r, c.SLEB())
	case negativeOffsetExtended:
		e.saveAt(r, -int64(c.ULEB()))
	case restoreExtended:
		e.restore(r)
	case undefined:
		e.save(r, Saved{How: Undefined})
	case sameValue:
		e.save(r, Saved{})
	case inRegister:
		e.save(r, Saved{How: InRegister, Register: register(c)})
	case expression:
		saved := Saved{How: Unknown}
		if place := evaluate(c.Bytes(c.ULEB()), 0); place.Register != noRegister && !place.Indirect {
			saved = Saved{How: AtRegister, Register: place.Register, Offset: place.Offset}
		}
		e.save(r, saved)
	case valueOffset, valueOffsetSigned:
		c.ULEB()
		e.save(r, Saved{How: Unknown})
	case valueExpression:
		c.Bytes(c.ULEB())
		e.save(r, Saved{How: Unknown})
	default:
		return false
	}
	return true
}

func (e *evaluator) save(r uint64, s Saved) {
	switch r {
	case uint64(e.cie.ReturnRegister):
		e.Return = s
	case e.fp:
		e.FP = s
	case e.bx:
		e.BX = s
	}
}

func (e *evaluator) saveAt(r uint64, units int64) {
	e.save(r, Saved{How: AtCFA, Offset: int32(units * e.cie.DataAlign)})
}

func (e *evaluator) restore(r uint64) {
	switch r {
	case e.fp:
		e.save(r, e.initial.FP)
	case e.bx:
		e.save(r, e.initial.BX)
	default:
		e.save(r, e.initial.Return)
	}
}

// evaluate reduces the expressions that real code has: a register plus an offset,
// the word there plus a constant (realigned stacks, signal frames), and x86's PLT.
func evaluate(code []byte, pc uint64) CFA {
	const deref, plusConstant, literal0, baseRegister0 = 0x06, 0x23, 0x30, 0x70 // DW_OP_*
	c := cursor.New(code)
	place := CFA{Register: c.U8() - baseRegister0, Offset: int32(c.SLEB())}
	rest := c.Rest()
	switch {
	case c.Err() != nil || place.Register > 31:
	case len(rest) == 0:
		return place
	case rest[0] == deref:
		place.Indirect = true
		if c = cursor.New(rest[1:]); c.Len() > 0 && rest[1] == plusConstant {
			c.U8()
			place.Addend = int32(c.ULEB())
		}
		if c.Len() == 0 && c.Err() == nil {
			return place
		}
	case len(rest) == 9 && string(rest[:4]) == "\x80\x00\x3f\x1a" && string(rest[5:]) == "\x2a\x33\x24\x22":
		// ((rip & 15) >= N) << 3: from its byte N on, an entry has pushed a word.
		if pc&15 >= uint64(rest[4]-literal0) {
			place.Offset += 8
		}
		return place
	}
	return CFA{Register: noRegister}
}
