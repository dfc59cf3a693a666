package addrspace

import (
	"math/rand/v2"
	"slices"
	"testing"
)

func TestTimelineAgreesWithASearch(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 0))
	for range 200 {
		var spans []Span
		for time := range r.Uint64N(40) {
			start := r.Uint64N(50)
			spans = append(spans, Span{start, start + 1 + r.Uint64N(1<<r.IntN(6)), time / 2})
		}
		search := func(addr, time uint64) int {
			for i, s := range slices.Backward(spans) {
				if s.Start <= addr && addr < s.End && s.Time <= time {
					return i
				}
			}
			return -1
		}
		line := newTimeline(spans)
		for range 50 {
			addr, time, c := r.Uint64N(90), r.Uint64N(22), everywhere
			got, _ := line.find(addr, time, &c)
			if got != search(addr, time) || !c.Holds(addr, time) || got != search(c.Start, c.From) || got != search(c.End-1, c.Until-1) {
				t.Fatalf("%v at %d, time %d: got %d in %v", spans, addr, time, got, c)
			}
		}
	}
}
