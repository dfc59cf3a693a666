//go:build runtimes

package record_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/perfspewd/perfspewd/internal/testenv"
)

// conda returns a program that `make test-runtimes` has installed.
func conda(t *testing.T, path string) string {
	return testenv.Tool(t, filepath.Join(os.Getenv("PERFSPEW_RUNTIMES"), path))
}

func TestCondaNode(t *testing.T) {
	j := newJob(t)
	j.record(0, conda(t, "nodejs/bin/node"), "hot.js")
	j.checkNamed("hot")
	j.checkLine("hot", "hot.js")
}

// jitCases runs each shell command, which prints whether its JIT is on.
func jitCases(t *testing.T, program string, cases map[string]string) {
	for command, jit := range cases {
		t.Run(command, func(t *testing.T) {
			j := newJob(t)
			j.env = []string{"PATH=" + filepath.Dir(program) + ":" + os.Getenv("PATH")}
			stdout, _ := j.record(0, "sh", "-c", command)
			if stdout != "jit "+jit+"\n" {
				t.Errorf("the output is %q, want the JIT %s", stdout, jit)
			}
			if jit == "on" || strings.Contains(command, "python") {
				j.checkNamed("hot")
			}
		})
	}
}

func TestCondaPython(t *testing.T) {
	jitCases(t, conda(t, "python/bin/python"), map[string]string{"python hot.py": "off", "PYTHON_JIT=1 python hot.py": "on"})
}

func TestCondaPythonJITWithoutEBPF(t *testing.T) {
	j := newJob(t).asPlainUser()
	j.env = []string{"PYTHON_JIT=1"}
	stdout, stderr := j.record(0, conda(t, "python/bin/python"), "hot.py")
	testenv.Contains(t, stdout, "jit on")
	top := j.profile().Sum().Functions[0]
	share := top.Self.Percent(top.Total)
	t.Logf("%s is named in %.1f%% of %d samples", top.Name, share, top.Total.Count)
	if top.Name != "hot" || share < 95 {
		t.Errorf("that is too few:\n%s", stderr)
	}
}

func TestCondaPythonKeepsItsPath(t *testing.T) {
	j := newJob(t)
	j.env = []string{"PYTHONPATH=" + j.dir, "PYTHONDONTWRITEBYTECODE=1"}
	testenv.Check(t, os.WriteFile(filepath.Join(j.dir, "sitecustomize.py"), []byte("print('mine')"), 0o644))
	python, code := conda(t, "python/bin/python"), "import sys; print(sys.path)"
	if got, _ := j.record(0, python, "-c", code); got != j.output(python, "-c", code) || !strings.HasPrefix(got, "mine\n") {
		t.Errorf("under record, Python prints %s", got)
	}
}

func TestCondaRuby(t *testing.T) {
	jitCases(t, conda(t, "ruby/bin/ruby"), map[string]string{
		"ruby hot.rb": "off", "ruby - <hot.rb": "off", "ruby --yjit hot.rb": "on", "ruby --zjit hot.rb": "on",
		"RUBY_YJIT_ENABLE=1 ruby hot.rb": "on", "ruby hot.rb enable": "on",
	})
}

// buildDotnet compiles NAME.cs, and returns the command that runs it.
func (j *job) buildDotnet(name string) []string {
	t := j.T
	dotnet := conda(t, "dotnet/lib/dotnet/dotnet")
	// The compiler alone needs no package feed.
	compiler, _ := filepath.Glob(filepath.Join(filepath.Dir(dotnet), "sdk/*/Roslyn/bincore/csc.dll"))
	core, _ := filepath.Glob(filepath.Join(filepath.Dir(dotnet), "shared/Microsoft.NETCore.App/*/System.Private.CoreLib.dll"))
	j.env = []string{"DOTNET_SYSTEM_GLOBALIZATION_INVARIANT=1", "DOTNET_CLI_TELEMETRY_OPTOUT=1"}
	j.output(dotnet, compiler[0], "-optimize", "-nologo", "-r:"+core[0], "-out:"+name+".dll", name+".cs")
	config := `{"runtimeOptions": {"framework": {"name": "Microsoft.NETCore.App", "version": "10.0.0"}}}`
	testenv.Check(t, os.WriteFile(filepath.Join(j.dir, name+".runtimeconfig.json"), []byte(config), 0o644))
	return []string{dotnet, name + ".dll"}
}

func TestCondaDotnetKeepsTheCallerOfALongLoop(t *testing.T) {
	j := newJob(t).asPlainUser()
	j.record(0, j.buildDotnet("loop")...)
	testenv.Contains(t, j.read("out/summary.md"), "OSR")
	j.checkStack("Shop::Sum(int32)", "Shop::Checkout()", "Shop::Main()")
}

func TestCondaPythonWithoutFramePointers(t *testing.T) {
	j := newJob(t).asPlainUser()
	python := conda(t, "python312/bin/python")
	if flags := j.output(python, "-m", "sysconfig"); strings.Contains(flags, "-fno-omit-frame-pointer") {
		t.Fatal("this Python keeps frame pointers")
	}
	j.record(0, python, "-c", "def hot(): return sum(i * i for i in range(3_000_000))\ndef warm(): hot()\nwarm()")
	j.checkStack("hot", "warm", "<module>")
}

func TestCondaPythonNamesItsChildren(t *testing.T) {
	j := newJob(t).asPlainUser()
	j.record(0, conda(t, "python/bin/python"), "-c", `import multiprocessing
def hot(): return sum(i * i for i in range(3_000_000))
multiprocessing.get_context("fork").Process(target=hot).start()`)
	j.checkNamed("hot")
}

func TestCondaDenoAndBun(t *testing.T) {
	for program, args := range map[string][]string{"deno/bin/deno": {"run", "--no-config", "hot.js"}, "bun/bin/bun": {"hot.js"}} {
		t.Run(program, func(t *testing.T) {
			j := newJob(t).asPlainUser()
			j.record(0, append([]string{conda(t, program)}, args...)...)
			j.checkNamed("hot")
		})
	}
}

func TestCondaAdvice(t *testing.T) {
	checkAdvice(t, map[string][]string{
		"only the methods that its JIT has compiled": {conda(t, "ruby/bin/ruby"), "hot.rb"},
		"recurse deeper": {conda(t, "python/bin/python"), "-c", "import sys; sys.setrecursionlimit(10**6); sum(range(10**7))"},
		"after a fork":   {conda(t, "python313/bin/python"), "-c", "import os; os.fork() or os._exit(0); sum(range(10**7))"},
		"-E, -I, -S":     {conda(t, "python/bin/python"), "-I", "hot.py"},
	})
}

func TestCondaDotnet(t *testing.T) {
	j := newJob(t)
	j.record(0, j.buildDotnet("hot")...)
	j.checkNamed("Program::Hot")
	testenv.Contains(t, j.read("out/summary.md"), "`Program::Hot(int32)`", "OptimizedTier1")
}

func TestCondaActionlint(t *testing.T) {
	j := newJob(t)
	for _, workflow := range testenv.Snippets(t, "docs/ci.md", "yaml", 1) {
		cmd := j.command(conda(t, "actionlint/bin/actionlint"), "-")
		cmd.Stdin = strings.NewReader(workflow)
		j.run(0, cmd)
	}
}

// checkStack wants each sample that has the first function to have the others, and only those, above it.
func (j *job) checkStack(want ...string) {
	j.Helper()
	p, seen := j.profile(), false
	for _, s := range p.Samples {
		var names []string
		for l := range p.Walk(s) {
			if name := l.Frames[0].Function.Name; l.JIT() && (len(names) > 0 || name == want[0]) {
				names = append(names, name)
			}
		}
		if seen = seen || len(names) > 0; len(names) > 0 && !slices.Equal(names, want) {
			j.Errorf("%d samples have the stack %q", s.Count, names)
		}
	}
	if !seen {
		j.Errorf("%s has no samples", want[0])
	}
}
