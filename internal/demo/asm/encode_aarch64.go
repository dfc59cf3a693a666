package asm

type arm64 struct{}

// distance returns how many instructions lie between the end of code and target.
func (arm64) distance(code []byte, target, bits int) uint32 {
	return uint32((target-len(code))/4) & (1<<bits - 1)
}

func (arm64) Constant(code []byte, dst Register, value int32) []byte {
	code = words(code, 0xd2800000|uint32(value)&0xffff<<5|dst) // movz
	if high := uint32(value) >> 16; high != 0 {
		code = words(code, 0xf2a00000|high<<5|dst) // movk, lsl 16
	}
	return code
}

func (arm64) Move(code []byte, dst, src Register) []byte {
	return words(code, 0xaa0003e0|src<<16|dst)
}

func (m arm64) Arithmetic(code []byte, op Op, dst, a, b Register) []byte {
	if op == Rem {
		const quotient = 9
		return words(m.Arithmetic(code, Div, quotient, a, b), 0x9b008000|b<<16|a<<10|quotient<<5|dst) // msub
	}
	base := [...]uint32{
		Add: 0x8b000000, Sub: 0xcb000000, Mul: 0x9b007c00,
		Div: 0x9ac00c00, And: 0x8a000000, Shr: 0x9ac02800,
	}[op]
	return words(code, base|b<<16|a<<5|dst)
}

func (m arm64) Branch(code []byte, op Op, a, b Register, target int) []byte {
	code = words(code, 0xeb00001f|b<<16|a<<5) // cmp
	condition := [...]uint32{Jeq: 0, Jne: 1, Jlt: 11, Jge: 10, Jgt: 12, Jle: 13}[op]
	return words(code, 0x54000000|m.distance(code, target, 19)<<5|condition)
}

func (m arm64) Jump(code []byte, target int) []byte {
	return words(code, 0x14000000|m.distance(code, target, 26))
}

func (m arm64) Call(code []byte, target int) []byte {
	return words(code, 0x94000000|m.distance(code, target, 26))
}

func (arm64) Ret(code []byte) []byte { return words(code, 0xd65f03c0) }

func (arm64) AddSP(code []byte, bytes int) []byte {
	if bytes < 0 {
		return words(code, 0xd10003ff|uint32(-bytes)<<10)
	}
	return words(code, 0x910003ff|uint32(bytes)<<10)
}

func (arm64) Store(code []byte, src, base Register, offset int) []byte {
	return words(code, 0xf9000000|uint32(offset/8)<<10|base<<5|src)
}

func (arm64) Load(code []byte, dst, base Register, offset int) []byte {
	return words(code, 0xf9400000|uint32(offset/8)<<10|base<<5|dst)
}
