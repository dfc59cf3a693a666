package report

import (
	"cmp"
	"slices"

	"github.com/perfspewd/perfspewd/internal/profile"
)

// flame is the stacks in sorted order, each written as its difference from the
// one before, which is the call tree in preorder.
type flame struct {
	Frames []flameFrame `json:"frames"`
	// For each stack: the frames it shares with the one before, the number of
	// frames that follow, and those.
	Stacks  []int32   `json:"stacks"`
	Weights []float64 `json:"weights"`
}

// flameFrame is a function in one tier, or the name of a process or thread.
type flameFrame struct {
	Function int    `json:"function"` // Its place in pageData.Functions, or -1.
	Label    string `json:"label,omitempty"`
	Tier     string `json:"tier,omitempty"`
	Inlined  bool   `json:"inlined,omitempty"`
	Runtime  bool   `json:"runtime,omitempty"` // Not the program's own code.
}

// maxStack is the default of kernel.perf_event_max_stack. Stacks that were cut
// there start anywhere, so they get a root of their own.
const maxStack = 127

// flame builds the graph; rank gives each function's place on the page.
func (r *Report) flame(rank []int) flame {
	out := flame{Frames: []flameFrame{}, Stacks: []int32{}, Weights: []float64{}}
	ids := map[flameFrame]int32{}
	intern := func(frame flameFrame) int32 {
		id, ok := ids[frame]
		if !ok {
			id = int32(len(out.Frames))
			ids[frame], out.Frames = id, append(out.Frames, frame)
		}
		return id
	}
	frames := make([][]int32, len(r.profile.Locations))
	for _, l := range r.profile.Locations {
		for i, frame := range slices.Backward(l.Frames) {
			frames[l.ID] = append(frames[l.ID], intern(flameFrame{
				Function: rank[frame.Function.ID], Tier: l.Tier, Inlined: i < len(l.Frames)-1, Runtime: !profile.InProgram(l.Tier),
			}))
		}
	}

	type path struct {
		frames []int32
		sample *profile.Sample
	}
	// A process gets a row for its threads if they have names of their own.
	threaded := map[string]bool{}
	for _, s := range r.profile.Samples {
		if s.Thread != s.Process && s.TID != s.PID {
			threaded[s.Process] = true
		}
	}
	paths := make([]path, len(r.profile.Samples))
	var scratch []int32
	for i := range paths {
		s := &r.profile.Samples[i]
		scratch = append(scratch[:0], intern(flameFrame{Function: -1, Label: cmp.Or(s.Process, "process")}))
		if threaded[s.Process] {
			scratch = append(scratch, intern(flameFrame{Function: -1, Label: cmp.Or(s.Thread, "thread")}))
		}
		if len(s.Stack) == maxStack {
			scratch = append(scratch, intern(flameFrame{Function: -1, Label: "[stack too deep]"}))
		}
		for _, l := range slices.Backward(s.Stack) {
			scratch = append(scratch, frames[l.ID]...)
		}
		paths[i] = path{slices.Clone(scratch), s}
	}
	slices.SortFunc(paths, func(a, b path) int { return slices.Compare(a.frames, b.frames) })

	var previous []int32
	for len(paths) > 0 {
		current, value := paths[0].frames, int64(0)
		for ; len(paths) > 0 && slices.Equal(paths[0].frames, current); paths = paths[1:] {
			value += paths[0].sample.Value
		}
		shared := 0
		for shared < len(previous) && previous[shared] == current[shared] {
			shared++
		}
		out.Stacks = append(append(out.Stacks, int32(shared), int32(len(current)-shared)), current[shared:]...)
		out.Weights, previous = append(out.Weights, r.weight(value)), current
	}
	return out
}
