package unwind

import (
	"bytes"
	"debug/elf"
	"testing"

	"github.com/perfspewd/perfspewd/internal/objfile/ehframe"
)

const top = 0x7000

func words(values ...uint64) (data []byte) {
	for _, v := range values {
		data = le.AppendUint64(data, v)
	}
	return data
}

// x86Stack is a thread at pc, whose stack pointer is top.
func x86Stack(t testing.TB, pc, fp, bx uint64, stack []byte) *Stack {
	s := new(Stack)
	if !s.Reset(elf.EM_X86_64, 1<<1|1<<6|1<<7|1<<8, words(bx, fp, top, pc), stack) {
		t.Fatal("a register is missing")
	}
	return s
}

func TestFunctionWithoutAFrame(t *testing.T) {
	const fp, afterCall, afterNop, pc = top + 0x100, 0x10, 0x20, 0x40
	for name, c := range map[string]struct {
		code   string
		stack  []uint64
		wantSP uint64 // zero if the frame pointer is to be followed
	}{
		"before its prologue":  {"\x90\x55\x48\x89\xe5\xe8\x00\x00\x00\x00", []uint64{afterCall}, top + 8},
		"within its prologue":  {"\x48\x89\xe5", []uint64{fp, afterCall}, top + 16},
		"after its epilogue":   {"\xc3", []uint64{afterCall}, top + 8},
		"a bytecode handler":   {"\x48\x8b\x45\xf0\xff\xe1", []uint64{afterCall}, top + 8},
		"a stale address":      {"\x90\x48\x89\xec\x5d\xc3", []uint64{afterCall}, 0},
		"about to call":        {"\x90\xff\xd0\xc3", []uint64{afterCall}, 0},
		"a pointer to code":    {"\xc3", []uint64{afterNop}, 0},
		"a copy of its own fp": {"\x90\x48\x89\xe5", []uint64{fp, afterCall}, 0},
	} {
		memory := bytes.Repeat([]byte{0x90}, pc)
		copy(memory[afterCall-5:], "\xe8\x01\x02\x03\x04")
		s := x86Stack(t, pc, fp, 0, words(c.stack...))
		moved := s.ByReturnAddress(bytes.NewReader(append(memory, c.code...)), func(addr uint64) bool { return addr < pc })
		if moved != (c.wantSP != 0) || moved && s.Frame != (Frame{PC: afterCall, SP: c.wantSP, FP: fp}) {
			t.Errorf("%s: the frame is %+v", name, s.Frame)
		}
	}
}

func TestFrameCountedFromBX(t *testing.T) {
	at := func(offset int32) ehframe.Saved { return ehframe.Saved{How: ehframe.AtCFA, Offset: offset} }
	callee := ehframe.Rule{CFA: ehframe.CFA{Register: 7, Offset: 16}, Return: at(-8), BX: at(-16)}
	trampoline := ehframe.Rule{CFA: ehframe.CFA{Register: dwarfBX, Offset: 16}, Return: at(-8)}
	s := x86Stack(t, 1, 0, 0xbad, words(top+24, 2, 0, 0, 3))
	if !s.ByRule(&callee) || !s.ByRule(&trampoline) || s.Frame != (Frame{PC: 3, SP: top + 40}) {
		t.Errorf("the frame is %+v", s.Frame)
	}
}

func TestFramePointersOfEachMachine(t *testing.T) {
	for machine, c := range map[elf.Machine]struct {
		mask, signature uint64
		registers       []byte
	}{
		elf.EM_X86_64:  {1<<6 | 1<<7 | 1<<8, 0, words(top+8, top, 1)},
		elf.EM_AARCH64: {1<<29 | 1<<31 | 1<<32, 0x3f << 48, words(top+8, top, 1)},
		elf.EM_RISCV:   {1<<0 | 1<<2 | 1<<8, 0, words(1, top, top+24)},
	} {
		s := new(Stack)
		if !s.Reset(machine, c.mask, c.registers, words(0, top+0x100, 2|c.signature)) || !s.ByFramePointer() ||
			s.Frame != (Frame{PC: 2, SP: top + 24, FP: top + 0x100}) || s.ByFramePointer() || !s.Beyond() {
			t.Errorf("%v: the frame is %+v", machine, s.Frame)
		}
	}
}

// Whatever the stack and the code hold, a walk ends within the copy.
func FuzzWalk(f *testing.F) {
	f.Add(words(top, 8, top+32, 9), []byte("\x90\x90\x90\xe8\x00\x00\x00\x00\xc3"), uint64(top), int32(8))
	f.Fuzz(func(t *testing.T, stack, code []byte, fp uint64, offset int32) {
		s := x86Stack(t, 8, fp, 0, stack)
		rule := ehframe.Rule{CFA: ehframe.CFA{Register: 7, Offset: offset}, Return: ehframe.Saved{How: ehframe.AtCFA, Offset: -8}}
		for steps := 0; s.ByReturnAddress(bytes.NewReader(code), func(uint64) bool { return true }) ||
			s.ByFramePointer() || s.ByRule(&rule); steps++ {
			if s.Links(fp); steps > len(stack) {
				t.Fatalf("the walk is still at %+v", s.Frame)
			}
		}
	})
}
