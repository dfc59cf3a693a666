package hotspot

import "debug/elf"

// An arch is what HotSpot's frame_ARCH.hpp and assembler_ARCH.hpp fix, and its tables leave out.
type arch struct {
	instructions
	// The words of an interpreted frame, counted from the frame pointer.
	callerSlot, methodSlot, bytecodeSlot int64
	// frameEnd is how far a frame goes on above the frame pointer.
	frameEnd  int64
	frameless rule
	// Registers by the kernel's numbers, or -1: the interpreter's place in the bytecode, and
	// while a call is adapted, the return address and the caller's stack pointer.
	bytecode, movedReturn, callerSP int
}

// instructions tell the state of a frame from the code around an address.
type instructions interface {
	endsInCall(code []byte) bool
	// methodRule returns body, or another rule where the frame is not as the method's body has it.
	methodRule(b *liveBlob, pc uint64, interrupted bool, body rule) rule
	stubRule(b *liveBlob, pc uint64) rule
	phase(c codelet, code []byte, offset int) phase
}

func (a *arch) pointedFrame() rule { return frameBelow(value{base: framePointer, offset: a.frameEnd}) }

func archOf(machine elf.Machine, jdk uint64) (a *arch) {
	const ax, r13, x22 = 0, 21, 22
	linked := rule{sp: value{base: stackPointer}, fp: value{base: framePointer}, linked: true}
	switch machine {
	case elf.EM_X86_64:
		a = &arch{x86{}, -1, -3, -8, 16, x86Entry().returned(), r13, ax, r13}
	case elf.EM_AARCH64:
		a = &arch{risc{isARM64Call, 0xd65f03c0, linked}, -1, -3, -9, 16, linked, x22, -1, -1}
	case elf.EM_RISCV:
		a = &arch{risc{isRISCVCall, 0x00008067, linked}, -3, -5, -11, 0, linked, x22, -1, -1}
	default:
		return nil
	}
	if jdk == 8 { // Its frames do not hold the method's class.
		a.bytecodeSlot = -7
	}
	return a
}

// risc is arm64 or riscv64. We do not follow their instructions, so a walk
// stops wherever a frame may be half built or half gone.
type risc struct {
	isCall    func(instruction uint32) bool
	ret       uint32
	frameless rule
}

func isARM64Call(i uint32) bool { return i>>26 == 0x25 || i&0xfffffc1f == 0xd63f0000 } // bl, blr
func isRISCVCall(i uint32) bool { return i&0xfff == 0x0ef || i&0xfff == 0x0e7 }        // jal ra, jalr ra

func (a risc) endsInCall(code []byte) bool {
	const compressedCall, compressedMask = 0x9002, 0xf07f // riscv's c.jalr
	n := len(code)
	return n >= 4 && (a.isCall(le.Uint32(code[n-4:])) || le.Uint16(code[n-2:])&compressedMask == compressedCall)
}

func (a risc) methodRule(b *liveBlob, pc uint64, interrupted bool, body rule) rule {
	const prologue, epilogue, compressedReturn = 64, 24, 0x8082
	if !interrupted {
		return body
	}
	if b.osr && pc-b.entry < prologue || !b.osr && pc < b.complete {
		return rule{}
	}
	code := record(b.code[pc-b.begin:])
	for i := uint64(0); i <= epilogue; i += 2 {
		if uint32(code.u32(i)) == a.ret && i == 0 {
			return a.frameless
		} else if uint32(code.u32(i)) == a.ret || code.u16(i) == compressedReturn {
			return rule{}
		}
	}
	return body
}

func (risc) stubRule(*liveBlob, uint64) rule { return rule{} }

func (risc) phase(c codelet, _ []byte, _ int) phase {
	const firstBranch, lastReturn = 153, 177 // A branch may leave for compiled code.
	if c.bytecode < 0 || firstBranch <= c.bytecode && c.bytecode <= lastReturn {
		return unsure
	}
	return executing
}
