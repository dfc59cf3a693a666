package profile

import (
	"cmp"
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

// Frames appends a path's frames to dst, outermost first.
func (t *Tree) Frames(dst []int32, p *Path) []int32 {
	j := t.judge
	if dst = append(dst, p.start.process); p.start.cut >= 0 {
		dst = append(dst, p.start.cut)
	}
	for _, l := range slices.Backward(p.start.stack) {
		for i := j.starts[l+1] - 1; i >= j.starts[l]; i-- {
			dst = append(dst, j.frames[i])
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
	s := sorter{judge: j, counts: make([]int32, 1+len(t.Labels))}
	s.walkers = make([]walker, 0, min(len(samples), len(j.Stacks)))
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

// sorter is a radix sort from the outermost frame. It reads a stack only as far as another shares it.
type sorter struct {
	judge   *Judge
	walkers []walker
	counts  []int32 // By 1 + frame; all 0 between steps.

	pathOf []int32 // By walker.
	shared []int32 // By path.
}

// A group is a range of the order whose paths agree on their first frames.
type group struct {
	from, to      int32
	depth, shared int32 // Frames in common with each other, and with the path before.
	ended         bool
}

func (s *sorter) sort() {
	n := int32(len(s.walkers))
	order, spare, keys := make([]int32, n), make([]int32, n), make([]int32, n)
	for i := range order {
		order[i] = int32(i)
	}
	s.pathOf = make([]int32, n)
	var distinct []int32
	for open := []group{{to: n}}; n > 0 && len(open) > 0; {
		g := open[len(open)-1]
		open = open[:len(open)-1]
		members := order[g.from:g.to]
		if g.ended || len(members) == 1 {
			for _, w := range members {
				s.pathOf[w] = int32(len(s.shared))
			}
			s.shared = append(s.shared, g.shared)
			continue
		}
		distinct = distinct[:0]
		for i, w := range members {
			key := 1 + s.walkers[w].next(s.judge)
			if keys[i] = key; s.counts[key] == 0 {
				distinct = append(distinct, key)
			}
			s.counts[key]++
		}
		// The last is pushed first, and each count becomes the place of its key's next member.
		slices.Sort(distinct)
		end := g.to
		for i, key := range slices.Backward(distinct) {
			child := group{from: end - s.counts[key], to: end, depth: g.depth + 1, shared: g.depth, ended: key == 0}
			if i == 0 {
				child.shared = g.shared
			}
			open, s.counts[key], end = append(open, child), child.from, child.from
		}
		if len(distinct) > 1 {
			for i, w := range members {
				spare[s.counts[keys[i]]] = w
				s.counts[keys[i]]++
			}
			copy(members, spare[g.from:g.to])
		}
		for _, key := range distinct {
			s.counts[key] = 0
		}
	}
}
