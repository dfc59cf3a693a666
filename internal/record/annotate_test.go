package record_test

import (
	"bytes"
	"debug/elf"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/perfspewd/perfspewd/internal/dumpfile"
	"github.com/perfspewd/perfspewd/internal/profile/code"
	"github.com/perfspewd/perfspewd/internal/testenv"
)

func needX86(t *testing.T) {
	if runtime.GOARCH != "amd64" {
		t.Skip("the JIT emits x86-64 code")
	}
}

func (j *job) recordTiers() {
	needX86(j.T)
	j.output("gcc", "-O2", "-I", filepath.Join(testenv.Root(), "include"), "-o", "tiers", "tiers.c")
	j.write("app.lua", "function sum(n)\nlocal i = n\nx = x * x\nbump()\nuntil i == 0\nreturn x\n")
	j.record(0, "--mode", "ir", "./tiers", filepath.Join(j.dir, "app.lua"))
	testenv.Check(j, os.Rename(filepath.Join(j.dir, "out"), filepath.Join(j.dir, "moved")))
}

func TestEightCompilations(t *testing.T) {
	j := newJob(t)
	j.recordTiers()
	var history code.History
	testenv.Check(t, json.Unmarshal([]byte(j.output("perfspewd", "history", "--json", "moved", "sum")), &history))
	var tiers []string
	for _, c := range history.Recompiled[0].Compilations {
		if tiers = append(tiers, c.Tier); c.Samples == 0 || c.Lifetime == 0 || c.Size != 18 {
			t.Errorf("%+v lacks samples, a lifetime or its size", c)
		}
	}
	if !slices.Equal(tiers, slices.Repeat([]string{"Baseline", "Ion"}, 4)) {
		t.Errorf("the tiers are %v", tiers)
	}
	testenv.Contains(t, j.output("perfspewd", "history", "moved/jit"), "again and again", "Baseline ×4, Ion ×4")
	testenv.Contains(t, j.output("perfspewd", "annotate", "moved", "sum", "-c", "1,2"),
		"app.lua:4 │ bump()", "bl │ Call helper", "lir │ Call helper", "callq <bumpCounter>", "jne +3", "┃ Ion: sum")
	_, stderr := j.run(1, j.command("perfspewd", "annotate", "moved", "product"))
	testenv.Contains(t, stderr, `no JIT compiled a function "product"`)

	j.dir = filepath.Join(j.dir, "moved")
	testenv.Contains(t, j.output("perf", "annotate", "-f", "--stdio", "Ion: sum (app.lua:1:1)"), "<bumpCounter>")
}

// checkListings has objdump judge the instructions of all sampled code, and a search of the dump their targets.
func (j *job) checkListings() {
	t := j.T
	run, err := code.Open(filepath.Join(j.dir, "out"))
	testenv.Check(t, err)
	defer run.Close()
	var dump *dumpfile.Index
	for _, path := range testenv.Dumps(filepath.Join(j.dir, "out")) {
		dump, err = dumpfile.Open(path)
		testenv.Check(t, err)
	}
	loads, err := dump.History()
	testenv.Check(t, err)

	c := listingCheck{T: t, dump: dump, loads: loads}
	for _, f := range run.Functions {
		for _, compilation := range f.Compilations {
			hits, err := compilation.Hits()
			if err != nil || compilation.Samples == 0 || !slices.Contains([]string{"C1", "C2", "TurboFan", "Sparkplug"}, compilation.Tier) {
				continue
			}
			listing, err := run.List(hits)
			testenv.Check(t, err)
			c.check(compilation, listing)
		}
	}
	t.Logf("%d compilations have %d instructions and %d named calls; %d are astray", c.listed, c.instructions, c.calls, c.astray)
	if c.astray > c.instructions/1000 {
		t.Error("we are slow to find our footing")
	}
	if c.listed < 10 || c.calls == 0 && !dump.FromV8() {
		t.Error("that is too few")
	}
}

type listingCheck struct {
	*testing.T
	dump                        *dumpfile.Index
	loads                       []dumpfile.Summary
	listed, instructions, calls int
	astray                      int // Instructions after bytes that are no code, until we meet objdump again.
}

func (c *listingCheck) check(compilation *code.Compilation, listing *code.Listing) {
	start := uint64(compilation.Addr)
	at := slices.IndexFunc(c.dump.Loads, func(l dumpfile.Load) bool { return l.Addr == start && l.Size == compilation.Size })
	stored, err := c.dump.Function(&c.dump.Loads[at])
	testenv.Check(c, err)
	if bytes.Count(stored.Code, []byte{0}) == len(stored.Code) {
		return
	}
	c.listed++
	// Tables and padding follow the code. It is hot up to its last sample.
	hot := len(listing.Instructions)
	for listing.Instructions[hot-1].Samples == 0 {
		hot--
	}
	// objdump takes the jump tables between V8's instructions for code.
	ours := slices.DeleteFunc(listing.Instructions[:hot], func(in code.Instruction) bool {
		table := strings.HasPrefix(in.Text, ".quad")
		if table {
			copy(stored.Code[in.Offset:], "\xf1\xf1\xf1\xf1\xf1\xf1\xf1\xf1")
		}
		return table
	})
	theirs := map[int]testenv.Instruction{}
	for _, in := range testenv.Objdump(c, elf.EM_X86_64, stored.Code) {
		theirs[in.Offset] = in
	}
	// C1 writes a jump over the start of an instruction that it will patch, and the rest is no code.
	inStep, doubtful := true, 0
	for i, in := range ours {
		want, met := theirs[in.Offset]
		if c.instructions++; !met && inStep {
			c.Errorf("%s: objdump has nothing at %+v, after %+v", listing.Symbol, in, ours[i-1])
			return
		}
		if compilation.Tier == "C1" && stored.Code[in.Offset] == 0xe9 {
			doubtful = in.Offset + 20
		}
		inStep = met && in.Offset >= doubtful && !strings.HasPrefix(in.Text, ".byte") && !strings.Contains(want.Text, "(bad)")
		if !met {
			c.astray++
			continue
		}
		for offset := in.Offset + 1; inStep && i+1 < len(ours) && offset < ours[i+1].Offset; offset++ {
			if skipped, ok := theirs[offset]; ok && stored.Code[offset] != 0xf1 {
				c.Errorf("%s: %+v covers objdump's %+v", listing.Symbol, in, skipped)
			}
		}
		if want.HasTarget && strings.HasPrefix(want.Text, "call") && uint64(want.Target) >= uint64(len(stored.Code)) {
			c.checkCall(in, start+uint64(want.Target))
		}
	}
}

func (c *listingCheck) checkCall(in code.Instruction, target uint64) {
	var names []string
	for _, l := range c.loads {
		if offset := target - l.Addr; offset < uint64(l.Size) {
			names = append(names, strings.TrimSuffix(fmt.Sprintf("%s+%#x", l.Name, offset), "+0x0"))
		}
	}
	if names == nil {
		return // It is native code.
	}
	if c.calls++; !slices.ContainsFunc(names, func(name string) bool { return strings.HasSuffix(in.Text, " <"+name+">") }) {
		c.Errorf("%s calls one of %q", in.Text, names)
	}
}

func (j *job) installNotes() string {
	needX86(j.T)
	j.write("app.lua", "function spin(n)\nrepeat n = n - 1 until n == 0\n")
	return testenv.CompileC(j, "testdata/notes.c")
}

func TestAllThatWasRecordedIsKept(t *testing.T) {
	j := newJob(t)
	jit := j.installNotes()
	j.record(0, "--mode", "ir-graph", "--only", "spin", jit)
	views := []string{"app.lua:2 in step │ repeat n", "lir │ CountDown rdi", "ssa │ v2 = sub v1, 1", "xor %eax,%eax"}
	testenv.Contains(t, j.output("perfspewd", "annotate", "out", "step"), append(views, "graph │ #7 Decrement",
		"took 1.5ms; patches: 1; at ", "guard failed; ended: deoptimized")...)
	testenv.Contains(t, j.output("perfspewd", "history", "out"), "abort: too long", "unloaded: deoptimized")
	var listings []code.Listing
	testenv.Check(t, json.Unmarshal([]byte(j.output("perfspewd", "annotate", "--json", "out", "spin")), &listings))
	if nodes := listings[0].Passes[1].Blocks[0].Nodes; nodes[0].Since != 0 || nodes[1].Since != 1 || nodes[1].Samples == 0 {
		t.Errorf("the last pass has %+v", nodes)
	}
	graphs, _ := filepath.Glob(filepath.Join(j.dir, "out/jit/*json*"))
	if len(graphs) != 1 || strings.Count(j.read(graphs[0][len(j.dir):]), "\n") != 1 {
		t.Errorf("--only left these graphs: %q", graphs)
	}
	for pid, dump := range testenv.Dumps(filepath.Join(j.dir, "out")) {
		x, err := dumpfile.Open(dump)
		testenv.Check(t, err)
		testenv.Contains(t, j.output("perfspewd", "lookup", "--dir", "out", "--socket", "none", strconv.Itoa(pid),
			fmt.Sprintf("%x", x.Loads[0].Addr+3)), "Opt: other", "app.lua:2:1 in step")
	}

	j.env = []string{"NO_NODES=1"}
	j.record(0, "--mode", "ir-graph", jit)
	testenv.Contains(t, j.output("perfspewd", "annotate", "out", "spin"), views...)
	testenv.Contains(t, j.read("out/summary.md"), ".lir:")
}

func TestAModeReachesCodeThatRunsAlready(t *testing.T) {
	j := newJob(t)
	jit := j.installNotes()
	j.env = []string{"PERFSPEW_SOCKET=" + filepath.Join(j.top, "socket")}
	j.start(j.command("sh", "-c", `exec perfspewd serve --mode func --dir ../dumps 2>&1`))
	j.record(0, "-p", strconv.Itoa(j.start(j.command(jit, "forever")).Process.Pid), "--duration", "2s", "--mode", "ir")
	listing := j.output("perfspewd", "annotate", "out", "spin")
	if testenv.Contains(t, listing, "lir │ CountDown rdi"); strings.Contains(listing, "\n  2 ") {
		t.Errorf("the replay counts as a compilation:\n%s", listing)
	}
	testenv.Contains(t, j.output("perfspewd", "mode"), "func")
}
