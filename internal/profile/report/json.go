package report

import (
	"cmp"
	"encoding/json"
	"io"
	"slices"

	"github.com/perfspewd/perfspewd/internal/profile"
	"github.com/perfspewd/perfspewd/internal/runtimes"
)

// jsonReport is what `report --json` prints. Each figure is a sum of values, in Unit.
type jsonReport struct {
	Version     int            `json:"perfspewd_report"`
	Event       string         `json:"event"`
	Unit        string         `json:"unit"`
	Samples     int64          `json:"samples"`
	Total       int64          `json:"total"`
	InProgram   int64          `json:"in_program"`
	Named       int64          `json:"named"`
	WholeStacks *int64         `json:"whole_stacks"` // Null if that is not known.
	Notices     []string       `json:"notices,omitempty"`
	Kinds       []jsonPart     `json:"kinds"`
	Tiers       []jsonPart     `json:"tiers"`
	Threads     []jsonThread   `json:"threads"`
	Functions   []jsonFunction `json:"functions"`
}

type jsonPart struct {
	Name string `json:"name"`
	Self int64  `json:"self"`
}

type jsonThread struct {
	Run     int    `json:"run"`
	PID     int    `json:"pid"`
	Process string `json:"process"`
	TID     int    `json:"tid"`
	Name    string `json:"name"`
	Total   int64  `json:"total"`
}

type jsonFunction struct {
	Label   string     `json:"label"`
	Name    string     `json:"name"`
	File    string     `json:"file,omitempty"`
	Line    int        `json:"line,omitempty"`
	Kind    string     `json:"kind"`
	Self    int64      `json:"self"`
	Total   int64      `json:"total"`
	Tiers   []jsonPart `json:"tiers,omitempty"`
	Helpers []jsonPart `json:"helpers,omitempty"`
	Lines   []jsonLine `json:"lines,omitempty"`
}

type jsonLine struct {
	File  string `json:"file"`
	Line  int    `json:"line"`
	Self  int64  `json:"self"`
	Total int64  `json:"total"`
}

// WriteJSON writes all figures, for scripts.
func (r *Report) WriteJSON(w io.Writer) error {
	j, sums := r.judge, r.sums()
	out := jsonReport{Version: 1, Event: j.Event, Unit: j.Unit, Samples: sums.All.Count, Total: sums.All.Value,
		InProgram: sums.InProgram.Value, Named: sums.Named.Value, Notices: r.notices(),
		Tiers: jsonTiers(sums.Tiers), Threads: r.jsonThreads(), Functions: []jsonFunction{}}
	if !j.CutsUnknown {
		out.WholeStacks = &sums.Whole.Value
	}
	for kind, cost := range sums.Kinds {
		out.Kinds = append(out.Kinds, jsonPart{runtimes.Kind(kind).String(), cost.Value})
	}
	lines := j.Lines(r.samples, nil)
	for _, c := range sums.Functions {
		f := jsonFunction{Label: j.Labels[c.ID], Name: c.Name, File: c.Origin, Line: c.Line, Kind: c.Kind.String(),
			Self: c.Self.Value, Total: c.Total.Value, Tiers: jsonTiers(c.Tiers)}
		for _, h := range c.Helpers {
			f.Helpers = append(f.Helpers, jsonPart{j.Labels[h.ID], h.Value})
		}
		for _, l := range lines[c.ID] {
			f.Lines = append(f.Lines, jsonLine{l.File, l.Line, l.Self.Value, l.Total.Value})
		}
		out.Functions = append(out.Functions, f)
	}
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	return encoder.Encode(out)
}

func jsonTiers(tiers []profile.TierCost) []jsonPart {
	parts := make([]jsonPart, len(tiers))
	for i, t := range tiers {
		parts[i] = jsonPart{t.Tier, t.Value}
	}
	return parts
}

func (r *Report) jsonThreads() []jsonThread {
	threads := make([]jsonThread, len(r.judge.Threads))
	for i, t := range r.judge.Threads {
		threads[i] = jsonThread{Run: t.Run, PID: t.PID, Process: t.Process, TID: t.TID, Name: t.Name}
	}
	for _, s := range r.samples {
		threads[s.Thread].Total += s.Value
	}
	slices.SortStableFunc(threads, func(a, b jsonThread) int { return cmp.Compare(b.Total, a.Total) })
	return slices.DeleteFunc(threads, func(t jsonThread) bool { return t.Total == 0 })
}
