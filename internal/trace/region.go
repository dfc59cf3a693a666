package trace

import (
	"debug/elf"
	"errors"
	"fmt"
	"os"
	"runtime"
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/perfspewd/perfspewd/internal/wire/shm"
)

// The format of a JIT's trace memory, as include/perfspew_trace.h declares it.
const (
	regionName    = "perfspew-trace"
	regionMagic   = 0x52545350 // "PSTR"
	regionVersion = 1

	maxProbes = 1 << 20
	stripes   = 8
	planWords = 2 << 20
	textSize  = 256 << 20
	maxChunks = 4096
	chunkSize = 64 << 10
)

// layout is sparse: a page takes memory only once it is touched. The JIT can
// write all of it at any time, so whatever is read from it is checked.
type layout struct {
	header
	states [maxChunks]atomic.Uint32
	chunks [maxChunks]chunkHeader
	probes [maxProbes]probe
	plans  [planWords]uint64
	text   [textSize]byte
	// counts has the calls of each probe; number 0, the dropped events.
	counts [stripes][maxProbes]atomic.Uint64
	pool   [maxChunks][chunkSize]byte
}

type header struct {
	magic, version, machine uint32

	tracer    atomic.Uint32
	session   atomic.Uint32 // counts the traces of this process
	planEnd   atomic.Uint32
	lastProbe atomic.Uint32 // a futex: the tracer waits for it to grow
	answered  atomic.Uint32 // a futex: the JIT waits for it to reach its probe
	overflow  atomic.Uint32 // functions that found no room for a probe
	late      atomic.Uint32 // functions that did not wait for their answer
	full      atomic.Uint32 // spares the JIT a search for a free chunk
	threads   atomic.Uint32
	sequence  atomic.Uint64 // of the next chunk
	spin      atomic.Uint64 // in ns
	_         [48<<10 - 64]byte
}

// Values of header.tracer.
const (
	tracerNone = iota
	tracerExpected
	tracerAttached
)

type probe struct {
	on             atomic.Uint32
	plan           atomic.Uint32 // index in plans; never changes once set
	text, textSize uint32        // the name, a NUL and the signature
}

// Values of probe.on. From probeRecord up, it also tells sessions apart.
const (
	probeOff = iota
	probeCount
	probeRecord
)

// A chunk holds consecutive events of one thread.
type chunkHeader struct {
	sequence uint64
	// lost events came before this chunk; lostTop is their highest stack address.
	lost, lostTop uint64
	thread, tid   uint32
	used          atomic.Uint32
	_             [28]byte
}

// Values of layout.states.
const (
	chunkFree = iota
	chunkClaimed
	chunkOpen
	chunkClosed
	chunkLast // closed as its thread ended
)

// region is the trace memory of one process, locked for this tracer.
type region struct {
	*layout
	file *os.File
	mem  []byte
}

// openRegion opens the memory anew, so that the lock is ours alone and its
// release tells the JIT that we have died.
func openRegion(path string) (_ *region, err error) {
	r := new(region)
	if r.file, err = os.OpenFile(path, os.O_RDWR|unix.O_NOCTTY|unix.O_NONBLOCK, 0); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			r.close()
		}
	}()
	if r.mem, err = shm.Map(r.file, 16<<30); err != nil {
		return nil, err
	}
	if len(r.mem) == int(unsafe.Sizeof(*r.layout)) {
		r.layout = (*layout)(unsafe.Pointer(unsafe.SliceData(r.mem)))
	}
	if r.layout == nil || r.magic != regionMagic || r.version != regionVersion {
		return nil, fmt.Errorf("its trace memory is not of version %d; build it with the perfspew_trace.h of this release", regionVersion)
	}
	err = unix.FcntlFlock(r.file.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_WRLCK})
	if errors.Is(err, unix.EAGAIN) {
		return nil, errors.New("it is being traced already; end that trace first")
	}
	if err != nil {
		return nil, os.NewSyscallError("fcntl", err)
	}
	return r, nil
}

func (r *region) close() {
	_ = unix.Munmap(r.mem)
	r.file.Close()
}

func (r *region) arch() elf.Machine { return elf.Machine(r.machine) }

func (r *region) probeCount() uint32 { return min(r.lastProbe.Load(), maxProbes-1) }

func (r *region) count(id uint32) (total uint64) {
	for i := range r.counts {
		total += r.counts[i][id].Load()
	}
	return total
}

// wipe erases the counts and the events, which may hold secrets, and gives
// their memory back.
func (r *region) wipe() error {
	return os.NewSyscallError("madvise", unix.Madvise(r.mem[unsafe.Offsetof(layout{}.counts):], unix.MADV_REMOVE))
}

const futexWait, futexWake = 0, 1

// spin is how long each side looks for the other's word before it sleeps. It is
// about what a sleep and its wake cost, which a JIT that compiles in a burst would
// pay for every function. On one CPU it would only keep the other side waiting.
var spin = 20 * time.Microsecond * time.Duration(min(runtime.NumCPU()-1, 1))

// waitWhile waits while word holds value, until a wake or for a short while.
func waitWhile(word *atomic.Uint32, value uint32) {
	for start := time.Now(); time.Since(start) < spin; {
		if word.Load() != value {
			return
		}
	}
	timeout := unix.Timespec{Nsec: 100e6}
	_, _, _ = unix.Syscall6(unix.SYS_FUTEX, uintptr(unsafe.Pointer(word)), futexWait, uintptr(value), uintptr(unsafe.Pointer(&timeout)), 0, 0)
}

func wake(word *atomic.Uint32) {
	_, _, _ = unix.Syscall(unix.SYS_FUTEX, uintptr(unsafe.Pointer(word)), futexWake, 1<<31-1)
}
