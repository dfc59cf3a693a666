package record

import (
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/perfspewd/perfspewd/internal/profile"
	"github.com/perfspewd/perfspewd/internal/profile/bundle"
	"github.com/perfspewd/perfspewd/internal/testenv"
)

func TestExplainDenial(t *testing.T) {
	testenv.Contains(t, explainDenial(unix.EACCES, 4).Error(), "is 4", "sysctl kernel.perf_event_paranoid=2")
	testenv.Contains(t, explainDenial(unix.EPERM, 2).Error(), "--cap-add PERFMON")
	testenv.Contains(t, explainDenial(unix.ENOSYS, 0).Error(), "no perf events")
}

func TestPythonWithoutNamesIsExplained(t *testing.T) {
	for callers, want := range map[string]int{"main": 1, "py::hot:/hot.py": 0} {
		p := &profile.Profile{}
		p.Samples = []profile.Sample{{Count: 1, Value: 1, Stack: []*profile.Location{
			p.AddLocation("/bin/python", 1, "_PyEval_EvalFrameDefault"), p.AddLocation("jit/1.so", 1, callers),
		}}}
		s := &session{Options: Options{Notify: func(string) {}}, bundle: &bundle.Bundle{}}
		if s.explainGaps(p); len(s.bundle.Warnings) != want {
			t.Errorf("under %s: %q", callers, s.bundle.Warnings)
		}
	}
}

func TestSources(t *testing.T) {
	cwd := testenv.Dir(t)
	for _, name := range []string{"app/main/java/p/A.java", "one/util.erl", "two/util.erl", "a:b.js", "private.js"} {
		testenv.Check(t, os.MkdirAll(filepath.Dir(filepath.Join(cwd, name)), 0o755))
		testenv.Check(t, os.WriteFile(filepath.Join(cwd, name), []byte(name), 0o644))
	}
	testenv.Check(t, os.Chmod(filepath.Join(cwd, "private.js"), 0o600))
	testenv.Check(t, unix.Mkfifo(filepath.Join(cwd, "fifo"), 0o644))
	b, err := bundle.Create(filepath.Join(cwd, "out"))
	testenv.Check(t, err)

	// The process is another user's.
	s := &sources{bundle: b, root: "/", cwd: cwd, uid: os.Geteuid() + 1, placed: map[string]string{}}
	for file, want := range map[string]string{
		"p/A.java":            "src/app/main/java/p/A.java",
		cwd + "/a:b.js":       "src/a_b.js",
		cwd + "/out/jit/x.ir": "jit/x.ir",
		"util.erl":            "util.erl",
		"private.js":          "private.js",
		"fifo":                "fifo",
	} {
		if got := s.place(file); got != want {
			t.Errorf("%s is placed at %s, want %s", file, got, want)
		}
	}
}
