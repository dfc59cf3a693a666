package spewer

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/perfspewd/perfspewd/internal/objfile/ehframe"
	"github.com/perfspewd/perfspewd/internal/text"
	"github.com/perfspewd/perfspewd/internal/wire"
	"github.com/perfspewd/perfspewd/jitdump"
)

const (
	// MaxName is where a name is cut, in bytes. perf report garbles one of 64 KiB.
	MaxName = 60_000
	// maxPath is the length of the longest source path.
	maxPath = 4096
	// maxLinesSize bounds a line table in the dump, which repeats the path in each entry.
	maxLinesSize = 2 * wire.MaxFrame
)

// prepare checks what a source says of a function, and turns it into what perf
// needs, in b.function. It takes over in's tables.
func (b *Batch) prepare(index uint64, in *wire.Function) error {
	if len(in.Code) != 0 && len(in.Code) != int(in.Size) {
		return fmt.Errorf("its size is %d, but %d bytes of code came with it", in.Size, len(in.Code))
	}
	if err := b.checkPlace(in.Addr, uint64(in.Size), &in.Time); err != nil {
		return err
	}
	f := &b.function
	f.Load = jitdump.Load{Timestamp: in.Time, Addr: in.Addr, Index: index, Name: cleanName(in.Name), Code: in.Code}
	if len(f.Code) == 0 {
		f.Code = make([]byte, in.Size) // a dump cannot name a range without bytes
	}
	if err := b.prepareUnwind(in); err != nil {
		return err
	}
	if err := b.prepareLines(in); err != nil {
		return err
	}
	f.Lines = in.Lines
	return nil
}

// checkPlace checks a function's range and time. A time of zero becomes now.
func (b *Batch) checkPlace(addr, size uint64, timestamp *uint64) error {
	switch {
	case size > wire.MaxFrame:
		return fmt.Errorf("it is over the limit of %d bytes; load it in parts", wire.MaxFrame)
	case addr+size < addr:
		return errors.New("it runs past the end of the address space")
	case *timestamp > b.now+uint64(time.Hour):
		return fmt.Errorf("its time, %d, is in the future; use CLOCK_MONOTONIC in nanoseconds, which is now %d", *timestamp, b.now)
	case *timestamp == 0:
		*timestamp = wire.Now()
	}
	return nil
}

func cleanName(name string) string {
	name = text.Line(name)
	if len(name) > MaxName {
		return strings.ToValidUTF8(name[:MaxName-len("…")], "") + "…"
	}
	if strings.TrimLeft(name, " ") == "" {
		return "*"
	}
	return name
}

func (b *Batch) prepareUnwind(in *wire.Function) error {
	b.function.Unwind = jitdump.Unwind{}
	section := in.EHFrame
	if len(section) == 0 && len(in.CFI) > 0 {
		cie, _ := ehframe.DefaultCIE(b.out.machine) // the hello was checked
		section, _ = ehframe.Build([]ehframe.FDE{{CIE: cie, Instructions: in.CFI}}, 0)
	}
	if len(section) == 0 {
		return nil
	}
	return b.function.SetEHFrame(section)
}

func (b *Batch) prepareLines(in *wire.Function) error {
	t := &in.Lines
	longest := 0
	for i, path := range t.Files {
		if len(path) > maxPath {
			return fmt.Errorf("the path of file %d has %d bytes, over the limit of %d", i, len(path), maxPath)
		}
		t.Files[i], longest = text.Line(path), max(longest, len(path))
	}
	if longest*len(t.Entries) > maxLinesSize {
		return fmt.Errorf("its %d lines would take over %d bytes in the dump; load it in parts", len(t.Entries), maxLinesSize)
	}
	for i := range t.Frames {
		t.Frames[i].Name = cleanName(t.Frames[i].Name)
	}
	if in.HasIR() {
		return b.prepareIR(in)
	}
	return closeLines(in)
}

func closeLines(in *wire.Function) error {
	if err := in.Lines.Validate(); err != nil {
		return err
	}
	in.Lines.Close(in.Size)
	return nil
}
