package perfdata

import (
	"bytes"
	"errors"

	"golang.org/x/sys/unix"

	"github.com/perfspewd/perfspewd/internal/cursor"
)

// Type identifies a kind of record (PERF_RECORD_*).
type Type uint32

// The kernel's types come first, then those that perf adds.
const (
	TypeMmap              Type = 1
	TypeLost              Type = 2
	TypeComm              Type = 3
	TypeExit              Type = 4
	TypeFork              Type = 7
	TypeSample            Type = 9
	TypeMmap2             Type = 10
	TypeLostSamples       Type = 13
	TypeDeferredCallchain Type = 22

	typeHeaderAttr    Type = 64
	typeTracingData   Type = 66
	TypeFinishedRound Type = 68
	TypeAuxtraceInfo  Type = 70
	typeAuxtrace      Type = 71
	typeEventUpdate   Type = 78
	TypeTimeConv      Type = 79
	typeHeaderFeature Type = 80
	typeCompressed    Type = 81
	typeCompressed2   Type = 83
)

const (
	recordHeaderSize = 8

	miscMmapData = 1 << 13
	miscExec     = 1 << 13 // in COMM and FORK
	miscBuildID  = 1 << 14
)

// ErrMalformed means that a record's fields do not fit its size.
var ErrMalformed = errors.New("its fields do not fit its size")

// A Record is the bytes of one record, with its header.
type Record []byte

// Type returns the record's type.
func (r Record) Type() Type { return Type(le.Uint32(r)) }

func (r Record) misc() uint16 { return le.Uint16(r[4:]) }

// User reports whether the record is about a user process of the host.
func (r Record) User() bool {
	return r[4]&unix.PERF_RECORD_MISC_CPUMODE_MASK == unix.PERF_RECORD_MISC_USER
}

func (r Record) compressed() bool { return r.Type() == typeCompressed || r.Type() == typeCompressed2 }

func (r Record) body() cursor.Cursor { return cursor.New(r[recordHeaderSize:]) }

// payload returns how many bytes follow the record without being part of its size.
func (r Record) payload() uint64 {
	c := r.body()
	switch r.Type() {
	case typeTracingData:
		return uint64(c.U32())
	case typeAuxtrace:
		return c.U64()
	}
	return 0
}

// Time returns a record's timestamp, or zero if it has none.
func (f *File) Time(r Record) uint64 {
	e := f.event(r)
	if r.Type() == TypeSample {
		if e.time != 0 && len(r) >= e.fixedEnd {
			return le.Uint64(r[e.time:])
		}
	} else if r.Type() < typeHeaderAttr && e.trailerTime != 0 && len(r) >= recordHeaderSize+e.trailerSize {
		return le.Uint64(r[len(r)-e.trailerTime:])
	}
	return 0
}

// A Mapping is an MMAP or MMAP2 record: an mmap, or an mprotect.
type Mapping struct {
	PID                 uint32
	Start, Size, Offset uint64
	// A record holds the file's inode or its build id, or neither.
	Inode   uint64
	BuildID []byte
	Exec    bool
	Path    string
}

// Mapping decodes a record of TypeMmap or TypeMmap2.
func (r Record) Mapping() (Mapping, error) {
	c := r.body()
	m := Mapping{PID: uint32(c.U64()), Start: c.U64(), Size: c.U64(), Offset: c.U64(), Exec: r.misc()&miscMmapData == 0}
	if r.Type() == TypeMmap2 {
		if r.misc()&miscBuildID != 0 {
			size, id := c.U32()&0xff, c.Bytes(maxBuildIDSize)
			m.BuildID = bytes.Clone(id[:min(int(size), len(id))])
		} else {
			_, m.Inode, _ = c.U64(), c.U64(), c.U64() // between the device and the generation
		}
		m.Exec = c.U32()&unix.PROT_EXEC != 0
		c.U32() // flags
	}
	m.Path = string(c.CString())
	return m, malformed(&c)
}

// AppendMapping adds an MMAP2 record for this recording to dst.
func (f *File) AppendMapping(dst []byte, m Mapping, timestamp uint64) []byte {
	misc, prot := uint16(unix.PERF_RECORD_MISC_USER), uint32(unix.PROT_READ)
	if m.Exec {
		prot |= unix.PROT_EXEC
	} else {
		misc |= miscMmapData
	}
	var identity [24]byte
	if len(m.BuildID) > 0 {
		misc |= miscBuildID
		identity[0] = byte(copy(identity[4:], m.BuildID))
	} else {
		le.PutUint64(identity[8:], m.Inode)
	}
	return appendRecord(dst, TypeMmap2, misc, appendWords(nil, pair(m.PID, m.PID), m.Start, m.Size, m.Offset),
		identity[:],
		appendWords(nil, pair(prot, unix.MAP_PRIVATE)), padded(m.Path), f.trailer(m.PID, m.PID, timestamp))
}

// A Task is a FORK, EXIT or COMM record.
type Task struct {
	PID, TID uint32
	// Parent is the process that forked; it equals PID for a thread. It is zero
	// in a COMM or an EXIT, and for a process that ran before the recording.
	Parent uint32
	// ParentTID is the thread that forked, whose name the new one takes.
	ParentTID uint32
	// Exec says that the process has started a new program.
	Exec bool
	// Name is the thread's new name, in a COMM.
	Name string
}

// Task decodes a record of TypeFork, TypeExit or TypeComm.
func (r Record) Task() (Task, error) {
	c := r.body()
	t, flagged := Task{PID: c.U32()}, r.misc()&miscExec != 0
	if r.Type() == TypeComm {
		t.TID, t.Name, t.Exec = c.U32(), string(c.CString()), flagged
		return t, malformed(&c)
	}
	parent := c.U32()
	t.TID = c.U32()
	if thread := c.U32(); r.Type() == TypeFork && !flagged {
		t.Parent, t.ParentTID = parent, thread
	}
	return t, malformed(&c)
}

// Lost decodes a record of TypeLost or TypeLostSamples: how many records the
// kernel had no room for, or how many samples the hardware dropped. At its end
// perf repeats the first as the second, so take the larger sum and do not add them.
func (r Record) Lost() (uint64, error) {
	c := r.body()
	if r.Type() == TypeLost {
		c.U64() // the event's id
	}
	n := c.U64()
	return n, malformed(&c)
}

// A CycleClock turns the CPU's cycle counter into the recording's timestamps.
type CycleClock struct {
	shift, mult, zero uint64
	cycles, mask      uint64 // for a counter of fewer than 64 bits
}

// CycleClock decodes a record of TypeTimeConv. It returns nil if the kernel
// offered no conversion.
func (r Record) CycleClock() *CycleClock {
	c := r.body()
	clock := &CycleClock{shift: c.U64(), mult: c.U64(), zero: c.U64(), mask: ^uint64(0)}
	if c.Len() > 0 {
		cycles, mask, usable, short := c.U64(), c.U64(), c.U8() != 0, c.U8() != 0
		if !usable {
			return nil
		}
		if short {
			clock.cycles, clock.mask = cycles, mask
		}
	}
	if c.Err() != nil || clock.mult == 0 {
		return nil
	}
	return clock
}

// Time converts a count of cycles, as perf_event_open(2) describes.
func (c *CycleClock) Time(cycles uint64) uint64 {
	cycles = c.cycles + (cycles-c.cycles)&c.mask
	return c.zero + (cycles>>c.shift)*c.mult + (cycles&(1<<c.shift-1)*c.mult)>>c.shift
}

func malformed(c *cursor.Cursor) error {
	if c.Err() != nil {
		return ErrMalformed
	}
	return nil
}
