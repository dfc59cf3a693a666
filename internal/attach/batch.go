package attach

import (
	"errors"
	"io"
	"math"
	"time"
	"unsafe"

	"github.com/perfspewd/perfspewd/debuginfo"
	"github.com/perfspewd/perfspewd/internal/attach/object"
	"github.com/perfspewd/perfspewd/internal/attach/probe"
	"github.com/perfspewd/perfspewd/internal/wire"
)

const (
	never = math.MaxInt64

	// JITs go on patching code after they announce it, and may exit at any time.
	// So it is read at growing intervals, and written when it is settleTime old.
	firstRead  = uint64(tick)
	settleTime = uint64(100 * time.Millisecond)
	// linkTime is the wait for code that visibly has not been linked yet.
	linkTime = uint64(5 * time.Second)

	// maxBlind is how much of an object's code may be named without its bytes.
	maxBlind = 1 << 20
)

// A batchState is how far a batch is on its way to the dump.
type batchState int

const (
	watched    batchState = iota + 1 // Its code is read from time to time.
	reading                          // Its code was just read, and counts if it is not removed by the next sync.
	unverified                       // It may be gone, and waits for a list to tell.
	frozen                           // What is at its addresses may be other code, so that is not read.
	withdrawn                        // It was removed before it was written.
	written
	finished
)

// A batchEvent is something that happens to a batch.
type batchEvent int

const (
	codeRead      batchEvent = iota
	readConfirmed            // A sync has passed.
	questioned               // Its removal may have been missed, and a list is on its way.
	doubted                  // It is not to be read again, unless a list has it.
	relisted                 // A list shows that it is still there.
	removed
	sent
	batchEvents
)

// transitions has each change of state. An event that is not here changes nothing.
var transitions = [...][batchEvents]batchState{
	watched:    {codeRead: reading, questioned: unverified, doubted: frozen, removed: withdrawn, sent: written},
	reading:    {readConfirmed: watched, questioned: unverified, doubted: frozen, removed: withdrawn},
	unverified: {relisted: watched, doubted: frozen, removed: withdrawn, sent: written},
	frozen:     {relisted: watched, removed: withdrawn, sent: written},
	withdrawn:  {sent: finished},
	written:    {removed: finished},
	finished:   {},
}

// A batch is the functions of one announcement, from then until their removal.
type batch struct {
	state batchState
	// identity tells an announcement that comes twice from a new one in its place.
	identity uint64
	// loaded stamps the functions; born is where their age counts from.
	loaded, born, removedAt uint64
	// listed marks a batch that comes from a list, and recovered one of those
	// that stands for a dropped event.
	listed, recovered bool

	functions []object.Function
	size      int
	// snapshot is what the probe copied. code has been read later, and
	// unconfirmed not yet been shown to be from before the removal.
	snapshot          probe.Span
	code, unconfirmed [][]byte
	readErr           error
	due               uint64

	// addrs is what a removal has to unload.
	addrs []uint64
}

// on reports whether an event changed the batch's state.
func (b *batch) on(e batchEvent) bool {
	next := transitions[b.state][e]
	if next == 0 {
		return false
	}
	if b.state == unverified { // its wait is over
		b.due = 0
	}
	b.state = next
	return true
}

func (b *batch) fill(functions []object.Function) {
	b.functions, b.code, b.due = functions, make([][]byte, len(functions)), b.born+firstRead
	for _, f := range functions {
		b.size += 2*int(f.Size) + len(f.Name) + len(f.Lines.Entries)*int(unsafe.Sizeof(debuginfo.Entry{}))
	}
}

func (b *batch) read(memory io.ReaderAt) {
	if !b.on(codeRead) {
		return
	}
	b.unconfirmed = make([][]byte, len(b.functions))
	for i, f := range b.functions {
		var err error
		if b.unconfirmed[i], err = object.Read(memory, f.Addr, f.Size); err != nil {
			b.readErr = err
		}
		if errors.Is(err, object.ErrGone) {
			b.on(doubted)
			return
		}
	}
}

// settle follows a sync, and reports whether the batch is ready to be written.
func (b *batch) settle(now uint64, hurry bool) bool {
	fresh := b.unconfirmed
	switch b.unconfirmed = nil; {
	case b.on(readConfirmed):
		for i, code := range fresh {
			if code != nil {
				b.code[i] = code
			}
		}
	case b.state == unverified:
		b.due = b.born + linkTime
		return hurry || b.due <= now
	case b.state == frozen && (hurry || b.due <= now):
	default:
		return b.state == withdrawn
	}
	age := now - min(b.born, now)
	if age < settleTime {
		b.due = b.born + min(4*age, settleTime)
		return hurry
	}
	b.due = now + min(age, linkTime/8)
	return hurry || age > linkTime || b.state == frozen || b.linked()
}

func (b *batch) linked() bool {
	for i := range b.functions {
		if b.code[i] != nil && !b.functions[i].Linked(b.code[i]) {
			return false
		}
	}
	return true
}

// bestCode returns the latest copy of a function's code, or nil if there is none.
func (b *batch) bestCode(i int) []byte {
	f, copied := &b.functions[i], uint64(len(b.snapshot.Data))
	if b.code[i] != nil {
		return b.code[i]
	}
	if offset := f.Addr - b.snapshot.Addr; offset < copied && f.Size <= copied-offset {
		return b.snapshot.Data[offset:][:f.Size]
	}
	return f.Bytes
}

// take gives up the functions, and says how many bytes of their code could not be read.
func (b *batch) take() (loads []*wire.Function, blind uint64) {
	for i := range b.functions {
		f, code := &b.functions[i], b.bestCode(i)
		if code == nil {
			if blind += f.Size; blind > maxBlind {
				continue
			}
		}
		b.addrs = append(b.addrs, f.Addr)
		loads = append(loads, &wire.Function{
			Time: b.loaded, Addr: f.Addr, Size: uint32(f.Size), Name: f.Name, Code: code,
			Lines: f.Lines, EHFrame: f.EHFrame, Replay: b.listed,
		})
	}
	b.functions, b.code, b.snapshot = nil, nil, probe.Span{}
	b.on(sent)
	return loads, blind
}

// unloads returns nothing until the batch is both written and removed.
func (b *batch) unloads() (unloads []wire.Unload) {
	if b.state == finished {
		for _, addr := range b.addrs {
			unloads = append(unloads, wire.Unload{Time: b.removedAt, Addr: addr})
		}
	}
	return unloads
}
