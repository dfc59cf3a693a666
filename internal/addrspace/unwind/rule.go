package unwind

import (
	"debug/elf"

	"github.com/perfspewd/perfspewd/internal/objfile/ehframe"
)

// x86Registers gives perf's number for each of DWARF's. On the other
// architectures the two agree.
var x86Registers = [...]int{0, 3, 2, 1, 4, 5, 6, 7, 16, 17, 18, 19, 20, 21, 22, 23, 8}

const dwarfBX = 3

// ByRule moves to the caller that an unwind rule leads to.
func (s *Stack) ByRule(r *ehframe.Rule) bool {
	cfa, ok := s.dwarfRegister(r.CFA.Register)
	if cfa += uint64(r.CFA.Offset); ok && r.CFA.Indirect {
		cfa, ok = s.Word(cfa)
		cfa += uint64(r.CFA.Addend)
	}
	pc, hasPC := s.saved(r.Return, cfa)
	fp, bx := s.callers(s.FP, r.FP, cfa), s.callers(s.bx, r.BX, cfa)
	if !ok || !hasPC || !s.Return(pc, cfa, fp) {
		return false
	}
	s.Interrupted, s.bx = r.Signal, bx
	return true
}

// callers returns the caller's value of a register, or zero: it may do without it.
func (s *Stack) callers(value uint64, where ehframe.Saved, cfa uint64) uint64 {
	// Once an epilogue has popped a register, compilers leave its rule as it was.
	popped := where.How == ehframe.AtCFA && cfa+uint64(where.Offset) < s.SP
	if where.How != ehframe.Unchanged && !popped {
		value, _ = s.saved(where, cfa)
	}
	return value
}

// KeepsFramePointer reports whether a rule finds the caller by the frame pointer.
func (s *Stack) KeepsFramePointer(r *ehframe.Rule) bool {
	return uint64(r.CFA.Register) == s.arch.dwarfFP && !r.CFA.Indirect
}

func (s *Stack) saved(where ehframe.Saved, cfa uint64) (uint64, bool) {
	switch where.How {
	case ehframe.AtCFA:
		return s.Word(cfa + uint64(where.Offset))
	case ehframe.InRegister:
		return s.dwarfRegister(where.Register)
	case ehframe.AtRegister:
		if base, ok := s.dwarfRegister(where.Register); ok {
			return s.Word(base + uint64(where.Offset))
		}
	}
	return 0, false
}

func (s *Stack) dwarfRegister(number uint8) (uint64, bool) {
	switch {
	case uint64(number) == s.arch.dwarfSP:
		return s.SP, true
	case uint64(number) == s.arch.dwarfFP:
		return s.FP, true
	case s.Machine != elf.EM_X86_64:
		return s.Register(int(number))
	case number == dwarfBX:
		return s.bx, s.bx != 0
	case int(number) < len(x86Registers):
		return s.Register(x86Registers[number])
	}
	return 0, false
}
