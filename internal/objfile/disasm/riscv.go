package disasm

import "golang.org/x/arch/riscv64/riscv64asm"

const riscvAUIPC, riscvJAL, riscvJALR = 0x17, 0x6f, 0x67

func decodeRISCV(code []byte, offset int, spell bool) Instruction {
	in := Instruction{Offset: offset, Size: 2}
	if code[offset]&3 == 3 {
		in.Size = 4
	}
	in.Size = min(in.Size, len(code)-offset)
	inst, err := riscv64asm.Decode(code[offset:])
	if err != nil {
		return in
	}
	if spell {
		in.Text = riscv64asm.GNUSyntax(inst)
	}
	switch inst.Op {
	case riscv64asm.JAL, riscv64asm.BEQ, riscv64asm.BNE, riscv64asm.BLT, riscv64asm.BGE, riscv64asm.BLTU, riscv64asm.BGEU:
		for _, arg := range inst.Args {
			if distance, ok := arg.(riscv64asm.Simm); ok {
				in.Branch, in.Target, in.Text = true, int64(offset)+int64(distance.Imm), withoutTarget(in.Text)
			}
		}
	case riscv64asm.JALR:
		// A far call is an auipc, and a jalr through the register that it set.
		if offset < 4 || in.Size < 4 {
			break
		}
		high, low := le.Uint32(code[offset-4:]), le.Uint32(code[offset:])
		if high&0x7f == riscvAUIPC && high>>7&31 == low>>15&31 {
			in.Branch, in.Target = true, int64(offset-4)+int64(int32(high&^0xfff))+int64(int32(low)>>20)
		}
	}
	return in
}

func redirectRISCV(code []byte, in Instruction, target int64) bool {
	if in.Size < 4 {
		return false
	}
	word, distance := le.Uint32(code[in.Offset:]), target-int64(in.Offset)
	switch d := uint32(distance); {
	case word&0x7f == riscvJAL && fits(distance, 21):
		le.PutUint32(code[in.Offset:], word&0xfff|d>>20<<31|d>>1&0x3ff<<21|d>>11&1<<20|d&0xff000)
	case word&0x7f == riscvJALR && fits(distance+4+0x800, 32):
		d += 4
		le.PutUint32(code[in.Offset-4:], le.Uint32(code[in.Offset-4:])&0xfff|(d+0x800)&^0xfff)
		le.PutUint32(code[in.Offset:], word&0xfffff|d<<20)
	default:
		return false
	}
	return true
}
