package abi_test

import (
	"fmt"
	"math"
	"math/big"
	"math/rand/v2"
	"strconv"
	"strings"
)

// sample is a random type and a value of it. It knows nothing of any layout.
type sample struct {
	signature string   // the type, for a probe
	text      string   // the value, as a trace must show it
	ctype     string   // the type in C
	dims      string   // what follows the name in C
	literal   string   // the value in C
	checks    []string // what must hold, each to follow a variable's name
}

type generator struct {
	*rand.Rand
	floats float64 // how many of the scalars are floats
	double float64 // and how many of those have 8 bytes
}

func (g generator) scalar() sample {
	var s sample
	switch {
	case g.Float64() < g.floats:
		f, bits := g.NormFloat64()*math.Pow(10, float64(g.IntN(20)-10)), 64
		s.ctype = "double"
		if g.Float64() >= g.double {
			f, bits, s.ctype = float64(float32(f)), 32, "float"
		}
		s.signature, s.text, s.literal = fmt.Sprint("f", bits), strconv.FormatFloat(f, 'g', -1, bits), fmt.Sprintf("%x", f)
	case g.IntN(12) == 0:
		b := g.IntN(2)
		s = sample{signature: "bool", ctype: "_Bool", text: fmt.Sprint(b == 1), literal: fmt.Sprint(b)}
	case g.IntN(6) == 0:
		return g.pointer()
	default:
		s = g.integer([]uint{8, 8, 16, 16, 32, 32, 32, 64, 64, 64, 128}[g.IntN(11)], g.IntN(2) == 0)
	}
	s.checks = []string{" == " + s.literal}
	return s
}

func (g generator) pointer() sample {
	text := fmt.Sprintf("%#x", g.Uint64())
	return sample{signature: "ptr", ctype: "void *", text: text, literal: "(void *)" + text, checks: []string{" == (void *)" + text}}
}

func (g generator) integer(bits uint, signed bool) sample {
	high, low := g.Uint64(), g.Uint64()
	modulus := new(big.Int).Lsh(big.NewInt(1), bits)
	n := new(big.Int).Lsh(new(big.Int).SetUint64(high), 64)
	n.Add(n, new(big.Int).SetUint64(low)).Mod(n, modulus)
	s := sample{signature: fmt.Sprint("u", bits), ctype: fmt.Sprintf("uint%d_t", bits)}
	if signed {
		s.signature, s.ctype = fmt.Sprint("i", bits), s.ctype[1:]
		if n.Bit(int(bits)-1) == 1 {
			n.Sub(n, modulus)
		}
	}
	s.text, s.literal = n.String(), fmt.Sprintf("(%s)((uint128_t)%#x << 64 | %#x)", s.ctype, high, low)
	return s
}

// array draws values until it has a few of one type.
func (g generator) array(depth int) sample {
	first := g.value(depth)
	items := []sample{first}
	for want, tries := 1+g.IntN(4), 0; len(items) < want && tries < 200; tries++ {
		if next := g.value(depth); next.signature == first.signature {
			items = append(items, next)
		}
	}
	dims := fmt.Sprintf("[%d]", len(items))
	s := compose(items, "[%d]")
	s.signature, s.ctype, s.dims, s.text = first.signature+dims, first.ctype, dims, "["+s.text+"]"
	return s
}

func (g generator) value(depth int) sample {
	if depth == 3 || g.IntN(2+3*depth) != 0 {
		return g.scalar()
	}
	var fields []sample
	var members string
	for i := range []int{1, 2, 2, 2, 2, 3, 3, 4, 5}[g.IntN(9)] {
		field := g.value(depth + 1)
		if g.IntN(8) == 0 {
			field = g.array(depth + 1)
		}
		fields = append(fields, field)
		members += fmt.Sprintf("%s f%d%s; ", field.ctype, i, field.dims)
	}
	s := compose(fields, ".f%d")
	s.signature, s.ctype, s.text = "{"+s.signature+"}", "struct { "+members+"}", "{"+s.text+"}"
	return s
}

// compose lists parts, whose names in C follow the format.
func compose(parts []sample, format string) (s sample) {
	var signatures, texts, literals []string
	for i, part := range parts {
		signatures, texts, literals = append(signatures, part.signature), append(texts, part.text), append(literals, part.literal)
		for _, check := range part.checks {
			s.checks = append(s.checks, fmt.Sprintf(format, i)+check)
		}
	}
	s.signature, s.text, s.literal = strings.Join(signatures, ", "), strings.Join(texts, ", "), "{"+strings.Join(literals, ", ")+"}"
	return s
}

// call is a signature, and what a trace of the generated call must show.
type call struct{ signature, args, result string }

// call writes a caller, and a callee that checks what it gets.
func (g generator) call(c *strings.Builder, n int) call {
	var params []sample
	for _, name := range []string{"this", "context"} {
		if g.IntN(4) == 0 {
			p := g.pointer()
			p.signature, p.text = name, name+"="+p.text
			params = append(params, p)
		}
	}
	for range g.IntN(17) {
		params = append(params, g.value(0))
	}
	all := compose(params, "a%d")

	var formals, actuals []string
	for i, p := range params {
		fmt.Fprintf(c, "typedef %s t%d_%d; static const t%[2]d_%[3]d v%[2]d_%[3]d = %s;\n", p.ctype, n, i, p.literal)
		formals, actuals = append(formals, fmt.Sprintf("t%d_%d a%[2]d", n, i)), append(actuals, fmt.Sprintf("v%d_%d", n, i))
	}
	if formals == nil {
		formals = []string{"void"}
	}
	result := sample{signature: "void", ctype: "void"}
	give, take := "", fmt.Sprintf("((__typeof__(&callee%d))f)(%s);", n, strings.Join(actuals, ", "))
	if g.IntN(10) != 0 {
		result = g.value(0)
		give = fmt.Sprintf("static const r%d r = %s; return r;", n, result.literal)
		take = fmt.Sprintf(`r%d r = %s check((r%s), %[1]d, "the result");`, n, take, strings.Join(result.checks, ") & (r"))
	}
	fmt.Fprintf(c, "typedef %s r%d;\n", result.ctype, n)
	fmt.Fprintf(c, "static r%d callee%[1]d(%s) { check((%s), %[1]d, \"an argument\"); %[4]s }\n",
		n, strings.Join(formals, ", "), strings.Join(append(all.checks, "1"), ") & ("), give)
	fmt.Fprintf(c, "static void caller%d(code f) { %s }\n", n, take)
	return call{result.signature + "(" + all.signature + ")", all.text, result.text}
}

// generate returns the source of cases.h and its calls.
func generate(seed uint64, count int) (string, []call) {
	g := generator{Rand: rand.New(rand.NewPCG(seed, 0))}
	var c, table strings.Builder
	var calls []call
	c.WriteString("typedef __int128 int128_t; typedef unsigned __int128 uint128_t;\n")
	for n := range count {
		// Lopsided calls run out of one kind of register, where the rules get intricate.
		g.floats, g.double = []float64{0.1, 0.4, 0.6, 0.95}[g.IntN(4)], []float64{0, 0.5, 0.5, 1}[g.IntN(4)]
		calls = append(calls, g.call(&c, n))
		fmt.Fprintf(&table, "{%q, (code)callee%d, caller%[2]d},\n", calls[n].signature, n)
	}
	fmt.Fprintf(&c, "static const struct { const char *signature; code callee; void (*caller)(code); } cases[] = {\n%s};\n", &table)
	return c.String(), calls
}
