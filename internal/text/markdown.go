package text

import (
	"strings"
	"unicode/utf8"
)

// Code returns s as a Markdown code span that is safe in a table's cell. Inside
// one, nothing becomes HTML, a link or a mention.
func Code(s string) string {
	if s == "" {
		return ""
	}
	s = strings.ReplaceAll(Line(s), "|", `\|`)
	fence := "`"
	for strings.Contains(s, fence) {
		fence += "`"
	}
	if fence != "`" {
		s = " " + s + " "
	}
	return fence + s + fence
}

// Shorten returns Line(s), cut in the middle to at most width characters.
func Shorten(s string, width int) string {
	runes := []rune(Line(s))
	if len(runes) <= width {
		return string(runes)
	}
	head := (width - 1) / 2
	return string(runes[:head]) + "…" + string(runes[len(runes)-(width-1-head):])
}

// ShortenName is Shorten for a function. Of a name such as Space.Class[T]::Method(U), it
// gives up what is in brackets and then the start, as the middle is what matters.
func ShortenName(s string, width int) string {
	if !strings.Contains(s, "::") {
		return Shorten(s, width)
	}
	for _, pair := range []string{"()", "[]"} {
		if utf8.RuneCountInString(s) > width {
			s = emptyBrackets(s, rune(pair[0]), rune(pair[1]))
		}
	}
	runes := []rune(Line(s))
	if len(runes) <= width {
		return string(runes)
	}
	return "…" + string(runes[len(runes)-(width-1):])
}

func emptyBrackets(s string, opening, closing rune) string {
	var kept strings.Builder
	depth, last := 0, rune(0)
	for _, r := range s {
		if r == closing && depth > 0 {
			depth--
		}
		if depth == 0 {
			kept.WriteRune(r)
		} else if depth == 1 && last == opening && r != closing {
			kept.WriteRune('…')
		}
		if last = r; r == opening {
			depth++
		}
	}
	return kept.String()
}
