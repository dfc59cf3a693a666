// Package asm encodes a few machine instructions for x86-64, arm64 and riscv64,
// and runs them. It is the back end of the demo's JIT and of examples/shapes.
package asm

import "encoding/binary"

// An Op is an arithmetic operation or a condition, on signed 64-bit numbers.
type Op int

// The operations, and from Jeq on the conditions.
const (
	Add Op = iota
	Sub
	Mul
	Div
	Rem
	And
	Shr
	Jeq
	Jne
	Jlt
	Jge
	Jgt
	Jle
)

const (
	// MaxOffset bounds the offset of a load or store, which is a multiple of 8.
	MaxOffset = 2040
	// BranchReach is how far a conditional branch reaches on riscv64.
	BranchReach = 4096
)

// A Register is a machine register's number in instructions.
type Register = uint32

// An Encoder appends machine instructions to code. Jumps go to an offset in it,
// and no size depends on a distance. Constants are not negative.
type Encoder interface {
	Constant(code []byte, dst Register, value int32) []byte
	Move(code []byte, dst, src Register) []byte
	Arithmetic(code []byte, op Op, dst, a, b Register) []byte
	Branch(code []byte, op Op, a, b Register, target int) []byte
	Jump(code []byte, target int) []byte
	Call(code []byte, target int) []byte
	Ret(code []byte) []byte
	AddSP(code []byte, bytes int) []byte
	Store(code []byte, src, base Register, offset int) []byte
	Load(code []byte, dst, base Register, offset int) []byte
}

// A Machine is an architecture with its C calling convention.
type Machine struct {
	Encoder
	Params     [2]Register
	Result, SP Register
	// FirstFree starts a row of eight registers that neither Encoder nor Executable.Call relies on.
	FirstFree Register
	// Link holds the return address, and has the same number in DWARF.
	// It is 0 where a call pushes that address.
	Link Register
}

// Machines holds the architectures, named as in GOARCH.
var Machines = map[string]Machine{
	"amd64":   {Encoder: amd64{}, FirstFree: 8, Params: [...]Register{rdi, rsi}, Result: rax, SP: rsp},
	"arm64":   {Encoder: arm64{}, FirstFree: 19, Params: [...]Register{0, 1}, Result: 0, SP: 31, Link: 30},
	"riscv64": {Encoder: riscv64{}, FirstFree: 18, Params: [...]Register{10, 11}, Result: 10, SP: rvSP, Link: rvRA},
}

var le = binary.LittleEndian

// words appends the 32-bit instructions of arm64 and riscv64.
func words(code []byte, instructions ...uint32) []byte {
	for _, in := range instructions {
		code = le.AppendUint32(code, in)
	}
	return code
}
