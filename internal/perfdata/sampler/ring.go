package sampler

import (
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"sync/atomic"
	"unsafe"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

const (
	maxRingSize = 8 << 20
	minRingSize = 64 << 10
	// maxRingsSize is for all CPUs together, unless that leaves each less than a MiB.
	maxRingsSize = 128 << 20
)

var le = binary.LittleEndian

// A ring is the buffer that all events of one CPU write to. It belongs to an
// event of our own process that counts nothing: poll would return at once, and
// for ever, on the event of a thread that has exited.
type ring struct {
	cpu, fd int
	mapped  []byte
	control *unix.PerfEventMmapPage
	data    []byte
	room    uint64 // that was free when it last had records
}

// openRings maps the largest rings that the user's limit on locked memory allows.
func openRings() ([]*ring, error) {
	fs, err := procfs.NewDefaultFS()
	if err != nil {
		return nil, err
	}
	stat, err := fs.Stat()
	if err != nil {
		return nil, err
	}
	cpus := slices.Sorted(maps.Keys(stat.CPU))
	if len(cpus) == 0 {
		return nil, errors.New("/proc/stat lists no CPU")
	}
	size := maxRingSize
	for size > 1<<20 && size*len(cpus) > maxRingsSize {
		size /= 2
	}
	for ; size >= minRingSize; size /= 2 {
		var rings []*ring
		if rings, err = openRingsOf(size, cpus); !errors.Is(err, errNoRoom) {
			return rings, err
		}
	}
	return nil, fmt.Errorf("%w; end this user's other recordings, "+
		"or raise `ulimit -l` or kernel.perf_event_mlock_kb", err)
}

var errNoRoom = errors.New("no memory can be locked for the samples")

func openRingsOf(size int, cpus []int64) (rings []*ring, err error) {
	attr := baseAttr(unix.PERF_COUNT_SW_DUMMY)
	attr.Bits |= unix.PerfBitWatermark
	attr.Wakeup = uint32(size / 4)
	for _, cpu := range cpus {
		r := &ring{cpu: int(cpu), room: uint64(size)}
		if r.fd, err = unix.PerfEventOpen(&attr, os.Getpid(), r.cpu, -1, unix.PERF_FLAG_FD_CLOEXEC); err != nil {
			closeRings(rings)
			return nil, os.NewSyscallError("perf_event_open", err)
		}
		rings = append(rings, r)
		r.mapped, err = unix.Mmap(r.fd, 0, os.Getpagesize()+size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
		if err != nil {
			closeRings(rings)
			if errors.Is(err, unix.EPERM) || errors.Is(err, unix.ENOMEM) {
				return nil, errNoRoom
			}
			return nil, os.NewSyscallError("mmap", err)
		}
		r.control, r.data = (*unix.PerfEventMmapPage)(unsafe.Pointer(&r.mapped[0])), r.mapped[os.Getpagesize():]
	}
	return rings, nil
}

func closeRings(rings []*ring) {
	for _, r := range rings {
		if r.mapped != nil {
			_ = unix.Munmap(r.mapped) // It is a whole mapping of ours.
		}
		unix.Close(r.fd)
	}
}

func (r *ring) pending() bool { return atomic.LoadUint64(&r.control.Data_head) != r.control.Data_tail }

// each visits the records that are in the ring, and frees their room.
func (r *ring) each(visit func(span)) {
	head, tail := atomic.LoadUint64(&r.control.Data_head), r.control.Data_tail
	if head != tail {
		r.room = uint64(len(r.data)) - (head - tail)
	}
	for tail != head {
		record := span{r.data, tail}
		visit(record)
		tail += record.size()
		atomic.StoreUint64(&r.control.Data_tail, tail)
	}
}

// A span is a record in a ring. It may wrap around the end, but none of its words does.
type span struct {
	ring  []byte
	start uint64
}

func (s span) from(offset uint64) []byte { return s.ring[(s.start+offset)&uint64(len(s.ring)-1):] }

func (s span) word(i uint64) uint64 { return le.Uint64(s.from(8 * i)) }

func (s span) size() uint64 { return s.word(0) >> 48 }

func (s span) appendTo(dst []byte, offset, size uint64) []byte {
	first := s.from(offset)
	n := min(size, uint64(len(first)))
	return append(append(dst, first[:n]...), s.ring[:size-n]...)
}
