package record_test

import (
	"archive/zip"
	"bytes"
	"compress/gzip"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/perfspewd/perfspewd/internal/profile/bundle"
	"github.com/perfspewd/perfspewd/internal/testenv"
)

// hotLine is a part of hot.js that no function's name holds.
const hotLine = "1103515245"

func (j *job) write(name, text string) {
	j.Helper()
	path := filepath.Join(j.dir, name)
	testenv.Check(j, os.MkdirAll(filepath.Dir(path), 0o755))
	testenv.Check(j, os.WriteFile(path, []byte(text), 0o644))
	testenv.Check(j, os.Chmod(path, 0o644))
}

// contents returns the text of each file under dir, unpacked.
func (j *job) contents(dir string) map[string]string {
	j.Helper()
	files, top := map[string]string{}, os.DirFS(filepath.Join(j.dir, dir))
	testenv.Check(j, fs.WalkDir(top, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := fs.ReadFile(top, name)
		if packed, notPacked := gzip.NewReader(bytes.NewReader(data)); notPacked == nil {
			data, err = io.ReadAll(packed)
		}
		files[name] = string(data)
		return err
	}))
	return files
}

func (j *job) checkAbsent(dir, secret, except string) {
	j.Helper()
	for name, text := range j.contents(dir) {
		if name != except && strings.Contains(text, secret) {
			j.Errorf("%s holds %q", name, secret)
		}
	}
}

func (j *job) checkModes(dir string, want fs.FileMode) {
	j.Helper()
	for name := range j.contents(dir) {
		info, err := os.Lstat(filepath.Join(j.dir, dir, name))
		if testenv.Check(j, err); info.Mode() != want {
			j.Errorf("%s has mode %v, want %v", name, info.Mode(), want)
		}
	}
}

// shell runs a script, which must end with the given status.
func (j *job) shell(status int, script string) (stderr string) {
	j.Helper()
	_, stderr = j.run(status, j.command("sh", "-ec", "umask 022\n"+script))
	return stderr
}

func TestTheUsersFilesSurvive(t *testing.T) {
	j := newJob(t)
	const record = "perfspewd record -o . node hot.js briefly"
	j.shell(0, record)
	mine := []string{"src/main.c", "src/hot.js", "jit/notes.txt"}
	for _, name := range mine {
		j.write(name, "mine")
	}
	j.shell(0, record+"; perfspewd report .")
	for _, name := range mine {
		if j.read(name) != "mine" {
			t.Errorf("%s was replaced", name)
		}
	}
	testenv.Contains(t, j.read("report.html"), hotLine)
	if dumps, _ := filepath.Glob(filepath.Join(j.dir, "jit/jitted-*")); len(dumps) != 1 {
		t.Errorf("the bundle has the ELF files %q", dumps)
	}

	j.write("summary.md", "mine")
	testenv.Contains(t, j.shell(1, "perfspewd record -o . touch ran"), "already holds summary.md")
	testenv.Contains(t, j.shell(0, "perfspewd report ."), "not written again")
	// The command itself takes the name.
	testenv.Contains(t, j.shell(1, "rm summary.md; perfspewd record -o . sh -c 'printf mine > summary.md'"),
		"samples are kept")
	if j.read("summary.md") != "mine" {
		t.Error("summary.md was replaced")
	}
}

func TestAFailedRecordingKeepsTheLastOne(t *testing.T) {
	j := newJob(t)
	j.record(0, "true")
	before := j.contents("out")
	j.record(1, "--perf-arg=--typo", "true")
	if !maps.Equal(before, j.contents("out")) {
		t.Error("the bundle changed")
	}
	j.shell(1, "perfspewd record -o new/out --perf-arg=--typo true")
	j.shell(0, "test ! -e new")
}

func TestNearlyFullDisk(t *testing.T) {
	j := newJob(t)
	testenv.NeedRoot(t)
	// The bundle is a mount point. The command leaves room for the samples alone, and its map is too large.
	const script = `mkdir disk; mount -t tmpfs -o size=6m none disk
		perfspewd record -o disk true
		perfspewd record -o disk sh -c 'echo $$ > pid; seq -f "%.0f0 10 name" 500000 > /tmp/perf-$$.map
			head -c $(($(stat -f -c "%a * %S" disk) - 512 * 1024)) /dev/zero > disk/filler'
		test "$(wc -l < /tmp/perf-$(cat pid).map)" = 500000
		rm disk/filler /tmp/perf-$(cat pid).map; cp -r disk out`
	_, stderr := j.run(0, j.command("unshare", "--mount", "sh", "-ec", script))
	testenv.Contains(t, stderr, "no space left")
	testenv.Contains(t, j.read("out/summary.md"), "samples", "stays where it is")
	testenv.Contains(t, j.read("out/report.html"), "</html>")
	if j.profile().Sum().All.Count == 0 {
		t.Error("the profile is empty")
	}
	for name := range j.contents("out") {
		if strings.HasSuffix(name, ".map") {
			t.Errorf("%s is a part of a copy", name)
		}
	}
}

func TestNoSources(t *testing.T) {
	j := newJob(t)
	j.write("dist/a:pp.js", j.read("hot.js"))
	j.shell(0, "perfspewd record -o dist node dist/a:pp.js briefly")
	testenv.Contains(t, j.read("dist/report.html"), hotLine)
	j.shell(0, "perfspewd record -o dist --no-sources node dist/a:pp.js briefly; perfspewd report dist")
	j.checkAbsent("dist", hotLine, "a:pp.js")
	testenv.Contains(t, j.shell(1, "perfspewd report --source . dist"), "--no-sources")

	j.shell(0, "perfspewd record -o out node hot.js briefly; perfspewd report --no-sources out")
	j.checkAbsent("out", hotLine, "")
}

func TestNothingIsMoreReadableThanItsOriginal(t *testing.T) {
	j := newJob(t)
	for script, want := range map[string]fs.FileMode{
		"perfspewd record -o out node hot.js briefly":                                       0o644,
		"umask 027; perfspewd record -o out true":                                           0o640,
		"install -m 600 hot.js own.js; perfspewd record -o out node own.js briefly":         0o600,
		"mkdir -m 700 own; cp hot.js own; perfspewd record -o out node own/hot.js briefly":  0o600,
		"perfspewd record -o out sh -c 'umask 077; echo 1 1 name > /tmp/perf-$$.map'":       0o600,
		"gcc -O2 -o secret hot.c; chmod 700 secret; perfspewd record -o out ./secret 5 >&2": 0o600,
	} {
		j.shell(0, script+"; umask 022; perfspewd report out")
		if j.checkModes("out", want); t.Failed() {
			t.Fatal("after " + script)
		}
	}
}

func TestAnotherUsersProcessStaysPrivate(t *testing.T) {
	j := newJob(t).asPlainUser()
	testenv.NeedRoot(t)
	node := j.start(j.command("node", "--perf-basic-prof", "hot.js", "forever", "--token=hunter2"))
	j.plain = false
	j.record(0, "-p", strconv.Itoa(node.Process.Pid), "--duration", "200ms")
	j.checkModes("out", 0o600)
	j.checkAbsent("out", "hunter2", "")
}

func TestTheCommandLineStaysOut(t *testing.T) {
	j := newJob(t)
	j.record(0, "--perf-arg=-F777", "env", "KEY=hunter2", "node", "hot.js", "briefly",
		"https://me:hunter2@localhost/", "--token=hunter2", "--password", "hunter2", "-phunter2")
	j.checkAbsent("out", "hunter2", "")
	j.checkAbsent("out", "-F777", "")
	testenv.Contains(t, j.read("out/summary.md"), "env … node hot.js briefly … --token=… …")
	j.record(0, "--title", "nightly <b>", "true")
	testenv.Contains(t, j.read("out/summary.md"), "`nightly <b>`")
	testenv.Contains(t, j.read("out/report.html"), "nightly &lt;b&gt;")
}

func TestReportOfStockPerfsRecording(t *testing.T) {
	j := newJob(t)
	for _, output := range []string{"-o stock.data", "-o - > stock.data"} {
		j.shell(0, "perf record -k mono -g -e cpu-clock "+output+" -- node --perf-prof hot.js briefly --token=hunter2")
		before := j.contents(".")
		j.shell(0, "chmod 600 stock.data; perfspewd report -o out stock.data; cd out; perf report --stdio > /dev/null")
		j.checkNamed("hot")
		j.checkAbsent("out", "hunter2", "")
		j.checkModes("out", 0o600)
		testenv.Check(t, os.RemoveAll(filepath.Join(j.dir, "out")))
		if !maps.Equal(before, j.contents(".")) {
			t.Error("the recording's own files changed")
		}
	}
}

func TestReportFinishesAKilledRecording(t *testing.T) {
	j := newJob(t)
	cmd := j.start(j.recorder("--title", "killed job", testenv.Tool(t, "node"), "hot.js", "forever"))
	testenv.Eventually(t, "samples are on the disk", func() bool {
		raws, _ := filepath.Glob(filepath.Join(j.dir, "out/.*/raw.data"))
		info, err := os.Stat(strings.Join(raws, ""))
		return err == nil && info.Size() > 100<<10
	})
	testenv.Check(t, syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL))
	_ = cmd.Wait()
	testenv.Contains(t, j.shell(1, "perfspewd diff out out"), "did not finish")
	j.shell(0, "perfspewd report out")
	j.checkNamed("hot")
	testenv.Contains(t, j.read("out/summary.md"), "killed job", "was killed")
	if left, _ := filepath.Glob(filepath.Join(j.dir, "out/.*")); left != nil {
		t.Errorf("%q is left", left)
	}
	for pid := range testenv.Dumps(filepath.Join(j.dir, "out/jit")) {
		os.Remove("/tmp/perf-" + strconv.Itoa(pid) + ".map")
	}
}

func TestSourceJar(t *testing.T) {
	j := newJob(t).withAgent()
	var jar bytes.Buffer
	archive := zip.NewWriter(&jar)
	file, err := archive.Create("module/Hot.java")
	testenv.Check(t, err)
	_, err = io.WriteString(file, j.read("Hot.java"))
	testenv.Check(t, err)
	testenv.Check(t, archive.Close())
	j.write("../repository/hot/1.0/hot-1.0-sources.jar", jar.String())
	const line = "% 1000033; // hot"

	j.shell(0, "javac Hot.java; rm Hot.java; perfspewd record -o out java Hot 300")
	j.checkAbsent("out", line, "")
	j.shell(0, "perfspewd report --source ../bin --source ../repository out; perfspewd report out")
	testenv.Contains(t, j.read("out/report.html"), line)
	j.record(0, "--source", "../repository/hot/1.0/hot-1.0-sources.jar", "java", "Hot", "300")
	testenv.Contains(t, j.read("out/report.html"), line)
	testenv.Contains(t, j.shell(1, "perfspewd record -o out --source hot.c touch ran"), "a folder or a source jar")
}

func TestAppend(t *testing.T) {
	j := newJob(t).asPlainUser()
	j.shell(0, `perfspewd record --append -o out --title thrice node hot.js briefly
		perfspewd record --append -o out sleep 0.3`)
	testenv.Contains(t, j.read("out/report.html"), hotLine, "thrice")
	j.write("hot.js", j.read("hot.js")+"\n")
	testenv.Contains(t, j.shell(0, "perfspewd record --append -o out node hot.js briefly"),
		"src/hot.js changed between the runs")
	testenv.Contains(t, j.output("sh", "-c", "cd out; perf report --stdio -i jit/run-3/perf.data"), "hot.js")

	b, p, err := bundle.Load(filepath.Join(j.dir, "out"))
	testenv.Check(t, err)
	if len(b.Runs) != 3 || p.Runs() != 3 || b.Samples != p.Sum().All.Count {
		t.Fatalf("the profile has %d runs, and the manifest %+v", p.Runs(), b.Runs)
	}
	if sleep := b.Runs[1]; sleep.WallSeconds < 0.3 || sleep.CPUSeconds <= 0 ||
		sleep.CPUSeconds >= b.Runs[0].CPUSeconds {
		t.Errorf("the runs are %+v", b.Runs)
	}
	j.shell(0, "perfspewd record --append -o out --no-sources true; perfspewd record --append -o out node hot.js briefly")
	j.checkAbsent("out", hotLine, "")
	j.shell(0, "perfspewd record -o out true; test ! -e out/jit/run-2")
}
