package v8

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/perfspewd/perfspewd/internal/testenv"
)

// stacks returns each stack that the optimized code of the scripts in dir has.
func stacks(functions []compiled, dir string) (all []string) {
	for _, c := range functions {
		if c.hasLines() && strings.HasPrefix(c.Script, dir) {
			for _, e := range c.Lines.Entries[:max(len(c.Lines.Entries)-1, 0)] {
				all = append(all, describe(c.stack(e.Offset)))
			}
		}
	}
	slices.Sort(all)
	return slices.Compact(all)
}

// lines gives the first and last line of each function, by "name file".
type lines map[string][2]int

// expect checks that some stacks are there, and that no line lies outside its function.
func expect(t *testing.T, all []string, extents lines, wanted ...string) {
	t.Helper()
	for _, want := range wanted {
		if !slices.Contains(all, want) {
			t.Errorf("no instruction has %q:\n%s", want, strings.Join(all, "\n"))
		}
	}
	for _, stack := range all {
		for l := range strings.SplitSeq(stack, " > ") {
			name, line, _ := cutNumber(l)
			if extent := extents[name]; line != 0 && (line < extent[0] || line > extent[1]) {
				t.Errorf("%s is outside its function in %q", l, stack)
			}
		}
	}
}

const (
	libJS = `// Longer than the script that calls it.



function deep(x) { return (x * 31) ^ (x >>> 3); }
exports.mix = function mix(x) {
  return deep(x) + Math.imul(x, 7);
};
`
	mainJS = `const { mix } = require("./lib.js"), größe = x => x + 1;
function outer(n) { let s = 0; for (let i = 0; i < n; i++) s = größe(mix(s + i)) | 0; return s; }
for (let i = 0; i < 5000; i++) outer(1000);
`
)

var extents = lines{"outer main.js": {2, 2}, "größe main.js": {1, 1}, " main.js": {1, 3}, "mix lib.js": {6, 8},
	"deep lib.js": {5, 5}}

func TestInlinedFunctionsHaveFrames(t *testing.T) {
	dir := write(t, map[string]string{"main.js": mainJS, "lib.js": libJS})
	functions := repaired(t, NewRepairer(ReadFile), run(t, dir, "--no-baseline-batch-compilation", "main.js"))
	expect(t, stacks(functions, dir), extents, "outer main.js:2", "outer main.js:2 > größe main.js:1",
		"outer main.js:2 > mix lib.js:7", "outer main.js:2 > mix lib.js:7 > deep lib.js:5")

	slow := slices.DeleteFunc(functions, func(c compiled) bool { return c.hasLines() || c.Symbol.Name != "outer" })
	if len(slow) < 2 {
		t.Errorf("outer ran in %d of the two tiers without lines", len(slow))
	}
	for _, c := range slow {
		if got := describe(c.stack(0)); got != "outer main.js:0" || len(c.Lines.Entries) != 2 || c.Line != 2 {
			t.Errorf("%s has %q and %d entries", c.Function.Name, got, len(c.Lines.Entries))
		}
	}
}

func TestScriptsThatAreGoneOrChanged(t *testing.T) {
	dir := write(t, map[string]string{"main.js": mainJS, "lib.js": libJS})
	x := run(t, dir, "main.js")
	gone := func(uint32, string) ([]byte, error) { return nil, os.ErrPermission }
	expect(t, stacks(repaired(t, NewRepairer(gone), x), dir), extents, "outer main.js:0")

	testenv.Check(t, os.WriteFile(dir+"/main.js", []byte("// A new line.\n"+mainJS), 0o644))
	all := stacks(repaired(t, NewRepairer(ReadFile), x), dir)
	if !slices.Contains(all, "outer main.js (as compiled):0") || strings.Contains(strings.Join(all, "\n"), "main.js:") {
		t.Errorf("an edited file is shown with its old lines: %q", all)
	}
}

var typeScript = map[string]string{
	"src/hash.ts": `export interface Seed {
  value: number;
}

export function scramble(input: number): number {
  const product: number = Math.imul(input, 31);
  return product ^ (product >>> 3);
}

export const increment = (input: number): number =>
  input + 1;
`,
	"src/index.ts": `import { increment, scramble } from "./hash.ts";

type Count = number;

function checksum(count: Count): number {
  let sum = 0;
  for (let i = 0; i < count; i++) {
    sum = increment(scramble(sum + i)) | 0;
  }
  return sum;
}

for (let i = 0; i < 5000; i++) checksum(1000);
console.log(checksum.length, scramble.length, increment.length);
`,
}

func expectTypeScript(t *testing.T, all []string, extents lines) {
	t.Helper()
	maps.Copy(extents, lines{"checksum index.ts": {5, 11}, "scramble hash.ts": {5, 8}, "increment hash.ts": {10, 11}})
	expect(t, all, extents, "checksum index.ts:7",
		"checksum index.ts:8 > scramble hash.ts:6", "checksum index.ts:8 > increment hash.ts:11")
}

func TestBundledAndMinified(t *testing.T) {
	esbuild := testenv.NodeModules(t) + "/esbuild/bin/esbuild"
	for _, place := range []string{"linked", "inline"} {
		dir := write(t, typeScript)
		testenv.Run(t, "node", esbuild, dir+"/src/index.ts", "--bundle", "--minify", "--sourcemap="+place,
			"--outfile="+dir+"/dist/app.js")
		x, r := run(t, dir, "dist/app.js"), NewRepairer(ReadFile)
		expectTypeScript(t, stacks(repaired(t, r, x), dir), lines{" app.js": {1, 1}})
		if r.Content(dir+"/src/hash.ts") != "" {
			t.Error("the map's text is preferred to the same file")
		}

		// The map then has the only true text.
		testenv.Check(t, os.Remove(dir+"/src/hash.ts"))
		testenv.Check(t, os.WriteFile(dir+"/src/index.ts", []byte("\n"+typeScript["src/index.ts"]), 0o644))
		r = NewRepairer(ReadFile)
		all := stacks(repaired(t, r, x), dir)
		if !slices.Contains(all, "checksum index.ts (as compiled):8 > scramble hash.ts:6") {
			t.Errorf("after an edit: %q", all)
		}
		for name, original := range map[string]string{"src/hash.ts": "src/hash.ts",
			"src/index.ts" + asCompiled: "src/index.ts"} {
			if text := r.Content(filepath.Join(dir, name)); text != typeScript[original] {
				t.Errorf("%s is %q", name, text)
			}
		}
	}
}

func TestTSX(t *testing.T) {
	tsx := testenv.NodeModules(t) + "/tsx/dist/loader.mjs"
	for _, kind := range []string{"commonjs", "module"} {
		t.Setenv("TMPDIR", testenv.Dir(t))
		dir := write(t, typeScript)
		testenv.Check(t, os.WriteFile(dir+"/package.json", []byte(`{"type": "`+kind+`"}`), 0o644))

		// An edit that is undone leaves a newer map for the same code in the cache.
		x := run(t, dir, "--import", tsx, "src/index.ts")
		testenv.Check(t, os.WriteFile(dir+"/src/hash.ts", []byte("\n\n"+typeScript["src/hash.ts"]), 0o644))
		run(t, dir, "--import", tsx, "src/index.ts")
		testenv.Check(t, os.WriteFile(dir+"/src/hash.ts", []byte(typeScript["src/hash.ts"]), 0o644))
		all := stacks(repaired(t, NewRepairer(ReadFile), x), dir)
		// The getters are tsx's own, for what a module exports.
		all = slices.DeleteFunc(all, func(stack string) bool { return strings.Contains(stack, "(as compiled)") })
		expectTypeScript(t, all, lines{" index.ts": {1, 14}})

		t.Setenv("TMPDIR", testenv.Dir(t))
		for _, stack := range stacks(repaired(t, NewRepairer(ReadFile), x), dir) {
			if strings.Contains(stack, ".ts:") {
				t.Errorf("%s, without the cache: %q", kind, stack)
			}
		}
	}
}

func TestTypeScriptThatNodeRunsItself(t *testing.T) {
	if testenv.Run(t, "node", "--print", "Boolean(process.features.typescript)") != "true\n" {
		t.Skip("this node does not strip types")
	}
	dir := write(t, typeScript)
	expectTypeScript(t, stacks(repaired(t, NewRepairer(ReadFile), run(t, dir, "src/index.ts")), dir),
		lines{" index.ts": {1, 14}})
}
