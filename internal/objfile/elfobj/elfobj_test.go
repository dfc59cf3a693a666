package elfobj

import (
	"bytes"
	"debug/elf"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/perfspewd/perfspewd/debuginfo"
	"github.com/perfspewd/perfspewd/internal/objfile/ehframe"
	"github.com/perfspewd/perfspewd/internal/testenv"
)

func randomObject(seed uint64, machine elf.Machine) *Object {
	r := rand.New(rand.NewPCG(seed, 0))
	cie, _ := ehframe.DefaultCIE(machine)
	o := &Object{Machine: machine}
	addr := uint64(TextStart)
	for i := range 30 {
		f := &Function{Name: fmt.Sprintf("Ion: f%d (é.js:1:1)", i), Addr: addr + 4*r.Uint64N(3000), Size: 4 + 4*r.Uint64N(40)}
		addr, o.Functions = f.Addr+f.Size, append(o.Functions, f)
		if i >= 28 {
			continue // known only from a map
		}
		for range f.Size {
			f.Code = append(f.Code, byte(r.Uint32()))
		}
		if i%3 == 0 {
			f.Unwind = []ehframe.FDE{{CIE: cie, Size: f.Size, Instructions: []byte{0x44, 0x0e, 0x10}}}
		}
		f.Lines.Files = []string{"/src/a b.js", "relative.ir", "/src/c.js"}
		for n := range r.Uint32N(6) {
			f.Lines.Frames = append(f.Lines.Frames, debuginfo.Frame{Name: fmt.Sprint("inlined", r.IntN(3)), Parent: r.Uint32N(n + 1), File: r.Uint32N(3), Line: 1 + r.Uint32N(500)})
		}
		for range r.IntN(12) {
			f.Lines.Entries = append(f.Lines.Entries, debuginfo.Entry{Offset: r.Uint32N(uint32(f.Size)), Line: 1 + r.Uint32N(1<<r.IntN(31)),
				Column: r.Uint32N(3), File: r.Uint32N(3), Frame: r.Uint32N(uint32(len(f.Lines.Frames) + 1))})
		}
		f.Lines.Close(uint32(f.Size))
	}
	return o
}

func write(t *testing.T, o *Object) (string, Layout) {
	file, err := os.Create(filepath.Join(t.TempDir(), "jit.so"))
	testenv.Check(t, err)
	defer file.Close()
	layout, err := o.Write(file)
	testenv.Check(t, err)
	return file.Name(), layout
}

var machines = []elf.Machine{elf.EM_X86_64, elf.EM_AARCH64, elf.EM_RISCV}

func TestSymbolsCodeAndUnwindTables(t *testing.T) {
	for seed, machine := range machines {
		o := randomObject(uint64(seed), machine)
		o.UnwindAddr = uint64(seed) << 24
		path, layout := write(t, o)
		data, err := os.ReadFile(path)
		testenv.Check(t, err)
		file, err := elf.NewFile(bytes.NewReader(data))
		testenv.Check(t, err)
		symbols, err := file.Symbols()
		testenv.Check(t, err)
		if file.Machine != machine || len(symbols) != len(o.Functions) || !bytes.Contains(data[:TextStart], layout.BuildID) {
			t.Fatalf("%v: got %v with %d symbols, or no build id", machine, file.Machine, len(symbols))
		}
		for i, f := range o.Functions {
			s := symbols[i]
			if s.Name != f.Name || s.Value != f.Addr || s.Size != f.Size || (file.Sections[s.Section].Type == elf.SHT_NOBITS) != (f.Code == nil) ||
				f.Code != nil && !bytes.HasPrefix(data[f.Addr:], f.Code) {
				t.Errorf("symbol %+v does not describe %s", s, f.Name)
			}
		}
		section := file.Section(".eh_frame")
		fdes, err := ehframe.Parse(data[layout.UnwindOffset:][:section.Size], section.Addr)
		testenv.Check(t, err)
		if len(fdes) != 10 || fdes[9].Start != o.Functions[27].Addr || o.UnwindSize() != section.Size+file.Section(".eh_frame_hdr").Size {
			t.Errorf("%v: wrong unwind tables: %+v", machine, fdes)
		}
	}
}

func TestBuildIDCoversAllContent(t *testing.T) {
	seen := map[string]string{}
	for name, change := range map[string]func(*Function){
		"nothing": func(*Function) {},
		"name":    func(f *Function) { f.Name += "'" },
		"code":    func(f *Function) { f.Code[0]++ },
		"line":    func(f *Function) { f.Lines.Entries[0].Line++ },
		"unwind":  func(f *Function) { f.Unwind[0].Instructions[2]++ },
	} {
		o := randomObject(1, elf.EM_X86_64)
		change(o.Functions[0])
		_, first := write(t, o)
		_, again := write(t, o)
		if other, taken := seen[string(first.BuildID)]; taken || !bytes.Equal(first.BuildID, again.BuildID) {
			t.Errorf("changing %s gives an unstable id, or the same as changing %s", name, other)
		}
		seen[string(first.BuildID)] = name
	}
}

// perf gets lines and inline frames from addr2line.
func TestAddr2lineAgreesAtEveryByte(t *testing.T) {
	if testing.Short() {
		t.Skip("needs binutils")
	}
	for seed := range uint64(5) {
		o := randomObject(seed, elf.EM_X86_64)
		path, _ := write(t, o)
		var addresses, want strings.Builder
		for _, f := range o.Functions {
			for offset := range uint32(f.Size) {
				stack := f.Lines.Lookup(offset)
				if stack != nil {
					fmt.Fprintf(&addresses, "%x\n", f.Addr+uint64(offset))
					stack[len(stack)-1].Function = f.Name
				}
				for _, l := range stack {
					fmt.Fprintf(&want, "%s\n%s:%d\n", l.Function, l.File, l.Line)
				}
			}
		}
		cmd := exec.Command(testenv.Tool(t, "addr2line"), "-f", "-i", "-e", path)
		cmd.Stdin = strings.NewReader(addresses.String())
		if diff := cmp.Diff(want.String(), testenv.Output(t, cmd)); diff != "" {
			t.Fatalf("seed %d: %s", seed, diff)
		}
	}
}

func TestOtherToolsAcceptIt(t *testing.T) {
	if testing.Short() {
		t.Skip("needs binutils and LLVM")
	}
	for seed, machine := range machines {
		path, layout := write(t, randomObject(uint64(seed), machine))
		readelf := exec.Command(testenv.Tool(t, "readelf"), "--all", "--wide", "--debug-dump", "--lint", path)
		var complaints strings.Builder
		readelf.Stderr = &complaints
		out, err := readelf.Output()
		if err != nil || complaints.Len() > 0 || !strings.Contains(string(out), fmt.Sprintf("Build ID: %x", layout.BuildID)) {
			t.Errorf("readelf on %v: %v\n%s", machine, err, &complaints)
		}
		if out := testenv.Run(t, "llvm-dwarfdump-16", "--verify", path); !strings.Contains(out, "No errors") || strings.Contains(out, "warning") {
			t.Errorf("llvm-dwarfdump on %v:\n%s", machine, out)
		}
	}
}
