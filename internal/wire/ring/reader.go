package ring

import (
	"fmt"
	"math"
	"math/bits"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/perfspewd/perfspewd/internal/wire"
	"github.com/perfspewd/perfspewd/internal/wire/shm"
)

// A Reader is the daemon's end of a ring. It trusts nothing in the ring: it
// keeps its own position, and hands out copies. It is not safe for concurrent use.
type Reader struct {
	header      *header
	mem, data   []byte
	tail        uint64
	droppedSeen uint64
	waitedSeen  uint64
}

// NewReader maps a producer's ring, and goes on where the last reader stopped.
func NewReader(f *os.File) (*Reader, error) {
	mem, err := shm.Map(f, HeaderSize+MaxSize)
	if err != nil {
		return nil, err
	}
	if size := len(mem) - HeaderSize; size < HeaderSize || bits.OnesCount(uint(size)) != 1 {
		_ = unix.Munmap(mem)
		return nil, fmt.Errorf("a ring of %d bytes is not a %d-byte header and a power of two, at least as large", len(mem), HeaderSize)
	}
	h := headerOf(mem)
	return &Reader{header: h, mem: mem, data: mem[HeaderSize:], tail: h.tail.Load(), droppedSeen: h.droppedSeen.Load()}, nil
}

// Label returns what SetLabel stored, possibly in an earlier daemon.
func (r *Reader) Label() (token uint64, stream uint32) {
	return r.header.token.Load(), uint32(r.header.stream.Load())
}

// SetLabel notes which files and which stream of them the ring feeds.
func (r *Reader) SetLabel(token uint64, stream uint32) {
	r.header.stream.Store(uint64(stream))
	r.header.token.Store(token)
}

// Tail returns the position of the first frame that is not released.
func (r *Reader) Tail() uint64 { return r.tail }

// Pending returns how many published bytes are not released.
func (r *Reader) Pending() (int, error) {
	head := r.header.head.Load()
	if head-r.tail > uint64(len(r.data)) {
		return 0, fmt.Errorf("the ring is corrupt: its head is %d and its tail %d, in %d bytes", head, r.tail, len(r.data))
	}
	return int(head - r.tail), nil
}

// Copy fills buf's memory with up to batch of the pending bytes, or more if the
// first frame needs it. The copy starts with a whole frame and may end in part of one.
func (r *Reader) Copy(buf []byte, pending, batch int) ([]byte, error) {
	buf = r.appendUpTo(buf[:0], min(pending, batch))
	_, size, err := wire.Split(buf)
	if err == nil && size > pending {
		err = fmt.Errorf("a frame of %d bytes runs past the %d that are published", size, pending)
	}
	if err != nil {
		return buf, fmt.Errorf("the ring is corrupt: %w", err)
	}
	return r.appendUpTo(buf, max(size, len(buf))), nil
}

func (r *Reader) appendUpTo(buf []byte, n int) []byte {
	buf = slices.Grow(buf, n-len(buf))
	for len(buf) < n {
		from := r.data[(r.tail+uint64(len(buf)))&uint64(len(r.data)-1):]
		buf = append(buf, from[:min(len(from), n-len(buf))]...)
	}
	return buf
}

// Release frees n bytes. They must be in the files: the next daemon starts after them.
func (r *Reader) Release(n int) {
	r.tail += uint64(n)
	r.header.tail.Store(r.tail)
}

// NoteProgress tells a waiting producer that the daemon is at work. It may run beside any method but Close.
func (r *Reader) NoteProgress() { r.header.progress.Add(1) }

// SetFailing tells a producer that flushes whether its functions are being lost.
func (r *Reader) SetFailing(failing bool) {
	if r.header.failing.Store(0); failing {
		r.header.failing.Store(1)
	}
}

// Dropped returns how many frames the producer gave up since the last call.
func (r *Reader) Dropped() uint64 {
	dropped := r.header.dropped.Load()
	if dropped <= r.droppedSeen {
		return 0
	}
	n := dropped - r.droppedSeen
	r.droppedSeen = dropped
	r.header.droppedSeen.Store(dropped)
	return n
}

// Waited returns how long the producer has waited for room since the last call.
func (r *Reader) Waited() time.Duration {
	before := r.waitedSeen
	r.waitedSeen = max(before, min(r.header.waited.Load(), math.MaxInt64))
	return time.Duration(r.waitedSeen - before)
}

// Poll tells the producer to ring only when the ring is half full, and reports
// whether the reader may sleep until its next look.
func (r *Reader) Poll() bool { return r.wakeAfter(uint64(len(r.data) / 2)) }

// Arm tells the producer to ring for its next frame, and reports whether the
// reader may sleep until then.
func (r *Reader) Arm() bool { return r.wakeAfter(0) }

func (r *Reader) wakeAfter(n uint64) bool {
	r.header.wakeAt.Store(r.tail + n)
	// Sleeping on a small rest makes batches larger; a large one means a burst.
	return r.header.head.Load()-r.tail <= n/32
}

// Close unmaps the ring.
func (r *Reader) Close() { _ = unix.Munmap(r.mem) }
