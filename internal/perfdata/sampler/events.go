package sampler

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math/bits"
	"os"
	"runtime"
	"time"

	"golang.org/x/sys/unix"

	"github.com/perfspewd/perfspewd/internal/perfdata"
)

const (
	maxStackCopy = 32 << 10
	// ringSamples is how many samples a ring must hold. The kernel takes room
	// for a whole stack copy, however short the stack is. More would cut
	// the stacks of a plain user's JVM, which need over 16 KiB while it loads classes.
	ringSamples = 64

	// attrSize has all that we set. An old perf refuses a recording with a newer size.
	attrSize = unix.PERF_ATTR_SIZE_VER5
)

// registers has a bit for each general register in asm/perf_regs.h.
var registers = map[string]uint64{"amd64": 0xff0fff, "arm64": 1<<33 - 1, "riscv64": 1<<32 - 1}[runtime.GOARCH]

// The words of a sample, up to its call chain's addresses.
const (
	idWord = 1 + iota
	_      // ip
	threadWord
	_ // time
	_ // period
	chainLengthWord
)

// baseAttr is an event that any user may open at perf_event_paranoid 2.
func baseAttr(config uint64) unix.PerfEventAttr {
	return unix.PerfEventAttr{
		Type: unix.PERF_TYPE_SOFTWARE, Config: config, Size: attrSize, Clockid: unix.CLOCK_MONOTONIC,
		Bits: unix.PerfBitDisabled | unix.PerfBitExcludeKernel | unix.PerfBitExcludeHv | unix.PerfBitUseClockID,
	}
}

// Try reports why this process may not sample its own user's code, if it may not.
func Try() error { return try(baseAttr(unix.PERF_COUNT_SW_CPU_CLOCK)) }

// SeesKernel reports whether this process may sample the kernel too.
func SeesKernel() bool {
	attr := baseAttr(unix.PERF_COUNT_SW_CPU_CLOCK)
	attr.Bits &^= unix.PerfBitExcludeKernel
	return try(attr) == nil
}

func try(attr unix.PerfEventAttr) error {
	fd, err := unix.PerfEventOpen(&attr, 0, -1, -1, unix.PERF_FLAG_FD_CLOEXEC)
	if err != nil {
		return err
	}
	return unix.Close(fd)
}

func newAttr(ringSize int) unix.PerfEventAttr {
	attr := baseAttr(unix.PERF_COUNT_SW_CPU_CLOCK)
	attr.Sample = 1_000_000_000 / Frequency
	attr.Sample_type = unix.PERF_SAMPLE_IDENTIFIER | unix.PERF_SAMPLE_IP | unix.PERF_SAMPLE_TID |
		unix.PERF_SAMPLE_TIME |
		unix.PERF_SAMPLE_PERIOD | unix.PERF_SAMPLE_CALLCHAIN | unix.PERF_SAMPLE_REGS_USER | unix.PERF_SAMPLE_STACK_USER
	attr.Sample_regs_user, attr.Sample_stack_user = registers, uint32(min(maxStackCopy, ringSize/ringSamples))
	attr.Bits |= unix.PerfBitInherit | unix.PerfBitSampleIDAll | unix.PerfBitTask |
		unix.PerfBitMmap | unix.PerfBitMmap2 | unix.PerfBitComm | unix.PerfBitCommExec
	const buildID = 1 << 34 // from Linux 5.12
	trial := baseAttr(unix.PERF_COUNT_SW_DUMMY)
	if trial.Bits |= buildID; try(trial) == nil {
		attr.Bits |= buildID
	}
	if SeesKernel() {
		attr.Bits &^= unix.PerfBitExcludeKernel
	} else {
		attr.Bits |= unix.PerfBitExcludeCallchainKernel
	}
	return attr
}

func attrBytes(attr unix.PerfEventAttr) []byte {
	data, _ := binary.Append(nil, le, attr) // It has a fixed size.
	return data[:attrSize]
}

// follow samples a thread and all that it starts. The kernel maps no ring for
// an inherited event on all CPUs, so there is one event for each.
func (s *Sampler) follow(tid int) error {
	for _, r := range s.rings {
		fd, err := unix.PerfEventOpen(&s.attr, tid, r.cpu, -1, unix.PERF_FLAG_FD_CLOEXEC)
		if errors.Is(err, unix.EMFILE) {
			return fmt.Errorf("sampling takes a file for each thread on each of %d CPUs: %w; raise `ulimit -Hn`",
				len(s.rings), err)
		} else if err != nil {
			return fmt.Errorf("sample thread %d: %w", tid, err)
		}
		s.events = append(s.events, fd)
		if err := unix.IoctlSetInt(fd, unix.PERF_EVENT_IOC_SET_OUTPUT, r.fd); err != nil {
			return fmt.Errorf("sample thread %d: %w", tid, err)
		}
	}
	return nil
}

// followThreads lists the threads until it finds no new one: a thread that is
// not yet followed may start another.
func (s *Sampler) followThreads(pid int) error {
	// Where threads start all the time, nearly all the later ones have inherited events.
	const maxListings = 4
	followed := map[int]bool{}
	for range maxListings {
		tids, err := threads(pid)
		if err != nil {
			return err
		}
		before := len(followed)
		for _, tid := range tids {
			if followed[tid] {
				continue
			}
			followed[tid] = true
			if err := s.follow(tid); err != nil && !errors.Is(err, unix.ESRCH) && !gone(pid, tid) {
				return err
			}
		}
		if len(followed) == before {
			break
		}
	}
	if len(s.events) == 0 {
		return fmt.Errorf("process %d: %w", pid, os.ErrProcessDone)
	}
	return nil
}

// each makes a request of all events, and so of those that threads have inherited.
func (s *Sampler) each(request uint) error {
	for _, fd := range s.events {
		if err := unix.IoctlSetInt(fd, request, 0); err != nil {
			return os.NewSyscallError("ioctl", err)
		}
	}
	return nil
}

// count adds up the events' clocks, which include those that were inherited.
func (s *Sampler) count() (sum time.Duration) {
	for _, fd := range s.events {
		var value [8]byte
		_, _ = unix.Read(fd, value[:]) // An event that cannot be read has counted nothing.
		sum += time.Duration(le.Uint64(value[:]))
	}
	return sum
}

// appendSample copies a sample without the unused part of its stack copy, or
// without any of it.
func appendSample(dst []byte, sample span, withStack bool) []byte {
	at := chainLengthWord + 1 + sample.word(chainLengthWord)
	if abi := sample.word(at); abi != unix.PERF_SAMPLE_REGS_ABI_NONE {
		at += uint64(bits.OnesCount64(registers))
	}
	at++ // to the size of the copy, which the bytes and then the number of valid ones follow
	var valid uint64
	if size := sample.word(at); size > 0 && withStack {
		valid = sample.word(at+1+size/8) &^ 7
	}
	start := len(dst)
	dst = le.AppendUint64(sample.appendTo(dst, 0, 8*at), valid)
	if valid > 0 {
		dst = le.AppendUint64(sample.appendTo(dst, 8*(at+1), valid), valid)
	}
	le.PutUint16(dst[start+6:], uint16(len(dst)-start))
	return dst
}

// duplicates keeps a thread from counting twice. One that starts while we attach
// may inherit events and be given its own too; the first to give a sample wins.
type duplicates map[uint32]map[int]uint64 // the event's id, by thread and CPU

func (d *duplicates) repeats(cpu int, sample span) bool {
	if d == nil {
		return false
	}
	tid, id := uint32(sample.word(threadWord)>>32), sample.word(idWord)
	if (*d)[tid] == nil {
		(*d)[tid] = map[int]uint64{}
	}
	if (*d)[tid][cpu] == 0 {
		(*d)[tid][cpu] = id
	}
	return (*d)[tid][cpu] != id
}

// observe forgets a thread when its id becomes free, or passes to another.
func (d *duplicates) observe(kind perfdata.Type, record span) {
	switch {
	case d == nil:
	case kind == perfdata.TypeExit, kind == perfdata.TypeFork:
		delete(*d, uint32(record.word(2)))
	case kind == perfdata.TypeComm: // The thread that calls exec takes the id of the process.
		delete(*d, uint32(record.word(1)>>32))
	}
}
