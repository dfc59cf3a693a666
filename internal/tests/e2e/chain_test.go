package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/perfspewd/perfspewd/internal/testenv"
	"github.com/perfspewd/perfspewd/internal/wire"
)

func TestPerfShowsNamesAndLines(t *testing.T) {
	t.Parallel()
	for _, client := range []string{"c", "go", "plain"} {
		t.Run(client, func(t *testing.T) {
			w := serving(t)
			r := w.record(root, program(t, client))
			r.do("open")
			r.do("load 0 first %s", w.source)
			r.run(0, "first", "source.js:7")
			r.do("load 0 reused %s", w.source)
			r.run(0, "reused", "source.js:7")
			r.do("load 1 moved %s", w.source)
			r.do("move 1 2")
			r.run(2, "moved", "source.js:7")
			r.do("load 3 Q %s", w.source)
			r.run(3, "Q", "source.js:7")
			r.exit()

			data := r.inject()
			r.checkSamples(data, true)
			testenv.Contains(t, r.perf("report", "-i", data, "--stdio", "--sort", "sym"), "[.] first", "[.] reused", "[.] moved")
			r.checkAnnotation(data, "moved", "while (--n);")

			r.runs = r.runs[1:] // a perf map knows only the newest function at an address
			r.checkSamples(r.path("perf.data"), false)
		})
	}
}

func (j *jit) setMode(mode wire.Mode) {
	j.perfspewd(root, 0, "mode", mode.String())
	testenv.Eventually(j, "the producer follows the mode", func() bool { return j.ask("mode") == int(mode) })
}

func TestPerfShowsEachMode(t *testing.T) {
	bothClients(t, func(t *testing.T, client string) {
		w := serving(t, "--mode", "off")
		r := w.record(root, program(t, client))
		r.do("open")
		lir := fmt.Sprintf("jit-%d.lir", r.pid)
		for slot, line := range []string{"", "", "source.js:7", lir + ":7", lir + ":15", "graph"} {
			mode := wire.Mode(slot)
			r.setMode(mode)
			r.do("record %d in-%s %s", slot, mode, w.source)
			name := "Opt: in-" + mode.String()
			switch mode {
			case wire.ModeOff:
				name = "[unknown]"
			case wire.ModeIRGraph:
				r.do("flush")
				graphs, _ := filepath.Glob(w.dir + "/*.lir.jsonl")
				testenv.Contains(t, w.read(graphs[0]), `{"version":2,"name":"Opt: in-ir-graph","passes":[{"name":"Lowering","graph":{"nodes":[40,41,42]}}]}`)
				line = filepath.Base(graphs[0]) + "#0:41"
			}
			r.run(slot, name, line)
		}
		r.exit()

		data := r.inject()
		r.checkSamples(data, true)
		r.checkAnnotation(data, "Opt: in-ir", "CountDown")
		r.checkAnnotation(data, "Opt: in-ir-ops", "CountDown in-ir-ops")
		if out := r.perf("annotate", "-i", data, "--stdio", "-s", "Opt: in-func"); strings.Contains(out, "while") {
			t.Errorf("mode func has lines:\n%s", out)
		}
	})
}

func TestPerfShowsRangesAndInterpreters(t *testing.T) {
	bothClients(t, func(t *testing.T, client string) {
		w := serving(t, "--mode", "ir")
		r := w.record(root, program(t, client))
		r.do("open")
		r.do("ranges 0")
		r.run(0, "VMWrapper: Spin", "")
		r.do("handlers 1")
		r.run(1, "Opt: CountDown", "")
		r.do("interpreter 2")
		r.run(2, "Opt: Interpreter", fmt.Sprintf("jit-%d.lir:7", r.pid))
		r.exit()
		data := r.inject()
		r.checkSamples(data, true)
		r.checkAnnotation(data, "Opt: Interpreter", "CountDown")
	})
}

func TestDWARFStacksCrossJITFrames(t *testing.T) {
	bothClients(t, func(t *testing.T, client string) {
		w := serving(t)
		r := w.record(root, "--call-graph", "dwarf,1024", program(t, client))
		r.do("open")
		r.do("caller 0 framed")
		r.do("frameless 9 frameless")
		r.do("move 9 1")
		r.ask("run 0 150")
		r.exit()

		total, whole := 0, 0
		for stack := range strings.SplitSeq(r.perf("script", "-i", r.inject(), "--no-inline", "-F", "ip,sym"), "\n\n") {
			if frames := strings.Fields(stack); len(frames) > 1 && frames[1] == "frameless" {
				if total++; len(frames) > 5 && frames[3] == "framed" && strings.Contains(frames[5], "run_jit_code") {
					whole++
				}
			}
		}
		if total < 5 || whole*100 < total*99 {
			t.Errorf("%d of %d stacks reach the caller", whole, total)
		}
	})
}

func TestAttachingPerfLaterNamesEarlierCode(t *testing.T) {
	t.Parallel()
	w := serving(t)
	r := &recording{jit: w.connect("c"), scratch: testenv.Dir(t)}
	r.do("load 0 earlier %s", w.source)
	r.do("close")
	stop := r.attach(r.pid, "2000")
	r.run(0, "earlier", "source.js:7")
	stop()
	r.checkSamples(r.inject(), true)
}

// attach records a running process and its children until stop is called.
func (r *recording) attach(pid int, frequency string) (stop func()) {
	control, commands, err := os.Pipe()
	r.check(err)
	acks, ack, err := os.Pipe()
	r.check(err)
	defer wire.CloseFiles([]*os.File{control, ack})
	cmd := r.command(root, r.perfArgs(r.world, "record", "-q", "-k", "mono", "-e", "cpu-clock:u", "-F", frequency, "--no-bpf-event", "-N", "-B",
		"-o", r.path("perf.data"), "--control", "fd:3,4", "-p", fmt.Sprint(pid))...)
	cmd.ExtraFiles = []*os.File{control, ack}
	r.start(cmd)
	fmt.Fprintln(commands, "ping")
	_, err = acks.Read(make([]byte, 16))
	r.check(err)
	return func() {
		fmt.Fprintln(commands, "stop")
		r.check(cmd.Wait())
		wire.CloseFiles([]*os.File{commands, acks})
	}
}

func TestTheCExample(t *testing.T) {
	t.Parallel()
	w := serving(t)
	r := &recording{jit: &jit{world: w}, scratch: testenv.Dir(t)}
	example := testenv.CompileC(t, filepath.Join(testenv.Root(), "examples/c/minijit.c"))
	r.perf("record", "-q", "-k", "mono", "-e", "cpu-clock:u", "--no-bpf-event", "-o", r.path("perf.data"), example)
	report := r.perf("report", "-i", r.inject(), "--stdio", "-q", "--sort", "sym,srcline")
	status, err := w.Status()
	w.check(err)
	w.ownMap(status.Producers[0].PID)
	hottest, _, _ := strings.Cut(strings.TrimSpace(report), "\n")
	testenv.Contains(t, hottest, "count_down", "count.toy:2")
}
