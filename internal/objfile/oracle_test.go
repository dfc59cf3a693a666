package objfile

import (
	"debug/elf"
	"encoding/json"
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/perfspewd/perfspewd/debuginfo"
	"github.com/perfspewd/perfspewd/internal/objfile/ehframe"
	"github.com/perfspewd/perfspewd/internal/testenv"
)

var targets = []string{"x86_64", "aarch64", "riscv64"}

func tool(target, name string) string { return target + "-linux-gnu-" + name }

func compile(t testing.TB, target string, flags ...string) string {
	t.Helper()
	if testing.Short() {
		t.Skip("runs a compiler")
	}
	out := filepath.Join(t.TempDir(), "program")
	testenv.Run(t, tool(target, "gcc"), append([]string{"-O2", "-g", "-o", out, "testdata/program.c"}, flags...)...)
	return out
}

// libc returns Debian's C library for a machine.
func libc(t testing.TB, target string) string {
	t.Helper()
	if testing.Short() {
		t.Skip("runs binutils")
	}
	return filepath.Clean(strings.TrimSpace(testenv.Run(t, tool(target, "gcc"), "-print-file-name=libc.so.6")))
}

func open(t testing.TB, path string) *File {
	t.Helper()
	f, err := Open("", path)
	testenv.Check(t, err)
	t.Cleanup(func() { testenv.Check(t, f.Close()) })
	return f
}

func fromHex(s string) uint64 {
	n, _ := strconv.ParseUint(s, 16, 64)
	return n
}

var registerNames = map[elf.Machine]map[uint8]string{
	elf.EM_X86_64:  {0: "rax", 1: "rdx", 2: "rcx", 3: "rbx", 4: "rsi", 5: "rdi", 6: "rbp", 7: "rsp"},
	elf.EM_AARCH64: {31: "sp"},
	elf.EM_RISCV:   {2: "sp", 5: "t0", 6: "t1", 8: "s0", 10: "a0"},
}

// asReadelf spells a rule's CFA, frame pointer and return address as `readelf -wF` does.
func asReadelf(machine elf.Machine, r ehframe.Rule) [3]string {
	name, ok := registerNames[machine][r.CFA.Register]
	if !ok {
		name = fmt.Sprint(map[bool]string{true: "x", false: "r"}[machine == elf.EM_AARCH64], r.CFA.Register)
	}
	saved := func(s ehframe.Saved) string {
		return [...]string{
			ehframe.Unchanged: "u", ehframe.Undefined: "u", ehframe.AtCFA: fmt.Sprintf("c%+d", s.Offset),
			ehframe.AtRegister: "exp", ehframe.InRegister: fmt.Sprint("r", s.Register), ehframe.Unknown: "?",
		}[s.How]
	}
	return [3]string{fmt.Sprintf("%s%+d", name, r.CFA.Offset), saved(r.FP), saved(r.Return)}
}

// checkRules compares the first and the last byte of each row that readelf prints.
func checkRules(t *testing.T, path string) {
	t.Helper()
	f, rows, wrong := open(t, path), 0, 0
	aliases, extent := regexp.MustCompile(` \(\w+\)`), regexp.MustCompile(`FDE .*pc=(\w+)\.\.(\w+)`)
	for entry := range strings.SplitSeq(testenv.Run(t, "readelf", "-wNF", path), "\n\n") {
		if strings.Contains(entry, " (") { // It gives some registers two names.
			entry = aliases.ReplaceAllString(entry, "")
		}
		lines := strings.Split(strings.TrimSpace(entry), "\n")
		pcs := extent.FindStringSubmatch(lines[0])
		if pcs == nil || len(lines) < 3 {
			continue
		}
		columns, end := strings.Fields(lines[1]), fromHex(pcs[2])
		for _, line := range slices.Backward(lines[2:]) {
			cells := strings.Fields(line)
			want, start := [3]string{cells[1], "u", "u"}, fromHex(cells[0])
			for i, column := range columns {
				switch column {
				case "rbp", "x29", "s0":
					want[1] = strings.Replace(cells[i], "s", "u", 1) // It tells "same" from "unmentioned".
				case "ra":
					want[2] = cells[i]
				}
			}
			for _, addr := range []uint64{start, end - 1} {
				rule, ok := f.Rule(addr)
				got := asReadelf(f.Machine, rule)
				if want[0] == "exp" { // TestExpressions has their values.
					got[0] = "exp"
				}
				if (want[2] == "u" || want[2] == "s") && rule.Return.How == ehframe.InRegister &&
					f.Machine != elf.EM_X86_64 {
					got[2] = want[2]
				}
				if rows++; start < end && (!ok || got != want) {
					if wrong++; wrong < 10 {
						t.Errorf("%s at %#x: got %v, %v; want %v", path, addr, got, ok, want)
					}
				}
			}
			end = start
		}
	}
	if rows == 0 {
		t.Errorf("readelf has no rows for %s", path)
	}
}

func TestRulesAgainstReadelf(t *testing.T) {
	for _, target := range targets {
		t.Run(target, func(t *testing.T) {
			checkRules(t, libc(t, target))
			checkRules(t, compile(t, target, "-fno-asynchronous-unwind-tables", "-fno-unwind-tables")) // .debug_frame
			checkRules(t, compile(t, target, "-Wl,--no-eh-frame-hdr"))
		})
	}
}

var stubLine = regexp.MustCompile(`(?m)^(\w+) <(.*@plt)>:`)

func checkStubs(t *testing.T, target, path string) {
	t.Helper()
	f := open(t, path)
	listing := testenv.Run(t, tool(target, "objdump"), "-d", "-j", ".plt", "-j", ".plt.sec", "-j", ".plt.got", path)
	stubs := stubLine.FindAllStringSubmatch(listing, -1)
	for _, stub := range stubs {
		got, _ := f.Symbol(fromHex(stub[1]) + 5)
		if got.Name != stub[2] && (!strings.HasPrefix(stub[2], "*ABS*") || !strings.HasSuffix(got.Name, "@plt")) {
			t.Errorf("%s at %s: got %+v, want %s", path, stub[1], got, stub[2])
		}
	}
	if len(stubs) == 0 {
		t.Errorf("objdump has no stubs for %s", path)
	}
}

func TestStubsAgainstObjdump(t *testing.T) {
	for _, target := range targets {
		checkStubs(t, target, libc(t, target))
		checkStubs(t, target, compile(t, target))
	}
	checkStubs(t, "x86_64", compile(t, "x86_64", "-fcf-protection", "-Wl,-z,ibtplt,-z,now"))
	checkStubs(t, "aarch64", compile(t, "aarch64", "-Wl,-z,pac-plt"))
}

// checkLines compares the whole call stack at every step'th byte of code, and
// returns the depth of the deepest. The oracle reads the file withDWARF.
func checkLines(t *testing.T, f *File, withDWARF string, step uint64) (deepest int) {
	t.Helper()
	text, _ := f.Section(".text")
	var questions strings.Builder
	for addr := text.Addr; addr < text.Addr+text.Size; addr += step {
		fmt.Fprintln(&questions, addr)
	}
	symbolizer := exec.Command(
		testenv.Tool(t, "llvm-symbolizer-16"),
		"--output-style=JSON",
		"--no-demangle",
		"-e",
		withDWARF,
	)
	symbolizer.Stdin = strings.NewReader(questions.String())
	addr, wrong := text.Addr, 0
	for line := range strings.Lines(testenv.Output(t, symbolizer)) {
		var answer struct {
			Symbol []struct {
				FunctionName, FileName string
				Line, Column           uint32
			}
		}
		testenv.Check(t, json.Unmarshal([]byte(line), &answer))
		got := f.Lines(addr)
		var want []debuginfo.Location
		for i, s := range answer.Symbol {
			l := debuginfo.Location{
				Function: s.FunctionName,
				File:     filepath.Clean(s.FileName),
				Line:     s.Line,
				Column:   s.Column,
			}
			if i+1 == len(answer.Symbol) {
				l.Function = ""
			} else if i < len(got) && !isMangled(l.Function) && got[i].Function != "" && strings.Contains(l.Function, got[i].Function) {
				l.Function = got[i].Function // It prefers a C function's internal alias, such as __GI_abs.
			}
			want = append(want, l)
		}
		for i := range got {
			got[i].File = filepath.Clean(got[i].File)
		}
		if unknown := len(want) == 1 && want[0].Line == 0 && len(got) == 0; !unknown && !slices.Equal(got, want) {
			if wrong++; wrong < 5 {
				t.Errorf("%s at %#x:\n got %v\nwant %v", withDWARF, addr, got, want)
			}
		}
		addr, deepest = addr+step, max(deepest, len(got))
	}
	if wrong > 0 {
		t.Errorf("%d of %d addresses differ", wrong, text.Size/step)
	}
	return deepest
}

func TestLinesAgainstSymbolizer(t *testing.T) {
	for _, build := range []string{
		"x86_64 -gdwarf-4", "x86_64 -gdwarf-5 -gz", "x86_64 -flto", "x86_64 -Wl,--compress-debug-sections=zstd",
		"x86_64 -ffunction-sections -Wl,--gc-sections", "aarch64 -gdwarf-4", "riscv64 -gdwarf-5",
	} {
		words := strings.Fields(build)
		path := compile(t, words[0], words[1:]...)
		if deepest := checkLines(t, open(t, path), path, 1); deepest < 3 {
			t.Errorf("%s: no call is inlined into an inlined call", build)
		}
	}
}

// Debian keeps libc's symbols and compressed DWARF in a file named for its build id.
func TestInstalledDebugFile(t *testing.T) {
	path := libc(t, map[string]string{"amd64": "x86_64", "arm64": "aarch64", "riscv64": "riscv64"}[runtime.GOARCH])
	f := open(t, path)
	if _, ok := f.Lookup("_int_malloc"); !ok {
		testenv.Missing(t, "libc6-dbg")
	}
	if deepest := checkLines(t, f, f.debugFile().path, 211); deepest < 4 {
		t.Errorf("the deepest stack has %d frames", deepest)
	}
}
