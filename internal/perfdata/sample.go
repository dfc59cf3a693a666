package perfdata

import (
	"math/bits"

	"golang.org/x/sys/unix"

	"github.com/perfspewd/perfspewd/internal/cursor"
)

// BranchSize is the size of a branch: from, to and flags.
const BranchSize = 24

// A Sample holds the fields of a sample that can point at user code. The slices
// are little-endian 64-bit words within the record.
type Sample struct {
	Event    *Event
	PID, TID uint32
	Time, IP uint64
	// Period is how much of the event the sample stands for.
	Period uint64

	Callchain, Branches, Registers, Stack []byte
}

const variableFields = unix.PERF_SAMPLE_CALLCHAIN | unix.PERF_SAMPLE_BRANCH_STACK |
	unix.PERF_SAMPLE_REGS_USER | unix.PERF_SAMPLE_STACK_USER

// Sample decodes a record of TypeSample or TypeDeferredCallchain into s.
func (f *File) Sample(r Record, s *Sample) error {
	e := f.event(r)
	*s = Sample{Event: e, Period: e.fixedPeriod}
	if r.Type() == TypeDeferredCallchain {
		return f.deferredCallchain(r, e, s)
	}
	if len(r) < e.fixedEnd {
		return ErrMalformed
	}
	if e.ip != 0 {
		s.IP = le.Uint64(r[e.ip:])
	}
	if e.pid != 0 {
		s.PID, s.TID = le.Uint32(r[e.pid:]), le.Uint32(r[e.pid+4:])
	}
	if e.period != 0 {
		s.Period = le.Uint64(r[e.period:])
	}
	if e.time != 0 {
		s.Time = le.Uint64(r[e.time:])
	}
	if e.sampleType&variableFields == 0 {
		return nil
	}
	c := cursor.New(r[e.fixedEnd:])
	e.readVariable(&c, s)
	return malformed(&c)
}

// fieldOffsets say where some of a sample's fields of variable size start.
type fieldOffsets struct{ chain, afterChain, registers int }

func (e *Event) readVariable(c *cursor.Cursor, s *Sample) (at fieldOffsets) {
	if e.sampleType&unix.PERF_SAMPLE_READ != 0 {
		e.skipCounts(c)
	}
	at.chain = c.Offset()
	if e.sampleType&unix.PERF_SAMPLE_CALLCHAIN != 0 {
		s.Callchain = array(c, c.U64(), 8)
	}
	at.afterChain = c.Offset()
	if e.sampleType&unix.PERF_SAMPLE_RAW != 0 {
		c.Bytes(uint64(c.U32()))
	}
	if e.sampleType&unix.PERF_SAMPLE_BRANCH_STACK != 0 {
		n := c.U64()
		if e.branchType&branchHardwareIndex != 0 {
			c.U64()
		}
		s.Branches = array(c, n, BranchSize)
		if e.branchType&branchCounters != 0 {
			array(c, n, 8)
		}
	}
	at.registers = c.Offset()
	if e.sampleType&unix.PERF_SAMPLE_REGS_USER != 0 && c.U64() != 0 {
		s.Registers = array(c, uint64(e.userRegs), 8)
	}
	if e.sampleType&unix.PERF_SAMPLE_STACK_USER != 0 {
		if stack := c.Bytes(c.U64()); len(stack) > 0 {
			s.Stack = stack[:min(c.U64(), uint64(len(stack)))]
		}
	}
	return at
}

func (e *Event) skipCounts(c *cursor.Cursor) {
	counters := uint64(1)
	if e.readFormat&unix.PERF_FORMAT_GROUP != 0 {
		counters = c.U64()
	}
	count := func(mask uint64) uint64 { return uint64(bits.OnesCount64(e.readFormat & mask)) }
	array(c, count(unix.PERF_FORMAT_TOTAL_TIME_ENABLED|unix.PERF_FORMAT_TOTAL_TIME_RUNNING), 8)
	array(c, counters, 8*(1+count(unix.PERF_FORMAT_ID|formatLost)))
}

// deferredCallchain reads the user half of a stack, which newer kernels write
// when the task leaves the kernel.
func (f *File) deferredCallchain(r Record, e *Event, s *Sample) error {
	c := r.body()
	c.U64() // cookie
	s.Period = 0
	s.Callchain = array(&c, c.U64(), 8)
	if c.Err() != nil || c.Len() < e.trailerSize {
		return ErrMalformed
	}
	if e.trailerPID != 0 {
		thread := r[len(r)-e.trailerPID:]
		s.PID, s.TID, s.Time = le.Uint32(thread), le.Uint32(thread[4:]), f.Time(r)
	}
	return nil
}

// array reads n items. No record holds 65,536 of them, and the cap keeps the
// product from wrapping.
func array(c *cursor.Cursor, n, size uint64) []byte { return c.Bytes(min(n, 1<<16) * size) }
