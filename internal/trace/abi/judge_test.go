package abi_test

import (
	"bufio"
	"bytes"
	"flag"
	"os"
	"path/filepath"
	"testing"

	"github.com/perfspewd/perfspewd/internal/testenv"
	"github.com/perfspewd/perfspewd/internal/trace"
)

var seed = flag.Uint64("seed", 1, "seed of the random signatures")

// recorder keeps the arguments and results of a trace, as text.
type recorder struct{ calls []call }

func (*recorder) Open(*trace.Call)                  {}
func (*recorder) Dropped(trace.Thread, int, uint64) {}
func (*recorder) Flush() error                      { return nil }
func (r *recorder) Close(c *trace.Call) {
	got := call{args: "not seen"}
	if c.Entered {
		got.args = string(c.Args.AppendFields(nil))
	}
	if len(c.Result.Bytes) > 0 {
		got.result = c.Result.String()
	}
	r.calls = append(r.calls, got)
}

// TestAgainstCompiler passes known values from gcc's code through all three
// stubs. The C program checks that they arrive, and this that they decode.
func TestAgainstCompiler(t *testing.T) {
	for i, arch := range testenv.Architectures {
		t.Run(arch.Name, func(t *testing.T) {
			t.Parallel()
			source, want := generate(*seed*3+uint64(i), 500)
			dir := t.TempDir()
			testenv.Check(t, os.WriteFile(filepath.Join(dir, "cases.h"), []byte(source), 0o644))
			cmd := arch.Command(t, arch.CompileC(t, "testdata/judge.c", "-O0", "-fno-pie", "-Wl,--wrap=clock_gettime",
				"-I", dir, "-I", filepath.Join(testenv.Root(), "examples/trace")))

			var stderr bytes.Buffer
			cmd.Stderr = &stderr
			stdin, err := cmd.StdinPipe()
			testenv.Check(t, err)
			defer stdin.Close()
			stdout, err := cmd.StdoutPipe()
			testenv.Check(t, err)
			testenv.Check(t, cmd.Start())
			if _, err := bufio.NewReader(stdout).ReadString('\n'); err != nil {
				t.Fatalf("with the probes off: %v\n%s", cmd.Wait(), &stderr)
			}

			var got recorder
			tracer := trace.New(trace.Options{Output: &got, Warn: func(message string) { t.Error(message) }})
			testenv.Check(t, tracer.Attach(cmd.Process.Pid))
			stdin.Close()
			if err := cmd.Wait(); err != nil {
				t.Errorf("%v\n%s", err, &stderr)
			}
			_, err = tracer.Close()
			testenv.Check(t, err)

			// Each case is a tail call and a call, and so is the last test, of the registers.
			if len(got.calls) != 2*len(want)+2 {
				t.Fatalf("got %d calls, want %d", len(got.calls), 2*len(want)+2)
			}
			for n, w := range want {
				tail, callee := got.calls[2*n], got.calls[2*n+1]
				if tail.args != w.args || tail.result != "" || callee.args != w.args || callee.result != w.result {
					t.Errorf("case %d: %s\n got (%s) = %s\nwant (%s) = %s", n, w.signature, callee.args, callee.result, w.args, w.result)
				}
			}
		})
	}
}
