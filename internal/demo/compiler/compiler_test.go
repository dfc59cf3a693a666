package compiler

import (
	"fmt"
	"runtime"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/perfspewd/perfspewd/internal/demo/asm"
	"github.com/perfspewd/perfspewd/internal/demo/program"
	"github.com/perfspewd/perfspewd/internal/testenv"
)

// run compiles source for this machine and calls its last function.
func run(t rapid.TB, source string, a, b int) int {
	t.Helper()
	p, err := Compile(runtime.GOARCH, "test.go", source)
	if err != nil {
		t.Fatal(err)
	}
	code, err := p.Map()
	if err != nil {
		t.Fatal(err)
	}
	defer code.Close()
	return code.Call(p.Functions[len(p.Functions)-1].Start, a, b)
}

func TestProgramAgreesWithGo(t *testing.T) {
	for _, limit := range []int{0, 3, 100, 20000} {
		if got, want := run(t, program.Source, limit, 0), program.Run(limit); got != want {
			t.Errorf("Run(%d) = %d, and Go says %d", limit, got, want)
		}
	}
}

func TestOperatorsAgreeWithGo(t *testing.T) {
	testenv.Property(t, func(t *rapid.T) {
		a := rapid.Int().Draw(t, "a")
		b := rapid.OneOf(rapid.Int(), rapid.Just(a)).Filter(func(b int) bool { return b != 0 && b != -1 }).Draw(t, "b")
		c := int(rapid.Int32Min(0).Draw(t, "c"))
		for expr, want := range map[string]int{
			"a+b": a + b, "a-b": a - b, "a*b": a * b, "a/b": a / b, "a%b": a % b, "a&b": a & b,
			"a>>(b&63)": a >> (b & 63), "minus(b, minus(a, b))": 2*b - a, fmt.Sprint("a+", c): a + c,
		} {
			source := "package p; func minus(a, b int) int { return a-b }; func f(a, b int) int { x := " + expr + "; return x }"
			if got := run(t, source, a, b); got != want {
				t.Fatalf("%s = %d, want %d", expr, got, want)
			}
		}
		for op, want := range map[string]bool{"==": a == b, "!=": a != b, "<": a < b, "<=": a <= b, ">": a > b, ">=": a >= b} {
			if got := run(t, "package p; func f(a, b int) int { if a "+op+" b { return 1 }; return 0 }", a, b); (got == 1) != want {
				t.Fatalf("a %s b = %d, want %v", op, got, want)
			}
		}
	})
}

func TestDeepestCallFitsTheStack(t *testing.T) {
	source := "package p; func f0(a, b int) int { return a }\n"
	for i := 1; i < maxFunctions; i++ {
		source += fmt.Sprintf("func f%d(a, b int) int { c := 1; d := c; e := d; f := e; g := f; h := f%d(a, b); h += g; return h }\n", i, i-1)
	}
	if got := run(t, source, 1, 0); got != maxFunctions {
		t.Errorf("got %d, want %d", got, maxFunctions)
	}
}

func TestRefusalsNameThePlace(t *testing.T) {
	for body, want := range map[string]string{
		"return f(a)":           "test.go:2:8: the demo's JIT does not compile this expression",
		"return b":              "test.go:2:8: the demo's JIT does not compile values other than local ints",
		"for {}; return a":      "test.go:2:1: the demo's JIT does not compile conditions",
		"a |= 1; return a":      "test.go:2:3: the demo's JIT does not compile |=",
		"if a > 0 { return 1 }": "does not end with return",
	} {
		_, err := Compile(runtime.GOARCH, "test.go", "package p; func f(a int) int {\n"+body+"}")
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", body, err, want)
		}
	}
}

func FuzzCompile(f *testing.F) {
	f.Add(program.Source)
	f.Fuzz(func(t *testing.T, source string) {
		for arch := range asm.Machines {
			p, err := Compile(arch, "fuzz.go", source)
			if err != nil {
				continue
			}
			for _, fn := range p.Functions {
				if found, in := p.Find(fn.End - 1); found != fn || in.Op != opReturn {
					t.Fatalf("%s does not end with its return on %s", fn.Name, arch)
				}
			}
		}
	})
}
