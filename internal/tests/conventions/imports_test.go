package conventions

import (
	"slices"
	"strings"
	"testing"

	"github.com/perfspewd/perfspewd/internal/testenv"
)

const module = "github.com/perfspewd/perfspewd/"

// The layers of docs/architecture.md, from the bottom.
const (
	models = iota
	formats
	parts
	work
	orchestration
	commands
)

var layers = [...][]string{
	models:        {"debuginfo", "lock", "internal/cursor", "internal/text", "internal/objfile/ehframe"},
	formats:       {"jitdump", "perfmap", "irfile", "feedback"},
	work:          {"client", "feedback/probe", "internal/daemon/spewer", "internal/inject", "internal/check", "internal/profile/report", "internal/profile/diff", "internal/profile/advice"},
	orchestration: {"internal/record", "internal/demo", "internal/attach", "internal/trace", "internal/daemon/slabsaver", "internal/daemon"},
	commands:      {"cmd/perfspewd"},
}

func layerOf(name string) int {
	for layer, names := range layers {
		if slices.Contains(names, name) {
			return layer
		}
	}
	return parts
}

// list maps each package to a field of `go list`, without the standard library.
func list(t *testing.T, field string, patterns ...string) map[string][]string {
	if testing.Short() {
		t.Skip("runs the go command")
	}
	packages := map[string][]string{}
	args := append([]string{"list", "-C", testenv.Root(), "-f", "{{.ImportPath}} {{join ." + field + ` " "}}`}, patterns...)
	for line := range strings.Lines(testenv.Run(t, "go", args...)) {
		names := slices.DeleteFunc(strings.Fields(line), func(name string) bool { return !strings.Contains(strings.Split(name, "/")[0], ".") })
		packages[strings.TrimPrefix(names[0], module)] = names[1:]
	}
	return packages
}

func TestImportsPointDownward(t *testing.T) {
	for name, imports := range list(t, "Imports", "./...") {
		if strings.HasPrefix(name, "bench/") || strings.HasPrefix(name, "examples/") {
			continue
		}
		for _, imported := range imports {
			own, ours := strings.CutPrefix(imported, module)
			if (ours && layerOf(own) > layerOf(name)) || (strings.HasPrefix(imported, "go.uber.org/zap") && layerOf(name) < orchestration) {
				t.Errorf("%s imports %s", name, imported)
			}
		}
	}
}

func TestTheCoreStandsAlone(t *testing.T) {
	for name, needs := range list(t, "Deps", "./client", "./internal/daemon", "./internal/inject") {
		for _, need := range needs {
			foreign := !strings.HasPrefix(need, module) && !strings.HasPrefix(need, "golang.org/x/sys/")
			if strings.HasPrefix(need, module+"feedback") || (name == "client" && foreign) {
				t.Errorf("%s needs %s", name, need)
			}
		}
	}
}
