package sourcemap

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/perfspewd/perfspewd/internal/testenv"
)

func describe(m *Map, line, column int) string {
	o, ok := m.Find(line, column)
	if !ok {
		return "unmapped"
	}
	return strings.TrimSpace(fmt.Sprintf("%s:%d:%d %s", o.Source.URL, o.Line, o.Column, o.Name))
}

func TestAgreesWithNode(t *testing.T) {
	const script = `
		const map = new (require("module").SourceMap)(JSON.parse(fs.readFileSync(process.argv[1], "utf8")));
		for (let line = 0; line < 2400; line++) for (let column = 0; column < 80; column += 7) {
			const e = map.findEntry(line, column);
			console.log(e.generatedLine === line ? [e.originalSource, e.originalLine + 1,
				e.originalColumn + 1].join(":") : "unmapped");
		}`
	path := testenv.NodeModules(t) + "/marked/lib/marked.cjs.map"
	data, err := os.ReadFile(path)
	testenv.Check(t, err)
	m, err := Parse(data)
	testenv.Check(t, err)
	answers := strings.Fields(testenv.Run(t, "node", "--eval", script, path))
	if len(answers) != 2400*12 {
		t.Fatalf("node gave %d answers", len(answers))
	}
	for i, want := range answers {
		if got, _, _ := strings.Cut(describe(m, i/12+1, i%12*7+1), " "); got != want {
			t.Fatalf("%d:%d: got %s, want %s", i/12+1, i%12*7+1, got, want)
		}
	}
}

const sections = `{"version": 3, "sections": [
	{"offset": {"line": 0, "column": 0}, "map": {"version": 3, "sources": ["a"], "names": ["n"],
		"mappings": "EAAAA,G;;AACA"}},
	{"offset": {"line": 2, "column": 9}, "map": {"version": 3, "sourceRoot": "r", "sources": ["b"], "names": ["o"],
		"mappings": "CAEAA;AACA"}}]}`

func TestUnmappedCodeAndSections(t *testing.T) {
	m, err := Parse([]byte(sections))
	testenv.Check(t, err)
	for at, want := range map[[2]int]string{
		{1, 2}: "unmapped", {1, 3}: "a:1:1 n", {1, 4}: "a:1:1", {1, 6}: "unmapped", {2, 1}: "unmapped",
		{3, 9}: "a:2:1", {3, 10}: "unmapped", {3, 11}: "r/b:3:1 o", {4, 1}: "r/b:4:1",
	} {
		if got := describe(m, at[0], at[1]); got != want {
			t.Errorf("%v: got %s, want %s", at, got, want)
		}
	}
}

func TestMalformedMappings(t *testing.T) {
	for _, mappings := range []string{"AA", "ACAA", "AADA", "AAAAAA", "AAAg", "A!AA", "gggggggggA"} {
		if _, err := Parse(fmt.Appendf(nil, `{"version": 3, "sources": ["a"], "mappings": %q}`, mappings)); err == nil {
			t.Errorf("%s was accepted", mappings)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add([]byte(sections), 3, 11)
	f.Fuzz(func(t *testing.T, data []byte, line, column int) {
		if m, err := Parse(data); err == nil {
			if o, ok := m.Find(line, column); ok && (o.Line < 1 || o.Column < 1) {
				t.Fatalf("%+v", o)
			}
		}
	})
}
