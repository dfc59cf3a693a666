package spewer

import (
	"cmp"
	"errors"
	"slices"

	"github.com/perfspewd/perfspewd/internal/daemon/safefile"
	"github.com/perfspewd/perfspewd/internal/dumpfile/sidefile"
	"github.com/perfspewd/perfspewd/lock"
)

// A write is what a batch adds to one file.
type write struct {
	*file
	data []byte
	done int // how much of data is written already
}

// commit writes the batch to every file or to none, and empties it.
func (b *Batch) commit() {
	o := b.out
	if b.reading != nil {
		b.reading = nil
		b.reader.Reset(nil, nil)
	}
	lost := o.history.lost - o.recorded
	if lost > 0 {
		b.side = sidefile.Lost{Count: lost}.Append(b.side)
	}
	if len(b.side)+len(b.dump)+b.extra == 0 {
		return
	}

	err := o.writeAll(b.writes())
	if err == nil {
		o.history.functions += uint64(len(b.symbols))
		for i, s := range b.symbols {
			if i+1 == len(b.symbols) || streamOf(s.index) != streamOf(b.symbols[i+1].index) {
				o.history.noteIndex(s.index)
			}
		}
		o.recorded += lost
	} else {
		o.history.lost += uint64(len(b.symbols))
		for _, s := range b.symbols {
			s.dumpAt, s.sideAt = 0, 0
		}
	}
	if len(b.symbols) > 0 {
		o.writeErr, b.err = err, cmp.Or(b.err, err)
	}
	for _, ir := range o.irFiles {
		if err == nil {
			ir.written = ir.lines
		}
		if ir.handle != nil && !slices.Contains(o.history.files, ir.name) {
			o.history.files = append(o.history.files, ir.name)
		}
		ir.lines, ir.pending = ir.written, ir.pending[:0]
	}
	if o.perfMap != nil { // it may well be on a disk with room
		o.mapErr = cmp.Or(o.perfMap.Append(b.mapLines), o.mapErr)
		o.settleSoon()
		o.stampMap(false)
	}
	o.countMemory()
	o.spewer.progress()

	clear(b.symbols)
	b.dump, b.side, b.mapLines, b.symbols, b.extra = b.dump[:0], b.side[:0], b.mapLines[:0], b.symbols[:0], 0
}

// writes orders the batch for a crash at any point: the side file names each
// file before it is made, and the dump comes last, so all it refers to is there.
func (b *Batch) writes() []write {
	o := b.out
	var writes []write
	for _, ir := range o.irFiles {
		if len(ir.pending) > 0 {
			writes = append(writes, write{file: &ir.file, data: ir.pending})
		}
	}
	for _, w := range writes {
		if w.handle == nil {
			b.side = sidefile.File{Name: w.name}.Append(b.side)
		}
	}
	return slices.Concat([]write{{file: &o.side, data: b.side}}, writes, []write{{&o.dump, b.dump, b.ahead.finish()}})
}

func (o *Output) writeAll(writes []write) error {
	for _, w := range writes {
		if err := o.write(w); err != nil {
			return errors.Join(err, o.undo(writes))
		}
	}
	var total int64
	for _, w := range writes {
		w.size, total = w.size+int64(len(w.data)), total+int64(len(w.data))
	}
	o.account.charge(total)
	o.charged += total
	return nil
}

func (o *Output) write(w write) error {
	if w.handle == nil {
		err := lock.Do(func(g lock.Guard) (err error) {
			w.handle, err = o.dir.Replace(g, w.name)
			return err
		})
		if err != nil {
			return err
		}
	}
	return safefile.WriteAt(w.handle, w.data[w.done:], w.size+int64(w.done))
}

// undo leaves the files as they were before the writes.
func (o *Output) undo(writes []write) (err error) {
	for _, w := range slices.Backward(writes) {
		switch {
		case w.handle == nil:
		case w.size > 0:
			err = errors.Join(err, w.trim())
		default:
			w.handle.Close()
			w.handle = nil
			err = errors.Join(err, lock.Do(func(g lock.Guard) error { return o.dir.Remove(g, w.name) }))
		}
	}
	return err
}
