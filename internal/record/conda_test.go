//go:build runtimes

package record_test

import (
	"os"
	"path/filepath"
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
	j := newJob(t)
	j.env = []string{"PYTHON_JIT=1"}
	// A plain user may not reach the runtimes, so root gives up its capabilities.
	args := []string{"perfspewd", "record", "-o", "out", conda(t, "python/bin/python"), "hot.py"}
	if os.Geteuid() == 0 {
		args = append([]string{"setpriv", "--bounding-set=-all"}, args...)
	}
	stdout, stderr := j.run(0, j.command(args[0], args[1:]...))
	testenv.Contains(t, stdout+stderr, "jit on", "eBPF needs")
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

func TestCondaDotnet(t *testing.T) {
	j := newJob(t)
	dotnet := conda(t, "dotnet/lib/dotnet/dotnet")
	// The compiler alone needs no package feed.
	compiler, _ := filepath.Glob(filepath.Join(filepath.Dir(dotnet), "sdk/*/Roslyn/bincore/csc.dll"))
	core, _ := filepath.Glob(filepath.Join(filepath.Dir(dotnet), "shared/Microsoft.NETCore.App/*/System.Private.CoreLib.dll"))
	j.env = []string{"DOTNET_SYSTEM_GLOBALIZATION_INVARIANT=1", "DOTNET_CLI_TELEMETRY_OPTOUT=1"}
	j.output(dotnet, compiler[0], "-optimize", "-nologo", "-r:"+core[0], "-out:hot.dll", "hot.cs")
	config := `{"runtimeOptions": {"framework": {"name": "Microsoft.NETCore.App", "version": "10.0.0"}}}`
	testenv.Check(t, os.WriteFile(filepath.Join(j.dir, "hot.runtimeconfig.json"), []byte(config), 0o644))
	j.record(0, dotnet, "hot.dll")
	j.checkNamed("Program::Hot")
	testenv.Contains(t, j.read("out/summary.md"), "| OptimizedTier1 | `Program::Hot(int32)` |")
}

func TestCondaActionlint(t *testing.T) {
	j := newJob(t)
	for _, workflow := range testenv.Snippets(t, "docs/ci.md", "yaml", 1) {
		cmd := j.command(conda(t, "actionlint/bin/actionlint"), "-")
		cmd.Stdin = strings.NewReader(workflow)
		j.run(0, cmd)
	}
}
