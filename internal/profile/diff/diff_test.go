package diff

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/perfspewd/perfspewd/internal/profile"
	"github.com/perfspewd/perfspewd/internal/testenv"
)

type counts map[string]int64

func sampled(samples counts) *profile.Profile {
	p := &profile.Profile{Event: "cpu-clock", Unit: profile.Nanoseconds}
	for symbol, n := range samples {
		p.AddSample(profile.Sample{Thread: p.AddThread(profile.Thread{}), Stack: p.AddStack(p.AddLocation("jit/1.so", 0, symbol).ID), Count: n, Value: n * 1e6})
	}
	return p
}

func regressions(t *testing.T, base, next counts, absolute bool) string {
	t.Helper()
	r, err := Compare(sampled(base), sampled(next), absolute)
	testenv.Check(t, err)
	var names []string
	for _, c := range r.Regressions(10) {
		names = append(names, c.Name)
	}
	slices.Sort(names)
	return strings.Join(names, " ")
}

func TestRegressions(t *testing.T) {
	four := func(a, b, c, d int64) counts { return counts{"a": a, "b": b, "c": c, "d": d} }
	even := four(5000, 5000, 5000, 5000)
	for name, test := range map[string]struct {
		base, next counts
		absolute   bool
		want       string
	}{
		"one slower":          {base: even, next: four(6500, 5000, 5000, 5000), want: "a"},
		"under the threshold": {base: even, next: four(5450, 5000, 5000, 5000)},
		"the others faster":   {base: even, next: four(5000, 2000, 2000, 2000)},
		"too few samples":     {base: four(20, 20, 20, 20), next: four(30, 20, 20, 20)},
		"too small a share":   {base: four(100, 9000, 9000, 9000), next: four(300, 9000, 9000, 9000)},
		"a slower machine":    {base: even, next: four(6000, 6000, 6000, 6000)},
		"absolute":            {base: even, next: four(6000, 6000, 6000, 6000), absolute: true, want: "a b c d"},
		"all much slower":     {base: even, next: four(8000, 8000, 8000, 8000), want: "a b c d"},
		"the only function":   {base: counts{"a": 2000}, next: counts{"a": 2400}, want: "a"},
		"a new function":      {base: counts{"a": 2000}, next: counts{"a": 2000, "b": 500}, want: "b"},
		"other tiers, lines and checkouts": {
			base: counts{"JS:^f /old/x.js:3:1": 900, "JS:*f /old/x.js:3:1": 100, "C2: A$$Lambda$14/0x0000000800c03000.run": 900},
			next: counts{"JS:*f /new/x.js:9:1": 1000, "C1: A$$Lambda$15/0x0000000800c04440.run": 900},
		},
		"one name in two files": {
			base: counts{"JS:*f /x.js:1:1": 1000, "JS:*f /y.js:1:1": 1000},
			next: counts{"JS:*f /x.js:1:1": 1500, "JS:*f /y.js:1:1": 500}, want: "f",
		},
	} {
		if got := regressions(t, test.base, test.next, test.absolute); got != test.want {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}

func TestSamplingNoise(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	draw := func(first float64) counts {
		samples := counts{}
		for i, mean := range []float64{first, 700, 700, 300, 100, 100, 30, 30} {
			for at := random.ExpFloat64(); at < mean; at += random.ExpFloat64() {
				samples[fmt.Sprint("f", i)]++
			}
		}
		return samples
	}
	var alarms, caught int
	for range 200 {
		if regressions(t, draw(1500), draw(1500), false) != "" {
			alarms++
		}
		if regressions(t, draw(1500), draw(1950), false) == "f0" {
			caught++
		}
	}
	if alarms > 4 || caught < 190 {
		t.Errorf("of 200 pairs, %d false alarms and %d slowdowns caught", alarms, caught)
	}
}

func TestKernelCountsOnlyIfBothSampledIt(t *testing.T) {
	for userOnly, want := range map[bool]int{true: 0, false: 1} {
		base, next := sampled(counts{"a": 1000}), sampled(counts{"a": 1000})
		base.UserOnly = userOnly
		kernel := next.AddLocation("[kernel.kallsyms]", 0, "schedule")
		next.AddSample(profile.Sample{Stack: next.AddStack(kernel.ID), Count: 500, Value: 500e6})
		r, err := Compare(base, next, false)
		testenv.Check(t, err)
		if len(r.Changes) != want {
			t.Errorf("with UserOnly %v, the changes are %+v", userOnly, r.Changes)
		}
	}
}

func TestRefusals(t *testing.T) {
	cycles := sampled(counts{"a": 10})
	cycles.Event, cycles.Unit = "cycles", "count"
	for want, next := range map[string]*profile.Profile{"different events": cycles, "no samples": sampled(nil)} {
		if _, err := Compare(sampled(counts{"a": 10}), next, false); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestMarkdownKeepsNamesText(t *testing.T) {
	const name = "a|`<b>@c"
	r, err := Compare(sampled(counts{name: 1000}), sampled(counts{name: 2000}), false)
	testenv.Check(t, err)
	var got strings.Builder
	testenv.Check(t, r.WriteMarkdown(&got))
	if want := "| +100.0% | 1000 ms | 2000 ms | `` a\\|`<b>@c `` |  |\n"; !strings.HasSuffix(got.String(), want) {
		t.Errorf("got\n%swant\n%s", &got, want)
	}
}
