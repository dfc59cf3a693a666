package v8

import (
	"slices"

	"github.com/perfspewd/perfspewd/debuginfo"
	"github.com/perfspewd/perfspewd/internal/dumpfile"
)

// A table is the repaired table of one compilation.
type table struct {
	debuginfo.Table
	own     *function
	prefix  string // Of own's symbol, which says the tier.
	columns bool   // Whether this V8's symbols have them.
	frames  map[*function]uint32
}

func (t *table) fill(d *dump, f *dumpfile.Function) {
	entries := f.Lines.Entries[:len(f.Lines.Entries)-1]
	owners := d.owners(t.own, &f.Lines)
	calls := d.callers(t.own, owners)
	for i, e := range entries {
		fn, at := owners[i], place{}
		if fn == nil {
			fn = t.own
		} else {
			at = fn.lineOf(place{int(e.Line), int(e.Column)})
		}
		t.Entries = append(t.Entries, debuginfo.Entry{
			Offset: e.Offset, File: t.file(fn.shown.Script), Line: uint32(at.line), Column: uint32(at.column),
			Frame: t.frame(fn, calls),
		})
	}
}

func (t *table) frame(fn *function, calls map[*function]call) uint32 {
	if fn == t.own || t.frames[fn] != 0 {
		return t.frames[fn]
	}
	c := calls[fn]
	at := c.caller.lineOf(c.at)
	frame := debuginfo.Frame{
		Name: t.spell(fn), Parent: t.frame(c.caller, calls),
		File: t.file(c.caller.shown.Script), Line: uint32(at.line), Column: uint32(at.column),
	}
	t.Frames = append(t.Frames, frame)
	t.frames[fn] = uint32(len(t.Frames))
	return t.frames[fn]
}

func (t *table) file(name string) uint32 {
	i := slices.Index(t.Files, name)
	if i < 0 {
		i, t.Files = len(t.Files), append(t.Files, name)
	}
	return uint32(i)
}

// spell names a function as V8 would if it had compiled it alone, in this tier.
func (t *table) spell(fn *function) string {
	symbol := fn.shown
	if symbol.prefix = t.prefix; !t.columns {
		symbol.Column = 0
	}
	return symbol.String()
}
