// Package compiler is the demo's JIT: it turns a small subset of Go into
// machine code for x86-64, arm64 and riscv64, and runs it.
//
// The subset has functions of up to two ints that return an int, variables, if,
// for, and calls to functions defined earlier. Nothing is checked at run time.
package compiler

import (
	"fmt"
	"go/token"
	"strings"

	"github.com/perfspewd/perfspewd/internal/demo/asm"
)

// An Opcode is an operation of the IR, and an index into OpcodeNames.
type Opcode int

const (
	opEnter Opcode = iota
	opConst
	opMove
	opAdd
	opSub
	opMul
	opDiv
	opRem
	opAnd
	opShr
	opJeq // A condition and its opposite differ in the lowest bit.
	opJne
	opJlt
	opJge
	opJgt
	opJle
	opJump
	opCall
	opReturn
)

// OpcodeNames names each Opcode.
var OpcodeNames = []string{
	"enter", "const", "move", "add", "sub", "mul", "div", "rem", "and", "shr",
	"jeq", "jne", "jlt", "jge", "jgt", "jle", "jump", "call", "return",
}

func (op Opcode) isBranch() bool { return op >= opJeq && op <= opJle }

// machineOp converts opAdd to opJle, which are in the order of asm.Op.
func (op Opcode) machineOp() asm.Op { return asm.Add + asm.Op(op-opAdd) }

// A slot holds a variable or a temporary. Each has a machine register of its own.
type slot int

const (
	maxSlots  = 8
	maxParams = 2
	noSlot    = slot(-1)
)

// An Instruction is one step of the IR.
type Instruction struct {
	Op  Opcode
	Pos token.Position
	// Offset is where its machine code starts in Program.Code.
	Offset int
	// Operands is its operands as text, such as "t0, n, d".
	Operands string

	dst    slot
	args   []slot
	value  int32
	target int // an index into Function.IR
	callee *Function
}

// A Function is one compiled function.
type Function struct {
	Name string
	Pos  token.Position
	IR   []Instruction
	// Start and End delimit its machine code in Program.Code.
	Start, End int
	// CFI holds its DWARF unwind rules: the code keeps no frame pointer.
	CFI []byte

	params, slots int
}

// describe returns the operands of in as text, given the live variables.
func describe(in *Instruction, variables []string) string {
	var parts []string
	name := func(s slot) {
		if int(s) < len(variables) {
			parts = append(parts, variables[s])
		} else {
			parts = append(parts, fmt.Sprint("t", int(s)-len(variables)))
		}
	}
	if in.dst != noSlot {
		name(in.dst)
	}
	if in.callee != nil {
		parts = append(parts, in.callee.Name)
	}
	for _, arg := range in.args {
		name(arg)
	}
	if in.Op == opConst {
		parts = append(parts, fmt.Sprint(in.value))
	}
	return strings.Join(parts, ", ")
}
