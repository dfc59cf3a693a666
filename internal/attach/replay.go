package attach

import (
	"cmp"
	"encoding/binary"
	"errors"
	"io"
	"maps"
	"os"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/perfspewd/perfspewd/internal/attach/hook"
	"github.com/perfspewd/perfspewd/internal/attach/object"
	"github.com/perfspewd/perfspewd/internal/attach/probe"
	"github.com/perfspewd/perfspewd/internal/runtimes/hotspot"
	"github.com/perfspewd/perfspewd/internal/wire"
)

const (
	// A list can look damaged because it is changing, or because its library is
	// still being loaded, so it gets several tries.
	listTries  = 6
	retryDelay = uint64(5 * time.Millisecond)
	// What a JVM has no probe for is polled at growing intervals.
	maxPollInterval = uint64(250 * time.Millisecond)
	// After a list, the next waits for these multiples of the time that it took.
	listRest, pollRest = 1, 20
	// Objects are read in groups, each checked against the events before the next.
	groupCount, groupSize = 512, 16 << 20
)

// replayState is how a source finds the code that its probe has not delivered:
// what was there first, and what the kernel's buffer dropped.
type replayState struct {
	places   []place
	vm       *hotspot.VM
	mappedAt uint64
	// settled means that the next list's code predates the session.
	settled bool

	// listAt is when to read the list next. The last time ended at listEnd, and took listCost.
	listAt, listEnd, listCost uint64
	// since is the earliest time for code that the next list adds.
	since    uint64
	polled   uint64 // when a JVM was last listed
	failures int
	listErr  error
	unread   map[uint64]unreadEntry

	// lastRemoval is the latest time at which other code may have had a listed address.
	lastRemoval uint64
	drops       probe.Drops
	// incomplete counts events without their data that only a list can make up for.
	incomplete, recovered uint64
}

// A place is a hook, and its address in the process.
type place struct {
	hook.Hook
	addr uint64
}

// An unreadEntry is registered, but its object is still to be read.
type unreadEntry struct {
	object.Entry
	announced uint64 // 0 if it comes from the list
	order     int
}

// mapped tells the source where all its hooks are, whenever there is a new one.
func (s *source) mapped(memory *os.File, places []place, since uint64, settled bool) {
	if s.memory != nil {
		s.memory.Close()
	}
	s.memory, s.mappedAt, s.settled, s.failures = memory, wire.Now(), settled, 0
	if s.places = places; s.kind != hook.GDB {
		s.vm, s.polled = hotspot.New(func(name string) (uint64, bool) {
			distance, ok := places[0].Data[name]
			return places[0].addr + uint64(distance), ok
		}), since
	}
	s.listAt, s.since = 0, since
}

func (s *source) requestList(since uint64) {
	if s.listAt == never && s.memory != nil {
		s.listAt, s.since = s.listEnd+listRest*s.listCost, since
	}
}

// supersede forgets what was to be read for an entry that has a newer event.
func (s *source) supersede(e *probe.Event) {
	s.abandon(e.Entry)
	if e.Action == probe.Unregister {
		s.lastRemoval = max(s.lastRemoval, e.Time)
	}
}

func (s *source) abandon(entry uint64) {
	if s.unread[entry].announced != 0 {
		s.incomplete++
	}
	delete(s.unread, entry)
}

// checkDrops makes up for new drops, of which none is older than since.
func (s *source) checkDrops(since uint64) {
	var drops probe.Drops
	for _, p := range s.probes {
		p.AddDrops(&drops)
	}
	if drops == s.drops {
		return
	}
	if drops.Removals != s.drops.Removals { // any batch may be the one that is gone
		s.lastRemoval = wire.Now()
		for entry := range s.unread {
			s.abandon(entry)
		}
		for _, b := range s.writer.waiting {
			if b.source == s && b.snapshot.Data != nil {
				b.memory = nil
			}
		}
	}
	s.drops = drops
	s.requestList(since)
}

func (s *source) lost() uint64 {
	missed := s.drops.Registrations + s.incomplete
	return missed - min(s.recovered, missed)
}

func (s *source) pollDue() uint64 {
	if s.vm == nil {
		return never
	}
	return max(s.listEnd+pollRest*s.listCost, s.polled+min(max(s.polled, s.mappedAt)-s.mappedAt+retryDelay, maxPollInterval))
}

func (s *source) due() uint64 {
	if len(s.unread) > 0 {
		return 0
	}
	return min(s.listAt, s.pollDue())
}

// replay reads the list if that is due, and the objects that are still unread.
func (s *source) replay() {
	if s.hasAgent() {
		return
	}
	now, closing := wire.Now(), s.output.closing
	whole := s.listAt <= now || closing && s.listAt != never
	if whole || s.pollDue() <= now || closing && s.vm != nil {
		since := s.polled
		if whole {
			since, s.listAt = s.since, never
		}
		var err error
		if s.vm != nil {
			err, s.polled = s.listVM(whole || s.kind == hook.BareHotSpot, since), now
		} else {
			err = s.listObjects(since)
		}
		s.listEnd = wire.Now()
		s.listCost = s.listEnd - now
		s.retry(err, since)
	}
	s.readUnread(0)
}

func (s *source) retry(err error, since uint64) {
	s.settled, s.listErr = false, err
	switch {
	case err == nil:
		s.failures = 0
	case errors.Is(err, object.ErrGone):
		s.vm, s.listErr = nil, nil
	case s.failures < listTries-1:
		s.listAt, s.since = s.listEnd+max(listRest*s.listCost, retryDelay<<(2*s.failures)), since
		s.failures++
	default:
		s.reportListError()
		s.vm = nil
	}
}

// errChanging means that a list may have been left by a link that was being removed.
var errChanging = errors.New("the list changed while it was read")

func (s *source) reportListError() {
	if s.listErr != nil && !errors.Is(s.listErr, errChanging) {
		s.output.log.Warn("cannot read all of the list of existing code", zap.Error(s.listErr))
	}
	s.listErr = nil
}

// listed returns a batch for code that a list shows to have existed by now.
func (s *source) listed(since uint64) *batch {
	b := &batch{loaded: max(since, s.lastRemoval), born: wire.Now(), listed: true, recovered: s.lost() > 0}
	if s.settled {
		b.born -= settleTime
	}
	return b
}

func (s *source) listVM(methods bool, since uint64) error {
	functions, err := s.vm.Code(object.NewCache(s.memory), methods)
	if errors.Is(err, io.EOF) {
		err = object.ErrGone
	}
	if methods && err == nil {
		absent := maps.Clone(s.known)
		for _, f := range functions {
			delete(absent, f.Addr)
		}
		s.forget(absent)
	}
	s.writer.sync() // events have the better timestamps
	for _, f := range functions {
		b := s.listed(since)
		b.recovered = b.recovered && methods
		s.addFunction(object.Function{Name: f.Name, Addr: f.Addr, Size: f.Size}, b)
	}
	return err
}

func (s *source) listObjects(since uint64) error {
	start := wire.Now()
	entries, err := s.entries()
	absent := maps.Clone(s.known)
	for i, e := range entries {
		delete(absent, e.Addr)
		if _, announced := s.unread[e.Addr]; !announced {
			s.unread[e.Addr] = unreadEntry{Entry: e, order: -i} // the newest comes first
		}
	}
	s.writer.sync()
	if s.lastRemoval > start && !errors.Is(err, object.ErrGone) {
		err = errChanging
	}
	if err == nil {
		s.forget(absent)
	}
	s.readUnread(since)
	return err
}

// entries reads each list once, however many hooks share it.
func (s *source) entries() (all []object.Entry, err error) {
	memory, seen := object.NewCache(s.memory), map[uint64]bool{0: true} // 0 until the library is relocated
	for _, p := range s.places {
		descriptor := p.addr + uint64(p.Descriptor())
		if p.Indirect {
			pointer, readErr := object.Read(memory, descriptor, 8)
			if readErr != nil {
				err = readErr
				continue
			}
			descriptor = binary.LittleEndian.Uint64(pointer)
		}
		if !seen[descriptor] {
			seen[descriptor] = true
			entries, listErr := object.List(memory, descriptor)
			all, err = append(all, entries...), cmp.Or(err, listErr)
		}
	}
	return all, err
}

// forget drops batches whose removal had no event: it was dropped, the process
// has exec'd, or the JIT is a JVM.
func (s *source) forget(absent map[uint64]*batch) {
	for key, b := range absent {
		if s.known[key] == b {
			b.memory = nil
			delete(s.known, key)
		}
	}
}

func (s *source) readUnread(since uint64) {
	queue := slices.SortedFunc(maps.Values(s.unread), func(a, b unreadEntry) int {
		return cmp.Or(cmp.Compare(a.announced, b.announced), cmp.Compare(a.order, b.order))
	})
	type result struct {
		data []byte
		err  error
	}
	for len(queue) > 0 {
		var results []result
		memory := object.NewCache(s.memory)
		for size := 0; len(results) < min(len(queue), groupCount) && size < groupSize; {
			r, u := result{err: object.ErrGone}, queue[len(results)]
			if s.memory != nil {
				r.data, r.err = object.Read(memory, u.Object, u.Size)
			}
			results, size = append(results, r), size+len(r.data)
		}
		s.writer.sync()
		for i, r := range results {
			if u := queue[i]; s.unread[u.Addr] == u {
				delete(s.unread, u.Addr)
				s.adopt(u, since, r.data, r.err)
			}
		}
		queue = queue[len(results):]
		s.writer.advance()
	}
}

func (s *source) adopt(u unreadEntry, since uint64, data []byte, err error) {
	b := &batch{loaded: u.announced, born: u.announced}
	if u.announced == 0 {
		b = s.listed(since)
	}
	switch {
	case err == nil:
		s.addObject(u.Addr, u.Object, data, b)
	case errors.Is(err, object.ErrGone) && u.announced != 0:
		s.incomplete++
	case errors.Is(err, object.ErrGone) && s.known[u.Addr] != nil: // it was read before
	case s.leftByExec(err):
	default:
		if b.identity = u.Object ^ u.Size; s.claim(u.Addr, b) { // say it once
			s.skip(u.Object, err)
		}
	}
}

// leftByExec reports whether listed code is unreadable only because the process
// runs another program now. That is no fault: most children of a JIT do so.
func (s *source) leftByExec(err error) bool {
	return errors.Is(err, object.ErrGone) && !exited(s.output.pid)
}
