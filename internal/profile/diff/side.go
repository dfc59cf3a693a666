package diff

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/perfspewd/perfspewd/internal/profile"
	"github.com/perfspewd/perfspewd/internal/profile/bundle"
	"github.com/perfspewd/perfspewd/internal/runtimes"
)

// A side is a profile in the terms of a Pair.
type side struct {
	bundle  *bundle.Bundle
	runs    []run
	traces  []trace
	lines   []line
	callsAt [][]call // By location.
	scratch []call
	sources map[string][]string
	period  float64 // What the mean sample stands for.

	// What all of its runs have: the kernel's count of CPU time, a wall time to
	// the job's end, and the times of the samples.
	counted, timed, sliced bool
}

// A run's amounts are in nanoseconds, but sampled is in the profile's unit.
type run struct{ cpu, wall, waiting, sampled float64 }

// A trace sums one run's samples that have the same stack.
type trace struct {
	run    int
	stack  []profile.LocationID // Nil if the trace is all in one row.
	leaf   call
	helper string // What the innermost called, if the time is not its own.
	value  float64
}

// A call indexes Pair.functions and side.lines.
type call struct{ function, line int32 }

// A line is a place in one side's source. Its number is 0 if that is not known.
type line struct {
	file   string
	number int
	site   int32
	read   bool // The site is by its text.
	edited bool // The other side's sources lack that text.
}

// A site is a line in both sides: by its text, or failing that, by its place in its function.
type site struct {
	function int32
	text     string
	offset   int
}

// sites numbers those of both sides.
type sites struct {
	ids    map[site]int32
	byText bool // Both sides may hold sources.
}

func (s *sites) id(key site) int32 {
	id, ok := s.ids[key]
	if !ok {
		id = int32(len(s.ids))
		s.ids[key] = id
	}
	return id
}

// newSide leaves out the kernel's samples if userOnly is set.
func newSide(b *bundle.Bundle, j *profile.Judge, ids []int32, sites *sites, userOnly bool) *side {
	s := &side{bundle: b, sources: map[string][]string{}, lines: []line{{site: -1}}}
	s.callsAt = s.readLocations(j, ids, sites)
	type key struct {
		stack profile.StackID
		run   int
		kind  runtimes.Kind
	}
	index := map[key]int32{}
	s.traces = make([]trace, 0, len(j.Stacks))
	busy := map[slice]time.Duration{}
	var count int64
	s.runs = make([]run, j.Runs())
	for _, sample := range j.Samples {
		count += sample.Count
		charge, run := j.Charge(sample), j.Threads[sample.Thread].Run
		if userOnly && j.Leaf(sample).Tier == profile.Kernel {
			continue
		}
		s.runs[run].sampled += float64(sample.Value)
		s.period += float64(sample.Value)
		if charge.Kind != runtimes.Compiler { // It goes on while the job waits.
			busy[slice{run, sample.Time}] += time.Duration(sample.Value)
		}
		i, seen := index[key{sample.Stack, run, charge.Kind}]
		if !seen {
			i = int32(len(s.traces))
			index[key{sample.Stack, run, charge.Kind}] = i
			s.traces = append(s.traces, s.newTrace(run, j.Stacks[sample.Stack], charge, ids))
		}
		s.traces[i].value += float64(sample.Value)
	}
	s.period /= float64(max(1, count))
	// The manifest of a shard does not describe a merged profile that was put beside it.
	if b.Samples == count && len(b.Runs) >= len(s.runs) {
		s.readRuns(j.Profile, busy)
	}
	return s
}

// calls returns a trace's, innermost first and never none. They hold until it is called again:
// two large profiles leave no room for a copy of every stack.
func (s *side) calls(t *trace) []call {
	s.scratch = s.scratch[:0]
	if t.stack == nil {
		return append(s.scratch, t.leaf)
	}
	for _, l := range t.stack {
		s.scratch = append(s.scratch, s.callsAt[l]...)
	}
	return s.scratch
}

func (s *side) newTrace(run int, stack []profile.LocationID, charge profile.Charge, ids []int32) trace {
	t := trace{run: run}
	first := slices.IndexFunc(stack, func(l profile.LocationID) bool { return len(s.callsAt[l]) > 0 })
	switch {
	case charge.Kind == runtimes.Compiler:
		t.leaf.function = compilerRow
	case charge.Kind == runtimes.Collector:
		t.leaf.function = collectorRow
	case first < 0:
		t.leaf.function = runtimeRow
	default:
		t.stack, t.leaf = stack[first:], s.callsAt[stack[first]][0]
	}
	if id := charge.Function.ID; id < len(ids) && ids[id] < 0 {
		t.helper = charge.Function.Name
	} else if charge.Helper != nil {
		t.helper = charge.Helper.Name
	}
	return t
}

// readLocations returns the calls of each location.
func (s *side) readLocations(j *profile.Judge, ids []int32, sites *sites) [][]call {
	type place struct {
		function int32
		file     string
		number   int
	}
	lines, calls := map[place]int32{}, make([][]call, len(j.Locations))
	for _, l := range j.Locations {
		for _, frame := range l.Frames {
			at := place{ids[frame.Function.ID], frame.File, frame.Line}
			if at.function < 0 {
				continue
			}
			if at.number > 0 && lines[at] == 0 {
				key := site{function: at.function, offset: at.number - frame.Function.Line}
				source := s.source(at.file)
				read := sites.byText && at.number <= len(source)
				if read {
					key = site{function: at.function, text: strings.TrimSpace(source[at.number-1]), offset: -1}
				}
				lines[at], s.lines = int32(len(s.lines)), append(s.lines, line{file: at.file, number: at.number,
					site: sites.id(key), read: read})
			}
			calls[l.ID] = append(calls[l.ID], call{at.function, lines[at]})
		}
	}
	return calls
}

func (s *side) source(file string) []string {
	lines, ok := s.sources[file]
	if !ok {
		if data, err := s.bundle.Source(file); err == nil {
			lines = slices.Collect(strings.Lines(string(data)))
		}
		s.sources[file] = lines
	}
	return lines
}

// findEdits marks the lines that the other side lacks.
func (s *side) findEdits(other *side) {
	text := func(l line) string { return strings.TrimSpace(s.sources[l.file][l.number-1]) }
	missing := map[string]bool{}
	for _, l := range s.lines {
		if l.read {
			missing[text(l)] = true
		}
	}
	for _, source := range other.sources {
		for _, there := range source {
			delete(missing, strings.TrimSpace(there))
		}
	}
	for i, l := range s.lines {
		s.lines[i].edited = l.read && missing[text(l)]
	}
}

// A slice is a short stretch of one run.
type slice struct {
	run   int
	start time.Duration
}

// readRuns adds what the manifest knows. busy is the CPU time in each slice.
func (s *side) readRuns(p *profile.Profile, busy map[slice]time.Duration) {
	s.runs = append(s.runs, make([]run, len(s.bundle.Runs)-len(s.runs))...)
	s.counted, s.timed = true, true
	s.sliced = p.Unit == profile.Nanoseconds && !p.CutsUnknown && s.bundle.SamplesTaken == 0
	for i, measured := range s.bundle.Runs {
		r := &s.runs[i]
		r.cpu, r.wall = measured.CPUSeconds*1e9, measured.WallSeconds*1e9
		r.waiting = r.wall
		s.counted, s.timed = s.counted && r.cpu > 0, s.timed && measured.ExitStatus != nil
	}
	// Samples are too sparse to fill a shorter slice evenly.
	width := max(profile.SliceOf(p.Duration), 10*time.Millisecond)
	wide := map[slice]time.Duration{}
	for at, used := range busy {
		wide[slice{at.run, at.start.Truncate(width)}] += used
	}
	for at, used := range wide {
		s.runs[at.run].waiting = max(0, s.runs[at.run].waiting-float64(min(used, width)))
	}
}

// notes are what a reader must know before trusting the side's figures.
func (s *side) notes(which string) (notes []string) {
	if status := cmp.Or(s.bundle.ExitStatus, new(int)); *status != 0 {
		notes = append(notes, fmt.Sprintf("A %s run ended with status %d, and may not have done all its work.", which,
			*status))
	}
	if len(s.bundle.Losses()) > 0 {
		notes = append(notes, fmt.Sprintf("The %s recording lost records, so its functions may be undercounted.",
			which))
	}
	return notes
}
