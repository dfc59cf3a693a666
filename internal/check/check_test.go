package check

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/perfspewd/perfspewd/internal/dumpfile/sidefile"
	"github.com/perfspewd/perfspewd/internal/perfdata/perftest"
	"github.com/perfspewd/perfspewd/internal/testenv"
	"github.com/perfspewd/perfspewd/internal/wire"
	"github.com/perfspewd/perfspewd/jitdump"
)

const pid, base, second = 5_000_000, 0x7f0000000000, 1_000_000_000

func write(t *testing.T, dir, name string, data []byte) string {
	path := filepath.Join(dir, name)
	testenv.Check(t, os.WriteFile(path, data, 0o644))
	return path
}

// kinds lists the findings, each error with a "!". It holds them to the manual.
func kinds(t *testing.T, reports []*Report) string {
	manual, err := os.ReadFile(filepath.Join(testenv.Root(), "docs/check.md"))
	testenv.Check(t, err)
	var all []string
	for _, r := range reports {
		for _, f := range r.Findings {
			if strings.Contains(f.Cause, "%!") || f.Cure == "" || f.Kind != "unreadable" && !bytes.Contains(manual, []byte("`"+f.Kind+"`")) {
				t.Errorf("misprinted, without a cure, or not in the manual: %+v", f)
			}
			if all = append(all, f.Kind); f.Severity == Error {
				all[len(all)-1] += "!"
			}
		}
	}
	return strings.Join(all, " ")
}

func load(index uint64, changes ...func(*jitdump.Load)) *jitdump.Load {
	l := &jitdump.Load{Timestamp: 2 * second, PID: pid, TID: pid, Addr: base + 16*index, Index: index, Name: fmt.Sprint("f", index), Code: make([]byte, 16)}
	for _, change := range changes {
		change(l)
	}
	return l
}

func lines(index uint64, file string, offsets ...uint64) *jitdump.DebugInfo {
	d := &jitdump.DebugInfo{Addr: base + 16*index}
	for _, offset := range offsets {
		d.Entries = append(d.Entries, jitdump.DebugEntry{Addr: d.Addr + offset, Line: 1, File: file})
	}
	return d
}

func dump(records ...jitdump.Record) []byte {
	data := jitdump.Header{PID: pid}.Append(nil)
	for _, r := range records {
		data = r.Append(data)
	}
	return data
}

func patched(data []byte, offset int, value uint32) []byte {
	binary.LittleEndian.PutUint32(data[offset:], value)
	return data
}

func TestDumps(t *testing.T) {
	type l = jitdump.Load
	unwind := func(first byte, mapped uint64) *jitdump.Unwind {
		return &jitdump.Unwind{HeaderSize: 8, MappedSize: mapped, Data: append([]byte{first}, make([]byte, 15)...)}
	}
	one := func() []byte { return dump(load(0)) }
	for want, data := range map[string][]byte{
		"":                 dump(lines(0, "/a", 0, 16), load(0), load(1), &jitdump.Close{}),
		"no-header!":       nil,
		"version!":         patched(one(), 4, 2),
		"flags!":           patched(one(), 32, 2),
		"header-size!":     append(patched(dump(), 8, 48), make([]byte, 8)...),
		"cycle-flag":       patched(dump(load(0, func(l *l) { l.Timestamp = 1 << 62 })), 32, 1),
		"cycle-flag!":      patched(dump(load(0, func(l *l) { l.Timestamp = wire.Now() })), 32, 1),
		"torn!":            one()[:70],
		"zero-tail":        append(one(), make([]byte, 100)...),
		"malformed!":       patched(one(), 80, 1000),
		"after-close!":     dump(&jitdump.Close{}, load(0)),
		"unknown-record":   dump(&jitdump.Unknown{ID: 9}),
		"move":             dump(load(0), &jitdump.Move{NewAddr: 1}),
		"empty-load!":      dump(load(0, func(l *l) { l.Code = nil })),
		"reused-index!":    dump(load(0), load(1, func(l *l) { l.Index = 0 })),
		"zero-id!":         dump(load(0, func(l *l) { l.TID = 0 })),
		"other-pid":        dump(load(0, func(l *l) { l.PID++ })),
		"wall-clock!":      dump(load(0, func(l *l) { l.Timestamp = 1.8e18 })),
		"no-timestamp":     dump(load(0, func(l *l) { l.Timestamp = 0 })),
		"same-code!":       dump(load(0), load(1, func(l *l) { l.Addr = base })),
		"newline":          dump(load(0, func(l *l) { l.Name = "a\nb" })),
		"long-name":        dump(load(0, func(l *l) { l.Name = strings.Repeat("a", 70000) })),
		"padded-code":      patched(dump(load(0, func(l *l) { l.Code[0] = 0x90 })), 80, 12),
		"unwind-order":     dump(unwind(1, 0), load(0)),
		"unwind-unmapped":  dump(unwind(0, 8), load(0)),
		"unwind-overlap!":  dump(load(1), unwind(0, 16), load(0)),
		"unwind-covered":   dump(unwind(0, 16), load(0), load(1)),
		"shifted-lines!":   dump(lines(0, "/a", 0x40, 0x50), load(0)),
		"bytecode-lines!":  patched(dump(lines(0, "/a", 0, 16), load(0, func(l *l) { l.Name = "JS:^f" })), 16, 0xdeadbeef),
		"misplaced-lines!": dump(lines(0, "/a", 0, 16), lines(1, "/a", 0, 16), load(0), load(1)),
		"garbage-file!":    dump(lines(0, "\x01\x00\xac", 0, 16), load(0)),
		"same-file!":       dump(lines(0, jitdump.SameFile, 0, 16), load(0)),
		"no-closing-entry": dump(lines(0, "/a", 0), load(0)),
		"unsorted-lines":   dump(lines(0, "/a", 16, 0), load(0)),
		"lines-outside":    dump(lines(0, "/a", 0, 17), load(0)),
		"colon-in-path":    dump(lines(0, "node:fs", 0, 16), load(0)),
		"relative-path":    dump(lines(0, "a.js", 0, 16), load(0)),
		"version! move":    patched(dump(load(0), &jitdump.Move{NewAddr: 1}), 4, 2),
	} {
		if got := kinds(t, File(write(t, t.TempDir(), "jit-1.dump", data), Options{})); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestMaps(t *testing.T) {
	for _, c := range [][2]string{
		{"", ""},
		{"", "0X1000 0x10 one\n\n1010\t1A\ttwo words\n1000 10 one\n"},
		{"crlf", "1000 10 one\r\n"},
		{"lone-cr! crlf", "1000 10 one\r1010 10 two\r\n"},
		{"no-final-newline", "1000 10 first"},
		{"short-name! no-final-newline", "1000 10 one"},
		{"short-name!", "1000 10 f\n"},
		{"extra-space", "1000 10  one\n"},
		{"overlap!", "1000 10 one\n1008 10 two\n"},
		{"malformed!", "10g0 10 one\n"},
		{"junk", "# made by hand\n1000 10 one\n"},
		{"no-entries! junk", "Dear reader,\n"},
		{"byte-order-mark!", "\ufeff1000 10 one\n"},
		{"zero-size", "1000 0 one\n"},
		{"not-utf8", "1000 10 caf\xe9\n"},
		{"unreadable!", "\x7fELF\x00"},
	} {
		if got := kinds(t, File(write(t, t.TempDir(), "perf-1.map", []byte(c[1])), Options{})); got != c[0] {
			t.Errorf("%q: got %q, want %q", c[1], got, c[0])
		}
	}
}

func TestRecordings(t *testing.T) {
	const name = "jit-5000000.dump"
	type scene struct {
		*perftest.Recording
		dir, marker, memory string
		dump                []byte
	}
	for want, change := range map[string]func(*scene){
		"":                            func(*scene) {},
		"wrong-clock!":                func(s *scene) { s.Events[0].Attr.Bits &^= unix.PerfBitUseClockID },
		"missing-dump! unnamed-code!": func(s *scene) { s.dump = nil },
		"moved-dump!":                 func(s *scene) { s.marker = "/gone/" + name },
		"unmapped-dump!":              func(s *scene) { s.marker = "/lib/libc.so" },
		"compressed!":                 func(s *scene) { s.Features[27] = make([]byte, 24) },
		"torn-recording!":             func(s *scene) { s.Data = append(s.Data, 9, 0) },
		"cycle-flag!":                 func(s *scene) { patched(s.dump, 32, 1) },
		"version!":                    func(s *scene) { patched(s.dump, 4, 2) },
		"erased-load!":                func(s *scene) { s.Mmap(pid, 2*second+1, base, 0x1000, "/dev/zero (deleted)") },
		"pid-in-name!": func(s *scene) {
			s.marker = write(t, s.dir, "jit-1.dump", s.dump)
			s.dump = nil
		},
		"ignored-map!": func(s *scene) {
			s.marker, s.memory, s.dump = "/lib/libc.so", "/memfd:doublemapper (deleted)", nil
			write(t, s.dir, "perf-5000000.map", []byte("7f0000000000 10 name\n"))
		},
	} {
		s := &scene{perftest.New(), t.TempDir(), "", "//anon", dump(load(0))}
		s.marker = filepath.Join(s.dir, name)
		change(s)
		last := s.Data
		s.Data = nil
		s.Mmap(pid, second, 0x1000, 0x1000, s.marker)
		s.Mmap(pid, second+1, base, 0x1000, s.memory)
		s.Sample(pid, 3*second, base)
		if s.Data = append(s.Data, last...); s.dump != nil {
			write(t, s.dir, name, s.dump)
		}
		if got := kinds(t, File(write(t, s.dir, "perf.data", s.File()), Options{Dirs: []string{s.dir}})); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestReportGivesPlaceCauseAndCure(t *testing.T) {
	var out strings.Builder
	dir := t.TempDir()
	File(write(t, dir, "jit-1.dump", patched(dump(), 4, 2)), Options{})[0].Print(&out)
	File(write(t, dir, "perf-1.map", []byte("1000 10 \x1b[2J\n\n1008 10 two\n1010 10 three\n")), Options{})[0].Print(&out)
	testenv.Contains(t, out.String(), "error at offset 4: the header says version 2, and stock perf refuses", "cure: write version 1",
		`error on line 3 (and 1 more): "two" overlaps "\x1b[2J" on line 1`)
}

func TestProgressRises(t *testing.T) {
	var seen []float64
	path := write(t, t.TempDir(), "jit-1.dump", dump(slices.Repeat([]jitdump.Record{load(0)}, 10_000)...))
	File(path, Options{Progress: func(done float64) { seen = append(seen, done) }})
	if len(seen) < 2 || !slices.IsSorted(seen) || slices.Max(seen) > 1 {
		t.Errorf("got %v", seen)
	}
}

func TestCorpus(t *testing.T) {
	for name, want := range map[string]string{
		"dotnet.dump": "", "php.dump": "", "wasmtime.dump": "", "dotnet-torn.dump": "torn!",
		"jitlink.dump": "misplaced-lines! shifted-lines! unwind-order no-closing-entry",
		"julia.dump":   "shifted-lines! no-closing-entry relative-path",
		"nodejs.dump":  "shifted-lines! bytecode-lines! no-closing-entry colon-in-path",
		"dotnet.map":   "overlap!", "odd-lines.map": "malformed!",

		"perfdata/sleep.data": "", "perfdata/sleep.compressed2.data": "", "perfdata/sleep.compressed.pipe.data": "",
		"perfdata/sleep.compressed2.pipe.data": "", "perfdata/fibo.compressed2.pipe.data": "",
	} {
		got := kinds(t, File(testenv.Corpus(t, name), Options{}))
		if got = strings.TrimSpace(strings.TrimSuffix(got, "file-name")); got != want {
			t.Errorf("%s: got %q, want %q", name, got, want)
		}
	}
}

func TestList(t *testing.T) {
	recording := perftest.New()
	recording.Fork(2, 1, 5)
	recording.Exec(2, 6)
	recording.Mmap(2, 7, base, 16, "/a\nb")
	recording.Sample(2, 8, base)
	recording.Round()
	named := load(0, func(l *jitdump.Load) { l.Name = "</b>\x1b\n" })
	for name, c := range map[string]struct {
		data    []byte
		types   string
		json    string
		damaged bool
	}{
		"a.dump": {dump(lines(0, "/a", 4), &jitdump.Unwind{}, named, &jitdump.Move{}, &jitdump.Unknown{ID: 9}, &jitdump.Close{}),
			"header debug unwind load move unknown close", `"address":"0x7f0000000000","size":16,"index":0,"name":"</b>\u001b\n"`, false},
		"torn.dump": {dump(load(0), load(1))[:130], "header load", `"name":"f0"`, true},
		"a.map":     {[]byte("1000 10 one\r\nx\n1010 10 two"), "entry malformed entry", `"line":3,"address":"0x1010","size":16,"name":"two"`, true},
		"a.data":    {recording.File(), "fork exec mmap sample other", `"timestamp":8,"pid":2,"address":"0x7f0000000000"`, false},
		"a.side":    {sidefile.Unload{Index: 3, Time: 4}.Append(sidefile.Header{}.Append(nil)), "unload", `"timestamp":4,"index":3`, false},
	} {
		path := write(t, t.TempDir(), name, c.data)
		var table, lines strings.Builder
		if err1, err2 := List(&table, path, false), List(&lines, path, true); (err1 != nil) != c.damaged || (err2 != nil) != c.damaged {
			t.Errorf("%s: %v, %v", name, err1, err2)
		}
		var types []string
		for line := range strings.Lines(lines.String()) {
			var p place
			testenv.Check(t, json.Unmarshal([]byte(line), &p))
			types = append(types, p.Type)
		}
		if !slices.Equal(types, strings.Fields(c.types)) || strings.Contains(table.String(), "\x1b") {
			t.Errorf("%s: got %q and the table\n%s", name, types, &table)
		}
		testenv.Contains(t, lines.String(), c.json)
		testenv.Contains(t, table.String(), types...)
	}
}

func FuzzFile(f *testing.F) {
	recording := perftest.New()
	recording.Exec(pid, 1)
	recording.Fork(pid+1, pid, 2)
	recording.Mmap(pid, 3, base, 16, "//anon")
	recording.Sample(pid, 4, base)
	f.Add(recording.File())
	f.Add(dump(lines(0, "/a", 4), &jitdump.Unwind{}, load(0), &jitdump.Move{}))
	f.Add([]byte("1000 10 one\r\n"))
	dir := f.TempDir()
	f.Fuzz(func(t *testing.T, data []byte) {
		path := write(t, dir, "file", data)
		for _, finding := range File(path, Options{})[0].Findings {
			if finding.Cause == "" || finding.Count == 0 {
				t.Errorf("an empty finding: %+v", finding)
			}
		}
		_ = List(new(bytes.Buffer), path, true)
	})
}
