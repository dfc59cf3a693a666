// Package sourcemap reads source maps (ECMA-426). Code that a map leaves
// unmapped, such as a bundler's helpers, stays so: the libraries for Go give it
// the position of whatever came before.
package sourcemap

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// A Map leads from positions in generated code to those in its sources.
// Lines and columns start at 1.
type Map struct {
	Sources  []*Source
	names    []string
	segments []segment // In order.
}

// A Source is one of the files that the code was made from.
type Source struct {
	// URL is as the map has it, after its sourceRoot.
	URL string
	// Content is nil if the map does not hold it.
	Content *string
}

// An Origin is a position in a source.
type Origin struct {
	Source       *Source
	Line, Column int
	// Exact says that the map has this very position, not only one before it.
	// Name is then the identifier that stood there, if the map gives it.
	Exact bool
	Name  string
}

// A segment counts from 0. Its source and name are -1 if it has none.
type segment struct{ line, column, source, sourceLine, sourceColumn, name int32 }

func compare(a, b segment) int {
	return cmp.Or(cmp.Compare(a.line, b.line), cmp.Compare(a.column, b.column))
}

type document struct {
	Version        int
	SourceRoot     string
	Sources        []string
	SourcesContent []*string
	Names          []string
	Mappings       string
	Sections       []struct {
		Offset struct{ Line, Column int32 }
		Map    document
	}
}

var errMappings = errors.New("the source map's mappings are malformed")

// Parse reads a map's JSON.
func Parse(data []byte) (*Map, error) {
	var d document
	if err := json.Unmarshal(data, &d); err != nil {
		return nil, err
	}
	m := new(Map)
	if err := m.add(&d, 0, 0); err != nil {
		return nil, err
	}
	if !slices.IsSortedFunc(m.segments, compare) {
		slices.SortStableFunc(m.segments, compare)
	}
	return m, nil
}

// add takes a map, or a section of one, that starts at a line and column.
func (m *Map) add(d *document, line, column int32) error {
	if d.Version != 3 {
		return fmt.Errorf("the source map has version %d, not 3", d.Version)
	}
	for i := range d.Sections {
		s := &d.Sections[i]
		m.segments = append(m.segments, segment{line: line + s.Offset.Line, column: s.Offset.Column, source: -1})
		if err := m.add(&s.Map, line+s.Offset.Line, s.Offset.Column); err != nil {
			return err
		}
	}
	sources, names := int32(len(m.Sources)), int32(len(m.names))
	m.names = append(m.names, d.Names...)
	for i, url := range d.Sources {
		source := &Source{URL: url}
		if d.SourceRoot != "" && !strings.HasPrefix(url, "/") && !strings.Contains(url, "://") {
			source.URL = strings.TrimSuffix(d.SourceRoot, "/") + "/" + url
		}
		if i < len(d.SourcesContent) {
			source.Content = d.SourcesContent[i]
		}
		m.Sources = append(m.Sources, source)
	}

	// Each field is a difference from its last value.
	fields := [5]int32{0: column, 1: sources, 4: names}
	for group := range strings.SplitSeq(d.Mappings, ";") {
		for digits := range strings.SplitSeq(group, ",") {
			s := segment{line: line, source: -1, name: -1}
			switch count := addDigits(&fields, digits); count {
			case 0:
				continue
			case 1:
			case 4, 5:
				s.source, s.sourceLine, s.sourceColumn = fields[1], fields[2], fields[3]
				if count == 5 && fields[4] >= names && int(fields[4]) < len(m.names) {
					s.name = fields[4]
				}
				if s.source < sources || int(s.source) >= len(m.Sources) || s.sourceLine < 0 || s.sourceColumn < 0 {
					return errMappings
				}
			default:
				return errMappings
			}
			s.column = fields[0]
			m.segments = append(m.segments, s)
		}
		line, fields[0] = line+1, 0
	}
	return nil
}

// addDigits adds a segment's base-64 numbers to fields, and returns how many it has, or -1.
func addDigits(fields *[5]int32, digits string) int {
	const alphabet, more = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/", 32
	count, shift, value := 0, 0, int64(0)
	for i := range len(digits) {
		digit := strings.IndexByte(alphabet, digits[i])
		if digit < 0 || shift > 30 || count == len(fields) {
			return -1
		}
		value |= int64(digit&^more) << shift
		if shift += 5; digit&more == 0 {
			fields[count] += int32(value >> 1 * (1 - value&1*2)) // The lowest bit is the sign.
			count, shift, value = count+1, 0, 0
		}
	}
	if shift != 0 {
		return -1
	}
	return count
}

// Find returns where the code at a position came from, and whether the map says.
func (m *Map) Find(line, column int) (Origin, bool) {
	next, _ := slices.BinarySearchFunc(m.segments, segment{line: int32(line - 1), column: int32(column)}, compare)
	if next == 0 {
		return Origin{}, false
	}
	s := m.segments[next-1]
	if int(s.line) != line-1 || s.source < 0 {
		return Origin{}, false
	}
	o := Origin{Source: m.Sources[s.source], Line: int(s.sourceLine) + 1, Column: int(s.sourceColumn) + 1}
	if o.Exact = int(s.column) == column-1; o.Exact && s.name >= 0 {
		o.Name = m.names[s.name]
	}
	return o, true
}
