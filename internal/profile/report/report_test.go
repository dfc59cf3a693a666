package report

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"github.com/perfspewd/perfspewd/internal/profile"
	"github.com/perfspewd/perfspewd/internal/profile/bundle"
	"github.com/perfspewd/perfspewd/internal/testenv"
)

const hostile = "</script><b>"

func newBundle(t testing.TB) *bundle.Bundle {
	b := &bundle.Bundle{Dir: t.TempDir()}
	testenv.Check(t, os.Mkdir(b.Path(bundle.JITDir), 0o755))
	b.Command = []string{"vm", "<i>$(x)\x1b[2J"}
	return b
}

func newDraft(t testing.TB) *bundle.Draft {
	d, err := bundle.Begin(t.TempDir())
	testenv.Check(t, err)
	t.Cleanup(d.Close)
	return d
}

func addSample(p *profile.Profile, count int64, stack ...*profile.Location) {
	var ids []profile.LocationID
	for _, l := range stack {
		ids = append(ids, l.ID)
	}
	thread := p.AddThread(profile.Thread{Process: "vm", Name: "vm"})
	p.AddSample(profile.Sample{Stack: p.AddStack(ids...), Thread: thread, Count: count, Value: count * 1e6})
}

// small is main, which calls the hostile function (60%), sort (30%) and unnamed code.
func small(t *testing.T) *Report {
	b, p := newBundle(t), &profile.Profile{Event: "cpu-clock", Unit: profile.Nanoseconds}
	testenv.Check(t, os.WriteFile(b.Path("jit/a.ir"), []byte("one\r\n<u>two</u>\r\nthree"), 0o644))
	main := p.AddLocation("/bin/vm", 0, "main")
	hot := p.AddLocation("jit/1.so", 0, "Ion: "+hostile+" (a.js:1:1)")
	hot.Frames[0] = p.Frame(hot, hot.Symbol, "jit/a.ir", 2)
	addSample(p, 60, hot, main)
	addSample(p, 30, p.AddLocation("jit/1.so", 1, "Baseline: sort|\x1b[2J"), main)
	addSample(p, 10, p.AddLocation("//anon", 2, ""), main)
	return New(b, p)
}

func TestSummaries(t *testing.T) {
	r := small(t)
	var terminal, markdown strings.Builder
	testenv.Check(t, r.WriteText(&terminal))
	testenv.Check(t, r.WriteMarkdown(&markdown))
	for got, wants := range map[string][]string{
		terminal.String(): {" 60.0%   60.0%  </script><b>  a.ir:2  Ion\n",
			"100 samples (100ms of CPU): 100.0% have the program's own frames, 100.0% whole stacks, 90.0% named"},
		markdown.String(): {"| 60.0% | 60.0% | `</script><b>` | `a.ir:2` | Ion |", "`sort\\| [2J`",
			"`vm '<i>$(x) [2J'`", "Ion 60.0%, Baseline 30.0%"},
	} {
		for _, want := range wants {
			if !strings.Contains(got, want) || strings.Contains(got, "\x1b") {
				t.Errorf("want %q and no escapes in:\n%s", want, got)
			}
		}
	}
}

func TestLibrariesDoNotHideTheProgram(t *testing.T) {
	p := &profile.Profile{Event: "cpu-clock", Unit: profile.Nanoseconds}
	for i := range int64(300) {
		addSample(p, 1000-i, p.AddLocation("/lib/libphases.so", 0, fmt.Sprint("Phase", i)))
	}
	addSample(p, 600, p.AddLocation("jit/1.so", 0, "Stub: itable stub"))
	for i := range int64(20) {
		l := p.AddLocation("jit/1.so", 0, fmt.Sprintf("C2: App.m%d (App.java:1)", i))
		l.Frames[0] = p.Frame(l, l.Symbol, "App.java", 2)
		addSample(p, 500-i, l)
	}
	r := New(newBundle(t), p)
	var terminal strings.Builder
	testenv.Check(t, r.WriteText(&terminal))
	got := strings.Join(regexp.MustCompile(`Phase\d+|itable|App\.m\d+`).FindAllString(terminal.String(), -1), " ")
	const phases = "Phase0 Phase1 Phase2 Phase3 Phase4 Phase5 Phase6 Phase7 Phase8 Phase9"
	if got != phases+" App.m0 App.m1 App.m2 App.m3 App.m4" {
		t.Errorf("the terminal shows:\n%s", &terminal)
	}
	if data, _ := r.pageData(); len(data.Details) != 20 {
		t.Error("the page does not list the program's lines")
	}
}

func TestPageReadsOnlyTheBundle(t *testing.T) {
	r := small(t)
	outside := filepath.Join(t.TempDir(), "outside")
	testenv.Check(t, os.WriteFile(outside, []byte("private\nprivate\n"), 0o600))
	testenv.Check(t, os.Symlink(outside, r.bundle.Path("jit/link")))
	for _, name := range []string{outside, "jit/link"} {
		r.bundle.Sources = map[string]string{"jit/a.ir": name}
		var page strings.Builder
		testenv.Check(t, r.WriteHTML(&page))
		if strings.Contains(page.String(), "private") {
			t.Errorf("the page shows %s", name)
		}
	}
}

func TestNotes(t *testing.T) {
	r := small(t)
	notes := []note{{Text: "sampled", file: "/x/a.ir", line: 2}, {Text: "far", file: "a.ir", line: 90},
		{Text: "other", file: "b.js", line: 4}}
	listings, unplaced := r.listings(r.sums().Functions[0].Function, notes,
		&sources{bundle: r.bundle, files: map[string][]string{}, ids: newTable[string]()})
	var got []string
	for _, row := range listings[0].Rows {
		for _, n := range row.Notes {
			got = append(got, fmt.Sprint(row.Line, " ", n.Text))
		}
	}
	if got := fmt.Sprint(got, unplaced[0].Text); got != "[2 sampled 90 far]b.js:4: other" {
		t.Error(got)
	}
}

func TestALongLineIsReadOnlyAsFarAsItIsShown(t *testing.T) {
	line := strings.Repeat("é;", 1<<20)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	got := sourceLine(line)
	runtime.ReadMemStats(&after)
	if allocated := after.TotalAlloc - before.TotalAlloc; got != strings.Repeat("é;", maxColumns/2)+"…" ||
		allocated > 1<<20 {
		t.Errorf("%d bytes went into %q", allocated, got)
	}
}

func TestReleasedBundlesShowWholePaths(t *testing.T) {
	if got := displayPath("src/_/usr/lib/a.js"); got != "/usr/lib/a.js" {
		t.Error(got)
	}
}

func TestHelpersStandUnderTheirCaller(t *testing.T) {
	p := &profile.Profile{Event: "cpu-clock", Unit: profile.Nanoseconds}
	slow, fast := p.AddLocation("jit/1.so", 0, "JS:^f /a.js:1:1"), p.AddLocation("jit/1.so", 1, "JS:*f /a.js:1:1")
	addSample(p, 10, slow)
	addSample(p, 30, p.AddLocation("/bin/node", 0, "Builtins_LoadIC"), fast)
	addSample(p, 60, p.AddLocation("/bin/node", 1, "v8::internal::Compiler::Compile"))
	var got strings.Builder
	testenv.Check(t, New(newBundle(t), p).WriteText(&got))
	testenv.Contains(t, strings.Join(strings.Fields(got.String()), " "),
		"Time: program 10.0%, compiler 60.0%, interpreter and helpers 30.0% SELF", "60.0% 60.0% [compiler]",
		"40.0% 40.0% f a.js:1 TurboFan 75%, Sparkplug 25% 30.0% └ Builtins_LoadIC",
		"40.0% have the program's own frames")
}
