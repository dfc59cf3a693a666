package hotspot

import (
	"errors"
	"strings"
	"time"

	"github.com/perfspewd/perfspewd/debuginfo"
	"github.com/perfspewd/perfspewd/internal/wire"
)

// A lease says when to look whether the JVM has reused an address. What has
// lasted long is likely to last, so it is looked at less often.
type lease struct{ since, until uint64 }

// expired renews the lease if it has run out.
func (l *lease) expired(now uint64) bool {
	const shortest, longest = uint64(20 * time.Millisecond), uint64(time.Second)
	if now < l.until {
		return false
	}
	if l.since == 0 {
		l.since = now
	}
	l.until = now + min(max((now-l.since)/2, shortest), longest)
	return true
}

// Once the JVM has exited, a compiled method is believed for this long after it was last seen.
const (
	grace      = uint64(1500 * time.Millisecond)
	unreadName = "JIT: (code that the JVM took with it)"
)

// A liveBlob is a blob that a sample has met.
type liveBlob struct {
	*blob
	lease
	kind  blobKind
	code  []byte
	sites map[uint64]*site
	// seen is when it was last found in memory.
	seen uint64
	// named is set once the dump has it, and announced if that was our doing.
	named, announced bool
}

// A liveMethod is a method that a sample has met.
type liveMethod struct {
	*method
	lease
	announced bool
}

func (w *walker) reader() *reader { return &reader{memory: w.Memory} }

// noteFailure tells an exit from a bad address.
func (w *walker) noteFailure() {
	r := w.reader()
	r.u64(w.callStubReturn)
	w.gone = r.err != nil
}

// blobAt returns the blob with an address, or nil.
func (w *walker) blobAt(pc uint64) *liveBlob {
	if pc < w.low || pc >= w.high {
		return nil
	}
	if known, ok := w.blobs.Find(pc); ok {
		b := known.Value
		if !b.expired(w.now) {
			return b
		}
		r := w.reader()
		now := w.readBlob(r, b.addr)
		switch gone := r.err != nil && !errors.Is(r.err, errNonsense); {
		case r.err == nil && now.blobID == b.blobID:
			b.seen = w.now
			return b
		case gone && (b.method == 0 || w.now-b.seen < grace):
			return b
		case gone && b.announced: // Its address may have been another method's by now.
			b.announced = false
			w.Announce(&wire.Function{Time: w.now, Addr: b.begin, Size: uint32(len(b.code)), Name: unreadName})
		}
		b.until = 0
	}
	r := w.reader()
	found := w.findBlob(r, w.codeHeaps(r), pc)
	if r.err != nil {
		w.noteFailure()
		return nil
	}
	b := &liveBlob{blob: found, kind: kindOf(found), sites: map[uint64]*site{}, seen: w.now}
	if b.code = r.bytes(b.begin, b.end-b.begin); r.err != nil {
		return nil
	}
	b.expired(w.now)
	for old := range w.blobs.Overlapping(b.begin, b.end) {
		old.Value.until = 0
	}
	w.blobs.Set(blobRange{Start: b.begin, End: b.end, Value: b})
	return b
}

// methodAt returns the method of a Method*, or nil.
func (w *walker) methodAt(addr uint64) *liveMethod {
	const maxMethods = 1 << 17
	m := w.methods[addr]
	if m != nil && !m.expired(w.now) {
		return m
	}
	if m != nil {
		r := w.reader()
		if id, _ := w.identify(r, addr); r.err != nil || id == m.methodID {
			return m
		}
		delete(w.classes, [2]uint64{m.pool, m.classSymbol})
	}
	if len(w.methods) >= maxMethods { // Nothing tells us of unloaded classes.
		clear(w.methods)
		clear(w.classes)
	}
	r := w.reader()
	if m = (&liveMethod{method: w.readMethod(r, addr, w.classes)}); r.err != nil {
		w.noteFailure()
		return nil
	}
	m.expired(w.now)
	w.methods[addr] = m
	return m
}

// announceBytecode makes a method's bytecode a function, so that an address in
// it stands for an interpreted frame. A return address may be the byte after it.
func (w *walker) announceBytecode(m *liveMethod) {
	f := &wire.Function{Time: w.now, Addr: m.bytecode, Size: uint32(m.size) + 2, Name: "Interpreter: " + m.name}
	m.announced = true
	s := scopes{files: map[string]uint32{}}
	s.add(0, s.position(m.method, 0))
	for _, l := range m.lines {
		s.add(l.bci, s.position(m.method, int32(l.bci)))
	}
	f.Lines = s.table
	w.Announce(f)
}

// nameCode announces the code at an address unless the dump has it. There may
// be no agent; and the agent hears of code from a queue, late or never.
func (w *walker) nameCode(b *liveBlob, pc uint64) {
	announce := func(name string, lines debuginfo.Table) {
		w.Announce(&wire.Function{
			Time: w.now, Addr: b.begin, Size: uint32(len(b.code)), Code: b.code, Name: name, Lines: lines,
		})
	}
	switch {
	case b.method == 0:
		// The agent knows the stubs within a blob apart.
		name, known := w.codeName(w.reader(), b.blob, nil), w.NameAt(pc, w.now)
		if name != "" && known != name && !strings.HasPrefix(known, "Stub: ") {
			announce(name, debuginfo.Table{})
		}
	case !b.named:
		b.named = true
		m := w.methodAt(b.method)
		if m == nil || w.NameAt(pc, w.now) == b.compiledName(m.method) {
			return
		}
		var lines debuginfo.Table
		if b.level > 0 {
			lines = w.readLines(w.reader(), b.blob, func(addr uint64) *method {
				if m := w.methodAt(addr); m != nil {
					return m.method
				}
				return nil
			})
		}
		announce(b.compiledName(m.method), lines)
		b.announced = true
	}
}
