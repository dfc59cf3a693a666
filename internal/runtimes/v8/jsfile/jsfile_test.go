package jsfile

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/perfspewd/perfspewd/internal/testenv"
)

func parseFile(t testing.TB, path string) *File {
	text, err := os.ReadFile(path)
	testenv.Check(t, err)
	f, err := Parse(text, strings.HasSuffix(path, ".ts"))
	testenv.Check(t, err)
	return f
}

func TestFunctionsAreWhereTypeScriptHasThem(t *testing.T) {
	modules := testenv.NodeModules(t)
	minified, err := filepath.Glob(modules + "/tsx/dist/index-*.mjs")
	testenv.Check(t, err)
	for _, path := range []string{
		"testdata/odd.js", "testdata/typed.ts", modules + "/typescript/lib/tsc.js", modules + "/marked/marked.min.js",
		modules + "/esbuild/lib/main.js", minified[0], modules + "/tsx/dist/cli.mjs",
	} {
		want := strings.Split(strings.TrimSpace(testenv.Run(t, "node", "testdata/functions.js",
			modules+"/typescript", path)), "\n")
		var got []string
		f := parseFile(t, path)
		for _, fn := range f.Functions[1:] {
			line, column := f.Position(fn.Start)
			last, _ := f.Position(fn.End)
			got = append(got, fmt.Sprint(fn.Start, fn.End, line, column, last))
		}
		if !slices.Equal(got, want) {
			t.Errorf("%s: %.1000s", path, cmp.Diff(want, got))
		}
	}
}

func TestNamesAndCalls(t *testing.T) {
	f, err := Parse([]byte(`function* größe() { a(); b.c(x => inner()); (0, d.e)(1); f.call(g); h?.(1); if (i) new J() }
		k.l = async function () {}; m = { n: async () => 1, get o() {} }; class P { constructor() {} }
		const q = __name(r => 1, "q"); [].map(function () {}); S = class extends P {}`), false)
	testenv.Check(t, err)
	var names, calls []string
	for _, fn := range f.Functions[1:] {
		names = append(names, f.Name(fn).Text)
	}
	for _, call := range f.Calls(f.Functions[1]) {
		calls = append(calls, call.Text)
	}
	if got := strings.Join(names, ",") + " " + strings.Join(calls, ","); got != "größe,,l,n,o,P,P,q,,S a,c,e,f,h,J" {
		t.Errorf("got %s", got)
	}
}

func TestLinesEndAsInJavaScript(t *testing.T) {
	text := NewText([]byte("a\r\nb\rc\u2028😀 d\n"))
	for word, at := range map[string][2]int{"a": {1, 1}, "b": {2, 1}, "c": {3, 1}, "d": {4, 4}} {
		offset, ok := text.Offset(at[0], at[1])
		if line, column := text.Position(offset); !ok || text.WordAt(offset).Text != word ||
			[2]int{line, column} != at {
			t.Errorf("%v is at %d, which has %q and is %d:%d", at, offset, text.WordAt(offset).Text, line, column)
		}
	}
	if _, ok := text.Offset(2, 3); ok {
		t.Error("a column past its line's end exists")
	}
}

func FuzzParse(f *testing.F) {
	for _, name := range []string{"odd.js", "typed.ts"} {
		text, err := os.ReadFile("testdata/" + name)
		testenv.Check(f, err)
		f.Add(text, name == "typed.ts")
	}
	f.Fuzz(func(t *testing.T, text []byte, types bool) {
		file, err := Parse(slices.Clone(text), types)
		if err != nil {
			return
		}
		for _, fn := range file.Functions {
			file.Root(file.Name(fn))
			file.KeepsName(fn)
			file.Calls(fn)
			if offset, ok := file.Offset(file.Position(fn.Start)); !ok || offset != fn.Start || fn.End < fn.Start {
				t.Fatalf("%+v comes back as %d", fn, offset)
			}
		}
	})
}

func BenchmarkParseTSC(b *testing.B) {
	path := testenv.NodeModules(b) + "/typescript/lib/tsc.js"
	for b.Loop() {
		b.SetBytes(int64(len(parseFile(b, path).units)))
	}
}
