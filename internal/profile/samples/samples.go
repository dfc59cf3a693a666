// Package samples makes a profile from the samples of a recording whose stacks
// are call chains.
package samples

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"slices"
	"time"

	"github.com/perfspewd/perfspewd/internal/addrspace"
	"github.com/perfspewd/perfspewd/internal/perfdata"
	"github.com/perfspewd/perfspewd/internal/profile"
	"github.com/perfspewd/perfspewd/internal/text"
)

// Options say what is known beside the recording.
type Options struct {
	Binaries *addrspace.Binaries
	// ThreadNames replace the kernel's.
	ThreadNames map[addrspace.Thread]string
}

// Read returns the profile of the event with most samples, and what its readers must be told.
func Read(r *addrspace.Recording, options Options) (*profile.Profile, []string, error) {
	event, warnings, err := chooseEvent(r.File)
	if err != nil {
		return nil, nil, fmt.Errorf("%s: %w", r.Input, err)
	}
	p := &profile.Profile{Event: event.Name(), Unit: "count", UserOnly: event.UserOnly(), Duration: r.Duration()}
	if event.Clock() {
		p.Unit = profile.Nanoseconds
	}
	if start, known := r.File.WallTime(r.Began()); known {
		p.Start = start
	}
	b := &builder{namer: newNamer(r, p, options.Binaries), names: options.ThreadNames,
		threads: map[addrspace.Thread]*thread{}, frames: map[frameKey]frame{}}
	if err := Each(r.File, b.add); err != nil {
		return nil, nil, fmt.Errorf("%s: %w", r.Input, err)
	}
	return p, append(warnings, b.warnings()...), nil
}

// Each visits a recording's samples, in the order of the file.
func Each(f *perfdata.File, visit func(*perfdata.Sample) error) error {
	return f.Scan(func(s *perfdata.Scanner) error {
		var sample perfdata.Sample
		for r := s.Next(); r != nil; r = s.Next() {
			if r.Type() != perfdata.TypeSample {
				continue
			}
			if err := f.Sample(r, &sample); err != nil {
				return s.Wrap(r, err)
			}
			if err := visit(&sample); err != nil {
				return err
			}
		}
		return nil
	})
}

func chooseEvent(f *perfdata.File) (event *perfdata.Event, warnings []string, err error) {
	if len(f.Events) == 1 {
		return f.Events[0], nil, nil
	}
	counts := map[string]int{}
	err = Each(f, func(s *perfdata.Sample) error {
		counts[s.Event.Name()]++
		return nil
	})
	event = slices.MaxFunc(f.Events, func(a, b *perfdata.Event) int { return counts[a.Name()] - counts[b.Name()] })
	if len(counts) > 1 {
		warnings = []string{"the report shows " + event.Name() + ", the event with most samples; the others are in perf.data"}
	}
	return event, warnings, err
}

type builder struct {
	*namer
	names   map[addrspace.Thread]string
	threads map[addrspace.Thread]*thread
	frames  map[frameKey]frame

	addrs []uint64
	stack []profile.LocationID
}

// A thread keeps its last stack, as the next mostly has the same callers.
type thread struct {
	id    profile.ThreadID
	until uint64 // when its name, or its program's, changes
	from  uint64
	last  []frame // outermost first
}

type frameKey struct {
	pid  uint32
	addr uint64
}

// A frame is the location that an address had for some time.
type frame struct {
	addr, from, until uint64
	location          profile.LocationID
}

func (f *frame) holds(addr, time uint64) bool { return f.addr == addr && time-f.from < f.until-f.from }

func (b *builder) add(s *perfdata.Sample) (err error) {
	if len(b.File.Events) > 1 && s.Event.Name() != b.profile.Event {
		return nil
	}
	t := b.thread(s)
	b.addrs = Instructions(b.addrs[:0], s)
	n := len(b.addrs)
	b.stack = slices.Grow(b.stack[:0], n)[:n]
	t.last = append(t.last, make([]frame, max(0, n-len(t.last)))...)
	for i, addr := range b.addrs {
		f := &t.last[n-1-i]
		if !f.holds(addr, s.Time) {
			if *f, err = b.frame(s.PID, addr, s.Time); err != nil {
				return err
			}
		}
		b.stack[i] = f.location
	}
	b.profile.AddSample(profile.Sample{
		Stack: b.profile.AddStack(b.stack...), Thread: t.id, Time: b.since(s.Time),
		Cut: !b.outermost[b.stack[n-1]], Count: 1, Value: int64(s.Period),
	})
	return nil
}

// Instructions appends an address within each frame's instruction, innermost
// first. A return address follows its call, and may belong to the next line.
func Instructions(dst []uint64, s *perfdata.Sample) []uint64 {
	var back uint64
	for words := s.Callchain; len(words) >= 8; words = words[8:] {
		if word := binary.LittleEndian.Uint64(words); word >= addrspace.LowestContext {
			back = 0 // The code that the kernel interrupted is no caller.
		} else {
			dst, back = append(dst, word-back), 1
		}
	}
	if len(dst) == 0 {
		return append(dst, s.IP)
	}
	return dst
}

func (b *builder) frame(pid uint32, addr, time uint64) (f frame, err error) {
	key := frameKey{pid, addr}
	if f = b.frames[key]; !f.holds(addr, time) {
		place := b.Find(pid, addr, time)
		f = frame{addr: addr, from: place.From, until: place.Until}
		f.location, err = b.locate(&place, addr)
		b.frames[key] = f
	}
	return f, err
}

func (b *builder) thread(s *perfdata.Sample) *thread {
	key := addrspace.Thread{PID: s.PID, TID: s.TID}
	t := b.threads[key]
	if t == nil {
		t = new(thread)
		b.threads[key] = t
	}
	if s.Time-t.from >= t.until-t.from {
		program, name, life := b.Names(key, s.Time)
		name = text.Line(cmp.Or(b.names[key], name))
		t.from, t.until = life.From, life.Until
		t.id = b.profile.AddThread(profile.Thread{
			PID: int(s.PID), TID: int(s.TID), Process: cmp.Or(text.Line(program), name), Name: name,
		})
	}
	return t
}

func (n *namer) since(timestamp uint64) time.Duration {
	return time.Duration(timestamp - min(timestamp, n.Began()))
}
