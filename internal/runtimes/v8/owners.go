package v8

import (
	"slices"

	"github.com/perfspewd/perfspewd/debuginfo"
	"github.com/perfspewd/perfspewd/internal/runtimes/v8/jsfile"
)

// A candidate is a function that an entry of a table may lie in.
type candidate struct {
	// function is nil if its script has no text. The symbol is then a guess.
	*function
	guess Symbol
	// outer is set at the edge of a function: what is there may also be the
	// code of the function around it, which makes the closure.
	outer *function
}

// A search finds the function that each entry of one table lies in.
type search struct {
	*dump
	own        *function
	entries    []debuginfo.Entry
	candidates [][]candidate
	// guessing says that the table's file names are worthless. Up to node 24,
	// V8 puts the outer function's on every entry, or freed memory.
	guessing bool
	searched map[*script]bool
	// hits are the places that fall on a function's tokens, and missed those functions in which one does not.
	hits   map[*jsfile.Function][]place
	missed map[*jsfile.Function]bool

	// present are the functions that are surely part of the code, and called what they call.
	present map[*function]bool
	called  map[string]bool
}

// owners returns the function that each entry of a closed table lies in, or nil where that is not sure.
func (d *dump) owners(own *function, t *debuginfo.Table) []*function {
	s := search{
		dump: d, own: own, entries: t.Entries[:len(t.Entries)-1], guessing: !namesSeveral(t) && !d.namesFiles(),
		searched: map[*script]bool{}, present: map[*function]bool{}, called: map[string]bool{},
		hits: map[*jsfile.Function][]place{}, missed: map[*jsfile.Function]bool{},
	}
	s.candidates = make([][]candidate, len(s.entries))
	owners := make([]*function, len(s.entries))
	if s.guessing && own.body == nil {
		return owners
	}
	if d.list(); !s.guessing {
		last := len(s.entries) - 1
		for i, e := range s.entries[:last] {
			if name := t.Files[e.File]; name == own.script.path {
				s.consider(i, own.script)
			} else if other := d.byPath[name]; other != nil {
				s.consider(i, other)
			}
		}
		if own.body != nil {
			s.consider(last, own.script) // V8 does not give its file.
		}
	} else {
		s.searchAll(own.script)
		for _, other := range d.warm {
			s.searchAll(other)
		}
	}

	s.add(own)
	for grew := true; grew; {
		grew = false
		for i := range s.entries {
			if c, ok := s.choose(i); ok && c.function != nil && c.outer == nil && !s.present[c.function] {
				s.add(c.function)
				grew = true
			}
		}
	}
	for i := range s.entries {
		if c, ok := s.choose(i); ok {
			if owners[i] = c.function; s.present[c.outer] && !s.present[c.function] {
				owners[i] = c.outer
			}
		}
	}
	return owners
}

func namesSeveral(t *debuginfo.Table) bool { return len(t.Files) > 1 && !slices.Contains(t.Files, "") }

// namesFiles reports whether some table proves that this V8 gives inlined code its own file.
func (d *dump) namesFiles() bool {
	const enough = 300
	for i := len(d.index.Loads) - 1; i >= 0 && d.tablesSeen < enough; i-- {
		l := &d.index.Loads[i]
		name, _ := d.index.Name(l.Place) // Without one it is passed over.
		if symbol, ok := ParseSymbol(name); ok && symbol.hasLines() {
			f, _ := d.index.Function(l)
			d.tablesSeen++
			if d.trueFiles = namesSeveral(&f.Lines); d.trueFiles || slices.Contains(f.Lines.Files, "") {
				break
			}
		}
	}
	d.tablesSeen = enough
	return d.trueFiles
}

func (s *search) add(fn *function) {
	s.present[fn] = true
	for name := range fn.callsOf() {
		s.called[name] = true
		if namesakes := s.byName[name]; s.guessing && len(namesakes) <= maxNamesakes {
			for _, symbol := range namesakes {
				s.searchAll(s.script(symbol.spelled))
			}
		}
	}
}

// searchAll considers a script for every entry.
func (s *search) searchAll(in *script) {
	if !s.searched[in] {
		s.searched[in] = true
		for i := range s.entries {
			s.consider(i, in)
		}
	}
}

// maxInlined is more lines than a function that V8 inlines is likely to have.
const maxInlined = 150

// consider adds the candidate that a script has for an entry.
func (s *search) consider(i int, in *script) {
	p := place{int(s.entries[i].Line), int(s.entries[i].Column)}
	add := func(c candidate) { s.candidates[i] = append(s.candidates[i], c) }
	if s.load(in); in.file == nil || in == s.own.script && s.own.body == nil {
		if n := len(in.declared); in != s.own.script && (n == 0 || p.line > in.declared[n-1].Line+maxInlined) {
			return // Most places in a large script are past the end of the others.
		}
		// Without the text, a place is own's up to where another function starts.
		last, ok := in.lastBefore(p)
		if own := s.own.symbol; in == s.own.script && last.Line == own.Line && last.Name == own.Name {
			add(candidate{function: s.own})
		} else if ok && p.line-last.Line <= maxInlined {
			add(candidate{guess: last})
		}
		return
	}
	offset, ok := in.file.Offset(p.line, p.column)
	if !ok || !in.file.AtToken(offset) {
		if start, ok := in.file.Offset(p.line, 1); ok {
			s.missed[in.file.At(start)] = true
		}
		return
	}
	body, before := in.file.At(offset), in.file.At(max(offset-1, 0))
	if hits := s.hits[body]; len(hits) < enoughHits && !slices.Contains(hits, p) {
		s.hits[body] = append(hits, p)
	}
	of := func(body *jsfile.Function) *function {
		if body == s.own.body && in == s.own.script {
			return s.own
		}
		return s.functionOf(in, body)
	}
	switch {
	case before != body && before.End == offset && before.Kind == jsfile.Arrow: // Where it returns.
		add(candidate{function: of(before), outer: of(before.Parent)})
	case body.Kind == jsfile.Class, body.Kind != jsfile.TopLevel && body.Start == offset:
		add(candidate{function: of(body), outer: of(body.Parent)})
	case body.Kind != jsfile.TopLevel, of(body) == s.own: // A top level is never inlined.
		add(candidate{function: of(body)})
	}
}

// choose returns the one candidate for an entry that is likelier than all others.
func (s *search) choose(i int) (candidate, bool) {
	all := s.candidates[i]
	if !s.guessing && len(all) == 1 && i < len(s.entries)-1 {
		return all[0], true
	}
	for _, likely := range []func(candidate) bool{s.isSure, s.isBorneOut, s.expects, s.isWarm} {
		if i := slices.IndexFunc(all, likely); i >= 0 {
			return all[i], !slices.ContainsFunc(all[i+1:], likely)
		}
	}
	return candidate{}, false
}

func (s *search) expects(c candidate) bool {
	if c.function == nil {
		return s.called[lastWord(c.guess.Name)]
	}
	return s.present[c.function] || s.present[c.outer] || s.called[c.word()] && (c.ran || !s.listsAll)
}

// enoughHits is how many places must fall on a function's tokens, with none between them, to rule out chance.
const enoughHits = 3

func (s *search) isSure(c candidate) bool {
	return c.function != nil && !s.missed[c.body] && s.expects(c)
}

// isBorneOut finds functions that nothing calls by name, such as callbacks.
func (s *search) isBorneOut(c candidate) bool {
	if c.function == nil || !c.ran || s.missed[c.body] {
		return false
	}
	if len(s.hits[c.body]) == enoughHits {
		return true
	}
	for fn := range s.present {
		if fn != s.own && s.isWarm(c) && len(c.callsOf()[fn.word()]) > 0 {
			return true
		}
	}
	return false
}

func (s *search) isWarm(c candidate) bool {
	if c.function == nil {
		return c.guess.isWarm()
	}
	return c.ran && c.symbol.isWarm()
}

// word is the name that others call a function by.
func (fn *function) word() string {
	if fn.symbol.Name == "" && fn.body != nil {
		return fn.script.file.Name(fn.body).Text
	}
	return lastWord(fn.symbol.Name)
}
