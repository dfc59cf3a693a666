package sidefile

import (
	"encoding/binary"

	"github.com/perfspewd/perfspewd/internal/cursor"
	"github.com/perfspewd/perfspewd/internal/wire"
)

// Latest follows the header, and is overwritten as it changes. Zero means none.
type Latest struct {
	// Checkpoint is the offset of the latest one.
	Checkpoint int64
	// MapSize and MapTime describe the perf map at a moment when only the daemon had written to it.
	MapSize, MapTime int64
}

// A Checkpoint lists the code that was live, so that a reader can skip all before it.
type Checkpoint struct {
	// Previous is the offset of the one before, or 0.
	Previous int64
	// Horizon is a time by which all code that it leaves out was unloaded or overwritten.
	Horizon uint64
	// DumpEnd is the size of the dump, and Functions the number of loads in it.
	DumpEnd   int64
	Functions uint64
	// Lost, Streams and Files sum up the earlier records. Files leaves out graphs.
	Lost    uint64
	Streams uint32
	Files   []string
	// LastIndexes has the last code index of each stream.
	LastIndexes []uint64
	// Loads are in the dump's order.
	Loads []Live
}

// Live says where a function's records start in the dump, and where its Inline is, if it has one.
type Live struct{ Start, Inline int64 }

// Omitted lists the loads that were left out of a copy of a dump.
type Omitted struct {
	// Bias is what the writer of the original added to the addresses of lines.
	Bias  uint64
	Loads []Summary
}

// A Summary is a load without its code and lines.
type Summary struct {
	Name string
	// Until is when it was unloaded or moved away, or the largest number.
	Time, Until uint64
	Addr        uint64
	Size, PID   uint32
	// Moved says that a move record brought it here.
	Moved bool
}

// Append implements Record.
func (r Latest) Append(dst []byte) []byte {
	dst = le.AppendUint64(wire.AppendHeader(dst, typeLatest, 0, 24), uint64(r.Checkpoint))
	return le.AppendUint64(le.AppendUint64(dst, uint64(r.MapSize)), uint64(r.MapTime))
}

func appendNumbers(dst []byte, numbers ...uint64) []byte {
	for _, n := range numbers {
		dst = binary.AppendUvarint(dst, n)
	}
	return dst
}

func appendString(dst []byte, s string) []byte {
	return append(appendNumbers(dst, uint64(len(s))), s...)
}

// Append implements Record.
func (r Checkpoint) Append(dst []byte) []byte {
	body := appendNumbers(make([]byte, 0, 3*len(r.Loads)+128),
		uint64(r.Previous), r.Horizon, uint64(r.DumpEnd), r.Functions, r.Lost, uint64(r.Streams), uint64(len(r.Files)))
	for _, name := range r.Files {
		body = appendString(body, name)
	}
	body = appendNumbers(appendNumbers(body, uint64(len(r.LastIndexes))), r.LastIndexes...)
	var last int64
	for _, l := range r.Loads {
		body, last = appendNumbers(body, uint64(l.Start-last), uint64(l.Inline)), l.Start
	}
	return wire.Frame{Type: typeCheckpoint, Body: body}.Append(dst)
}

func offset(c *cursor.Cursor) int64 { return int64(c.ULEB() & (1<<62 - 1)) }

func parseCheckpoint(c *cursor.Cursor) Checkpoint {
	r := Checkpoint{Previous: offset(c), Horizon: c.ULEB(), DumpEnd: offset(c), Functions: c.ULEB(), Lost: c.ULEB(),
		Streams: uint32(c.ULEB())}
	for n := c.ULEB(); n > 0 && c.Err() == nil; n-- {
		r.Files = append(r.Files, string(c.Bytes(c.ULEB())))
	}
	for n := c.ULEB(); n > 0 && c.Err() == nil; n-- {
		r.LastIndexes = append(r.LastIndexes, c.ULEB())
	}
	for last := int64(0); c.Len() > 0; {
		last += offset(c)
		r.Loads = append(r.Loads, Live{last, offset(c)})
	}
	return r
}

// change encodes the step from one number to the next, so that a small one is short in either direction.
func change(from, to uint64) uint64 { return (to-from)<<1 ^ uint64(int64(to-from)>>63) }

func changed(from, step uint64) uint64 { return from + (step>>1 ^ -(step & 1)) }

// Append implements Record. A long list becomes several records.
func (r Omitted) Append(dst []byte) []byte {
	const enough = 1 << 20
	var body []byte
	for loads := r.Loads; ; {
		var last Summary
		for body = appendNumbers(body[:0], r.Bias); len(loads) > 0 && len(body) < enough; loads = loads[1:] {
			s := loads[0]
			size := uint64(s.Size) << 1
			if s.Moved {
				size++
			}
			body = appendNumbers(body, change(last.Time, s.Time), s.Until+1, change(last.Addr, s.Addr), size,
				change(uint64(last.PID), uint64(s.PID)))
			body, last = appendString(body, s.Name), s
		}
		if dst = (wire.Frame{Type: typeOmitted, Body: body}).Append(dst); len(loads) == 0 {
			return dst
		}
	}
}

func parseOmitted(c *cursor.Cursor) Omitted {
	r := Omitted{Bias: c.ULEB()}
	for s := (Summary{}); c.Len() > 0; r.Loads = append(r.Loads, s) {
		s.Time, s.Until, s.Addr = changed(s.Time, c.ULEB()), c.ULEB()-1, changed(s.Addr, c.ULEB())
		size := c.ULEB()
		s.Size, s.Moved, s.PID = uint32(size>>1), size&1 != 0, uint32(changed(uint64(s.PID), c.ULEB()))
		s.Name = string(c.Bytes(c.ULEB()))
	}
	return r
}
