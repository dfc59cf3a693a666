// Package v8 knows how V8 spells the names of JavaScript functions, and turns
// the line tables in its dumps into true ones.
package v8

import (
	"net/url"
	"slices"
	"strconv"
	"strings"
)

// A Symbol is the name of one compilation of a function, such as
// "JS:*get size /app/a.js:12:5".
type Symbol struct {
	// Tier is Ignition, Sparkplug, Maglev or TurboFan, or V8 if the name does not say.
	Tier string
	// Name is empty for an anonymous function, and for a script's top level.
	Name string
	// Script is a path, or a name such as node:fs. Code from eval has none.
	Script string
	// Line and Column are where the parameters start, from 1. Node 18 gives no column.
	Line, Column int

	prefix  string // All before Name.
	spelled string // Script, as V8 has it: perhaps a URL.
}

var (
	tags  = []string{"JS", "LazyCompile", "Function", "InterpretedFunction", "Eval", "Script"}
	tiers = map[byte]string{'~': "Ignition", '^': "Sparkplug", '+': "Maglev", '*': "TurboFan"}
)

// ParseSymbol reports whether a symbol is that of a JavaScript function, and splits it.
func ParseSymbol(symbol string) (Symbol, bool) {
	tag, rest, _ := strings.Cut(symbol, ":")
	if !slices.Contains(tags, tag) {
		return Symbol{}, false
	}
	// An o marks code that a running loop enters, and a quote code for one closure.
	s := Symbol{Tier: "V8"}
	if marked := strings.TrimPrefix(rest, "o"); marked != "" && tiers[marked[0]] != "" {
		s.Tier, rest = tiers[marked[0]], strings.TrimPrefix(marked[1:], "'")
	}
	s.prefix = symbol[:len(symbol)-len(rest)]

	rest, last, ok := cutNumber(rest)
	if !ok {
		return Symbol{}, false
	}
	s.Line = last
	if before, line, ok := cutNumber(rest); ok {
		rest, s.Line, s.Column = before, line, last
	}
	space := scriptStart(rest)
	if space < 0 {
		return Symbol{}, false
	}
	s.Name, s.spelled = rest[:space], rest[space+1:]
	s.Script = pathOf(s.spelled)
	return s, true
}

// String spells the symbol as V8 would.
func (s Symbol) String() string {
	symbol := s.prefix + s.Name + " " + s.Script + ":" + strconv.Itoa(s.Line)
	if s.Column > 0 {
		symbol += ":" + strconv.Itoa(s.Column)
	}
	return symbol
}

// hasLines is false for the tiers whose tables hold offsets into bytecode, if they have any.
func (s Symbol) hasLines() bool { return s.Tier != "Ignition" && s.Tier != "Sparkplug" }

// isWarm reports whether the function ran often enough to leave the interpreter.
func (s Symbol) isWarm() bool { return s.Tier != "Ignition" }

func cutNumber(s string) (before string, n int, ok bool) {
	colon := strings.LastIndexByte(s, ':')
	number, err := strconv.ParseUint(s[colon+1:], 10, 31)
	if colon < 0 || err != nil {
		return s, 0, false
	}
	return s[:colon], int(number), true
}

// scriptStart finds the space between a name and a script, which may both hold
// spaces. A name such as "GET /users" has what looks like a path, and a path
// has that only after a folder whose name ends with a space: so the last wins.
func scriptStart(s string) int {
	last := strings.LastIndexByte(s, ' ')
	if last < 0 || last == len(s)-1 {
		return last
	}
	for at := last; at >= 0; at = strings.LastIndexByte(s[:at], ' ') {
		word, _, _ := strings.Cut(s[at+1:], " ")
		if strings.HasPrefix(word, "/") || strings.HasPrefix(word, "node:") || strings.Contains(word, "://") {
			return at
		}
		if slices.Contains(unsaved, s[at+1:]) {
			return at
		}
	}
	return last
}

// unsaved are node's names for scripts that are in no file.
var unsaved = []string{"[eval]", "[stdin]", "[worker eval]", "evalmachine.<anonymous>"}

// pathOf turns a file's URL into its path.
func pathOf(script string) string {
	if strings.HasPrefix(script, "file:///") {
		if u, err := url.Parse(script); err == nil && !strings.Contains(u.Path, "\x00") {
			return u.Path
		}
	}
	return script
}
