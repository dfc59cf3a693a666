// Package dumpfile finds the functions in any JIT's dump, and reads single
// ones on demand. It knows the mistakes of real writers, and undoes them.
package dumpfile

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"math"
	"os"

	"github.com/perfspewd/perfspewd/internal/dumpfile/sidefile"
	"github.com/perfspewd/perfspewd/jitdump"
)

// Forever is the Until of a load that was never unloaded.
const Forever = math.MaxUint64

// A Load is a function's place in memory, in time and in the dump.
type Load struct {
	Time, Until uint64
	Addr        uint64
	Size, PID   uint32
	// Offset is where the load record starts. The others are zero if absent.
	Offset, DebugOffset int64

	index        uint64
	unwindOffset int64 // the last unwind record with rules before the load
	moved        bool
	ownsUnwind   bool // no other load lies between the two
}

// An Index lists the loads of one dump.
type Index struct {
	Header jitdump.Header
	// Loads are in file order. A move is another load; empty ones are left out.
	Loads []Load
	// Bias is what was added to the addresses of the line tables: 0 or 0x40.
	Bias uint64
	// Torn says why the dump ends early, and End where its last whole record ends.
	Torn error
	End  int64
	// Malformed counts the records that were skipped, and FirstMalformed describes one.
	Malformed      int
	FirstMalformed error

	// Side is the header of the side file, which only our own dumps have.
	Side *sidefile.Header
	// SideErr says why a side file could not be read to its end.
	SideErr error
	// Lost counts the functions that the daemon never got.
	Lost uint64

	file, side lazyFile
	fromV8     bool
	inlines    map[uint64]int64 // by code index, where the table is in side
	buffer     *bufio.Reader    // for reading single records
}

// Open reads through a dump and its side file.
func Open(path string) (*Index, error) {
	x := &Index{file: lazyFile{path: path}, side: lazyFile{path: sidefile.Path(path)}, buffer: bufio.NewReader(nil)}
	defer x.Close()
	if err := x.scan(); err != nil {
		return nil, err
	}
	return x, nil
}

// Close closes the files, which the next read opens again. A recording can have
// more dumps than a process may keep open.
func (x *Index) Close() {
	x.file.close()
	x.side.close()
}

// A lazyFile is opened when it is read.
type lazyFile struct {
	path string
	open *os.File
}

func (f *lazyFile) ReadAt(p []byte, offset int64) (_ int, err error) {
	if f.open == nil {
		if f.open, err = os.Open(f.path); err != nil {
			return 0, err
		}
	}
	return f.open.ReadAt(p, offset)
}

func (f *lazyFile) from(offset int64) io.Reader {
	return io.NewSectionReader(f, offset, math.MaxInt64-offset)
}

func (f *lazyFile) close() {
	if f.open != nil {
		f.open.Close()
		f.open = nil
	}
}

func (x *Index) scan() error {
	info, err := os.Stat(x.file.path)
	if err != nil {
		return err
	}
	r, err := jitdump.NewReader(bufio.NewReaderSize(x.file.from(0), int(min(info.Size()+4096, 256<<10))))
	if err != nil {
		return err
	}
	x.Header, x.fromV8 = r.Header, x.writtenByV8()
	// Room that is never touched costs nothing, and growing costs page faults.
	x.Loads = make([]Load, 0, min(info.Size()/512, 1<<20))
	p := pairing{x: x}
	for record := new(jitdump.Outline); ; {
		err := r.Skim(record)
		if err == nil {
			p.add(record, r.Offset())
			continue
		}
		if errors.Is(err, jitdump.ErrMalformed) {
			x.malformed(err)
			continue
		}
		if errors.Is(err, jitdump.ErrTorn) {
			x.Torn = err
		} else if !errors.Is(err, io.EOF) {
			return err
		}
		break
	}
	x.End = r.End()
	p.finish()

	if x.SideErr = x.scanSide(); x.Side == nil && x.biased(p.evidence) {
		x.Bias = elfHeaderBias
	}
	return nil
}

func (x *Index) malformed(err error) {
	if x.Malformed++; x.Malformed == 1 {
		x.FirstMalformed = err
	}
}

// writtenByV8 looks for the constant that V8 puts in the header's padding.
func (x *Index) writtenByV8() bool {
	var padding [4]byte
	_, err := x.file.ReadAt(padding[:], 16)
	return err == nil && le.Uint32(padding[:]) == 0xdeadbeef
}

func (x *Index) scanSide() error {
	if _, err := os.Stat(x.side.path); errors.Is(err, os.ErrNotExist) {
		return nil
	}
	r, err := sidefile.NewReader(x.side.from(0))
	if err != nil {
		return fmt.Errorf("%s: %w", x.side.path, err)
	}
	if r.Header.Created != x.Header.Timestamp {
		return fmt.Errorf("%s belongs to another dump", x.side.path)
	}
	x.Side, x.inlines = &r.Header, map[uint64]int64{}
	unloads := map[uint64]uint64{}
	for err == nil {
		var record sidefile.Record
		switch record, err = r.Next(); record := record.(type) {
		case sidefile.Inline:
			x.inlines[record.Index] = r.Offset()
		case sidefile.Unload:
			unloads[record.Index] = record.Time
		case sidefile.Lost:
			x.Lost += record.Count
		}
	}
	for i := range x.Loads {
		if until, ok := unloads[x.Loads[i].index]; ok {
			x.Loads[i].Until = until
		}
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return fmt.Errorf("%s: %w", x.side.path, err)
}
