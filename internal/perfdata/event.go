package perfdata

import (
	"errors"
	"math/bits"

	"golang.org/x/sys/unix"
)

// minAttrSize is the size of the first perf_event_attr, PERF_ATTR_SIZE_VER0.
const minAttrSize = 64

const (
	flagSampleIDAll = 1 << 18
	flagUseClockID  = 1 << 25

	branchHardwareIndex = 1 << 17
	branchCounters      = 1 << 19
	formatLost          = 1 << 4
)

// An Event is one of the things that were counted, with the layout of its records.
type Event struct {
	layout
	kind                        uint32
	config, flags, registerMask uint64
	fixedPeriod                 uint64 // of samples that carry none
	name, fullName              string
	monotonic                   bool
	attr, ids                   []byte
}

// layout says where a record's fields are. An offset of zero means absent.
type layout struct {
	sampleType, readFormat, branchType uint64
	userRegs                           int

	ip, pid, time, id, period, fixedEnd int // from the start of a sample

	trailerSize                        int // the sample_id that ends other records
	trailerPID, trailerTime, trailerID int // back from the end of those
}

func newEvent(attr, ids []byte) *Event {
	var full [96]byte // older attributes are shorter, and the rest is zero
	copy(full[:], attr)
	word := func(offset int) uint64 { return le.Uint64(full[offset:]) }
	flags := word(40)
	e := &Event{attr: attr, ids: ids, monotonic: flags&flagUseClockID != 0 &&
		le.Uint32(full[92:]) == unix.CLOCK_MONOTONIC}
	e.sampleType, e.readFormat, e.branchType = word(24), word(32), word(72)
	e.kind, e.config, e.flags, e.registerMask = le.Uint32(full[:]), word(8), flags, word(80)
	e.userRegs = bits.OnesCount64(e.registerMask)
	// At a frequency, the kernel gives a clock a fixed period, and others one that varies.
	switch rate := max(word(16), 1); {
	case flags&unix.PerfBitFreq == 0:
		e.fixedPeriod = rate
	case e.Clock():
		e.fixedPeriod = max(1e9/rate, 1)
	default:
		e.fixedPeriod = 1
	}

	next := recordHeaderSize
	field := func(bit uint64) int {
		if e.sampleType&bit == 0 {
			return 0
		}
		next += 8
		return next - 8
	}
	e.id = field(unix.PERF_SAMPLE_IDENTIFIER)
	e.ip, e.pid, e.time = field(unix.PERF_SAMPLE_IP), field(unix.PERF_SAMPLE_TID), field(unix.PERF_SAMPLE_TIME)
	field(unix.PERF_SAMPLE_ADDR)
	if id := field(unix.PERF_SAMPLE_ID); e.id == 0 {
		e.id = id
	}
	field(unix.PERF_SAMPLE_STREAM_ID)
	field(unix.PERF_SAMPLE_CPU)
	e.period = field(unix.PERF_SAMPLE_PERIOD)
	e.fixedEnd = next

	if flags&flagSampleIDAll != 0 {
		next = 8
		e.trailerID = field(unix.PERF_SAMPLE_IDENTIFIER)
		field(unix.PERF_SAMPLE_CPU)
		field(unix.PERF_SAMPLE_STREAM_ID)
		if id := field(unix.PERF_SAMPLE_ID); e.trailerID == 0 {
			e.trailerID = id
		}
		e.trailerTime, e.trailerPID = field(unix.PERF_SAMPLE_TIME), field(unix.PERF_SAMPLE_TID)
		e.trailerSize = next - 8
	}
	return e
}

func (f *File) indexEvents() error {
	if len(f.Events) == 0 {
		return errors.New("the recording describes no events")
	}
	f.nameEvents()
	first, uniform := f.Events[0], true
	for _, e := range f.Events {
		uniform = uniform && e.layout == first.layout
	}
	if uniform && (len(f.Events) == 1 || first.id == 0) {
		return nil
	}
	f.byID = map[uint64]*Event{}
	for _, e := range f.Events {
		if e.id == 0 || e.id != first.id {
			return errors.New("the events have different sample formats, and no id to tell their samples apart")
		}
		for ids := e.ids; len(ids) >= 8; ids = ids[8:] {
			f.byID[le.Uint64(ids)] = e
		}
	}
	return nil
}

// event returns the event that wrote r. Records that perf made up itself have
// no known id, and the first event's layout.
func (f *File) event(r Record) *Event {
	first := f.Events[0]
	if f.byID == nil {
		return first
	}
	at := first.id
	if r.Type() != TypeSample {
		at = len(r) - first.trailerID
	}
	if at >= 0 && at+8 <= len(r) {
		if e := f.byID[le.Uint64(r[at:])]; e != nil {
			return e
		}
	}
	return first
}

// Monotonic reports whether the timestamps are CLOCK_MONOTONIC (-k mono).
func (f *File) Monotonic() bool { return f.Events[0].monotonic }

// Timed reports whether records say when, and in which process, they happened.
func (f *File) Timed() bool { return f.Events[0].trailerTime != 0 && f.Events[0].trailerPID != 0 }

// UserStacks reports whether samples hold stack bytes for perf to unwind.
func (f *File) UserStacks() bool {
	for _, e := range f.Events {
		if e.sampleType&unix.PERF_SAMPLE_STACK_USER != 0 {
			return true
		}
	}
	return false
}
