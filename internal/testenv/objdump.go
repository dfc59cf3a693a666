package testenv

import (
	"debug/elf"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"testing"
)

// An Instruction is a line of objdump's.
type Instruction struct {
	Offset int
	Text   string
	// Target is the number that ends a branch, as an offset.
	Target    int64
	HasTarget bool
}

var (
	objdumpLine   = regexp.MustCompile(`(?m)^ *([0-9a-f]+):\t(.*)$`)
	objdumpTarget = regexp.MustCompile(`^(?:bnd )?(?:j|b|call|cb|tb)\S*\s+(?:[^#/]*[ ,]|.*# )?0x([0-9a-f]+)(?:\s+//.*)?$`)
)

// Objdump disassembles code that starts at address zero.
func Objdump(t testing.TB, machine elf.Machine, code []byte) (all []Instruction) {
	t.Helper()
	names := map[elf.Machine][2]string{
		elf.EM_X86_64: {"x86_64", "i386:x86-64"}, elf.EM_AARCH64: {"aarch64", "aarch64"}, elf.EM_RISCV: {"riscv64", "riscv:rv64"},
	}[machine]
	path := filepath.Join(t.TempDir(), "code")
	Check(t, os.WriteFile(path, code, 0o600))
	out := Run(t, names[0]+"-linux-gnu-objdump", "-Dz", "--no-show-raw-insn", "-b", "binary", "-m", names[1], path)
	for _, match := range objdumpLine.FindAllStringSubmatch(out, -1) {
		offset, _ := strconv.ParseInt(match[1], 16, 64) // The patterns took digits.
		in := Instruction{Offset: int(offset), Text: match[2]}
		if target := objdumpTarget.FindStringSubmatch(in.Text); target != nil {
			address, _ := strconv.ParseUint(target[1], 16, 64)
			in.Target, in.HasTarget = int64(address), true
		}
		all = append(all, in)
	}
	return all
}
