package demo

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"time"

	"golang.org/x/sys/unix"

	"github.com/perfspewd/perfspewd/client"
	"github.com/perfspewd/perfspewd/internal/demo/compiler"
	"github.com/perfspewd/perfspewd/internal/demo/program"
)

// limit keeps one call of the program to a few milliseconds.
const limit = 60000

var tier = client.Tier{Name: "Demo", Opcodes: compiler.OpcodeNames}

// JIT compiles the program, tells the daemon about it, and runs it for a while.
// It writes the source into dir, an absolute path, for perf to show.
func JIT(out io.Writer, dir string, duration time.Duration) error {
	source := filepath.Join(dir, program.File)
	if err := os.WriteFile(source, []byte(program.Source), 0o666); err != nil {
		return err
	}
	// The client reports its own failures, and none of them stops a JIT.
	spewer, _ := client.Open(client.Options{})
	defer spewer.Close()

	compiled, err := compiler.Compile(runtime.GOARCH, source, program.Source)
	if err != nil {
		return err
	}
	code, err := compiled.Map()
	if err != nil {
		return err
	}
	defer code.Close()
	var recorder client.Recorder
	for _, fn := range compiled.Functions {
		record(&recorder, spewer, fn)
		name := client.Name{Function: fn.Name, File: program.File, Line: fn.Pos.Line, Column: fn.Pos.Column}
		_ = recorder.Save(name, code[fn.Start:])
	}

	entry := compiled.Functions[len(compiled.Functions)-1]
	for start := cpuTime(); ; {
		if result := code.Call(entry.Start, limit, 0); cpuTime()-start >= duration {
			_, err := fmt.Fprintf(out, "%s(%d) = %d, from %s code at %#x in process %d\n",
				entry.Name, limit, result, runtime.GOARCH, code.Address(), os.Getpid())
			return err
		}
	}
}

// cpuTime is the JIT's clock, so that a busy machine costs the profile no samples.
func cpuTime() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_PROCESS_CPUTIME_ID, &now) // Linux always has it
	return time.Duration(now.Nano())
}

// record gives the plain facts of a function. The daemon's mode picks among them.
func record(r *client.Recorder, spewer *client.Client, fn *compiler.Function) {
	r.Start(spewer, &tier, fn.Start)
	for _, in := range fn.IR {
		r.Line(in.Offset, in.Pos.Filename, in.Pos.Line, in.Pos.Column)
		r.Op(in.Offset, int(in.Op), in.Operands)
	}
	r.CFI(fn.CFI)
	r.End(fn.End)
}
