package asm

const rax, rcx, rdx, rsp, rsi, rdi = 0, 1, 2, 4, 6, 7

type amd64 struct{}

// modRM appends a 64-bit instruction on two registers. In those that take one,
// reg extends the opcode.
func modRM(code []byte, reg, rm Register, opcode ...byte) []byte {
	code = append(append(code, byte(0x48|reg>>3<<2|rm>>3)), opcode...)
	return append(code, byte(0xc0|reg&7<<3|rm&7))
}

func inMemory(code []byte, opcode byte, reg, base Register, offset int) []byte {
	code = append(code, byte(0x48|reg>>3<<2|base>>3), opcode)
	if offset < 0x80 {
		return append(code, byte(0x44|reg&7<<3), byte(0x20|base&7), byte(offset))
	}
	return le.AppendUint32(append(code, byte(0x84|reg&7<<3), byte(0x20|base&7)), uint32(offset))
}

func rel32(code []byte, target int, opcode ...byte) []byte {
	code = append(code, opcode...)
	return le.AppendUint32(code, uint32(target-len(code)-4))
}

func (amd64) Constant(code []byte, dst Register, value int32) []byte {
	return le.AppendUint32(modRM(code, 0, dst, 0xc7), uint32(value))
}

func (amd64) Move(code []byte, dst, src Register) []byte { return modRM(code, dst, src, 0x8b) }

func (m amd64) Arithmetic(code []byte, op Op, dst, a, b Register) []byte {
	code = m.Move(code, rax, a)
	switch op {
	case Add:
		code = modRM(code, rax, b, 0x03)
	case Sub:
		code = modRM(code, rax, b, 0x2b)
	case Mul:
		code = modRM(code, rax, b, 0x0f, 0xaf)
	case And:
		code = modRM(code, rax, b, 0x23)
	case Shr:
		code = modRM(m.Move(code, rcx, b), 7, rax, 0xd3) // sar rax, cl
	case Div, Rem:
		code = modRM(append(code, 0x48, 0x99), 7, b, 0xf7) // cqo; idiv b
	}
	if op == Rem {
		return m.Move(code, dst, rdx)
	}
	return m.Move(code, dst, rax)
}

func (amd64) Branch(code []byte, op Op, a, b Register, target int) []byte {
	jcc := [...]byte{Jeq: 0x84, Jne: 0x85, Jlt: 0x8c, Jge: 0x8d, Jgt: 0x8f, Jle: 0x8e}[op]
	return rel32(modRM(code, a, b, 0x3b), target, 0x0f, jcc)
}

func (amd64) Jump(code []byte, target int) []byte { return rel32(code, target, 0xe9) }
func (amd64) Call(code []byte, target int) []byte { return rel32(code, target, 0xe8) }
func (amd64) Ret(code []byte) []byte              { return append(code, 0xc3) }

func (amd64) AddSP(code []byte, bytes int) []byte {
	return append(modRM(code, 0, rsp, 0x83), byte(bytes))
}

func (amd64) Store(code []byte, src, base Register, offset int) []byte {
	return inMemory(code, 0x89, src, base, offset)
}

func (amd64) Load(code []byte, dst, base Register, offset int) []byte {
	return inMemory(code, 0x8b, dst, base, offset)
}
