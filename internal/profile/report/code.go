package report

import (
	"github.com/perfspewd/perfspewd/internal/profile"
	"github.com/perfspewd/perfspewd/internal/profile/code"
)

// The page has the listings of the hottest compilations, up to these limits.
// `perfspewd annotate` has the rest.
const (
	mostListings    = 24
	mostListedBytes = 32 << 10
	// The very hottest may each be larger than that.
	firstListings  = 3
	mostFirstBytes = 48 << 10
	// mostHistories is how many functions have their compilations in the page.
	mostHistories = 200
)

// pageCode is what the page's view of compilations reads.
type pageCode struct {
	History   *code.History  `json:"history"`
	Functions []pageCompiled `json:"functions"`
}

type pageCompiled struct {
	*code.Entry
	// Frame is the function's row, or -1.
	Frame int `json:"frame"`
	// Listings are by the compilation's number.
	Listings map[int]*code.Listing `json:"listings"`
}

// UseCode gives the page a run's compilations. Without it, they are read from the bundle's perf.data.
func (r *Report) UseCode(run func() (*code.Run, error)) { r.code = run }

// pageCode returns nil for a bundle that came without its recording or its dumps.
func (r *Report) pageCode() *pageCode {
	open := r.code
	if open == nil {
		stored, err := code.OpenRecording(r.bundle.RecordingPath(), r.bundle.Source)
		if err != nil {
			return nil
		}
		defer stored.Close()
		open = func() (*code.Run, error) { return stored, nil }
	}
	run, err := open()
	if err != nil || len(run.Functions) == 0 {
		return nil
	}

	listings, room := map[*code.Hits]*code.Listing{}, mostListedBytes
	for i, h := range run.Hottest {
		first := i < firstListings && h.Size() <= mostFirstBytes
		if !first && (len(listings) >= mostListings || h.Size() > room) {
			continue
		}
		listings[h], _ = run.List(h) // Without one, the page points to annotate.
		if !first {
			room -= h.Size()
		}
	}
	frames := map[profile.Identity]int{}
	for _, f := range r.judge.Functions {
		frames[f.Identity] = f.ID + 1
	}
	page := &pageCode{History: run.History(run.Functions)}
	for i, f := range run.Functions[:min(mostHistories, len(run.Functions))] {
		compiled := pageCompiled{page.History.Functions[i], frames[f.Identity] - 1, map[int]*code.Listing{}}
		for _, c := range f.Compilations {
			if h, _ := c.Hits(); listings[h] != nil {
				compiled.Listings[c.Number] = listings[h]
			}
		}
		page.Functions = append(page.Functions, compiled)
	}
	page.History.Functions = nil
	return page
}
