package attach

import (
	"cmp"
	"encoding/binary"
	"errors"
	"io"
	"maps"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/perfspewd/perfspewd/internal/attach/hook"
	"github.com/perfspewd/perfspewd/internal/attach/object"
	"github.com/perfspewd/perfspewd/internal/attach/probe"
	"github.com/perfspewd/perfspewd/internal/runtimes/hotspot"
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
	// backlog holds until such code has all been listed. It makes up for no dropped event.
	backlog bool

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

// A mapping is where a source's hooks are.
type mapping struct {
	memory memory
	places []place
	// since is the earliest time for the code that they have announced, and
	// settled means that this code predates the session.
	since   uint64
	settled bool
}

// mapped takes new memory, as the process may have exec'd. The list that follows
// shows which batches are in it.
func (s *source) mapped(m mapping, now uint64) {
	if s.memory != nil {
		s.memory.Close()
	}
	s.question()
	places, since := m.places, m.since
	s.backlog = m.settled && s.memory == nil || s.backlog
	s.memory, s.mappedAt, s.settled, s.failures = m.memory, now, m.settled, 0
	if s.places = places; s.isJVM() {
		s.vm, s.polled = hotspot.New(func(name string) (uint64, bool) {
			distance, ok := places[0].Data[name]
			return places[0].addr + uint64(distance), ok
		}), since
	}
	s.listAt, s.since = 0, since
}

// question stops the reading of all batches. Those that have no copy of their code wait for a list.
func (s *source) question() {
	for _, b := range s.waiting {
		if b.snapshot.Data != nil || s.isJVM() {
			b.on(doubted)
		} else {
			b.on(questioned)
		}
	}
}

func (s *source) requestList(since uint64) {
	if s.listAt == never && s.memory != nil {
		s.listAt, s.since = s.listEnd+listRest*s.listCost, since
	}
}

// abandon forgets what was to be read for an entry, which may be another object's by now.
func (s *source) abandon(entry uint64) {
	if s.unread[entry].announced != 0 {
		s.incomplete++
	}
	delete(s.unread, entry)
}

// checkDrops makes up for new drops, of which none is older than since.
func (s *source) checkDrops(since, now uint64) {
	var drops probe.Drops
	for _, p := range s.probes {
		p.AddDrops(&drops)
	}
	if drops == s.drops {
		return
	}
	if drops.Removals != s.drops.Removals { // any batch may be the one that is gone
		s.lastRemoval = now
		for entry := range s.unread {
			s.abandon(entry)
		}
		s.question()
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
	interval := min(max(s.polled, s.mappedAt)-s.mappedAt+retryDelay, maxPollInterval)
	return max(s.listEnd+pollRest*s.listCost, s.polled+interval)
}

func (s *source) replayDue() uint64 {
	if len(s.unread) > 0 {
		return 0
	}
	return min(s.listAt, s.pollDue())
}

// A listing is one reading of a source's list: readList, a sync, acceptList, the
// objects that it led to, and finishList.
type listing struct {
	start, since uint64
	err          error
	// absent has the batches that it lacks, if it is one that should have all.
	absent map[uint64]*batch
	// code is a JVM's. Without methods it is only what has no probe.
	code    []hotspot.Code
	methods bool
}

// readList reads the list if that is due. At the last round, whatever is pending is due.
func (s *source) readList(now uint64, last bool) (l *listing, due bool) {
	whole := s.listAt <= now || last && s.listAt != never
	if !whole && s.pollDue() > now && (!last || s.vm == nil) {
		return nil, false
	}
	l = &listing{start: now, since: s.polled}
	if whole {
		l.since, s.listAt = s.since, never
	}
	if s.vm != nil {
		l.methods, s.polled = whole || s.kind == hook.BareHotSpot, now
		s.readVM(l)
	} else if !s.isJVM() {
		s.readEntries(l)
	}
	return l, true
}

func (s *source) readVM(l *listing) {
	if l.code, l.err = s.vm.Code(object.NewCache(s.memory), l.methods); errors.Is(l.err, io.EOF) {
		l.err = object.ErrGone
	}
	if l.methods {
		l.absent = maps.Clone(s.known)
		for _, f := range l.code {
			delete(l.absent, f.Addr)
		}
	}
}

func (s *source) readEntries(l *listing) {
	entries, err := s.entries()
	l.absent, l.err = maps.Clone(s.known), err
	for i, e := range entries {
		delete(l.absent, e.Addr)
		if _, announced := s.unread[e.Addr]; !announced {
			s.unread[e.Addr] = unreadEntry{Entry: e, order: -i} // the newest comes first
		}
	}
}

// acceptList comes after the events, which have the better timestamps.
func (s *source) acceptList(l *listing, now uint64) {
	if !s.isJVM() && s.lastRemoval > l.start && !errors.Is(l.err, object.ErrGone) {
		l.err = errChanging
	}
	if l.err == nil {
		s.forget(l.absent)
	}
	for _, f := range l.code {
		b := s.listed(l.since, now)
		b.recovered = b.recovered && l.methods
		s.addFunction(object.Function{Name: f.Name, Addr: f.Addr, Size: f.Size}, b)
	}
}

// finishList plans another try, if one is needed.
func (s *source) finishList(l *listing, now uint64) {
	err, since := l.err, l.since
	s.listEnd, s.listCost, s.settled, s.listErr = now, now-l.start, false, err
	switch {
	case err == nil:
		s.failures, s.backlog = 0, s.backlog && s.listAt != never // Drops can cut a list short.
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
		s.log.Warn("cannot read all of the list of existing code", zap.Error(s.listErr))
	}
	s.listErr = nil
}

// listed returns a batch for code that a list shows to have existed by now.
func (s *source) listed(since, now uint64) *batch {
	b := &batch{loaded: max(since, s.lastRemoval), born: now, listed: true}
	b.recovered = s.lost() > 0 && !s.backlog
	if s.settled {
		b.born -= settleTime
	}
	return b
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
			b.on(doubted)
			delete(s.known, key)
		}
	}
}

func (s *source) unreadInOrder() []unreadEntry {
	return slices.SortedFunc(maps.Values(s.unread), func(a, b unreadEntry) int {
		return cmp.Or(cmp.Compare(a.announced, b.announced), cmp.Compare(a.order, b.order))
	})
}

// A readEntry is an entry with its object.
type readEntry struct {
	unreadEntry
	data []byte
	err  error
}

// readGroup reads the first objects of a queue.
func (s *source) readGroup(queue []unreadEntry) (group []readEntry) {
	memory := object.NewCache(s.memory)
	for size := 0; len(group) < min(len(queue), groupCount) && size < groupSize; {
		r := readEntry{unreadEntry: queue[len(group)], err: object.ErrGone}
		if s.memory != nil {
			r.data, r.err = object.Read(memory, r.Object, r.Size)
		}
		group, size = append(group, r), size+len(r.data)
	}
	return group
}

// acceptGroup takes the objects whose entries have had no event since they were queued.
func (s *source) acceptGroup(group []readEntry, since, now uint64) {
	for _, r := range group {
		if s.unread[r.Addr] == r.unreadEntry {
			delete(s.unread, r.Addr)
			s.adopt(r, since, now)
		}
	}
}

func (s *source) adopt(u readEntry, since, now uint64) {
	b, data, err := &batch{loaded: u.announced, born: u.announced}, u.data, u.err
	if u.announced == 0 {
		b = s.listed(since, now)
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
	return errors.Is(err, object.ErrGone) && !s.exited()
}
