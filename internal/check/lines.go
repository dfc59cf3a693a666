package check

import (
	"path/filepath"
	"strings"

	"github.com/perfspewd/perfspewd/internal/dumpfile"
	"github.com/perfspewd/perfspewd/jitdump"
)

var (
	shifted   = fault{Error, "shifted-lines", "the line addresses are 0x40 too high, so perf shows each line 64 bytes late", "write the true addresses" + orOurs}
	bytecode  = fault{Error, "bytecode-lines", "the entries of %.80q are offsets into its bytecode, so perf shows wrong lines", "run node with --no-sparkplug" + orOurs}
	misplaced = fault{Error, "misplaced-lines", "perf gives a debug record to the next load, whatever its address, so %.80q gets no lines or another function's", "write each debug record right before its load" + orOurs}
	garbage   = fault{Error, "garbage-file", "the lines of %.80q have garbage for a file name", "upgrade the runtime" + orOurs}
	shorthand = fault{Error, "same-file", `the lines of %.80q use "\xff" for "same file", which perf 6.1 takes as a name`, "write each path in full" + orOurs}
	unclosed  = fault{Warning, "no-closing-entry", "the last entry of %.80q covers no bytes, so its last %d bytes have no line", "end each table with an entry at the end of the code" + orOurs}
	unsorted  = fault{Warning, "unsorted-lines", "the entries of %.80q are not in order of address; perf ends the table at the last one written", "sort them" + orOurs}
	outside   = fault{Warning, "lines-outside", "%.80q has an entry at %#x, outside its code", "keep entries within the code" + orOurs}
	colon     = fault{Warning, "colon-in-path", "perf cuts %.80q at its colon, and shows line 0", "use a path without one" + orOurs}
	relative  = fault{Warning, "relative-path", "perf looks for %.80q in the directory where it runs", "write absolute paths"}
)

// lines checks a load's own table, and whether perf gives it that one.
func (c *dumpCheck) lines(l *jitdump.Load, offset int64) error {
	given := c.debugAt
	c.debugAt = 0
	for len(c.paired) > 0 && c.paired[0].Offset < offset {
		c.paired = c.paired[1:]
	}
	if len(c.paired) == 0 || c.paired[0].Offset != offset {
		return nil
	}
	own := &c.paired[0]
	if given != own.DebugOffset {
		c.at(offset, misplaced, l.Name)
	}
	entries, mended, err := c.index.Entries(own)
	if len(entries) == 0 {
		return err
	}
	c.tables++
	if c.index.Bias != 0 {
		c.at(own.DebugOffset, shifted)
	}
	if c.index.BytecodeLines(l.Name) {
		c.at(own.DebugOffset, bytecode, l.Name)
	}
	c.addresses(l, entries, own.DebugOffset)
	c.files(l, entries, mended, own.DebugOffset)
	return nil
}

func (c *dumpCheck) addresses(l *jitdump.Load, entries []jitdump.DebugEntry, offset int64) {
	size := int64(len(l.Code))
	var highest int64
	var stray, backward bool
	for i, e := range entries {
		at := int64(e.Addr - c.index.Bias - l.Addr)
		if (at < 0 || at > size) && !stray {
			stray = true
			c.at(offset, outside, l.Name, e.Addr)
		}
		backward = backward || i > 0 && e.Addr < entries[i-1].Addr
		highest = max(highest, at)
	}
	if backward {
		c.at(offset, unsorted, l.Name)
	}
	if highest < size {
		c.at(offset, unclosed, l.Name, size-highest)
	}
}

func (c *dumpCheck) files(l *jitdump.Load, entries []jitdump.DebugEntry, mended bool, offset int64) {
	found := map[fault]bool{}
	once := func(f fault, detail string) {
		if !found[f] {
			found[f] = true
			c.at(offset, f, detail)
		}
	}
	for i, e := range entries {
		switch {
		case i > 0 && e.File == entries[i-1].File:
		case e.File == jitdump.SameFile:
			once(shorthand, l.Name)
		case dumpfile.Garbage(e.File) || mended && i == 0:
			once(garbage, l.Name)
		case strings.Contains(e.File, ":"):
			once(colon, e.File)
		case e.File != "" && !filepath.IsAbs(e.File):
			once(relative, e.File)
		}
	}
}
