package profile

import (
	"cmp"
	"math"
	"slices"
)

// sorter sorts paths from their outermost frame. It splits a group by where
// each member leaves one of them, the pivot. So it reads a stack only as far as
// another shares it, and in a few long runs, which suits the CPU's cache.
type sorter struct {
	judge   *Judge
	walkers []walker

	pathOf []int32 // By walker.
	shared []int32 // By path.

	fetched LocationID

	// Scratch space for one split.
	pivot []int32
	forks []fork
	index map[[2]int32]int32 // Of forks, by their place and frame.
}

// A group is a range of the order whose paths agree on their first frames.
type group struct {
	from, to      int32
	depth, shared int32 // Frames in common with each other, and with the path before.
	ended         bool
}

// A fork is where some members leave the pivot, and with which frame. A frame of -1 is their end.
type fork struct {
	at, frame int32
	id, size  int32
}

// never is the place at which the pivot's equals leave it.
const never = math.MaxInt32

func (s *sorter) sort() {
	n := int32(len(s.walkers))
	order, spare, forkOf := make([]int32, n), make([]int32, n), make([]int32, n)
	for i := range order {
		order[i] = int32(i)
	}
	s.pathOf, s.index = make([]int32, n), map[[2]int32]int32{}
	var next []int32 // By fork, where its next member goes.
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
		s.split(members, forkOf)
		next = slices.Grow(next[:0], len(s.forks))[:len(s.forks)]
		end := g.to
		for i, f := range slices.Backward(s.forks) { // The first is pushed last.
			child := group{from: end - f.size, to: end, shared: g.shared, ended: f.frame < 0}
			if !child.ended {
				child.depth = g.depth + f.at + 1
			}
			if i > 0 {
				child.shared = g.depth + min(f.at, s.forks[i-1].at)
			}
			open, next[f.id], end = append(open, child), child.from, child.from
		}
		for i, w := range members {
			spare[next[forkOf[i]]] = w
			next[forkOf[i]]++
		}
		copy(members, spare[g.from:g.to])
	}
}

// split moves each member past its fork, and leaves the forks in order.
func (s *sorter) split(members, forkOf []int32) {
	pivot := s.walkers[members[len(members)/2]]
	s.pivot, s.forks = s.pivot[:0], s.forks[:0]
	for i, member := range members {
		if i%batch == 0 {
			for _, next := range members[i:min(i+batch, len(members))] {
				s.fetched += s.walkers[next].fetch()
			}
		}
		w, key := &s.walkers[member], [2]int32{never, -1}
		for at := 0; ; at++ {
			if at == len(s.pivot) {
				s.pivot = append(s.pivot, pivot.next(s.judge))
			}
			if frame := w.next(s.judge); frame != s.pivot[at] {
				key = [2]int32{int32(at), frame}
				break
			} else if frame < 0 {
				break
			}
		}
		forkOf[i] = s.fork(key)
		s.forks[forkOf[i]].size++
	}
	for _, f := range s.forks[min(fewForks, len(s.forks)):] {
		delete(s.index, [2]int32{f.at, f.frame})
	}
	// Those that fork to a lesser frame come before the pivot, the earliest first. The others mirror that.
	rank := func(f fork) int64 {
		if f.at == never || f.frame < s.pivot[f.at] {
			return int64(f.at)
		}
		return 2*never - int64(f.at)
	}
	slices.SortFunc(s.forks, func(a, b fork) int {
		return cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(a.frame, b.frame))
	})
}

// fewForks are found faster without the index. Most groups are small.
const fewForks = 8

func (s *sorter) fork(key [2]int32) int32 {
	for _, f := range s.forks[:min(fewForks, len(s.forks))] {
		if f.at == key[0] && f.frame == key[1] {
			return f.id
		}
	}
	id := int32(len(s.forks))
	if id >= fewForks {
		if known, ok := s.index[key]; ok {
			return known
		}
		s.index[key] = id
	}
	s.forks = append(s.forks, fork{at: key[0], frame: key[1], id: id})
	return id
}
