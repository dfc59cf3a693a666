package addrspace

import (
	"math"
	"slices"
)

// Never is the time after all others.
const Never = math.MaxUint64

// A Span is an address range that something took over at a time.
type Span struct{ Start, End, Time uint64 }

// A Cell is a range of addresses and of times, both half-open, within which a
// lookup has one answer.
type Cell struct{ Start, End, From, Until uint64 }

var everywhere = Cell{0, Never, 0, Never}

// Holds reports whether the cell has an address at a time.
func (c *Cell) Holds(addr, time uint64) bool {
	return addr-c.Start < c.End-c.Start && time-c.From < c.Until-c.From
}

// A timeline says which span was the last to cover an address by a given time.
// It is a segment tree over the spans' bounds, so lookups stay logarithmic
// however often an address is reused, and in whatever order samples come.
type timeline struct {
	spans  []Span   // in order of time; of equal times the later wins
	bounds []uint64 // leaf i is the addresses from bounds[i] up to bounds[i+1]
	first  []int32  // node n holds ids[first[n]:first[n+1]]
	ids    []int32  // indexes of spans, rising within a node
}

func newTimeline(spans []Span) timeline {
	if len(spans) == 0 {
		return timeline{}
	}
	t := timeline{spans: spans, bounds: make([]uint64, 0, 2*len(spans))}
	for _, s := range spans {
		t.bounds = append(t.bounds, s.Start, s.End)
	}
	slices.Sort(t.bounds)
	t.bounds = slices.Compact(t.bounds)

	leaves, at := len(t.bounds), 0
	nodes := make([][2]int32, len(spans))
	for i, s := range spans {
		start := t.search(s.Start, at)
		at = t.search(s.End, start)
		nodes[i] = [2]int32{int32(leaves + start), int32(leaves + at)}
	}
	// Count each node's spans, then fill from the back.
	t.first = make([]int32, 2*leaves+1)
	for _, n := range nodes {
		cover(n, func(node int32) { t.first[node]++ })
	}
	for n := 1; n < len(t.first); n++ {
		t.first[n] += t.first[n-1]
	}
	t.ids = make([]int32, t.first[2*leaves])
	for id, n := range slices.Backward(nodes) {
		cover(n, func(node int32) {
			t.first[node]--
			t.ids[t.first[node]] = int32(id)
		})
	}
	return t
}

// search finds a bound, which is usually at or just after the last one found.
func (t *timeline) search(bound uint64, guess int) int {
	for i := guess; i < min(guess+2, len(t.bounds)); i++ {
		if t.bounds[i] == bound {
			return i
		}
	}
	i, _ := slices.BinarySearch(t.bounds, bound)
	return i
}

// cover visits the fewest nodes that make up a range of leaves.
func cover(leaves [2]int32, visit func(node int32)) {
	for left, right := leaves[0], leaves[1]; left < right; left, right = left/2, right/2 {
		if left&1 == 1 {
			visit(left)
			left++
		}
		if right&1 == 1 {
			right--
			visit(right)
		}
	}
}

// find returns the indexes of the last span over addr by the time, and of the
// first after it, or -1. It shrinks c to where both stay the same.
func (t *timeline) find(addr, time uint64, c *Cell) (last, next int) {
	last, next = -1, -1
	above, exact := slices.BinarySearch(t.bounds, addr)
	if exact {
		above++
	}
	if above < len(t.bounds) {
		c.End = min(c.End, t.bounds[above])
	}
	if above == 0 {
		return last, next
	}
	c.Start = max(c.Start, t.bounds[above-1])

	for node := len(t.bounds) + above - 1; node > 0; node /= 2 {
		ids := t.ids[t.first[node]:t.first[node+1]]
		later, _ := slices.BinarySearchFunc(ids, time, func(id int32, time uint64) int {
			if t.spans[id].Time <= time {
				return -1
			}
			return 1
		})
		if later > 0 {
			last = max(last, int(ids[later-1]))
		}
		if later < len(ids) && (next < 0 || int(ids[later]) < next) {
			next = int(ids[later])
		}
	}
	if last >= 0 {
		c.From = max(c.From, t.spans[last].Time)
	}
	if next >= 0 {
		c.Until = min(c.Until, t.spans[next].Time)
	}
	return last, next
}
