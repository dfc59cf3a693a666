package report

import (
	"slices"
	"strings"

	"github.com/perfspewd/perfspewd/internal/profile"
	"github.com/perfspewd/perfspewd/internal/profile/bundle"
	"github.com/perfspewd/perfspewd/internal/text"
)

const (
	contextLines = 3
	maxColumns   = 300 // Minified code has lines of megabytes.
)

// listing is the sampled lines of a function in one file, with their neighbours.
type listing struct {
	File    string `json:"file"`
	Missing bool   `json:"missing,omitempty"` // The bundle has no copy of the file.
	Rows    []row  `json:"rows"`
}

type row struct {
	Line  int     `json:"line"`
	Text  string  `json:"text"`
	Self  float64 `json:"self,omitempty"`
	Total float64 `json:"total,omitempty"`
	Notes []note  `json:"notes,omitempty"`
}

// sources reads each of a bundle's files once.
type sources struct {
	bundle *bundle.Bundle
	files  map[string][]string
}

func (s *sources) lines(file string) []string {
	lines, ok := s.files[file]
	if !ok {
		if data, err := s.bundle.Source(file); err == nil {
			lines = slices.Collect(strings.Lines(strings.TrimPrefix(string(data), "\ufeff")))
		}
		s.files[file] = lines
	}
	return lines
}

// listings returns a function's listings, and the notes that fit none of them.
func (r *Report) listings(f *profile.Function, notes []note, sources *sources) (listings []listing, unplaced []note) {
	lines := slices.Clone(r.lines()[f.ID])
	placed := map[profile.LineCost][]note{} // By file and line alone.
	for _, n := range notes {
		i := slices.IndexFunc(lines, func(c profile.LineCost) bool { return n.in(c.File) })
		if i < 0 {
			unplaced = append(unplaced, n.located())
			continue
		}
		at := profile.LineCost{File: lines[i].File, Line: n.line}
		if i, sampled := slices.BinarySearchFunc(lines, at, profile.CompareLines); !sampled {
			lines = slices.Insert(lines, i, at)
		}
		placed[at] = append(placed[at], n)
	}
	for len(lines) > 0 {
		file, n := lines[0].File, 1
		for n < len(lines) && lines[n].File == file {
			n++
		}
		l := r.listing(lines[:n], sources.lines(file))
		for i := range l.Rows {
			l.Rows[i].Notes = placed[profile.LineCost{File: file, Line: l.Rows[i].Line}]
		}
		listings, lines = append(listings, l), lines[n:]
	}
	return listings, unplaced
}

func (r *Report) listing(costs []profile.LineCost, source []string) listing {
	l := listing{File: text.Line(strings.TrimPrefix(costs[0].File, bundle.SourceDir+"/")), Missing: source == nil}
	next := 1
	addContext := func(from, to int) {
		for next = max(next, from); next <= min(to, len(source)); next++ {
			l.Rows = append(l.Rows, row{Line: next, Text: sourceLine(source[next-1])})
		}
	}
	for i, c := range costs {
		addContext(c.Line-contextLines, c.Line-1)
		hot := row{Line: c.Line, Self: r.weight(c.Self.Value), Total: r.weight(c.Total.Value)}
		if c.Line <= len(source) {
			hot.Text = sourceLine(source[c.Line-1])
		}
		l.Rows, next = append(l.Rows, hot), c.Line+1
		last := c.Line + contextLines
		if i+1 < len(costs) {
			last = min(last, costs[i+1].Line-1)
		}
		addContext(next, last)
	}
	return l
}

func sourceLine(line string) string {
	return text.Shorten(strings.ReplaceAll(strings.TrimRight(line, "\r\n"), "\t", "    "), maxColumns)
}
