package record_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/perfspewd/perfspewd/internal/profile"
	"github.com/perfspewd/perfspewd/internal/profile/bundle"
	"github.com/perfspewd/perfspewd/internal/testenv"
)

func TestJVM(t *testing.T) {
	j := newJob(t).withAgent().asPlainUser()
	j.env = []string{"JAVA_TOOL_OPTIONS=-Dmine=1"}
	_, stderr := j.record(0, "--max-unnamed", "20", "--", "java", "Hot.java", "0")
	testenv.Contains(t, stderr, "-Dmine=1", "Hot.mix", "% named")
	j.checkNamed("Hot.")
	j.checkLine("Hot.mix", "Hot.java")
	if !slices.ContainsFunc(j.profile().Locations, func(l *profile.Location) bool {
		return len(l.Frames) == 2 && l.Frames[0].Function.Name == "Hot.mix" && l.Frames[1].Function.Name == "Hot.hot" && l.Frames[1].Line == 9
	}) {
		t.Error("Hot.mix is nowhere inlined at line 9")
	}

	// The bundle travels, and the sources stay behind.
	testenv.Check(t, os.Rename(filepath.Join(j.dir, "out"), filepath.Join(j.top, "moved")))
	testenv.Check(t, os.RemoveAll(j.dir))
	j.dir, j.plain = filepath.Join(j.top, "moved"), false
	testenv.Check(t, os.Remove(filepath.Join(j.dir, "report.html")))
	testenv.Contains(t, j.output("perfspewd", "report", "."), "Hot.mix", "Hot.java:3")
	testenv.Contains(t, j.read("report.html"), "% 1000033; // hot")
	testenv.Contains(t, j.output("go", "tool", "pprof", "-top", "-lines", "profile.pb.gz"), "Hot.mix /", "my checkout/Hot.java:3")
	testenv.Contains(t, j.output("go", "tool", "pprof", "-tags", "profile.pb.gz"), "process", "thread", "tier", "C2")
	j.checkPerf("Hot.hot", "Hot.java:3", "% 1000033; // hot")
}

// checkPerf runs stock perf in the bundle.
func (j *job) checkPerf(function, line, text string) {
	j.Helper()
	p, err := bundle.LoadProfile(j.dir)
	testenv.Check(j, err)
	symbol, counts := "", map[string]int64{}
	for _, s := range p.Samples {
		if name := p.Leaf(s).Symbol; strings.Contains(name, function) {
			if counts[name] += s.Count; counts[name] > counts[symbol] {
				symbol = name
			}
		}
	}
	testenv.Contains(j, j.output("perf", "report", "-f", "--stdio", "--no-children", "--no-inline", "-g", "none", "--sort", "sym"), symbol)
	testenv.Contains(j, j.output("perf", "annotate", "-f", "--stdio", "--print-line", symbol), line, text)
}

func TestJVMWithoutAgent(t *testing.T) {
	j := newJob(t).asPlainUser()
	testenv.Tool(t, "java")
	j.record(0, "java", "Hot.java", "0")
	j.checkNamed("Hot.")
	j.checkLine("Hot.mix", "Hot.java")
}

func TestAnotherUsersBundleCanBeHandedOver(t *testing.T) {
	testenv.NeedRoot(t)
	j := newJob(t).withAgent()
	j.output("javac", "Hot.java")
	j.record(0, "setpriv", "--reuid=65533", "--regid=65533", "--clear-groups", "java", "-XX:-UsePerfData", "Hot", "0")
	j.checkNamed("Hot.")
	j.asPlainUser().shell(1, "cat out/summary.md")
	j.plain = false
	j.output("chown", "-R", fmt.Sprint(nobody), "out")
	j.asPlainUser().output("cp", "-r", "out", "uploaded")
}

func TestIRTravels(t *testing.T) {
	j := newJob(t).withAgent()
	j.output("javac", "Hot.java")
	j.record(0, "--mode", "ir", "java", "Hot", "0")
	testenv.Check(t, os.Rename(filepath.Join(j.dir, "out"), filepath.Join(j.top, "moved")))
	j.dir = filepath.Join(j.top, "moved")
	testenv.Contains(t, j.output("perfspewd", "report", "--html", "."), "lrem")
	j.checkPerf("Hot.hot", "jit-", "lrem")
}

func TestNodeInAScript(t *testing.T) {
	j := newJob(t).asPlainUser()
	testenv.Tool(t, "node")
	j.env = []string{"NODE_OPTIONS=--title=mine"}
	stdout, _ := j.record(0, "sh", "-c", `sh -c 'node hot.js; node -p process.title'; true`)
	testenv.Contains(t, stdout, "mine")
	j.checkNamed("hot")
	j.checkLine("hot", "hot.js")
	testenv.Contains(t, j.read("out/stacks.folded"), "\nnode;")
}

// V8's table for baseline code would put the loop's samples on the line after it.

func TestNodeInAReadOnlyFolder(t *testing.T) {
	j := newJob(t).asPlainUser()
	cmd := j.command("perfspewd", "record", "-o", filepath.Join(j.dir, "out"), testenv.Tool(t, "node"), filepath.Join(j.dir, "hot.js"))
	cmd.Dir = "/"
	stdout, stderr := j.run(0, cmd)
	if stdout != "started\n" {
		t.Errorf("node printed %q", stdout)
	}
	testenv.Contains(t, stderr, "names but no lines")
	j.checkNamed("hot")
}

func TestKilledNode(t *testing.T) {
	j := newJob(t)
	testenv.Tool(t, "node")
	j.record(128+9, "--no-sources", "node", "hot.js", "crash")
	j.checkNamed("hot")
	if strings.Contains(j.read("out/report.html"), "Math.imul") {
		t.Error("--no-sources left source in the page")
	}
}

func TestNodeKeepsTheLogThatWasAskedFor(t *testing.T) {
	j := newJob(t)
	j.run(0, j.recorder(testenv.Tool(t, "node"), "--prof", "-e", "0"))
	if logs, _ := filepath.Glob(filepath.Join(j.dir, "isolate-*.log")); len(logs) != 1 {
		t.Errorf("the logs are %v", logs)
	}
}

func TestErlang(t *testing.T) {
	j := newJob(t).asPlainUser()
	j.output("erlc", "hot.erl")
	j.record(0, "erl", "-noshell", "-s", "hot", "main")
	j.checkNamed("hot:hot/2")
	j.checkLine("hot:hot/2", "hot.erl")
}

func TestPHP(t *testing.T) {
	j := newJob(t).asPlainUser()
	php := []string{testenv.Tool(t, "php"), "-dopcache.enable_cli=1", "-dopcache.file_update_protection=0"}
	stdout, _ := j.record(0, append(php, "-dopcache.jit_buffer_size=16M", "-dopcache.jit=tracing", "hot.php")...)
	testenv.Contains(t, stdout, "jit on")
	j.checkNamed("hot")
	stdout, _ = j.record(0, append(php, "hot.php")...)
	testenv.Contains(t, stdout, "jit off")
}

func TestNativeLines(t *testing.T) {
	j := newJob(t).asPlainUser()
	j.output("gcc", "-O2", "-g", "-fno-omit-frame-pointer", "-o", "hot", "hot.c")
	j.record(0, "--perf-arg=--call-graph=dwarf,1024", "./hot", "10")
	p := j.profile()
	top := p.Sum().Functions[0]
	if lines := profile.NewJudge(p).Lines(p.Samples, nil)[top.ID]; top.Name != "mix" || len(lines) == 0 || filepath.Base(lines[0].File) != "hot.c" {
		t.Errorf("the top function is %s, at %v", top.Name, lines)
	}
	testenv.Contains(t, j.read("out/stacks.folded"), ";main;hot;mix ")
	testenv.Contains(t, j.read("out/report.html"), "// hot")
}
