package disasm

import (
	"bytes"

	"golang.org/x/arch/x86/x86asm"
)

// X86 decodes one instruction of x86-64.
func X86(code []byte) (x86asm.Inst, error) {
	inst, err := x86asm.Decode(code, 64)
	if inst.Op == x86asm.VZEROUPPER && code[0] == 0xc5 {
		inst.Len = 3 // x86asm takes the next byte for an operand.
	}
	return inst, err
}

func decodeX86(code []byte, offset int, spell bool) Instruction {
	in, rest := Instruction{Offset: offset, Size: 1}, code[offset:]
	if size := commonSize(rest); size > 0 && !spell {
		in.Size = size
		return in
	}
	if bytes.HasPrefix(rest, []byte{0xf3, 0x0f, 0x1e, 0xfa}) {
		in.Size, in.Text = 4, "endbr64"
		return in
	}
	inst, err := X86(rest)
	if size := vectorSize(rest); size > 0 && (err != nil || inst.Len != size) {
		in.Size = size
		return in
	}
	if err != nil || inst.Op == 0 {
		return in
	}
	distance, branch := inst.Args[0].(x86asm.Rel)
	in.Size, in.Branch, in.Target = inst.Len, branch, int64(offset+inst.Len)+int64(distance)
	if constant, ok := inst.Args[1].(x86asm.Imm); ok && inst.Op == x86asm.MOV {
		in.Constant = uint64(constant)
	}
	if spell {
		if in.Text = x86asm.GNUSyntax(inst, 0, nil); branch {
			in.Text = withoutTarget(in.Text)
		}
	}
	return in
}

// vectorSize returns the size of an instruction with a VEX or EVEX prefix, or
// zero. Their form is regular, so even one that x86asm lacks can be stepped over.
func vectorSize(code []byte) int {
	var head [8]byte
	copy(head[:], code)
	var size, table int
	switch head[0] {
	case 0xc5:
		size, table = 2, 1
	case 0xc4:
		size, table = 3, int(head[1]&31)
	case 0x62:
		size, table = 4, int(head[1]&7)
	}
	if table == 0 || table > 6 || table == 4 {
		return 0
	}
	opcode, modRM, sib := head[size], head[size+1], head[size+2]
	if size++; table != 1 || opcode != 0x77 { // vzeroupper has no operands.
		size += operandSize(modRM, sib)
	}
	if table == 3 || table == 1 && bytes.IndexByte([]byte{0x70, 0x71, 0x72, 0x73, 0xc2, 0xc4, 0xc5, 0xc6}, opcode) >= 0 {
		size++ // an immediate byte
	}
	if size > len(code) {
		return 0
	}
	return size
}

func redirectX86(code []byte, in Instruction, target int64) bool {
	end := in.Offset + in.Size
	distance := target - int64(end)
	if in.Size < 5 || !fits(distance, 32) {
		return false
	}
	le.PutUint32(code[end-4:], uint32(distance))
	return true
}
