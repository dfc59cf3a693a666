package runtimes

import (
	"slices"
	"testing"

	"github.com/perfspewd/perfspewd/internal/testenv"
)

func TestSwitchesKeepTheUsersOwn(t *testing.T) {
	t.Setenv("PYTHONPATH", "lib")
	t.Setenv("PHP_INI_SCAN_DIR", "")
	t.Setenv("DOTNET_PerfMapEnabled", "3")
	h := NewHost(nil)
	_, env, err := h.SwitchOn([]string{"true"})
	testenv.Check(t, err)
	defer RemoveDumps(h.Dumps)
	for _, want := range []string{"PYTHONPATH=" + h.hooks + ":lib", "PHP_INI_SCAN_DIR=" + h.hooks, "DOTNET_PerfMapEnabled=3"} {
		if !slices.Contains(env, want) {
			t.Errorf("%s is not in %q", want, env)
		}
	}
}
