package profile

import (
	"cmp"
	"slices"
)

// LineCost is the time at one line of a function. Self includes the helpers that the line calls.
type LineCost struct {
	File        string
	Line        int
	Self, Total Cost
}

// CompareLines orders by file, then by line.
func CompareLines(a, b LineCost) int {
	return cmp.Or(cmp.Compare(a.File, b.File), cmp.Compare(a.Line, b.Line))
}

// Lines returns, by row, the sampled lines of the functions that wanted accepts, in order. Nil wants all.
func (j *Judge) Lines(samples []Sample, wanted func(*Function) bool) [][]LineCost {
	type place struct {
		function *Function
		file     string
		line     int
	}
	places := []place{{}} // The first takes all that is not wanted.
	index := map[place]int32{}
	keys := make([]int32, 0, len(j.frames))
	for _, l := range j.Locations {
		for _, frame := range l.Frames {
			key := int32(0)
			if frame.Line > 0 && (wanted == nil || wanted(frame.Function)) {
				at := place{frame.Function, frame.File, frame.Line}
				if key = index[at]; key == 0 {
					key = int32(len(places))
					index[at], places = key, append(places, at)
				}
			}
			keys = append(keys, key)
		}
	}
	lines := make([][]LineCost, len(j.Rows))
	if len(index) == 0 {
		return lines
	}
	selves, totals := make([]Cost, len(places)), make([]tally, len(places))
	for _, s := range samples {
		c := j.Charge(s)
		for i := range c.Location.Frames {
			if &c.Location.Frames[i] == c.Frame && c.Frame.Function == c.Function {
				selves[keys[int(j.starts[c.Location.ID])+i]].Add(s.Cost())
			}
		}
	}
	j.tallyStacks(j.byStack(samples), keys, totals)
	for key, at := range places {
		if key > 0 && totals[key].Count > 0 {
			lines[at.function.ID] = append(lines[at.function.ID],
				LineCost{at.file, at.line, selves[key], totals[key].Cost})
		}
	}
	for _, costs := range lines {
		slices.SortFunc(costs, CompareLines)
	}
	return lines
}
