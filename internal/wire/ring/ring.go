// Package ring carries frames from one producer to the daemon through shared
// memory. docs/protocol.md gives the layout.
//
// Positions count all bytes ever written. The protocol is right under weak
// memory ordering for these reasons, which hold for include/perfspew.h too,
// and which the spin model in model/ checks:
//
//   - The writer stores head after the frame's bytes, and the reader loads it
//     before them, so the reader sees whole frames only.
//   - The reader stores tail after its copy, and the writer loads it before
//     reusing the space, so no frame is overwritten early.
//   - The writer stores head and then loads wakeAt; the reader stores wakeAt
//     and then loads head. All four are sequentially consistent, so at least one
//     side sees the other's store: the reader never sleeps on a frame.
//   - The writer rings once for each value of wakeAt. A ring makes the reader
//     pass that position, so the value does not come back.
package ring

import (
	"sync/atomic"
	"unsafe"

	"github.com/perfspewd/perfspewd/internal/wire"
)

const (
	// HeaderSize is where the data starts. It is a whole page of any size.
	HeaderSize = 64 << 10
	// DefaultSize holds a burst of a few thousand functions.
	DefaultSize = 4 << 20
	// MaxSize holds any frame.
	MaxSize = wire.MaxFrame
)

// header keeps what each side writes on cache lines of its own.
type header struct {
	head, dropped atomic.Uint64 // the writer's
	waited        atomic.Uint64
	_             [104]byte
	tail, failing atomic.Uint64
	progress      atomic.Uint64
	_             [104]byte
	wakeAt        atomic.Uint64
	_             [120]byte
	// What one daemon leaves for the next.
	token, stream, droppedSeen atomic.Uint64
}

func headerOf(mem []byte) *header { return (*header)(unsafe.Pointer(&mem[0])) }
