package spewer

import (
	"debug/elf"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/perfspewd/perfspewd/debuginfo"
	"github.com/perfspewd/perfspewd/internal/daemon/mapfile"
	"github.com/perfspewd/perfspewd/internal/daemon/safefile"
	"github.com/perfspewd/perfspewd/internal/dumpfile"
	"github.com/perfspewd/perfspewd/internal/dumpfile/sidefile"
	"github.com/perfspewd/perfspewd/internal/proc"
)

// An Output is the files of one process. It is safe for concurrent use.
type Output struct {
	spewer  *Spewer
	account *account
	process *proc.Process
	machine elf.Machine

	resume    map[uint32]uint64 // by stream: the first index that an earlier daemon did not write
	inherited atomic.Bool       // the copy of a parent's code is begun, or was finished earlier

	// Lock order: mu, then a user's turn, then the spewer's, then the global lock.
	mu  sync.Mutex
	dir *safefile.Dir
	pair
	history  history
	recorded uint64 // how much of history.lost is in the side file
	symbols  symbols
	irFiles  map[string]*irFile // by extension
	attached map[uint32]bool    // streams in use
	charged  int64              // bytes taken from the account
	counted  int64              // memory taken from it
	writeErr error              // why the last batch was lost

	perfMap    *mapfile.File // nil if it could not be opened
	mapErr     error
	mapTimer   *time.Timer // set while a rewrite is due
	mapAllowed time.Time   // when the next rewrite may start
	closed     bool
}

// Token returns the random number that names this set of files.
func (o *Output) Token() uint64 { return o.header.Token }

// DumpPath returns the path of the dump.
func (o *Output) DumpPath() string { return o.dir.Path(o.dump.name) }

// Stats describes an Output.
type Stats struct {
	Functions, Lost uint64
	Bytes           int64
	// Files are the dump, the side file, the perf map and the line-oriented IR files.
	Files []string
	// Err is why writing fails at present.
	Err error
}

// Stats returns the counts so far, those of earlier daemons included.
func (o *Output) Stats() Stats {
	o.mu.Lock()
	defer o.mu.Unlock()
	s := Stats{Functions: o.history.functions, Lost: o.history.lost, Bytes: o.dump.size + o.side.size, Err: o.err()}
	for _, ir := range o.irFiles {
		if ir.handle != nil {
			s.Bytes, s.Files = s.Bytes+ir.size, append(s.Files, ir.path)
		}
	}
	slices.Sort(s.Files)
	if o.perfMap != nil {
		s.Files = slices.Insert(s.Files, 0, o.perfMap.Path())
	}
	s.Files = slices.Insert(s.Files, 0, o.DumpPath(), o.dir.Path(o.side.name))
	return s
}

// DumpErr returns why functions are being lost at present, if they are.
func (o *Output) DumpErr() error {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.writeErr
}

func (o *Output) err() error {
	if o.writeErr == nil && o.mapErr != nil {
		return fmt.Errorf("the perf map is not written: %w", o.mapErr)
	}
	return o.writeErr
}

// note writes one record to the side file, between batches.
func (o *Output) note(r sidefile.Record) error {
	data := r.Append(nil)
	if err := safefile.WriteAt(o.side.handle, data, o.side.size); err != nil {
		return errors.Join(err, o.side.trim())
	}
	o.side.size += int64(len(data))
	return nil
}

// Save replaces the file jit-PID.extension beside the dump.
func (o *Output) Save(extension string, content []byte) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	name := dumpfile.FileName(o.process.PID, extension)
	if !slices.Contains(o.history.files, name) {
		if err := o.note(sidefile.File{Name: name}); err != nil {
			return err
		}
		o.history.files = append(o.history.files, name)
	}
	f, err := o.dir.Publish(name, content, true)
	if err != nil {
		return err
	}
	return f.Close()
}

// A Location says what is at an address.
type Location struct {
	Name        string
	Start, Size uint64
	// Stack is innermost first, and empty without a line.
	Stack []debuginfo.Location
}

// Lookup describes the living function at addr.
func (o *Output) Lookup(addr uint64) (Location, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	r, ok := o.symbols.Find(addr)
	if !ok || o.closed {
		return Location{}, fmt.Errorf("process %d has loaded no code at %#x", o.process.PID, addr)
	}
	s := r.Value
	if s.unloaded != 0 {
		return Location{}, fmt.Errorf("the code at %#x, %s, has been unloaded or moved", addr, s.name)
	}
	var reader dumpfile.Reader
	reader.Reset(o.dump.handle, o.side.handle)
	f, err := o.read(&reader, s)
	if err != nil {
		return Location{}, err
	}
	return Location{Name: s.name, Start: s.addr, Size: uint64(s.size), Stack: f.Lines.Lookup(uint32(addr - s.addr))}, nil
}

// NameAt returns the name of the newest function at an address if it lived at a time, or "".
func (o *Output) NameAt(addr, time uint64) string {
	o.mu.Lock()
	defer o.mu.Unlock()
	if r, ok := o.symbols.Find(addr); ok && r.Value.time <= time && r.Value.livesAfter(time) {
		return r.Value.name
	}
	return ""
}

// Flush makes the perf map exact, and returns why writing fails, if it does.
func (o *Output) Flush() error {
	o.mu.Lock()
	defer o.mu.Unlock()
	if !o.closed {
		o.settle(false)
	}
	return o.err()
}

// settle catches up with the losses and the perf map.
func (o *Output) settle(final bool) {
	if n := o.history.lost - o.recorded; n > 0 && o.note(sidefile.Lost{Count: n}) == nil {
		o.recorded += n
	}
	if o.perfMap == nil && !o.openMap(mapfile.Retired{}, o.process.Started()) {
		return
	}
	start, behind := time.Now(), o.perfMap.Behind()
	o.mapErr = o.perfMap.Settle(listing{&o.symbols, o.spewer.progress}, final)
	if behind {
		// Rewrites that no one asked for take at most a fiftieth of the time.
		o.mapAllowed = time.Now().Add(50 * time.Since(start))
	}
	o.stampMap(false)
}

// stampMap notes that the map is all ours. The dump cannot prove that for the lines of
// lost functions, so after a loss it is noted at each change. Else it only saves time.
func (o *Output) stampMap(closing bool) {
	if o.history.lost == 0 && !closing {
		return
	}
	if stamp := o.perfMap.OwnStamp(); stamp != o.ownMap() {
		o.latest.MapSize, o.latest.MapTime = stamp.Size, stamp.Time
		_ = o.writeLatest() // without it, `clean` may leave the map
	}
}

// settleSoon arranges for a map that is behind to be rewritten.
func (o *Output) settleSoon() {
	if o.mapTimer != nil || !o.perfMap.Behind() {
		return
	}
	o.mapTimer = time.AfterFunc(time.Until(o.mapAllowed), func() {
		o.mu.Lock()
		defer o.mu.Unlock()
		if o.mapTimer = nil; !o.closed {
			o.settle(false)
		}
	})
}

func (o *Output) countMemory() {
	o.account.memory.Add(o.symbols.memory - o.counted)
	o.counted = o.symbols.memory
}

// Close makes the files final. exited says that the process adds no more lines of its own to the map.
func (o *Output) Close(exited bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.settle(exited)
	o.closed = true
	if o.mapTimer != nil {
		o.mapTimer.Stop()
	}
	if o.perfMap != nil {
		o.stampMap(true)
		o.perfMap.Close()
	}
	o.closeFiles()
}

func (o *Output) closeFiles() {
	o.symbols = symbols{}
	o.countMemory()
	o.account.charge(-o.charged)
	for _, ir := range o.irFiles {
		ir.handle.Close()
	}
	o.close()
	o.dir.Close()
}
