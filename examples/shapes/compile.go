package main

import (
	"fmt"
	"math"
	"runtime"
	"unsafe"

	"github.com/perfspewd/perfspewd/client"
	"github.com/perfspewd/perfspewd/internal/demo/asm"
)

const (
	maxNativeSlots = asm.MaxOffset / valueSize
	maxInlined     = 30 // instructions
)

var secondTier = client.Tier{Name: "Compiled"}

// native is a function's machine code. It is called with the addresses of the
// frame and the heap, and returns 0 when it is done, or the number of an exit.
type native struct {
	code    asm.Executable
	entries []int // where each instruction starts
	exits   []exit
}

// exit leaves an instruction to the runtime.
type exit struct {
	in     *instruction
	base   int // where its frame starts: not 0 in an inlined method
	resume int
}

func (vm *machine) runNative(n *native, pc int, frame []value) {
	for at := n.entries[pc]; ; {
		number := n.code.Call(at, address(frame), address(vm.heap))
		if number == 0 {
			return
		}
		e := &n.exits[number-1]
		vm.step(e.in, frame[e.base:])
		at = e.resume
	}
}

func address(values []value) int { return int(uintptr(unsafe.Pointer(&values[0]))) }

// compile gives f its second tier. A function that is too large stays in the first.
func (vm *machine) compile(f *function) {
	f.compiled = true
	target, supported := asm.Machines[runtime.GOARCH]
	if !supported || f.slots > maxNativeSlots {
		return
	}
	// The first pass finds where the labels are.
	var g generator
	for range 2 {
		g = generator{Machine: target, vm: vm, labels: g.labels}
		g.function(f)
	}
	if runtime.GOARCH == "riscv64" && len(g.code) > asm.BranchReach || len(g.code) > 1<<20 {
		return
	}
	code, err := asm.Map(g.code)
	if err != nil {
		vm.fail(f.line, "%v", err)
	}
	f.native = &native{code, g.labels[:len(f.code)], g.exits}
	_ = g.lines.Save(client.Name{Function: f.name, File: vm.file, Line: f.line, Column: 1}, code) // the program runs without a profile too
	vm.loaded(f)
	fmt.Fprintf(vm.log, "compiled %s: %d integer operations%s\n", f.name, g.specialised, g.guards)
}

// generator makes one pass over a function. Nothing stays in a register between two instructions.
type generator struct {
	asm.Machine
	vm    *machine
	code  []byte
	lines client.Recorder

	labels []int // code offsets, from the pass before
	used   int   // labels handed out in this pass
	exits  []exit
	stubs  []int // the label of each exit

	specialised int
	guards      string
}

// reserve hands out n labels in a row.
func (g *generator) reserve(n int) int {
	g.used += n
	g.labels = append(g.labels, make([]int, max(g.used-len(g.labels), 0))...)
	return g.used - n
}

func (g *generator) bind(label int) { g.labels[label] = len(g.code) }

// register returns one of three scratch registers.
func (g *generator) register(i int) asm.Register { return g.FirstFree + asm.Register(i) }

const tagWord, bitsWord = 0, 8

func (g *generator) load(r, slot, word int) {
	g.code = g.Load(g.code, g.register(r), g.Params[0], slot*valueSize+word)
}

func (g *generator) store(r, slot, word int) {
	g.code = g.Store(g.code, g.register(r), g.Params[0], slot*valueSize+word)
}

func (g *generator) constant(r int, n int64) { g.code = g.Constant(g.code, g.register(r), int32(n)) }

func (g *generator) branch(condition asm.Op, a, b, label int) {
	g.code = g.Branch(g.code, condition, g.register(a), g.register(b), g.labels[label])
}

func (g *generator) jump(label int) { g.code = g.Jump(g.code, g.labels[label]) }

// copy stores the value at an offset from a register in a slot.
func (g *generator) copy(slot int, from asm.Register, offset int) {
	for _, word := range []int{tagWord, bitsWord} {
		g.code = g.Load(g.code, g.register(1), from, offset+word)
		g.store(1, slot, word)
	}
}

func (g *generator) leave(number int) {
	g.code = g.Ret(g.Constant(g.code, g.Result, int32(number)))
}

func (g *generator) function(f *function) {
	g.lines.Start(g.vm.spew, &secondTier, 0)
	g.body(f, 0)
	g.leave(0)
	for i, e := range g.exits {
		g.bind(g.stubs[i])
		g.lines.Line(len(g.code), g.vm.file, e.in.line, 0)
		g.leave(i + 1)
		g.exits[i].resume = g.labels[e.resume]
	}
	g.lines.End(len(g.code))
}

// body generates f with its frame at base. Its only return is its last instruction.
func (g *generator) body(f *function, base int) {
	first := g.reserve(len(f.code))
	for pc := range f.code {
		in := &f.code[pc]
		slow := func() int {
			g.exits, g.stubs = append(g.exits, exit{in, base, first + pc + 1}), append(g.stubs, g.reserve(1))
			return g.used - 1
		}
		g.bind(first + pc)
		g.lines.Line(len(g.code), g.vm.file, in.line, 0)
		switch {
		case in.op <= opEqual && in.onlyIntegers():
			g.integers(in, base, slow())
		case in.op == opConst && in.constant.tag == intTag && uint64(in.constant.bits) <= math.MaxInt32:
			g.constant(0, intTag)
			g.store(0, base+in.dst, tagWord)
			g.constant(0, in.constant.bits)
			g.store(0, base+in.dst, bitsWord)
		case in.op == opMove, in.op == opReturn: // whose dst is slot 0
			g.copy(base+in.dst, g.Params[0], (base+in.a)*valueSize)
		case in.op == opField && in.a < maxNativeSlots:
			g.load(0, base, bitsWord)
			g.code = g.Arithmetic(g.code, asm.Add, g.register(0), g.register(0), g.Params[1])
			g.copy(base+in.dst, g.register(0), in.a*valueSize)
		case in.op == opJump:
			g.jump(first + in.b)
		case in.op == opUnless:
			g.load(0, base+in.a, bitsWord)
			g.constant(1, 0)
			g.branch(asm.Jeq, 0, 1, first+in.b)
		case in.op == opSend && base == 0:
			g.send(in, slow())
		default:
			g.jump(slow())
		}
	}
}

// integers specialises an operation for two integers, and goes to slow for anything else.
func (g *generator) integers(in *instruction, base, slow int) {
	g.specialised++
	g.constant(2, intTag)
	for r, slot := range []int{base + in.a, base + in.b} {
		g.load(r, slot, tagWord)
		g.branch(asm.Jne, r, 2, slow)
		g.load(r, slot, bitsWord)
	}
	op := [...]asm.Op{opAdd: asm.Add, opSub: asm.Sub, opMul: asm.Mul, opRem: asm.Rem, opLess: asm.Jlt, opEqual: asm.Jeq}[in.op]
	if in.op == opRem {
		g.branch(asm.Jle, 1, 2, slow) // intTag is 0, and the processor may trap on 0 and -1
	}
	g.store(2, base+in.dst, tagWord)
	if op < asm.Jeq {
		g.code = g.Arithmetic(g.code, op, g.register(2), g.register(0), g.register(1))
	} else {
		holds := g.reserve(1)
		g.constant(2, 1)
		g.branch(op, 0, 1, holds)
		g.constant(2, 0)
		g.bind(holds)
	}
	g.store(2, base+in.dst, bitsWord)
}

// send inlines the likely class's method behind a guard, and goes to slow for any other class.
func (g *generator) send(in *instruction, slow int) {
	var callee *function
	likely, likelihood := g.vm.guardedClass(in)
	if likely != nil {
		callee = in.methods[likely.tag]
	}
	if callee == nil || len(callee.code) > maxInlined || in.dst+callee.slots > maxNativeSlots {
		g.jump(slow)
		return
	}
	g.guards += fmt.Sprintf("; line %d guards for %s (likelihood %d)", in.line, likely.name, likelihood)
	g.load(0, in.dst, tagWord)
	g.constant(1, likely.tag)
	g.branch(asm.Jne, 0, 1, slow)
	g.lines.EnterInline(callee.name, g.vm.file, in.line, 0)
	g.body(callee, in.dst)
	g.lines.LeaveInline()
}
