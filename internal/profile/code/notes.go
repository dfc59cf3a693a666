package code

import (
	"cmp"
	"slices"
	"time"

	"github.com/perfspewd/perfspewd/internal/dumpfile"
	"github.com/perfspewd/perfspewd/internal/text"
	"github.com/perfspewd/perfspewd/internal/wire"
	"github.com/perfspewd/perfspewd/perfmap"
)

// An Event is something that a JIT told of, and that made no code.
type Event struct {
	Time time.Duration `json:"time_ns"`
	Text string        `json:"text"`
}

// withoutReplays keeps the last of the loads that describe the same code, as a replay does.
func withoutReplays(loads []dumpfile.Summary) []dumpfile.Summary {
	kept, first := loads[:0], 0 // kept[first:] have the current time
	at := map[uint64]int{}
	for _, l := range loads {
		if len(kept) > 0 && kept[first].Time != l.Time {
			first = len(kept)
			clear(at)
		}
		if i, twin := at[l.Addr]; twin && kept[i].Size == l.Size {
			kept[i] = l
		} else {
			at[l.Addr], kept = len(kept), append(kept, l)
		}
	}
	return kept
}

// A story plays a dump's loads and notes in order of time.
type story struct {
	began  uint64
	memory perfmap.Ranges[*Compilation]
	events []Event // that concern no function
}

func (s *story) play(loads []dumpfile.Summary, notes []wire.Note) []Compilation {
	notes = slices.Compact(slices.SortedStableFunc(slices.Values(notes), func(a, b wire.Note) int {
		return cmp.Or(cmp.Compare(a.Time, b.Time), cmp.Compare(a.Addr, b.Addr), cmp.Compare(a.Kind, b.Kind))
	}))
	all := make([]Compilation, len(loads))
	for i, l := range loads {
		for ; len(notes) > 0 && notes[0].Time < l.Time; notes = notes[1:] {
			s.note(notes[0])
		}
		s.load(&all[i], l)
	}
	for _, n := range notes {
		s.note(n)
	}
	return all
}

// load also ends the lives of those whose first byte it takes.
func (s *story) load(c *Compilation, l dumpfile.Summary) {
	*c = Compilation{PID: l.PID, Addr: text.Address(l.Addr), Size: l.Size, symbol: l.Name, Time: time.Duration(l.Time - s.began)}
	if l.Until != dumpfile.Forever {
		c.Lifetime = time.Duration(l.Until - l.Time)
	}
	end := l.Addr + uint64(l.Size)
	for r := range s.memory.Overlapping(l.Addr, end) {
		if old := r.Value; old.Lifetime == 0 && old.Addr >= c.Addr && old.PID == l.PID {
			old.Lifetime, old.Reason = max(1, c.Time-old.Time), "overwritten"
		}
	}
	s.memory.Set(perfmap.Range[*Compilation]{Start: l.Addr, End: end, Value: c})
}

func (s *story) note(n wire.Note) {
	r, known := s.memory.Find(n.Addr)
	event := Event{time.Duration(n.Time - s.began), text.Line(n.Text)}
	switch c := r.Value; {
	case !known && n.Kind == wire.NoteEvent:
		s.events = append(s.events, event)
	case !known:
	case n.Kind == wire.NoteEvent:
		c.Events = append(c.Events, event)
	case n.Kind == wire.NoteReason:
		c.Reason = event.Text
	case n.Kind == wire.NotePatch:
		c.Patches++
	case n.Kind == wire.NoteCompiled && !c.noted:
		// A load may be dated back, to name samples from before its runtime told of it.
		if c.Lifetime != 0 {
			c.Lifetime = max(1, c.Lifetime-(event.Time-c.Time))
		}
		c.Time, c.Took, c.noted = event.Time, time.Duration(n.Number), true
	}
}
