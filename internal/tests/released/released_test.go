package released

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/perfspewd/perfspewd/internal/profile/bundle"
	"github.com/perfspewd/perfspewd/internal/profile/code"
	"github.com/perfspewd/perfspewd/internal/testenv"
)

const release = "ae1f4f7"

// workshop is a folder with the release's source in "old", and its programs.
type workshop struct {
	*testing.T
	dir string
}

func (w workshop) run(name string, args ...string) string {
	w.Helper()
	cmd := exec.Command(name, args...)
	cmd.Dir, cmd.Env = w.dir, append(os.Environ(), "CGO_ENABLED=0")
	return testenv.Output(w, cmd)
}

func TestTheRelease(t *testing.T) {
	if testing.Short() || runtime.GOARCH != "amd64" {
		t.Skip("builds the release, and runs x86-64 code")
	}
	if exec.Command("git", "-C", testenv.Root(), "cat-file", "-e", release).Run() != nil {
		testenv.Missing(t, "a clone with the commit "+release)
	}
	testenv.Tool(t, "perf")
	w, now := workshop{t, testenv.Dir(t)}, testenv.Perfspewd(t)
	w.run("git", "-C", testenv.Root(), "archive", "--prefix=old/", "-o", filepath.Join(w.dir, "old.tar"), release)
	w.run("tar", "xf", "old.tar")
	w.run("go", "build", "-C", "old", "-trimpath", "-o", "..", "./cmd/perfspewd", "./examples/shapes")
	w.run("gcc", "-O2", "-Iold/include", "-o", "jit", filepath.Join(testenv.Root(), "internal/tests/released/testdata/jit.c"))
	testenv.Check(t, os.WriteFile(filepath.Join(w.dir, "app.lua"), []byte("spin()\nrepeat until done\n"), 0o644))

	for name, recorder := range map[string]string{"its bundles": "./perfspewd", "its header": now} {
		t.Run(name, func(t *testing.T) {
			w := workshop{t, w.dir}
			w.run(recorder, "record", "-o", "lines", "./jit")
			b, p, err := bundle.Load(filepath.Join(w.dir, "lines"))
			testenv.Check(t, err)
			if sum := p.Sum(); sum.All.Count != b.Samples || sum.Functions[0].Name != "step" {
				t.Errorf("%d of %d samples, most in %s", sum.All.Count, b.Samples, sum.Functions[0].Name)
			}
			testenv.Contains(t, w.run(now, "report", "--html", "lines"), "repeat until done")
			// The side file has the inlined call, and the unload.
			if listing := w.run(now, "annotate", "lines", "spin"); !strings.Contains(listing, "app.lua:2 in step") ||
				strings.Contains(listing, "to the end") {
				t.Errorf("annotate says:\n%s", listing)
			}

			w.run(recorder, "record", "-o", "graphs", "--mode", "ir-graph", "./jit")
			var listings []code.Listing
			testenv.Check(t, json.Unmarshal([]byte(w.run(now, "annotate", "--json", "graphs", "spin")), &listings))
			if passes := listings[0].Passes; len(passes) != 1 || passes[0].Blocks[0].Nodes[0].Samples == 0 {
				t.Errorf("the passes are %+v", passes)
			}
		})
	}
	t.Run("its feedback", func(t *testing.T) {
		w := workshop{t, w.dir}
		w.run("./perfspewd", "record", "-o", "shapes-profile", "./shapes")
		files, _ := filepath.Glob(filepath.Join(w.dir, "shapes-profile/jit/*.feedback"))
		if then := w.run("./perfspewd", "feedback", files[0]); w.run(now, "feedback", files[0]) != then || len(then) < 100 {
			t.Errorf("the release says:\n%s\nand we say:\n%s", then, w.run(now, "feedback", files[0]))
		}
	})
}
