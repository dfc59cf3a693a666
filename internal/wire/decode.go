package wire

import (
	"errors"
	"fmt"
	"slices"

	"github.com/perfspewd/perfspewd/debuginfo"
	"github.com/perfspewd/perfspewd/internal/cursor"
)

// Parse decodes a load frame into f, reusing f's memory. Byte slices in f point
// into the frame. It checks the encoding, not what the fields say.
func (f *Function) Parse(frame Frame) error {
	c := cursor.New(frame.Body)
	f.Lines.Reset()
	*f = Function{Time: c.U64(), Addr: c.U64(), Size: c.U32(), Lines: f.Lines, Replay: frame.Flags&FlagReplay != 0}
	if c.Err() != nil {
		return frameError("load", c.Err())
	}
	return frameError("load", f.parseSections(c.Rest()))
}

// ParseTable decodes what AppendTable wrote.
func ParseTable(sections []byte) (debuginfo.Table, error) {
	var f Function
	err := f.parseSections(sections)
	return f.Lines, err
}

func (f *Function) parseSections(data []byte) error {
	for len(data) > 0 {
		section, size, err := Split(data)
		if err != nil || size > len(data) {
			return fmt.Errorf("a section's size, which counts its %d-byte header, does not fit the %d bytes left", HeaderSize, len(data))
		}
		if err := f.parseSection(section.Type, section.Body); err != nil {
			return fmt.Errorf("section of type %d: %w", section.Type, err)
		}
		data = data[size:]
	}
	return nil
}

func (f *Function) parseSection(t Type, body []byte) error {
	c := cursor.New(body)
	switch t {
	case sectionName:
		f.Name = string(body)
	case sectionCode:
		f.Code = body
	case sectionFile:
		f.addFile(body)
	case sectionLines:
		return f.addLines(body)
	case sectionEntries:
		return addEntries(&f.Lines.Entries, body)
	case sectionOthers:
		return addEntries(&f.Lines.Others, body)
	case sectionMoreIR:
		f.MoreIR = append(f.MoreIR, IR{Extension: string(c.Bytes(uint64(c.U32()))), Text: c.Rest()})
	case sectionFrame:
		f.Lines.Frames = append(f.Lines.Frames,
			debuginfo.Frame{Parent: c.U32(), File: c.U32(), Line: c.U32(), Column: c.U32(), Name: string(c.Rest())})
	case sectionExtension:
		f.IRExtension = string(body)
	case sectionIR:
		f.IR = body
	case sectionPass:
		f.Passes = append(f.Passes, Pass{Name: string(c.Bytes(uint64(c.U32()))), Graph: c.Rest()})
	case sectionEHFrame:
		f.EHFrame = body
	case sectionCFI:
		f.CFI = body
	}
	return c.Err()
}

// addFile keeps the string from the function before, which is usually the same.
func (f *Function) addFile(path []byte) {
	n := len(f.Lines.Files)
	f.Lines.Files = slices.Grow(f.Lines.Files, 1)[:n+1]
	if f.Lines.Files[n] != string(path) {
		f.Lines.Files[n] = string(path)
	}
}

func (f *Function) addLines(body []byte) error {
	switch {
	case len(body)%lineSize != 0:
		return fmt.Errorf("%d bytes are no multiple of a line's %d", len(body), lineSize)
	case len(f.Lines.Files) == 0:
		return errors.New("lines need a file section before them")
	}
	entries := grow(&f.Lines.Entries, len(body)/lineSize)
	for i := range entries {
		line := (*[lineSize]byte)(body[i*lineSize:])
		e := &entries[i]
		e.Offset, e.Line, e.Column, e.File, e.Frame = le.Uint32(line[:]), le.Uint32(line[4:]), le.Uint32(line[8:]), 0, 0
	}
	return nil
}

func addEntries(entries *[]debuginfo.Entry, body []byte) error {
	if len(body)%entrySize != 0 {
		return fmt.Errorf("%d bytes are no multiple of an entry's %d", len(body), entrySize)
	}
	copy(bytesOf(grow(entries, len(body)/entrySize)), body)
	return nil
}

func grow(entries *[]debuginfo.Entry, n int) []debuginfo.Entry {
	old := len(*entries)
	*entries = slices.Grow(*entries, n)[:old+n]
	return (*entries)[old:]
}

// ParseMove decodes a move's body. Code points into it.
func ParseMove(body []byte) (Move, error) {
	c := cursor.New(body)
	m := Move{Time: c.U64(), From: c.U64(), To: c.U64()}
	var sections Function
	err := errors.Join(c.Err(), sections.parseSections(c.Rest()))
	m.Code = sections.Code
	return m, frameError("move", err)
}

// ParseUnload decodes an unload's body.
func ParseUnload(body []byte) (Unload, error) {
	c := cursor.New(body)
	u := Unload{Time: c.U64(), Addr: c.U64()}
	return u, frameError("unload", c.Err())
}
