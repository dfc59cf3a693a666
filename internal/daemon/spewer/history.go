package spewer

import (
	"errors"
	"io"
	"maps"
	"slices"

	"github.com/perfspewd/perfspewd/internal/daemon/mapfile"
	"github.com/perfspewd/perfspewd/internal/daemon/safefile"
	"github.com/perfspewd/perfspewd/internal/dumpfile"
	"github.com/perfspewd/perfspewd/internal/dumpfile/sidefile"
	"github.com/perfspewd/perfspewd/perfmap"
)

// history is what a pair of files says, apart from its functions.
type history struct {
	functions, lost uint64
	streams         uint32            // how many ids are taken
	last            map[uint32]uint64 // by stream, the last code index in the dump
	files           []string          // without graphs
}

func (h *history) noteIndex(index uint64) {
	h.last[streamOf(index)], h.streams = index, max(h.streams, streamOf(index)+1)
}

// reporting reads a file, and tells of its progress.
type reporting struct {
	io.ReaderAt
	progress func()
}

func (r reporting) ReadAt(p []byte, offset int64) (int, error) {
	r.progress()
	return r.ReaderAt.ReadAt(p, offset)
}

// index lists a pair's loads. It takes one of the user's turns for that, as it takes
// memory. They are apart from those for batches, which must not wait for seconds.
func (o *Output) index(p *pair, open opener) (*dumpfile.Index, error) {
	defer o.account.scans.take()()
	progress := o.spewer.progress
	x, err := open(p.dump.handle.Name(), reporting{p.dump.handle, progress}, reporting{p.side.handle, progress})
	if err == nil && x.Side == nil {
		return nil, errors.Join(sidefile.ErrNotSideFile, x.SideErr)
	}
	return x, err
}

type opener func(path string, dump, side io.ReaderAt) (*dumpfile.Index, error)

// openRemembered starts far enough back for the unloaded code that the last daemon remembered.
func openRemembered(path string, dump, side io.ReaderAt) (*dumpfile.Index, error) {
	var latest uint64
	return dumpfile.New(path, dump, side, func(c *sidefile.Checkpoint) bool {
		latest = max(latest, c.Functions)
		return c.Functions+3*remembered <= latest
	})
}

// recover rebuilds the state from the files, and trims what a crash tore.
func (o *Output) recover(retired mapfile.Retired) error {
	if o.dump.handle == nil { // it is made right after the side file
		if err := o.createDump(); err != nil {
			return err
		}
	}
	x, err := o.index(&o.pair, openRemembered)
	if err != nil {
		return err
	}
	defer x.Close()
	if err := o.restore(x, retired); err != nil {
		return err
	}
	err = o.retireOwnLines(o.dir.Owner, retired, o.spewer.progress, func(line perfmap.Entry) bool {
		r, ok := o.symbols.Find(line.Start)
		return ok && line == readBack(r)
	})
	o.dump.size, o.side.size = x.LoadsEnd, x.SideEnd
	o.recorded, o.charged = o.history.lost, o.dump.size+o.side.size
	o.account.charge(o.charged)
	o.countMemory()
	return errors.Join(err, o.dump.trim(), o.side.trim())
}

func (o *Output) restore(x *dumpfile.Index, retired mapfile.Retired) error {
	h, start := &o.history, &x.Checkpoint
	h.functions, h.lost, h.streams = start.Functions+uint64(len(x.Loads)-len(start.Loads)), x.Lost, x.Streams
	h.files = slices.DeleteFunc(x.Files, func(name string) bool {
		_, _, shared := dumpfile.Split(name)
		return !shared
	})
	for _, index := range start.LastIndexes {
		h.noteIndex(index)
	}
	o.symbols.horizon = start.Horizon
	for i, l := range x.Loads {
		name, err := x.Name(l.Place)
		if err != nil {
			return err
		}
		s := new(symbolOf(&l))
		s.name, s.listed = cleanName(name), true
		for _, old := range o.symbols.place(s) {
			retired.Add(old.Value.entry())
			retired.Add(s.entry())
		}
		if l.Until != dumpfile.Forever {
			o.symbols.unload(s, l.Until)
		}
		if i >= len(start.Loads) {
			h.noteIndex(l.Index)
		}
	}
	o.resume = maps.Clone(h.last)
	for stream := range o.resume {
		if o.resume[stream]++; stream != inheritedStream { // the process's own code follows the copy
			o.inherited.Store(true)
		}
	}
	return nil
}

// retireOwnLines adds to retired the lines in the pid's perf map that were written for this pair.
// It passes over those that known accepts, and reads the dump only if others are left.
func (p *pair) retireOwnLines(owner safefile.Owner, retired mapfile.Retired, progress func(),
	known func(perfmap.Entry) bool,
) error {
	open := map[string]bool{}
	// A map that cannot be read has no lines to tell apart.
	stamp, _ := mapfile.Read(int(p.header.PID), owner, func(line perfmap.Entry, stamp mapfile.Stamp) {
		switch progress(); {
		case known(line) || retired.Covers(line):
		case stamp == p.ownMap():
			retired.Add(line)
		default:
			open[line.Name] = true
		}
	})
	if len(open) == 0 || p.dump.handle == nil || stamp == p.ownMap() {
		return nil
	}
	var r dumpfile.Reader
	r.Reset(reporting{p.dump.handle, progress}, nil)
	return r.Walk(func(name string, addr, size uint64) {
		if open[perfmap.ReadBack(name)] {
			retired.Add(perfmap.Entry{Start: addr, Size: size, Name: name})
		}
	})
}

func noLine(perfmap.Entry) bool { return false }
