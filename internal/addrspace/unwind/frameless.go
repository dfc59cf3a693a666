package unwind

import (
	"debug/elf"
	"io"

	"golang.org/x/arch/x86/x86asm"

	"github.com/perfspewd/perfspewd/internal/objfile/disasm"
)

// lookAhead is how much code is read to see whether a function has its frame.
const lookAhead = 96

// ByReturnAddress moves to the caller of an interrupted function that has no
// unwind rules and no frame of its own: one in its prologue or epilogue, or a
// stub such as V8's inline caches and bytecode handlers. The frame pointer is
// then the caller's, and following it would leave the caller out.
//
// It acts only if the top of the stack follows a call instruction, and the code
// ahead does not show a frame. isCode says whether an address is executable.
// Only x86-64 code is read.
func (s *Stack) ByReturnAddress(memory io.ReaderAt, isCode func(addr uint64) bool) bool {
	if !s.Interrupted || s.Machine != elf.EM_X86_64 || s.SP == s.FP {
		return false
	}
	top, _ := s.Word(s.SP)
	pushedFP := top == s.FP
	at := s.SP
	if pushedFP {
		at += 8
	}
	pc, _ := s.Word(at)
	if !isCode(pc - 1) {
		return false
	}
	var code [lookAhead]byte
	if _, err := memory.ReadAt(code[:maxCall], int64(pc-maxCall)); err != nil || !endsInCall(code[:maxCall]) {
		return false
	}
	n, _ := memory.ReadAt(code[:], int64(s.PC)) // The mapping may end sooner.
	if pushedFP && !setsFramePointer(code[:n]) || !pushedFP && (n == 0 || hasFrame(code[:n])) {
		return false
	}
	return s.Return(pc, at+8, s.FP)
}

// maxCall is the length of the longest call, without its prefixes.
const maxCall = 7

func endsInCall(code []byte) bool {
	for start := range len(code) - 1 {
		if code[start] != 0xe8 && code[start] != 0xff {
			continue
		}
		inst, err := disasm.X86(code[start:])
		if err == nil && inst.Op == x86asm.CALL && inst.Len == len(code)-start {
			return true
		}
	}
	return false
}

func setsFramePointer(code []byte) bool {
	inst, err := disasm.X86(code)
	return err == nil && inst.Op == x86asm.MOV && inst.Args[0] == x86asm.RBP && inst.Args[1] == x86asm.RSP
}

// hasFrame follows the code straight on, for a sign that the function has set
// up a frame: it takes one down or makes a call, before it sets one up or leaves.
func hasFrame(code []byte) bool {
	for len(code) > 0 {
		inst, err := disasm.X86(code)
		switch {
		case err != nil, inst.Op == x86asm.RET, inst.Op == x86asm.JMP, inst.Op == x86asm.PUSH && inst.Args[0] == x86asm.RBP:
			return false
		case inst.Op == x86asm.CALL, inst.Op == x86asm.LEAVE,
			inst.Op == x86asm.POP && inst.Args[0] == x86asm.RBP,
			inst.Op == x86asm.MOV && inst.Args[0] == x86asm.RSP && inst.Args[1] == x86asm.RBP:
			return true
		}
		code = code[inst.Len:]
	}
	return false
}
