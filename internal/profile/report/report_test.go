package report

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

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

// large has 100,000 distinct stacks of 10 to 40 frames, which part early.
func large(t testing.TB) *Report {
	p := &profile.Profile{Event: "cpu-clock", Unit: profile.Nanoseconds}
	for i := range 5000 {
		p.AddLocation("jit/1.so", uint64(i), fmt.Sprintf("C%d: pkg.Class%d.method (Class.java:%d:0)", 1+i%2, i, i))
	}
	random := rand.New(rand.NewPCG(1, 2))
	for range 100_000 {
		stack := make([]*profile.Location, 10+random.IntN(31))
		for depth := range stack {
			stack[len(stack)-1-depth] = p.Locations[random.IntN(min(5000, 1+depth*depth*depth))]
		}
		addSample(p, 1, stack...)
	}
	return New(newBundle(t), p)
}

func (b *browser) show(r *Report) time.Duration {
	d := newDraft(b.t)
	testenv.Check(b.t, r.WriteFiles(d))
	start := time.Now()
	b.open(d.Path(bundle.ReportFile))
	return time.Since(start)
}

func TestPage(t *testing.T) {
	const row = 19
	const names = `[...document.querySelectorAll("#functions .name")].map(n => n.textContent)`
	b := startBrowser(t)

	b.show(small(t))
	b.expect(names, hostile+",sort| [2J,[unnamed],main")
	b.expect(`document.querySelector("#detail h2").textContent`, hostile)
	b.expect(`document.querySelector("[data-total] .code").textContent`, "<u>two</u>")
	b.expect(`document.querySelectorAll("b, i, u").length`, "0")
	b.expect(`performance.getEntriesByType("resource").length`, "0")

	b.click("runtime-callers", 0.5, 5)

	// The rows are all, vm, main and its callees, largest first.
	const colour = `byId("flame").getContext("2d").getImageData(byId("flame").width * 0.5, 3 * 19 + 2, 1, 1).data`
	before := b.eval(colour)
	b.click("flame", 0.75, 3*row+9)
	b.expect(`byId("status").textContent`, "Zoomed to sort| [2J: 30.0% (30 ms)")
	if b.eval(colour) == before {
		t.Error("the zoom did not draw another tier's colour in the middle")
	}
	b.click("reset", 0.5, 9)
	b.expect(colour, before)
	b.click("flame", 0.3, 3*row+9)
	b.expect(`byId("tooltip").firstChild.textContent`, hostile)

	b.search("</SCRIPT>")
	b.expect(`byId("matched").textContent`, "In 60.0% of samples")
	b.expect(names, hostile)
	b.click("inverted", 0.5, 5)
	b.click("flame", 0.95, row+9)
	b.expect(`byId("status").textContent`, "Zoomed to [unnamed]: 10.0% (10 ms)")

	b.show(New(newBundle(t), &profile.Profile{}))
	b.expect(names, "")

	loaded := b.show(large(t))
	b.expect(`data.flame.weights.length`, "100000")
	start := time.Now()
	b.click("flame", 0.1, 3*row+9)
	zoomed := time.Since(start)
	b.search("Class4999.")
	t.Logf("100,000 stacks: opened in %v, zoomed in %v, searched in %v", loaded, zoomed, time.Since(start)-zoomed)
	b.expect(names, "pkg.Class4999.method")
	b.expect(`graph.focus > 0 && graph.rows.every(cells => cells.length <= innerWidth)`, "true")
}

func TestSummaries(t *testing.T) {
	r := small(t)
	var terminal, markdown strings.Builder
	testenv.Check(t, r.WriteText(&terminal))
	testenv.Check(t, r.WriteMarkdown(&markdown))
	for got, wants := range map[string][]string{
		terminal.String(): {" 60.0%   60.0%  </script><b>  a.ir:2  Ion\n", "100 samples (100ms of CPU): 100.0% have the program's own frames, 100.0% whole stacks, 90.0% named"},
		markdown.String(): {"| 60.0% | 60.0% | `</script><b>` | `a.ir:2` | Ion |", "`sort\\| [2J`", "`vm '<i>$(x) [2J'`", "Ion 60.0%, Baseline 30.0%"},
	} {
		for _, want := range wants {
			if !strings.Contains(got, want) || strings.Contains(got, "\x1b") {
				t.Errorf("want %q and no escapes in:\n%s", want, got)
			}
		}
	}
}

func TestTheRuntimeDoesNotHideTheProgram(t *testing.T) {
	p := &profile.Profile{Event: "cpu-clock", Unit: profile.Nanoseconds}
	for i := range int64(300) {
		addSample(p, 1000-i, p.AddLocation("/lib/libjvm.so", 0, fmt.Sprint("Phase", i)))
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
	if want := "Phase0 Phase1 Phase2 Phase3 Phase4 Phase5 Phase6 Phase7 Phase8 Phase9 App.m0 App.m1 App.m2 App.m3 App.m4"; got != want {
		t.Errorf("the terminal shows:\n%s", &terminal)
	}
	if functions := r.pageData().Functions; functions[len(functions)-1].Listings == nil {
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
	notes := []note{{Text: "sampled", file: "/x/a.ir", line: 2}, {Text: "far", file: "a.ir", line: 90}, {Text: "other", file: "b.js", line: 4}}
	listings, unplaced := r.listings(r.sums().Functions[0].Function, notes, &sources{bundle: r.bundle, files: map[string][]string{}})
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

func BenchmarkFiles(b *testing.B) {
	r := large(b)
	for b.Loop() {
		testenv.Check(b, New(r.bundle, r.judge.Profile).WriteFiles(newDraft(b)))
	}
}
