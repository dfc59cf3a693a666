// Package testenv gives tests the real programs that they run.
package testenv

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"

	"golang.org/x/sys/unix"
)

// Root returns the top of the checkout.
func Root() string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(file), "..", "..")
}

// Missing ends a test that lacks something: it fails in CI, and skips elsewhere.
func Missing(t testing.TB, what string) {
	t.Helper()
	if os.Getenv("CI") != "" {
		t.Fatalf("this test needs %s", what)
	}
	t.Skipf("this test needs %s", what)
}

// Tool returns the path of a program.
func Tool(t testing.TB, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		Missing(t, name+"; `make setup` installs it")
	}
	return path
}

// NeedRoot ends a test that is not run as root.
func NeedRoot(t testing.TB) {
	t.Helper()
	if os.Geteuid() != 0 {
		Missing(t, "root")
	}
}

// Corpus returns the path of a file that another tool wrote. Those files are
// not part of the project, so the test is skipped without PERFSPEW_CORPUS.
func Corpus(t testing.TB, name string) string {
	t.Helper()
	dir := os.Getenv("PERFSPEW_CORPUS")
	if dir == "" {
		t.Skip("PERFSPEW_CORPUS is not set")
	}
	return filepath.Join(dir, name)
}

// Dir returns a temporary directory that any user can enter, with a path short
// enough for a socket.
func Dir(t testing.TB) string {
	t.Helper()
	dir, err := os.MkdirTemp("/tmp", "spew") //nolint:usetesting // t.TempDir is private and long.
	Check(t, err)
	t.Cleanup(func() { Check(t, os.RemoveAll(dir)) })
	Check(t, os.Chmod(dir, 0o755))
	return dir
}

// Check fails the test on an error.
func Check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Output runs cmd and returns what it printed on stdout.
func Output(t testing.TB, cmd *exec.Cmd) string {
	t.Helper()
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", strings.Join(cmd.Args, " "), err, out, &stderr)
	}
	return string(out)
}

// Run runs a program and returns what it printed on stdout.
func Run(t testing.TB, name string, args ...string) string {
	t.Helper()
	return Output(t, exec.Command(Tool(t, name), args...))
}

// made has the targets that this process has brought up to date.
var made sync.Map

// Make brings a target of the Makefile up to date and returns its path.
func Make(t testing.TB, target string) string {
	t.Helper()
	// Packages are tested in parallel, and must not build one file at once.
	makefile, err := os.Open(filepath.Join(Root(), "Makefile"))
	Check(t, err)
	defer makefile.Close()
	Check(t, unix.Flock(int(makefile.Fd()), unix.LOCK_EX))
	if _, done := made.Load(target); !done {
		Run(t, "make", "-s", "-C", Root(), target)
		made.Store(target, true)
	}
	return filepath.Join(Root(), target)
}

// Perfspewd builds the binary and returns its path.
func Perfspewd(t testing.TB) string {
	t.Helper()
	return Make(t, "build/perfspewd")
}

// CompileC builds a C program against include/ and returns its path.
func CompileC(t testing.TB, source string, flags ...string) string {
	t.Helper()
	out := filepath.Join(Dir(t), strings.TrimSuffix(filepath.Base(source), ".c"))
	args := []string{"-std=c11", "-O2", "-g", "-Wall", "-Wextra", "-Werror", "-I", filepath.Join(Root(), "include"), "-o", out, source}
	Run(t, "gcc", append(args, flags...)...)
	return out
}
