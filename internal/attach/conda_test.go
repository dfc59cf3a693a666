//go:build runtimes

package attach_test

import (
	"os"
	"path/filepath"
	"regexp"
	"testing"
)

var runtimes = os.Getenv("PERFSPEW_RUNTIMES")

func julia(*testing.T) []string {
	return []string{"env", "ENABLE_GDBLISTENER=1", filepath.Join(runtimes, "julia/bin/julia"), "testdata/hot.jl"}
}

func TestJuliaInlineFrames(t *testing.T) {
	_, stacks, _ := record(t, "", append(append([]string{"--"}, julia(t)...), "300")...)
	if !regexp.MustCompile(`;julia_hot_\d+;/ `).MatchString(stacks) {
		t.Errorf("no division is inlined in hot:\n%s", stacks)
	}
}

func init() {
	conda := func(runtime, pythonJIT string) func(*testing.T) []string {
		python := filepath.Join(runtimes, runtime, "bin/python")
		return func(*testing.T) []string {
			return []string{"env", "PYTHON_JIT=" + pythonJIT, python, "testdata/hot.py", runtime}
		}
	}
	workloads = append(workloads,
		workload{"numba", conda("numba", "0"), "__main__::hot(long long)", ""},
		workload{"python", conda("python", "1"), "py::jit:executor", ""},
		workload{"julia", julia, "julia_hot", ""},
		// This build has no probes, and a newer layout of the code cache.
		workload{"openjdk", java(filepath.Join(runtimes, "openjdk/bin/java")), "C2: Hot.hot (Hot.java:", ""},
	)
}
