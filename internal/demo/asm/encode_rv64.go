package asm

type riscv64 struct{}

const rvZero, rvRA, rvSP = 0, 1, 2

func addi(dst, src Register, value int) uint32 { return uint32(value)<<20 | src<<15 | dst<<7 | 0x13 }

func jal(code []byte, link Register, target int) []byte {
	d := uint32(target - len(code))
	return words(code, d>>20&1<<31|d>>1&0x3ff<<21|d>>11&1<<20|d&0xff000|link<<7|0x6f)
}

func (riscv64) Constant(code []byte, dst Register, value int32) []byte {
	if value < 0x800 {
		return words(code, addi(dst, rvZero, int(value)))
	}
	// The low 12 bits are added as a signed number, by addiw.
	return words(code, (uint32(value)+0x800)&^0xfff|dst<<7|0x37, addi(dst, dst, int(value))|0x08)
}

func (riscv64) Move(code []byte, dst, src Register) []byte { return words(code, addi(dst, src, 0)) }

func (riscv64) Arithmetic(code []byte, op Op, dst, a, b Register) []byte {
	base := [...]uint32{
		Add: 0x00000033, Sub: 0x40000033, Mul: 0x02000033, Div: 0x02004033,
		Rem: 0x02006033, And: 0x00007033, Shr: 0x40005033,
	}[op]
	return words(code, base|b<<20|a<<15|dst<<7)
}

func (riscv64) Branch(code []byte, op Op, a, b Register, target int) []byte {
	if op == Jgt || op == Jle {
		a, b = b, a
	}
	condition := [...]uint32{Jeq: 0, Jne: 1, Jlt: 4, Jge: 5, Jgt: 4, Jle: 5}[op]
	d := uint32(target - len(code))
	return words(code, d>>12&1<<31|d>>5&0x3f<<25|b<<20|a<<15|condition<<12|d&0x1e<<7|d>>11&1<<7|0x63)
}

func (riscv64) Jump(code []byte, target int) []byte { return jal(code, rvZero, target) }
func (riscv64) Call(code []byte, target int) []byte { return jal(code, rvRA, target) }
func (riscv64) Ret(code []byte) []byte              { return words(code, rvRA<<15|0x67) }
func (riscv64) AddSP(code []byte, bytes int) []byte { return words(code, addi(rvSP, rvSP, bytes)) }

func (riscv64) Store(code []byte, src, base Register, offset int) []byte {
	return words(code, uint32(offset)>>5<<25|src<<20|base<<15|uint32(offset)&31<<7|0x3023)
}

func (riscv64) Load(code []byte, dst, base Register, offset int) []byte {
	return words(code, uint32(offset)<<20|base<<15|dst<<7|0x3003)
}
