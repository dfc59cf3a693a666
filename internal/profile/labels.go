package profile

import (
	"fmt"
	"path"
	"strings"

	"github.com/perfspewd/perfspewd/internal/runtimes"
)

// Place is a short form of the origin.
func (id Identity) Place() string {
	switch {
	case id.Origin == "":
		return ""
	case id.Line == 0:
		return path.Base(id.Origin)
	}
	return fmt.Sprintf("%s:%d", path.Base(id.Origin), id.Line)
}

// Label is the name, with the place where it has no name of its own.
func (id Identity) Label() string { return id.label(0) }

const fullestLabel = 4

// HasLabel reports whether a report may call the function so.
func (id Identity) HasLabel(label string) bool {
	for level := 0; level <= fullestLabel && strings.HasPrefix(label, id.Name); level++ {
		if label == id.Name || label == id.label(level) {
			return true
		}
	}
	return false
}

// label says more of the place at each level.
func (id Identity) label(level int) string {
	switch {
	case id.Origin == "", level == 0 && id.Name != runtimes.Anonymous:
		return id.Name
	case level <= 1:
		return id.Name + " " + id.Place()
	case level == 2 && id.Line > 0:
		return fmt.Sprintf("%s %s:%d", id.Name, id.Place(), id.Column)
	case level <= 3:
		return fmt.Sprintf("%s %s/%s", id.Name, path.Base(path.Dir(id.Origin)), id.Place())
	}
	return fmt.Sprintf("%s %s:%d:%d", id.Name, id.Origin, id.Line, id.Column)
}

// Labels returns, by ID, a name for each function that no other has: its own
// name, with as much of its place as that takes.
func (p *Profile) Labels() []string {
	labels := make([]string, len(p.Functions))
	open := p.Functions
	for level := 0; level <= fullestLabel && len(open) > 0; level++ {
		uses := make(map[string]int32, len(open))
		for _, f := range open {
			labels[f.ID] = f.label(level)
			uses[labels[f.ID]]++
		}
		var clashing []*Function
		for _, f := range open {
			if uses[labels[f.ID]] > 1 {
				clashing = append(clashing, f)
			}
		}
		open = clashing
	}
	return labels
}
