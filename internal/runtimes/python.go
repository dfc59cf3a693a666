package runtimes

import (
	"debug/elf"
	"regexp"
	"strings"

	"github.com/perfspewd/perfspewd/internal/addrspace/unwind"
)

var python = Runtime{
	Name:        "python",
	Binaries:    []string{"python", "python[23]*", "libpython[23]*"},
	Switch:      switchPython,
	OwnSwitches: []string{"-X perf", "-Xperf", "PYTHONPERFSUPPORT", "PYTHON_PERF_JIT_SUPPORT"},
	Advise:      advisePython,
	Walker:      newPythonWalker,

	Parse: forms(
		form{"py::", regexp.MustCompile(`^py::(?P<name>jit:.*)$`), pythonJIT},
		form{"py::", regexp.MustCompile(`^py::(?P<name>[^:]*):(?P<file>.*)$`), "Python"},
	),
	Tiers: Tiers{Helper: []string{pythonJIT}, Interpreted: []string{"Python"}},
	Judge: judgePython,
	Glue: []string{"_PyEval_", "PyObject_Call", "PyObject_Vectorcall", "_PyObject_Vectorcall", "_PyObject_MakeTpCall",
		"_Py_VectorCall", "_Py_Call", "_Py_BuiltinCall", "_PyCall", "cfunction_", "method_vectorcall"},
	Compiler: Work{Symbols: []string{"_PyAST_Compile", "_PyParser_", "_PyPegen_", "_PyOptimizer_Optimize",
		"_PyJIT_Compile"}},
	Collector: Work{Symbols: []string{"gc_collect", "_PyGC_Collect", "_Py_RunGC"}},
}

// switchPython has it load hooks/sitecustomize.py.
func switchPython(h *Host) Switch { return setting(before("PYTHONPATH", h.hooks, ":")) }

func advisePython(h *Host, gap Gap) string {
	switch {
	case gap.Share < worthAWord:
		return ""
	case h.noted("python-recursion"):
		return "Python's calls have no names from where the program could recurse deeper than the C stack allows; " +
			"if it never goes 3,000 calls deep, run python -X perf"
	case h.noted("python-fork"):
		return "Python's calls have no names after a fork, as that would crash the child in this release; " +
			"use 3.13.14, 3.14.6 or later"
	case gap.Bare < worthAWord:
		return ""
	case h.started():
		return "Python functions have no names; that takes Python 3.12 or later, and -X perf " +
			"where -E, -I, -S or a new PYTHONPATH keeps our hook out"
	}
	return "Python functions have no names; start Python 3.12 or later with -X perf"
}

const pythonInterpreter = "_PyEval_EvalFrameDefault"

// pythonJIT's code has one name, whichever function it was compiled from.
const pythonJIT = "Python JIT"

func judgePython(n Name) Role {
	if role, ok := installed(n.File, "site-packages", "dist-packages"); ok {
		return role
	}
	if hasPrefix(n.File, []string{"<frozen importlib", "<frozen runpy"}) {
		return Role{Kind: Helper} // The loader.
	}
	return libraryIf(strings.HasPrefix(n.File, "<frozen ") || strings.Contains(n.File, "/lib/python3"))
}

// EntersOwnJIT reports whether a native function calls generated code that works for the function being interpreted.
func EntersOwnJIT(symbol string) bool { return strings.HasPrefix(symbol, pythonInterpreter) }

// A pythonWalker steps over trampolines. They have no unwind rules, and on x86-64
// and riscv64 a frame pointer only in some builds.
type pythonWalker struct {
	*unwind.Process
	returns map[uint64]bool // Whether an address is where a trampoline's call returns.
}

func newPythonWalker(p *unwind.Process) unwind.Walker { return &pythonWalker{p, map[uint64]bool{}} }

// trampolineCalls call the fourth argument, which is the interpreter: call *%rcx, blr x3 and jalr a3.
var trampolineCalls = map[elf.Machine]string{
	elf.EM_X86_64: "\xff\xd1", elf.EM_AARCH64: "\x60\x00\x3f\xd6", elf.EM_RISCV: "\x82\x96",
}

func (w *pythonWalker) Step(s *unwind.Stack, chain []uint64) ([]uint64, unwind.Step) {
	if s.Interrupted || !w.returnsToTrampoline(s, chain[len(chain)-1]) {
		return chain, unwind.Foreign
	}
	// Its frame is two words: the caller's frame pointer if it keeps one, and the return address.
	saved, _ := s.Word(s.SP)
	pc, inCopy := s.Word(s.SP + 8)
	switch {
	case s.FP == s.SP && s.Machine != elf.EM_RISCV && !inCopy:
		return chain, unwind.Foreign // The kernel's own walk goes on from here.
	case s.FP != s.SP || s.Machine == elf.EM_RISCV:
		saved = s.FP
	}
	chain = append(chain, s.PC)
	if !inCopy || !s.Return(pc, s.SP+16, saved) {
		return chain, unwind.Stopped
	}
	return chain, unwind.Stepped
}

func (w *pythonWalker) returnsToTrampoline(s *unwind.Stack, callee uint64) bool {
	if is, known := w.returns[s.PC]; known {
		return is
	}
	call := trampolineCalls[s.Machine]
	code := make([]byte, len(call))
	if _, err := w.Memory.ReadAt(code, int64(s.PC)-int64(len(code))); err != nil {
		// The process has gone. Only a trampoline calls the interpreter from generated code.
		const shortest = 32 << 10
		start, found := w.Symbol(pythonInterpreter)
		return found && callee-start < shortest
	}
	w.returns[s.PC] = string(code) == call
	return w.returns[s.PC]
}
