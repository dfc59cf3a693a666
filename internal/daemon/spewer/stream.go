package spewer

import (
	"errors"

	"github.com/perfspewd/perfspewd/internal/dumpfile/sidefile"
)

// A Stream numbers the functions from one socket, ring or other source. A code
// index is the stream's id and the frame's position in it, so indexes are unique
// across connections, and the dump itself says how far a ring was written.
type Stream struct {
	ID     uint32
	resume uint64
}

const (
	positionBits = 40
	// inheritedStream is kept for the code that a forked child gets from its parent.
	inheritedStream = 0
)

func streamOf(index uint64) uint32 { return uint32(index >> positionBits) }

// Index returns the code index for the frame at a position. No frame is under 8 bytes.
func (s Stream) Index(position uint64) uint64 {
	return uint64(s.ID)<<positionBits | position/8&(1<<positionBits-1)
}

// Has reports whether an earlier daemon wrote the frame with this index, but
// died before it could say so in the ring.
func (s Stream) Has(index uint64) bool { return index < s.resume }

// NewStream starts a stream.
func (o *Output) NewStream() Stream {
	o.mu.Lock()
	defer o.mu.Unlock()
	id := max(o.history.streams, inheritedStream+1)
	o.history.streams = id + 1
	o.attached[id] = true
	_ = o.note(sidefile.Stream{ID: id}) // on a full disk, its first function reserves the id
	return Stream{ID: id}
}

// ResumeStream goes on with a stream that an earlier connection or daemon started.
func (o *Output) ResumeStream(id uint32) (Stream, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.attached[id] {
		return Stream{}, errors.New("the ring is still in use on another connection")
	}
	o.attached[id] = true
	o.history.streams = max(o.history.streams, id+1)
	return Stream{ID: id, resume: o.resume[id]}, nil
}

// EndStream notes that nothing feeds a stream any more.
func (o *Output) EndStream(s Stream) {
	o.mu.Lock()
	defer o.mu.Unlock()
	delete(o.attached, s.ID)
}
