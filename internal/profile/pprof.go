package profile

import (
	"cmp"
	"errors"
	"io"
	"math"
	"slices"
	"time"

	pprof "github.com/google/pprof/profile"
	"github.com/klauspost/compress/gzip"
)

// userOnly is the comment that stands for Profile.UserOnly. A merge keeps it.
const userOnly = "The kernel was not sampled."

// WritePprof writes the profile in pprof's format, compressed.
func (p *Profile) WritePprof(w io.Writer) error {
	value := &pprof.ValueType{Type: p.Event, Unit: p.Unit}
	out := &pprof.Profile{
		SampleType:    []*pprof.ValueType{{Type: "samples", Unit: "count"}, value},
		PeriodType:    value,
		TimeNanos:     p.Start.UnixNano(),
		DurationNanos: p.Duration.Nanoseconds(),
	}
	if p.UserOnly {
		out.Comments = []string{userOnly}
	}
	mappings := map[string]*pprof.Mapping{}
	functions := map[Frame]*pprof.Function{}
	for _, l := range p.Locations {
		mapping := mappings[l.Object]
		if mapping == nil {
			// The flags keep pprof from looking for binaries that may be elsewhere.
			mapping = &pprof.Mapping{ID: uint64(len(mappings) + 1), File: l.Object, Limit: math.MaxInt64,
				HasFunctions: true, HasFilenames: true, HasLineNumbers: true, HasInlineFrames: true}
			mappings[l.Object] = mapping
			out.Mapping = append(out.Mapping, mapping)
		}
		location := &pprof.Location{ID: uint64(l.ID + 1), Mapping: mapping, Address: l.Offset}
		for _, frame := range l.Frames {
			line := frame.Line
			frame.Line = 0
			f := functions[frame]
			if f == nil {
				f = &pprof.Function{ID: uint64(len(functions) + 1), Name: frame.Function.Label(),
					SystemName: frame.Symbol, Filename: frame.File, StartLine: int64(frame.Function.Line)}
				functions[frame] = f
				out.Function = append(out.Function, f)
			}
			location.Line = append(location.Line, pprof.Line{Function: f, Line: int64(line)})
		}
		out.Location = append(out.Location, location)
	}

	type labelKey struct {
		pid, tid              int
		process, thread, tier string
	}
	labelled := map[labelKey]pprof.Sample{}
	for i := range p.Samples {
		s := &p.Samples[i]
		key := labelKey{s.PID, s.TID, s.Process, s.Thread, s.Owner().Tier}
		sample, ok := labelled[key]
		if !ok {
			sample.Label = map[string][]string{"process": {s.Process}, "thread": {s.Thread}, "tier": {key.tier}}
			sample.NumLabel = map[string][]int64{"pid": {int64(s.PID)}, "tid": {int64(s.TID)}}
			labelled[key] = sample
		}
		sample.Value = []int64{s.Count, s.Value}
		sample.Location = make([]*pprof.Location, len(s.Stack))
		for j, l := range s.Stack {
			sample.Location[j] = out.Location[l.ID]
		}
		out.Sample = append(out.Sample, &sample)
	}
	zw := gzip.NewWriter(w)
	return errors.Join(out.WriteUncompressed(zw), zw.Close())
}

// ReadPprof reads what WritePprof wrote, or several such profiles merged by pprof.
func ReadPprof(r io.Reader) (*Profile, error) {
	in, err := pprof.Parse(r)
	if err != nil {
		return nil, err
	}
	if len(in.SampleType) != 2 || in.SampleType[0].Type != "samples" {
		return nil, errors.New("not a CPU profile: it must hold a sample count and one event")
	}
	p := &Profile{Event: in.SampleType[1].Type, Unit: in.SampleType[1].Unit, UserOnly: slices.Contains(in.Comments, userOnly),
		Start: time.Unix(0, in.TimeNanos), Duration: time.Duration(in.DurationNanos)}
	locations := make(map[*pprof.Location]*Location, len(in.Location))
	for _, location := range in.Location {
		object, symbol := "[unknown]", ""
		if location.Mapping != nil {
			object = cmp.Or(location.Mapping.File, object)
		}
		if n := len(location.Line); n > 0 {
			symbol = location.Line[n-1].Function.SystemName
		}
		l := p.AddLocation(object, location.Address, symbol)
		for i, line := range location.Line {
			l.Frames = append(l.Frames[:i], p.Frame(l, line.Function.SystemName, line.Function.Filename, int(line.Line)))
		}
		locations[location] = l
	}
	for _, sample := range in.Sample {
		if sample.Value[0] < 0 || sample.Value[1] < 0 {
			return nil, errors.New("not a CPU profile: it has negative samples, as a difference of profiles does")
		}
		if len(sample.Location) == 0 {
			continue
		}
		s := Sample{
			Stack: make([]*Location, len(sample.Location)),
			PID:   int(first(sample.NumLabel["pid"])), TID: int(first(sample.NumLabel["tid"])),
			Process: first(sample.Label["process"]), Thread: first(sample.Label["thread"]),
			Count: sample.Value[0], Value: sample.Value[1],
		}
		for i, location := range sample.Location {
			s.Stack[i] = locations[location]
		}
		p.Samples = append(p.Samples, s)
	}
	return p, nil
}

func first[T string | int64](values []T) (value T) {
	if len(values) > 0 {
		value = values[0]
	}
	return value
}
