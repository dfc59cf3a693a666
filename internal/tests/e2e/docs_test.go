package e2e

import (
	"encoding/hex"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/perfspewd/perfspewd/internal/testenv"
)

// shell runs a script in the world's folder, with perfspewd on the PATH.
func (w *world) shell(uid int, script string) string {
	w.Helper()
	cmd := w.command(uid, "bash", "-ec", "trap 'kill $(jobs -p) 2>/dev/null || true; wait' EXIT; PATH=$0:$PATH\n"+script, filepath.Dir(program(w.T, "perfspewd")))
	return testenv.Output(w, cmd)
}

func (w *world) write(name, content string) string {
	path := filepath.Join(w.root, name)
	w.check(os.WriteFile(path, []byte(content), 0o644))
	return path
}

// written returns the names in the dump of the only producer, and forgets its map.
func (w *world) written() []string {
	w.Helper()
	w.check(w.Flush())
	status, err := w.Status()
	if err != nil || len(status.Producers) != 1 {
		w.Fatalf("%+v, %v", status, err)
	}
	w.ownMap(status.Producers[0].PID)
	return w.names(status.Producers[0].Files[0])
}

func TestTheCommandsPage(t *testing.T) {
	t.Parallel()
	testenv.Tool(t, "perf")
	const user = 61001
	w := newWorld(t)
	testenv.NeedRoot(t)
	w.check(os.Chown(w.root, user, user))
	out := w.shell(user, strings.Join(testenv.Snippets(t, "docs/commands.md", "sh", 3), ""))
	for _, want := range []string{`% +\[\.\] Demo: isPrime .* primes.go:8`, `mode ir, on`, `isPrime .*\+0x0\n +/.*\.ir:\d+`, `(?m)^/tmp/perf-\d+\.map$`} {
		if !regexp.MustCompile(want).MatchString(out) {
			t.Errorf("no %q in:\n%s", want, out)
		}
	}
}

func TestTheCSnippets(t *testing.T) {
	t.Parallel()
	w := serving(t)
	tour := strings.Join(testenv.Snippets(t, "docs/adding-to-a-jit.md", "c", 3), "")
	w.shell(root, testenv.CompileC(t, w.write("tour.c", tour+`int main(void) {
    static char code[128];
    perfspew_recorder r = {0};
    on_start();
    on_compiled("first", code, 64);
    on_linked(code, 64);
    compile(&r, code + 64);
}`)))
	if got := w.written(); !slices.Equal(got, []string{"first", "app::hot", "Ion: fib (main.js:12:1)"}) {
		t.Errorf("the dump has %q", got)
	}
}

func TestTheGoSnippet(t *testing.T) {
	t.Parallel()
	w := serving(t)
	source := w.write("tour.go", `package main
import "github.com/perfspewd/perfspewd/client"
func main() {
	if err := example(make([]byte, 64)); err != nil { panic(err) }
}
`+testenv.Snippets(t, "docs/adding-to-a-jit.md", "go", 1)[0])
	testenv.Run(t, "env", "CGO_ENABLED=0", "go", "build", "-trimpath", "-o", w.root+"/tour", source)
	w.shell(root, "./tour")
	if got := w.written(); !slices.Equal(got, []string{"fib"}) {
		t.Errorf("the dump has %q", got)
	}
}

func TestTheProtocolPagesFrames(t *testing.T) {
	t.Parallel()
	w := serving(t)
	text := strings.NewReplacer("TIME(8)", "0100000000000000", "ADDRESS(8)", "0010000000000000").Replace(testenv.Snippets(t, "docs/protocol.md", "hex", 1)[0])
	var digits strings.Builder
	for line := range strings.Lines(text) {
		fields, _, _ := strings.Cut(strings.TrimSpace(line), "   ") // a remark follows
		digits.WriteString(strings.ReplaceAll(fields, " ", ""))
	}
	frames, err := hex.DecodeString(digits.String())
	w.check(err)
	conn, err := net.Dial("unix", w.Socket)
	w.check(err)
	defer conn.Close()
	_, err = conn.Write(frames)
	w.check(err)
	if got := w.written(); !slices.Equal(got, []string{"f"}) {
		t.Errorf("the dump has %q", got)
	}
}

func TestTheREADME(t *testing.T) {
	t.Parallel()
	w := serving(t)
	blocks := testenv.Snippets(t, "README.md", "sh", 2)

	// Its second command runs this test, so here it is enough that CI calls it.
	demo, test, _ := strings.Cut(regexp.MustCompile(` +#.*`).ReplaceAllString(blocks[0], ""), "\n")
	testenv.Contains(t, w.read(filepath.Join(testenv.Root(), ".ci/run")), "\n"+test)
	out := w.shell(root, fmt.Sprintf("cd %q; TMPDIR=%s flock Makefile %s", testenv.Root(), w.root, demo))
	testenv.Contains(t, out, "Demo: isPrime", "if n%d == 0 {")
	dumps, _ := filepath.Glob(w.root + "/*/jit-*.dump")
	for _, dump := range dumps {
		var pid int
		_, _ = fmt.Sscanf(filepath.Base(dump), "jit-%d", &pid)
		w.ownMap(pid)
	}

	w.write("app.js", `function hot() { let n = 0; for (let i = 0; i < 3e8; i++) n ^= i; return n } hot()`)
	w.shell(root, blocks[1])
	testenv.Contains(t, w.read(w.root+"/profile/summary.md"), "hot", "app.js")

	head, calls, _ := strings.Cut(testenv.Snippets(t, "README.md", "c", 1)[0], "\n\n")
	w.shell(root, testenv.CompileC(t, w.write("five.c", head+"\nstatic char code[64];\nint main(void) { size_t size = sizeof code;\n"+calls+"}")))
	if got := w.written(); !slices.Equal(got, []string{"fib"}) {
		t.Errorf("the dump has %q", got)
	}
}
