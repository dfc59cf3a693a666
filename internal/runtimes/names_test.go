package runtimes

import "testing"

var (
	library = Role{Kind: Library}
	helper  = Role{Kind: Helper}
)

var names = []struct {
	symbol string
	Name
}{
	{"C2: a.B.run (B.java:12:0)", Name{"C2", "a.B.run", "B.java", 12, 0, Role{}}},
	{"a.B.inlined (B.java:30:0)", Name{"JIT", "a.B.inlined", "B.java", 30, 0, Role{}}},
	{"C1: java.util.HashMap.get (HashMap.java:5)", Name{"C1", "java.util.HashMap.get", "HashMap.java", 5, 0, library}},
	{"int java.lang.String.hashCode()", Name{Tier: "JIT", Function: "int java.lang.String.hashCode()", Role: library}},
	{"java.lang.String Hot.hot(int, long)", Name{Tier: "JIT", Function: "java.lang.String Hot.hot(int, long)"}},
	{"Interpreter: bytecode", Name{Tier: "Interpreter", Function: "Interpreter",
		Role: Role{Kind: Helper, Opaque: true}}},
	{"Ion: * (/my app (old)/x.js:3:9)", Name{"Ion", Anonymous, "/my app (old)/x.js", 3, 9, Role{}}},
	{"IonIC: GetProp : f (x.js:3:9)", Name{"IonIC", "GetProp : f", "x.js", 3, 9, Role{}}},
	{"std::sort", Name{Tier: "JIT", Function: "std::sort"}},
	{"JS:*hot /my app/hot.js:1:13", Name{"TurboFan", "hot", "/my app/hot.js", 1, 13, Role{}}},
	{"JS:+'hot file:///a/hot.mjs:1:13", Name{"Maglev", "hot", "/a/hot.mjs", 1, 13, Role{}}},
	{"JS:~ node:internal/main:1:1", Name{"Ignition", Anonymous, "node:internal/main", 1, 1, library}},
	{"JS:o*hot /a/hot.js:1:13", Name{"TurboFan", "hot", "/a/hot.js", 1, 13, Role{}}},
	{"JS:open /a/hot.js:1:13", Name{"V8", "open", "/a/hot.js", 1, 13, Role{}}},
	{"LazyCompile:*hot /a/hot.js:1", Name{"TurboFan", "hot", "/a/hot.js", 1, 0, Role{}}},
	{"LazyCompile:^get size evalmachine.<anonymous>:7:3",
		Name{"Sparkplug", "get size", "evalmachine.<anonymous>", 7, 3, Role{}}},
	{"JS:^f /node_modules/a/node_modules/@b/c/d.js:2:3",
		Name{"Sparkplug", "f", "/node_modules/a/node_modules/@b/c/d.js", 2, 3, Role{Kind: Library, Package: "@b/c"}}},
	{"JS:fib-3-liftoff", Name{Tier: "Liftoff", Function: "fib"}},
	{"Builtin:ArrayPush", Name{Tier: "Builtin", Function: "ArrayPush", Role: helper}},
	{"RegExp:^a+", Name{Tier: "RegExp", Function: "^a+", Role: helper}},
	{"[JIT] block in run@a.rb:12", Name{"YJIT", "block in run", "a.rb", 12, 0, Role{}}},
	{"py::A.hot:/a/hot.py", Name{Tier: "Python", Function: "A.hot", File: "/a/hot.py"}},
	{"py::f:/usr/lib/python3.12/re.py", Name{Tier: "Python", Function: "f", File: "/usr/lib/python3.12/re.py",
		Role: library}},
	{"int64 [hot] Program::Hot(int32)[OptimizedTier1]", Name{Tier: "OptimizedTier1", Function: "Program::Hot(int32)"}},
	{"stub Allocate<FixupPrecode>", Name{Tier: "Stub", Function: "stub Allocate<FixupPrecode>", Role: helper}},
	{"JSC-FTL: hot#AQPgzk", Name{Tier: "FTL", Function: "hot", File: "#AQPgzk"}},
	{"JSC-Thunk: DefaultCall", Name{Tier: "Stub", Function: "Thunk: DefaultCall", Role: helper}},
	{"TRACE-1$hot$5", Name{Tier: "Trace", Function: "hot"}},
	{"$global::apply_fun_shared", Name{Tier: "Stub", Function: "global::apply_fun_shared", Role: helper}},
	{"$hot:loop/2", Name{Tier: "BeamAsm", Function: "hot:loop/2"}},
}

func TestNames(t *testing.T) {
	for _, want := range names {
		if got := ParseName(want.symbol); got != want.Name {
			t.Errorf("%q is %+v, want %+v", want.symbol, got, want.Name)
		}
	}
}

func TestASpelledNameIsReadBack(t *testing.T) {
	for _, want := range []Name{
		{"TurboFan", "GET /users", "/my app (old)/a.ts", 3, 9, Role{}},
		{"Maglev", "a: b", "src/a.ts", 3, 0, Role{}},
		{Tier: "C2", Function: "f(int)"},
	} {
		if got := ParseName(want.Symbol()); got != want {
			t.Errorf("%q is %+v, want %+v", want.Symbol(), got, want)
		}
	}
}

func FuzzNames(f *testing.F) {
	for _, name := range names {
		f.Add(name.symbol)
	}
	f.Fuzz(func(t *testing.T, symbol string) {
		if n := ParseName(symbol); n.Tier == "" || n.Function == "" {
			t.Errorf("%q is %+v", symbol, n)
		}
	})
}
