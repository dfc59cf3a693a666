package record_test

import (
	"testing"

	"github.com/perfspewd/perfspewd/internal/testenv"
)

func TestDocs(t *testing.T) {
	for page, c := range map[string]struct{ scripts, want []string }{
		"record": {append(testenv.Snippets(t, "docs/record.md", "sh", 2), testenv.Snippets(t, "docs/bundle.md", "sh", 1)...),
			[]string{"hot.js:5", "TurboFan"}},
		"annotate": {testenv.Snippets(t, "docs/annotate.md", "sh", 2),
			[]string{"primes.go:8 │ if n%d == 0", "ir │ rem", "Code by tier"}},
		"diff": {testenv.Snippets(t, "docs/diff.md", "sh", 1), []string{"Slower", "hot (hot.js:5)"}},
		"ci":   {testenv.Snippets(t, "docs/ci.md", "sh", 1), []string{"| `hot` | `hot.js:5` |", "Profile changes"}},
	} {
		t.Run(page, func(t *testing.T) {
			j := newJob(t)
			testenv.Tool(t, "node")
			output := ""
			for _, script := range c.scripts {
				output += j.output("sh", "-ec", script)
			}
			testenv.Contains(t, output, c.want...)
		})
	}
}

func TestDiffFailsOnASlowerFunction(t *testing.T) {
	j := newJob(t).asPlainUser()
	j.output("gcc", "-O2", "-g", "-o", "hot", "hot.c")
	j.output("perfspewd", "record", "-o", "base", "./hot", "5")
	j.output("perfspewd", "record", "-o", "new", "./hot", "40")
	stdout, stderr := j.run(1, j.command("perfspewd", "diff", "--fail-over", "10", "base", "new"))
	testenv.Contains(t, stdout, "mix", "hot.c:")
	testenv.Contains(t, stderr, "is over 10% slower")
	testenv.Contains(t, j.output("perfspewd", "diff", "--json", "base", "new"), `"function": "mix"`)
	testenv.Contains(t, j.output("perfspewd", "diff", "--html", "base", "new"), `class="blamed"`)
	testenv.Contains(t, j.output("perfspewd", "diff", "--fail-over", "0", "base", "base"), "No function changed")
}
