package profile

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"

	"github.com/klauspost/compress/gzip"
)

// WritePprof writes the profile in pprof's format, compressed.
func (p *Profile) WritePprof(w io.Writer) error { return NewJudge(p).WritePprof(w) }

// WritePprof writes the judged profile in pprof's format, compressed.
func (j *Judge) WritePprof(w io.Writer) error {
	zw, err := gzip.NewWriterLevel(w, gzip.BestSpeed)
	if err != nil {
		return err
	}
	e := encoder{Judge: j, w: zw, strings: make(map[string]uint64, 2*len(j.Functions))}
	e.header()
	e.locations()
	e.samples()
	e.flush()
	return errors.Join(e.err, zw.Close())
}

// encoder writes a profile's fields as they come, each string before its first use.
type encoder struct {
	*Judge
	w       io.Writer
	err     error
	out     message
	strings map[string]uint64
}

func (e *encoder) put(field int, m []byte) {
	if e.out = e.out.bytes(field, m); len(e.out) >= 1<<17 {
		e.flush()
	}
}

func (e *encoder) flush() {
	if e.err == nil {
		_, e.err = e.w.Write(e.out)
	}
	e.out = e.out[:0]
}

func (e *encoder) string(s string) uint64 {
	id, ok := e.strings[s]
	if !ok {
		id = uint64(len(e.strings))
		e.strings[s] = id
		e.put(profileString, []byte(s))
	}
	return id
}

func (e *encoder) header() {
	e.string("")
	valueType := func(name, unit string) message {
		return message(nil).number(typeName, e.string(name)).number(typeUnit, e.string(unit))
	}
	e.put(profileSampleType, valueType("samples", "count"))
	e.put(profileSampleType, valueType(e.Event, e.Unit))
	e.put(profilePeriodType, valueType(e.Event, e.Unit))
	e.out = e.out.number(profileTime, uint64(e.Start.UnixNano())).number(profileDuration, uint64(e.Duration))
	comment := func(s string) {
		id := e.string(s)
		e.out = e.out.number(profileComment, id)
	}
	if e.UserOnly {
		comment(userOnlyComment)
	}
	if !e.CutsUnknown {
		comment(cutsComment)
	}
	for _, c := range e.Compilations {
		comment(fmt.Sprintf("%s%d %d %d %s", compilationComment, c.Run, c.PID, c.Time.Microseconds(), c.Symbol))
	}
}

func (e *encoder) locations() {
	mappings := map[string]uint64{}
	functions := make(map[Frame]uint64, len(e.Functions))
	var location, part message
	for _, l := range e.Locations {
		mapping := mappings[l.Object]
		if mapping == 0 {
			mapping = uint64(len(mappings) + 1)
			mappings[l.Object] = mapping
			part = part[:0].number(mappingID, mapping).number(mappingLimit, math.MaxInt64).
				number(mappingFile, e.string(l.Object))
			// The flags keep pprof from looking for binaries that may be elsewhere.
			for flag := mappingHasFunctions; flag <= mappingHasInlineFrames; flag++ {
				part = part.number(flag, 1)
			}
			e.put(profileMapping, part)
		}
		location = location[:0].number(locationID, uint64(l.ID+1)).number(locationMapping, mapping).
			number(locationAddress, l.Offset)
		for _, frame := range l.Frames {
			line := frame.Line
			frame.Line = 0
			id := functions[frame]
			if id == 0 {
				id = uint64(len(functions) + 1)
				functions[frame] = id
				if l.JIT() {
					frame.File = cmp.Or(frame.File, frame.Function.Origin)
				}
				e.put(profileFunction, part[:0].number(functionID, id).
					number(functionName, e.string(e.Labels[frame.Function.ID])).
					number(functionSystemName, e.string(frame.Symbol)).
					number(functionFile, e.string(frame.File)).number(functionStartLine, uint64(frame.Function.Line)))
			}
			part = part[:0].number(lineFunction, id).number(lineNumber, uint64(line))
			location = location.bytes(locationLine, part)
		}
		e.put(profileLocation, location)
	}
}

func (e *encoder) stringLabel(m message, key, value string) message {
	return m.bytes(sampleLabel, message(nil).number(labelKey, e.string(key)).number(labelString, e.string(value)))
}

func (e *encoder) numberLabel(m message, key string, value int) message {
	if value == 0 {
		return m
	}
	return m.bytes(sampleLabel, message(nil).number(labelKey, e.string(key)).number(labelNumber, uint64(value)))
}

func (e *encoder) samples() {
	threads := make([]message, len(e.Threads))
	for i, t := range e.Threads {
		m := e.stringLabel(e.stringLabel(nil, processLabel, t.Process), threadLabel, t.Name)
		threads[i] = e.numberLabel(e.numberLabel(e.numberLabel(m, pidLabel, t.PID), tidLabel, t.TID), runLabel, t.Run)
	}
	type judgement struct{ tier, kind string }
	judgements := map[judgement]message{}
	cut := e.stringLabel(nil, stackLabel, stackCut)
	when := message(nil).number(labelKey, e.string(timeLabel)).number(labelUnit, e.string("milliseconds"))

	var sample, part message
	for _, s := range e.Samples {
		part = part[:0]
		for _, l := range e.Stacks[s.Stack] {
			part = binary.AppendUvarint(part, uint64(l+1))
		}
		sample = sample[:0].bytes(sampleLocations, part)
		part = binary.AppendUvarint(binary.AppendUvarint(part[:0], uint64(s.Count)), uint64(s.Value))
		sample = append(sample.bytes(sampleValues, part), threads[s.Thread]...)

		c := e.Charge(s)
		key := judgement{c.Tier(), c.Kind.String()}
		labels := judgements[key]
		if labels == nil {
			labels = e.stringLabel(e.stringLabel(nil, tierLabel, key.tier), kindLabel, key.kind)
			judgements[key] = labels
		}
		if sample = append(sample, labels...); s.Cut {
			sample = append(sample, cut...)
		}
		part = append(part[:0], when...).number(labelNumber, uint64(s.Time.Milliseconds()))
		sample = sample.bytes(sampleLabel, part)
		e.put(profileSample, sample)
	}
}
