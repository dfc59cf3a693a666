package test

import (
	"fmt"
	"os"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/prometheus/procfs"

	"github.com/perfspewd/perfspewd/debuginfo"
	"github.com/perfspewd/perfspewd/internal/addrspace/unwind"
	"github.com/perfspewd/perfspewd/internal/daemon"
	"github.com/perfspewd/perfspewd/internal/objfile"
	"github.com/perfspewd/perfspewd/internal/runtimes/hotspot"
	"github.com/perfspewd/perfspewd/internal/testenv"
	"github.com/perfspewd/perfspewd/internal/text"
	"github.com/perfspewd/perfspewd/internal/wire"
)

// process opens the JVM as record does for its walker.
func (r *run) process() *unwind.Process {
	p, err := procfs.NewProc(r.pid)
	testenv.Check(r, err)
	maps, err := p.ProcMaps()
	testenv.Check(r, err)
	first := maps[slices.IndexFunc(maps, func(m *procfs.ProcMap) bool { return path.Base(m.Pathname) == "libjvm.so" })]
	library, err := objfile.Open("", first.Pathname)
	testenv.Check(r, err)
	memory, err := os.Open(fmt.Sprintf("/proc/%d/mem", r.pid))
	testenv.Check(r, err)
	r.Cleanup(func() { memory.Close(); library.Close() })
	return &unwind.Process{
		PID: r.pid, Memory: memory, NameAt: func(_, _ uint64) string { return "" }, NameThread: func(uint32, string) {},
		Symbol: func(name string) (uint64, bool) {
			symbol, ok := library.Lookup(name)
			return uint64(first.StartAddr) + symbol.Start, ok
		},
	}
}

// The agent is told by JVMTI what the walker and attach read from the JVM's memory.
func TestAllSourcesAgree(t *testing.T) {
	r := newRun(t)
	r.serve(wire.ModeSrc)
	r.start(r.agentPath())
	r.warmUp()
	for !strings.Contains(r.jcmd("Compiler.codelist"), " 4 0 shop.MainKt.spin(") {
		r.do("kotlin", 1500)
	}
	list := r.codeList()
	r.awaitEvents(list)

	p := r.process()
	read := &wire.Function{}
	p.Announce = func(f *wire.Function) { read = f }
	walker, vm := hotspot.NewWalker(p), hotspot.New(p.Symbol)
	attached, err := vm.Code(p.Memory, true)
	testenv.Check(t, err)
	var inlined, mapped bool
	for _, c := range list {
		s := &unwind.Stack{Time: wire.Now()}
		s.Reset(wire.HostMachine(), 1<<33-1, make([]byte, 8*33), nil)
		s.PC = c.start
		walker.Step(s, nil)
		told := r.lookup(c.start)
		if read.Name != told.Name || uint64(read.Size) != told.Size ||
			!slices.ContainsFunc(attached, func(a hotspot.Code) bool { return a.Name == told.Name && a.Addr == c.start }) {
			t.Fatalf("the agent has %+v, and the walker %s of %d bytes; or attach lacks it", told, read.Name, read.Size)
		}
		read.Lines.Close(read.Size)
		for _, e := range read.Lines.Entries {
			if e.Offset == read.Size || !strings.HasPrefix(c.name, "C2: ") && e.Offset%8 != 0 { // for speed
				continue
			}
			got, want := read.Lines.Lookup(e.Offset), r.lookup(c.start+uint64(e.Offset)).Stack
			if !slices.EqualFunc(got, want, func(a debuginfo.Location, b daemon.Position) bool {
				return a.Function == b.Function && a.Line == b.Line && strings.HasSuffix(b.File, a.File)
			}) {
				t.Fatalf("%s+%d: the walker has %v, and the agent %v", read.Name, e.Offset, got, want)
			}
			inlined = inlined || len(got) > 1
			mapped = mapped || got[0].File == "shop/Mix.kt" && got[0].Line == 4
		}
	}
	if !inlined || !mapped {
		t.Errorf("an inlined call was seen: %v; Kotlin's inlined line: %v", inlined, mapped)
	}
}

func (r *run) lookup(addr uint64) daemon.Location {
	location, _ := daemon.Control{Socket: r.socket}.Lookup(r.pid, text.Address(addr)) // It is empty then.
	return location
}
