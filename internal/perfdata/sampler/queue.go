package sampler

import (
	"cmp"
	"io"
	"sync"
)

const (
	// maxWithStacks is how many bytes may wait before samples lose their stack copies.
	maxWithStacks = 24 << 20
	// maxQueued is where the draining waits too. The kernel then counts what it loses.
	maxQueued = 64 << 20
)

// A queue is bytes between the goroutine that drains the rings and the reader.
// Each has a buffer of its own, and they swap when the reader's is used up.
type queue struct {
	mu      sync.Mutex
	changed sync.Cond
	waiting []byte
	err     error // Once it is set, nothing is added.

	reading []byte // The reader's, like unread.
	unread  []byte
}

func newQueue() *queue {
	q := &queue{}
	q.changed.L = &q.mu
	return q
}

// add lets fill append to what is waiting.
func (q *queue) add(fill func(waiting []byte) []byte) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for len(q.waiting) > maxQueued && q.err == nil {
		q.changed.Wait()
	}
	if q.err == nil {
		q.waiting = fill(q.waiting)
		q.changed.Broadcast()
	}
}

// end has the reader get err, or else io.EOF, after the last byte.
func (q *queue) end(err error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.err = cmp.Or(q.err, err, io.EOF)
	q.changed.Broadcast()
}

func (q *queue) Read(p []byte) (int, error) {
	if len(q.unread) == 0 {
		if err := q.swap(); err != nil {
			return 0, err
		}
	}
	n := copy(p, q.unread)
	q.unread = q.unread[n:]
	return n, nil
}

func (q *queue) swap() error {
	q.mu.Lock()
	defer q.mu.Unlock()
	for len(q.waiting) == 0 {
		if q.err != nil {
			return q.err
		}
		q.changed.Wait()
	}
	q.reading, q.waiting = q.waiting, q.reading[:0]
	q.unread = q.reading
	q.changed.Broadcast()
	return nil
}
