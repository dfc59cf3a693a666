package abi

import (
	"debug/elf"
	"fmt"
)

// Space is a place that a probe copies from.
type Space uint8

// The spaces. An index counts registers or 8-byte stack slots.
const (
	// IntRegs are rdi, rsi, rdx, rcx, r8, r9, rax; x0 to x8; or a0 to a7.
	IntRegs Space = iota
	// FloatRegs are the low 8 bytes of xmm0 to xmm7, v0 to v7, or fa0 to fa7.
	FloatRegs
	// Stack starts at the first stack argument.
	Stack
	// Buffer has one slot: the address of the return buffer, kept since entry.
	Buffer
)

// Copy is one range of a snapshot, and the part of a value that it holds.
type Copy struct {
	Space    Space
	Index    int
	Indirect bool // the register or slot holds the address of the bytes
	Size     int
	offset   int // in the value
}

// Capture says what a probe must copy for one value. A snapshot is those
// ranges in order, each padded to a multiple of 8 bytes.
type Capture struct {
	Type   *Type
	Copies []Copy
	Size   int // of a snapshot
}

// Plan is what the probes of one signature copy.
type Plan struct {
	Args, Result Capture
	// BufferReg is the integer register that holds the address of the return
	// buffer at entry, or -1. Only x86-64 hands that address back on return.
	BufferReg int
}

// convention places the values of one call, from left to right.
type convention interface {
	// result returns the registers of a result, or else the register that
	// points to its buffer. It is called first, as that may use up a register.
	result(t *Type) (copies []Copy, bufferReg int)
	argument(t *Type) []Copy
}

// NewPlan applies a machine's calling convention to a signature.
func NewPlan(machine elf.Machine, sig Signature) (*Plan, error) {
	var c convention
	switch machine {
	case elf.EM_X86_64:
		c = new(sysV)
	case elf.EM_AARCH64:
		c = new(aapcs64)
	case elf.EM_RISCV:
		c = new(lp64d)
	default:
		return nil, fmt.Errorf("no calling convention is known for %v", machine)
	}

	plan := &Plan{Args: Capture{Type: sig.Params}, Result: Capture{Type: sig.Result}, BufferReg: noBuffer}
	if sig.Result.Kind != Void {
		var copies []Copy
		if copies, plan.BufferReg = c.result(sig.Result); plan.BufferReg != noBuffer {
			copies = []Copy{{Space: Buffer, Indirect: true, Size: sig.Result.Size}}
		}
		plan.Result.add(copies, 0)
	}
	for _, param := range sig.Params.Fields {
		plan.Args.add(c.argument(param.Type), param.Offset)
	}
	return plan, nil
}

func (c *Capture) add(copies []Copy, offset int) {
	for _, part := range copies {
		part.offset += offset
		c.Copies = append(c.Copies, part)
		c.Size += alignUp(part.Size, wordSize)
	}
}

// Decode puts the value together in v, reusing its memory.
func (c *Capture) Decode(v *Value, snapshot []byte) error {
	if len(snapshot) != c.Size {
		return fmt.Errorf("snapshot has %d bytes, and its signature needs %d", len(snapshot), c.Size)
	}
	v.Type = c.Type
	v.Bytes = append(v.Bytes[:0], make([]byte, c.Type.Size)...)
	for i := range c.Copies {
		part := &c.Copies[i]
		if to := v.Bytes[part.offset:]; part.Size == wordSize {
			*(*[wordSize]byte)(to) = [wordSize]byte(snapshot) // without a call
		} else {
			copy(to, snapshot[:part.Size])
		}
		snapshot = snapshot[alignUp(part.Size, wordSize):]
	}
	return nil
}

const noBuffer = -1

// allocator counts the registers and stack slots that are taken.
type allocator struct{ ints, floats, slots int }

// register puts size bytes at offset of a value in the next register of a space.
func (a *allocator) register(space Space, offset, size int) Copy {
	next := &a.ints
	if space == FloatRegs {
		next = &a.floats
	}
	*next++
	return Copy{Space: space, Index: *next - 1, Size: min(size, wordSize), offset: offset}
}

// intRegisters spreads a value over the next integer registers.
func (a *allocator) intRegisters(t *Type) (copies []Copy) {
	for offset := 0; offset < t.Size; offset += wordSize {
		copies = append(copies, a.register(IntRegs, offset, t.Size-offset))
	}
	return copies
}

// stack puts a whole value in the next stack slots.
func (a *allocator) stack(t *Type) []Copy {
	index := alignUp(a.slots, words(t.Align))
	a.slots = index + words(t.Size)
	return []Copy{{Space: Stack, Index: index, Size: t.Size}}
}

// byReference passes the address of a copy of the value.
func byReference(c convention, t *Type) []Copy {
	copies := c.argument(scalars["ptr"])
	copies[0].Indirect, copies[0].Size = true, t.Size
	return copies
}
