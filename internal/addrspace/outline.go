package addrspace

import (
	"cmp"
	"time"

	"github.com/perfspewd/perfspewd/internal/perfdata"
)

// An outline is what the records other than samples say, in a part of the
// recording or in all of it.
type outline struct {
	Rounds []Round
	// Size is where the whole records end.
	Size int64
	// Traced says that it holds a hardware trace, which can lead anywhere.
	Traced bool
	// KernelText is the address of the kernel's symbol _text, or zero.
	KernelText uint64

	changes []change
	// The lowest timestamp but zero, and the highest.
	firstTime, lastTime uint64
	torn                bool
	samples             uint64
	// The records that the kernel had no room for. At its end, perf counts them again as samples.
	lostRecords, lostSamples uint64
	cycles                   *perfdata.CycleClock
}

// A Round ends where each CPU's buffer had been read once. perf sorts records
// by time only within neighbouring rounds.
type Round struct {
	End      int64
	LastTime uint64 // the highest timestamp up to there
}

func (r *Recording) readOutline() error {
	parts, err := perfdata.Split(r.File, func(s *perfdata.Scanner) (outline, error) { return readPart(r.File, s) })
	if err != nil {
		return err
	}
	for _, part := range parts {
		r.extend(part)
	}
	r.Rounds = append(r.Rounds, Round{r.Size, Never})
	r.tree = newTree(r.File)
	r.replay(r.changes)
	r.changes = nil
	return nil
}

func (o *outline) extend(next outline) {
	for _, r := range next.Rounds {
		o.Rounds = append(o.Rounds, Round{r.End, max(r.LastTime, o.lastTime)})
	}
	o.changes, o.lastTime = append(o.changes, next.changes...), max(o.lastTime, next.lastTime)
	o.Size, o.torn, o.Traced, o.cycles = next.Size, next.torn, o.Traced || next.Traced, cmp.Or(next.cycles, o.cycles)
	o.firstTime, o.KernelText = earliest(o.firstTime, next.firstTime), cmp.Or(o.KernelText, next.KernelText)
	o.samples += next.samples
	o.lostRecords, o.lostSamples = o.lostRecords+next.lostRecords, o.lostSamples+next.lostSamples
}

// earliest takes zero for no time.
func earliest(a, b uint64) uint64 { return min(a-1, b-1) + 1 }

// Began returns the recording's first timestamp.
func (o *outline) Began() uint64 { return o.firstTime }

// Duration returns the time from the first record to the last.
func (o *outline) Duration() time.Duration {
	return time.Duration(o.lastTime - min(o.firstTime, o.lastTime))
}

// LostRecords counts the records that are missing from the recording. Only
// perf's count at its end shows a buffer that stayed full. Some kernels put a
// few samples in that count with room to spare, which move no share that is shown.
func (o *outline) LostRecords() uint64 {
	if o.lostRecords == 0 && o.lostSamples <= o.samples/1000 {
		return 0
	}
	return max(o.lostRecords, o.lostSamples)
}

func readPart(f *perfdata.File, s *perfdata.Scanner) (o outline, _ error) {
	for r := s.Next(); r != nil; r = s.Next() {
		time := f.Time(r)
		o.firstTime = earliest(o.firstTime, time)
		if time > o.lastTime && time != Never {
			o.lastTime = time
		}
		switch r.Type() {
		case perfdata.TypeSample:
			o.samples++
		case perfdata.TypeFinishedRound:
			o.Rounds = append(o.Rounds, Round{s.Offset(), o.lastTime})
		case perfdata.TypeLost:
			n, _ := r.Lost()
			o.lostRecords += n
		case perfdata.TypeLostSamples:
			n, _ := r.Lost()
			o.lostSamples += n
		case perfdata.TypeAuxtraceInfo:
			o.Traced = true
		case perfdata.TypeTimeConv:
			o.cycles = r.CycleClock()
		default:
			c, ok, err := readChange(r, time)
			if err != nil {
				return o, s.Wrap(r, err)
			}
			if m := c.mapping; m != nil {
				if m.RecordOffset = s.Offset(); m.Path == "[kernel.kallsyms]_text" {
					o.KernelText = m.Offset
				}
			}
			if ok {
				o.changes = append(o.changes, c)
			}
		}
	}
	o.Size, o.torn = s.Offset(), s.Torn()
	return o, nil
}
