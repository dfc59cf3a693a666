package unwind

import (
	"io"

	"github.com/perfspewd/perfspewd/internal/wire"
)

// A Process is a running process, as a Walker may see it.
type Process struct {
	PID int
	// Memory is the process's. Reads fail once it has exited.
	Memory io.ReaderAt
	// Symbol returns the address of a symbol of the runtime's own binary.
	Symbol func(name string) (uint64, bool)
	// Announce adds a function to the process's dump. Its Time should be that of
	// the first sample that needs it. The function is changed.
	Announce func(*wire.Function)
	// NameAt returns what the process's dump calls the code at an address and a time, or "".
	NameAt func(addr, time uint64) string
	// NameThread replaces the kernel's name of a thread, which has at most 15 bytes.
	NameThread func(tid uint32, name string)
}

// A Step is how a Walker dealt with a frame.
type Step int

// The steps.
const (
	// Foreign means that the frame is not the runtime's, and nothing was changed.
	Foreign Step = iota
	// Stepped means that the frame is in the chain, and the stack at its caller.
	Stepped
	// Stopped means that the frame is in the chain, and its caller is not known.
	Stopped
)

// A Walker knows the frames of one runtime in one process. It is asked about
// each frame in generated code, from one goroutine, in order of time.
type Walker interface {
	// Step appends the addresses that stand for the frame, usually just s.PC.
	// All addresses of a chain but the first are looked up as the byte before,
	// as suits return addresses.
	Step(s *Stack, chain []uint64) ([]uint64, Step)
}
