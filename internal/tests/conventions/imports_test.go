package conventions

import (
	"slices"
	"strings"
	"testing"

	"github.com/perfspewd/perfspewd/internal/testenv"
)

const module = "github.com/perfspewd/perfspewd/"

// allowed names what each package may import of ours, without "internal/", and whether it may log
// with zap. The commands, the examples and the benchmarks may import anything.
var allowed = map[string]string{
	// The public packages.
	"agents/jvmti/test": ``,
	"client":            `debuginfo wire wire/ring wire/shm`,
	"debuginfo":         ``,
	"feedback":          ``,
	"feedback/probe":    `client feedback wire`,
	"irfile":            `text`,
	"jitdump":           `cursor debuginfo objfile/ehframe`,
	"lock":              ``,
	"packaging":         ``,
	"perfmap":           `text`,

	// Those under internal/.
	"addrspace": `addrspace/unwind debuginfo dumpfile jitdump objfile objfile/ehframe perfdata perfmap
		proc text wire`,
	"addrspace/unwind": `objfile/disasm objfile/ehframe wire`,
	"attach": `attach/hook attach/object attach/probe attach/tree daemon debuginfo dumpfile objfile
		runtimes/hotspot text wire zap`,
	"attach/hook":   `cursor objfile wire`,
	"attach/object": `cursor debuginfo objfile objfile/ehframe`,
	"attach/probe":  `attach/hook`,
	"attach/tree":   `proc`,
	"check":         `addrspace dumpfile dumpfile/sidefile inject jitdump perfdata perfmap text`,
	"cursor":        ``,
	"daemon": `daemon/spewer debuginfo dumpfile lock objfile/ehframe proc text wire wire/ring
		wire/shm zap`,
	"daemon/mapfile":   `daemon/safefile lock perfmap`,
	"daemon/safefile":  `lock`,
	"daemon/slabsaver": `daemon feedback wire`,
	"daemon/spewer": `daemon/mapfile daemon/safefile debuginfo dumpfile dumpfile/sidefile irfile jitdump
		lock objfile/ehframe perfmap proc text wire`,
	"demo":              `client daemon demo/compiler demo/program text wire`,
	"demo/asm":          ``,
	"demo/compiler":     `demo/asm`,
	"demo/program":      ``,
	"dumpfile":          `debuginfo dumpfile/sidefile jitdump objfile/ehframe perfmap text wire`,
	"dumpfile/sidefile": `cursor debuginfo wire`,
	"inject":            `addrspace objfile/disasm objfile/elfobj perfdata perfmap text`,
	"objfile":           `cursor debuginfo objfile/ehframe perfmap`,
	"objfile/disasm":    ``,
	"objfile/ehframe":   `cursor`,
	"objfile/elfobj":    `debuginfo objfile/ehframe`,
	"perfdata":          `cursor`,
	"perfdata/perftest": ``,
	"perfdata/sampler":  `perfdata`,
	"proc":              `text wire`,
	"proc/child":        ``,
	"profile":           `runtimes text`,
	"profile/advice":    `dumpfile feedback profile text`,
	"profile/bundle":    `lock profile text`,
	"profile/code": `addrspace debuginfo dumpfile objfile/disasm perfdata perfmap profile profile/bundle
		profile/samples runtimes runtimes/v8 text wire`,
	"profile/diff":    `profile profile/bundle runtimes text`,
	"profile/report":  `profile profile/advice profile/bundle profile/code runtimes text`,
	"profile/samples": `addrspace debuginfo objfile perfdata profile text`,
	"record": `addrspace attach attach/hook attach/probe daemon daemon/slabsaver dumpfile feedback
		inject lock objfile perfdata perfdata/sampler perfmap proc proc/child profile
		profile/bundle profile/code profile/report profile/samples runtimes runtimes/hotspot
		runtimes/v8 text wire zap`,
	"runtimes":              `addrspace/unwind proc runtimes/hotspot runtimes/v8 wire`,
	"runtimes/hotspot":      `addrspace/unwind debuginfo objfile/disasm perfmap wire`,
	"runtimes/v8":           `debuginfo dumpfile objfile runtimes/v8/jsfile runtimes/v8/sourcemap`,
	"runtimes/v8/jsfile":    ``,
	"runtimes/v8/sourcemap": ``,
	"testenv":               `testenv/programs`,
	"testenv/programs":      ``,
	"tests/conventions":     ``,
	"tests/cross":           ``,
	"tests/e2e":             ``,
	"tests/released":        ``,
	"text":                  ``,
	"trace":                 `daemon proc proc/child text trace/abi wire wire/shm`,
	"trace/abi":             ``,
	"wire":                  `cursor debuginfo`,
	"wire/ring":             `wire wire/shm`,
	"wire/ring/model":       ``,
	"wire/shm":              ``,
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

func TestImportsAreListed(t *testing.T) {
	short := func(name string) string {
		if strings.HasPrefix(name, "go.uber.org/zap") {
			return "zap"
		}
		return strings.TrimPrefix(strings.TrimPrefix(name, module), "internal/")
	}
	for name, imports := range list(t, "Imports", "./...") {
		if top, _, _ := strings.Cut(name, "/"); top == "bench" || top == "examples" || top == "cmd" {
			continue
		}
		may, listed := allowed[short(name)]
		if !listed {
			t.Errorf("%s is not listed", name)
		}
		for _, imported := range imports {
			if short(imported) != imported && !slices.Contains(strings.Fields(may), short(imported)) {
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
