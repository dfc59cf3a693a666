package testenv

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/perfspewd/perfspewd/internal/testenv/programs"
)

// Program installs a real program in a folder that any user can read, and
// returns that folder and the command to run in it.
func Program(t testing.TB, p programs.Program) (dir string, command []string) {
	t.Helper()
	Tool(t, p.Command[0])
	if !slices.Contains(p.Command, programs.H2Jar) {
		Tool(t, "npm")
	} else if _, err := os.Stat(programs.H2Jar); err != nil {
		Missing(t, "libh2-java; `make setup` installs it")
	}
	dir = Dir(t)
	Check(t, p.Install(dir))
	return dir, slices.Clone(p.Command)
}

// NodeModules returns the folder of the packages that scripts/npm pins.
func NodeModules(t testing.TB) string {
	t.Helper()
	Tool(t, "npm")
	return strings.TrimSpace(Run(t, "make", "-s", "--no-print-directory", "-C", Root(), "node-modules"))
}
