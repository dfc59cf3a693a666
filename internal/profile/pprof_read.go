package profile

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/klauspost/compress/gzip"
)

// The limits of a pprof file, which are many times what a recording leaves.
const (
	maxFileSize  = 2 << 30 // Uncompressed.
	maxFieldSize = 32 << 20
	maxEntries   = 16 << 20  // Of samples, locations, lines, functions and strings together.
	maxFrames    = 256 << 20 // In all stacks.
	maxInlined   = 1 << 10   // At one location.
)

// ReadPprof reads what WritePprof wrote, or several such profiles merged by pprof.
func ReadPprof(r io.Reader) (*Profile, error) {
	in := bufio.NewReaderSize(r, 1<<16)
	if magic, _ := in.Peek(2); bytes.Equal(magic, []byte{0x1f, 0x8b}) {
		zr, err := gzip.NewReader(in)
		if err != nil {
			return nil, err
		}
		in = bufio.NewReaderSize(zr, 1<<16)
	}
	d := decoder{p: &Profile{}, locationIDs: map[uint64]LocationID{}, mappings: map[uint64]uint64{},
		functions: map[uint64][6]uint64{}, labelSets: map[string]ThreadID{}}
	if err := d.read(in); errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return nil, fmt.Errorf("%w: it ends in the middle", errMalformed)
	} else if err != nil {
		return nil, err
	}
	return d.finish()
}

// decoder keeps stacks as it meets them. All else waits for the strings, which pprof writes last.
type decoder struct {
	p           *Profile
	types       [][6]uint64
	strings     []string
	comments    []uint64
	mappings    map[uint64]uint64 // Their file's string.
	functions   map[uint64][6]uint64
	locations   []message // By LocationID, which goes by first mention.
	locationIDs map[uint64]LocationID
	smallIDs    []LocationID // 1 + what the map would have, for the IDs that we and pprof give.
	// A sample's Thread is at first the index of its labels.
	labelSets map[string]ThreadID
	labels    []message

	lines, frames int

	ids, values []uint64
	stack       []LocationID
	set         message
}

func (d *decoder) read(in *bufio.Reader) error {
	var buffer []byte
	for size, entries := uint64(0), 0; ; entries++ {
		tag, err := in.ReadByte()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		f := field{id: uint64(tag >> 3), packed: tag&7 == wireBytes}
		isMessage := f.id <= profileString || f.id == profilePeriodType
		if f.id == 0 || tag >= 0x80 || !f.packed && tag&7 != wireNumber ||
			f.packed != isMessage && f.id != profileComment {
			return errMalformed
		}
		if f.number, err = binary.ReadUvarint(in); err != nil {
			return err
		}
		if f.packed {
			if size += f.number; f.number > maxFieldSize || size > maxFileSize {
				return fmt.Errorf("too large: the limits are %d MiB uncompressed, and %d MiB for one entry",
					maxFileSize>>20, maxFieldSize>>20)
			}
			buffer = slices.Grow(buffer[:0], int(f.number))[:f.number]
			if _, err := io.ReadFull(in, buffer); err != nil {
				return err
			}
			f.bytes = buffer
		}
		if err := d.field(f); err != nil {
			return err
		}
		if max(entries+d.lines, len(d.locations), len(d.comments)) > maxEntries || d.frames > maxFrames {
			return fmt.Errorf("too large: the limits are %d entries and %d frames", maxEntries, maxFrames)
		}
	}
}

func (d *decoder) field(f field) (err error) {
	switch f.id {
	case profileSample:
		return d.sample(f.bytes)
	case profileString:
		d.strings = append(d.strings, string(f.bytes))
	case profileTime:
		d.p.Start = unixNano(f.number)
	case profileDuration:
		d.p.Duration = duration(f.number, 1)
	case profileComment:
		d.comments, err = f.appendTo(d.comments)
	case profileSampleType, profileMapping, profileLocation, profileFunction:
		return d.entry(f)
	}
	return err
}

var errNotOurs = errors.New("not a CPU profile: it must hold a sample count and one event")

func (d *decoder) entry(f field) error {
	numbers, err := f.bytes.numbers()
	switch f.id {
	case profileSampleType:
		if d.types = append(d.types, numbers); len(d.types) > 2 {
			return errNotOurs
		}
	case profileMapping:
		d.mappings[numbers[mappingID]] = numbers[mappingFile]
	case profileFunction:
		d.functions[numbers[functionID]] = numbers
	case profileLocation:
		id := d.location(numbers[locationID])
		d.locations[id] = slices.Clone(f.bytes)
		before := d.lines
		err = f.bytes.fields(func(part field) error {
			if part.id == locationLine {
				d.lines++
			}
			return nil
		})
		if d.lines-before > maxInlined {
			return fmt.Errorf("too large: the limit is %d inlined calls at one address", maxInlined)
		}
	}
	return err
}

func (d *decoder) location(id uint64) LocationID {
	if id < uint64(len(d.smallIDs)) && d.smallIDs[id] > 0 {
		return d.smallIDs[id] - 1
	}
	own, ok := d.locationIDs[id]
	if !ok {
		own, d.locations = LocationID(len(d.locations)), append(d.locations, nil)
	}
	if id < uint64(2*len(d.locations)+1024) {
		d.smallIDs = append(d.smallIDs, make([]LocationID, max(0, int(id)+1-len(d.smallIDs)))...)
		d.smallIDs[id] = own + 1
	} else {
		d.locationIDs[id] = own
	}
	return own
}

func (d *decoder) sample(m message) error {
	d.ids, d.values, d.set = d.ids[:0], d.values[:0], d.set[:0]
	err := m.fields(func(f field) (err error) {
		switch f.id {
		case sampleLocations:
			d.ids, err = f.appendTo(d.ids)
		case sampleValues:
			d.values, err = f.appendTo(d.values)
		case sampleLabel:
			d.set = d.set.bytes(sampleLabel, f.bytes)
		}
		return err
	})
	switch {
	case err != nil:
		return err
	case len(d.values) != 2:
		return errNotOurs
	case int64(d.values[0]) < 0 || int64(d.values[1]) < 0:
		return errors.New("not a CPU profile: it has negative samples, as a difference of profiles does")
	case len(d.ids) == 0 || d.values[0] == 0:
		return nil
	}
	d.stack, d.frames = d.stack[:0], d.frames+len(d.ids)
	for _, id := range d.ids {
		d.stack = append(d.stack, d.location(id))
	}
	set, ok := d.labelSets[string(d.set)]
	if !ok {
		set = ThreadID(len(d.labels))
		d.labelSets[string(d.set)], d.labels = set, append(d.labels, slices.Clone(d.set))
	}
	d.p.addSample(Sample{Stack: d.p.AddStack(d.stack...), Thread: set, Count: int64(d.values[0]),
		Value: int64(d.values[1])})
	return nil
}
