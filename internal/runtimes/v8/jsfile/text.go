package jsfile

import (
	"bytes"
	"encoding/binary"
	"slices"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

// A Text is a script, with positions as V8 and source maps count them: in
// UTF-16 units. Lines and columns start at 1, and offsets at 0.
type Text struct {
	units []byte       // One byte for each unit.
	wide  map[int]rune // By offset, what the bytes that stand in for other characters were.
	lines []int        // Where each starts.
}

// NewText indexes UTF-8 source. It keeps the slice, and may write just past its end.
func NewText(source []byte) *Text {
	t := &Text{units: source, lines: []int{0}}
	if plain := asciiPrefix(source); plain < len(source) {
		t.narrow(source)
	}
	for at := 0; ; {
		n := bytes.IndexByte(t.units[at:], '\n')
		if n < 0 {
			break
		}
		at += n + 1
		t.lines = append(t.lines, at)
	}
	for at := 0; ; {
		n := bytes.IndexByte(t.units[at:], '\r')
		if n < 0 {
			break
		}
		if at += n + 1; t.at(at) != '\n' {
			t.lines = append(t.lines, at)
		}
	}
	slices.Sort(t.lines)
	return t
}

func asciiPrefix(b []byte) int {
	n := 0
	for n+8 <= len(b) && binary.LittleEndian.Uint64(b[n:])&0x8080808080808080 == 0 {
		n += 8
	}
	for n < len(b) && b[n] < utf8.RuneSelf {
		n++
	}
	return n
}

// narrow replaces each character outside ASCII with a blank or with letters, so
// that a column is a count of bytes however long its line is.
func (t *Text) narrow(source []byte) {
	t.units, t.wide = make([]byte, 0, len(source)+1), map[int]rune{}
	for {
		n := asciiPrefix(source)
		if t.units = append(t.units, source[:n]...); n == len(source) {
			return
		}
		r, size := utf8.DecodeRune(source[n:])
		source = source[n+size:]
		if unicode.IsSpace(r) || r == '\ufeff' {
			if t.units = append(t.units, ' '); r == '\u2028' || r == '\u2029' {
				t.lines = append(t.lines, len(t.units))
			}
			continue
		}
		t.wide[len(t.units)] = r
		t.units = append(t.units, "__"[:utf16.RuneLen(r)]...)
	}
}

// Offset returns where a line and column are, and whether the text has them.
func (t *Text) Offset(line, column int) (int, bool) {
	if line < 1 || line > len(t.lines) || column < 1 {
		return 0, false
	}
	offset := t.lines[line-1] + column - 1
	return offset, offset <= len(t.units) && (line == len(t.lines) || offset < t.lines[line])
}

// Position returns the line and column of an offset.
func (t *Text) Position(offset int) (line, column int) {
	line, _ = slices.BinarySearch(t.lines, offset+1)
	return line, offset - t.lines[line-1] + 1
}

// AtToken reports whether an offset could be one that V8 gives to code: the
// start of a token, or the end of a statement.
func (t *Text) AtToken(offset int) bool {
	before, here := t.at(offset-1), t.at(offset)
	if !isSpace(here) {
		return !isWord(here) || !isWord(before)
	}
	if here == ' ' {
		here = t.at(offset + 1)
	}
	return !isSpace(before) && (before == ';' || strings.IndexByte("\r\n})]:/\x00", here) >= 0)
}

// A Word is an identifier in a text. It is empty if there was none.
type Word struct {
	Text   string
	Offset int
}

// WordAt returns the identifier that starts at an offset.
func (t *Text) WordAt(offset int) Word {
	var word strings.Builder
	for at := offset; isWord(t.at(at)); at++ {
		if r, ok := t.wide[at]; ok {
			word.WriteRune(r)
			at += utf16.RuneLen(r) - 1
		} else {
			word.WriteByte(t.units[at])
		}
	}
	return Word{word.String(), offset}
}

// WordBefore returns the identifier that only blanks part from an offset.
func (t *Text) WordBefore(offset int) Word {
	end := t.skipBack(offset)
	start := end
	for isWord(t.at(start - 1)) {
		start--
	}
	if start == end {
		return Word{Offset: end}
	}
	return t.WordAt(start)
}

// after returns the offset of punctuation that only blanks part from an offset, and whether it is there.
func (t *Text) after(punctuation string, offset int) (int, bool) {
	if end := t.skipBack(offset); bytes.HasSuffix(t.units[:end], []byte(punctuation)) {
		return end - len(punctuation), true
	}
	return offset, false
}

func (t *Text) skipBack(offset int) int {
	for isSpace(t.at(offset - 1)) {
		offset--
	}
	return offset
}

// at returns NUL outside the text.
func (t *Text) at(offset int) byte {
	if offset < 0 || offset >= len(t.units) {
		return 0
	}
	return t.units[offset]
}

func isSpace(c byte) bool { return c == ' ' || '\t' <= c && c <= '\r' }

func isWord(c byte) bool {
	return 'a' <= c|0x20 && c|0x20 <= 'z' || '0' <= c && c <= '9' || c == '_' || c == '$' || c == '#'
}
