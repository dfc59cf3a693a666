package report

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/perfspewd/perfspewd/internal/profile"
	"github.com/perfspewd/perfspewd/internal/text"
)

// A Filter chooses samples. Its zero value takes them all.
type Filter struct {
	From, To        time.Duration // From the start of each run. A To of 0 is the end.
	Process, Thread string        // A whole name, or an id.
}

func (f Filter) String() string {
	var parts []string
	if f.Process != "" {
		parts = append(parts, "process "+text.Line(f.Process))
	}
	if f.Thread != "" {
		parts = append(parts, "thread "+text.Line(f.Thread))
	}
	if f.To != 0 {
		parts = append(parts, fmt.Sprintf("%v to %v", f.From, f.To))
	} else if f.From != 0 {
		parts = append(parts, fmt.Sprintf("%v to the end", f.From))
	}
	return strings.Join(parts, ", ")
}

// Only returns the report of some samples. Whose each function is stays as in the whole.
func (r *Report) Only(f Filter) (*Report, error) {
	timed := slices.ContainsFunc(r.samples, func(s profile.Sample) bool { return s.Time > 0 })
	switch {
	case f == Filter{}:
		return r, nil
	case f.From < 0 || f.To != 0 && f.To <= f.From:
		return nil, errors.New("--from must be 0 or more, and less than --to")
	case (f.From != 0 || f.To != 0) && !timed:
		return nil, errors.New("this profile's samples have no times; record again to use --from and --to")
	}
	is := func(wanted, name string, id int) bool {
		return wanted == "" || wanted == name || wanted == strconv.Itoa(id)
	}
	chosen := make([]bool, len(r.judge.Threads))
	for i, t := range r.judge.Threads {
		chosen[i] = is(f.Process, t.Process, t.PID) && is(f.Thread, t.Name, t.TID)
	}
	var samples []profile.Sample
	for _, s := range r.samples {
		if chosen[s.Thread] && s.Time >= f.From && (f.To == 0 || s.Time < f.To) {
			samples = append(samples, s)
		}
	}
	if samples == nil {
		return nil, fmt.Errorf("no sample is of %v; the run took %v, and --json lists its processes and threads",
			f, r.judge.Duration.Round(time.Millisecond))
	}
	only := newReport(r.bundle, r.judge, samples)
	only.filter = f
	return only, nil
}
