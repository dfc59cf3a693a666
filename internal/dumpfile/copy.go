package dumpfile

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/perfspewd/perfspewd/internal/dumpfile/sidefile"
	"github.com/perfspewd/perfspewd/jitdump"
)

// A Summary is a load without its code and lines.
type Summary = sidefile.Summary

func (x *Index) summary(l *Load) (Summary, error) {
	name, err := x.Name(l.Place)
	if err != nil {
		err = fmt.Errorf("%s: %w", x.path, err)
	}
	return Summary{Name: name, Time: l.Time, Until: l.Until, Addr: l.Addr, Size: l.Size, PID: l.PID, Moved: l.moved}, err
}

// History lists the loads, the omitted ones too, oldest first.
func (x *Index) History() ([]Summary, error) {
	all := slices.Grow(slices.Clone(x.Omitted), len(x.Loads))
	for i := range x.Loads {
		s, err := x.summary(&x.Loads[i])
		if err != nil {
			return nil, err
		}
		all = append(all, s)
	}
	slices.SortStableFunc(all, func(a, b Summary) int { return cmp.Compare(a.Time, b.Time) })
	return all, nil
}

// Copy writes a dump with only the loads that keep accepts, given their positions
// in Loads, and a side file that also sums up the others. Function gives the
// same from the copy as from the original, and stock perf reads it.
func (x *Index) Copy(dump, side io.Writer, keep func(i int) bool) error {
	kept := map[int64]bool{} // by record, as a move needs the load that it moves
	for i := range x.Loads {
		if keep(i) {
			kept[x.Loads[i].Offset] = true
		}
	}
	c := copier{Index: x, dumpOut: bufio.NewWriterSize(dump, 32<<10), sideOut: bufio.NewWriter(side),
		written: map[int64]*Load{}}
	c.writeHeaders()
	omitted := append(make([]Summary, 0, len(x.Omitted)+len(x.Loads)-len(kept)), x.Omitted...)
	for i := 0; i < len(x.Loads) && c.err == nil; i++ {
		if l := &x.Loads[i]; kept[l.Offset] {
			c.writeLoad(l)
		} else {
			var s Summary
			s, c.err = x.summary(l)
			// V8's 2,000 builtins come with its binary, and are no history of any one process.
			if !x.fromV8 || !strings.HasPrefix(s.Name, "Builtin:") && !strings.HasPrefix(s.Name, "BytecodeHandler:") {
				omitted = append(omitted, s)
			}
		}
	}
	for _, n := range x.Notes {
		c.writeSide(n)
	}
	c.writeSide(sidefile.Omitted{Bias: x.Bias, Loads: omitted})
	return errors.Join(c.err, c.dumpOut.Flush(), c.sideOut.Flush())
}

// A copier keeps its first error in reading. Its writers keep theirs.
type copier struct {
	*Index
	dumpOut, sideOut *bufio.Writer
	written          map[int64]*Load // by record, the latest
	unwind           int64           // the last unwind record that was copied
	err              error
}

func (c *copier) writeSide(r sidefile.Record) {
	_, _ = c.sideOut.Write(r.Append(c.sideOut.AvailableBuffer()))
}

func (c *copier) writeHeaders() {
	h := c.Header
	h.Version, h.Flags = 1, h.Flags&jitdump.FlagArchTimestamp // perf refuses any other
	header := h.Append(nil)
	if c.fromV8 {
		le.PutUint32(header[16:], 0xdeadbeef)
	}
	_, _ = c.dumpOut.Write(header)
	c.writeSide(cmp.Or(c.Side, &sidefile.Header{PID: h.PID, Created: h.Timestamp}))
	if c.Lost > 0 {
		c.writeSide(sidefile.Lost{Count: c.Lost})
	}
}

// writeLoad writes the records in perf's order, wherever they were.
func (c *copier) writeLoad(l *Load) {
	from := c.written[l.Offset]
	if c.written[l.Offset] = l; from != nil {
		move := jitdump.Move{Timestamp: l.Time, PID: l.PID, TID: l.PID, VMA: l.Addr,
			OldAddr: from.Addr, NewAddr: l.Addr, Size: uint64(l.Size), Index: l.Index}
		_, _ = c.dumpOut.Write(move.Append(nil))
		return
	}
	c.copyRecord(l.DebugOffset)
	if l.UnwindOffset != 0 && l.UnwindOffset != c.unwind {
		c.copyRecord(l.UnwindOffset)
		c.unwind = l.UnwindOffset
	}
	c.copyRecord(l.Offset)
	if l.InlineOffset != 0 {
		data, err := c.frame(l.InlineOffset)
		_, _ = c.sideOut.Write(data)
		c.fail(err)
	}
	if l.Until != Forever && c.Side != nil {
		c.writeSide(sidefile.Unload{Index: l.Index, Time: l.Until})
	}
}

func (c *copier) copyRecord(offset int64) {
	if offset != 0 {
		data, err := c.record(offset)
		_, _ = c.dumpOut.Write(data)
		c.fail(err)
	}
}

func (c *copier) fail(err error) {
	if c.err == nil && err != nil {
		c.err = fmt.Errorf("%s: %w", c.path, err)
	}
}
