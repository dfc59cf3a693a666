package disasm

import "golang.org/x/arch/arm64/arm64asm"

func decodeARM64(code []byte, offset int, spell bool) Instruction {
	in := Instruction{Offset: offset, Size: min(4, len(code)-offset)}
	if in.Size < 4 {
		return in
	}
	word := le.Uint32(code[offset:])
	if shift, bits := arm64Distance(word); bits > 0 {
		in.Branch, in.Target = true, int64(offset)+4*(int64(word>>shift)<<(64-bits)>>(64-bits))
	}
	if !spell {
		return in
	}
	if inst, err := arm64asm.Decode(code[offset:]); err == nil {
		if in.Text = arm64asm.GNUSyntax(inst); in.Branch {
			in.Text = withoutTarget(in.Text)
		}
	}
	return in
}

// arm64Distance returns where a branch holds its distance in words, or no bits.
func arm64Distance(word uint32) (shift, bits int) {
	switch {
	case word&0x7c000000 == 0x14000000: // b, bl
		return 0, 26
	case word&0xff000010 == 0x54000000, word&0x7e000000 == 0x34000000: // b.cond; cbz, cbnz
		return 5, 19
	case word&0x7e000000 == 0x36000000: // tbz, tbnz
		return 5, 14
	}
	return 0, 0
}

func redirectARM64(code []byte, in Instruction, target int64) bool {
	word, distance := le.Uint32(code[in.Offset:]), (target-int64(in.Offset))/4
	shift, bits := arm64Distance(word)
	if !fits(distance, bits) {
		return false
	}
	mask := uint32(1<<bits-1) << shift
	le.PutUint32(code[in.Offset:], word&^mask|uint32(distance)<<shift&mask)
	return true
}
