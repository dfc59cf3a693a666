// Package jsfile finds where the functions of a script start and end, and what
// they call. It reads tokens and builds no tree, which is several times faster.
package jsfile

import (
	"bytes"
	"cmp"
	"slices"
	"sort"
)

// A File is a script's text and its functions.
type File struct {
	*Text
	// Functions are in order of Start. The first is the script's top level.
	Functions []*Function
	parens    []int // Those that may start the arguments of a call, in order.
}

// Kind says how a function is written.
type Kind uint8

// A Class stands for the functions that V8 makes of one: the initializers of
// its fields, and its constructor if it has none.
const (
	TopLevel Kind = iota
	Plain
	Arrow
	Class
)

// A Function is a range of a File.
type Function struct {
	Kind Kind
	// Start is the offset that V8 has in the function's name: that of the
	// parameters, or of an arrow function's or a class's first token. End is
	// just past the last token.
	Start, End int
	Parent     *Function // Nil for the top level.
}

// Parse reads a script. With types, it also accepts the TypeScript that node runs as it is.
func Parse(source []byte, types bool) (*File, error) {
	f := &File{Text: NewText(source)}
	if err := scan(f, types); err != nil {
		return nil, err
	}
	slices.SortFunc(f.Functions, func(a, b *Function) int { return cmp.Compare(a.Start, b.Start) })
	f.Functions = slices.Insert(f.Functions, 0, &Function{End: len(f.units) + 1})
	for i, fn := range f.Functions[1:] {
		fn.Parent = f.Functions[i].around(fn.Start)
	}
	return f, nil
}

func (fn *Function) around(offset int) *Function {
	for fn.Parent != nil && fn.End <= offset {
		fn = fn.Parent
	}
	return fn
}

// At returns the innermost function around an offset.
func (f *File) At(offset int) *Function { return f.Functions[f.from(offset+1)-1].around(offset) }

// from returns the index of the first function but the top level that starts at an offset or later.
func (f *File) from(offset int) int {
	return 1 + sort.Search(len(f.Functions)-1, func(i int) bool { return f.Functions[i+1].Start >= offset })
}

// OnLine returns the functions that start on a line.
func (f *File) OnLine(line int) []*Function {
	start, ok := f.Offset(line, 1)
	if !ok {
		return nil
	}
	if end, ok := f.Offset(line+1, 1); ok {
		return f.Functions[f.from(start):f.from(end)]
	}
	return f.Functions[f.from(start):]
}

// Name returns the word that names a function: its own name, its class's, or
// that of the variable or property that it is assigned to.
func (f *File) Name(fn *Function) Word {
	head := fn.Start
	switch fn.Kind {
	case TopLevel:
		return Word{}
	case Class:
		if name := f.WordAt(head + len("class ")); name.Text != "" && name.Text != "extends" &&
			f.at(name.Offset-1) == ' ' {
			return name
		}
	case Plain:
		head, _ = f.after("*", head)
		name := f.WordBefore(head)
		if name.Text == "constructor" && fn.Parent.Kind == Class {
			return f.Name(fn.Parent)
		}
		if name.Text != "function" {
			return name
		}
		head = f.withAsync(name.Offset)
	case Arrow:
	}
	// Bundlers and tsx wrap a function so that it keeps its name.
	head, _ = f.after("__name(", head)
	head, _ = f.after("/* @__PURE__ */", head)
	for _, sign := range []string{"=", ":"} {
		if at, ok := f.after(sign, head); ok {
			return f.WordBefore(at)
		}
	}
	return Word{}
}

// KeepsName reports whether a translator wrapped a function to give it its name as the script runs.
func (f *File) KeepsName(fn *Function) bool {
	name := f.Name(fn)
	return name.Text != "" && bytes.Contains(f.units[name.Offset:max(name.Offset, fn.Start)], []byte("__name("))
}

// Root returns the first word of the chain that ends with a word: a, for the c of a.b.c.
func (t *Text) Root(w Word) Word {
	for {
		dot, ok := t.after(".", w.Offset)
		if !ok || w.Text == "" {
			return w
		}
		w = t.WordBefore(dot)
	}
}

func (t *Text) withAsync(offset int) int {
	if w := t.WordBefore(offset); w.Text == "async" {
		return w.Offset
	}
	return offset
}

// Calls returns the names that a function calls in its own body, each where it stands.
func (f *File) Calls(fn *Function) []Word {
	var calls []Word
	for i := sort.SearchInts(f.parens, fn.Start+1); i < len(f.parens) && f.parens[i] < fn.End; i++ {
		if inner := f.At(f.parens[i]); inner != fn {
			i = max(i, sort.SearchInts(f.parens, inner.End)-1)
			continue
		}
		at, _ := f.after(")", f.parens[i]) // As in (0, a.b)(x), which compilers make of an import.
		at, _ = f.after("?.", at)
		name := f.WordBefore(at)
		if dot, ok := f.after(".", name.Offset); ok && (name.Text == "call" || name.Text == "apply") {
			name.Text = f.WordBefore(dot).Text
		}
		if name.Text != "" {
			calls = append(calls, name)
		}
	}
	return calls
}
