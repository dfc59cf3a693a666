package perfmap

import (
	"iter"
	"slices"

	"github.com/tidwall/btree"
)

// A Range gives a value to the addresses from Start up to End.
type Range[V any] struct {
	Start, End uint64
	Value      V
}

// Ranges is a set of disjoint ranges. Its operations take logarithmic time,
// amortised. The zero value is empty. It is not safe for concurrent use.
type Ranges[V any] struct {
	byEnd btree.Map[uint64, piece[V]]
	top   uint64 // no End is higher
}

type piece[V any] struct {
	start uint64
	value V
}

// Len returns the number of ranges.
func (s *Ranges[V]) Len() int { return s.byEnd.Len() }

// Set adds r, cutting what it overlaps out of older ranges, and reports
// whether there were any. An empty range is ignored.
func (s *Ranges[V]) Set(r Range[V]) (overlapped bool) {
	if r.Start >= r.End {
		return false
	}
	if r.Start >= s.top { // most JITs allocate upward
		s.byEnd.Load(r.End, piece[V]{r.Start, r.Value})
		s.top = r.End
		return false
	}
	var few [4]Range[V]
	for _, old := range slices.AppendSeq(few[:0], s.Overlapping(r.Start, r.End)) {
		overlapped = true
		if old.End > r.End {
			s.byEnd.Set(old.End, piece[V]{r.End, old.Value})
		} else if old.End < r.End {
			s.byEnd.Delete(old.End)
		}
		if old.Start < r.Start {
			s.byEnd.Set(r.Start, piece[V]{old.Start, old.Value})
		}
	}
	s.byEnd.Set(r.End, piece[V]{r.Start, r.Value})
	s.top = max(s.top, r.End)
	return overlapped
}

// Remove takes out a range that the set has yielded, and not changed since.
func (s *Ranges[V]) Remove(r Range[V]) { s.byEnd.Delete(r.End) }

// Find returns the range that holds addr.
func (s *Ranges[V]) Find(addr uint64) (Range[V], bool) {
	for r := range s.Overlapping(addr, addr+1) {
		return r, true
	}
	return Range[V]{}, false
}

// Overlapping yields, in order, the ranges that hold an address from start up
// to end. The set must not change meanwhile.
func (s *Ranges[V]) Overlapping(start, end uint64) iter.Seq[Range[V]] {
	return func(yield func(Range[V]) bool) {
		if start >= s.top || start >= end {
			return
		}
		s.byEnd.Ascend(start+1, func(pieceEnd uint64, p piece[V]) bool {
			return p.start < end && yield(Range[V]{p.start, pieceEnd, p.value})
		})
	}
}

// All yields every range in order. The set must not change meanwhile.
func (s *Ranges[V]) All() iter.Seq[Range[V]] { return s.Overlapping(0, s.top) }
