package client

import (
	"time"

	"github.com/perfspewd/perfspewd/internal/wire"
)

// Compiled says, after the load of the function at addr, how long it took to compile.
func (c *Client) Compiled(addr uintptr, took time.Duration) error {
	return c.note(wire.Note{Kind: wire.NoteCompiled, Addr: uint64(addr), Number: uint64(max(took, 0))})
}

// UnloadBecause is Unload with a reason, such as "deoptimized".
func (c *Client) UnloadBecause(addr uintptr, reason string) error {
	if err := c.note(wire.Note{Kind: wire.NoteReason, Addr: uint64(addr), Text: reason}); err != nil {
		return err
	}
	return c.Unload(addr)
}

// Event tells of something that made no code, such as an abort or a deoptimization.
// addr is in the function that it concerns, or zero.
func (c *Client) Event(addr uintptr, text string) error {
	return c.note(wire.Note{Kind: wire.NoteEvent, Addr: uint64(addr), Text: text})
}

// Patch says that live code has these bytes at addr from now on. It stays the same compilation.
func (c *Client) Patch(addr uintptr, code []byte) error {
	return c.note(wire.Note{Kind: wire.NotePatch, Addr: uint64(addr), Text: view(code)})
}

func (c *Client) note(n wire.Note) error {
	if c.Mode() == Off {
		return nil
	}
	if n.Time = wire.Now(); n.EncodedSize() > wire.MaxFrame {
		return ErrTooLarge
	}
	room, err := c.begin(n.EncodedSize())
	if room != nil {
		c.commit(n.Append(room))
	}
	return err
}
