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
	openingLines = 20  // Of a function whose samples have no lines.
	maxColumns   = 300 // Minified code has lines of megabytes.
)

// listing is the sampled lines of a function in one file, with their neighbours.
type listing struct {
	File    int   `json:"file"`
	Missing bool  `json:"missing,omitempty"` // The bundle has no copy of the file.
	Rows    []row `json:"rows"`
}

type row struct {
	Line  int    `json:"line"`
	Text  string `json:"text"`
	Total int64  `json:"total,omitempty"` // The page works out Self, for any filter.
	Notes []note `json:"notes,omitempty"`
}

// details returns the source and the notes of the listed functions.
func (r *Report) details(files *table[string]) []pageDetail {
	details := []pageDetail{}
	sources, notes := sources{bundle: r.bundle, files: map[string][]string{}, ids: files}, r.notes()
	for id, listed := range r.listed() {
		if f := r.judge.Rows[id]; listed {
			d := pageDetail{Frame: id}
			if d.Listings, d.Notes = r.listings(f, notes[f], &sources); d.Listings != nil || d.Notes != nil {
				details = append(details, d)
			}
		}
	}
	return details
}

// displayPath is a file's own path, where a profile names a bundle's copy of it.
func displayPath(file string) string {
	if outside, ok := strings.CutPrefix(file, bundle.SourceDir+"/_/"); ok {
		file = "/" + outside
	}
	return text.Line(file)
}

// sources reads each of a bundle's files once.
type sources struct {
	bundle *bundle.Bundle
	files  map[string][]string
	ids    *table[string]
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
	if len(lines) == 0 && f.Line > 0 {
		return sources.opening(f), unplaced
	}
	for len(lines) > 0 {
		file, n := lines[0].File, 1
		for n < len(lines) && lines[n].File == file {
			n++
		}
		l := sources.listing(lines[:n])
		for i := range l.Rows {
			l.Rows[i].Notes = placed[profile.LineCost{File: file, Line: l.Rows[i].Line}]
		}
		listings, lines = append(listings, l), lines[n:]
	}
	return listings, unplaced
}

// opening lists the start of a function.
func (s *sources) opening(f *profile.Function) []listing {
	source := s.lines(f.Origin)
	if f.Line > len(source) {
		return nil
	}
	l := listing{File: s.ids.id(f.Origin)}
	for line := f.Line; line < f.Line+openingLines && line <= len(source); line++ {
		l.Rows = append(l.Rows, row{Line: line, Text: sourceLine(source[line-1])})
	}
	return []listing{l}
}

func (s *sources) listing(costs []profile.LineCost) listing {
	source := s.lines(costs[0].File)
	l := listing{File: s.ids.id(costs[0].File), Missing: source == nil}
	next := 1
	addContext := func(from, to int) {
		for next = max(next, from); next <= min(to, len(source)); next++ {
			l.Rows = append(l.Rows, row{Line: next, Text: sourceLine(source[next-1])})
		}
	}
	for i, c := range costs {
		addContext(c.Line-contextLines, c.Line-1)
		hot := row{Line: c.Line, Total: c.Total.Value}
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

// sourceLine reads no more of a line than it shows.
func sourceLine(line string) string {
	line = strings.TrimRight(line, "\r\n")
	columns := 0
	for at := range line {
		if columns++; columns > maxColumns {
			line = line[:at] + "…"
			break
		}
	}
	return text.Line(strings.ReplaceAll(line, "\t", "    "))
}
