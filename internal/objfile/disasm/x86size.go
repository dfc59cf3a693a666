package disasm

// The operands of the opcodes that JITs use most, in the usual grid of 16 a row:
//
//	.  none            m  ModRM
//	1  a byte          M  ModRM and a byte
//	4  a full value    W  ModRM and a full value
//	8  as 4, or 64 bits with REX.W
//
// A space leaves the instruction to x86asm. So do all branches that can leave a function.
const (
	oneByteOperands = "" +
		"mmmm14  mmmm14  " + "mmmm14  mmmm14  " + "mmmm14  mmmm14  " + "mmmm14  mmmm14  " +
		"                " + "................" + "   m    4W1M    " + "1111111111111111" +
		"MW Mmmmmmmmm m  " + "..........      " + "        14      " + "1111111188888888" +
		"MM .  MW .  .   " + "mmmm            " + "           1    " + "    .          m"
	twoByteOperands = "" +
		"                " + "mm             m" + "        mmm mmmm" + "                " +
		"mmmmmmmmmmmmmmmm" + "                " + "              mm" + "              mm" +
		"                " + "mmmmmmmmmmmmmmmm" + "   m           m" + "      mm  M mmmm" +
		"                " + "                " + "                " + "                "
)

// commonSize returns the size of an instruction that is no far branch, or zero if
// it is not a common one. It is some twenty times as fast as decoding it.
func commonSize(code []byte) int {
	if len(code) < 16 {
		return 0
	}
	size, value, wide := 0, 4, false
	if code[0] == 0x66 {
		size, value = 1, 2
	}
	if code[size]&0xf0 == 0x40 {
		if wide = code[size]&8 != 0; wide {
			value = 4
		}
		size++
	}
	form := oneByteOperands[code[size]]
	if code[size] == 0x0f {
		size++
		form = twoByteOperands[code[size]]
	}
	size++
	switch form {
	case '.':
		return size
	case '1':
		return size + 1
	case '8':
		if wide {
			return size + 8
		}
		return size + value
	case '4':
		return size + value
	case 'm':
		return size + operandSize(code[size], code[size+1])
	case 'M':
		return size + operandSize(code[size], code[size+1]) + 1
	case 'W':
		return size + operandSize(code[size], code[size+1]) + value
	}
	return 0
}

// operandSize returns the size of a ModRM byte with what follows it.
func operandSize(modRM, sib byte) int {
	size, mode, base := 1, modRM>>6, modRM&7
	if mode != 3 && base == 4 {
		size, base = 2, sib&7
	}
	switch {
	case mode == 1:
		return size + 1
	case mode == 2, mode == 0 && base == 5:
		return size + 4
	}
	return size
}
