// Package dumpfile finds the functions in any JIT's dump and its side file, and
// reads single ones on demand. An Index lists them, a Reader gives them as they
// are stored, and Index.Function undoes the mistakes of real writers above that.
package dumpfile

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"slices"

	"github.com/perfspewd/perfspewd/internal/dumpfile/sidefile"
	"github.com/perfspewd/perfspewd/jitdump"
	"github.com/perfspewd/perfspewd/perfmap"
)

// Forever is the Until of a load that was never unloaded.
const Forever = math.MaxUint64

// A Load is a function's place in memory, in time and in the dump.
type Load struct {
	// Until is when it was unloaded or moved away.
	Time, Until uint64
	Addr        uint64
	Size, PID   uint32
	// Index is its code index.
	Index uint64
	Place

	moved      bool
	hasRules   bool
	ownsUnwind bool // no other load lies between its unwind record and it
}

// HasUnwindRules reports whether Function may give rules for the load. If not, its code keeps a frame pointer.
func (l *Load) HasUnwindRules() bool { return l.hasRules }

// An Index lists the loads of one dump. It is not safe for concurrent use.
type Index struct {
	Header jitdump.Header
	// Loads are in file order. A move is another load; empty ones are left out.
	Loads []Load
	// Omitted are the loads of the original that a copy has no code for.
	Omitted []Summary
	// Bias is what was added to the addresses of the line tables: 0 or 0x40.
	Bias uint64
	// Torn says why the dump ends early. End is where its last whole record ends, and LoadsEnd its last load.
	Torn          error
	End, LoadsEnd int64
	// Malformed counts the records that were skipped, and FirstMalformed describes one.
	Malformed      int
	FirstMalformed error

	SideFacts
	Reader

	path     string
	files    []*lazyFile
	fromV8   bool
	pairing  pairing
	lastDump mark
	byIndex  map[uint64]int // covers the first indexed loads, and is filled only when needed
	indexed  int
	until    uint64 // if set, reading stops soon after this time
}

// Open reads through a dump and its side file.
func Open(path string) (*Index, error) { return OpenSince(path, 0) }

// OpenSince is Open, but leaves out code that was gone by a time. In the
// daemon's dumps, it reads little of what came before.
func OpenSince(path string, time uint64) (*Index, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	x := &Index{path: path, files: []*lazyFile{{path: path}, {path: SidePath(path)}}}
	x.Reset(x.files[0], x.files[1])
	defer x.Close()
	// Room that is never touched costs nothing, and growing costs page faults.
	x.Loads = make([]Load, 0, min(info.Size()/512, 1<<16))
	var from func(*sidefile.Checkpoint) bool
	if time != 0 {
		from = since(time)
	}
	if err := x.begin(from); err != nil {
		return nil, err
	}
	x.dropEnded(time)
	return x, nil
}

// New indexes open files, which stay the caller's; side may be nil. It starts
// at the latest checkpoint that from accepts, and with a nil from at the top.
func New(path string, dump, side io.ReaderAt, from func(*sidefile.Checkpoint) bool) (*Index, error) {
	x := &Index{path: path}
	x.Reset(dump, side)
	if err := x.begin(from); err != nil {
		return nil, err
	}
	return x, nil
}

// NewAt is New for the code that lived at one time. It reads little of what came before or after.
func NewAt(path string, dump, side io.ReaderAt, time uint64) (*Index, error) {
	x := &Index{path: path, until: time}
	x.Reset(dump, side)
	if err := x.begin(since(time)); err != nil {
		return nil, err
	}
	return x, nil
}

// A lateRun counts the records in a row that are from after Index.until. Threads and
// connections put records out of order, but not by thousands.
type lateRun int

func (r *lateRun) ends(late bool) bool {
	if *r++; !late {
		*r = 0
	}
	return *r > 1<<13
}

// Close closes the files, which the next read opens again. A recording can have
// more dumps than a process may keep open.
func (x *Index) Close() {
	x.release()
	for _, f := range x.files {
		f.close()
	}
}

func (r *Reader) header() (jitdump.Header, error) {
	in, err := jitdump.NewReader(bufio.NewReaderSize(io.NewSectionReader(r.dump.file, 0, math.MaxInt64), 64))
	if err != nil {
		return jitdump.Header{}, err
	}
	return in.Header, nil
}

func (x *Index) begin(from func(*sidefile.Checkpoint) bool) (err error) {
	if x.Header, err = x.header(); err != nil {
		return err
	}
	// V8 puts a constant in the header's padding.
	start := x.dump.at(0, jitdump.HeaderSize)
	x.fromV8 = len(start) >= jitdump.HeaderSize && le.Uint32(start[16:]) == 0xdeadbeef
	x.End, x.LoadsEnd, x.pairing.x = int64(x.Header.Size), int64(x.Header.Size), x
	x.lastDump.set(&x.dump, 0, jitdump.HeaderSize)
	if x.openSide(); from != nil {
		if err := x.resume(from); err != nil {
			return err
		}
	}
	return x.scan()
}

// Update reads what the files have gained, after which the index is what Open
// would give. Loads keep their positions but not their addresses, and older
// ones may gain an Until or lines. After ErrChanged the index is as it was, and
// the file has been cut or made anew.
func (x *Index) Update() error {
	x.Close() // the name may belong to another file by now
	defer x.Close()
	if !x.lastDump.stands(&x.dump) {
		return fmt.Errorf("%s: %w", x.path, cmp.Or(x.dump.err, ErrChanged))
	} else if !x.lastSide.stands(&x.side) {
		return fmt.Errorf("%s: %w", SidePath(x.path), cmp.Or(x.side.err, ErrChanged))
	}
	if x.SideEnd == 0 {
		x.openSide()
	}
	return x.scan()
}

// scan reads the dump first, as the daemon writes it last.
func (x *Index) scan() error {
	before := x.End
	if err := x.scanDump(); err != nil {
		return err
	}
	if x.scanSide(); x.SideEnd == 0 && x.End != before {
		if x.Bias = 0; x.biased(x.pairing.allEvidence) {
			x.Bias = elfHeaderBias
		}
	}
	return nil
}

func (x *Index) scanDump() error {
	var record jitdump.Outline
	var late lateRun
	for last := int64(0); ; {
		size, err := x.skim(x.End, &record)
		if size == 0 {
			if last != 0 {
				x.pairing.finish()
				x.lastDump.set(&x.dump, last, x.End-last)
			}
			if x.Torn = nil; errors.Is(err, jitdump.ErrTorn) {
				x.Torn = err
			} else if !errors.Is(err, io.EOF) {
				return err
			}
			return nil
		}
		if last == 0 {
			x.pairing.reopen()
		}
		if last, x.End = x.End, x.End+size; err != nil {
			x.malformed(err)
		} else if x.pairing.add(&record, last); record.Type == jitdump.TypeLoad {
			if x.LoadsEnd = x.End; x.until != 0 && late.ends(record.Timestamp > x.until) {
				return nil
			}
		}
	}
}

func (x *Index) malformed(err error) {
	if x.Malformed++; x.Malformed == 1 {
		x.FirstMalformed = err
	}
}

// find returns the latest load with a code index, or nil.
func (x *Index) find(index uint64) *Load {
	if x.byIndex == nil {
		x.byIndex = make(map[uint64]int, len(x.Loads))
	}
	for ; x.indexed < len(x.Loads); x.indexed++ {
		x.byIndex[x.Loads[x.indexed].Index] = x.indexed
	}
	if i, ok := x.byIndex[index]; ok {
		return &x.Loads[i]
	}
	return nil
}

// dropEnded removes the loads that the daemon saw unloaded before a time, and those that they had overwritten.
func (x *Index) dropEnded(time uint64) {
	if time == 0 || x.Side == nil {
		return
	}
	var dropped perfmap.Ranges[uint64] // by when they were loaded
	for i := len(x.Loads) - 1; i >= 0; i-- {
		l, end := &x.Loads[i], x.Loads[i].Addr+uint64(x.Loads[i].Size)
		if later, ok := dropped.Find(l.Addr); ok && later.End >= end && later.Value > l.Time {
			l.Until = min(l.Until, later.Value)
		} else if l.Until < time {
			dropped.Set(perfmap.Range[uint64]{Start: l.Addr, End: end, Value: l.Time})
		}
	}
	x.Loads = slices.DeleteFunc(x.Loads, func(l Load) bool { return l.Until < time })
	x.byIndex, x.indexed = nil, 0
}

// A mark is the start of the last record that was read. While it stands, the file has only grown.
type mark struct {
	offset, end int64
	start       []byte
}

func (m *mark) set(w *window, offset, size int64) {
	data := w.at(offset, nameOffset)
	*m = mark{offset, offset + size, append(m.start[:0], data[:min(int64(len(data)), size, nameOffset)]...)}
}

func (m *mark) stands(w *window) bool {
	return m.end == 0 || bytes.HasPrefix(w.at(m.offset, len(m.start)), m.start) && w.holds(m.end)
}
