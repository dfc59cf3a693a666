package perfdata

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/klauspost/compress/zstd"
	"golang.org/x/sys/unix"

	"github.com/perfspewd/perfspewd/internal/perfdata/perftest"
	"github.com/perfspewd/perfspewd/internal/testenv"
)

var words = perftest.Words

func open(t testing.TB, data []byte) *File {
	t.Helper()
	file := create(t)
	_, err := file.Write(data)
	testenv.Check(t, err)
	f, err := Open(file, int64(len(data)))
	testenv.Check(t, err)
	return f
}

func create(t testing.TB) *os.File {
	file, err := os.Create(filepath.Join(t.TempDir(), "perf.data"))
	testenv.Check(t, err)
	t.Cleanup(func() { file.Close() })
	return file
}

type scan struct {
	records []Record
	offsets []int64
	end     int64
	torn    bool
}

func scanAll(t testing.TB, f *File) (all scan) {
	t.Helper()
	testenv.Check(t, f.Scan(func(s *Scanner) error {
		for r := s.Next(); r != nil; r = s.Next() {
			all.records, all.offsets = append(all.records, bytes.Clone(r)), append(all.offsets, s.Offset())
		}
		all.end, all.torn = s.Offset(), s.Torn()
		return nil
	}))
	return all
}

// kernel returns the bytes of the records that are not headers.
func (s scan) kernel() (data []byte) {
	for _, r := range s.records {
		if r.Type() != typeHeaderAttr && r.Type() != typeHeaderFeature {
			data = append(data, r...)
		}
	}
	return data
}

func rewrite(t testing.TB, f *File, edits ...Edit) []byte {
	t.Helper()
	out := create(t)
	testenv.Check(t, f.Rewrite(out, edits, scanAll(t, f).end))
	data, err := os.ReadFile(out.Name())
	testenv.Check(t, err)
	return data
}

func samples(n int) *perftest.Recording {
	r := perftest.New()
	r.Features[featureArch] = []byte("\x08\x00\x00\x00aarch64\x00")
	r.Exec(7, 1)
	r.Mmap(7, 2, 0x1000, 0x1000, "//anon")
	for i := range uint64(n) {
		if r.Sample(7, 10+i, 0x1000+i*i, make([]uint64, i%40)...); i%1000 == 999 {
			r.Round()
		}
	}
	return r
}

// compress does as perf does: one stream that never ends, flushed at each
// round, and cut into records with no regard for those within.
func compress(t testing.TB, r *perftest.Recording, kind Type) *perftest.Recording {
	out := perftest.New()
	out.Features[featureCompressed] = make([]byte, 24)
	var stream bytes.Buffer
	w, err := zstd.NewWriter(&stream, zstd.WithEncoderConcurrency(1))
	testenv.Check(t, err)
	flush := func() {
		testenv.Check(t, w.Flush())
		for stream.Len() > 0 {
			if piece := stream.Next(777); kind == typeCompressed {
				out.Add(uint32(kind), 0, piece)
			} else {
				out.Add(uint32(kind), 0, words(uint64(len(piece))), piece, make([]byte, -len(piece)&7))
			}
		}
	}
	for _, record := range scanAll(t, open(t, r.File())).records {
		if record.Type() == TypeFinishedRound {
			flush()
			out.Round()
		} else {
			_, err := w.Write(record)
			testenv.Check(t, err)
		}
	}
	flush()
	return out
}

func TestEveryContainerGivesTheSameRecords(t *testing.T) {
	r := samples(25_500) // more than one window
	for name, data := range map[string][]byte{
		"file":             r.File(),
		"pipe":             r.Pipe(),
		"pipe with stderr": append(r.Pipe(), "[ perf record: Woken up 1 times to write data ]\n"...),
		"compressed":       compress(t, r, typeCompressed).File(),
		"compressed2 pipe": compress(t, r, typeCompressed2).Pipe(),
	} {
		f := open(t, data)
		all := scanAll(t, f)
		if !bytes.Equal(all.kernel(), r.Data) || all.torn || f.Unfinished {
			t.Errorf("%s: read %d bytes of records, want %d; torn %v", name, len(all.kernel()), len(r.Data), all.torn)
		}

		// Replace the last record but one.
		n := len(all.records) - 2
		added := f.AppendMapping(nil, Mapping{PID: 7, Start: 1, Size: 2, Path: "/a.so"}, 99)
		copied := open(t, rewrite(t, f, Edit{all.offsets[n], added, int64(len(all.records[n]))}))
		all.records[n] = added
		if !bytes.Equal(scanAll(t, copied).kernel(), all.kernel()) || copied.Pipe != f.Pipe || copied.Arch() != f.Arch() {
			t.Errorf("%s: the copy differs", name)
		}
	}
}

func TestCopyWithoutEditsIsTheSameFile(t *testing.T) {
	r := samples(100)
	r.Add(200, 0, words(1, 2, 3)) // a record and a feature from the future
	r.Features[200] = []byte("new")
	for _, data := range [][]byte{r.File(), r.Pipe()} {
		if !bytes.Equal(rewrite(t, open(t, data)), data) {
			t.Error("the copy differs")
		}
	}
}

func TestCutAnywhere(t *testing.T) {
	r := samples(5)
	data := r.File()
	start := int(open(t, data).DataOffset())
	for size := range data {
		f, err := Open(bytes.NewReader(data[:size]), int64(size))
		if (err != nil) != (size < start) {
			t.Fatalf("cut to %d bytes, with records from %d: %v", size, start, err)
		}
		if err == nil && (!f.Unfinished || !bytes.HasPrefix(r.Data, scanAll(t, f).kernel())) {
			t.Fatalf("cut to %d bytes: not seen, or the records differ", size)
		}
	}
}

func TestFileThatShrinks(t *testing.T) {
	f := open(t, samples(1000).File())
	end := scanAll(t, f).end
	testenv.Check(t, f.r.(*os.File).Truncate(end/2))
	testenv.Contains(t, fmt.Sprint(f.Rewrite(create(t), nil, end)), "shrank")
}

func TestSplitFindsEveryRecordOnce(t *testing.T) {
	// The decoy is a hardware trace whose bytes look like records, and cover a cut.
	decoy := perftest.New()
	for range PartSize / 8000 {
		decoy.Sample(7, 1, 0, make([]uint64, 1000)...)
	}
	for wantParts, middle := range map[int][]byte{3: nil, 1: words(uint64(typeAuxtrace)|16<<48, uint64(len(decoy.Data)))} {
		r := perftest.New()
		r.Data = slices.Concat(decoy.Data, middle, decoy.Data, decoy.Data)
		f := open(t, r.File())
		parts, err := Split(f, func(s *Scanner) (offsets []int64, _ error) {
			for s.Next() != nil {
				offsets = append(offsets, s.Offset())
			}
			return offsets, nil
		})
		testenv.Check(t, err)
		if len(parts) != wantParts || !slices.Equal(slices.Concat(parts...), scanAll(t, f).offsets) {
			t.Errorf("%d parts, want %d with the records of one scan", len(parts), wantParts)
		}
	}
}

func TestSampleFields(t *testing.T) {
	const id = unix.PERF_SAMPLE_IDENTIFIER
	full := perftest.NewEvent(id|perftest.Fields|unix.PERF_SAMPLE_ADDR|unix.PERF_SAMPLE_CPU|unix.PERF_SAMPLE_READ|unix.PERF_SAMPLE_RAW|
		unix.PERF_SAMPLE_BRANCH_STACK|unix.PERF_SAMPLE_REGS_USER|unix.PERF_SAMPLE_STACK_USER|unix.PERF_SAMPLE_DATA_SRC, 20, 21)
	full.Attr.Read_format = unix.PERF_FORMAT_GROUP | unix.PERF_FORMAT_ID | formatLost | unix.PERF_FORMAT_TOTAL_TIME_RUNNING
	full.Attr.Branch_sample_type, full.Attr.Sample_regs_user = branchHardwareIndex|branchCounters, 0b1010
	r := &perftest.Recording{Events: []perftest.Event{perftest.NewEvent(id|unix.PERF_SAMPLE_TID|unix.PERF_SAMPLE_TIME, 10), full}}
	r.Add(9, 2, words(10, 7, 100))
	r.Add(9, 2, words(21, 0xaa, 8, 200, 0, 0, 1), // id to period
		words(2, 0, 1, 1, 1, 2, 2, 2), // two counters
		words(2, 0xb1, 0xb2),          // call chain
		words(12, 0),                  // 12 raw bytes
		words(1, 0, 0xc1, 0xc2, 0, 0), // one branch, with an index and a counter
		words(2, 0xd1, 0xd2),          // registers
		words(16, 0xe1, 0xe2, 8, 0))   // a stack that is half used
	r.Add(uint32(TypeDeferredCallchain), 2, words(5, 1, 0xf1), words(8, 300, 0, 20))
	r.Add(9, 2, words(21, 0xaa, 8, 200, 0, 0, 1, 1<<61))

	f := open(t, r.File())
	records := scanAll(t, f).records
	var got Sample
	sameEvent := cmp.Comparer(func(a, b *Event) bool { return a == b })
	for i, want := range []Sample{
		{Event: f.Events[0], PID: 7, Time: 100, Period: 1000},
		{Event: f.Events[1], PID: 8, Time: 200, IP: 0xaa, Period: 1, Callchain: words(0xb1, 0xb2),
			Branches: words(0xc1, 0xc2, 0), Registers: words(0xd1, 0xd2), Stack: words(0xe1)},
		{Event: f.Events[1], PID: 8, Time: 300, Callchain: words(0xf1)},
	} {
		testenv.Check(t, f.Sample(records[i], &got))
		if diff := cmp.Diff(want, got, sameEvent); diff != "" || f.Time(records[i]) != want.Time {
			t.Errorf("record %d, at time %d: %s", i, f.Time(records[i]), diff)
		}
	}
	if err := f.Sample(records[3], &got); !errors.Is(err, ErrMalformed) {
		t.Errorf("a sample with 2^61 counters: %v", err)
	}
}

func TestTraceIndexFollowsEdits(t *testing.T) {
	r := samples(1)
	at := len(r.Data)
	trace := bytes.Repeat([]byte{9}, 5*bufferSize)
	r.Add(uint32(typeAuxtrace), 0, words(uint64(len(trace)), 0, 0, 0, 0))
	r.Data = append(r.Data, trace...)
	r.Sample(7, 50, 0x1234)
	r.Features[featureAuxtrace] = words(1, uint64(open(t, r.File()).DataOffset())+uint64(at), 48)

	f := open(t, r.File())
	data := rewrite(t, f, Edit{Insert: f.AppendMapping(nil, Mapping{Path: "x"}, 1)})
	copied := open(t, data)
	if offset := le.Uint64(copied.features[featureAuxtrace][8:]); Record(data[offset:]).Type() != typeAuxtrace || !bytes.HasPrefix(data[offset+48:], trace) {
		t.Error("the index does not point at the trace")
	}
	if records := scanAll(t, copied).records; len(records) != 6 || copied.Time(records[5]) != 50 {
		t.Errorf("got %d records, want 6 and the sample last", len(records))
	}
}

func TestRefusals(t *testing.T) {
	threads, mixed := samples(1), samples(1)
	threads.Features[featureDirFormat] = words(1)
	mixed.Events = append(mixed.Events, perftest.NewEvent(unix.PERF_SAMPLE_IP))
	for want, data := range map[string][]byte{
		"not a perf.data": nil,
		"big-endian":      []byte(SwappedMagic),
		"--threads":       threads.File(),
		"no id":           mixed.File(),
		"no events":       slices.Concat([]byte(Magic), words(16)),
	} {
		if _, err := Open(bytes.NewReader(data), int64(len(data))); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestCorpus(t *testing.T) {
	for name, want := range map[string]int{
		"fibo.compressed2.pipe.data": 547, "sleep.compressed.pipe.data": 8, "sleep.compressed2.data": 7, "sleep.compressed2.pipe.data": 7, "sleep.data": 7,
	} {
		data, err := os.ReadFile(testenv.Corpus(t, "perfdata/"+name))
		testenv.Check(t, err)
		f := open(t, rewrite(t, open(t, data)))
		all, got := scanAll(t, f), 0
		for _, r := range all.records {
			if r.Type() == TypeSample {
				testenv.Check(t, f.Sample(r, new(Sample)))
				got++
			}
		}
		if got != want || all.torn || !slices.Contains(f.Command(), "record") {
			t.Errorf("%s: %d samples, want %d; torn %v; made by %q", name, got, want, all.torn, f.Command())
		}
	}
}

type discard struct{}

func (discard) Write(p []byte) (int, error)            { return len(p), nil }
func (discard) WriteAt(p []byte, _ int64) (int, error) { return len(p), nil }

func FuzzFile(f *testing.F) {
	r := samples(3)
	r.Fork(8, 7, 20)
	r.Add(uint32(TypeTimeConv), 0, words(1, 2, 3, 4, 5, 0x101))
	r.Add(uint32(typeAuxtrace), 0, words(8, 0, 0, 0, 0))
	r.Data = append(r.Data, words(0)...)
	r.Features[featureAuxtrace], r.Features[featureCmdline] = words(1, 300, 48), []byte("\x01\x00\x00\x00\x04\x00\x00\x00abc\x00")
	for _, seed := range []*perftest.Recording{r, compress(f, samples(3), typeCompressed), compress(f, samples(3), typeCompressed2)} {
		f.Add(seed.File())
		f.Add(seed.Pipe())
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		file, err := Open(bytes.NewReader(data), int64(len(data)))
		if err != nil {
			return
		}
		file.Command()
		file.Arch()
		file.BuildIDs()
		file.WallTime(0)
		var end int64
		err = file.Scan(func(s *Scanner) error {
			for r := s.Next(); r != nil; r = s.Next() {
				file.Time(r)
				_ = file.Sample(r, new(Sample))
				_, _ = r.Mapping()
				_, _ = r.Task()
				_, _ = r.Lost()
				if clock := r.CycleClock(); clock != nil {
					clock.Time(1)
				}
			}
			end = s.Offset()
			return nil
		})
		if err != nil {
			return
		}
		var w io.Writer = discard{}
		if err := file.Rewrite(w, []Edit{{Insert: file.AppendMapping(nil, Mapping{}, 1)}}, end); err != nil {
			t.Errorf("what can be scanned cannot be copied: %v", err)
		}
	})
}
