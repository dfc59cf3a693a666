package conventions

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/perfspewd/perfspewd/internal/testenv"
)

var checkout = os.DirFS(testenv.Root())

func read(t *testing.T, name string) string {
	data, err := fs.ReadFile(checkout, name)
	testenv.Check(t, err)
	return string(data)
}

func pages(t *testing.T) []string {
	names, err := fs.Glob(checkout, "docs/*.md")
	testenv.Check(t, err)
	return append(names, "README.md", "CHANGELOG.md")
}

func TestEverySnippetIsRunByATest(t *testing.T) {
	var tests strings.Builder
	testenv.Check(t, fs.WalkDir(checkout, ".", func(name string, entry fs.DirEntry, err error) error {
		if (name == "build" || name == ".git") && entry.IsDir() {
			return fs.SkipDir
		} else if strings.HasSuffix(name, "_test.go") {
			tests.WriteString(read(t, name))
		}
		return err
	}))
	for _, page := range pages(t) {
		for _, block := range regexp.MustCompile("(?s)```(\\w*)\n.*?```").FindAllStringSubmatch(read(t, page), -1) {
			language := block[1]
			if output := language == "text" || language == "json"; !output && !strings.Contains(tests.String(), fmt.Sprintf("%q, %q, ", page, language)) {
				t.Errorf("no test takes the %q blocks of %s from testenv.Snippets", language, page)
			}
		}
	}
}

func anchors(page string) (names []string) {
	for _, heading := range regexp.MustCompile(`(?m)^#+ (.*)`).FindAllStringSubmatch(page, -1) {
		names = append(names, strings.ReplaceAll(regexp.MustCompile(`[^\w -]`).ReplaceAllString(strings.ToLower(heading[1]), ""), " ", "-"))
	}
	return names
}

func TestLinksLeadSomewhere(t *testing.T) {
	for _, page := range pages(t) {
		for _, link := range regexp.MustCompile(`\]\(([\w./-]*)(?:#([\w-]+))?\)`).FindAllStringSubmatch(read(t, page), -1) {
			target, anchor := page, link[2]
			if link[1] != "" {
				target = path.Join(path.Dir(page), link[1])
			}
			if _, err := fs.Stat(checkout, target); err != nil || (anchor != "" && !slices.Contains(anchors(read(t, target)), anchor)) {
				t.Errorf("%s links to %s", page, link[0][1:])
			}
		}
		if strings.HasPrefix(page, "docs/") {
			testenv.Contains(t, read(t, "README.md"), "("+page+")")
		}
	}
}
