// Package disasm splits machine code into instructions, for x86-64, arm64 and
// riscv64 on any host.
package disasm

import (
	"debug/elf"
	"encoding/binary"
	"fmt"
	"iter"
	"strings"
)

var le = binary.LittleEndian

// An Instruction is some bytes of code, which may be no instruction at all.
type Instruction struct {
	Offset, Size int
	// Text is as objdump spells it, but lacks the target of a branch. It is set only by List.
	Text string
	// Branch says that it is a direct call or jump, to the offset Target. That may lie outside the code.
	Branch bool
	Target int64
	// Constant is a 64-bit number that it loads, as a far call does with its target.
	Constant uint64
}

// A decoder reads the instruction at an offset. Where it finds none, it returns
// the bytes up to where one may start, and no text.
type decoder func(code []byte, offset int, spell bool) Instruction

var decoders = map[elf.Machine]decoder{elf.EM_X86_64: decodeX86, elf.EM_AARCH64: decodeARM64, elf.EM_RISCV: decodeRISCV}

// Knows reports whether a machine's code can be read.
func Knows(machine elf.Machine) bool { return decoders[machine] != nil }

// List yields all of the code, which ran at addr. starts are rising offsets at which instructions
// are known to start, such as those of samples: after data in the code, it finds
// its footing there at the latest.
func List(machine elf.Machine, code []byte, addr uint64, starts []int) iter.Seq[Instruction] {
	return func(yield func(Instruction) bool) {
		decode, starts := decoders[machine], starts
		for at := 0; decode != nil && at < len(code); {
			for len(starts) > 0 && starts[0] <= at {
				starts = starts[1:]
			}
			in := decode(code, at, true)
			if len(code)-at >= 8 && addr != 0 && le.Uint64(code[at:])-addr < uint64(len(code)) {
				// An entry of a jump table, which V8 puts between instructions.
				in = Instruction{Offset: at, Size: 8, Text: ".quad", Branch: true, Target: int64(le.Uint64(code[at:]) - addr)}
			}
			if len(starts) > 0 && at+in.Size > starts[0] {
				in = Instruction{Offset: at, Size: starts[0] - at}
			}
			if in.Text == "" {
				in.Text = ".byte " + strings.ReplaceAll(fmt.Sprintf("% #x", code[at:at+in.Size]), " ", ",")
			}
			if at += in.Size; !yield(in) {
				return
			}
		}
	}
}

// Exits yields the direct calls and jumps that leave the code.
func Exits(machine elf.Machine, code []byte) iter.Seq[Instruction] {
	return func(yield func(Instruction) bool) {
		decode := decoders[machine]
		for at := 0; decode != nil && at < len(code); {
			in := decode(code, at, false)
			if at += in.Size; in.Branch && uint64(in.Target) >= uint64(len(code)) && !yield(in) {
				return
			}
		}
	}
}

// Redirect gives a branch another target, and reports whether that is within its reach.
func Redirect(machine elf.Machine, code []byte, in Instruction, target int64) bool {
	switch machine {
	case elf.EM_X86_64:
		return redirectX86(code, in, target)
	case elf.EM_AARCH64:
		return redirectARM64(code, in, target)
	}
	return redirectRISCV(code, in, target)
}

func fits(distance int64, bits int) bool { return distance<<(64-bits)>>(64-bits) == distance }

// withoutTarget cuts the last operand.
func withoutTarget(text string) string {
	return strings.TrimSpace(text[:strings.LastIndexAny(text, " ,")+1])
}
