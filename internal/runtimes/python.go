package runtimes

var python = Runtime{
	Name:        "python",
	Binaries:    []string{"python", "python[23]*", "libpython[23]*"},
	Interpreter: []string{"_PyEval_EvalFrameDefault*"},
	Switch:      switchPython,
	Advise:      advisePython,
}

// switchPython has it load hooks/sitecustomize.py.
func switchPython(h *Host) []Setting { return []Setting{before("PYTHONPATH", h.hooks, ":")} }

func advisePython(_ *Host, gap Gap) string {
	if gap.Bare < worthAWord {
		return ""
	}
	return "Python functions have no names; that takes Python 3.12 or later"
}
