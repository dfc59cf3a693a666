package profile

import (
	"cmp"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
)

// perfMaxStack is the default of kernel.perf_event_max_stack, at which perf cuts a stack.
const perfMaxStack = 127

// finish turns what the decoder kept into the profile's tables.
func (d *decoder) finish() (*Profile, error) {
	p := d.p
	if len(d.types) != 2 || d.string(d.types[0][typeName]) != "samples" {
		return nil, errNotOurs
	}
	p.Event, p.Unit, p.CutsUnknown = d.string(d.types[1][typeName]), d.string(d.types[1][typeUnit]), true
	for _, id := range d.comments {
		d.comment(d.string(id))
	}
	for _, m := range d.locations {
		if err := d.addLocation(m); err != nil {
			return nil, err
		}
	}
	labelled := make([]Sample, len(d.labels))
	for i, m := range d.labels {
		var err error
		if labelled[i], err = d.readLabels(m); err != nil {
			return nil, err
		}
	}
	var all uint64
	for i := range p.Samples {
		s := &p.Samples[i]
		labels := labelled[s.Thread]
		s.Thread, s.Time = labels.Thread, labels.Time
		s.Cut = labels.Cut || p.CutsUnknown && len(p.Stacks[s.Stack]) == perfMaxStack
		if all += uint64(max(s.Count, s.Value)); min(s.Count, s.Value) < 0 || all > math.MaxInt64 {
			return nil, fmt.Errorf("%w: its samples add up to more than 63 bits", errMalformed)
		}
	}
	return p, nil
}

// string returns "" for an index outside the table.
func (d *decoder) string(id uint64) string {
	if id >= uint64(len(d.strings)) {
		return ""
	}
	return d.strings[id]
}

func (d *decoder) comment(s string) {
	p := d.p
	p.UserOnly, p.CutsUnknown = p.UserOnly || s == userOnlyComment, p.CutsUnknown && s != cutsComment
	rest, ok := strings.CutPrefix(s, compilationComment)
	if words := strings.SplitN(rest, " ", 4); ok && len(words) == 4 {
		var n [3]uint64
		for i := range n {
			n[i], _ = strconv.ParseUint(words[i], 10, 63) // 0 if someone edited it.
		}
		p.Compilations = append(p.Compilations,
			Compilation{small(n[0]), small(n[1]), duration(n[2], time.Microsecond), words[3]})
	}
}

func (d *decoder) addLocation(m message) error {
	if m == nil {
		return fmt.Errorf("%w: a sample has a location that the file lacks", errMalformed)
	}
	var c Code
	err := m.fields(func(f field) error {
		switch f.id {
		case locationMapping:
			c.Object = d.string(d.mappings[f.number])
		case locationAddress:
			c.Offset = f.number
		case locationLine:
			line, err := f.bytes.numbers()
			function := d.functions[line[lineFunction]]
			c.Calls = append(c.Calls, Call{
				Symbol: d.string(function[functionSystemName]), File: d.string(function[functionFile]),
				Line: small(line[lineNumber]),
			})
			return err
		}
		return nil
	})
	c.Object = cmp.Or(c.Object, "[unknown]")
	c.Space = SpaceOf(c.Object, c.Offset)
	d.p.AddCode(c)
	return err
}

func (d *decoder) readLabels(m message) (s Sample, err error) {
	var t Thread
	err = m.fields(func(f field) error {
		label, err := f.bytes.numbers()
		text, number := d.string(label[labelString]), label[labelNumber]
		switch d.string(label[labelKey]) {
		case processLabel:
			t.Process = text
		case threadLabel:
			t.Name = text
		case pidLabel:
			t.PID = small(number)
		case tidLabel:
			t.TID = small(number)
		case runLabel:
			t.Run = int(min(number, math.MaxUint16))
		case timeLabel:
			s.Time = duration(number, time.Millisecond)
		case stackLabel:
			s.Cut = text == stackCut
		}
		return err
	})
	s.Thread = d.p.AddThread(t)
	return s, err
}

// small reads a number that has 32 bits in any real profile.
func small(n uint64) int { return int(int32(n)) }

func duration(n uint64, unit time.Duration) time.Duration {
	const century = 100 * 365 * 24 * time.Hour
	return time.Duration(min(n, uint64(century/unit))) * unit
}

func unixNano(n uint64) time.Time { return time.Unix(0, int64(n)) }
