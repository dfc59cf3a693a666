package hotspot

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"math"
)

var le = binary.LittleEndian

// maxRead is more than the largest table of a method or a class.
const maxRead = 16 << 20

// errNonsense means that memory does not hold what was expected. The JVM runs
// while we read, so it may have been freed or be half written.
var errNonsense = errors.New("the JVM's memory has changed")

// A reader reads a JVM's memory. It keeps its first error, and then returns zeros.
type reader struct {
	memory io.ReaderAt
	err    error
}

// expect fails the reader unless a condition holds, and reports whether all is well.
func (r *reader) expect(condition bool) bool {
	if r.err == nil && !condition {
		r.err = errNonsense
	}
	return r.err == nil
}

func (r *reader) bytes(addr, size uint64) record {
	if !r.expect(size <= maxRead && addr <= math.MaxInt64-maxRead) || size == 0 {
		return nil
	}
	data := make([]byte, size)
	if _, r.err = r.memory.ReadAt(data, int64(addr)); r.err != nil {
		return nil
	}
	return data
}

func (r *reader) u8(addr uint64) uint64  { return r.bytes(addr, 1).u8(0) }
func (r *reader) u16(addr uint64) uint64 { return r.bytes(addr, 2).u16(0) }
func (r *reader) u32(addr uint64) uint64 { return r.bytes(addr, 4).u32(0) }
func (r *reader) u64(addr uint64) uint64 { return r.bytes(addr, 8).u64(0) }

// cString reads in aligned steps, as the next page may not exist.
func (r *reader) cString(addr uint64, limit int) string {
	const step = 256
	var s []byte
	for addr != 0 && len(s) < limit && r.err == nil {
		piece, _, ended := bytes.Cut(r.bytes(addr, step-addr%step), []byte{0})
		if s, addr = append(s, piece...), addr+uint64(len(piece)); ended {
			break
		}
	}
	return string(s)
}

// A record is a copy of a C++ object. Fields beyond its end are zero.
type record []byte

func (c record) from(offset, size uint64) []byte {
	if offset > uint64(len(c)) || uint64(len(c))-offset < size {
		return zeros[:]
	}
	return c[offset:]
}

var zeros [8]byte

func (c record) u8(offset uint64) uint64  { return uint64(c.from(offset, 1)[0]) }
func (c record) u16(offset uint64) uint64 { return uint64(le.Uint16(c.from(offset, 2))) }
func (c record) u32(offset uint64) uint64 { return uint64(le.Uint32(c.from(offset, 4))) }
func (c record) u64(offset uint64) uint64 { return le.Uint64(c.from(offset, 8)) }

// A stream decodes the numbers of HotSpot's compressed tables (unsigned5.hpp).
type stream struct {
	data []byte
	// excluded is 1 from JDK 20, whose numbers have no zero byte.
	excluded uint32
	ended    bool
}

func (s *stream) byte() uint32 {
	if len(s.data) == 0 {
		s.ended = true
		return 0
	}
	b := s.data[0]
	s.data = s.data[1:]
	return uint32(b)
}

func (s *stream) unsigned() (sum uint32) {
	const firstHighByte, maxBytes = 192, 5
	for i := range maxBytes {
		b := s.byte()
		if sum += (b - s.excluded) << (6 * i); b < firstHighByte {
			break
		}
	}
	return sum
}

func (s *stream) signed() uint32 {
	n := s.unsigned()
	return n>>1 ^ -(n & 1)
}
