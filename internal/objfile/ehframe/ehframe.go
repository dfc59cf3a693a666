// Package ehframe parses and builds .eh_frame sections, so that unwind rules
// can be moved from one layout to another. It evaluates the rules that lead to a
// function's caller.
package ehframe

import "debug/elf"

// A CIE holds what the rules of several functions share. Personality routines
// are left out, as profilers do not run them.
type CIE struct {
	CodeAlign      uint64
	DataAlign      int64
	ReturnRegister uint8
	// Signal marks the trampoline to which a signal handler returns.
	Signal bool
	// Instructions are the DW_CFA rules in force at a function's entry.
	Instructions string
}

// An FDE holds the unwind rules of one function.
type FDE struct {
	CIE          CIE
	Start, Size  uint64
	Instructions []byte
}

// DefaultCIE returns the state just after a call, with offsets counted in
// bytes and saved registers in words below the frame.
func DefaultCIE(machine elf.Machine) (CIE, bool) {
	cie := CIE{CodeAlign: 1, DataAlign: -8}
	switch machine {
	case elf.EM_X86_64: // CFA = rsp+8; rip at CFA-8
		cie.ReturnRegister, cie.Instructions = 16, "\x0c\x07\x08\x90\x01"
	case elf.EM_AARCH64: // CFA = sp; return address in x30
		cie.ReturnRegister, cie.Instructions = 30, "\x0c\x1f\x00"
	case elf.EM_RISCV: // CFA = sp; return address in ra
		cie.ReturnRegister, cie.Instructions = 1, "\x0c\x02\x00"
	default:
		return CIE{}, false
	}
	return cie, true
}

// Pointer encodings (DW_EH_PE_*): a format, plus what the value is relative to.
const (
	absptr  = 0x00
	uleb128 = 0x01
	udata2  = 0x02
	udata4  = 0x03
	udata8  = 0x04
	sleb128 = 0x09
	sdata2  = 0x0a
	sdata4  = 0x0b
	sdata8  = 0x0c

	pcrel   = 0x10
	textrel = 0x20
	datarel = 0x30
)
