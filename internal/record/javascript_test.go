package record_test

import (
	"encoding/json"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/perfspewd/perfspewd/internal/profile"
	"github.com/perfspewd/perfspewd/internal/runtimes"
	"github.com/perfspewd/perfspewd/internal/testenv"
	"github.com/perfspewd/perfspewd/internal/testenv/programs"
)

func isJavaScript(f *profile.Function) bool { return f.Line > 0 }

// Each profiler has a run of its own: V8's cannot be used while interpreted frames have names.
func TestJavaScriptAgreesWithNodesProfiler(t *testing.T) {
	for _, program := range []programs.Program{programs.TSC, programs.Marked} {
		t.Run(program.Name, func(t *testing.T) {
			j := newJob(t).asPlainUser()
			testenv.Tool(t, "npm")
			testenv.Check(t, program.Install(j.dir))
			j.record(0, program.Command...)
			j.output("node", slices.Concat([]string{"--cpu-prof", "--cpu-prof-name=oracle.json"},
				program.Command[1:])...)
			var oracle []struct {
				Name  string
				Share float64
			}
			testenv.Check(t, json.Unmarshal([]byte(j.output("node", "costliest.js", "oracle.json")), &oracle))

			p := j.profile()
			ours, near, worst := totalShares(p), 0, 0.0
			for _, f := range oracle {
				off := math.Abs(ours[f.Name] - f.Share)
				if worst = max(worst, off); off <= max(3, f.Share/4) {
					near++
				} else {
					t.Logf("%s: %.1f%%, and %.1f%% in node's profile", f.Name, ours[f.Name], f.Share)
				}
			}
			sums := p.Sum()
			t.Logf("%d of %d agree, the worst by %.1f points; %.1f%% named, %.1f%% of stacks whole",
				near, len(oracle), worst, sums.Named.Percent(sums.All), sums.Whole.Percent(sums.All))
			if near < 18 {
				t.Error("that is too few")
			}
			if program.Name == programs.TSC.Name {
				j.checkLinesAreWithinFunctions(p, filepath.Join(j.dir, "node_modules/typescript/lib/tsc.js"))
			}
		})
	}
}

// totalShares counts as node's profiler does: the main thread, and no caller for the collector.
func totalShares(p *profile.Profile) map[string]float64 {
	judge, shares, all := profile.NewJudge(p), map[string]float64{}, 0.0
	for _, s := range p.Samples {
		if thread := p.Threads[s.Thread]; thread.TID != thread.PID || judge.Charge(s).Kind == runtimes.Collector {
			continue
		}
		stack := map[string]bool{}
		for l := range p.Walk(s) {
			for _, frame := range l.Frames {
				if f := frame.Function; l.JIT() && isJavaScript(f) {
					stack[fmt.Sprintf("%s %s:%d", f.Name, f.Origin, f.Line)] = true
				}
			}
		}
		for name := range stack {
			shares[name] += float64(s.Value)
		}
		if len(stack) > 0 {
			all += float64(s.Value)
		}
	}
	for name := range shares {
		shares[name] *= 100 / all
	}
	return shares
}

// checkLinesAreWithinFunctions asks TypeScript's parser where a script's functions end.
func (j *job) checkLinesAreWithinFunctions(p *profile.Profile, script string) {
	lastLines := map[[2]int]int{}
	for row := range strings.Lines(testenv.Run(j, "node", "../runtimes/v8/jsfile/testdata/functions.js",
		filepath.Join(j.dir, "node_modules/typescript"), script)) {
		var start, end, line, column, last int
		_, err := fmt.Sscan(row, &start, &end, &line, &column, &last)
		testenv.Check(j, err)
		lastLines[[2]int{line, column}] = last
	}
	var lines, inlined int
	for _, l := range p.Locations {
		for i, frame := range l.Frames {
			f := frame.Function
			if f.Origin != script || frame.Line == 0 || f.Line == 1 {
				continue
			}
			if lines++; i < len(l.Frames)-1 {
				inlined++
			}
			last := lastLines[[2]int{f.Line, f.Column}]
			if frame.File != script || frame.Line < f.Line || frame.Line > last || l.Tier == "Ignition" ||
				l.Tier == "Sparkplug" {
				j.Errorf("%s, which ends on line %d, is at %s:%d", frame.Symbol, last, frame.File, frame.Line)
			}
		}
	}
	if j.Logf("%d frames have a line, %d of them inlined", lines, inlined); inlined == 0 {
		j.Error("that is too few")
	}
}

func TestJavaScriptNames(t *testing.T) {
	j := newJob(t).asPlainUser()
	const loop = `(n) { let s = 0; for (let i = 0; i < n; i++) s = (s * 31 + i) % 1000003; return s; }`
	j.write("a.js", "exports.run = function run"+loop)
	j.write("b.js", "exports.run = function run"+loop)
	j.write("routes.js", `const routes = { "GET /users"`+loop+",\n"+`"GET /orders"`+loop+` };
		for (const f of [...Object.values(routes), require("./a.js").run, require("./b.js").run]) f(2e7);`)
	j.record(0, "node", "routes.js")

	var got []string
	for _, f := range j.profile().Functions {
		if file, ok := strings.CutPrefix(f.Origin, j.dir+"/"); ok && f.Name != runtimes.Anonymous {
			got = append(got, f.Name+"|"+file)
		}
	}
	if slices.Sort(got); strings.Join(got, ", ") != "GET /orders|routes.js, GET /users|routes.js, run|a.js, run|b.js" {
		t.Errorf("got %q", got)
	}
	top := testenv.Run(t, "go", "tool", "pprof", "-top", filepath.Join(j.dir, "out/profile.pb.gz"))
	for _, output := range []string{j.read("out/stacks.folded"), j.read("out/summary.md"), top} {
		testenv.Contains(t, output, "GET /users", "GET /orders", "a.js", "b.js")
	}
}

func TestJavaScriptWithoutLinesKeepsItsSource(t *testing.T) {
	for tier, flag := range map[string]string{"Sparkplug": "--always-sparkplug", "Ignition": "--no-sparkplug"} {
		t.Run(tier, func(t *testing.T) {
			j := newJob(t)
			j.record(0, "node", "--no-opt", "--no-maglev", flag, "hot.js", "briefly")
			seen := false
			for _, l := range j.profile().Locations {
				if f := l.Frames[0]; f.Function.Name == "hot" {
					if seen = seen || l.Tier == tier; f.Line != 0 {
						t.Errorf("%s is at line %d", f.Symbol, f.Line)
					}
				}
			}
			if !seen || j.read("out/src/hot.js") != j.read("hot.js") {
				t.Errorf("hot or its source is missing:\n%s", j.read("out/summary.md"))
			}
			testenv.Contains(t, j.read("out/report.html"), hotLine)
		})
	}
}

const sumTS = `type Count = number;

export function checksum(count: Count): number {
  let sum: number = count;
  for (let i = 0; i < count; i++) {
    sum = ((Math.imul(sum, 1103515245) + i) % 1000003) % (count + 7) % (count + 5) % (count + 3) | 0; // hot
  }
  return sum;
}
let total = 0;
for (let i = 0; i < 1500; i++) total += checksum(20000);
console.log(total);
`

func TestJavaScriptLeadsBackToTypeScript(t *testing.T) {
	modules := testenv.NodeModules(t)
	t.Run("bundled and minified", func(t *testing.T) {
		j := newJob(t)
		j.write("sum.ts", sumTS)
		j.output("node", modules+"/esbuild/bin/esbuild", "sum.ts", "--bundle", "--minify", "--sourcemap",
			"--outfile=app.js")
		testenv.Check(t, os.Remove(filepath.Join(j.dir, "sum.ts")))
		j.record(0, "node", "app.js")
		j.write("sum.ts", j.read("out/src/sum.ts")) // From the map.
		j.checkLine("checksum", "sum.ts")
	})
	t.Run("tsx", func(t *testing.T) {
		j := newJob(t)
		j.env = []string{"TMPDIR=" + testenv.Dir(t)}
		j.write("sum.ts", sumTS)
		j.record(0, "node", "--import", modules+"/tsx/dist/loader.mjs", "sum.ts")
		j.checkLine("checksum", "sum.ts")
	})
}

// With names for interpreted frames, V8's own sampler can wait for ever on a lock.
func TestJavaScriptThatProfilesItselfDoesNotHang(t *testing.T) {
	j := newJob(t)
	j.run(0, j.recorder("node", "--cpu-prof", "--no-opt", "--no-maglev", "--no-sparkplug", "hot.js", "briefly"))
	if slices.ContainsFunc(j.profile().Functions, func(f *profile.Function) bool { return f.Name == "hot" }) {
		t.Error("interpreted frames have names")
	}
}
