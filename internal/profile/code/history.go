package code

import (
	"cmp"
	"maps"
	"slices"

	"github.com/perfspewd/perfspewd/internal/runtimes"
	"github.com/perfspewd/perfspewd/internal/text"
)

const (
	// oftenCompiled is how many compilations in one tier and process are worth a look.
	oftenCompiled = 3
	// hotPercent is the share of samples from which a function should have left a low tier.
	hotPercent = 1
	// mostListed is how many functions each finding lists.
	mostListed = 20
)

// A History is what became of some functions.
type History struct {
	Samples int64 `json:"samples"`
	// Recompiled are the functions with most compilations in one tier.
	Recompiled []*Entry `json:"recompiled"`
	// Stuck are the hot functions that were compiled only in low tiers.
	Stuck []*Entry `json:"stuck"`
	// Events are the most frequent first.
	Events    []EventCount `json:"events"`
	Tiers     []TierSize   `json:"tiers"`
	Functions []*Entry     `json:"functions,omitempty"`
}

// An Entry is a function of a history.
type Entry struct {
	Name         string         `json:"name"`
	Place        string         `json:"place,omitempty"`
	Samples      int64          `json:"samples"`
	Compilations []*Compilation `json:"compilations"`

	repeats int
}

// An EventCount is how often an event, or an unload's reason, had one text.
type EventCount struct {
	Text  string `json:"text"`
	Count int    `json:"count"`
}

// A TierSize sums the compilations of one tier.
type TierSize struct {
	Tier         string `json:"tier"`
	Compilations int    `json:"compilations"`
	Bytes        uint64 `json:"bytes"`
	Samples      int64  `json:"samples"`
}

// History sums up some of the run's functions.
func (r *Run) History(functions []*Function) *History {
	h := &History{Samples: r.Samples, Recompiled: []*Entry{}, Stuck: []*Entry{}, Tiers: []TierSize{}}
	tiers, events := map[string]*TierSize{}, map[string]int{}
	for _, e := range r.Events {
		events[e.Text]++
	}
	for _, f := range functions {
		e := &Entry{Name: f.Name, Place: text.Line(f.Place()), Samples: f.Samples, Compilations: f.Compilations}
		h.Functions = append(h.Functions, e)
		low := !f.helper
		for _, c := range f.Compilations {
			if tiers[c.Tier] == nil {
				tiers[c.Tier] = &TierSize{Tier: c.Tier}
			}
			t := tiers[c.Tier]
			t.Compilations, t.Bytes, t.Samples = t.Compilations+1, t.Bytes+uint64(c.Size), t.Samples+c.Samples
			for _, e := range c.Events {
				events[e.Text]++
			}
			if c.Reason != "" {
				events["unloaded: "+c.Reason]++
			}
			low = low && runtimes.LowTier(c.Tier)
		}
		if e.repeats = f.repeats(); e.repeats >= oftenCompiled {
			h.Recompiled = append(h.Recompiled, e)
		}
		if low && f.Samples > 0 && 100*f.Samples >= hotPercent*r.Samples {
			h.Stuck = append(h.Stuck, e)
		}
	}
	slices.SortStableFunc(h.Recompiled, func(a, b *Entry) int { return b.repeats - a.repeats })
	h.Recompiled, h.Stuck = h.Recompiled[:min(len(h.Recompiled), mostListed)], h.Stuck[:min(len(h.Stuck), mostListed)]
	h.Events = make([]EventCount, 0, len(events))
	for _, text := range slices.Sorted(maps.Keys(events)) {
		h.Events = append(h.Events, EventCount{text, events[text]})
	}
	slices.SortStableFunc(h.Events, func(a, b EventCount) int { return b.Count - a.Count })
	for _, t := range tiers {
		h.Tiers = append(h.Tiers, *t)
	}
	slices.SortFunc(h.Tiers, func(a, b TierSize) int { return cmp.Or(cmp.Compare(b.Bytes, a.Bytes), cmp.Compare(a.Tier, b.Tier)) })
	return h
}

// repeats returns the most compilations in one tier and process. A helper's
// name may stand for many different stubs.
func (f *Function) repeats() (most int) {
	if f.helper || len(f.Compilations) < oftenCompiled {
		return 0
	}
	type key struct {
		pid  uint32
		tier string
	}
	counts := map[key]int{}
	for _, c := range f.Compilations {
		k := key{c.PID, c.Tier}
		counts[k]++
		most = max(most, counts[k])
	}
	return most
}
