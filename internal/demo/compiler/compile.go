package compiler

import (
	"encoding/binary"
	"fmt"
	"strings"

	"github.com/perfspewd/perfspewd/internal/demo/asm"
)

const (
	// functionGap separates functions. perf takes a function's unwind data to
	// lie right after its code, where it would hide a neighbour.
	functionGap = 256
	// maxFunctions bounds the call depth, as there is no recursion.
	maxFunctions = asm.StackSize / (8*maxSlots + 16)
)

// A Program is the machine code of a source file, in one buffer.
type Program struct {
	Code      []byte
	Functions []*Function
}

// Compile compiles source for an architecture, named as in GOARCH.
func Compile(arch, file, source string) (*Program, error) {
	m, ok := asm.Machines[arch]
	if !ok {
		return nil, fmt.Errorf("the demo's JIT has no back end for %s", arch)
	}
	functions, err := lower(file, source)
	if err != nil {
		return nil, err
	}
	if len(functions) > maxFunctions {
		return nil, fmt.Errorf("%s: the demo's JIT compiles at most %d functions", file, maxFunctions)
	}
	p := &Program{Functions: functions}
	for _, fn := range functions {
		// No size depends on a distance, so a first pass finds every jump's target.
		g := generator{Machine: m, fn: fn}
		g.function(p.Code)
		p.Code = g.function(p.Code)
		if fn.End-fn.Start > asm.BranchReach {
			return nil, fmt.Errorf("%s: the demo's JIT does not compile more than %d bytes in a function", fn.Pos, asm.BranchReach)
		}
		p.Code = append(p.Code, make([]byte, functionGap+-len(p.Code)&63)...)
		for i := range fn.IR {
			if in := &fn.IR[i]; in.Op == opJump || in.Op.isBranch() {
				in.Operands = strings.TrimSpace(fmt.Sprintf("%s -> line %d", in.Operands, fn.IR[in.target].Pos.Line))
			}
		}
	}
	return p, nil
}

// Find returns the instruction that the byte at an offset of p.Code belongs to,
// and its function. Both are nil between functions.
func (p *Program) Find(offset int) (*Function, *Instruction) {
	for _, fn := range p.Functions {
		for i := len(fn.IR) - 1; i >= 0 && offset < fn.End; i-- {
			if fn.IR[i].Offset <= offset {
				return fn, &fn.IR[i]
			}
		}
	}
	return nil, nil
}

// Map makes the code of a program for this machine executable.
func (p *Program) Map() (asm.Executable, error) { return asm.Map(p.Code) }

// generator writes one function. A callee saves every slot that it uses.
type generator struct {
	asm.Machine
	fn   *Function
	code []byte
	// described is the offset in code up to which fn.CFI has rules.
	described int
}

func (g *generator) reg(s slot) asm.Register { return g.FirstFree + asm.Register(s) }

// frame returns the bytes for the slots and the link register, aligned to 16.
func (g *generator) frame() int { return (8*g.fn.slots + 8 + 15) &^ 15 }

func (g *generator) function(code []byte) []byte {
	g.code, g.described = code, len(code)
	g.fn.Start, g.fn.CFI = len(code), nil
	for i := range g.fn.IR {
		g.fn.IR[i].Offset = len(g.code)
		g.instruction(&g.fn.IR[i])
	}
	g.fn.End = len(g.code)
	return g.code
}

func (g *generator) instruction(in *Instruction) {
	target := g.fn.IR[in.target].Offset
	switch {
	case in.Op == opEnter:
		g.enter(in.args)
	case in.Op == opReturn:
		g.leave(in.args[0])
	case in.Op == opConst:
		g.code = g.Constant(g.code, g.reg(in.dst), in.value)
	case in.Op == opMove:
		g.code = g.Move(g.code, g.reg(in.dst), g.reg(in.args[0]))
	case in.Op == opJump:
		g.code = g.Jump(g.code, target)
	case in.Op.isBranch():
		g.code = g.Branch(g.code, in.Op.machineOp(), g.reg(in.args[0]), g.reg(in.args[1]), target)
	case in.Op == opCall:
		for i, arg := range in.args {
			g.code = g.Move(g.code, g.Params[i], g.reg(arg))
		}
		g.code = g.Move(g.Call(g.code, in.callee.Start), g.reg(in.dst), g.Result)
	default:
		g.code = g.Arithmetic(g.code, in.Op.machineOp(), g.reg(in.dst), g.reg(in.args[0]), g.reg(in.args[1]))
	}
}

func (g *generator) enter(params []slot) {
	g.code = g.AddSP(g.code, -g.frame())
	g.unwindRule(g.frame(), false)
	if g.Link != 0 {
		g.code = g.Store(g.code, g.Link, g.SP, g.frame()-8)
		g.unwindRule(g.frame(), true)
	}
	for s := range g.fn.slots {
		g.code = g.Store(g.code, g.reg(slot(s)), g.SP, 8*s)
	}
	for i, param := range params {
		g.code = g.Move(g.code, g.reg(param), g.Params[i])
	}
}

func (g *generator) leave(value slot) {
	g.code = g.Move(g.code, g.Result, g.reg(value))
	for s := range g.fn.slots {
		g.code = g.Load(g.code, g.reg(slot(s)), g.SP, 8*s)
	}
	if g.Link != 0 {
		g.code = g.Load(g.code, g.Link, g.SP, g.frame()-8)
	}
	g.code = g.AddSP(g.code, g.frame())
	g.unwindRule(0, false)
	g.code = g.Ret(g.code)
	g.unwindRule(g.frame(), true) // for the code that follows an early return
}

// unwindRule states, from the current offset on, how large the frame is and
// whether the link register is saved in its top word.
func (g *generator) unwindRule(frame int, linkSaved bool) {
	const advanceLoc2, defCFAOffset, offset, restore = 0x03, 0x0e, 0x80, 0xc0
	cfi := binary.LittleEndian.AppendUint16(append(g.fn.CFI, advanceLoc2), uint16(len(g.code)-g.described))
	switch {
	case g.Link == 0:
		frame += 8
	case linkSaved:
		cfi = append(cfi, offset|byte(g.Link), 1)
	default:
		cfi = append(cfi, restore|byte(g.Link))
	}
	g.fn.CFI, g.described = binary.AppendUvarint(append(cfi, defCFAOffset), uint64(frame)), len(g.code)
}
