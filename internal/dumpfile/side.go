package dumpfile

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"slices"

	"github.com/perfspewd/perfspewd/internal/dumpfile/sidefile"
	"github.com/perfspewd/perfspewd/internal/wire"
	"github.com/perfspewd/perfspewd/jitdump"
)

// SideFacts is what a side file says, apart from single loads.
type SideFacts struct {
	// Side is its header, which only the daemon's dumps and their copies have.
	Side *sidefile.Header
	// SideErr says why it could not be read to its end, and SideEnd is where its last whole record ends.
	SideErr error
	SideEnd int64
	// Lost counts the functions that the daemon never got.
	Lost uint64
	// Streams is how many ids of streams are reserved.
	Streams uint32
	// Files are the daemon's other files for this process.
	Files []string
	// Notes are in the order of the file. A daemon that was killed may have written some twice.
	Notes []wire.Note
	// Checkpoint is where the index began, or zero.
	Checkpoint sidefile.Checkpoint

	latest   int64 // the offset of the latest checkpoint
	lastSide mark
	early    map[uint64]note // by code index, for loads that the dump did not have yet
}

// A note is what the side file says of one load. Zero means nothing.
type note struct {
	inline int64
	until  uint64
}

func (x *Index) openSide() {
	x.SideErr = nil
	if x.side.at(0, 1); errors.Is(x.side.err, fs.ErrNotExist) {
		return
	} else if x.SideErr = x.side.err; x.SideErr != nil {
		return
	}
	r, err := sidefile.NewReader(io.NewSectionReader(x.side.file, 0, math.MaxInt64))
	if err != nil {
		x.SideErr = fmt.Errorf("%s: %w", SidePath(x.path), err)
		return
	}
	if r.Header.Created != x.Header.Timestamp {
		x.SideErr = fmt.Errorf("%s belongs to another dump", SidePath(x.path))
		return
	}
	if x.SideEnd, x.Bias = r.End(), 0; r.Header.Token != 0 {
		x.Side = new(r.Header)
	}
	if latest, ok := x.sideRecord(x.SideEnd).(sidefile.Latest); ok {
		x.latest = latest.Checkpoint
	}
}

// since accepts the checkpoints that list all code that lived at a time or later.
func since(time uint64) func(*sidefile.Checkpoint) bool {
	return func(c *sidefile.Checkpoint) bool { return c.Horizon < time }
}

// resume takes the loads of a checkpoint, and skips all else before it.
func (x *Index) resume(accept func(*sidefile.Checkpoint) bool) error {
	for offset := x.latest; offset != 0; {
		c, ok := x.sideRecord(offset).(sidefile.Checkpoint)
		if !ok || c.Previous >= offset || c.DumpEnd < x.End {
			return nil
		}
		if !accept(&c) || !x.dump.holds(c.DumpEnd) {
			offset = c.Previous
			continue
		}
		x.Loads = slices.Grow(x.Loads, min(2*len(c.Loads), 1<<20)) // about as many follow it
		for _, live := range c.Loads {
			if err := x.addLive(live, c.DumpEnd); err != nil {
				return fmt.Errorf("%s does not fit its side file: %w", x.path, err)
			}
		}
		x.Checkpoint, x.End, x.LoadsEnd, x.SideEnd = c, c.DumpEnd, c.DumpEnd, offset
		x.Lost, x.Streams, x.Files = c.Lost, c.Streams, c.Files
		break
	}
	return nil
}

func (x *Index) addLive(live sidefile.Live, end int64) error {
	var record jitdump.Outline
	for offset, before := live.Start, len(x.Loads); offset >= x.End && offset < end; {
		size, err := x.skim(offset, &record)
		if err != nil {
			return err
		}
		if x.pairing.add(&record, offset); len(x.Loads) > before {
			x.Loads[before].InlineOffset, x.End = live.Inline, offset+size
			return nil
		}
		offset += size
	}
	return ErrChanged
}

func (x *Index) scanSide() {
	if x.SideEnd == 0 {
		return
	}
	for index, n := range x.early {
		delete(x.early, index)
		x.note(index, n)
	}
	var late lateRun
	for last, size := int64(0), int64(0); ; {
		var record sidefile.Record
		data, err := x.frame(x.SideEnd)
		if err == nil {
			record, err = sidefile.Skim(data)
		}
		if err != nil {
			if x.SideErr = nil; !errors.Is(err, io.EOF) { // a torn tail describes nothing that is in the dump
				x.SideErr = fmt.Errorf("%s at offset %d: %w", SidePath(x.path), x.SideEnd, err)
			}
			if last != 0 {
				x.lastSide.set(&x.side, last, size)
			}
			return
		}
		if _, overwritten := record.(sidefile.Latest); !overwritten {
			last, size = x.SideEnd, int64(len(data))
		}
		x.addSide(record)
		if x.SideEnd += int64(len(data)); x.until != 0 && late.ends(x.isLate(record)) {
			return
		}
	}
}

func (x *Index) isLate(record sidefile.Record) bool {
	switch r := record.(type) {
	case sidefile.Unload:
		return r.Time > x.until
	case sidefile.Inline:
		l := x.find(r.Index)
		return l == nil || l.Time > x.until
	}
	return true
}

func (x *Index) addSide(record sidefile.Record) {
	switch r := record.(type) {
	case sidefile.Inline:
		x.note(r.Index, note{inline: x.SideEnd})
	case sidefile.Unload:
		x.note(r.Index, note{until: r.Time})
	case sidefile.Lost:
		x.Lost += r.Count
	case sidefile.Stream:
		x.Streams = max(x.Streams, r.ID+1)
	case sidefile.File:
		x.Files = append(x.Files, r.Name)
	case wire.Note:
		x.Notes = append(x.Notes, r)
	case sidefile.Omitted:
		x.Bias, x.Omitted = r.Bias, append(x.Omitted, r.Loads...)
	}
}

func (x *Index) note(index uint64, n note) {
	l := x.find(index)
	if l == nil {
		if x.early == nil {
			x.early = map[uint64]note{}
		}
		old := x.early[index]
		x.early[index] = note{max(old.inline, n.inline), max(old.until, n.until)}
		return
	}
	if l.InlineOffset = max(l.InlineOffset, n.inline); n.until != 0 {
		l.Until = n.until
	}
}
