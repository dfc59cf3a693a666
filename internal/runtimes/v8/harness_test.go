package v8

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/perfspewd/perfspewd/internal/dumpfile"
	"github.com/perfspewd/perfspewd/internal/testenv"
)

// write makes a folder, with a space in its name, of files.
func write(t *testing.T, files map[string]string) string {
	dir := filepath.Join(testenv.Dir(t), "my app")
	for name, text := range files {
		testenv.Check(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o755))
		testenv.Check(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o644))
	}
	return dir
}

// run runs node in dir, and returns its dump. Compiling on the main thread
// makes what is optimized independent of the machine's speed.
func run(t *testing.T, dir string, args ...string) *dumpfile.Index {
	flags := []string{"--perf-prof", "--interpreted-frames-native-stack", "--no-concurrent-recompilation"}
	cmd := exec.Command(testenv.Tool(t, "node"), slices.Concat(flags, args)...)
	cmd.Dir = dir
	testenv.Output(t, cmd)
	x, err := dumpfile.Open(filepath.Join(dir, dumpfile.DumpName(cmd.Process.Pid)))
	testenv.Check(t, err)
	t.Cleanup(x.Close)
	return x
}

// A compiled function is one of a dump's, after the repair.
type compiled struct {
	dumpfile.Function
	Symbol
	addr uint64
}

func repaired(t *testing.T, r *Repairer, x *dumpfile.Index) (all []compiled) {
	for i := range x.Loads {
		f, err := x.Function(&x.Loads[i])
		testenv.Check(t, err)
		r.Repair(1, x, &x.Loads[i], &f)
		testenv.Check(t, f.Lines.Validate())
		if symbol, ok := ParseSymbol(f.Name); ok {
			all = append(all, compiled{f, symbol, x.Loads[i].Addr})
		}
	}
	return all
}

// A level is one of the calls at an instruction.
type level struct {
	Symbol
	file string
	line int
}

// stack returns the calls at an offset, outermost first.
func (c *compiled) stack(offset uint32) (levels []level) {
	for _, l := range slices.Backward(c.Lines.Lookup(offset)) {
		symbol, inlined := ParseSymbol(l.Function)
		if !inlined {
			symbol = c.Symbol
		}
		levels = append(levels, level{symbol, l.File, int(l.Line)})
	}
	return levels
}
