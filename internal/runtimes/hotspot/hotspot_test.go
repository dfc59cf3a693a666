package hotspot

import (
	"bytes"
	"debug/elf"
	"testing"

	"github.com/perfspewd/perfspewd/internal/addrspace/unwind"
	"github.com/perfspewd/perfspewd/internal/wire"
)

// tinyVM has its list of heaps at 0, and fields close enough together for a fuzzer to find them.
func tinyVM() (*VM, []byte) {
	offset := func(n uint64) place { return place{absent, n} }
	vm := New(nil)
	vm.layout = &layout{
		arrayLength: 8, arrayData: 16, heapLog2Segment: 32, heapSegments: 16, spaceHigh: 8, blockSize: 8, blockUsed: 4,
		nmethodSize: 48, blobSize: 12, codeBegin: offset(8), codeEnd: offset(12), frameSize: 16, method: 24,
		entry: offset(8), stubsOffset: 12, level: 20, entryBCI: 32, shortEntry: absent, immutable: absent, mutable: absent,
		scopes: offset(36), pcsOffset: 40, dependenciesOffset: 44, metadataOffset: 36, pcSize: 8, pcScope: 4,
		constMethodSize: 16, methodFlags: 8, bytecodeSize: 10, methodSize: 12, symbolBody: 2, classSourceMap: 8,
	}
	memory := make([]byte, 1024)
	for addr, value := range map[int]byte{
		0: 8, 16: 1, 24: 32, 32: 40, // one heap, at 40
		40: 80, 48: 208, 56: 248, 72: 7, // of one segment, from 80 to 208
		80: 1, 84: 1, 88: 240, 96: 48, 100: 64, 240: 'x', 136: 0xc3, // with one stub, which returns
	} {
		memory[addr] = value
	}
	return vm, memory
}

// FuzzMemory takes its input as a JVM's memory, and as the stack of a sample at each address.
func FuzzMemory(f *testing.F) {
	vm, memory := tinyVM()
	if got, err := vm.Code(bytes.NewReader(memory), true); len(got) != 1 || got[0] != (Code{"Stub: x", 136, 16}) {
		f.Fatalf("the seed has %+v: %v", got, err)
	}
	f.Add(memory[:256])
	for _, name := range []string{"nmethod", "Interpreter", "adapters"} {
		seed := bytes.Clone(memory[:256])
		copy(seed[240:], name)
		seed[112], seed[108], seed[104] = 8, 4, 2
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, start []byte) {
		vm, _ := tinyVM()
		memory := bytes.NewReader(append(bytes.Clone(start), make([]byte, 1024)...))
		list, _ := vm.Code(memory, true)
		for _, c := range list {
			if c.Name == "" || c.Addr+c.Size <= c.Addr {
				t.Fatalf("got %+v", c)
			}
		}
		for _, machine := range []elf.Machine{elf.EM_X86_64, elf.EM_AARCH64, elf.EM_RISCV} {
			w := &walker{
				VM: vm, arch: archOf(machine, 17), high: 1024, entryReturn: 1,
				methods: map[uint64]*liveMethod{}, classes: classes{},
				Process: &unwind.Process{
					Memory: memory, NameAt: func(_, _ uint64) string { return "" }, NameThread: func(uint32, string) {},
					Announce: func(f *wire.Function) {
						if err := f.Lines.Validate(); err != nil {
							t.Fatal(err)
						}
					},
				},
			}
			for pc := uint64(128); pc < 208; pc += 4 {
				s := sample(machine, unwind.Frame{PC: pc, FP: 128}, start)
				for step := unwind.Stepped; step == unwind.Stepped; {
					_, step = w.Step(s, nil)
				}
			}
		}
	})
}

// sample returns a stack whose copy starts at address 0.
func sample(machine elf.Machine, f unwind.Frame, data []byte) *unwind.Stack {
	s := &unwind.Stack{Time: 1 << 40}
	s.Reset(machine, 1<<33-1, make([]byte, 8*33), data)
	s.Frame, s.Interrupted = f, true
	return s
}

// kotlinMap is what kotlinc writes, shortened; jspMap has the other forms of a line.
const (
	kotlinMap = "SMAP\nMain.kt\nKotlin\n*S Kotlin\n*F\n+ 1 Main.kt\nshop/MainKt\n+ 2 Mix.kt\nlib/MixKt\n*L\n1#1,8:1\n3#2,4:9\n" +
		"*S KotlinDebug\n*F\n+ 1 Main.kt\nshop/MainKt\n*L\n5#1:9,4\n*E\n"
	jspMap = "SMAP\na_jsp.java\nJSP\n*S JSP\n*F\n0 a.jsp\n1 b.jsp\n*L\n1,2:10,3\n7#1:20\n9:21,2\n*E\n"
)

func TestSourceMap(t *testing.T) {
	for _, c := range []struct {
		text string
		line uint32
		file string
		want uint32
	}{
		{kotlinMap, 8, "shop/Main.kt", 8}, {kotlinMap, 12, "lib/Mix.kt", 6}, {kotlinMap, 13, "own", 13},
		{jspMap, 12, "a.jsp", 1}, {jspMap, 13, "a.jsp", 2}, {jspMap, 22, "b.jsp", 9}, {"anything else", 3, "own", 3},
	} {
		if file, line := parseSourceMap(c.text).find("own", c.line); file != c.file || line != c.want {
			t.Errorf("line %d is %s:%d, want %s:%d", c.line, file, line, c.file, c.want)
		}
	}
}

func FuzzSourceMap(f *testing.F) {
	f.Add(kotlinMap, uint32(12))
	f.Add(jspMap, uint32(22))
	f.Fuzz(func(t *testing.T, text string, line uint32) {
		if file, _ := parseSourceMap(text).find("own", line); file == "" {
			t.Error("a line is in no file")
		}
	})
}

// A method that was last seen long before the JVM's exit may have left its address to another.
func TestOldCodeIsNotBelievedAfterExit(t *testing.T) {
	for age, believed := range map[uint64]bool{grace / 2: true, 2 * grace: false} {
		vm, _ := tinyVM()
		var name string
		w := &walker{VM: vm, high: 1024, now: 1 + age, Process: &unwind.Process{
			Memory: bytes.NewReader(nil), Announce: func(f *wire.Function) { name = f.Name },
		}}
		b := &liveBlob{blob: &blob{blobID: blobID{method: 8}, begin: 136, end: 152}, seen: 1, announced: true}
		w.blobs.Set(blobRange{Start: b.begin, End: b.end, Value: b})
		if got := w.blobAt(140) != nil; got != believed || (name == unreadName) == believed {
			t.Errorf("after %d ns, it is believed: %v, and renamed to %q", age, got, name)
		}
	}
}
