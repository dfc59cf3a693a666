package trace_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/perfspewd/perfspewd/internal/testenv"
	"github.com/perfspewd/perfspewd/internal/trace/abi"
)

func read(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(testenv.Root(), path))
	testenv.Check(t, err)
	return string(content)
}

func TestDocs(t *testing.T) {
	if testing.Short() {
		t.Skip("runs a compiler")
	}
	t.Parallel()
	path := "PATH=" + filepath.Dir(testenv.Perfspewd(t)) + ":" + os.Getenv("PATH")
	varying := regexp.MustCompile(`(?m)^ *\d+ +[\d.]+ [num]?s ?  |^ *\d+ {13}|(id|_ns)":\d+`)
	steps := strings.Split("\n"+strings.TrimSpace(testenv.Snippets(t, "docs/trace.md", "console", 1)[0]), "\n$ ")[1:]
	same(t, len(steps), 4)
	for _, step := range steps {
		command, want, _ := strings.Cut(step, "\n")
		cmd := exec.Command("sh", "-c", command)
		cmd.Dir, cmd.Env = testenv.Root(), append(os.Environ(), path, "MAKEFLAGS=")
		got := varying.ReplaceAllString(strings.TrimSuffix(testenv.Output(t, cmd), "\n"), "")
		same(t, slowCall.ReplaceAllString(got, ")$1"), varying.ReplaceAllString(want, ""))
	}

	contains(t, read(t, "examples/trace/tinyjit.h"), testenv.Snippets(t, "docs/trace.md", "c", 1)[0])
	_, table, _ := strings.Cut(read(t, "docs/trace.md"), "## Signatures")
	signatures := regexp.MustCompile("(?m)^\\| `(.*?)`").FindAllStringSubmatch(table, -1)
	same(t, len(signatures), 4)
	for _, m := range signatures {
		if _, err := abi.Parse(m[1]); err != nil {
			t.Errorf("%s: %v", m[1], err)
		}
	}
}

// The header as a C++ runtime uses it: in a shared library, on a method.
func TestCxxLibrary(t *testing.T) {
	if testing.Short() {
		t.Skip("runs a compiler")
	}
	t.Parallel()
	dir := t.TempDir()
	library, program := filepath.Join(dir, "libjit.so"), filepath.Join(dir, "host")
	flags := []string{"-std=c++17", "-O1", "-Wall", "-Wextra", "-Wpedantic", "-Werror", "-I", examples, "-I", filepath.Join(testenv.Root(), "include")}
	testenv.Run(t, "g++", append(flags, "-shared", "-fPIC", "-DLIBRARY", "-o", library, "testdata/method.cc")...)
	testenv.Run(t, "g++", append(flags, "-o", program, "testdata/method.cc", library)...)

	got := rig{perfspewd: testenv.Perfspewd(t)}.trace(t, "--", program)
	same(t, got.status, 0)
	contains(t, onlyTree(t, got.stdout), "Box::grow(this=0x1000, context=0x2000, by=3) = {w=3, h=6, d=9}\n")
}
