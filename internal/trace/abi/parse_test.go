package abi_test

import (
	"bytes"
	"debug/elf"
	"encoding/json"
	"strings"
	"testing"

	"github.com/perfspewd/perfspewd/internal/testenv"
	"github.com/perfspewd/perfspewd/internal/trace/abi"
)

var refusals = map[string]string{
	"":                                 "expected a type, found the end",
	"i32(ptr, ...)":                    "variable arguments",
	"f80()":                            `found "f80"`,
	"void(union {i32, f32})":           `found "union"`,
	"void({})":                         "empty struct",
	"void(i32, this)":                  "come first",
	"void(context, this)":              "come first",
	"void(u8[4] a)":                    "cannot be a parameter",
	"void({u8 a[4]})":                  "before its name",
	"void({u8[0]})":                    "array length",
	"void({u8[99999999999999999999]})": "array length",
	"void({u64[9999][9999]})":          "over the limit",
	"void({u8[16384]}, u8)":            "over the limit",
	"void(i32 a, i32 a)":               "used twice",
	"void(i32":                         `expected ")"`,
	"void() const":                     "expected the end",
	"void(i32 \xff)":                   "invalid UTF-8",
	strings.Repeat("{", 1e5):           "nested",
	"void(" + strings.Repeat("u8,", 1e5) + ")":     "more than 1024",
	"void({u8" + strings.Repeat("[1]", 1e5) + "})": "nested",
}

func TestRefusals(t *testing.T) {
	for signature, want := range refusals {
		if _, err := abi.Parse(signature); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q: got %v, want %s", signature, err, want)
		}
	}
	if _, err := abi.NewPlan(elf.EM_386, abi.Signature{}); err == nil {
		t.Error("an unknown machine got a plan")
	}
}

// decodeOnes decodes a snapshot in which every bit is set.
func decodeOnes(t *testing.T, c abi.Capture) (v abi.Value) {
	t.Helper()
	testenv.Check(t, c.Decode(&v, bytes.Repeat([]byte{0xff}, c.Size)))
	if c.Decode(new(abi.Value), make([]byte, c.Size+8)) == nil {
		t.Error("a snapshot of the wrong size was decoded")
	}
	return v
}

func TestFormats(t *testing.T) {
	for _, test := range []struct{ signature, text, json string }{
		{"void(void)", "{}", "{}"},
		{"void(this)", "{this=0xffffffffffffffff}", `{"this":"0xffffffffffffffff"}`},
		{" void (\r\n\ti8 größe,\r\n\tu16,\r\n)\r\n", "{größe=-1, 65535}", `{"größe":-1,"1":65535}`},
		{"void({f32, bool[0x2][1] b} s)", "{s={NaN, b=[[true], [true]]}}", `{"s":{"0":"NaN","b":[[true],[true]]}}`},
	} {
		sig, err := abi.Parse(test.signature)
		testenv.Check(t, err)
		plan, err := abi.NewPlan(elf.EM_X86_64, sig)
		testenv.Check(t, err)
		if v := decodeOnes(t, plan.Args); v.String() != test.text || string(v.AppendJSON(nil)) != test.json {
			t.Errorf("%q: got %s and %s", test.signature, v, v.AppendJSON(nil))
		}
	}
}

func FuzzSignature(f *testing.F) {
	_, calls := generate(1, 20)
	for _, c := range calls {
		f.Add(c.signature)
	}
	f.Fuzz(func(t *testing.T, signature string) {
		sig, err := abi.Parse(signature)
		if err != nil {
			return
		}
		for _, machine := range []elf.Machine{elf.EM_X86_64, elf.EM_AARCH64, elf.EM_RISCV} {
			plan, err := abi.NewPlan(machine, sig)
			testenv.Check(t, err)
			for _, c := range []abi.Capture{plan.Args, plan.Result} {
				// An event has 16 bits for its size, and the stubs save 9 and 8 argument registers.
				for _, part := range c.Copies {
					if c.Size > 60<<10 || part.Space == abi.IntRegs && part.Index > 8 || part.Space == abi.FloatRegs && part.Index > 7 {
						t.Errorf("%v: %+v in %d bytes", machine, part, c.Size)
					}
				}
				if v := decodeOnes(t, c); c.Type.Kind != abi.Void && !json.Valid(v.AppendJSON(nil)) {
					t.Errorf("not JSON: %s", v.AppendJSON(nil))
				}
			}
		}
	})
}
