package client

import (
	"math"
	"unsafe"

	"github.com/perfspewd/perfspewd/debuginfo"
	"github.com/perfspewd/perfspewd/internal/wire"
)

// Line gives the source position (Line, Column) of the code from Offset on.
// All three are uint32.
type Line = wire.Line

// IRFile is the file of an entry whose line counts in the function's IR, from 1.
const IRFile = wire.IRFile

// A Function is all that can be said of a piece of code.
type Function struct {
	Name string
	// Addr is where the code runs. Zero means where Code is.
	Addr uintptr
	// Code is its bytes. If they cannot be read, leave it nil and set Addr and Size.
	Code []byte
	Size int
	// Time is CLOCK_MONOTONIC in nanoseconds from before it first ran. Zero means now.
	Time uint64
	// Lines need not be sorted or closed. Paths should be absolute. Where its entries
	// give the IR, its Others can give the source, for `perfspewd annotate`.
	Lines debuginfo.Table
	// IR is text, one instruction a line. IRExtension ends its file's name, and defaults to "ir".
	IR          []byte
	IRExtension string
	// Code without a frame pointer needs one of these for DWARF call graphs.
	// EHFrame is one CIE and one FDE, whose addresses are ignored. CFI is DW_CFA
	// instructions from the function's entry, with code factor 1 and data factor -8.
	EHFrame, CFI []byte
}

// Load names the code where it lies. Empty code is skipped.
func (c *Client) Load(name string, code []byte) error {
	return c.LoadLines(name, code, "", nil)
}

// LoadLines names code and gives its lines, in any order. The file's path should be absolute.
func (c *Client) LoadLines(name string, code []byte, file string, lines []Line) error {
	if c.mode.Load() == 0 {
		return nil
	}
	return c.loadLines(name, code, file, lines)
}

func (c *Client) loadLines(name string, code []byte, file string, lines []Line) error {
	var f wire.Function // a literal would be built aside and copied
	f.Name, f.Addr, f.Code = name, addressOf(code), code
	if len(lines) > 0 && c.Mode() >= Src {
		f.Lines.Files, f.Plain = []string{file}, lines
	}
	return c.load(&f, len(code))
}

// LoadFunction publishes f.
func (c *Client) LoadFunction(f *Function) error {
	if c.Mode() == Off {
		return nil
	}
	w := wire.Function{Name: f.Name, Addr: uint64(f.Addr), Code: f.Code, Time: f.Time, Lines: f.Lines,
		IR: f.IR, IRExtension: f.IRExtension, EHFrame: f.EHFrame, CFI: f.CFI}
	if f.Addr == 0 {
		w.Addr = addressOf(f.Code)
	}
	if len(f.Code) == 0 {
		return c.load(&w, f.Size)
	}
	return c.load(&w, len(f.Code))
}

func (c *Client) load(f *wire.Function, codeSize int) error {
	if codeSize <= 0 {
		return nil
	}
	if f.Time == 0 {
		f.Time = wire.Now()
	}
	f.Size, f.Replay = uint32(codeSize), c.replays
	size := f.EncodedSize()
	if max(size, codeSize) > wire.MaxFrame {
		return c.refuse(f.Name)
	}
	room, err := c.begin(size)
	if room != nil {
		c.commit(f.Append(room))
	}
	return err
}

// refuse sends only the name of a function that is too large, for the daemon to log and count.
func (c *Client) refuse(name string) error {
	f := wire.Function{Name: name[:min(len(name), 80)], Size: math.MaxUint32}
	err := c.fail(failureBadFrame, ErrTooLarge)
	if room, _ := c.begin(f.EncodedSize()); room != nil {
		c.commit(f.Append(room))
	}
	return err
}

// Move says that the function at from is now at to; it keeps its lines. code is
// its new bytes, or nil if they did not change.
func (c *Client) Move(from, to uintptr, code []byte) error {
	if c.Mode() == Off {
		return nil
	}
	move := wire.Move{Time: wire.Now(), From: uint64(from), To: uint64(to), Code: code}
	if move.EncodedSize() > wire.MaxFrame {
		return ErrTooLarge
	}
	room, err := c.begin(move.EncodedSize())
	if room != nil {
		c.commit(move.Append(room))
	}
	return err
}

// Unload says that the function that starts at addr is gone.
func (c *Client) Unload(addr uintptr) error {
	if c.Mode() == Off {
		return nil
	}
	unload := wire.Unload{Time: wire.Now(), Addr: uint64(addr)}
	room, err := c.begin(unload.EncodedSize())
	if room != nil {
		c.commit(unload.Append(room))
	}
	return err
}

func addressOf(code []byte) uint64 { return uint64(uintptr(unsafe.Pointer(unsafe.SliceData(code)))) }
