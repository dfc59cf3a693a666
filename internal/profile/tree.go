package profile

import (
	"cmp"
	"iter"
	"runtime"
	"slices"
)

// CutLabel is the frame that stands for what a cut stack lacks.
const CutLabel = "[stack cut]"

// A Tree is the call tree of some samples, by function. It holds no nodes,
// which can outnumber the samples fifty times, only its paths in preorder.
//
// A frame is the ID of one of the Judge's rows, or a later one for a process or for CutLabel.
type Tree struct {
	Labels []string // By frame.
	Paths  []Path
	PathOf []int32 // For each sample, its index in Paths.

	judge *Judge
}

// A Path leads from the root to a node at which samples end.
type Path struct {
	Shared int32 // The number of frames that it has in common with the path before it.
	Value  int64
	start  walker
}

// A walker yields a sample's frames from the outermost.
type walker struct {
	stack        []LocationID // What is left of it.
	process, cut int32        // Frames still to come, or -1.
	from, to     int32        // What is left of the current location, in Judge.frames.
}

func (w *walker) next(j *Judge) int32 {
	if w.from == w.to {
		switch frame := int32(-1); {
		case w.process >= 0:
			frame, w.process = w.process, -1
			return frame
		case w.cut >= 0:
			frame, w.cut = w.cut, -1
			return frame
		case len(w.stack) == 0:
			return frame
		}
		l := w.stack[len(w.stack)-1]
		w.stack, w.from, w.to = w.stack[:len(w.stack)-1], j.starts[l], j.starts[l+1]
	}
	w.to--
	return j.frames[w.to]
}

// batch is the number of stacks that are fetched from memory at once.
const batch = 32

// fetch brings a stack's next frames into the cache; the caller must keep the result. Fetches in a
// row overlap, where a walk that branches on each frame would wait for each.
func (w *walker) fetch() LocationID {
	const perLine = 16
	last := len(w.stack) - 1
	if last < 0 {
		return 0
	}
	return w.stack[last] + w.stack[max(0, last-perLine)] + w.stack[max(0, last-2*perLine)] +
		w.stack[max(0, last-3*perLine)]
}

// All yields each path with its frames, outermost first. They are valid until the next.
func (t *Tree) All() iter.Seq2[*Path, []int32] {
	return func(yield func(*Path, []int32) bool) {
		var frames []int32
		var fetched LocationID
		for paths := range slices.Chunk(t.Paths, batch) {
			for i := range paths {
				fetched += paths[i].start.fetch()
			}
			for i := range paths {
				if frames = t.Frames(frames[:0], &paths[i]); !yield(&paths[i], frames) {
					return
				}
			}
		}
		runtime.KeepAlive(fetched)
	}
}

// Frames appends a path's frames to dst, outermost first.
func (t *Tree) Frames(dst []int32, p *Path) []int32 {
	j := t.judge
	if dst = append(dst, p.start.process); p.start.cut >= 0 {
		dst = append(dst, p.start.cut)
	}
	starts, frames, stack := j.starts, j.frames, p.start.stack
	for at := len(stack) - 1; at >= 0; at-- {
		for first, i := starts[stack[at]], starts[stack[at]+1]-1; i >= first; i-- {
			dst = append(dst, frames[i])
		}
	}
	return dst
}

// Tree sorts samples into their call tree.
func (j *Judge) Tree(samples []Sample) *Tree {
	t := &Tree{Labels: append(slices.Clip(j.Labels), CutLabel), PathOf: make([]int32, len(samples)), judge: j}
	cut := int32(len(j.Labels))
	processes, byName := make([]int32, len(j.Threads)), map[string]int32{}
	for i, thread := range j.Threads {
		name := cmp.Or(thread.Process, "process")
		if _, ok := byName[name]; !ok {
			byName[name], t.Labels = int32(len(t.Labels)), append(t.Labels, name)
		}
		processes[i] = byName[name]
	}

	// Samples that share a stack are sorted as one.
	s := sorter{judge: j}
	s.walkers = makeLarge[walker](min(len(samples), len(j.Stacks)))
	latest := make([]int32, len(j.Stacks)) // 1 + the index of the stack's last walker.
	start := func(sample Sample) walker {
		w := walker{stack: j.Stacks[sample.Stack], process: processes[sample.Thread], cut: -1}
		if sample.Cut {
			w.cut = cut
		}
		return w
	}
	for i, sample := range samples {
		w, last := start(sample), &latest[sample.Stack]
		if *last == 0 || s.walkers[*last-1].process != w.process || s.walkers[*last-1].cut != w.cut {
			s.walkers = append(s.walkers, w)
			*last = int32(len(s.walkers))
		}
		t.PathOf[i] = *last - 1
	}
	s.sort()
	t.Paths = make([]Path, len(s.shared))
	for i, sample := range samples {
		id := s.pathOf[t.PathOf[i]]
		path := &t.Paths[id]
		t.PathOf[i], path.Shared, path.start = id, s.shared[id], start(sample)
		path.Value += sample.Value
	}
	return t
}
