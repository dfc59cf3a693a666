package report

import (
	"github.com/perfspewd/perfspewd/internal/profile"
	"github.com/perfspewd/perfspewd/internal/runtimes"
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

// flame builds the graph; rank gives each function's place on the page.
func (r *Report) flame(rank []int) flame {
	tree := r.tree()
	out := flame{Frames: make([]flameFrame, len(tree.Labels)), Stacks: []int32{}, Weights: []float64{}}
	for id, label := range tree.Labels {
		out.Frames[id] = flameFrame{Function: -1, Label: label}
	}
	for _, c := range r.sums().Functions {
		out.Frames[c.ID] = flameFrame{Function: rank[c.ID], Tier: profile.Native, Runtime: c.Kind != runtimes.Program}
		if len(c.Tiers) > 0 {
			out.Frames[c.ID].Tier = c.Tiers[0].Tier
		}
	}
	var frames []int32
	for _, path := range tree.Paths {
		frames = tree.Frames(frames[:0], &path)
		out.Stacks = append(append(out.Stacks, path.Shared, int32(len(frames))-path.Shared), frames[path.Shared:]...)
		out.Weights = append(out.Weights, r.weight(path.Value))
	}
	return out
}
