package diff

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/perfspewd/perfspewd/internal/profile"
	"github.com/perfspewd/perfspewd/internal/profile/bundle"
	"github.com/perfspewd/perfspewd/internal/testenv"
)

// stacks gives the milliseconds of each stack in a run. Frames lie between " > ",
// outermost first, and "@7" ends one at line 7 of src/app.js. "wait" takes no CPU.
type stacks map[string]float64

func (s stacks) with(more stacks) stacks {
	sum := maps.Clone(s)
	for stack, ms := range more {
		sum[stack] += ms
	}
	return sum
}

func (s stacks) times(factor float64) stacks {
	scaled := stacks{}
	for stack, ms := range s {
		scaled[stack] = ms * factor
	}
	return scaled
}

func equal(count int, ms float64) stacks {
	s := stacks{}
	for i := range count {
		s[fmt.Sprint("main > f", i)] = ms
	}
	return s
}

func input(runs ...stacks) Input {
	p := &profile.Profile{Event: "cpu-clock", Unit: profile.Nanoseconds, Duration: 10 * time.Second}
	b := &bundle.Bundle{Manifest: bundle.Manifest{Version: bundle.Version}}
	slice := profile.SliceOf(p.Duration)
	for i, run := range runs {
		thread, at := p.AddThread(profile.Thread{Run: i}), time.Duration(0)
		for _, stack := range slices.Sorted(maps.Keys(run)) {
			if stack == "wait" {
				continue
			}
			var ids []profile.LocationID
			for _, frame := range slices.Backward(strings.Split(stack, " > ")) {
				ids = append(ids, location(p, frame))
			}
			for left := time.Duration(run[stack] * 1e6); left > 0; {
				step := min(left, slice-at%slice)
				count := max(1, int64(step/(500*time.Microsecond)))
				p.AddSample(profile.Sample{Stack: p.AddStack(ids...), Thread: thread, Time: at, Count: count,
					Value: int64(step)})
				at, left, b.Samples = at+step, left-step, b.Samples+count
			}
		}
		b.Runs = append(b.Runs, bundle.Run{CPUSeconds: at.Seconds(), WallSeconds: at.Seconds() + run["wait"]/1000,
			ExitStatus: new(int)})
	}
	return Input{b, p}
}

func location(p *profile.Profile, frame string) profile.LocationID {
	if name, ok := strings.CutPrefix(frame, "kernel "); ok {
		return p.AddLocation("[kernel.kallsyms]", 0, name).ID
	} else if name, ok := strings.CutPrefix(frame, "node "); ok {
		return p.AddLocation("/usr/bin/node", 0, name).ID
	}
	symbol, digits, placed := strings.Cut(frame, "@")
	call := profile.Call{Symbol: symbol}
	if placed {
		call.File = "src/app.js"
		call.Line, _ = strconv.Atoi(digits)
	}
	return p.AddCode(profile.Code{Space: profile.InGenerated, Object: "jit/1.so", Calls: []profile.Call{call}})
}

func (in Input) withSource(t *testing.T, lines ...string) Input {
	in.Bundle.Dir = t.TempDir()
	testenv.Check(t, os.Mkdir(in.Bundle.Path("src"), 0o755))
	testenv.Check(t, os.WriteFile(in.Bundle.Path("src/app.js"), []byte(strings.Join(lines, "\n")), 0o644))
	return in
}

func compare(t *testing.T, old, changed Input, o Options) *Result {
	t.Helper()
	pair, err := Match(old, changed)
	testenv.Check(t, err)
	o.Threshold = cmp.Or(o.Threshold, 10)
	return pair.Compare(o)
}

func grown(r *Result) string {
	var names []string
	for _, c := range r.Grown {
		names = append(names, c.Function)
	}
	return strings.Join(names, " ")
}

func (r *Result) String() string {
	var out strings.Builder
	_ = r.WriteText(&out)
	return out.String()
}

func TestOneRunASide(t *testing.T) {
	const gc = "main > f0 > node v8::internal::Heap::CollectGarbage"
	job := equal(10, 200)
	for name, c := range map[string]struct {
		base, next stacks
		absolute   bool
		verdict    Verdict
		grown      string
		says       string
	}{
		"a helper's time is its caller's": {base: job.with(stacks{"main > codespan": 3}),
			next: job.with(stacks{"main > codespan > node Builtins_Clone": 400,
				"main > codespan > node memcpy": 340}),
			verdict: Slower, grown: "codespan", says: "goes to Builtins_Clone (54%), memcpy (46%)"},
		"the deepest function": {base: job.with(stacks{"main > a > b > a > b": 100}),
			next:    job.with(stacks{"main > a > b > a > b": 260}),
			verdict: Slower, grown: "b", says: "Slower in one part"},
		"a new call of an old function": {base: job.with(stacks{"main > a": 10}),
			next:    job.with(stacks{"main > a": 10, "main > a > f1": 300}),
			verdict: Slower, grown: "a", says: "goes to f1 (100%)"},
		"a new call of a library": {base: job,
			next: job.with(stacks{"main > f1 > JS:*clone node:internal/x:1:1": 300}), verdict: Slower, grown: "f1"},
		"a new function": {base: job, next: job.with(stacks{"main > f1 > check": 300}), verdict: Slower,
			grown: "check"},
		"the collector": {base: job, next: job.with(stacks{gc: 300}), verdict: Slower, grown: "[collector]"},
		"who allocates": {base: job, next: job.with(stacks{gc: 300, "main > f0": 150}), verdict: Slower,
			grown: "f0 [collector]"},
		"all twice as slow": {base: equal(100, 20), next: equal(100, 40), verdict: Undecided, grown: "main",
			says: "No one function"},
		"four, by 35%": {base: equal(4, 1000), next: equal(4, 1350), verdict: Undecided,
			says: "More runs will decide"},
		"waiting": {base: job, next: job.with(stacks{"wait": 5100}), verdict: Undecided,
			says: "5.10 s more waiting"},
		"a slower machine": {base: job, next: job.times(1.08), verdict: Same,
			says: "Most functions changed by +8.0%"},
		"absolute": {base: stacks{"a": 900, "b": 50, "c": 50}, next: stacks{"a": 1800, "b": 100,
			"c": 100}, absolute: true, verdict: Slower, grown: "a"},
		"the others faster": {base: equal(4, 1000), next: equal(4, 400).with(stacks{"main > f0": 600}),
			verdict: Faster, grown: "f0"},
		"too few samples": {base: equal(4, 10), next: equal(4, 10).with(stacks{"main > f0": 3}), verdict: Same},
		"work that moved": {base: job.with(stacks{"main > old": 400}),
			next: job.with(stacks{"main > young": 400}), verdict: Same, grown: "young"},
		"the kernel's noise": {base: job.with(stacks{"main > f1 > kernel clear_page": 5,
			"main > f2 > kernel clear_page": 5}),
			next: job.with(stacks{"main > f1 > kernel clear_page": 35,
				"main > f2 > kernel clear_page": 35}), verdict: Same},
	} {
		r := compare(t, input(c.base), input(c.next), Options{Absolute: c.absolute})
		if r.Verdict != c.verdict || c.grown != grown(r) && (c.grown != "" || c.verdict != Undecided) ||
			!strings.Contains(r.String(), c.says) {
			t.Errorf("%s: want %s, %q and %q; got %s:\n%s", name, c.verdict, c.grown, c.says, r.Verdict, r)
		}
	}
}

func TestFunctionsArePaired(t *testing.T) {
	for _, names := range [][2]string{
		{"JS:^f /old/x.js:3:1", "JS:*f /new/x.js:9:1"},
		{"LazyCompile:*f /old/x.js:3", "LazyCompile:*f /new/x.js:3"},
		{"C2: A$$Lambda$2/0x0000000800c03000.run", "C1: A$$Lambda$13/0x0000000800c04440.run"},
		{"C2: jdk.proxy1.$Proxy0.get", "C2: jdk.proxy2.$Proxy1.get"},
		{"JS:*f /x.js:3:1", "JS:*f /moved.js:30:1"},
		{"julia_walk_1", "julia_walk_37"},
		{"C2: Order$ByteBuddy$12.id", "C2: Order$ByteBuddy$907.id"},
		{"JS:*f /app.3f9a01.js:3:1", "JS:*f /app.b77c2e.js:3:1"},
	} {
		r := compare(t, input(equal(4, 200).with(stacks{names[0]: 500})), input(equal(4,
			200).with(stacks{names[1]: 500})), Options{})
		if len(r.Grown)+len(r.Shrunk) > 0 {
			t.Errorf("%q:\n%s", names, r)
		}
	}
}

func TestNamesakesStayApart(t *testing.T) {
	job := equal(10, 100)
	for _, c := range []struct{ base, next stacks }{
		{stacks{"JS:*run /old/a/x.js:1:1": 300, "JS:*run /old/b/x.js:1:1": 200},
			stacks{"JS:*run /new/a/x.js:1:1": 300, "JS:*run /new/b/x.js:1:1": 500}},
		// The lines have moved by as much as the two are apart.
		{stacks{"JS:*top /x.js:1:1": 9, "JS:* /x.js:5:1": 200, "JS:* /x.js:8:1": 300, "JS:* /x.js:20:1": 1},
			stacks{"JS:*top /x.js:4:1": 9, "JS:* /x.js:8:1": 500, "JS:* /x.js:11:1": 300}},
	} {
		r := compare(t, input(job.with(c.base)), input(job.with(c.next)), Options{})
		if len(r.Grown) != 1 || len(r.Shrunk) != 0 || math.Round(r.Grown[0].Base/1e6) != 200 {
			t.Errorf("%v:\n%s", c.next, r)
		}
	}
}

// secondCall has a hot line that moved, and a new one that calls again what nothing else calls.
func secondCall(t *testing.T, callee string) *Result {
	job := equal(10, 200)
	return compare(t,
		input(job.with(stacks{"render@1 > " + callee: 300, "render@2": 400})).withSource(t, "parse(a)", "hot <u>"),
		input(job.with(stacks{"render@1 > " + callee: 300, "render@2 > " + callee: 300, "render@3": 400})).
			withSource(t, "parse(a)", "log(parse(a))", "hot <u>"),
		Options{})
}

func TestTheNewLineIsBlamed(t *testing.T) {
	if r := secondCall(t, "parse"); grown(r) != "render" || r.Grown[0].Place() != "app.js:2" || !r.Fails() {
		t.Error(r)
	}
}

func TestAnEditedLineIsJudgedByItself(t *testing.T) {
	job := equal(10, 40)
	old := input(job.with(stacks{"lex@1 > parse": 600})).withSource(t, "parse(a)")
	// The callee's growth alone could be noise.
	added := input(job.with(stacks{"lex@1 > parse": 600, "lex@2 > parse": 90})).withSource(t, "parse(a)", "parse(b)")
	if r := compare(t, old, added, Options{}); grown(r) != "lex" || !r.Fails() {
		t.Error(r)
	}
	reworded := input(job.with(stacks{"lex@1 > parse": 620})).withSource(t, "parse(text)")
	if r := compare(t, old, reworded, Options{}); grown(r) != "" || r.Fails() {
		t.Error(r)
	}
}

func TestFormatsKeepNamesText(t *testing.T) {
	const name = "a|`</script><b>"
	r := secondCall(t, name)
	var markdown, page, data strings.Builder
	testenv.Check(t, r.WriteMarkdown(&markdown))
	testenv.Contains(t, markdown.String(), "**Slower: CPU time +11.1%, wall time +11.1%.**\n\n`render` (`app.js:2`) adds 300 ms",
		"`` a\\|`</script><b> `` (100%)")
	testenv.Check(t, r.WriteHTML(&page))
	testenv.Contains(t, page.String(), `class="blamed"><td>300 ms</td><td class="dim">2</td><td>log(parse(a))`,
		"hot &lt;u&gt;",
		`{"name":"render","depth":1,"time":[700,1000]}`)
	if strings.Contains(page.String(), "<b>") {
		t.Error("a name became HTML")
	}
	testenv.Check(t, r.WriteJSON(&data))
	var read Result
	if testenv.Check(t, json.Unmarshal([]byte(data.String()), &read)); read.Verdict != Slower ||
		read.Grown[0].Where[0].Name != name {
		t.Error(data.String())
	}
}

func TestRunsDecide(t *testing.T) {
	for _, c := range []struct {
		base, next []float64
		want       Verdict
	}{
		{[]float64{100}, []float64{106}, Undecided},
		{[]float64{100}, []float64{104}, Same},
		{[]float64{100, 90, 120}, []float64{112}, Undecided},
		{[]float64{100, 104, 96}, []float64{106, 120, 112}, Undecided},
		{[]float64{100, 110, 90}, []float64{106, 120, 112}, Same},
		{[]float64{100, 101, 99, 100, 101}, []float64{110, 111, 109, 110, 108}, Slower},
		{[]float64{100, 101, 99, 100, 900}, []float64{110, 111, 109, 110, 400}, Slower},
		{[]float64{100, 101, 99, 100, 101}, []float64{100, 101, 99, 100, 400}, Same},
		{[]float64{100, 120, 80, 90, 110}, []float64{110, 130, 90, 100, 120}, Same},
		{[]float64{100, 101, 99, 100, 101}, []float64{80, 81, 79, 80, 80}, Faster},
	} {
		if m := measure([2][]float64{c.base, c.next}, 0, 5); m.Verdict != c.want {
			t.Errorf("got %+v, want %s", m, c.want)
		}
	}
}

// TestErrorRates draws runs that vary as CI runners do, each with its samples.
func TestErrorRates(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	draw := func(job stacks, spread float64) Input {
		runs := make([]stacks, enoughRuns)
		for i := range runs {
			// Sampling blurs where the time went, but not its sum.
			run, all, sampled := stacks{}, 0.0, 0.0
			for _, stack := range slices.Sorted(maps.Keys(job)) {
				run[stack] = job[stack] + random.NormFloat64()*math.Sqrt(job[stack])
				all, sampled = all+job[stack], sampled+run[stack]
			}
			runs[i] = run.times(all / sampled * math.Exp(spread*random.NormFloat64()))
		}
		return input(runs...)
	}
	const trials = 100
	job := equal(10, 100)
	var alarms, named, seen int
	for range trials {
		if compare(t, draw(job, 0.15), draw(job, 0.15), Options{Threshold: 5}).Fails() {
			alarms++
		}
		if r := compare(t, draw(job, 0.15), draw(job.with(stacks{"main > f3": 100}), 0.15),
			Options{Threshold: 5}); r.Fails() && r.Grown[0].Function == "f3" {
			named++
		}
		if compare(t, draw(job, 0.02), draw(job.times(1.1), 0.02), Options{Threshold: 5}).Fails() {
			seen++
		}
	}
	if alarms > trials/100 || named < trials*95/100 || seen < trials*95/100 {
		t.Errorf("of %d, %d false alarms, %d culprits named and %d even growths seen", trials, alarms, named, seen)
	}
}

func TestKernelCountsOnlyIfBothSampledIt(t *testing.T) {
	for userOnly, want := range map[bool]string{true: "", false: "f0"} {
		old := input(equal(4, 200))
		old.Profile.UserOnly = userOnly
		if r := compare(t, old, input(equal(4, 200).with(stacks{"main > f0 > kernel schedule": 500})),
			Options{}); grown(r) != want {
			t.Errorf("with UserOnly %v:\n%s", userOnly, r)
		}
	}
}

func TestAVersion1BundleIsCompared(t *testing.T) {
	b, p, err := bundle.Load("../bundle/testdata/version1")
	testenv.Check(t, err)
	if r := compare(t, Input{b, p}, Input{b, p}, Options{}); r.Verdict != Same || r.Wall.Base != b.Seconds*1e9 ||
		r.CPU.Base == 0 {
		t.Error(r)
	}
}

func TestRefusals(t *testing.T) {
	cycles, empty := input(stacks{"a": 10}), Input{&bundle.Bundle{}, &profile.Profile{Unit: profile.Nanoseconds}}
	cycles.Profile.Event, cycles.Profile.Unit = "cycles", "count"
	for want, changed := range map[string]Input{"different events": cycles, "no samples": empty} {
		if _, err := Match(input(stacks{"a": 10}), changed); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestAJobWithoutSamplesIsJudgedByItsWallTime(t *testing.T) {
	for _, changed := range []stacks{{"wait": 2000}, {"wait": 2000, "a": 100}} {
		r := compare(t, input(stacks{"wait": 1000}), input(changed), Options{})
		var out strings.Builder
		testenv.Check(t, errors.Join(r.WriteJSON(&out), r.WriteHTML(&out)))
		if !r.Fails() {
			t.Error(r)
		}
	}
}
