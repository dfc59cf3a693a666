package object

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/perfspewd/perfspewd/debuginfo"
	"github.com/perfspewd/perfspewd/internal/objfile/ehframe"
	"github.com/perfspewd/perfspewd/internal/testenv"
)

const sectionHeaderSize = 64

var le = binary.LittleEndian

func fixture(t testing.TB, name string) []byte {
	t.Helper()
	data, err := os.ReadFile("testdata/" + name + ".bin")
	testenv.Check(t, err)
	return data
}

// An image is a process's memory, with the descriptor at address 0.
type image []byte

func (m image) ReadAt(p []byte, addr int64) (int, error) {
	if n, err := bytes.NewReader(m).ReadAt(p, addr); err == nil {
		return n, nil
	}
	return 0, errors.New("input/output error")
}

// newImage returns memory in which the objects are registered.
func newImage(objects ...[]byte) image {
	m, link := make(image, 24), 16
	le.PutUint32(m, 1)
	for _, o := range objects {
		le.PutUint64(m[link:], uint64(len(m)))
		link = len(m)
		m = append(m, make([]byte, 16)...)
		m = le.AppendUint64(m, uint64(len(m)+16))
		m = append(le.AppendUint64(m, uint64(len(o))), o...)
	}
	return m
}

func TestRealObjects(t *testing.T) {
	type summary struct {
		Name                          string
		Size                          uint64
		Bytes, Lines, Unwind, Pending bool
	}
	for _, c := range []struct {
		jit   string
		count int
		want  summary
	}{
		{"lli", 2, summary{"main", 182, true, true, true, true}},
		{"numba", 3, summary{"cpython::__main__::hot(long long)", 274, true, false, true, true}},
		{"php", 1, summary{"TRACE-1$hot$1", 121, false, false, true, false}},
		{"python", 1, summary{"py::jit:executor", 47, true, false, true, false}},
		{"erlang", 10, summary{"logger_sup:init/1", 216, false, true, false, false}},
	} {
		t.Run(c.jit, func(t *testing.T) {
			memory := newImage(fixture(t, c.jit))
			entries, err := List(memory, 0)
			testenv.Check(t, err)
			data, err := Read(memory, entries[0].Object, entries[0].Size)
			testenv.Check(t, err)
			functions, err := Parse(data)
			testenv.Check(t, err)
			checkInvariants(t, functions)
			var got []summary
			for _, f := range functions {
				got = append(got, summary{f.Name, f.Size, f.Bytes != nil, len(f.Lines.Entries) > 0, f.EHFrame != nil, !f.Linked(f.Bytes)})
			}
			if len(got) != c.count || !slices.Contains(got, c.want) {
				t.Errorf("want %d functions, one of them %+v; got %+v", c.count, c.want, got)
			}
		})
	}
}

func TestErlangLines(t *testing.T) {
	text := func(b []byte, s string, padding int) []byte {
		return append(append(le.AppendUint16(b, uint16(len(s)+1)), s...), make([]byte, 1+padding)...)
	}
	words := func(b []byte, values ...uint32) []byte {
		b, _ = binary.Append(b, le, values)
		return b
	}
	module := text(words(nil, erlangModule, 0xdead, 0x1000, 0, 1, 200), "m", 6)
	module = text(words(module, 48, 112, 2), "m:f/1", 2)
	module = text(words(module, 40, 7), "m.erl", 2)
	module = text(words(module, 64, 9), "m.hrl", 2)
	got, err := Parse(module)
	testenv.Check(t, err)
	want := []Function{{Name: "m:f/1", Addr: 0x1030, Size: 64, Lines: debuginfo.Table{
		Files: []string{"m.erl", "m.hrl"}, Entries: []debuginfo.Entry{{Line: 7}, {Offset: 16, Line: 9, File: 1}},
	}}}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

// sectionHeader returns the header of a section, for changing it.
func sectionHeader(t testing.TB, data []byte, name string) []byte {
	t.Helper()
	f, err := elf.NewFile(bytes.NewReader(data))
	testenv.Check(t, err)
	return data[int(le.Uint64(data[40:]))+sectionHeaderSize*slices.Index(f.Sections, f.Section(name)):]
}

const base = 0x7f0012340000

// compile returns an object as a JIT would register it, with its code at base.
func compile(t testing.TB, target, dwarfVersion string) []byte {
	t.Helper()
	data := []byte(testenv.Run(t, "clang-16", "--target="+target+"-linux-gnu", "-O2", "-gdwarf-"+dwarfVersion, "-c", "-o", "-", "testdata/inlined.cc"))
	le.PutUint64(sectionHeader(t, data, ".text")[16:], base)
	return data
}

// TestAgainstSymbolizer checks the whole call stack at every instruction.
func TestAgainstSymbolizer(t *testing.T) {
	if testing.Short() {
		t.Skip("runs a compiler")
	}
	for _, target := range []string{"x86_64", "aarch64", "riscv64"} {
		for _, version := range []string{"2", "4", "5"} {
			t.Run(target+"/dwarf"+version, func(t *testing.T) {
				data, path := compile(t, target, version), filepath.Join(t.TempDir(), "inlined.o")
				functions, err := Parse(data)
				testenv.Check(t, err)
				checkInvariants(t, functions)

				le.PutUint64(sectionHeader(t, data, ".text")[16:], 0)
				testenv.Check(t, os.WriteFile(path, data, 0o644))
				var got [][]debuginfo.Location
				args := []string{"--output-style=JSON", "--obj", path}
				for _, f := range functions {
					if f.EHFrame == nil {
						t.Errorf("%s has no unwind data", f.Name)
					}
					f.Lines.Close(uint32(f.Size))
					for offset := uint64(0); offset < f.Size; offset += 2 {
						got, args = append(got, f.Lines.Lookup(uint32(offset))), append(args, fmt.Sprint(f.Addr+offset-base))
					}
				}
				if !slices.ContainsFunc(got, func(stack []debuginfo.Location) bool { return len(stack) == 3 }) {
					t.Error("no call is inlined into an inlined call")
				}
				if diff := cmp.Diff(symbolize(t, args), got); diff != "" {
					t.Error(diff)
				}
			})
		}
	}
}

func symbolize(t *testing.T, args []string) (stacks [][]debuginfo.Location) {
	t.Helper()
	var answers []struct {
		Symbol []struct {
			FunctionName, FileName string
			Line, Column           uint32
		}
	}
	testenv.Check(t, json.Unmarshal([]byte(testenv.Run(t, "llvm-symbolizer-16", args...)), &answers))
	for _, answer := range answers {
		var stack []debuginfo.Location
		for _, s := range answer.Symbol {
			stack = append(stack, debuginfo.Location{Function: s.FunctionName, File: s.FileName, Line: s.Line, Column: s.Column})
		}
		stack[len(stack)-1].Function = "" // as in a Table
		stacks = append(stacks, stack)
	}
	return stacks
}

// A large C++ module has a section for each inline function.
func TestMoreSectionsThan16BitsCount(t *testing.T) {
	if testing.Short() {
		t.Skip("runs an assembler")
	}
	const count = 66000
	var source strings.Builder
	for i := range count {
		fmt.Fprintf(&source, ".section .text.f%d,\"ax\"\n.type f%[1]d,%%function\nf%[1]d: .long %[1]d\n", i)
	}
	assembler := exec.Command(testenv.Tool(t, "clang-16"), "-x", "assembler", "-c", "-o", "-", "-")
	assembler.Stdin = strings.NewReader(source.String())
	data := []byte(testenv.Output(t, assembler))
	for header, addr := data[le.Uint64(data[40:]):], uint64(base); len(header) > 0; header, addr = header[sectionHeaderSize:], addr+16 {
		le.PutUint64(header[16:], addr)
	}
	functions, err := Parse(data)
	if len(functions) != count || err != nil {
		t.Fatalf("got %d functions and %v", len(functions), err)
	}
	for _, f := range functions {
		if f.Name != fmt.Sprint("f", le.Uint32(f.Bytes)) {
			t.Fatalf("%s has the code %x", f.Name, f.Bytes)
		}
	}
}

func TestDamage(t *testing.T) {
	for _, c := range []struct {
		name      string
		damage    func([]byte) []byte
		functions int
		want      string
	}{
		{"cut", func(b []byte) []byte { return b[:len(b)/2] }, 0, "section headers"},
		{"foreign", func([]byte) []byte { return []byte("some other format") }, 0, "neither an ELF object nor"},
		{"32-bit", func(b []byte) []byte { b[elf.EI_CLASS] = 1; return b }, 0, "not 64-bit"},
		{"short code", func(b []byte) []byte { le.PutUint64(sectionHeader(t, b, ".text")[32:], 8); return b }, 0, "outside its section"},
		{"lines", func(b []byte) []byte { le.PutUint64(sectionHeader(t, b, ".debug_line")[32:], 9); return b }, 2, ".debug_line"},
		{"unwind", func(b []byte) []byte { le.PutUint64(sectionHeader(t, b, ".eh_frame")[32:], 9); return b }, 2, "unwind data"},
		{"erlang", func([]byte) []byte { return fixture(t, "erlang")[:100] }, 0, "corrupt Erlang module"},
	} {
		functions, err := Parse(c.damage(fixture(t, "lli")))
		if len(functions) != c.functions || err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %d functions and %v; want %d and %q", c.name, len(functions), err, c.functions, c.want)
		}
	}
}

// Many symbols that share one long name must not each get a copy of it.
func TestSharedBytesAreBudgeted(t *testing.T) {
	data := fixture(t, "python")
	symbols, names := sectionHeader(t, data, ".symtab"), sectionHeader(t, data, ".strtab")
	symbol := slices.Clone(data[le.Uint64(symbols[24:])+2*elf.Sym64Size:][:elf.Sym64Size])
	extra := slices.Concat(bytes.Repeat(symbol, 20000), bytes.Repeat([]byte("a"), 1<<20))
	le.PutUint64(symbols[24:], uint64(len(data)))
	le.PutUint64(symbols[32:], 20000*elf.Sym64Size)
	le.PutUint64(names[24:], uint64(len(data)+20000*elf.Sym64Size))
	le.PutUint64(names[32:], 1<<20)
	if _, err := Parse(append(data, extra...)); err == nil || !strings.Contains(err.Error(), "far more often") {
		t.Errorf("got %v", err)
	}
}

type exited struct{}

func (exited) ReadAt([]byte, int64) (int, error) { return 0, io.EOF }

func TestList(t *testing.T) {
	const second = 24 + 32 + 1
	for _, c := range []struct {
		next uint64
		want string
	}{{24, "cyclic"}, {second, "cyclic"}, {1 << 63, "not readable"}} {
		memory := newImage([]byte{1}, []byte{2})
		le.PutUint64(memory[second:], c.next)
		if entries, err := List(memory, 0); len(entries) != 2 || err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("next = %#x: got %v and %v; want 2 entries and %q", c.next, entries, err, c.want)
		}
	}
	if _, err := List(exited{}, 0); !errors.Is(err, ErrGone) {
		t.Errorf("got %v for a process that has exited", err)
	}
}

func TestReadBelievesNoSize(t *testing.T) {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	_, unreadable := Read(newImage(), 0, MaxSize)
	_, huge := Read(newImage(), 0, 1<<60)
	runtime.ReadMemStats(&after)
	if allocated := after.TotalAlloc - before.TotalAlloc; unreadable == nil || huge == nil || allocated > 4<<20 {
		t.Errorf("got %v and %v after allocating %d bytes", unreadable, huge, allocated)
	}
	large := bytes.Repeat([]byte("abc"), 1<<20)
	if got, err := Read(image(large), 1, uint64(len(large)-1)); err != nil || !bytes.Equal(got, large[1:]) {
		t.Errorf("a read in several steps is wrong: %v", err)
	}
}

func TestCache(t *testing.T) {
	memory := make(image, 200*pageSize)
	_, _ = rand.NewChaCha8([32]byte{}).Read(memory)
	cache, random := NewCache(memory), rand.New(rand.NewPCG(1, 2))
	for range 5000 {
		addr, size := random.Uint64N(210*pageSize), 1+random.Uint64N(pageSize/2)
		want, wantErr := Read(memory, addr, size)
		if got, err := Read(cache, addr, size); !bytes.Equal(got, want) || (err == nil) != (wantErr == nil) {
			t.Fatalf("%d bytes at %#x differ: %v, want %v", size, addr, err, wantErr)
		}
	}
}

func checkInvariants(t testing.TB, functions []Function) {
	t.Helper()
	var end uint64
	for _, f := range functions {
		if f.Addr < end || f.Size == 0 || f.Bytes != nil && uint64(len(f.Bytes)) != f.Size {
			t.Fatalf("%q has %d of %d bytes at %#x, after code up to %#x", f.Name, len(f.Bytes), f.Size, f.Addr, end)
		}
		end = f.Addr + f.Size
		testenv.Check(t, f.Lines.Validate())
		if f.Linked(f.Bytes) != (len(f.Fixups) == 0) {
			t.Fatalf("%q counts as linked with %d fixups", f.Name, len(f.Fixups))
		}
		if fdes, err := ehframe.Parse(f.EHFrame, f.Addr); f.EHFrame != nil && (err != nil || len(fdes) != 1 || fdes[0].Start != f.Addr) {
			t.Fatalf("%q has the unwind data %v, %v", f.Name, fdes, err)
		}
	}
}

// FuzzMemory takes its input as the whole memory of a process.
func FuzzMemory(f *testing.F) {
	for _, jit := range []string{"lli", "numba", "php", "python", "erlang"} {
		f.Add([]byte(newImage(fixture(f, jit))))
	}
	if !testing.Short() {
		f.Add([]byte(newImage(compile(f, "riscv64", "5"))))
		f.Add([]byte(newImage(compile(f, "aarch64", "4"))))
	}
	f.Fuzz(func(t *testing.T, memory []byte) {
		entries, _ := List(image(memory), 0)
		for _, e := range entries[:min(len(entries), 4)] {
			data, _ := Read(image(memory), e.Object, e.Size)
			functions, _ := Parse(data)
			checkInvariants(t, functions)
		}
	})
}
