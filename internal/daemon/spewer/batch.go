package spewer

import (
	"cmp"
	"errors"
	"fmt"
	"sync"

	"github.com/perfspewd/perfspewd/internal/dumpfile"
	"github.com/perfspewd/perfspewd/internal/dumpfile/sidefile"
	"github.com/perfspewd/perfspewd/internal/wire"
	"github.com/perfspewd/perfspewd/jitdump"
	"github.com/perfspewd/perfspewd/perfmap"
)

// batchSize is the size at which a batch is written without waiting for its end.
const batchSize = 2 << 20

// recordsSize is about what a function takes beyond its name, code and IR.
const recordsSize = 1 << 10

// A Batch encodes one process's records outside the global lock, and writes
// them together. Times in its arguments are on the host's clock.
type Batch struct {
	// Input is memory that the caller may use until the batch ends.
	Input []byte
	// Decoded is a function that the caller may use likewise.
	Decoded wire.Function

	out  *Output
	now  uint64
	err  error // why a part of the batch was lost
	full bool

	dump, side []byte
	mapLines   []byte
	extra      int // bytes of IR
	symbols    []*symbol
	function   jitdump.Function
	ahead      writeAhead
	reader     dumpfile.Reader
	reading    *pair // what reader is set to, until the next commit
}

var batches = sync.Pool{New: func() any { return new(Batch) }}

// Do runs fill, and returns once what it added is in the files. With an error,
// some of that is not, and has been counted as lost.
func (o *Output) Do(fill func(*Batch)) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	defer o.account.batches.take()()
	defer o.spewer.batches.take()()
	b := batches.Get().(*Batch)
	b.out, b.now = o, wire.Now()
	fill(b)
	b.commit()
	o.sweep()
	err := b.err
	b.out, b.err, b.full = nil, nil, false
	if max(cap(b.Input), cap(b.dump), cap(b.side), len(b.function.Code)) <= 2*batchSize { // a huge function must not pin its memory
		batches.Put(b)
	}
	return err
}

// Full reports whether the batch should end, so that others get their turn.
func (b *Batch) Full() bool { return b.full }

// Lose counts functions that never arrived.
func (b *Batch) Lose(n uint64) { b.out.history.lost += n }

// Load adds a function under a code index from a Stream. It changes f. An
// error says what is wrong with f, which is then counted as lost.
func (b *Batch) Load(index uint64, f *wire.Function) error {
	if f.Size == 0 { // it can hang perf inject
		return nil
	}
	detail := uint32(1 + f.EncodedSize() - len(f.Code))
	if f.Replay {
		s := b.out.symbols.startingAt(f.Addr)
		if s != nil && s.unloaded == 0 && s.dumpAt != 0 && s.size == f.Size && s.name == cleanName(f.Name) {
			if s.detail == 0 || detail <= s.detail {
				return nil
			}
			f.Time = s.time // Of two loads at one time the later wins, for the samples so far too.
		}
	}
	if !b.hasRoom(min(int64(f.Size), wire.MaxFrame) + int64(detail) + recordsSize) {
		return nil
	}
	if err := b.prepare(index, f); err != nil {
		b.Lose(1)
		return fmt.Errorf("skipped the function %.80q: %w", f.Name, err)
	}
	b.add(&b.function, detail)
	return nil
}

// hasRoom checks the user's limits before any work is done. Past one, the function is lost as on a full disk.
func (b *Batch) hasRoom(size int64) bool {
	o := b.out
	err := o.account.checkRoom(int64(len(b.dump)+len(b.side)+b.extra) + size)
	if limit := o.account.limits.Memory; o.account.memory.Load()+o.symbols.memory-o.counted >= limit {
		err = fmt.Errorf("the functions of this user's running producers have reached the limit of %d bytes of memory", limit)
	}
	if err != nil {
		if len(b.symbols) > 0 {
			b.commit() // what fits is kept, and must not clear the error later
		}
		b.Lose(1)
		o.writeErr, b.err = err, err
	}
	return err == nil
}

// add encodes a function that is ready for perf.
func (b *Batch) add(f *jitdump.Function, detail uint32) {
	o := b.out
	// A thread's id means nothing to perf, and one from a namespace could be another process's.
	f.PID, f.TID, f.VMA = o.header.PID, o.header.PID, f.Addr
	f.Timestamp = o.symbols.safeTime(f.Addr, f.Timestamp)
	s := &symbol{name: f.Name, addr: f.Addr, time: f.Timestamp, index: f.Index, size: uint32(len(f.Code)), detail: detail}
	if end := f.Addr + uint64(s.size); f.Unwind.MappedSize != 0 && o.symbols.anyLive(end, f.Addr+f.Claim(), f.Timestamp) {
		f.Unwind.MappedSize = 0 // the neighbour's name matters more than this function's stacks
	}
	start := len(b.dump)
	b.dump = f.Append(b.dump)
	s.dumpAt, s.length, s.overhang = o.dump.size+int64(start), uint32(len(b.dump)-start), uint32(f.Claim())-s.size
	if len(f.Lines.Frames)+len(f.Lines.Others) > 0 && wire.TableSize(&f.Lines) < wire.MaxFrame/2 {
		s.sideAt = o.side.size + int64(len(b.side))
		b.side = sidefile.Inline{Index: f.Index, Lines: f.Lines}.Append(b.side)
	}
	b.symbols = append(b.symbols, s)

	b.list(s, o.symbols.place(s))
	if len(b.dump)+len(b.side)+b.extra >= batchSize {
		b.commit()
		b.full = true
	} else if len(b.side)+b.extra == 0 { // the dump refers to nothing unwritten
		b.ahead.offer(&o.dump, b.dump)
	}
}

// list brings a function's line to the map: with the batch, or later if it overlaps others.
func (b *Batch) list(s *symbol, overlapped []perfmap.Range[*symbol]) {
	m := b.out.perfMap
	switch {
	case m == nil:
	case len(overlapped) == 0:
		b.mapLines, s.listed = s.entry().Append(b.mapLines), !m.Waits()
	default:
		m.Change(min(s.addr, overlapped[0].Start), max(s.addr+uint64(s.size), overlapped[len(overlapped)-1].End))
		for _, old := range overlapped {
			if old.Value.listed {
				m.Retire(old.Value.entry())
			}
		}
	}
}

// Move adds the function again at its new address, under a new code index: perf
// loses the unwind data of code that a move record describes.
func (b *Batch) Move(index uint64, m wire.Move) error {
	if err := b.move(index, m); err != nil {
		b.Lose(1)
		return fmt.Errorf("skipped a move from %#x: %w", m.From, err)
	}
	return nil
}

func (b *Batch) move(index uint64, m wire.Move) error {
	s := b.out.symbols.startingAt(m.From)
	// After a crash, the unload of this very move may be in the side file already.
	if s == nil || (s.unloaded != 0 && s.unloaded < m.Time) {
		return errors.New("no function starts there")
	}
	if len(m.Code) != 0 && len(m.Code) != int(s.size) {
		return fmt.Errorf("%s has %d bytes, but %d came with the move", s.name, s.size, len(m.Code))
	}
	if err := b.checkPlace(m.To, uint64(s.size), &m.Time); err != nil {
		return err
	}
	if !b.hasRoom(int64(s.length)) {
		return nil
	}
	f, err := b.readBack(&b.out.pair, s)
	if err != nil {
		return err
	}
	if len(m.Code) != 0 {
		f.Code = m.Code
	}
	b.unload(s, m.Time)
	b.addAgain(f, index, m.To, m.Time)
	return nil
}

// addAgain adds a function that was read back from a dump.
func (b *Batch) addAgain(f *jitdump.Function, index, addr, time uint64) {
	f.Index, f.Addr, f.Timestamp = index, addr, time
	if size := uint64(len(f.Unwind.Data)); size > f.Unwind.HeaderSize {
		f.Unwind.MappedSize = size
	}
	b.add(f, 0)
}

// Note adds to the history of the process's code.
func (b *Batch) Note(n wire.Note) {
	if n.Time = cmp.Or(n.Time, wire.Now()); n.Kind != wire.NotePatch && n.Text != "" {
		n.Text = cleanName(n.Text)
	}
	if b.out.account.checkRoom(int64(len(b.dump)+len(b.side)+b.extra+n.EncodedSize())) == nil {
		b.side = n.Append(b.side)
	}
}

// Unload ends the life of a function, if it is known.
func (b *Batch) Unload(u wire.Unload) {
	u.Time = cmp.Or(u.Time, wire.Now())
	if s := b.out.symbols.startingAt(u.Addr); s != nil && s.time <= u.Time {
		b.unload(s, u.Time)
	}
}

func (b *Batch) unload(s *symbol, time uint64) {
	if s.unloaded == 0 {
		b.out.symbols.unload(s, time)
		b.side = sidefile.Unload{Index: s.index, Time: time}.Append(b.side)
	}
}
