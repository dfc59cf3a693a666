package profile

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/perfspewd/perfspewd/internal/runtimes"
	"github.com/perfspewd/perfspewd/internal/testenv"
)

// example has a function in two tiers and inlined, recursion, unnamed code and two runs.
func example() *Profile {
	p := &Profile{Event: "cpu-clock", Unit: Nanoseconds, UserOnly: true, Start: time.Unix(100, 0),
		Duration: time.Second}
	main := p.AddLocation("/bin/vm", 1, "main").ID
	slow := p.AddCode(Code{InGenerated, "jit/a.so", 2, []Call{{"C1: f;g (F.java:3:0)", "F.java", 4}}})
	fast := p.AddCode(Code{InGenerated, "/a/image.dll", 3,
		[]Call{{"f;g (F.java:3:0)", "F.java", 4}, {"C2: run (F.java:9:0)", "F.java", 10}}})
	for i, stack := range [][]LocationID{
		{p.AddLocation("/tmp/perf-7.map", 4, "").ID, main},
		{p.AddLocation("/lib/libz.so", 5, "").ID, main},
		{slow, slow, main},
		{fast, main},
	} {
		thread, n := p.AddThread(Thread{Run: i / 2, PID: 7, TID: 8, Process: "vm", Name: "worker"}), int64(i+1)
		p.AddSample(Sample{Stack: p.AddStack(stack...), Thread: thread, Time: time.Duration(i) * 123456789, Cut: i == 0,
			Count: n, Value: n * 10})
	}
	p.Compilations = []Compilation{{Run: 1, PID: 7, Time: time.Millisecond, Symbol: "C2: run (F.java:9:0)"}}
	return p
}

func TestSums(t *testing.T) {
	p := example()
	j := NewJudge(p)
	sums := j.Sum(p.Samples)
	top := sums.Functions[0]
	want := FunctionCost{top.Function, runtimes.Program, Cost{7, 70}, Cost{7, 70},
		[]TierCost{{"C2", Cost{4, 40}}, {"C1", Cost{3, 30}}}, nil}
	if diff := cmp.Diff(want, top); diff != "" || top.Name != "f;g" {
		t.Error(top.Name, diff)
	}
	if diff := cmp.Diff([]LineCost{{"F.java", 4, Cost{7, 70}, Cost{7, 70}}},
		j.Lines(p.Samples, nil)[top.ID]); diff != "" {
		t.Error(diff)
	}
	if got := fmt.Sprint(sums.All, sums.Named, sums.JIT, sums.NamedJIT,
		sums.Whole); got != "{10 100} {7 70} {8 80} {7 70} {9 90}" {
		t.Error(got)
	}
}

// addStack adds a sample from frames such as "OBJECT|SYMBOL", innermost first. Generated code has no object.
func addStack(p *Profile, thread Thread, count int64, frames ...string) Sample {
	var stack []LocationID
	for _, frame := range frames {
		object, symbol, native := strings.Cut(frame, "|")
		if !native {
			object, symbol = "//anon", frame
		}
		stack = append(stack, p.AddLocation(object, 1, symbol).ID)
	}
	s := Sample{Stack: p.AddStack(stack...), Thread: p.AddThread(thread), Count: count, Value: count}
	p.AddSample(s)
	return s
}

func TestWhoPays(t *testing.T) {
	const (
		js, fault    = "JS:*f /a.js:1:1", "[kernel.kallsyms]|fault"
		eval, python = "/bin/python3|_PyEval_EvalFrameDefault", "py::hot:/hot.py"
		helpers      = "interpreter and helpers"
	)
	for _, c := range []struct {
		thread string
		stack  []string
		want   string // The kind, the function and the helper.
	}{
		{"", []string{js}, "program: f"},
		{"", []string{"/bin/node|Builtins_LoadIC", js}, helpers + ": f > Builtins_LoadIC"},
		{"", []string{"RegExp:a+", "/bin/node|Runtime_RegExpExec", "/bin/node|Builtins_CEntry_Return1", js},
			helpers + ": f > Runtime_RegExpExec"},
		{"", []string{fault, "/lib/libc.so.6|write", "JS:^w node:fs:1:1", js}, "kernel: w > write"},
		{"", []string{fault, "/bin/node|Zone::New", "/bin/node|v8::internal::Compiler::Compile", js},
			"compiler: [compiler] > fault"},
		{"", []string{"/bin/node|v8::internal::Scavenger::Process", js},
			"collector: [collector] > v8::internal::Scavenger::Process"},
		{"", []string{fault, "/bin/node|node::Start"}, "kernel: node::Start > fault"},
		{"", []string{"/bin/node|Builtins_LoadIC", "", js}, helpers + ": [unnamed] > Builtins_LoadIC"},
		{"", []string{"/bin/node|Builtins_AddHandler", "/bin/node|Builtins_InterpreterEntryTrampoline", js},
			helpers + ": Builtins_InterpreterEntryTrampoline > Builtins_AddHandler"},
		{"C2 CompilerThre", []string{"/lib/libjvm.so|PhaseChaitin::Split", ""},
			"compiler: [compiler] > PhaseChaitin::Split"},
		{"GC Thread#0", []string{"/lib/libjvm.so|"}, "collector: [collector] > [libjvm.so]"},
		{"", []string{"Interpreter: bytecode", "C2: A.b (A.java:1)"}, helpers + ": Interpreter"},
		{"", []string{"Interpreter: A.c (A.java:5)", "C2: A.b (A.java:1)"}, helpers + ": A.c"},
		{"", []string{"C2: java.util.HashMap.get (HashMap.java:1)", "C2: A.b (A.java:1)"},
			"libraries: java.util.HashMap.get"},
		{"", []string{eval, python}, helpers + ": hot > _PyEval_EvalFrameDefault"},
		{"", []string{"", eval, python}, helpers + ": hot > [unnamed]"},
		{"", []string{"kernel_loop", eval, python}, "program: kernel_loop"},
		{"", []string{"", "/lib/numba.so|call_cfunc", eval, python}, "unnamed: [unnamed]"},
		{"", []string{"/lib/libc.so.6|malloc", "/bin/app|parse"}, helpers + ": parse > malloc"},
		{"", []string{"/bin/ruby|rb_ary_sort", "/bin/ruby|vm_exec_core", "[JIT] outer@a.rb:1"},
			helpers + ": vm_exec_core > rb_ary_sort"},
		{"", []string{"/bin/python3|list_sort", eval, python}, helpers + ": hot > list_sort"},
		{"", []string{"/lib/libruby.so.3|vm_exec_core", "/bin/ruby|main"}, helpers + ": vm_exec_core"},
	} {
		p := &Profile{}
		s := addStack(p, Thread{Name: c.thread}, 1, c.stack...)
		charge := NewJudge(p).Charge(s)
		got := fmt.Sprintf("%v: %s", charge.Kind, charge.Function.Name)
		if charge.Helper != nil {
			got += " > " + charge.Helper.Name
		}
		if got != c.want {
			t.Errorf("%q is %q, want %q", c.stack, got, c.want)
		}
	}
}

func TestAPackageThatRunsAloneIsTheProgram(t *testing.T) {
	const check, glob, loader = "JS:*check /node_modules/tsc/a.js:1:1", "JS:*glob /node_modules/glob/a.js:1:1",
		"JS:~load node:module:1:1"
	for caller, want := range map[string]string{loader: "program libraries",
		"JS:~build /build.js:1:1": "libraries libraries"} {
		p := &Profile{}
		addStack(p, Thread{}, 100, check, caller, loader)
		addStack(p, Thread{}, 500, glob, check, caller, loader)
		addStack(p, Thread{}, 1, "JS:~ /config.js:1:1", check, loader)
		j := NewJudge(p)
		if got := fmt.Sprint(j.Charge(p.Samples[0]).Kind, j.Charge(p.Samples[1]).Kind); got != want {
			t.Errorf("under %s: %s", caller, got)
		}
	}
}

func folded(t testing.TB, p *Profile) string {
	var got strings.Builder
	j := NewJudge(p)
	testenv.Check(t, j.Tree(p.Samples).WriteFolded(&got, j.Sum(p.Samples).All.Count))
	return got.String()
}

func TestFolded(t *testing.T) {
	want := "vm;main;f:g;f:g 3\nvm;main;run;f:g 4\nvm;main;[libz.so] 2\nvm;[stack cut];main;[unnamed] 1\n"
	if diff := cmp.Diff(want, folded(t, example())); diff != "" {
		t.Error(diff)
	}
}

func TestFoldedIsThinnedEvenly(t *testing.T) {
	const step = 3
	p := &Profile{}
	for i := range step*maxFoldedLines - 1 {
		addStack(p, Thread{}, 1, "leaf"+strconv.Itoa(i), "caller"+strconv.Itoa(i%7))
	}
	lines, all, under := 0, 0, map[string]int{}
	for line := range strings.Lines(folded(t, p)) {
		n, err := strconv.Atoi(strings.Fields(line)[1])
		testenv.Check(t, err)
		lines, all = lines+1, all+n
		under[strings.Split(line, ";")[1]] += n
	}
	if lines > maxFoldedLines || all != len(p.Samples) || len(under) != 7 {
		t.Errorf("%d lines hold %d samples", lines, all)
	}
	for caller, n := range under {
		if want := all / 7; n < want-step || n > want+1+step {
			t.Errorf("%s has %d samples, want %d", caller, n, want)
		}
	}
}

func TestTreeIsTheSortedStacks(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		p := &Profile{}
		for _, symbols := range []string{"a", "b", "c", "a b", "c c a"} {
			var calls []Call
			for symbol := range strings.FieldsSeq(symbols) {
				calls = append(calls, Call{Symbol: symbol})
			}
			p.AddCode(Code{InGenerated, "//anon", 0, calls})
		}
		for _, stack := range rapid.SliceOf(rapid.SliceOfN(rapid.Map(rapid.Int32Range(0, 4),
			func(i int32) LocationID { return LocationID(i) }), 1, 4)).Draw(t, "stacks") {
			thread := p.AddThread(Thread{Process: rapid.SampledFrom([]string{"x", "y"}).Draw(t, "process")})
			p.AddSample(Sample{Stack: p.AddStack(stack...), Thread: thread, Cut: rapid.Bool().Draw(t, "cut"), Count: 1,
				Value: 1})
		}
		tree := NewJudge(p).Tree(p.Samples)
		var previous []int32
		for i := range tree.Paths {
			frames, shared := tree.Frames(nil, &tree.Paths[i]), 0
			for shared < min(len(frames), len(previous)) && frames[shared] == previous[shared] {
				shared++
			}
			if slices.Compare(previous, frames) >= 0 || shared != int(tree.Paths[i].Shared) {
				t.Fatalf("%v follows %v, sharing %d", frames, previous, tree.Paths[i].Shared)
			}
			previous = frames
		}
		for i, s := range p.Samples {
			var got, want []string
			for _, frame := range slices.Backward(tree.Frames(nil, &tree.Paths[tree.PathOf[i]])) {
				got = append(got, tree.Labels[frame])
			}
			for l := range p.Walk(s) {
				for _, frame := range l.Frames {
					want = append(want, frame.Symbol)
				}
			}
			if s.Cut {
				want = append(want, CutLabel)
			}
			if want = append(want, p.Threads[s.Thread].Process); !slices.Equal(got, want) {
				t.Fatalf("sample %d has the path %q, want %q", i, got, want)
			}
		}
	})
}

func TestLabelsKeepFunctionsApart(t *testing.T) {
	p := &Profile{}
	addStack(p, Thread{}, 1, "JS:*run /a.js:1:1", "JS:~run /a.js:1:1", "JS:*run /b.js:1:1", "JS:*only /b.js:2:1",
		"JS:* /min.js:1:5", "JS:* /min.js:1:9", "JS:*f /x/index.js:1:1", "JS:*f /y/index.js:1:1")
	want := []string{"run a.js:1", "run b.js:1", "only", "(anonymous) min.js:1:5", "(anonymous) min.js:1:9",
		"f x/index.js:1", "f y/index.js:1"}
	if diff := cmp.Diff(want, p.Labels()); diff != "" {
		t.Error(diff)
	}
}

func TestAppendNumbersTheRuns(t *testing.T) {
	p := example()
	p.Append(example(), p.Runs())
	sums := p.Sum()
	if p.Runs() != 4 || sums.Functions[0].Self.Count != 14 || len(p.Functions) != len(example().Functions) ||
		p.Compilations[1].Run != 3 {
		t.Errorf("%d runs, with %+v", p.Runs(), sums.Functions[0])
	}
}
