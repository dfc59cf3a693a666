package objfile

import (
	"bytes"
	"debug/elf"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/perfspewd/perfspewd/internal/objfile/ehframe"
	"github.com/perfspewd/perfspewd/internal/testenv"
)

func lookup(t testing.TB, f *File, name string) Symbol {
	t.Helper()
	s, ok := f.Lookup(name)
	if !ok {
		t.Fatalf("there is no %s", name)
	}
	return s
}

func expectName(t *testing.T, f *File, addr uint64, want string) {
	t.Helper()
	if got, _ := f.Symbol(addr); got.Name != want {
		t.Errorf("%s at %#x: got %+v, want %q", f.path, addr, got, want)
	}
}

func TestSymbols(t *testing.T) {
	for _, target := range targets {
		path := compile(t, target, "-rdynamic", "-fasynchronous-unwind-tables")
		testenv.Run(t, tool(target, "strip"), "-o", path+".stripped", path)
		testenv.Run(t, "llvm-objcopy-16", "--strip-sections", path, path+".bare")
		full := open(t, path)
		for _, f := range []*File{full, open(t, path+".stripped"), open(t, path+".bare")} {
			for _, name := range []string{"exported", "sizeless", "hidden", "after"} {
				s := lookup(t, full, name)
				if f != full && (name == "hidden" || name == "after") {
					name = ""
				}
				expectName(t, f, s.Start, name)
				expectName(t, f, s.Start+max(s.Size, 2)-1, name)
			}
			hidden := lookup(t, full, "hidden")
			offset, _ := f.Offset(hidden.Start)
			if addr, ok := f.Address(offset); !ok || addr != hidden.Start {
				t.Errorf("offset %#x is at %#x, want %#x", offset, addr, hidden.Start)
			}
			if s, _ := f.Extent(hidden.Start + 4); s.Start != hidden.Start || s.Size != hidden.Size {
				t.Errorf("got the extent %+v, want %+v", s, hidden)
			}
			testenv.Contains(t, testenv.Run(t, "readelf", "-n", path), fmt.Sprintf("Build ID: %x\n", f.BuildID()))
		}
	}
}

func TestExpressions(t *testing.T) {
	rulesOf := func(f *File, s Symbol) (rules []ehframe.Rule) {
		for addr := s.Start; addr < s.Start+s.Size; addr++ {
			rule, _ := f.Rule(addr)
			rules = append(rules, rule)
		}
		return slices.Compact(rules)
	}
	expect := func(what string, rules []ehframe.Rule, want ehframe.Rule) {
		if !slices.Contains(rules, want) {
			t.Errorf("%s: %+v is not in %+v", what, want, rules)
		}
	}
	const rbp, rsp = 6, 7
	pushed := ehframe.Saved{How: ehframe.AtCFA, Offset: -8}
	f := open(t, compile(t, "x86_64", "-mforce-drap"))
	_, place, _ := strings.Cut(
		testenv.Run(t, "readelf", "-wf", f.path),
		"DW_CFA_def_cfa_expression (DW_OP_breg6 (rbp): ",
	)
	var offset int32
	_, err := fmt.Sscanf(place, "%d; DW_OP_deref)", &offset)
	testenv.Check(t, err)
	expect("a realigned stack", rulesOf(f, lookup(t, f, "realigned")), ehframe.Rule{
		CFA: ehframe.CFA{Register: rbp, Offset: offset, Indirect: true}, Return: pushed,
		FP: ehframe.Saved{How: ehframe.AtRegister, Register: rbp},
	})
	if rule, _ := f.Rule(lookup(t, f, "_start").Start + 4); rule.Return.How != ehframe.Undefined {
		t.Errorf("_start has a caller: %+v", rule)
	}
	plt, _ := f.Section(".plt")
	for at, want := range map[uint64]int32{16: 8, 26: 8, 27: 16, 31: 16} { // The push ends at byte 11.
		if rule, _ := f.Rule(plt.Addr + at); rule.CFA != (ehframe.CFA{Register: rsp, Offset: want}) {
			t.Errorf("byte %d of the PLT has %+v", at, rule)
		}
	}

	f = open(t, compile(t, "x86_64", "-static", "-Wl,-u,sigaction"))
	expect("sigreturn", rulesOf(f, Symbol{Start: lookup(t, f, "__restore_rt").Start, Size: 1}), ehframe.Rule{
		CFA: ehframe.CFA{Register: rsp, Offset: 160, Indirect: true}, Signal: true, // as in struct ucontext
		Return: ehframe.Saved{How: ehframe.AtRegister, Register: rsp, Offset: 168},
		FP:     ehframe.Saved{How: ehframe.AtRegister, Register: rsp, Offset: 120},
		BX:     ehframe.Saved{How: ehframe.AtRegister, Register: rsp, Offset: 128},
	})

	f = open(t, compile(t, "aarch64", "-mbranch-protection=pac-ret"))
	rules, link := rulesOf(f, lookup(t, f, "main")), ehframe.Saved{How: ehframe.InRegister, Register: 30}
	expect("an entry", rules[:1], ehframe.Rule{CFA: ehframe.CFA{Register: 31}, Return: link})
	expect("a signed address", rules, ehframe.Rule{CFA: ehframe.CFA{Register: 31}, Return: link, Signed: true})
}

func move(t *testing.T, from, to string) {
	t.Helper()
	testenv.Check(t, errors.Join(os.MkdirAll(filepath.Dir(to), 0o755), os.Rename(from, to)))
}

func TestDebugFiles(t *testing.T) {
	for _, c := range []struct {
		id, place string
		stale     bool
	}{
		{"0xabcdef01", "/usr/lib/debug/.build-id/ab/cdef01.debug", false},
		{"sha1", "/usr/lib/debug/opt/program.debug", false},
		{"none", "/opt/.debug/program.debug", false},
		{"none", "/opt/program.debug", true},
		{"sha1", "/opt/program.debug", true},
	} {
		path, root := compile(t, "x86_64", "-Wl,--build-id="+c.id), t.TempDir()
		hidden := lookup(t, open(t, path), "hidden")
		testenv.Run(t, tool("x86_64", "objcopy"), "--only-keep-debug", path, path+".debug")
		testenv.Run(t, tool("x86_64", "objcopy"), "-S", "--add-gnu-debuglink", path+".debug", path, path+".stripped")
		move(t, path+".stripped", root+"/opt/program")
		move(t, path+".debug", root+c.place)
		if c.stale {
			move(t, compile(t, "x86_64", "-O1"), root+c.place)
		}
		f, err := Open(root, "/opt/program")
		testenv.Check(t, err)
		s, named := f.Symbol(hidden.Start)
		if lines := f.Lines(hidden.Start); named == c.stale || (lines == nil) != c.stale || named && s != hidden {
			t.Errorf("%+v: got %+v and %v", c, s, lines)
		}
		testenv.Check(t, f.Close())
	}
}

// dwz moves what several files share, with the names of inlined functions, to a file of its own.
func TestSharedDWARF(t *testing.T) {
	whole, a, b := compile(t, "x86_64"), compile(t, "x86_64"), compile(t, "x86_64", "-DOTHER")
	testenv.Run(t, "dwz", "-m", a+".shared", a, b)
	f := open(t, a)
	if deepest := checkLines(t, f, whole, 1); deepest < 3 || f.dwarf.shared() == nil {
		t.Errorf("the deepest stack has %d frames, or nothing is shared", deepest)
	}
}

// ask calls every method at an address, and reports whether any had an answer.
func ask(f *File, addr uint64) bool {
	_, named := f.Symbol(addr)
	_, unwound := f.Rule(addr)
	_, found := f.Lookup("main")
	f.PointerTo("main")
	f.Notes("GNU", 1)
	f.Loader()
	return f.Lines(addr) != nil || f.Bytes(addr, 16) != nil || named || unwound || found
}

func TestTruncatedOrClosedWhileOpen(t *testing.T) {
	path := compile(t, "x86_64", "-gz")
	fresh, used := open(t, path), open(t, path)
	main := lookup(t, used, "main").Start
	ask(used, main)
	testenv.Check(t, os.Truncate(path, 0))
	for range 2 {
		if ask(used, main); ask(fresh, main) {
			t.Error("an empty file has answers")
		}
	}

	f := open(t, compile(t, "x86_64"))
	var readers sync.WaitGroup
	for range 4 {
		readers.Go(func() {
			for i := range uint64(200) {
				ask(f, main+i)
			}
		})
	}
	ask(f, main)
	testenv.Check(t, f.Close())
	if readers.Wait(); ask(f, main) {
		t.Error("a closed file has answers")
	}
}

func TestOpenRefuses(t *testing.T) {
	dir := t.TempDir()
	testenv.Check(t, errors.Join(unix.Mkfifo(dir+"/fifo", 0o600), os.WriteFile(dir+"/empty", nil, 0o600),
		os.WriteFile(dir+"/script", bytes.Repeat([]byte("#\n"), 100), 0o600)))
	for name, want := range map[string]string{
		"fifo": "not a regular file", ".": "not a regular file", "empty": "not 64-bit", "script": "not 64-bit", "x": "no such",
	} {
		if _, err := Open(dir, name); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", name, err, want)
		}
	}
}

func TestNoSizeIsBelieved(t *testing.T) {
	data, err := os.ReadFile(compile(t, "x86_64", "-gz"))
	testenv.Check(t, err)
	headers, err := elf.NewFile(bytes.NewReader(data))
	testenv.Check(t, err)
	le.PutUint64(data[headers.Section(".debug_info").Offset+8:], maxInflated)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	f, err := New(data)
	testenv.Check(t, err)
	main := lookup(t, f, "main").Start
	expectName(t, f, main, "main")
	lines := f.Lines(main)
	if runtime.ReadMemStats(&after); lines != nil || after.TotalAlloc-before.TotalAlloc > 4<<20 {
		t.Errorf("got %v after allocating %d bytes", lines, after.TotalAlloc-before.TotalAlloc)
	}
}

// A file can claim any size at no cost to its owner.
func TestSparseSections(t *testing.T) {
	const hole = 16 << 30
	for _, kind := range []elf.Type{elf.ET_DYN, elf.ET_REL} {
		path := compile(t, "x86_64")
		data, err := os.ReadFile(path)
		testenv.Check(t, err)
		f, err := New(data)
		testenv.Check(t, err)
		main := lookup(t, f, "main").Start
		le.PutUint16(data[elf.EI_NIDENT:], uint16(kind))
		for _, name := range []string{".debug_info", ".debug_line", ".debug_str", ".eh_frame"} {
			le.PutUint64(data[int(le.Uint64(data[40:]))+headerSize*f.find(name)+32:], hole)
		}
		testenv.Check(t, errors.Join(os.WriteFile(path, data, 0o600), os.Truncate(path, 2*hole)))
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		answered := ask(open(t, path), main)
		if runtime.ReadMemStats(&after); !answered || after.TotalAlloc-before.TotalAlloc > 4<<20 {
			t.Errorf("%v: answered: %v, after allocating %d bytes", kind, answered, after.TotalAlloc-before.TotalAlloc)
		}
	}
}

func TestVDSO(t *testing.T) {
	if testing.Short() {
		t.Skip("qemu-user maps no vdso")
	}
	f, err := OwnVDSO()
	testenv.Check(t, err)
	s := lookup(t, f, "clock_gettime")
	if runtime.GOARCH == "amd64" {
		expectName(t, f, s.Start, "__vdso_clock_gettime")
	}
	if _, ok := f.Rule(s.Start); !ok {
		t.Error("it has no unwind rule")
	}
}

func TestDemangle(t *testing.T) {
	for symbol, want := range map[string]string{
		"_ZNSt6vectorIiSaIiEE9push_backERKi":     "std::vector::push_back",
		"_ZN2v88internal4Heap4SizeEv@plt":        "v8::internal::Heap::Size@plt",
		"_ZN2v88internal4Heap4SizeEv.part.0":     "v8::internal::Heap::Size",
		"_ZN4core3fmt5write17h0123456789abcdefE": "core::fmt::write",
		"_RNvNtCs1234_7mycrate3foo3bar":          "mycrate::foo::bar",
		"pthread_rwlock_unlock@@GLIBC_2.34":      "pthread_rwlock_unlock",
		"_ZNSt9exceptionD2Ev@@GLIBCXX_3.4":       "std::exception::~exception",
		"f":                                      "f",
		"[JIT] run@App.rb:3":                     "[JIT] run@App.rb:3",
	} {
		if got := Demangle(symbol); got != want {
			t.Errorf("%s is %q, want %q", symbol, got, want)
		}
	}
}

const kallsyms = `0000000000000000 A fixed_percpu_data
ffffffff81000000 T _text
ffffffff81000000 T startup_64
ffffffff81000100 t second
ffffffff81000200 T _etext
ffffffff82000000 D data
ffffffffc0009000 t later	[b]
ffffffffc0001010 t early	[a]
`

func TestKernel(t *testing.T) {
	k, err := parseKernel(strings.NewReader(kallsyms))
	testenv.Check(t, err)
	for addr, want := range map[uint64]string{
		1: " ", 0xffffffff810000ff: "startup_64 ", 0xffffffff81000100: "second ", 0xffffffff81000200: " ",
		0xffffffff82000008: " ", 0xffffffffc0001020: "early a", 0xffffffffc0008000: " ", 0xffffffffc0009008: "later b",
	} {
		if s, module, _ := k.Symbol(addr); s.Name+" "+module != want {
			t.Errorf("%#x is %+v in %q, want %q", addr, s, module, want)
		}
	}
	if addr, _ := k.Lookup("_text"); addr != 0xffffffff81000000 {
		t.Errorf("_text is at %#x", addr)
	}
	if _, err := parseKernel(strings.NewReader("0000000000000000 T _text\n")); !errors.Is(err, ErrKernelHidden) {
		t.Errorf("got %v for zeros", err)
	}
}

func FuzzKernel(f *testing.F) {
	f.Add(kallsyms, uint64(0xffffffff81000100))
	f.Fuzz(func(t *testing.T, text string, addr uint64) {
		if k, err := parseKernel(strings.NewReader(text)); err == nil {
			if s, _, ok := k.Symbol(addr); ok && addr-s.Start >= s.Size {
				t.Errorf("%+v does not hold %#x", s, addr)
			}
		}
	})
}

func FuzzFile(f *testing.F) {
	f.Add([]byte(elf.ELFMAG+"\x02\x01"), uint64(0))
	for i, flag := range []string{"-gdwarf-4", "-gz", "-fno-unwind-tables"} {
		data, err := os.ReadFile(compile(f, targets[i], flag, "-Wl,-z,max-page-size=16,-z,common-page-size=16"))
		testenv.Check(f, err)
		file, err := New(data)
		testenv.Check(f, err)
		f.Add(data, lookup(f, file, "hidden").Start)
	}
	f.Fuzz(func(t *testing.T, data []byte, start uint64) {
		file, err := New(data)
		if err != nil {
			return
		}
		defer file.Close()
		for i := range uint64(32) {
			addr := start - 512 + 24*i
			if s, ok := file.Symbol(addr); ask(file, addr) && ok && addr-s.Start >= s.Size {
				t.Errorf("%+v does not hold %#x", s, addr)
			}
		}
	})
}

func FuzzDemangle(f *testing.F) {
	f.Add("_ZNSt6vectorIiSaIiEE9push_backERKi@plt")
	f.Add("_RNvNtCs1234_7mycrate3foo3bar")
	f.Fuzz(func(t *testing.T, symbol string) {
		if n := max(len(Demangle(symbol)), len(Signature(symbol))); n > len(symbol)+8<<10 {
			t.Errorf("%q grows to %d bytes", symbol, n)
		}
	})
}

// BenchmarkNode opens node, and names and unwinds 5,000 addresses of it.
func BenchmarkNode(b *testing.B) {
	path := testenv.Tool(b, "node")
	for b.Loop() {
		f, err := Open("", path)
		testenv.Check(b, err)
		text, _ := f.Section(".text")
		for addr := text.Addr; addr < text.Addr+text.Size; addr += text.Size / 5000 {
			f.Symbol(addr)
			f.Rule(addr)
			f.Lines(addr)
		}
		testenv.Check(b, f.Close())
	}
}
