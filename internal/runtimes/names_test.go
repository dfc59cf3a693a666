package runtimes

import "testing"

var (
	library = Role{Kind: Library}
	helper  = Role{Kind: Helper}
)

var names = map[string]Name{
	"C2: a.B.run (B.java:12:0)":                         {"C2", "a.B.run", "B.java", 12, 0, Role{}},
	"a.B.inlined (B.java:30:0)":                         {"JIT", "a.B.inlined", "B.java", 30, 0, Role{}},
	"C1: java.util.HashMap.get (HashMap.java:5)":        {"C1", "java.util.HashMap.get", "HashMap.java", 5, 0, library},
	"int java.lang.String.hashCode()":                   {Tier: "JIT", Function: "int java.lang.String.hashCode()", Role: library},
	"java.lang.String Hot.hot(int, long)":               {Tier: "JIT", Function: "java.lang.String Hot.hot(int, long)"},
	"Interpreter: bytecode":                             {Tier: "Interpreter", Function: "Interpreter", Role: Role{Kind: Helper, Opaque: true}},
	"Ion: * (/my app (old)/x.js:3:9)":                   {"Ion", Anonymous, "/my app (old)/x.js", 3, 9, Role{}},
	"IonIC: GetProp : f (x.js:3:9)":                     {"IonIC", "GetProp : f", "x.js", 3, 9, Role{}},
	"std::sort":                                         {Tier: "JIT", Function: "std::sort"},
	"JS:*hot /my app/hot.js:1:13":                       {"TurboFan", "hot", "/my app/hot.js", 1, 13, Role{}},
	"JS:+'hot file:///a/hot.mjs:1:13":                   {"Maglev", "hot", "/a/hot.mjs", 1, 13, Role{}},
	"JS:~ node:internal/main:1:1":                       {"Ignition", Anonymous, "node:internal/main", 1, 1, library},
	"JS:o*hot /a/hot.js:1:13":                           {"TurboFan", "hot", "/a/hot.js", 1, 13, Role{}},
	"JS:open /a/hot.js:1:13":                            {"V8", "open", "/a/hot.js", 1, 13, Role{}},
	"LazyCompile:*hot /a/hot.js:1":                      {"TurboFan", "hot", "/a/hot.js", 1, 0, Role{}},
	"LazyCompile:^get size evalmachine.<anonymous>:7:3": {"Sparkplug", "get size", "evalmachine.<anonymous>", 7, 3, Role{}},
	"JS:^f /node_modules/a/node_modules/@b/c/d.js:2:3": {"Sparkplug", "f", "/node_modules/a/node_modules/@b/c/d.js", 2, 3,
		Role{Kind: Library, Package: "@b/c"}},
	"JS:fib-3-liftoff":                                {Tier: "Liftoff", Function: "fib"},
	"Builtin:ArrayPush":                               {Tier: "Builtin", Function: "ArrayPush", Role: helper},
	"RegExp:^a+":                                      {Tier: "RegExp", Function: "^a+", Role: helper},
	"[JIT] block in run@a.rb:12":                      {"YJIT", "block in run", "a.rb", 12, 0, Role{}},
	"py::A.hot:/a/hot.py":                             {Tier: "Python", Function: "A.hot", File: "/a/hot.py"},
	"py::f:/usr/lib/python3.12/re.py":                 {Tier: "Python", Function: "f", File: "/usr/lib/python3.12/re.py", Role: library},
	"int64 [hot] Program::Hot(int32)[OptimizedTier1]": {Tier: "OptimizedTier1", Function: "Program::Hot(int32)"},
	"stub Allocate<FixupPrecode>":                     {Tier: "Stub", Function: "stub Allocate<FixupPrecode>", Role: helper},
	"JSC-FTL: hot#AQPgzk":                             {Tier: "FTL", Function: "hot", File: "#AQPgzk"},
	"JSC-Thunk: DefaultCall":                          {Tier: "Stub", Function: "Thunk: DefaultCall", Role: helper},
	"TRACE-1$hot$5":                                   {Tier: "Trace", Function: "hot"},
	"$global::apply_fun_shared":                       {Tier: "Stub", Function: "global::apply_fun_shared", Role: helper},
	"$hot:loop/2":                                     {Tier: "BeamAsm", Function: "hot:loop/2"},
}

func TestNames(t *testing.T) {
	for symbol, want := range names {
		if got := ParseName(symbol); got != want {
			t.Errorf("%q is %+v, want %+v", symbol, got, want)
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
	for symbol := range names {
		f.Add(symbol)
	}
	f.Fuzz(func(t *testing.T, symbol string) {
		if n := ParseName(symbol); n.Tier == "" || n.Function == "" {
			t.Errorf("%q is %+v", symbol, n)
		}
	})
}
