package profile

import (
	"bytes"
	"compress/gzip"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/perfspewd/perfspewd/internal/testenv"
)

var names = []struct {
	symbol, tier string
	id           Identity
}{
	{"C2: a.B.run (B.java:12:0)", "C2", Identity{"a.B.run", "B.java", 12}},
	{"a.B.inlined (B.java:30:0)", "JIT", Identity{"a.B.inlined", "B.java", 30}},
	{"Ion: * (/my app (old)/x.js:3:9)", "Ion", Identity{anonymous, "/my app (old)/x.js", 3}},
	{"IonIC: GetProp : f (x.js:3:9)", "IonIC", Identity{"GetProp : f", "x.js", 3}},
	{"kernel: blur", "kernel (JIT)", Identity{Name: "blur"}},
	{"long Hot.hot(int, long)", "JIT", Identity{Name: "long Hot.hot(int, long)"}},
	{"std::sort", "JIT", Identity{Name: "std::sort"}},
	{"JS:*hot /my app/hot.js:1:13", "TurboFan", Identity{"hot", "/my app/hot.js", 1}},
	{"JS:+'hot file:///a/hot.mjs:1:13", "Maglev", Identity{"hot", "/a/hot.mjs", 1}},
	{"JS:~ node:internal/main:1:1", "Ignition", Identity{anonymous, "node:internal/main", 1}},
	{"JS:o*hot /a/hot.js:1:13", "TurboFan", Identity{"hot", "/a/hot.js", 1}},
	{"JS:open /a/hot.js:1:13", "V8", Identity{"open", "/a/hot.js", 1}},
	{"[JIT] block in run@a.rb:12", "YJIT", Identity{"block in run", "a.rb", 12}},
	{"LazyCompile:^get size evalmachine.<anonymous>:7:3", "Sparkplug", Identity{"get size", "evalmachine.<anonymous>", 7}},
	{"JS:fib-3-liftoff", "Liftoff", Identity{Name: "fib"}},
	{"Builtin:ArrayPush", "Builtin", Identity{Name: "ArrayPush"}},
	{"py::A.hot:/a/hot.py", "Python", Identity{Name: "A.hot", Origin: "/a/hot.py"}},
	{"int64 [hot] Program::Hot(int32)[OptimizedTier1]", "OptimizedTier1", Identity{Name: "Program::Hot(int32)"}},
	{"TRACE-1$hot$5", "Trace", Identity{Name: "hot"}},
	{"Interpreter: bytecode", "Interpreter", Identity{Name: "Interpreter"}},
	{"$global::apply_fun_shared", "Stub", Identity{Name: "global::apply_fun_shared"}},
	{"$hot:loop/2", "BeamAsm", Identity{Name: "hot:loop/2"}},
}

func TestNames(t *testing.T) {
	for _, want := range names {
		if tier, id := parseName(want.symbol); tier != want.tier || id != want.id {
			t.Errorf("%q is %q %+v, want %q %+v", want.symbol, tier, id, want.tier, want.id)
		}
	}
}

func TestDemangle(t *testing.T) {
	for symbol, want := range map[string]string{
		"_ZNSt6vectorIiSaIiEE9push_backERKi": "std::vector::push_back",
		"_ZN2v88internal4Heap4SizeEv@plt":    "v8::internal::Heap::Size@plt",
		"pthread_rwlock_unlock@@GLIBC_2.34":  "pthread_rwlock_unlock",
		"f":                                  "f",
		"[JIT] run@App.rb:3":                 "[JIT] run@App.rb:3",
	} {
		if got := Demangle(symbol); got != want {
			t.Errorf("%s is %q, want %q", symbol, got, want)
		}
	}
}

func FuzzNames(f *testing.F) {
	for _, name := range names {
		f.Add(name.symbol)
	}
	f.Fuzz(func(t *testing.T, symbol string) {
		if tier, id := parseName(symbol); tier == "" || tier == Native || symbol != "" && id.Name == "" {
			t.Errorf("%q is %q %+v", symbol, tier, id)
		}
	})
}

// example has a function in two tiers and inlined, recursion, and unnamed code.
func example() *Profile {
	p := &Profile{Event: "cpu-clock", Unit: Nanoseconds, UserOnly: true, Start: time.Unix(100, 0), Duration: time.Second}
	main := p.AddLocation("/bin/vm", 1, "main")
	slow := p.AddLocation("jit/a.so", 2, "C1: f;g (F.java:3:0)")
	slow.Frames[0] = p.Frame(slow, slow.Symbol, "F.java", 4)
	fast := p.AddLocation("jit/a.so", 3, "C2: run (F.java:9:0)")
	fast.Frames = []Frame{p.Frame(fast, "f;g (F.java:3:0)", "F.java", 4), p.Frame(fast, fast.Symbol, "F.java", 10)}
	for count, stack := range [][]*Location{
		1: {p.AddLocation("/tmp/perf-7.map", 4, ""), main},
		2: {p.AddLocation("/lib/libz.so", 5, ""), main},
		3: {slow, slow, main},
		4: {fast, main},
	} {
		if stack != nil {
			p.Samples = append(p.Samples, Sample{Stack: stack, PID: 7, TID: 8, Process: "vm", Thread: "worker", Count: int64(count), Value: int64(count) * 10})
		}
	}
	return p
}

func TestCosts(t *testing.T) {
	p := example()
	top := p.Costs()[0]
	want := FunctionCost{top.Function, Cost{7, 70}, Cost{7, 70}, []TierCost{{"C2", Cost{4, 40}}, {"C1", Cost{3, 30}}}}
	if diff := cmp.Diff(want, top); diff != "" || top.Name != "f;g" {
		t.Error(top.Name, diff)
	}
	if diff := cmp.Diff([]LineCost{{"F.java", 4, Cost{7, 70}, Cost{7, 70}}}, p.Lines()[top.ID]); diff != "" {
		t.Error(diff)
	}
	if diff := cmp.Diff(Totals{Cost{10, 100}, Cost{7, 70}, Cost{8, 80}, Cost{7, 70}}, p.Totals()); diff != "" {
		t.Error(diff)
	}
}

func TestInterpreterTimeBelongsToItsTrampoline(t *testing.T) {
	p := &Profile{}
	eval := p.AddLocation("/bin/python", 1, "_PyEval_EvalFrameDefault")
	python := p.AddLocation("jit/a.so", 2, "py::hot:/hot.py")
	numba := p.AddLocation("jit/a.so", 3, "kernel_loop")
	unnamed, call := p.AddLocation("//anon", 4, ""), p.AddLocation("/lib/numba.so", 5, "call_cfunc")
	for i, c := range []struct {
		stack []*Location
		owner *Location
	}{
		{[]*Location{eval, python}, python},
		{[]*Location{numba, eval, python}, numba},
		{[]*Location{call, unnamed, eval, python}, python},
		{[]*Location{unnamed, call, eval, python}, unnamed},
	} {
		if owner := (&Sample{Stack: c.stack}).Owner(); owner != c.owner {
			t.Errorf("the owner of stack %d is %q", i, owner.Symbol)
		}
	}
}

func TestFolded(t *testing.T) {
	var got strings.Builder
	testenv.Check(t, example().WriteFolded(&got))
	want := "vm;main;[libz.so] 2\nvm;main;[unnamed] 1\nvm;main;f:g;f:g 3\nvm;main;run;f:g 4\n"
	if diff := cmp.Diff(want, got.String()); diff != "" {
		t.Error(diff)
	}
}

func TestPprofRoundTrip(t *testing.T) {
	var file bytes.Buffer
	want := example()
	testenv.Check(t, want.WritePprof(&file))
	got, err := ReadPprof(&file)
	testenv.Check(t, err)
	if diff := cmp.Diff(want, got, cmpopts.IgnoreUnexported(Profile{})); diff != "" {
		t.Error(diff)
	}
}

func FuzzReadPprof(f *testing.F) {
	var file bytes.Buffer
	testenv.Check(f, example().WritePprof(&file))
	// Compressed, almost every mutation would only fail the checksum.
	plain, err := gzip.NewReader(&file)
	testenv.Check(f, err)
	seed, err := io.ReadAll(plain)
	testenv.Check(f, err)
	f.Add(seed)
	f.Fuzz(func(t *testing.T, data []byte) {
		if p, err := ReadPprof(bytes.NewReader(data)); err == nil && len(p.Costs()) > len(p.Lines()) {
			t.Error("costs of functions that the profile lacks")
		}
	})
}
