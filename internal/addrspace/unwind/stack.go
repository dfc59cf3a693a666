// Package unwind steps from a frame to its caller, in a copy of a thread's stack.
package unwind

import (
	"debug/elf"
	"encoding/binary"
	"math/bits"
)

var le = binary.LittleEndian

// A Frame is the registers that lead from a function to its caller.
type Frame struct {
	PC, SP, FP uint64
	// Interrupted says that PC is the next instruction to run, at any point of
	// the function. Otherwise it is a return address.
	Interrupted bool
}

// A Stack is what a sample holds of a thread, and the frame that a walk has reached.
type Stack struct {
	Frame
	Machine elf.Machine
	TID     uint32
	Time    uint64

	arch      *arch
	mask      uint64 // of the registers in the sample
	registers []byte
	base      uint64 // the address of data
	data      []byte
	innermost bool
	bx        uint64 // x86-64's rbx, or zero if it is not known
}

// An arch has perf's numbers for registers (asm/perf_regs.h), and DWARF's.
type arch struct {
	pc, sp, fp, link int
	dwarfSP, dwarfFP uint64
	// record is where the saved frame pointer lies from the frame pointer. The
	// return address follows it.
	record int64
	// addressBits leaves out the bits that pointer authentication uses.
	addressBits uint64
}

var arches = map[elf.Machine]*arch{
	elf.EM_X86_64:  {pc: 8, sp: 7, fp: 6, link: -1, dwarfSP: 7, dwarfFP: 6, addressBits: ^uint64(0)},
	elf.EM_AARCH64: {pc: 32, sp: 31, fp: 29, link: 30, dwarfSP: 31, dwarfFP: 29, addressBits: 1<<48 - 1},
	elf.EM_RISCV:   {pc: 0, sp: 2, fp: 8, link: 1, dwarfSP: 2, dwarfFP: 8, record: -16, addressBits: ^uint64(0)},
}

// Reset starts a walk at a sample's innermost frame. It reports false if the
// sample lacks a register that the walk needs. The slices are not copied.
func (s *Stack) Reset(machine elf.Machine, mask uint64, registers, data []byte) bool {
	if s.arch == nil || s.Machine != machine {
		s.arch = arches[machine]
	}
	s.Machine, s.mask, s.registers, s.data, s.innermost = machine, mask, registers, data, true
	if s.arch == nil {
		return false
	}
	pc, hasPC := s.Register(s.arch.pc)
	sp, hasSP := s.Register(s.arch.sp)
	fp, hasFP := s.Register(s.arch.fp)
	s.Frame, s.base = Frame{PC: pc, SP: sp, FP: fp, Interrupted: true}, sp
	s.bx, _ = s.Register(x86Registers[dwarfBX])
	return hasPC && hasSP && hasFP
}

// Register returns a register by its number in the kernel's asm/perf_regs.h.
// Registers are known only in the innermost frame.
func (s *Stack) Register(number int) (uint64, bool) {
	if !s.innermost || number < 0 || s.mask>>number&1 == 0 {
		return 0, false
	}
	at := 8 * bits.OnesCount64(s.mask&(1<<number-1))
	if at+8 > len(s.registers) {
		return 0, false
	}
	return le.Uint64(s.registers[at:]), true
}

// Link returns the link register, where there is one and it is known.
func (s *Stack) Link() (uint64, bool) { return s.Register(s.arch.link) }

// Word reads the copy of the stack.
func (s *Stack) Word(addr uint64) (uint64, bool) {
	at := addr - s.base
	if at >= uint64(len(s.data)) || uint64(len(s.data))-at < 8 {
		return 0, false
	}
	return le.Uint64(s.data[at:]), true
}

// Return moves to a caller. It refuses a frame that is not further up the
// stack, so every walk ends.
func (s *Stack) Return(pc, sp, fp uint64) bool {
	if sp < s.SP || sp == s.SP && !s.innermost {
		return false
	}
	s.Frame, s.innermost, s.bx = Frame{PC: pc & s.arch.addressBits, SP: sp, FP: fp}, false, 0
	return true
}

// ByFramePointer moves to the caller of a function that keeps a frame pointer.
func (s *Stack) ByFramePointer() bool {
	record := s.FP + uint64(s.arch.record)
	fp, hasFP := s.Word(record)
	pc, hasPC := s.Word(record + 8)
	return hasFP && hasPC && record >= s.SP && s.Return(pc, record+16, fp)
}

// Beyond reports whether the frame pointer is further up than the copy reaches.
func (s *Stack) Beyond() bool {
	_, copied := s.Word(s.FP + uint64(s.arch.record) + 8)
	return s.FP > s.SP && !copied
}

// Links returns how many saved frame pointers lead from the one in first to
// that of this frame, which tells where this frame is in the kernel's own walk.
func (s *Stack) Links(first uint64) (links int, ok bool) {
	for fp := first; fp != s.FP; links++ {
		next, ok := s.Word(fp + uint64(s.arch.record))
		if !ok || next <= fp {
			return 0, false
		}
		fp = next
	}
	return links, true
}
