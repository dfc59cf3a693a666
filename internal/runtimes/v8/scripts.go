package v8

import (
	"cmp"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/perfspewd/perfspewd/internal/dumpfile"
	"github.com/perfspewd/perfspewd/internal/runtimes/v8/jsfile"
)

// asCompiled ends the name of a file whose text is not the one that V8 ran, so
// that nobody looks up a line in it.
const asCompiled = " (as compiled)"

// A dump is what is known of the scripts of one process.
type dump struct {
	*Repairer
	uid     uint32
	index   *dumpfile.Index
	scripts map[string]*script // By their names in V8's spelling.

	// These are filled by list.
	byPath   map[string]*script
	byName   map[string][]Symbol // By the last word of their names.
	warm     []*script           // Those with a function that left the interpreter.
	listsAll bool                // Every function that ran has a symbol that says exactly where it is.
	usesTSX  bool

	tablesSeen int // By namesFiles, whose answer is trueFiles.
	trueFiles  bool
}

// A script is a text that V8 compiled.
type script struct {
	path     string
	declared []Symbol // The functions that have run, in order of position.

	loaded  bool
	file    *jsfile.File // Nil if the text is not to be had.
	origins *origins     // Nil if it has no source map.
	// foreign says that the file at path has another text, and wrapped that
	// the top level is in a function that tsx put around it.
	foreign, wrapped bool

	functions map[place]*function
	symbols   map[*jsfile.Function]Symbol
}

// A place is a line and a column.
type place struct{ line, column int }

func (s Symbol) place() place { return place{s.Line, s.Column} }

func comparePlace(s Symbol, p place) int {
	return cmp.Or(cmp.Compare(s.Line, p.line), cmp.Compare(s.Column, p.column))
}

// A function is one of a script's.
type function struct {
	script *script
	// symbol is V8's, or if the dump has none, which ran says, made from the text.
	symbol Symbol
	ran    bool
	body   *jsfile.Function // Nil if the text is not to be had.

	shown Symbol // After the source map.
	span  span
	calls map[string][]int // By name, where it calls a function. Nil until needed.
	short []*function      // Likewise, the short functions that it may call.
}

func (d *dump) script(spelled string) *script {
	s := d.scripts[spelled]
	if s == nil {
		s = &script{path: pathOf(spelled), functions: map[place]*function{}}
		d.scripts[spelled] = s
	}
	return s
}

// list reads the names of all of the dump's functions.
func (d *dump) list() {
	if d.byName != nil {
		return
	}
	d.byName, d.byPath = map[string][]Symbol{}, map[string]*script{}
	loads, _ := d.index.History() // What cannot be read has no samples named either.
	for _, load := range loads {
		if symbol, ok := ParseSymbol(load.Name); ok && symbol.Script != "" {
			s := d.script(symbol.spelled)
			s.declared = append(s.declared, symbol)
			d.listsAll = d.listsAll || !symbol.isWarm() && symbol.Column > 0
		}
	}
	for _, spelled := range slices.Sorted(maps.Keys(d.scripts)) {
		// Of a function's compilations, a warm one stays.
		s := d.scripts[spelled]
		slices.SortFunc(s.declared, func(a, b Symbol) int {
			if order := comparePlace(a, b.place()); order != 0 {
				return order
			}
			return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(b.Tier, a.Tier))
		})
		s.declared = slices.CompactFunc(s.declared,
			func(a, b Symbol) bool { return a.place() == b.place() && a.Name == b.Name })
		if slices.ContainsFunc(s.declared, Symbol.isWarm) {
			d.warm = append(d.warm, s)
		}
		d.byPath[s.path] = s
		d.usesTSX = d.usesTSX || strings.Contains(spelled, "/tsx/dist/")
		for _, symbol := range s.declared {
			d.byName[lastWord(symbol.Name)] = append(d.byName[lastWord(symbol.Name)], symbol)
		}
	}
}

// lastWord returns the foo of "A.foo" and "get foo".
func lastWord(name string) string { return name[strings.LastIndexAny(name, ". ")+1:] }

// load finds the text that V8 ran.
func (d *dump) load(s *script) {
	if s.loaded {
		return
	}
	if s.loaded = true; !filepath.IsAbs(s.path) {
		return
	}
	text, err := d.read(d.uid, s.path)
	if err != nil {
		return
	}
	d.list()
	if d.usesTSX && (d.loadFromTSX(s, text) || isTypeScript(s.path) && !s.fits(d.parse(text, true), 1)) {
		s.foreign = true
	} else if file := d.parse(text, isTypeScript(s.path)); s.fits(file, 0.5) {
		s.file, s.origins = file, d.originsOf(s.path, text)
	} else {
		s.foreign = true
	}
	if s.file == nil {
		return
	}
	s.symbols = map[*jsfile.Function]Symbol{}
	for _, symbol := range s.declared {
		if body := locate(s.file, symbol); body != nil {
			s.symbols[body] = symbol
		}
	}
}

// fits reports whether at least a share of the functions that ran are where a text has them.
func (s *script) fits(file *jsfile.File, share float64) bool {
	if file == nil {
		return false
	}
	var found, all float64
	for _, symbol := range s.declared {
		if symbol.isTopLevel() {
			continue
		}
		if all++; len(startingAt(file, symbol)) > 0 {
			found++
		}
	}
	return found >= share*all
}

func (s Symbol) isTopLevel() bool { return s.Name == "" && s.Line == 1 && s.Column <= 1 }

// startingAt returns the functions that a symbol can stand for. Only without a column are there several.
func startingAt(file *jsfile.File, symbol Symbol) []*jsfile.Function {
	if symbol.isTopLevel() {
		return file.Functions[:1]
	}
	offset, ok := file.Offset(symbol.Line, max(symbol.Column, 1))
	if !ok {
		return nil
	}
	around := file.At(offset)
	if symbol.Column > 0 {
		if around.Start == offset || around.Kind == jsfile.Class {
			return []*jsfile.Function{around}
		}
		return nil
	}
	all := file.OnLine(symbol.Line)
	if len(all) == 0 && around.Kind == jsfile.Class {
		return []*jsfile.Function{around}
	}
	if len(all) > maxOnLine {
		return all
	}
	// Those of that name, or else those that no other name rules out.
	var named, possible []*jsfile.Function
	for _, fn := range all {
		if name := file.Name(fn).Text; name == lastWord(symbol.Name) {
			named = append(named, fn)
		} else if name == "" || symbol.Name == "" || fn.Kind == jsfile.Class {
			possible = append(possible, fn)
		}
	}
	if named != nil {
		return named
	}
	return possible
}

// maxOnLine bounds the search by name, which a minified script would make quadratic.
const maxOnLine = 2000

// locate returns a symbol's function, or nil.
func locate(file *jsfile.File, symbol Symbol) *jsfile.Function {
	if all := startingAt(file, symbol); len(all) == 1 {
		return all[0]
	}
	return nil
}

// columnOf returns the column that node 18 leaves out of a symbol, given a place in its function, or 0.
func (d *dump) columnOf(symbol Symbol, within place) int {
	s := d.script(symbol.spelled)
	if d.load(s); s.file == nil {
		return 0
	}
	offset, ok := s.file.Offset(within.line, within.column)
	if !ok {
		return 0
	}
	body := s.file.At(offset)
	line, column := s.file.Position(body.Start)
	if line != symbol.Line || body.Kind == jsfile.TopLevel && symbol.Name != "" {
		return 0
	}
	return column
}

// function returns the function that a symbol of the dump names.
func (d *dump) function(symbol Symbol) *function {
	s := d.script(symbol.spelled)
	d.load(s)
	fn := &function{script: s, symbol: symbol, ran: true, shown: symbol}
	lost := s.foreign
	if s.file != nil {
		fn.body = locate(s.file, symbol)
		lost = lost || len(startingAt(s.file, symbol)) == 0
	}
	if fn.body != nil {
		if known := d.functionOf(s, fn.body); known.symbol.Name == symbol.Name && fn.body.Kind != jsfile.Class {
			return known
		}
		d.show(fn)
	} else if lost {
		fn.shown.Script += asCompiled
	}
	return fn
}

// functionOf returns the one function that stands for a part of a script's text.
func (d *dump) functionOf(s *script, body *jsfile.Function) *function {
	var at place
	if body.Kind != jsfile.TopLevel {
		at.line, at.column = s.file.Position(body.Start)
	}
	fn := s.functions[at]
	if fn != nil {
		return fn
	}
	fn = &function{script: s, body: body}
	if fn.symbol, fn.ran = s.symbols[body]; !fn.ran {
		fn.symbol = Symbol{Name: s.file.Name(body).Text, Script: s.path, Line: max(at.line, 1),
			Column: max(at.column, 1)}
	}
	d.show(fn)
	s.functions[at] = fn
	return fn
}

// lastBefore returns the last function to start at or before a place, of those that ran.
func (s *script) lastBefore(p place) (Symbol, bool) {
	next, _ := slices.BinarySearchFunc(s.declared, place{p.line, p.column + 1}, comparePlace)
	if next == 0 {
		return Symbol{}, false
	}
	return s.declared[next-1], true
}

// callsOf returns where a function calls those of a name.
func (fn *function) callsOf() map[string][]int {
	if fn.calls == nil && fn.body != nil {
		fn.calls = map[string][]int{}
		for _, call := range fn.script.file.Calls(fn.body) {
			fn.calls[call.Text] = append(fn.calls[call.Text], call.Offset)
		}
	}
	return fn.calls
}
