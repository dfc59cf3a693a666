package runtimes

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Anonymous is the name of a function that has none.
const Anonymous = "(anonymous)"

// A Name is what a symbol says about a function.
type Name struct {
	Tier     string // Such as C2 or TurboFan.
	Function string
	// Where the function starts, as far as the symbol tells.
	File         string
	Line, Column int
	Role
}

// Symbol spells a name as our own clients do, so that ParseName returns it.
func (n Name) Symbol() string {
	symbol := cmp.Or(n.Tier, "JIT") + ": " + n.Function
	if n.File == "" {
		return symbol
	}
	return fmt.Sprintf("%s (%s:%d:%d)", symbol, n.File, n.Line, n.Column)
}

// ParseName reads the symbol of generated code, whichever runtime spelled it.
func ParseName(symbol string) Name {
	n := parse(symbol)
	if n.Function == "" || n.Function == "*" {
		n.Function = Anonymous
	}
	n.File = strings.TrimPrefix(n.File, "file://")
	if slices.Contains(tiers().Helper, n.Tier) || strings.Contains(n.File, hooksPrefix) {
		n.Kind = Helper
	}
	for _, r := range All {
		if r.Judge != nil && n.Kind == Program {
			n.Role = r.Judge(n)
		}
	}
	n.Glue = n.Kind == Helper && isGlue(n.Function)
	return n
}

func parse(symbol string) Name {
	for _, r := range All {
		if r.Parse != nil {
			if n, ok := r.Parse(symbol); ok {
				return n
			}
		}
	}
	return parseOwn(symbol)
}

// parseOwn reads PerfSpewer's convention, which our clients follow:
// "TIER: NAME (FILE:LINE:COLUMN)", of which only the name is required.
func parseOwn(symbol string) Name {
	n := Name{Tier: "JIT", Function: symbol}
	if tier, rest, ok := strings.Cut(symbol, ": "); ok && rest != "" && isWord(tier) {
		n.Tier, n.Function = tier, rest
	}
	rest, closed := strings.CutSuffix(n.Function, ")")
	rest, line, column, placed := cutPosition(rest)
	// Only an absolute path may hold parentheses.
	open := strings.Index(rest, " (/")
	if open < 0 {
		open = strings.LastIndex(rest, " (")
		placed = placed && !strings.Contains(rest[open+1:], ")")
	}
	if closed && placed && open > 0 {
		n.Function, n.File, n.Line, n.Column = rest[:open], rest[open+2:], line, column
	}
	return n
}

func isWord(s string) bool {
	for i, c := range []byte(s) {
		letter := 'a' <= c|0x20 && c|0x20 <= 'z'
		if !letter && (i == 0 || c != '_' && c != '-' && (c < '0' || c > '9')) {
			return false
		}
	}
	return s != ""
}

// cutPosition cuts ":LINE" or ":LINE:COLUMN" off the end of s.
func cutPosition(s string) (rest string, line, column int, ok bool) {
	rest, last, ok := cutNumber(s)
	if shorter, first, both := cutNumber(rest); ok && both {
		return shorter, first, last, true
	}
	return rest, last, 0, ok
}

func cutNumber(s string) (rest string, n int, ok bool) {
	colon := strings.LastIndexByte(s, ':')
	number, err := strconv.ParseUint(s[colon+1:], 10, 31)
	if colon < 0 || err != nil {
		return s, 0, false
	}
	return s[:colon], int(number), true
}

// A form is one way in which a runtime spells its symbols.
type form struct {
	// mark is in each such symbol. It spares most symbols the pattern, which is slow.
	mark string
	// pattern's groups are tier, name, file and line. All but name are optional.
	pattern *regexp.Regexp
	tier    string // If the pattern gives none.
}

// forms returns a Runtime.Parse that tries each form in order.
func forms(list ...form) func(string) (Name, bool) {
	return func(symbol string) (Name, bool) {
		for _, f := range list {
			if !strings.Contains(symbol, f.mark) {
				continue
			}
			match := f.pattern.FindStringSubmatch(symbol)
			if match == nil {
				continue
			}
			group := func(name string) string {
				if i := f.pattern.SubexpIndex(name); i >= 0 {
					return match[i]
				}
				return ""
			}
			line, _ := strconv.Atoi(group("line")) // 0 if there is none.
			return Name{Tier: cmp.Or(group("tier"), f.tier), Function: group("name"), File: group("file"), Line: line},
				true
		}
		return Name{}, false
	}
}
