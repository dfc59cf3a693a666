package dumpfile

import (
	"bytes"
	"debug/elf"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"pgregory.net/rapid"

	"github.com/perfspewd/perfspewd/debuginfo"
	"github.com/perfspewd/perfspewd/internal/dumpfile/sidefile"
	"github.com/perfspewd/perfspewd/internal/objfile/ehframe"
	"github.com/perfspewd/perfspewd/internal/testenv"
	"github.com/perfspewd/perfspewd/jitdump"
)

// anyFiles draws a dump with its records in any order, and at times a side file.
func anyFiles(t *rapid.T) (dump, side []byte) {
	cie, _ := ehframe.DefaultCIE(elf.EM_X86_64)
	frames, header := ehframe.Build([]ehframe.FDE{{CIE: cie, Size: size, Instructions: []byte{0x44}}}, size)
	dump, side = encode(), sidefile.Header{PID: 1, Token: 1}.Append(nil)
	ours, loads := rapid.Bool().Draw(t, "ours"), uint64(0)
	for i := range uint64(rapid.IntRange(0, 24).Draw(t, "records")) {
		addr := a + 0x1000*rapid.Uint64Range(0, 2).Draw(t, "place")
		index := rapid.Uint64Range(0, loads).Draw(t, "index")
		switch kind := rapid.IntRange(0, 7).Draw(t, "kind"); {
		case kind < 3:
			l := load(fmt.Sprint("f", i), addr)
			l.Timestamp, l.Index, loads = i+1, loads, loads+1
			dump = l.Append(dump)
		case kind < 5:
			first := rapid.SampledFrom([]int64{0, 0x40}).Draw(t, "first")
			dump = lines(fmt.Sprint("/f", i), addr, first, 0x90).Append(dump)
		case kind == 5:
			dump = (&jitdump.Unwind{HeaderSize: uint64(len(header)), Data: slices.Concat(frames, header)}).Append(dump)
		case !ours:
			dump = (&jitdump.Move{Timestamp: i + 1, NewAddr: addr, Index: index}).Append(dump)
		case kind == 6:
			side = sidefile.Unload{Index: index, Time: 100 + i}.Append(side)
		default:
			side = sidefile.Inline{Index: index, Lines: debuginfo.Table{Files: []string{"/i"},
				Entries: []debuginfo.Entry{{Line: uint32(i), Frame: 1}},
				Frames:  []debuginfo.Frame{{Name: "in"}}}}.Append(side)
		}
	}
	if !ours {
		side = nil
	}
	return dump, side
}

func writeFiles(t *testing.T, path string, dump, side []byte) {
	testenv.Check(t, os.WriteFile(path, dump, 0o600))
	if os.Remove(SidePath(path)); len(side) > 0 {
		testenv.Check(t, os.WriteFile(SidePath(path), side, 0o600))
	}
}

func TestUpdateGivesWhatOpenGives(t *testing.T) {
	path := filepath.Join(t.TempDir(), "jit-1.dump")
	facts := func(x *Index) string {
		return fmt.Sprintln(x.Loads, x.Bias, x.End, x.LoadsEnd, x.Torn, x.Malformed, x.Side, x.SideEnd, x.SideErr)
	}
	testenv.Property(t, func(rt *rapid.T) {
		dump, side := anyFiles(rt)
		writeFiles(t, path, dump[:jitdump.HeaderSize], nil)
		x := indexFile(t, path)
		for d, s := jitdump.HeaderSize, 0; d < len(dump) || s < len(side); {
			d = min(len(dump), d+rapid.IntRange(1, 500).Draw(rt, "dump"))
			s = min(len(side), s+rapid.IntRange(1, 100).Draw(rt, "side"))
			writeFiles(t, path, dump[:d], side[:s])
			testenv.Check(t, x.Update())
			if got, want := facts(x), facts(indexFile(t, path)); got != want {
				rt.Fatalf("got  %swant %s", got, want)
			}
		}
	})
}

func TestUpdateNoticesAnotherFile(t *testing.T) {
	for _, other := range [][]byte{encode(), encode(load("g", b), load("h", a))} {
		x := index(t, encode(load("f", a)))
		writeFiles(t, x.path, other, nil)
		if err := x.Update(); !errors.Is(err, ErrChanged) || len(x.Loads) != 1 {
			t.Errorf("%d loads, %v", len(x.Loads), err)
		}
	}
}

// checkCopy returns the size of a copy's side file.
func checkCopy(t *testing.T, x *Index, path string, keep func(int) bool) int {
	var dump, side bytes.Buffer
	testenv.Check(t, x.Copy(&dump, &side, keep))
	writeFiles(t, path, dump.Bytes(), side.Bytes())
	c := indexFile(t, path)
	testenv.Check(t, errors.Join(c.Torn, c.SideErr, c.FirstMalformed))
	want, err := x.History()
	testenv.Check(t, err)
	got, err := c.History()
	testenv.Check(t, err)
	want = slices.DeleteFunc(want, func(s Summary) bool { // a copy lists only the builtins that it keeps
		builtin := strings.HasPrefix(s.Name, "Builtin:") || strings.HasPrefix(s.Name, "BytecodeHandler:")
		return builtin && !slices.ContainsFunc(c.Loads, func(l Load) bool { return l.Addr == s.Addr })
	})
	byAll := cmpopts.SortSlices(func(a, b Summary) bool {
		return a.Time < b.Time || a.Time == b.Time && a.Addr < b.Addr
	})
	if !slices.Equal(want, got) && !cmp.Equal(want, got, byAll) || (c.Side == nil) != (x.Side == nil) {
		t.Fatalf("the history differs: %.2000s", cmp.Diff(want, got, byAll))
	}
	copied := functions(t, c)
	for i, f := range functions(t, x) {
		if !keep(i) {
			continue
		}
		own := x.Loads[i]
		at := slices.IndexFunc(c.Loads, func(l Load) bool { return l.Time == own.Time && l.Addr == own.Addr })
		if diff := cmp.Diff(f, copied[at], cmpopts.EquateEmpty()); diff != "" {
			t.Fatal(diff)
		}
		if len(f.Unwind) > 0 && !c.Loads[at].HasUnwindRules() {
			t.Fatalf("%s is said to have no rules", f.Name)
		}
	}
	return side.Len()
}

func TestACopyKeepsTheChosenAndTheHistory(t *testing.T) {
	path, copied := filepath.Join(t.TempDir(), "jit-1.dump"), filepath.Join(t.TempDir(), "jit-1.dump")
	testenv.Property(t, func(rt *rapid.T) {
		dump, side := anyFiles(rt)
		writeFiles(t, path, dump, side)
		chosen := rapid.Uint32().Draw(rt, "chosen")
		checkCopy(t, indexFile(t, path), copied, func(i int) bool { return chosen>>i&1 != 0 })
	})
}

func TestACopyOfNodesDumpIsSmallAndPerfReadsIt(t *testing.T) {
	dir := t.TempDir()
	const script = `function hot(n) { let s = 0; for (let i = 0; i < n; i++) s = (s + i) % 977; return s }
		for (let i = 0; i < 300; i++) hot(1e5)`
	testenv.Run(t, "env", "-C", dir, testenv.Tool(t, "perf"), "record", "-BN", "-e", "cpu-clock:u", "-k", "mono",
		"-o", "perf.data",
		testenv.Tool(t, "node"), "--perf-prof", "-e", script)
	for _, path := range testenv.Dumps(dir) {
		original := filepath.Join(t.TempDir(), "jit-1.dump")
		testenv.Check(t, os.Rename(path, original))
		x := indexFile(t, original)
		side := checkCopy(t, x, path, func(i int) bool {
			name, _ := x.Name(x.Loads[i].Place)
			return bytes.Contains([]byte(name), []byte("hot "))
		})
		if omitted := len(indexFile(t, path).Omitted); side > 100+128*omitted {
			t.Errorf("%d bytes for %d loads", side, omitted)
		}
	}
	testenv.Run(t, "env", "-C", dir, "perf", "--buildid-dir", dir,
		"inject", "--jit", "-i", "perf.data", "-o", "jit.data")
	testenv.Contains(t, testenv.Run(t, "perf", "script", "-F", "ip,sym", "-i", filepath.Join(dir, "jit.data")), "hot ")
}

// BenchmarkOpen reads the dump that PERFSPEW_DUMP names.
func BenchmarkOpen(b *testing.B) {
	if os.Getenv("PERFSPEW_DUMP") == "" {
		b.Skip("PERFSPEW_DUMP is not set")
	}
	for b.Loop() {
		x, err := Open(os.Getenv("PERFSPEW_DUMP"))
		testenv.Check(b, err)
		b.SetBytes(x.End)
	}
}
