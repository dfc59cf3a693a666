package check

import (
	"bufio"
	"errors"
	"fmt"
	"hash/maphash"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/perfspewd/perfspewd/internal/dumpfile"
	"github.com/perfspewd/perfspewd/jitdump"
	"github.com/perfspewd/perfspewd/perfmap"
)

const orOurs = ", or use `perfspewd inject`"

var (
	noHeader    = fault{Error, "no-header", "%v; perf inject then fails for the whole recording, without a message", "write the whole header before the dump is mapped"}
	badVersion  = fault{Error, "version", "the header says version %d, and stock perf refuses any above 1", "write version 1" + orOurs}
	badFlags    = fault{Error, "flags", "the header has the unknown flags %#x, and stock perf refuses it", "clear them" + orOurs}
	longHeader  = fault{Error, "header-size", "the header has %d bytes, and perf 6.1 reads no record after one of more than 40", "write a 40-byte header" + orOurs}
	falseCycles = fault{Error, "cycle-flag", "the header claims CPU timestamps, but the records hold nanoseconds; perf converts them, and names nothing", "clear JITDUMP_FLAGS_ARCH_TIMESTAMP" + orOurs}
	cycles      = fault{Warning, "cycle-flag", "the header claims CPU timestamps; if the records hold nanoseconds, perf converts them all the same, and names nothing", "set JITDUMP_FLAGS_ARCH_TIMESTAMP only with the cycle counter; to be sure, check the recording"}
	badName     = fault{Warning, "file-name", "perf finds a dump only under the name jit-PID.dump", "give it that name when the JIT maps it"}

	torn       = fault{Error, "torn", "%v, so the functions from there on have no names", "have the JIT write whole records and flush them, and stop it gently"}
	zeroTail   = fault{Warning, "zero-tail", "the dump ends in zeros; perf would miss anything appended after them", "truncate it to its last record before appending"}
	malformed  = fault{Error, "malformed", "%v", "fix the writer; the function has no name or no lines"}
	afterClose = fault{Error, "after-close", "perf stops at this close record, and more records follow", "write no close record" + orOurs}
	unknown    = fault{Warning, "unknown-record", "perf skips this record of type %d with a warning", "keep private data in a file of its own"}
	lost       = fault{Error, "lost", "%d functions were lost before they reached the daemon", "see the daemon's log, and record again"}

	emptyLoad   = fault{Error, "empty-load", "%.80q has no code; perf inject 6.1 can hang on it, or erase its neighbour", "skip empty functions" + orOurs}
	reusedIndex = fault{Error, "reused-index", "%.80q repeats code index %d, so an earlier function shows under its name", "keep indexes unique in a process" + orOurs}
	zeroID      = fault{Error, "zero-id", "%.80q has pid %d and tid %d, and perf loses a function with either at zero", "write the process's and the thread's ids" + orOurs}
	otherPID    = fault{Warning, "other-pid", "%.80q has pid %d, and the header %d; newer perf gives it to the process that mapped the dump", "give each process a dump of its own"}
	wallClock   = fault{Error, "wall-clock", "%.80q is stamped with the time of day, which names nothing", "use CLOCK_MONOTONIC" + orOurs}
	noStamp     = fault{Warning, "no-timestamp", "%.80q has no timestamp, so the mapping of its memory can erase it", "use CLOCK_MONOTONIC" + orOurs}
	renamed     = fault{Error, "same-code", "%.80q has the address and bytes of an earlier function; a perf built with libcrypto shows the old name", "record with -B -N" + orOurs}
	padded      = fault{Warning, "padded-code", "%.80q has padding after its code; perf takes the code from the record's end, so annotate is shifted", "pad after the name, or not at all"}
	newline     = fault{Warning, "newline", "%.80q holds a line break, which breaks perf's output", "replace it" + orOurs}
	longName    = fault{Warning, "long-name", "a name has %d bytes, and perf report cuts those of 65,536 or more", "shorten it"}
	moved       = fault{Warning, "move", "perf keeps the name at the old address too, and cannot unwind through moved code", "write a new load" + orOurs}

	headerFirst = fault{Warning, "unwind-order", ".eh_frame_hdr comes first, as the specification says, and perf wants it last; DWARF stacks stop here", "put .eh_frame first" + orOurs}
	unmapped    = fault{Warning, "unwind-unmapped", "mapped_size is %d for %d bytes of unwind data, so DWARF stacks stop here", "make it cover all the data" + orOurs}
	covers      = fault{Error, "unwind-overlap", "perf puts the unwind data of %.80q after its code, where it takes the name from the function at %#x", "leave room after each function" + orOurs}
	covered     = fault{Warning, "unwind-covered", "%.80q lies where perf put an earlier function's unwind data, so DWARF stacks stop in that function", "leave room after each function" + orOurs}
)

// dumpCheck follows the records as perf does.
type dumpCheck struct {
	*Report
	file   *os.File
	index  *dumpfile.Index
	reader *jitdump.Reader

	loads, tables int
	closedAt      int64
	debugAt       int64  // the table that perf gives to the next load
	mappedSize    uint64 // and its unwind data
	lastTime      uint64
	paired        []dumpfile.Load // those of the index that are still to come
	indexes       map[[2]uint64]bool
	contents      map[uint64]content
	claims        perfmap.Ranges[bool] // true for code, false for unwind data
}

type content struct{ name, code uint64 }

var seed = maphash.MakeSeed()

func checkDump(r *Report, progress func(done float64)) error {
	index, err := dumpfile.Open(r.Path)
	if errors.Is(err, jitdump.ErrTorn) || errors.Is(err, jitdump.ErrNotDump) {
		r.at(0, noHeader, err)
		return nil
	} else if err != nil {
		return err
	}
	defer index.Close()
	c := &dumpCheck{Report: r, index: index, paired: index.Loads, indexes: map[[2]uint64]bool{}, contents: map[uint64]content{}}
	if c.file, err = os.Open(r.Path); err != nil {
		return err
	}
	defer c.file.Close()
	if c.reader, err = jitdump.NewReader(c.file); err != nil {
		return err
	}

	// The dump may be growing, so go only as far as the index did.
	for records := 1; c.reader.End() < index.End; records++ {
		if progress != nil && records%4096 == 0 {
			progress(float64(c.reader.End()) / float64(index.End))
		}
		record, err := c.reader.Next()
		if errors.Is(err, jitdump.ErrMalformed) {
			c.at(c.reader.Offset(), malformed, err)
			continue
		}
		if err == nil {
			err = c.record(record, c.reader.Offset())
		}
		if err != nil {
			return err
		}
	}
	c.header()
	c.tail()
	r.Summary = fmt.Sprintf("%d functions, %d with lines", c.loads, c.tables)
	return nil
}

func (c *dumpCheck) header() {
	h := c.index.Header
	if h.Version > 1 {
		c.at(4, badVersion, h.Version)
	}
	if h.Size != jitdump.HeaderSize {
		c.at(8, longHeader, h.Size)
	}
	if flags := h.Flags &^ jitdump.FlagArchTimestamp; flags != 0 {
		c.at(32, badFlags, flags)
	}
	if h.Flags&jitdump.FlagArchTimestamp != 0 {
		if c.stampedInNanoseconds() {
			c.at(32, falseCycles)
		} else {
			c.at(32, cycles)
		}
	}
	if _, ok := dumpfile.PID(c.Path); !ok {
		c.add(badName)
	}
	if c.index.Lost > 0 {
		c.add(lost, c.index.Lost)
	}
}

// stampedInNanoseconds reports whether the last stamp is what this machine's
// monotonic clock showed when the dump was last written.
func (c *dumpCheck) stampedInNanoseconds() bool {
	var now unix.Timespec
	info, err := c.file.Stat()
	if err != nil || unix.ClockGettime(unix.CLOCK_MONOTONIC, &now) != nil {
		return false
	}
	written := time.Duration(now.Nano()) - time.Since(info.ModTime())
	return (written - time.Duration(c.lastTime)).Abs() < written/20
}

func (c *dumpCheck) tail() {
	if c.index.Torn == nil {
		return
	}
	rest := bufio.NewReader(io.NewSectionReader(c.file, c.index.End, 1<<62))
	b, err := rest.ReadByte()
	for err == nil && b == 0 {
		b, err = rest.ReadByte()
	}
	if err == nil {
		c.at(c.index.End, torn, c.index.Torn)
	} else {
		c.at(c.index.End, zeroTail)
	}
}

func (c *dumpCheck) record(record jitdump.Record, offset int64) error {
	if c.closedAt != 0 && record.Type() != jitdump.TypeClose {
		c.at(c.closedAt, afterClose)
		c.closedAt = 0
	}
	switch r := record.(type) {
	case *jitdump.Load:
		c.identity(r, offset)
		c.placement(r, offset)
		c.padding(r, offset)
		return c.lines(r, offset)
	case *jitdump.DebugInfo:
		if c.debugAt = offset; len(r.Entries) == 0 {
			c.debugAt = 0
		}
	case *jitdump.Unwind:
		c.mappedSize = r.MappedSize
		if size := uint64(len(r.Data)); dumpfile.HeaderFirst(r) {
			c.at(offset, headerFirst)
		} else if size > r.HeaderSize && r.MappedSize < size {
			c.at(offset, unmapped, r.MappedSize, size)
		}
	case *jitdump.Move:
		c.at(offset, moved)
	case *jitdump.Close:
		c.closedAt = offset
	case *jitdump.Unknown:
		c.at(offset, unknown, r.ID)
	}
	return nil
}

func (c *dumpCheck) identity(l *jitdump.Load, offset int64) {
	const thirtyYears = 1e18
	c.loads++
	c.lastTime = max(c.lastTime, l.Timestamp)
	if key := [2]uint64{uint64(l.PID), l.Index}; c.indexes[key] {
		c.at(offset, reusedIndex, l.Name, l.Index)
	} else {
		c.indexes[key] = true
	}
	if l.PID == 0 || l.TID == 0 {
		c.at(offset, zeroID, l.Name, l.PID, l.TID)
	} else if l.PID != c.index.Header.PID {
		c.at(offset, otherPID, l.Name, l.PID, c.index.Header.PID)
	}
	if l.Timestamp <= 1 {
		c.at(offset, noStamp, l.Name)
	} else if l.Timestamp > thirtyYears && c.index.Header.Flags&jitdump.FlagArchTimestamp == 0 {
		c.at(offset, wallClock, l.Name)
	}
	if strings.Contains(l.Name, "\n") {
		c.at(offset, newline, l.Name)
	}
	if len(l.Name) >= 1<<16 {
		c.at(offset, longName, len(l.Name))
	}
}

func (c *dumpCheck) placement(l *jitdump.Load, offset int64) {
	f := jitdump.Function{Load: *l, Unwind: jitdump.Unwind{MappedSize: c.mappedSize}}
	c.mappedSize = 0
	if len(l.Code) == 0 {
		c.at(offset, emptyLoad, l.Name)
		return
	}
	now := content{maphash.String(seed, l.Name), maphash.Bytes(seed, l.Code)}
	if before, ok := c.contents[l.Addr]; ok && before.code == now.code && before.name != now.name {
		c.at(offset, renamed, l.Name)
	}
	c.contents[l.Addr] = now

	// What the code itself overlaps has been freed, with its unwind data.
	end, claimed := l.Addr+uint64(len(l.Code)), l.Addr+f.Claim()
	if before, ok := c.claims.Find(l.Addr); ok && !before.Value {
		c.at(offset, covered, l.Name)
	}
	for other := range c.claims.Overlapping(end, claimed) {
		if other.Value && other.Start >= end {
			c.at(offset, covers, l.Name, other.Start)
			break
		}
	}
	c.claims.Set(perfmap.Range[bool]{Start: l.Addr, End: end, Value: true})
	c.claims.Set(perfmap.Range[bool]{Start: end, End: claimed})
}

// padding looks for the start of the code among the bytes that perf skips.
func (c *dumpCheck) padding(l *jitdump.Load, offset int64) {
	const nameOffset = 56
	start := offset + nameOffset + int64(len(l.Name)) + 1
	skipped := make([]byte, min(c.reader.End()-int64(len(l.Code))-start, 64))
	if _, err := c.file.ReadAt(skipped, start); err == nil && slices.ContainsFunc(skipped, func(b byte) bool { return b != 0 }) {
		c.at(offset, padded, l.Name)
	}
}
