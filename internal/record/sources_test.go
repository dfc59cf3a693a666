package record

import (
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/perfspewd/perfspewd/internal/profile/bundle"
	"github.com/perfspewd/perfspewd/internal/testenv"
)

func TestSources(t *testing.T) {
	top := testenv.Dir(t)
	for _, name := range []string{"cwd/app/main/java/p/A.java", "cwd/one/util.erl", "cwd/two/util.erl", "cwd/a:b.js",
		"cwd/private.js", "cwd/lib/x.js", "more/lib/x.js", "more/x.js", "more/index.js", "more/java/q/B.java"} {
		testenv.Check(t, os.MkdirAll(filepath.Dir(filepath.Join(top, name)), 0o755))
		testenv.Check(t, os.WriteFile(filepath.Join(top, name), []byte(name), 0o644))
	}
	cwd := filepath.Join(top, "cwd")
	testenv.Check(t, os.Chmod(filepath.Join(cwd, "private.js"), 0o600))
	testenv.Check(t, unix.Mkfifo(filepath.Join(cwd, "fifo"), 0o644))
	d, err := bundle.Begin(filepath.Join(cwd, "out"))
	testenv.Check(t, err)
	defer d.Close()
	roots, err := openSourceRoots([]string{filepath.Join(top, "more")})
	testenv.Check(t, err)

	d.Cwd, d.UID = cwd, os.Geteuid()+1 // The process is another user's.
	s := newSources(d, roots)
	for _, c := range []struct{ file, want string }{
		{"p/A.java", "src/app/main/java/p/A.java"},
		{cwd + "/a:b.js", "src/a_b.js"},
		{d.Path("jit/x.ir"), "jit/x.ir"},
		{"util.erl", "util.erl"},
		{"private.js", "private.js"},
		{"fifo", "fifo"},
		{"q/B.java", "src/java/q/B.java"},
		{cwd + "/lib/x.js", "src/lib/x.js"},
		{"/builder/lib/x.js", "src/_2/lib/x.js"},
		{"/builder/node_modules/y/index.js", "/builder/node_modules/y/index.js"},
	} {
		if got := s.place(c.file); got != c.want {
			t.Errorf("%s is placed at %s, want %s", c.file, got, c.want)
		}
	}
}
