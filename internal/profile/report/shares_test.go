package report

import (
	"encoding/json"
	"fmt"
	"math"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	pprof "github.com/google/pprof/profile"

	"github.com/perfspewd/perfspewd/internal/profile"
	"github.com/perfspewd/perfspewd/internal/profile/bundle"
	"github.com/perfspewd/perfspewd/internal/testenv"
)

// A theirSample is a sample as pprof's own reader has it.
type theirSample struct {
	*pprof.Sample
	stack []string // Innermost first.
}

func (s theirSample) number(label string) int64 { return append(s.NumLabel[label], 0)[0] }

func readTheirs(t testing.TB, dir string) []theirSample {
	file, err := os.Open(filepath.Join(dir, bundle.ProfileFile))
	testenv.Check(t, err)
	defer file.Close()
	p, err := pprof.Parse(file)
	testenv.Check(t, err)
	samples := make([]theirSample, len(p.Sample))
	for i, s := range p.Sample {
		samples[i].Sample = s
		for _, l := range s.Location {
			for _, line := range l.Line {
				samples[i].stack = append(samples[i].stack, line.Function.Name)
			}
		}
	}
	return samples
}

// An oracle works shares out from profile.pb.gz. pprof's reader gives all but the charged time.
type oracle struct {
	*browser
	theirs  []theirSample
	ours    *profile.Profile
	filters map[string]func(theirSample) bool
}

// figures returns the percentages in some elements, by the names that an expression gives them.
func (o *oracle) figures(selector, name string) map[string]float64 {
	figures := map[string]float64{}
	testenv.Check(o.t, json.Unmarshal([]byte(o.eval(fmt.Sprintf(
		`JSON.stringify(Object.fromEntries($$(%q).filter(e => e.textContent)
			.map(e => [%s, parseFloat(e.textContent)])))`,
		selector, name))), &figures))
	return figures
}

// compare checks figures against the time of the samples that pass all filters but one, by their keys.
func (o *oracle) compare(figures map[string]float64, leftOut string, keys func(int, theirSample) []string) {
	o.t.Helper()
	var all int64
	sums := map[string]int64{}
samples:
	for i, s := range o.theirs {
		for name, passes := range o.filters {
			if name != leftOut && !passes(s) {
				continue samples
			}
		}
		all += s.Value[1]
		for _, key := range slices.Compact(slices.Sorted(slices.Values(keys(i, s)))) {
			sums[key] += s.Value[1]
		}
	}
	for key, got := range figures {
		if want := 100 * float64(sums[key]) / float64(all); !(math.Abs(got-want) < 0.0501) {
			o.t.Errorf("at %s, %q has %.1f%%, want %.2f%%", o.eval("location.hash"), key, got, want)
		}
	}
}

func (o *oracle) check() {
	o.t.Helper()
	label := func(key string) func(int, theirSample) []string {
		return func(_ int, s theirSample) []string { return s.Label[key] }
	}
	id := func(key string) func(int, theirSample) []string {
		return func(_ int, s theirSample) []string {
			name := s.Label[map[string]string{"pid": "process", "tid": "thread"}[key]][0]
			return []string{fmt.Sprint(name, " ", s.number(key))}
		}
	}
	const before, link = "e.previousSibling.textContent.trim()", `e.parentNode.querySelector(".name").title`
	o.compare(o.figures("#kinds b", before), "kind", label("kind"))
	o.compare(o.figures("#tiers b", before), "tier", label("tier"))
	o.compare(o.figures("#threads .process b", before), "thread", id("pid"))
	o.compare(o.figures("#threads .thread b", before), "thread", id("tid"))

	totals := o.figures("#rows td:nth-child(2)", link)
	if len(totals) == 0 {
		o.t.Errorf("the table is empty at %s", o.eval("location.hash"))
	}
	o.compare(totals, "", func(_ int, s theirSample) []string { return append(s.stack, "["+s.Label["kind"][0]+"]") })

	current, judge := o.eval(selected), profile.NewJudge(o.ours)
	charged := func(key func(profile.Charge) string) func(int, theirSample) []string {
		return func(i int, _ theirSample) []string {
			if c := judge.Charge(o.ours.Samples[i]); judge.Labels[c.Function.ID] == current {
				return []string{key(c)}
			}
			return nil
		}
	}
	o.compare(o.figures("#rows .self", link), "", func(i int, _ theirSample) []string {
		return []string{judge.Labels[judge.Charge(o.ours.Samples[i]).Function.ID]}
	})
	o.compare(o.figures("#detail-tiers b", before), "", charged(profile.Charge.Tier))
	o.compare(o.figures(".listing td:first-child", `e.parentNode.querySelector(".line").textContent +
		e.closest("table").previousSibling.firstChild.data`), "", charged(func(c profile.Charge) string {
		return fmt.Sprint(c.Frame.Line, displayPath(c.Frame.File))
	}))
	for list, step := range map[string]int{"Callers": 1, "Callees": -1} {
		o.compare(o.figures("[aria-label="+list+"] li:has(a) b", link), "", func(_ int, s theirSample) (keys []string) {
			for i, name := range s.stack {
				if name == current && i+step >= 0 && i+step < len(s.stack) {
					keys = append(keys, s.stack[i+step])
				}
			}
			return keys
		})
	}
}

// checkShares turns each filter on, and compares every share on the page.
func checkShares(b *browser, dir, tier, function string) {
	ours, err := bundle.LoadProfile(dir)
	testenv.Check(b.t, err)
	o := &oracle{b, readTheirs(b.t, dir), ours, map[string]func(theirSample) bool{}}
	b.click("#runtime", "") // The graph and the callers then have every frame, as pprof does.
	o.check()

	b.drag(0.05, 0.9)
	address, err := url.ParseQuery(b.eval("location.hash.slice(1)"))
	testenv.Check(b.t, err)
	from, _ := strconv.ParseInt(address.Get("from"), 10, 64)
	to, _ := strconv.ParseInt(address.Get("to"), 10, 64)
	o.filters["time"] = func(s theirSample) bool { return from <= s.number("time") && s.number("time") < to }
	o.check()

	b.click("#tiers button", tier+" ")
	o.filters["tier"] = func(s theirSample) bool { return s.Label["tier"][0] == tier }
	o.check()

	b.search(function)
	function = b.eval(selected)
	b.click("#detail button", "Focus")
	b.eval(`($("#search").value = "", $("#search").dispatchEvent(new Event("input")))`)
	o.filters["focus"] = func(s theirSample) bool { return slices.Contains(s.stack, function) }
	o.check()

	b.click("#filters button", "focus")
	b.click("#filters button", "tier")
	delete(o.filters, "focus")
	delete(o.filters, "tier")
	b.click("#kinds button", "compiler") // First, as the busiest thread may not compile.
	o.filters["kind"] = func(s theirSample) bool { return s.Label["kind"][0] == "compiler" }
	thread := b.eval(`$("#threads .thread").title`)
	b.click("#threads .thread", thread)
	o.filters["thread"] = func(s theirSample) bool {
		return fmt.Sprint(s.Label["thread"][0], " ", s.number("tid")) == thread
	}
	o.check()

	// Bottom up, the widest frame of the second row is the commonest pair of a leaf and its caller.
	b.click("#up", "")
	b.eval(`$("#flame").focus()`)
	b.press("ArrowDown")
	leaf := b.eval(selected)
	b.press("ArrowDown")
	caller := b.eval(selected)
	status := b.eval(`text("#status")`)
	share, _ := strconv.ParseFloat(strings.Split(strings.TrimPrefix(status, caller+": "), "%")[0], 64)
	zoom := func(s theirSample) bool { return len(s.stack) > 1 && s.stack[0] == leaf && s.stack[1] == caller }
	o.compare(map[string]float64{"true": share}, "", func(_ int, s theirSample) []string {
		return []string{fmt.Sprint(zoom(s))}
	})
	b.press("Enter")
	o.filters["zoom"] = zoom
	o.check()
	b.open(pageOf(dir))
}

// checkFlags compares `report --json` under each flag with pprof's reading.
func checkFlags(t *testing.T, dir string) {
	theirs, perfspewd := readTheirs(t, dir), testenv.Perfspewd(t)
	last := theirs[len(theirs)-1]
	pid, tid, middle := last.number("pid"), last.number("tid"), theirs[len(theirs)/2].number("time")
	for flags, passes := range map[string]func(theirSample) bool{
		"":                                 func(theirSample) bool { return true },
		fmt.Sprintf("--from=%dms", middle): func(s theirSample) bool { return s.number("time") >= middle },
		fmt.Sprintf("--to=%dms --process=node", middle): func(s theirSample) bool {
			return s.number("time") < middle && s.Label["process"][0] == "node"
		},
		fmt.Sprint("--process=", pid): func(s theirSample) bool { return s.number("pid") == pid },
		fmt.Sprint("--thread=", tid):  func(s theirSample) bool { return s.number("tid") == tid },
	} {
		var got jsonReport
		out := testenv.Output(t, exec.Command(perfspewd,
			append([]string{"report", "--json", dir}, strings.Fields(flags)...)...))
		testenv.Check(t, json.Unmarshal([]byte(out), &got))
		var all int64
		totals := map[string]int64{}
		for _, s := range theirs {
			if passes(s) {
				all += s.Value[1]
				for _, name := range slices.Compact(slices.Sorted(slices.Values(append(s.stack,
					"["+s.Label["kind"][0]+"]")))) {
					totals[name] += s.Value[1]
				}
			}
		}
		for _, f := range got.Functions {
			if f.Total != totals[f.Label] {
				t.Errorf("with %q, %s has %d, want %d", flags, f.Label, f.Total, totals[f.Label])
			}
		}
		if got.Total != all || len(got.Functions) == 0 {
			t.Errorf("with %q, the total is %d, want %d", flags, got.Total, all)
		}
	}
	out, _ := exec.Command(perfspewd, "report", "--thread=absent", dir).CombinedOutput()
	testenv.Contains(t, string(out), "no sample is of thread absent")
}
