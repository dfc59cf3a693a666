package report

import (
	"path"
	"slices"

	"github.com/perfspewd/perfspewd/internal/profile"
	"github.com/perfspewd/perfspewd/internal/profile/advice"
	"github.com/perfspewd/perfspewd/internal/text"
)

// maxNotes is per function; `perfspewd feedback` lists them all.
const maxNotes = 50

// note is a finding from a JIT's own feedback.
type note struct {
	Kind advice.Kind `json:"kind"`
	Text string      `json:"text"`

	file string
	line int
}

// notes returns the findings by the function that they are in.
func (r *Report) notes() map[*profile.Function][]note {
	found, err := advice.Load(r.bundle.JITPath(), r.judge.Profile)
	if err != nil || len(found.Findings) == 0 {
		return nil // Such as a bundle that was shipped without that folder.
	}
	bySymbol := map[string]*profile.Function{}
	for _, l := range r.judge.Locations {
		for _, frame := range l.Frames {
			bySymbol[frame.Symbol] = frame.Function
		}
	}
	notes := map[*profile.Function][]note{}
	for _, finding := range found.Findings {
		n := note{Kind: finding.Kind, Text: text.Line(finding.Text), file: finding.File, line: int(finding.Line)}
		for _, symbol := range finding.Functions {
			if f := bySymbol[symbol]; f != nil && len(notes[f]) < maxNotes && !slices.Contains(notes[f], n) {
				notes[f] = append(notes[f], n)
			}
		}
	}
	return notes
}

// in reports whether the note is about a file, of which the profile names a copy.
func (n note) in(file string) bool { return n.line > 0 && path.Base(n.file) == path.Base(file) }

// located returns the note with its place in its text.
func (n note) located() note {
	if place := (profile.Identity{Origin: n.file, Line: n.line}).Place(); place != "" {
		n.Text = text.Line(place) + ": " + n.Text
	}
	return n
}
