package record

import (
	"testing"

	"golang.org/x/sys/unix"

	"github.com/perfspewd/perfspewd/internal/profile"
	"github.com/perfspewd/perfspewd/internal/profile/bundle"
	"github.com/perfspewd/perfspewd/internal/runtimes"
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
		stack := p.AddStack(p.AddLocation("/bin/python", 1, "_PyEval_EvalFrameDefault").ID)
		if callers != "main" {
			stack = p.AddStack(p.Stacks[stack][0], p.AddLocation("jit/1.so", 1, callers).ID)
		}
		p.AddSample(profile.Sample{Stack: stack, Thread: p.AddThread(profile.Thread{}), Count: 100, Value: 100})
		s := &session{host: runtimes.NewHost(nil), builder: &builder{Options: Options{Notify: func(string) {}},
			bundle: &bundle.Draft{Bundle: &bundle.Bundle{}}}}
		if s.explainGaps(p); len(s.bundle.Warnings) != want {
			t.Errorf("under %s: %q", callers, s.bundle.Warnings)
		}
	}
}
