package perfdata

import (
	"cmp"
	"slices"
	"sort"
)

// maxQueued bounds the memory for a recording without rounds, or with huge ones.
const maxQueued = 96 << 20

// Ordered calls visit for each record in the order of time, but for the ends of
// rounds. A record is valid during the call. One without a time, which describes
// the recording or what ran before it, comes as soon as it is read.
//
// Each CPU has a buffer, and a round empties each once. So at the end of a round,
// all has been seen up to the newest time of the round before.
func (f *File) Ordered(visit func(r Record, time uint64) error) error {
	return f.ordered(visit, func() error { return nil })
}

// ordered also calls roundEnded once all that a round's end releases has been visited.
func (f *File) ordered(visit func(r Record, time uint64) error, roundEnded func() error) error {
	q := queue{visit: visit}
	return f.Scan(func(s *Scanner) (err error) {
		var complete, newest uint64
		for r := s.Next(); r != nil; r = s.Next() {
			switch time := f.Time(r); {
			case r.Type() == TypeFinishedRound:
				if err = q.release(complete); err == nil {
					complete, err = newest, roundEnded()
				}
			case time == 0:
				err = visit(r, 0)
			default:
				newest, err = max(newest, time), q.add(r, time)
			}
			if err != nil {
				return err
			}
		}
		f.Unfinished = f.Unfinished || s.Torn()
		return q.release(newest)
	})
}

// A queue holds copies of the records that an older one may still overtake.
type queue struct {
	visit       func(r Record, time uint64) error
	entries     []queued
	data, spare []byte
}

type queued struct {
	time       uint64
	start, end uint32 // in data
}

func (q *queue) add(r Record, time uint64) error {
	q.entries = append(q.entries, queued{time, uint32(len(q.data)), uint32(len(q.data) + len(r))})
	if q.data = append(q.data, r...); len(q.data) < maxQueued {
		return nil
	}
	q.sort()
	return q.release(q.entries[len(q.entries)/2].time)
}

func (q *queue) sort() {
	slices.SortFunc(q.entries, func(a, b queued) int {
		if a.time != b.time {
			return cmp.Compare(a.time, b.time)
		}
		return cmp.Compare(a.start, b.start)
	})
}

// release visits the records up to a time.
func (q *queue) release(until uint64) error {
	q.sort()
	due := sort.Search(len(q.entries), func(i int) bool { return q.entries[i].time > until })
	if due == 0 {
		return nil
	}
	for _, e := range q.entries[:due] {
		if err := q.visit(q.data[e.start:e.end:e.end], e.time); err != nil {
			return err
		}
	}
	kept := q.spare[:0]
	for i, e := range q.entries[due:] {
		q.entries[i] = queued{e.time, uint32(len(kept)), uint32(len(kept)) + e.end - e.start}
		kept = append(kept, q.data[e.start:e.end]...)
	}
	q.entries, q.data, q.spare = q.entries[:len(q.entries)-due], kept, q.data
	return nil
}
