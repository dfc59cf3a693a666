package client

import (
	"math/bits"
	"time"

	"golang.org/x/sys/unix"

	"github.com/perfspewd/perfspewd/internal/wire"
	"github.com/perfspewd/perfspewd/internal/wire/ring"
)

// maxStall is how long the JIT waits, in all, for a daemon that makes no progress.
const maxStall = time.Second

// patience is the time spent waiting while the daemon's progress stood still.
type patience struct {
	progress uint64 // the ring's, plus the progress frames
	waited   time.Duration
}

// begin takes the lock and returns room for a frame. With nil, it holds no lock.
func (c *session) begin(size int) (room []byte, err error) {
	c.publishing.Lock()
	if c.ring != nil {
		if room = c.ring.Reserve(size); room != nil && c.ring.Size() == ring.DefaultSize {
			return room, nil
		}
		if room, err = c.makeRoom(size); err == nil {
			return room, nil
		}
		c.ring.Drop()
	}
	c.publishing.Unlock()
	return nil, err
}

// commit publishes the frame in begin's room, and releases the lock.
func (c *session) commit(frame []byte) {
	wake := c.ring.Publish(len(frame))
	next := c.ring.Next()
	c.publishing.Unlock()
	ring.Prefetch(next, len(frame))
	if wake {
		c.wake()
	}
}

// makeRoom waits for room. A huge frame gets a larger ring, until that is empty again.
func (c *session) makeRoom(size int) ([]byte, error) {
	var err error
	if fit := max(ring.DefaultSize, 1<<bits.Len(uint(size-1))); fit > c.ring.Size() {
		if err = c.await(c.ring.Head()); err == nil {
			err = c.newRing(fit)
		}
	} else if fit < c.ring.Size() && c.ring.Tail() == c.ring.Head() {
		_ = c.newRing(fit) // on failure, the large one serves
	}
	if end, capacity := c.ring.Head()+uint64(size), uint64(c.ring.Size()); err == nil && end > capacity+c.ring.Tail() {
		start := time.Now()
		err = c.await(end - capacity)
		c.ring.NoteWait(time.Since(start))
	}
	if err != nil {
		return nil, c.fail(failureDropping, err)
	}
	return c.ring.Reserve(size), nil
}

// await waits for the tail to reach position. Only progress renews the patience.
// The pauses grow, or a crowd of waiting producers would take the daemon's CPU.
func (c *session) await(position uint64) error {
	for pause := 20 * time.Microsecond; ; pause = min(pause+pause/4, 20*time.Millisecond) {
		switch progress := c.ring.Progress() + c.progress.Load(); {
		case c.ring.Tail() >= position:
			return nil
		case progress != c.patience.progress:
			c.patience = patience{progress: progress}
		case c.patience.waited >= maxStall:
			return ErrStalled
		}
		start := time.Now()
		_ = unix.Nanosleep(new(unix.NsecToTimespec(int64(pause))), nil) // time.Sleep rounds up to a millisecond
		// It takes longer if we are stopped or short of CPU, which is not the daemon's fault.
		c.patience.waited += min(time.Since(start), pause)
	}
}

// newRing replaces the ring, which must be empty.
func (c *session) newRing(size int) error {
	w, err := ring.NewWriter(size)
	if err != nil {
		return c.fail(failureLocal, err)
	}
	c.linking.Lock()
	defer c.linking.Unlock()
	if c.ring != nil {
		c.ring.Close()
	}
	c.ring, c.patience = w, patience{}
	c.offer(ringFrame, w.File())
	return nil
}

// prefault takes the ring's page faults, so that the JIT's calls do not.
func (c *session) prefault() {
	for offset := 0; offset < ring.DefaultSize && !c.closed(); offset += ring.PrefaultStep {
		c.linking.Lock()
		if c.ring != nil {
			c.ring.Prefault(offset)
		}
		c.linking.Unlock()
	}
}

// Flush returns once all that was published is in the files.
func (c *Client) Flush() error {
	found := c.hurry()
	c.publishing.Lock()
	defer c.publishing.Unlock()
	if found {
		c.patience.waited = 0
	}
	if c.ring == nil {
		return ErrNotConnected
	}
	room, err := c.makeRoom(wire.HeaderSize)
	if err != nil {
		return err
	}
	c.ring.Publish(len(wire.Frame{Type: wire.TypeFlush}.Append(room)))
	c.wake()
	if err = c.await(c.ring.Head()); err == nil && c.ring.Failing() {
		return ErrNotWritten
	}
	return err
}
