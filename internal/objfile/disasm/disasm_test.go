package disasm

import (
	"debug/elf"
	"slices"
	"strings"
	"testing"

	"github.com/perfspewd/perfspewd/internal/testenv"
)

// Real compilers' code: the C library of each architecture.
func TestAgreesWithObjdump(t *testing.T) {
	if testing.Short() {
		t.Skip("runs binutils")
	}
	for _, arch := range []string{"x86_64", "aarch64", "riscv64"} {
		t.Run(arch, func(t *testing.T) {
			path := testenv.Run(t, arch+"-linux-gnu-gcc", "-print-file-name=libc.so.6")
			library, err := elf.Open(strings.TrimSpace(path))
			testenv.Check(t, err)
			defer library.Close()
			code, err := library.Section(".text").Data()
			testenv.Check(t, err)
			code = code[:200_000]
			want := testenv.Objdump(t, library.Machine, code)
			got := slices.Collect(List(library.Machine, code, 0, nil))
			var exits []int
			for in := range Exits(library.Machine, code) {
				exits = append(exits, in.Offset)
			}
			branches := 0
			for i, in := range got[:len(got)-8] { // The last may be cut.
				if in.Offset != want[i].Offset {
					t.Fatalf("after %+v comes %+v, and objdump has %+v", got[i-1], in, want[i])
				}
				if size := commonSize(code[in.Offset:]); arch == "x86_64" && size != 0 && size != in.Size {
					t.Fatalf("%+v is taken to have %d bytes", in, size)
				}
				if in.Branch && uint64(in.Target) >= uint64(len(code)) && !slices.Contains(exits, in.Offset) {
					t.Fatalf("%+v is not among the exits", in)
				}
				if !in.Branch || !want[i].HasTarget {
					continue
				}
				if branches++; in.Target != want[i].Target {
					t.Fatalf("%+v, and objdump has %+v", in, want[i])
				}
				patched := slices.Clone(code[max(0, in.Offset-4) : in.Offset+in.Size])
				in.Offset = len(patched) - in.Size
				if Redirect(library.Machine, patched, in, -1000) {
					if again := decoders[library.Machine](patched, in.Offset, false); again.Target != -1000 {
						t.Fatalf("%+v was redirected to %+v", in, again)
					}
				}
			}
			if branches < 1000 {
				t.Errorf("only %d branches were compared", branches)
			}
		})
	}
}

func TestFindsItsFooting(t *testing.T) {
	// A byte that is no opcode, BMI's shlx, a constant that looks like a long instruction, and ret.
	code := []byte("\x06" + "\xc4\xe2\x71\xf7\xc0" + "\x48\xb8\x01" + "\xc3\x90\x90\x90\x90\x90\x90")
	var got []string
	for in := range List(elf.EM_X86_64, code, 0x1000, []int{9}) {
		got = append(got, in.Text)
	}
	if got[0] != ".byte 0x06" || got[2] != ".byte 0x48,0xb8,0x01" || got[3] != "retq" {
		t.Errorf("got %q", got)
	}
}

func FuzzList(f *testing.F) {
	f.Add([]byte("\xe8\x00\x01\x00\x00\xc5\xf8\x77\x97\x00\x00\x00\xe7\x80\x00\x00"), 3)
	f.Fuzz(func(t *testing.T, code []byte, start int) {
		for machine := range decoders {
			at := 0
			for in := range List(machine, code, 0x1000, []int{start}) {
				if in.Offset != at || in.Size < 1 || in.Text == "" {
					t.Fatalf("%v: %+v follows offset %d", machine, in, at)
				}
				at += in.Size
			}
			if at != len(code) {
				t.Fatalf("%v: %d of %d bytes are listed", machine, at, len(code))
			}
			for in := range Exits(machine, code) {
				Redirect(machine, slices.Clone(code), in, 0)
			}
		}
	})
}
