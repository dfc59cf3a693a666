package trace

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/perfspewd/perfspewd/internal/trace/abi"
)

// Thread names a thread; TID is as its own process sees it.
type Thread struct{ PID, TID int }

// End is how a call ended.
type End uint8

// The ways in which a call ends.
const (
	Returned End = iota
	TailCall
	// Unfinished is a call whose end was not seen: it was unwound, its event
	// was dropped, or the trace or the thread ended first.
	Unfinished
)

// Call is one call of a traced function.
type Call struct {
	Thread
	Function string
	Depth    int
	// Entered is false if the entry was not seen; Args and Start are then unset.
	Entered bool
	Args    abi.Value
	Start   uint64 // CLOCK_MONOTONIC
	// Opened says that the Output has been told of the call already.
	Opened bool

	End      End
	Duration time.Duration // if Timed
	Result   abi.Value     // without bytes if there is none, or it was not seen

	probe uint32
	stack uint64 // the same at entry and exit, and lower in a callee
}

// Timed reports whether both ends of the call were seen.
func (c *Call) Timed() bool { return c.Entered && c.End != Unfinished }

// Output receives calls, one goroutine at a time. It must not keep them.
type Output interface {
	// Open announces a call that has made a call or is taking long.
	Open(c *Call)
	// Close reports a call that has ended.
	Close(c *Call)
	// Dropped reports a gap in a thread's events.
	Dropped(t Thread, depth int, events uint64)
	// Flush writes out what is buffered.
	Flush() error
}

// An event is u32 probe, u16 size, u16 kind, u64 time, u64 stack, and a snapshot.
const (
	eventHeaderSize = 24
	maxDepth        = 1 << 22
)

// The kinds of events.
const (
	eventEnter = iota
	eventLeave
	eventTail
)

// thread rebuilds the calls of one thread from its events. It goes by stack
// addresses, which stay right across longjmp, exceptions and dropped events.
type thread struct {
	Thread
	output   Output
	calls    []Call // outermost first
	lastSeen time.Time
}

func (t *thread) add(b batch, functions []*function) error {
	if b.lost > 0 {
		t.open()
		t.output.Dropped(t.Thread, len(t.calls), b.lost)
		t.unwind(b.lostTop)
	}
	le := binary.LittleEndian
	for rest := b.events; len(rest) > 0; {
		if len(rest) < eventHeaderSize {
			return errors.New("an event is cut short")
		}
		id, size, kind := le.Uint32(rest), int(le.Uint16(rest[4:])), le.Uint16(rest[6:])
		if size < eventHeaderSize || size > len(rest) || kind > eventTail {
			return fmt.Errorf("an event claims kind %d and %d bytes", kind, size)
		}
		now, stack, snapshot := le.Uint64(rest[8:]), le.Uint64(rest[16:]), rest[eventHeaderSize:size]
		rest = rest[size:]
		if int(id) >= len(functions) || functions[id] == nil {
			continue // It was under way when an earlier trace ended.
		}
		var err error
		if kind == eventEnter {
			err = t.enter(functions[id], id, now, stack, snapshot)
		} else {
			err = t.leave(functions[id], id, now, stack, snapshot, kind == eventTail)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", functions[id].name, err)
		}
	}
	return nil
}

func (t *thread) enter(f *function, id uint32, now, stack uint64, snapshot []byte) error {
	t.unwind(stack)
	if len(t.calls) == maxDepth {
		return fmt.Errorf("calls are nested more than %d deep", maxDepth)
	}
	c := t.push(f, id, stack)
	c.Start = now
	err := f.plan.Args.Decode(&c.Args, snapshot)
	c.Entered = err == nil
	return err
}

func (t *thread) leave(f *function, id uint32, now, stack uint64, snapshot []byte, tail bool) error {
	t.unwind(stack - 1)
	c := t.top()
	if c == nil || c.stack != stack || c.probe != id {
		t.unwind(stack)
		c = t.push(f, id, stack)
	}
	// The snapshot is empty if the address of a return buffer is not known.
	if len(snapshot) > 0 {
		if err := f.plan.Result.Decode(&c.Result, snapshot); err != nil {
			return err
		}
	}
	c.Duration, c.End = time.Duration(now-c.Start), Returned
	if tail {
		c.End = TailCall
	}
	t.pop()
	return nil
}

func (t *thread) top() *Call {
	if len(t.calls) == 0 {
		return nil
	}
	return &t.calls[len(t.calls)-1]
}

func (t *thread) push(f *function, id uint32, stack uint64) *Call {
	t.open()
	depth := len(t.calls)
	if depth == cap(t.calls) {
		t.calls = append(t.calls, Call{})
	}
	// An earlier call at this depth has left buffers to reuse.
	t.calls = t.calls[:depth+1]
	c := &t.calls[depth]
	c.Thread, c.Function, c.Depth, c.probe, c.stack = t.Thread, f.name, depth, id, stack
	c.Entered, c.Opened, c.End = false, false, Unfinished
	c.Args.Bytes, c.Result.Bytes = c.Args.Bytes[:0], c.Result.Bytes[:0]
	return c
}

func (t *thread) pop() {
	t.output.Close(t.top())
	t.calls = t.calls[:len(t.calls)-1]
}

// open announces the innermost call.
func (t *thread) open() {
	if c := t.top(); c != nil && !c.Opened {
		c.Opened = true
		t.output.Open(c)
	}
}

// unwind ends the calls at or below a stack address.
func (t *thread) unwind(stack uint64) {
	for len(t.calls) > 0 && t.top().stack <= stack {
		t.pop()
	}
}

func (t *thread) end() { t.unwind(math.MaxUint64) }
