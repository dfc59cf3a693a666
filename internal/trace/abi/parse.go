package abi

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"text/scanner"
)

// Limits on a signature.
const (
	MaxSize   = 16 << 10 // bytes of all the arguments, and of the result
	maxFields = 1024     // of a struct or a parameter list
	maxDepth  = 32       // of structs and arrays within each other
)

// Parse reads a signature such as "f64(this, {f32 x, f32 y} p, u8)":
//
//	signature = ("void" | type) "(" ["this" ","] ["context" ","] fields ")"
//	type      = scalar | "{" fields "}"
//	fields    = [field {"," field}]
//	field     = type {"[" length "]"} [name]
func Parse(text string) (Signature, error) {
	var p parser
	p.Init(strings.NewReader(text))
	p.Mode = scanner.ScanIdents | scanner.ScanInts
	p.Error = func(_ *scanner.Scanner, message string) { p.fail("%s", message) }
	p.next()

	sig := Signature{Result: &Type{Kind: Void, Align: 1}}
	if !p.accept("void") {
		sig.Result = p.parseType(0)
	}
	p.expect("(")
	sig.Params = p.parseParams()
	p.expect("")
	if p.err != nil {
		return Signature{}, p.err
	}
	return sig, nil
}

// parser keeps its first error, and sees the end of the text from then on.
type parser struct {
	scanner.Scanner
	class rune
	token string
	err   error
}

func (p *parser) next() {
	p.class = p.Scan()
	p.token = p.TokenText()
	if p.err != nil {
		p.class, p.token = scanner.EOF, ""
	}
}

func (p *parser) fail(format string, args ...any) {
	p.err = cmp.Or(p.err, fmt.Errorf(format, args...))
	p.class, p.token = scanner.EOF, ""
}

func (p *parser) accept(token string) bool {
	if p.token != token {
		return false
	}
	p.next()
	return true
}

func (p *parser) expect(token string) {
	if !p.accept(token) {
		p.fail("expected %s, found %s", describe(token), describe(p.token))
	}
}

func describe(token string) string {
	if token == "" {
		return "the end"
	}
	return fmt.Sprintf("%.40q", token)
}

func (p *parser) parseParams() *Type {
	if p.accept("void") {
		p.expect(")")
		return structOf(nil)
	}
	var hidden []Field
	for _, name := range []string{"this", "context"} {
		if p.accept(name) {
			hidden = append(hidden, Field{Name: name, Type: scalars["ptr"]})
			if p.token != ")" {
				p.expect(",")
			}
		}
	}
	params := p.parseFields(hidden, ")", 0)
	for _, f := range params.Fields {
		if f.Type.Kind == Array {
			p.fail("an array cannot be a parameter: write ptr, or put it in a struct")
		}
	}
	return params
}

func (p *parser) parseFields(fields []Field, end string, depth int) *Type {
	for p.err == nil && p.token != end {
		f := Field{Type: p.parseArray(p.parseType(depth), depth)}
		if p.class == scanner.Ident {
			f.Name = p.token
			p.next()
		}
		if fields = append(fields, f); len(fields) > maxFields {
			p.fail("more than %d fields or parameters", maxFields)
		}
		if p.token == "[" {
			p.fail("an array's length goes before its name, as in u8[4] bytes")
		}
		if !p.accept(",") {
			break
		}
	}
	p.expect(end)

	t := structOf(fields)
	if t.Size > MaxSize {
		p.fail("values of %d bytes are over the limit of %d", t.Size, MaxSize)
	}
	seen := make(map[string]bool)
	for i := range fields {
		if seen[t.key(i)] {
			p.fail("the name %s is used twice", describe(t.key(i)))
		}
		seen[t.key(i)] = true
	}
	return t
}

func (p *parser) parseType(depth int) *Type {
	if t, ok := scalars[p.token]; ok {
		p.next()
		return t
	}
	switch {
	case depth >= maxDepth:
		p.fail("types are nested more than %d deep", maxDepth)
	case p.accept("{"):
		if t := p.parseFields(nil, "}", depth+1); t.Size > 0 {
			return t
		}
		p.fail("C and C++ pass an empty struct differently: leave it out, or write {u8}")
	case p.token == ".":
		p.fail("variable arguments cannot be decoded: list the fixed ones only")
	case p.token == "this" || p.token == "context":
		p.fail("this and context come first among the parameters, in that order")
	default:
		p.fail("expected a type, found %s: the types are bool, i8 to i128, u8 to u128, f32, f64, ptr and {structs}", describe(p.token))
	}
	return scalars["u8"]
}

func (p *parser) parseArray(elem *Type, depth int) *Type {
	if !p.accept("[") {
		return elem
	}
	length, err := strconv.ParseUint(p.token, 0, 16)
	if err != nil || length == 0 {
		p.fail("expected an array length from 1 to %d, found %s", MaxSize, describe(p.token))
	}
	if depth >= maxDepth {
		p.fail("types are nested more than %d deep", maxDepth)
	}
	p.next()
	p.expect("]")
	elem = p.parseArray(elem, depth+1)
	size := int(length) * elem.Size
	if size > MaxSize {
		p.fail("an array of %d bytes is over the limit of %d", size, MaxSize)
		return elem
	}
	return &Type{Kind: Array, Size: size, Align: elem.Align, Elem: elem}
}
