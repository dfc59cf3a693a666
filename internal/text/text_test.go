package text

import (
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"
)

func FuzzLine(f *testing.F) {
	for _, s := range []string{"plain and long enough", "12345678\x7f", "1234567\n", "123\x7f45678", "größe\u009b", "\xff\xfe 3456789"} {
		f.Add(s)
	}
	f.Fuzz(func(t *testing.T, s string) {
		got := Line(s)
		clean := func(s string) bool { return utf8.ValidString(s) && !strings.ContainsFunc(s, unicode.IsControl) }
		if !clean(got) || (clean(s) && got != s) {
			t.Errorf("%q became %q", s, got)
		}
		if lines := string(AppendLines(nil, []byte(s))); Line(lines) != got || strings.Count(lines, "\n") != strings.Count(s, "\n") {
			t.Errorf("%q became the lines %q", s, lines)
		}
	})
}

func TestShortenNameKeepsTheMethod(t *testing.T) {
	for name, want := range map[string]string{
		"A::b(int32)": "A::b(int32)",
		"Shop.Cart::Add(class Shop.Items.Item,int32)":                        "Shop.Cart::Add(…)",
		"Some.Long.Space.List`1[System.Pair`2[Key,Value]]::Find(!0,class X)": "…ong.Space.List`1[…]::Find(…)",
		"Some.Very.Long.Name.Space.Of.Ours.Cart::Total()":                    "….Space.Of.Ours.Cart::Total()",
	} {
		if got := ShortenName(name, 29); got != want {
			t.Errorf("%s becomes %s, want %s", name, got, want)
		}
	}
}
