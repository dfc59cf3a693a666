package perfdata

import (
	"bytes"
	"io"
	"math"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"testing/iotest"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sys/unix"
	"pgregory.net/rapid"

	"github.com/perfspewd/perfspewd/internal/perfdata/perftest"
	"github.com/perfspewd/perfspewd/internal/testenv"
)

func stream(t testing.TB, r io.Reader) *File {
	t.Helper()
	f, err := OpenStream(r)
	testenv.Check(t, err)
	return f
}

func compact(t *testing.T, r *perftest.Recording, budget int, u Unwinder) (*File, Compacted) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "out")
	counts, err := Compact(stream(t, bytes.NewReader(r.Pipe())), path, budget, u)
	testenv.Check(t, err)
	f := open(t, readFile(t, path))
	if f.Pipe || f.Unfinished {
		t.Error("the output is no finished file")
	}
	return f, counts
}

func allSamples(t testing.TB, f *File) (all []Sample) {
	for _, r := range scanAll(t, f).records {
		if r.Type() == TypeSample {
			var s Sample
			testenv.Check(t, f.Sample(r, &s))
			all = append(all, s)
		}
	}
	return all
}

func TestStreamsGiveTheSameRecords(t *testing.T) {
	r := samples(2500)
	for _, data := range [][]byte{r.Pipe(), compress(t, r, typeCompressed).Pipe()} {
		if got := scanAll(t, stream(t, iotest.HalfReader(bytes.NewReader(data)))); !bytes.Equal(got.kernel(), r.Data) {
			t.Error("the records differ")
		}
	}
	if _, err := OpenStream(bytes.NewReader(r.File())); err == nil {
		t.Error("a file is taken for a stream")
	}
}

// The model is perf's: it empties one CPU's buffer after the other, while time goes on.
func TestOrdered(t *testing.T) {
	testenv.Property(t, func(rt *rapid.T) {
		r := perftest.New()
		var buffers [3][]uint64
		var now uint64
		for _, drained := range slices.Repeat([]int{0, 1, 2}, rapid.IntRange(1, 8).Draw(rt, "rounds")) {
			for _, cpu := range rapid.SliceOfN(rapid.IntRange(0, 2), 0, 6).Draw(rt, "cpus") {
				now++
				buffers[cpu] = append(buffers[cpu], now)
			}
			for _, time := range buffers[drained] {
				r.Sample(7, time, time)
			}
			if buffers[drained] = nil; drained == 2 {
				r.Round()
			}
		}
		f := stream(t, bytes.NewReader(r.Pipe()))
		var times []uint64
		testenv.Check(t, f.Ordered(func(record Record, time uint64) error {
			if record.Type() == TypeSample && f.Time(record) == time {
				times = append(times, time)
			}
			return nil
		}))
		if want := int(now) - len(buffers[0]) - len(buffers[1]); len(times) != want || !slices.IsSorted(times) {
			rt.Fatalf("got %v, want %d in order", times, want)
		}
	})
}

// stackWords takes a stack copy for a chain.
type stackWords struct{ observed []Type }

func (u *stackWords) Observe(r Record, _ uint64) error {
	u.observed = append(u.observed, r.Type())
	return nil
}

func (u *stackWords) Chain(s *Sample, dst []uint64) []uint64 {
	return KernelChains{}.Chain(&Sample{Callchain: s.Stack}, dst)
}

func TestCompactReplacesTheStackCopy(t *testing.T) {
	const secret = 0x5ec7e75ec7e75ec7
	event := perftest.NewEvent(unix.PERF_SAMPLE_IP | unix.PERF_SAMPLE_TID | unix.PERF_SAMPLE_TIME |
		unix.PERF_SAMPLE_RAW |
		unix.PERF_SAMPLE_REGS_USER | unix.PERF_SAMPLE_STACK_USER | unix.PERF_SAMPLE_DATA_SRC)
	event.Attr.Sample_regs_user = 1
	r := perftest.New()
	r.Events[0], r.Features[featureCmdline] = event, []byte("\x01\x00\x00\x00\x0c\x00\x00\x00--token=abc\x00")
	r.Features[featureArch] = []byte("\x08\x00\x00\x00aarch64\x00")
	r.Add(9, 2, words(0xaa, 8<<32|7, 30), words(4|0x77<<32), words(2, secret), words(24, 0xe1, 0xe2, secret, 16),
		words(0x99))
	r.Mmap(7, 20, 0x1000, 0x1000, "//anon")
	r.Exec(7, 10)

	var u stackWords
	f, counts := compact(t, r, 10, &u)
	got := scanAll(t, f).records[2][recordHeaderSize:]
	if want := words(0xaa, 8<<32|7, 30, 1000, 2, 0xe1, 0xe2, 4|0x77<<32, 0x99); !bytes.Equal(got, want) {
		t.Errorf("the sample is %x, want %x", got, want)
	}
	if !slices.Equal(u.observed, []Type{TypeComm, TypeMmap2}) || counts != (Compacted{1, 1}) {
		t.Errorf("observed %v, counted %v", u.observed, counts)
	}
	if f.UserStacks() || f.Command() != nil || f.Arch() != "aarch64" ||
		!bytes.Equal(allSamples(t, f)[0].Callchain, words(0xe1, 0xe2)) {
		t.Errorf("stacks: %v, command: %q, arch: %q", f.UserStacks(), f.Command(), f.Arch())
	}
}

// So many come from `perf record -p` on 200 threads and 64 CPUs.
func TestCompactKeepsMoreIDsThanARecordHolds(t *testing.T) {
	r := samples(3)
	r.Events[0].IDs = make([]uint64, 12800)
	path := filepath.Join(t.TempDir(), "out")
	_, err := Compact(open(t, r.File()), path, 10, KernelChains{})
	testenv.Check(t, err)
	if f := open(t, readFile(t, path)); len(f.Events[0].ids) != 8*12800 || len(allSamples(t, f)) != 3 {
		t.Errorf("%d bytes of ids, and %d samples", len(f.Events[0].ids), len(allSamples(t, f)))
	}
}

func TestCompactCanBeReadWhileItRuns(t *testing.T) {
	r := samples(10)
	r.Round()
	r.Round()
	in, feed := io.Pipe()
	path, done := filepath.Join(t.TempDir(), "out"), make(chan error)
	go func() { _, _ = feed.Write(r.Pipe()) }()
	f := stream(t, in)
	go func() {
		_, err := Compact(f, path, 10, KernelChains{})
		done <- err
	}()
	testenv.Eventually(t, "the samples are in the file", func() bool {
		data, _ := os.ReadFile(path)
		f, err := Open(bytes.NewReader(data), int64(len(data)))
		return err == nil && f.Arch() == "aarch64" && len(allSamples(t, f)) == 10
	})
	feed.Close()
	testenv.Check(t, <-done)
}

func TestCompactJoinsDeferredChains(t *testing.T) {
	const kernel = 1<<64 + unix.PERF_CONTEXT_KERNEL
	r := perftest.New()
	for _, s := range []struct{ tid, time, cookie uint64 }{{7, 1, 5}, {8, 2, 6}, {7, 3, 5}} {
		r.Add(9, 1, words(0xff, s.tid<<32|7, s.time, 1000, 4, kernel, 0xff, contextDeferred, s.cookie))
	}
	r.Add(uint32(TypeDeferredCallchain), 2, words(5, 2, 0xa1, 0xa2), words(7<<32|7, 4))
	f, _ := compact(t, r, 10, KernelChains{})
	var got [][]byte
	for _, s := range allSamples(t, f) {
		got = append(got, s.Callchain)
	}
	whole := words(kernel, 0xff, contextUser, 0xa1, 0xa2)
	if diff := cmp.Diff([][]byte{whole, whole, words(kernel, 0xff)}, got); diff != "" {
		t.Error(diff)
	}
}

type countedChains struct {
	KernelChains
	calls int
}

func (c *countedChains) Chain(s *Sample, dst []uint64) []uint64 {
	c.calls++
	return c.KernelChains.Chain(s, dst)
}

// Four threads take turns, so that keeping every n-th sample would keep only some.
func TestThinning(t *testing.T) {
	const budget = 4000
	for _, taken := range []uint64{budget, budget + 400, 16 * budget} {
		r := perftest.New()
		for i := range taken {
			if r.Sample(uint32(i%4), 1+i, 0x1000); i%1000 == 0 {
				r.Round()
			}
		}
		var u countedChains
		f, counts := compact(t, r, budget, &u)
		kept := allSamples(t, f)
		if counts != (Compacted{int64(taken), int64(len(kept))}) || math.Abs(float64(len(kept)-budget)) > 2 ||
			u.calls > 4*budget {
			t.Errorf("of %d: %+v, %d in the file, %d unwound", taken, counts, len(kept), u.calls)
		}
		var byThread, byQuarter [4]float64
		for _, s := range kept {
			if s.Period != 1000*taken/budget {
				t.Fatalf("of %d, one has the period %d", taken, s.Period)
			}
			byThread[s.PID]++
			byQuarter[(s.Time-1)*4/taken]++
		}
		for i := range 4 {
			if math.Abs(byThread[i]-budget/4) > 100 || math.Abs(byQuarter[i]-budget/4) > 3 {
				t.Fatalf("of %d: by thread %v, by quarter %v", taken, byThread, byQuarter)
			}
		}
	}
}

func TestEventNames(t *testing.T) {
	for name, want := range map[string]string{
		"cycles:Pu": "cycles", "cpu_atom/cycles/P": "cycles", "cpu_core/cycles:P/": "cycles",
		"armv8_cortex_a53/cycles/u": "cycles",
		"cpu-clock/period=1000/u":   "cpu-clock", "sched:sched_switch": "sched:sched_switch",
		"cpu/event=0x3c/": "cpu/event=0x3c/",
	} {
		if got := plainName(name); got != want {
			t.Errorf("%s is named %s, want %s", name, got, want)
		}
	}
}

func FuzzCompact(f *testing.F) {
	r := samples(5)
	r.Add(9, 1, words(0xff, 7, 30, 1000, 2, contextDeferred, 5))
	r.Add(uint32(TypeDeferredCallchain), 2, words(5, 1, 0xa1), words(7, 40))
	f.Add(r.Pipe())
	f.Add(compress(f, r, typeCompressed).Pipe())
	f.Fuzz(func(t *testing.T, data []byte) {
		in, err := OpenStream(bytes.NewReader(data))
		path := filepath.Join(t.TempDir(), "out")
		if err != nil {
			return
		}
		if counts, err := Compact(in, path, 3, KernelChains{}); err == nil {
			if got := len(allSamples(t, open(t, readFile(t, path)))); got != int(counts.Kept) {
				t.Errorf("%d samples of %+v", got, counts)
			}
		}
	})
}

func readFile(t testing.TB, path string) []byte {
	data, err := os.ReadFile(path)
	testenv.Check(t, err)
	return data
}
