package runtimes

import (
	"regexp"
	"strings"
)

var python = Runtime{
	Name:        "python",
	Binaries:    []string{"python", "python[23]*", "libpython[23]*"},
	Interpreter: []string{"_PyEval_EvalFrameDefault*"},
	Switch:      switchPython,
	Advise:      advisePython,

	Parse: forms(
		form{"py::", regexp.MustCompile(`^py::(?P<name>jit:.*)$`), pythonJIT},
		form{"py::", regexp.MustCompile(`^py::(?P<name>[^:]*):(?P<file>.*)$`), "Python"},
	),
	Judge:     judgePython,
	Compiler:  Work{Symbols: []string{"_PyAST_Compile", "_PyParser_", "_PyPegen_", "_PyOptimizer_Optimize", "_PyJIT_Compile"}},
	Collector: Work{Symbols: []string{"gc_collect", "_PyGC_Collect", "_Py_RunGC"}},
}

// switchPython has it load hooks/sitecustomize.py.
func switchPython(h *Host) []Setting { return []Setting{before("PYTHONPATH", h.hooks, ":")} }

func advisePython(_ *Host, gap Gap) string {
	if gap.Bare < worthAWord {
		return ""
	}
	return "Python functions have no names; that takes Python 3.12 or later"
}

// pythonJIT's code has one name, whichever function it was compiled from.
const pythonJIT = "Python JIT"

func judgePython(n Name) Role {
	if role, ok := installed(n.File, "site-packages", "dist-packages"); ok {
		return role
	}
	return libraryIf(strings.HasPrefix(n.File, "<frozen ") || strings.Contains(n.File, "/lib/python3"))
}

// EntersOwnJIT reports whether a native function calls generated code that works for the function being interpreted.
func EntersOwnJIT(symbol string) bool { return strings.HasPrefix(symbol, "_PyEval_EvalFrameDefault") }
