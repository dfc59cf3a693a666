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

	"github.com/perfspewd/perfspewd/internal/objfile/ehframe"
	"github.com/perfspewd/perfspewd/internal/testenv"
	"github.com/perfspewd/perfspewd/jitdump"
)

const a, b, size = 0x7f0000001000, 0x7f0000002000, 0x80

func load(name string, addr uint64) *jitdump.Load {
	return &jitdump.Load{Timestamp: 5, PID: 1, TID: 1, Addr: addr, Index: uint64(name[0]), Name: name, Code: make([]byte, size)}
}

// lines numbers its entries from 1.
func lines(file string, addr uint64, offsets ...int64) *jitdump.DebugInfo {
	d := &jitdump.DebugInfo{Addr: addr}
	for i, offset := range offsets {
		d.Entries = append(d.Entries, jitdump.DebugEntry{Addr: addr + uint64(offset), Line: uint32(i + 1), File: file})
	}
	return d
}

func encode(records ...jitdump.Record) []byte {
	data := jitdump.Header{Machine: elf.EM_X86_64, PID: 1}.Append(nil)
	for _, r := range records {
		data = r.Append(data)
	}
	return data
}

func index(t *testing.T, data []byte) *Index {
	path := filepath.Join(t.TempDir(), "jit-1.dump")
	testenv.Check(t, os.WriteFile(path, data, 0o600))
	return indexFile(t, path)
}

func indexFile(t *testing.T, path string) *Index {
	x, err := Open(path)
	testenv.Check(t, err)
	t.Cleanup(x.Close)
	return x
}

func functions(t *testing.T, x *Index) (all []Function) {
	for i := range x.Loads {
		f, err := x.Function(&x.Loads[i])
		testenv.Check(t, err)
		testenv.Check(t, f.Lines.Validate())
		all = append(all, f)
	}
	return all
}

// describe gives each function as "name offset=file:line ...".
func describe(all []Function) string {
	var out []string
	for _, f := range all {
		s := f.Name
		for _, e := range f.Lines.Entries {
			if s += fmt.Sprintf(" %x", e.Offset); int(e.Offset) < len(f.Code) {
				s += fmt.Sprintf("=%s:%d", f.Lines.Files[e.File], e.Line)
			}
		}
		out = append(out, s)
	}
	return strings.Join(out, "; ")
}

func TestLines(t *testing.T) {
	shorthand, misaddressed := lines("/f", a, 0, 8), lines("/f", a, 0)
	shorthand.Entries[1].File, misaddressed.Addr = jitdump.SameFile, 0

	type records = []jitdump.Record
	for name, c := range map[string]struct {
		records records
		want    string
	}{
		"no closing entry":      {records{lines("/f", a, 0, 8), load("f", a)}, "f 0=/f:1 8=/f:2 80"},
		"unsorted":              {records{lines("/f", a, 8, -4), load("f", a)}, "f 0=/f:2 8=/f:1 80"},
		"same-file shorthand":   {records{shorthand, load("f", a)}, "f 0=/f:1 8=/f:2 80"},
		"URL":                   {records{lines("file:///a%20b.mjs", a, 0), load("f", a)}, "f 0=/a b.mjs:1 80"},
		"tables first":          {records{lines("/f", a, 0), lines("/g", b, 0), load("f", a), load("g", b)}, "f 0=/f:1 80; g 0=/g:1 80"},
		"tables after":          {records{load("f", a), lines("/f", a, 0), load("g", b), lines("/g", b, 0)}, "f 0=/f:1 80; g 0=/g:1 80"},
		"tables after, reuse":   {records{load("f", a), lines("/f", a, 0), load("g", a), lines("/g", a, 0)}, "f 0=/f:1 80; g 0=/g:1 80"},
		"reuse without a table": {records{lines("/f", a, 0), load("f", a), load("g", a)}, "f 0=/f:1 80; g"},
		"another's table":       {records{lines("/f", a, 0), load("g", b)}, "g"},
		"no address":            {records{misaddressed, load("f", a)}, "f 0=/f:1 80"},
		"move":                  {records{lines("/f", a, 0), load("f", a), &jitdump.Move{NewAddr: b, Index: 'f'}}, "f 0=/f:1 80; f 0=/f:1 80"},
		"close and unknown":     {records{&jitdump.Close{}, &jitdump.Unknown{ID: 77}, &jitdump.Load{Name: "empty"}, load("f", a)}, "f"},

		"biased":                  {records{lines("/f", a, 0x40, 0x90), load("f", a), lines("/g", b, 0x44), load("g", b)}, "f 0=/f:1 50=/f:2 80; g 4=/g:1 80"},
		"long prologue":           {records{lines("/f", a, 0x40, 0x70, size), load("f", a)}, "f 40=/f:1 70=/f:2 80"},
		"one stray entry":         {records{lines("/f", a, 0x40, 0x90), load("f", a), lines("/g", b, 0), load("g", b)}, "f 40=/f:1 80; g 0=/g:1 80"},
		"stray entry, not sorted": {records{lines("/f", a, 0x90, 0), load("f", a)}, "f 0=/f:2 80"},
	} {
		if got := describe(functions(t, index(t, encode(c.records...)))); got != c.want {
			t.Errorf("%s:\n got %s\nwant %s", name, got, c.want)
		}
	}
}

func TestV8IsShiftedOnlyWhileItIsWrong(t *testing.T) {
	for first, want := range map[int64]uint64{0x40: 0x40, 0: 0} {
		data := encode(lines("/f", a, first, 0x50), load("f", a))
		le.PutUint32(data[16:], 0xdeadbeef)
		if got := index(t, data).Bias; got != want {
			t.Errorf("tables from %#x: bias %#x", first, got)
		}
	}
}

func TestFreedNamesKeepTheirLines(t *testing.T) {
	inlined := lines("\xda'\x01\x00\xac\x7f\x00\x00\x00z", a, 0, 8, 16, 24)
	inlined.Entries[1].File = "\x00\x01\x00"
	data := encode(inlined, load("f", a))
	const want = "f 0=:1 8=:2 10=:3 18=:4 80"
	if got := describe(functions(t, index(t, data))); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestUnwindDataInEitherOrder(t *testing.T) {
	cie, _ := ehframe.DefaultCIE(elf.EM_X86_64)
	want := []ehframe.FDE{{CIE: cie, Size: size, Instructions: []byte{0x44, 0x0e, 0x10}}}
	for _, at := range []uint64{size, size + 20} {
		frames, header := ehframe.Build(want, at)
		for _, data := range [][]byte{slices.Concat(frames, header), slices.Concat(header, frames)} {
			all := functions(t, index(t, encode(&jitdump.Unwind{HeaderSize: uint64(len(header)), Data: data}, load("f", a), load("g", b))))
			all[0].Unwind[0].CIE.Instructions = strings.TrimRight(all[0].Unwind[0].CIE.Instructions, "\x00")
			if diff := cmp.Diff(want, all[0].Unwind); diff != "" || all[1].Unwind != nil {
				t.Errorf("f: %s\ng: %v", diff, all[1].Unwind)
			}
		}
	}
}

func TestCutAnywhere(t *testing.T) {
	first := encode(lines("/f", a, 0), load("f", a))
	data := load("g", b).Append(slices.Clone(first))
	for cut := len(first) + 1; cut < len(data); cut += 7 {
		if x := index(t, data[:cut]); len(x.Loads) != 1 || x.Torn == nil || x.End != int64(len(first)) {
			t.Fatalf("cut to %d bytes: %d loads, %v", cut, len(x.Loads), x.Torn)
		}
	}
}

func TestCorpus(t *testing.T) {
	type facts struct {
		Loads, Tables, Rules int
		Bias                 uint64
		Torn                 bool
	}
	for name, want := range map[string]facts{
		"dotnet.dump": {Loads: 1106}, "dotnet-torn.dump": {Loads: 8424, Torn: true}, "php.dump": {Loads: 39}, "wasmtime.dump": {Loads: 246},
		"jitlink.dump": {3, 3, 3, 0x40, false}, "julia.dump": {21, 13, 0, 0x40, false}, "nodejs.dump": {1740, 16, 2, 0x40, false},
	} {
		x := indexFile(t, testenv.Corpus(t, name))
		got := facts{Loads: len(x.Loads), Bias: x.Bias, Torn: x.Torn != nil}
		for _, f := range functions(t, x) {
			testenv.Check(t, f.UnwindErr)
			if len(f.Unwind) == 1 && f.Unwind[0].Start == 0 {
				got.Rules++
			}
			if len(f.Lines.Entries) > 0 {
				got.Tables++
			}
		}
		if got != want || x.Malformed > 0 {
			t.Errorf("%s: got %+v, want %+v; %v", name, got, want, x.FirstMalformed)
		}
	}
}

// FuzzIndex also holds the index to what the full reader sees.
func FuzzIndex(f *testing.F) {
	cie, _ := ehframe.DefaultCIE(elf.EM_X86_64)
	frames, header := ehframe.Build([]ehframe.FDE{{CIE: cie, Size: size}}, size)
	f.Add(encode(lines("\x00\x01\x00", a, 0x40, 0x50, 0x90), &jitdump.Unwind{HeaderSize: 20, Data: append(frames, header...)},
		load("JS:f /a.js:1:1", a), &jitdump.Move{NewAddr: b, Index: 'J'}, lines("file:///a", b, 0)))
	path := filepath.Join(f.TempDir(), "jit-1.dump")
	f.Fuzz(func(t *testing.T, data []byte) {
		testenv.Check(t, os.WriteFile(path, data, 0o600))
		x, err := Open(path)
		if err != nil {
			return
		}
		defer x.Close()
		functions(t, x)

		r, err := jitdump.NewReader(bytes.NewReader(data))
		for err == nil || errors.Is(err, jitdump.ErrMalformed) {
			var record jitdump.Record
			record, err = r.Next()
			if l, ok := record.(*jitdump.Load); ok && l.Addr+uint64(len(l.Code)) > l.Addr &&
				!slices.ContainsFunc(x.Loads, func(m Load) bool { return m.Offset == r.Offset() && m.Addr == l.Addr && m.Time == l.Timestamp }) {
				t.Fatalf("the load at offset %d is not in the index", r.Offset())
			}
		}
		if r.End() != x.End {
			t.Fatalf("the index ends at %d, and the reader at %d", x.End, r.End())
		}
	})
}
