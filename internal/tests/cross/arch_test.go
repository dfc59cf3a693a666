// Package cross runs the packaged product on arm64 and riscv64, under
// emulation. `make test-cross` prepares and runs it.
package cross

import (
	"debug/elf"
	"os"
	"testing"

	"github.com/perfspewd/perfspewd/internal/testenv"
)

type arch struct {
	goarch, gnu string
	machine     elf.Machine
	pageSizes   []int
}

var (
	arm64   = arch{"arm64", "aarch64", elf.EM_AARCH64, []int{4 << 10, 16 << 10, 64 << 10}}
	riscv64 = arch{"riscv64", "riscv64", elf.EM_RISCV, []int{4 << 10}}
)

func setting(t *testing.T, name string) string {
	t.Helper()
	value := os.Getenv(name)
	if value == "" {
		t.Skip("`make test-cross` runs this test")
	}
	return value
}

func (a arch) packageFile(t *testing.T, suffix string) string {
	t.Helper()
	return only(t, setting(t, "PERFSPEW_DIST")+"/perfspewd_*_"+a.goarch+suffix)
}

func (a arch) compile(t *testing.T, out, source string, flags ...string) {
	t.Helper()
	testenv.Run(t, a.gnu+"-linux-gnu-gcc", append(flags, "-static", "-O2", "-Wall", "-Wextra", "-Werror", "-I", testenv.Root()+"/include", "-o", out, source)...)
}

func read(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	testenv.Check(t, err)
	return string(content)
}
