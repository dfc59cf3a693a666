package profile

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	pprof "github.com/google/pprof/profile"

	"github.com/perfspewd/perfspewd/internal/testenv"
)

func written(t testing.TB, p *Profile) *bytes.Buffer {
	var file bytes.Buffer
	testenv.Check(t, p.WritePprof(&file))
	return &file
}

func TestPprofRoundTrip(t *testing.T) {
	want := example()
	got, err := ReadPprof(written(t, want))
	testenv.Check(t, err)
	if diff := cmp.Diff(want, got, cmpopts.IgnoreUnexported(Profile{})); diff != "" {
		t.Error(diff)
	}
}

func TestPprofReadsOursAndWeReadItsMerge(t *testing.T) {
	theirs, err := pprof.Parse(written(t, example()))
	testenv.Check(t, err)
	last := theirs.Sample[3]
	line := last.Location[0].Line[0]
	got := fmt.Sprint(last.Value, last.Label, last.NumLabel, last.NumUnit["time"], " ", line.Function.Name, " ",
		line.Function.Filename, line.Line)
	want := "[4 40] map[kind:[program] process:[vm] thread:[worker] tier:[C2]] " +
		"map[pid:[7] run:[1] tid:[8] time:[370]] [milliseconds] f;g F.java4"
	if got != want {
		t.Errorf("pprof reads %s", got)
	}

	merged, err := pprof.Merge([]*pprof.Profile{theirs, theirs})
	testenv.Check(t, err)
	var file bytes.Buffer
	testenv.Check(t, merged.Write(&file))
	p, err := ReadPprof(&file)
	testenv.Check(t, err)
	lines := slices.Sorted(strings.Lines(folded(t, p)))
	want = "vm;[stack cut];main;[unnamed] 2\nvm;main;[libz.so] 4\nvm;main;f:g;f:g 6\nvm;main;run;f:g 8\n"
	if got := strings.Join(lines, ""); got != want {
		t.Error(got)
	}
	if !p.UserOnly || p.CutsUnknown || p.Runs() != 2 || len(p.Compilations) != 1 {
		t.Errorf("the merge is %+v", p)
	}
}

func TestNamesakesStayApart(t *testing.T) {
	p := &Profile{}
	addStack(p, Thread{}, 1, "JS:*run /app/a.js:1:1")
	addStack(p, Thread{}, 2, "JS:*run /app/b.js:1:1")
	theirs, err := pprof.Parse(written(t, p))
	testenv.Check(t, err)
	testenv.Check(t, theirs.Aggregate(true, true, true, false, false, false))
	a, b := theirs.Function[0], theirs.Function[1]
	got := strings.Join([]string{a.Name, a.Filename, b.Name, b.Filename, folded(t, p)}, ", ")
	if got != "run a.js:1, /app/a.js, run b.js:1, /app/b.js, process;run a.js:1 1\nprocess;run b.js:1 2\n" {
		t.Error(got)
	}
}

// A version 1 bundle's samples have no time, and do not say whether they are cut.
func TestSamplesWithoutOurLabels(t *testing.T) {
	theirs, err := pprof.Parse(written(t, example()))
	testenv.Check(t, err)
	theirs.Comments = nil
	for _, label := range []string{timeLabel, runLabel, kindLabel, stackLabel} {
		theirs.RemoveLabel(label)
		theirs.RemoveNumLabel(label)
	}
	theirs.Sample[1].Location = slices.Repeat(theirs.Sample[1].Location[:1], perfMaxStack)
	var file bytes.Buffer
	testenv.Check(t, theirs.Write(&file))
	p, err := ReadPprof(&file)
	testenv.Check(t, err)
	if sums := p.Sum(); !p.CutsUnknown || sums.All.Count != 10 || sums.Whole.Count != 8 ||
		sums.Functions[0].Name != "f;g" {
		t.Errorf("%+v", sums)
	}
}

// endless counts what is read of a file that has no end.
type endless struct {
	pattern string
	read    int
}

func (e *endless) Read(b []byte) (int, error) {
	for i := range b {
		b[i] = e.pattern[(e.read+i)%len(e.pattern)]
	}
	e.read += len(b)
	return len(b), nil
}

func TestOtherFilesAreRefusedAtOnce(t *testing.T) {
	var zeros bytes.Buffer
	zw := gzip.NewWriter(&zeros)
	_, err := zw.Write(make([]byte, 4<<20))
	testenv.Check(t, err)
	testenv.Check(t, zw.Close())
	for name, pattern := range map[string]string{
		"zeros": "\x00", "a gzip of zeros": zeros.String(), "perf.data": "PERFILE2h\x00\x00\x00", "text": "vm;main 1\n",
		"a huge entry":  "\x12\xff\xff\xff\xff\x7f",
		"deep inlining": string(message(nil).bytes(profileLocation, bytes.Repeat([]byte{0x22, 0}, maxInlined+1))),
	} {
		file := &endless{pattern: pattern}
		if _, err := ReadPprof(file); err == nil || file.read > 1<<20 {
			t.Errorf("%s: %v, after %d bytes", name, err, file.read)
		}
	}
	whole := written(t, example()).Bytes()
	if _, err := ReadPprof(bytes.NewReader(whole[:len(whole)-20])); err == nil {
		t.Error("a file that was cut short was read")
	}
}

func FuzzReadPprof(f *testing.F) {
	// Compressed, almost every mutation would only fail the checksum.
	plain, err := gzip.NewReader(written(f, example()))
	testenv.Check(f, err)
	seed, err := io.ReadAll(plain)
	testenv.Check(f, err)
	f.Add(seed)
	f.Fuzz(func(t *testing.T, data []byte) {
		p, err := ReadPprof(bytes.NewReader(data))
		if err != nil {
			return
		}
		NewJudge(p).Lines(p.Samples, nil)
		folded(t, p)
		again, err := ReadPprof(written(t, p))
		if testenv.Check(t, err); again.Sum().All != p.Sum().All {
			t.Error("samples were lost")
		}
	})
}
