package inject

import (
	"bytes"
	"context"
	"debug/elf"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/perfspewd/perfspewd/internal/addrspace"
	"github.com/perfspewd/perfspewd/internal/dumpfile"
	"github.com/perfspewd/perfspewd/internal/dumpfile/sidefile"
	"github.com/perfspewd/perfspewd/internal/perfdata"
	"github.com/perfspewd/perfspewd/internal/perfdata/perftest"
	"github.com/perfspewd/perfspewd/internal/testenv"
	"github.com/perfspewd/perfspewd/jitdump"
)

const (
	loaded, sampled   = 2 * second, 3 * second
	dumpName, mapName = "jit-5000000.dump", "perf-5000000.map"
)

// simple has one function, f, and a sample in it.
func simple(t *testing.T) *scene {
	s := started(t)
	s.load(pid, loaded, base, 16, "f")
	s.Sample(pid, sampled, base+4)
	return s
}

func TestManyFunctionsFewSampled(t *testing.T) {
	s := started(t)
	for i := range uint64(175_000) {
		s.load(pid, loaded+i, base+16*i, 8, fmt.Sprint("f", i))
	}
	s.Sample(pid, sampled, base, base+16*90_000+1)
	s.Sample(pid, sampled, base+16*174_999+7)
	result := s.run()
	s.want(result, []string{"f0", "f174999", "f90000"})
	if files, _ := os.ReadDir(s.path("ours.data.jit")); len(files) != 1 || result.Loads != 175_000 || len(s.mappings()) != 5 {
		t.Errorf("%d files and %d mappings for %d functions", len(files), len(s.mappings()), result.Loads)
	}
}

func TestWhatSamplesReach(t *testing.T) {
	s := started(t)
	for i, name := range []string{"ip", "caller", "from", "to", "register", "stack", "ends in a call", "gap", "beyond the stack"} {
		s.load(pid, loaded, base+0x100*uint64(i), 16, name)
	}
	attr := &s.Events[0].Attr
	attr.Sample_type |= unix.PERF_SAMPLE_BRANCH_STACK | unix.PERF_SAMPLE_REGS_USER | unix.PERF_SAMPLE_STACK_USER
	attr.Sample_regs_user = 1
	s.Add(unix.PERF_RECORD_SAMPLE, unix.PERF_RECORD_MISC_USER, perftest.Words(base, pid, sampled, 1,
		1, base+0x101, 1, base+0x200, base+0x300, 0, 2, base+0x401, 24, base+0x501, base+0x610, base+0x801, 16))
	s.want(s.run(), []string{"caller", "ends in a call", "from", "ip", "register", "stack", "to"})
}

func TestHardwareTraceReachesEverything(t *testing.T) {
	s := simple(t)
	s.Add(70, 0, perftest.Words(1))
	s.load(pid, loaded, base+16, 16, "unsampled")
	s.write(mapName, "7f0000000800 10 mapped\n")
	s.Mmap(pid, sampled+1, base, 0x1000, "//anon")
	s.want(s.run(), []string{"f", "mapped", "unsampled"})
	if slices.Contains(s.mappings(), "//anon") {
		t.Error("a mapping that erases the functions was kept")
	}
}

func TestLibraryOverDeadCode(t *testing.T) {
	s := started(t)
	s.load(pid, loaded, base, 16, "dead")
	s.Mmap(pid, loaded+1, base, 0x1000, "/lib/plugin.so")
	s.Sample(pid, sampled, base)
	if result := s.run(); result.Functions != 0 || result.JITSamples != 0 {
		t.Errorf("got %+v", result)
	}
}

func TestDamagedDumps(t *testing.T) {
	t.Run("torn, and the map has the rest", func(t *testing.T) {
		s := simple(t)
		s.load(pid, loaded, base+16, 16, "lost")
		s.dumps[pid] = s.dumps[pid][:len(s.dumps[pid])-3]
		s.write(mapName, "7f0000000000 10 f in the map\n7f0000000010 10 lost in the map\n")
		s.Sample(pid, sampled, base+16)
		s.want(s.run(), []string{"f", "lost in the map"}, "torn-dump")
	})
	t.Run("others are missing or empty", func(t *testing.T) {
		s := simple(t)
		s.Mmap(pid+1, second, 0x1000, 0x1000, s.dumpPath(pid+1))
		s.Mmap(pid+2, second, 0x1000, 0x1000, s.dumpPath(pid+2))
		s.write("jit-5000002.dump", "")
		s.want(s.run(), []string{"f"}, "missing-dump", "unreadable-dump")
	})
	t.Run("version 2", func(t *testing.T) {
		s := simple(t)
		s.header.Version = 2
		s.want(s.run(), []string{"f"})
	})
}

func TestClocks(t *testing.T) {
	stamped := func(t *testing.T, first, later uint64) *scene {
		s := started(t)
		s.load(pid, first, base, 16, "f")
		s.load(pid, later, base, 16, "g")
		s.Sample(pid, loaded+1, base)
		s.Sample(pid, sampled+1, base)
		return s
	}
	both := []string{"f", "g"}
	t.Run("nanoseconds flagged as cycles", func(t *testing.T) {
		s := stamped(t, loaded, sampled)
		s.header.Flags = jitdump.FlagArchTimestamp
		s.Add(79, 0, perftest.Words(2, 1, 100*second))
		result := s.run()
		s.want(result, both, "cycle-flag")
		testenv.Contains(t, result.Warnings()[0], "claims CPU timestamps, but the records hold nanoseconds")
	})
	t.Run("cycles", func(t *testing.T) {
		s := stamped(t, 4*loaded, 4*sampled)
		s.header.Flags = jitdump.FlagArchTimestamp
		s.Events[0].Attr.Bits &^= unix.PerfBitUseClockID
		s.Add(79, 0, perftest.Words(2, 1, 0))
		s.want(s.run(), both)
	})
	t.Run("time of day", func(t *testing.T) {
		const day = 1_800_000_000 * second
		s := stamped(t, day+loaded, day+sampled)
		s.header.Timestamp = day + second + 1
		s.want(s.run(), both, "foreign-clock")
	})
	t.Run("none", func(t *testing.T) {
		s := stamped(t, 0, 0)
		s.want(s.run(), []string{"g"})
	})
	t.Run("loads after the recording's end", func(t *testing.T) {
		s := stamped(t, 50*second, 60*second)
		s.header.Timestamp = second
		s.want(s.run(), nil)
	})
	t.Run("a map needs no -k mono", func(t *testing.T) {
		s := newScene(t, t.TempDir())
		s.Events[0].Attr.Bits &^= unix.PerfBitUseClockID
		s.Mmap(pid, second, base, 0x1000, "/memfd:doublemapper (deleted)")
		s.Sample(pid, sampled, base)
		s.write(mapName, "7f0000000000 10 f\n")
		s.want(s.run(), []string{"f"})
	})
}

func TestMapsAsPeopleWriteThem(t *testing.T) {
	for _, content := range []string{
		"7f0000000000 1a f\n7f0000000020 10 g h\n",
		"7f0000000000 1a f\r\n7f0000000020 10 g h\r\n",
		"7f0000000000 1a f\n7f0000000020 10 g h",
		"\n7f0000000000 1a f\n\n  \n7f0000000020 10 g h\n\n",
		"7f0000000000\t1a\tf\n7f0000000020\t10\tg h\n",
		"0X00007F0000000000 0x1A f\n7F0000000020 10  g h\n",
		"7f0000000000 100 overwritten\n7f0000000000 1a f\n7f0000000020 10 g h\n",
	} {
		s := started(t)
		s.dumps[pid] = nil
		s.write(mapName, content)
		s.Sample(pid, sampled, base+0x19, base+0x20)
		s.want(s.run(), []string{"f", "g h"})
	}
}

// inYear sets the time of day at which the recording's clock started.
func (s *scene) inYear(year int) {
	s.Features[29] = perftest.Words(1|unix.CLOCK_MONOTONIC<<32, uint64(time.Date(year, 1, 1, 0, 0, 0, 0, time.UTC).UnixNano()), 0)
}

func TestFilesOfAnEarlierProcessNameNothing(t *testing.T) {
	for year, want := range map[int][]string{2000: {"dumped", "mapped"}, 2200: nil} {
		s := newScene(t, t.TempDir())
		s.inYear(year)
		s.Fork(pid, 1, second)
		s.Mmap(pid, second+1, base, 0x1000, "//anon")
		s.load(pid, loaded, base, 16, "dumped")
		s.write(mapName, "7f0000000010 10 mapped\n")
		s.Sample(pid, sampled, base, base+16)
		s.want(s.run(), want)
		if hidden := slices.Contains(s.mappings(), addrspace.UnnamedPath); hidden != (want == nil) {
			t.Errorf("in %d, the map is hidden from perf: %v", year, hidden)
		}
	}
}

func TestUnloadsAndLosses(t *testing.T) {
	s := simple(t)
	s.Sample(pid, sampled+2, base+4)
	side := sidefile.Lost{Count: 3}.Append(sidefile.Unload{Time: sampled + 1}.Append(sidefile.Header{PID: pid}.Append(nil)))
	s.write("jit-5000000.side", string(side))
	result := s.run()
	s.want(result, []string{"f"}, "lost-functions")
	if result.NamedSamples != 1 || result.JITSamples != 2 || result.Lost != 3 || !slices.Contains(s.mappings(), addrspace.UnnamedPath) {
		t.Errorf("got %+v and %q", result, s.mappings())
	}
}

func TestFindingDumps(t *testing.T) {
	dump := func(pid uint32, time uint64, name string, entries ...jitdump.DebugEntry) string {
		data := (&jitdump.DebugInfo{Addr: base, Entries: entries}).Append(jitdump.Header{Machine: elf.EM_AARCH64, PID: pid}.Append(nil))
		return string((&jitdump.Load{Timestamp: time, PID: pid, Addr: base, Name: name, Code: make([]byte, 16)}).Append(data))
	}
	t.Run("never mapped", func(t *testing.T) {
		s := newScene(t, t.TempDir())
		s.Exec(pid, second)
		s.Sample(pid, sampled, base)
		s.write("uid-1/pid-2/"+dumpName, dump(pid, loaded, "f"))
		result := s.run()
		s.want(result, []string{"f"})
		object, err := elf.Open(result.Processes[0].Objects[0])
		testenv.Check(t, err)
		defer object.Close()
		if object.Machine != elf.EM_AARCH64 {
			t.Errorf("the object is for %v", object.Machine)
		}
	})
	t.Run("two containers, each with pid 1", func(t *testing.T) {
		s := newScene(t, t.TempDir())
		for i, name := range []string{"a", "b"} {
			s.Mmap(pid+uint32(i), second, 0x1000, 0x1000, "/gone/"+name+"/jit-1.dump")
			s.Sample(pid+uint32(i), sampled, base)
			s.write(name+"/jit-1.dump", dump(1, loaded, name))
		}
		s.want(s.run(), []string{"a", "b"})
	})
	t.Run("one container's dump is gone", func(t *testing.T) {
		s := newScene(t, t.TempDir())
		for i, name := range []string{"a", "b"} {
			s.Mmap(pid+uint32(i), second, 0x1000, 0x1000, "/gone/"+name+"/jit-1.dump")
			s.Sample(pid+uint32(i), sampled, base)
		}
		s.write("b/jit-1.dump", dump(1, loaded, "b"))
		s.want(s.run(), []string{"b"}, "missing-dump")
	})
	t.Run("one function by two routes", func(t *testing.T) {
		s := simple(t)
		s.Sample(pid, loaded+1, base)
		s.write("attached/"+dumpName, dump(pid, loaded+2, "f with lines", jitdump.DebugEntry{Addr: base, Line: 1, File: "/f.c"}))
		s.want(s.run(), []string{"f with lines"})
	})
}

func TestBundleThatTravels(t *testing.T) {
	s := started(t)
	s.dumps[pid] = (&jitdump.DebugInfo{Addr: base, Entries: []jitdump.DebugEntry{{Addr: base, Line: 1, File: "/src/f.c"}}}).Append(nil)
	s.load(pid, loaded, base, 16, "line\nbreak")
	s.Sample(pid, sampled, base)
	opts := s.save()
	opts.ObjectDir, opts.ObjectPrefix = s.path("bundle/jit"), "jit"
	opts.SourcePath = func(file string) string { return "saved" + file }
	result, err := run(opts)
	testenv.Check(t, err)
	s.want(result, []string{"line break"})
	object, err := os.ReadFile(s.path("bundle/" + s.mappings()[2]))
	testenv.Check(t, err)
	testenv.Contains(t, string(object), "saved/src/f.c")
}

func (s *scene) files() (names []string) {
	testenv.Check(s.t, filepath.WalkDir(s.dir, func(path string, _ os.DirEntry, err error) error {
		content, _ := os.ReadFile(path)
		names = append(names, path+" "+string(content))
		return err
	}))
	return names
}

func TestFailureLeavesEverythingAsItWas(t *testing.T) {
	for want, change := range map[string]func(*scene, *options){
		"would replace an input":  func(s *scene, o *options) { o.Output = s.dir + "/./perf.data" },
		dumpName + ": the output": func(s *scene, o *options) { o.Output = s.path(dumpName) },
		"regular file":            func(s *scene, o *options) { o.Output = s.dir },
		"no such file":            func(s *scene, o *options) { o.Input = s.path("absent") },
		"not a perf.data":         func(s *scene, o *options) { o.Input = s.path(dumpName) },
		"to a pipe":               func(_ *scene, o *options) { o.Stdout = new(bytes.Buffer) },
		"-k mono": func(s *scene, _ *options) {
			s.Events[0].Attr.Clockid = unix.CLOCK_MONOTONIC_RAW
			s.save()
		},
		"damaged": func(s *scene, _ *options) {
			s.Add(unix.PERF_RECORD_SAMPLE, 0)
			s.save()
		},
		"canceled": func(s *scene, o *options) {
			ctx, cancel := context.WithCancel(t.Context())
			o.Context, o.Progress = ctx, func(float64) {
				if _, err := os.Stat(s.path("ours.data.jit")); err == nil {
					cancel()
				}
			}
			t.Cleanup(cancel)
		},
	} {
		s := simple(t)
		s.write("ours.data", "an older output")
		opts := s.save()
		change(s, &opts)
		before := s.files()
		if _, err := run(opts); err == nil || !strings.Contains(err.Error(), want) || !slices.Equal(s.files(), before) {
			t.Errorf("got %v, want %q and no change in %q", err, want, s.files())
		}
	}
}

func TestRunningAgain(t *testing.T) {
	s := simple(t)
	old := s.run().Processes[0].Objects[0]
	before := s.files()
	if s.run(); !slices.Equal(s.files(), before) {
		t.Error("the same inputs gave another output")
	}
	s.load(pid, loaded+1, base, 16, "renamed")
	s.want(s.run(), []string{"renamed"})
	if _, err := os.Stat(old); err != nil {
		t.Errorf("a copy of the first output has lost its object: %v", err)
	}
}

func TestPartsAddUp(t *testing.T) {
	s := simple(t)
	s.load(pid, loaded, base+16, 16, "last")
	const samples = 3 * perfdata.PartSize / 8000
	for range samples {
		s.Sample(pid, sampled, base, make([]uint64, 1000)...)
	}
	s.Sample(pid, sampled, base+16)
	result := s.run()
	if s.want(result, []string{"f", "last"}); result.NamedSamples != samples+2 || result.Samples != samples+2 {
		t.Errorf("got %+v, want %d samples", result, samples+2)
	}
}

// More functions are hot than the caches of the resolvers start with.
func TestManyFunctionsAllSampled(t *testing.T) {
	const functions, rounds = 10_000, 3
	s := started(t)
	for i := range uint64(functions) {
		s.load(pid, loaded, base+24*i, 24, "f")
	}
	for i := range uint64(functions * rounds) {
		s.Sample(pid, sampled+i, base+24*(i%functions)+i%24)
	}
	if result := s.run(); result.Functions != functions || result.NamedSamples != functions*rounds {
		t.Errorf("%d functions have %d samples", result.Functions, result.NamedSamples)
	}
}

// Samples that take turns between two loads of one address overfill any cache.
func TestFullCacheKeepsCounts(t *testing.T) {
	const samples = maxAnswers + 1000
	s := started(t)
	s.load(pid, loaded, base, 24, "new")
	s.load(pid, sampled+1, base, 24, "newer")
	for i := range uint64(samples) {
		s.Sample(pid, sampled+i%2*2, base+i%24)
	}
	result := s.run()
	if s.want(result, []string{"new", "newer"}); result.JITSamples != samples || result.NamedSamples != samples {
		t.Errorf("%d of %d samples are named, want %d", result.NamedSamples, result.JITSamples, samples)
	}
}

// Each function of each dump gets a sample as it is loaded, and real perf must name it.
func TestCorpus(t *testing.T) {
	for _, name := range []string{"dotnet", "dotnet-torn", "jitlink", "julia", "nodejs", "php", "wasmtime"} {
		path := testenv.Corpus(t, name+".dump")
		x, err := dumpfile.Open(path)
		testenv.Check(t, err)
		defer x.Close()
		b := newBench(t)
		s := newScene(t, b.dir)
		marker := s.dumpPath(x.Header.PID)
		testenv.Check(t, os.Symlink(path, marker))
		s.Mmap(pid, x.Loads[0].Time-1, 0x1000, 0x1000, marker)
		loads := slices.Clone(x.Loads)
		slices.SortStableFunc(loads, func(a, b dumpfile.Load) int { return int(int64(a.Time - b.Time)) })
		for _, l := range loads {
			s.Sample(pid, l.Time+1, l.Addr+uint64(l.Size)-1)
		}
		result := s.run()
		for i, stack := range b.script("ours.data", "-G --no-demangle") {
			if want, _ := x.Function(&loads[i]); stack[0].symbol != want.Name {
				t.Fatalf("%s: got %v, want %s", name, stack[0], want.Name)
			}
		}
		if result.NamedSamples != uint64(len(loads)) {
			t.Errorf("%s: %d of %d are named", name, result.NamedSamples, len(loads))
		}
		testenv.Contains(t, b.run("llvm-dwarfdump-16", "--verify", result.Processes[0].Objects[0]), "No errors")
	}
}
