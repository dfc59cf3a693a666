package ring

import (
	"math"
	"os"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/perfspewd/perfspewd/internal/wire/shm"
)

// A Writer is the producer's end of a ring. It is not safe for concurrent use.
type Writer struct {
	header *header
	data   []byte // mapped twice in a row, so that no frame wraps
	size   uint64
	head   uint64
	limit  uint64 // the position up to which space is known to be free
	rung   uint64 // the wakeAt that was last rung for
	mem    []byte
	file   *os.File
}

// NewWriter makes a ring. Its size is a power of two, from HeaderSize up.
func NewWriter(size int) (*Writer, error) {
	file, err := shm.Create("perfspew-ring", HeaderSize+size)
	if err != nil {
		return nil, err
	}
	const rw = unix.PROT_READ | unix.PROT_WRITE
	mem, err := unix.Mmap(int(file.Fd()), 0, HeaderSize+2*size, rw, unix.MAP_SHARED)
	if err != nil {
		file.Close()
		return nil, os.NewSyscallError("mmap", err)
	}
	w := &Writer{header: headerOf(mem), data: mem[HeaderSize:], size: uint64(size), rung: math.MaxUint64, mem: mem, file: file}
	if _, err := unix.MmapPtr(int(file.Fd()), HeaderSize, unsafe.Pointer(&w.data[size]), uintptr(size), rw, unix.MAP_SHARED|unix.MAP_FIXED); err != nil {
		w.Close()
		return nil, os.NewSyscallError("mmap", err)
	}
	return w, nil
}

// PrefaultStep is small, as a process's mmap calls wait for each step.
const PrefaultStep = 64 << 10

// Prefault takes the page faults of one step of the data. Unlike the other
// methods, it may run beside any but Close.
func (w *Writer) Prefault(offset int) {
	_ = unix.Madvise(w.data[offset:][:PrefaultStep], unix.MADV_POPULATE_WRITE) // without it, the ring is only slower
}

// File returns the memfd to send to the daemon.
func (w *Writer) File() *os.File { return w.file }

// Size returns the size of the largest frame that fits.
func (w *Writer) Size() int { return int(w.size) }

// Head returns the position after the last published frame.
func (w *Writer) Head() uint64 { return w.head }

// Tail returns the position up to which frames are in the files.
func (w *Writer) Tail() uint64 { return w.header.tail.Load() }

// Progress returns a number that grows for as long as the daemon gets work done.
func (w *Writer) Progress() uint64 { return w.Tail() + w.header.progress.Load() }

// Reserve returns an empty slice with room for n bytes, or nil if the ring is too full.
func (w *Writer) Reserve(n int) []byte {
	end := w.head + uint64(n)
	if end > w.limit {
		if w.limit = min(w.Tail(), w.head) + w.size; end > w.limit {
			return nil
		}
	}
	at := int(w.head & (w.size - 1))
	return w.data[at : at : at+n]
}

// Publish hands over n reserved bytes, and reports whether to wake the daemon.
func (w *Writer) Publish(n int) (wake bool) {
	w.head += uint64(n)
	w.header.head.Store(w.head)
	at := w.header.wakeAt.Load()
	if w.head <= at || at == w.rung {
		return false
	}
	w.rung = at
	return true
}

// Next returns the address of the next frame, for Prefetch.
func (w *Writer) Next() uintptr { return uintptr(unsafe.Pointer(&w.data[w.head&(w.size-1)])) }

// Failing reports whether, at the last flush, the daemon could not write.
func (w *Writer) Failing() bool { return w.header.failing.Load() != 0 }

// Drop counts a frame that was given up.
func (w *Writer) Drop() { w.header.dropped.Add(1) }

// NoteWait adds to the time spent waiting for room.
func (w *Writer) NoteWait(d time.Duration) { w.header.waited.Add(uint64(d)) }

// Close releases the producer's end. The daemon still reads what is published.
func (w *Writer) Close() {
	_ = unix.Munmap(w.mem) // fails only for an unmapped slice
	w.file.Close()
}
