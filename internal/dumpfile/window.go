package dumpfile

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"slices"
	"sync"
	"syscall"
)

// A window starts small after a jump and doubles while reads follow each other.
// The largest still fits in a core's cache.
const minWindow, maxWindow = 2 << 10, 128 << 10

var windowBuffers = sync.Pool{New: func() any { return new([maxWindow]byte) }}

// A window is the part of a file that was read last.
type window struct {
	file   io.ReaderAt
	buffer *[maxWindow]byte
	data   []byte
	start  int64
	err    error // of the last read, unless it only met the file's end
}

// at returns at least n bytes from an offset, or all up to the file's end. They are valid until the next call.
func (w *window) at(offset int64, n int) []byte {
	if skip := offset - w.start; skip >= 0 && skip <= int64(len(w.data)-n) {
		return w.data[skip:]
	}
	return w.fill(offset, n)
}

func (w *window) fill(offset int64, n int) []byte {
	size := minWindow
	if gap := offset - w.start - int64(len(w.data)); offset >= w.start && gap < 4*minWindow {
		size = max(size, 2*len(w.data))
	}
	if w.buffer == nil {
		w.buffer = windowBuffers.Get().(*[maxWindow]byte)
	}
	w.start, w.data = offset, w.buffer[:0]
	// Memory follows the bytes that are there, not those that a record claims.
	for size = min(max(size, n), maxWindow); ; size = min(n-len(w.data), len(w.data)) {
		have := len(w.data)
		w.data = slices.Grow(w.data, size)
		got, err := w.file.ReadAt(w.data[have:have+size], offset+int64(have))
		if w.data, w.err = w.data[:have+got], err; errors.Is(err, io.EOF) {
			w.err = nil
		}
		if err != nil || len(w.data) >= n {
			return w.data
		}
	}
}

// holds reports whether the file reaches up to an offset.
func (w *window) holds(end int64) bool { return len(w.at(end-1, 1)) > 0 }

// release forgets what was read, and gives up the memory.
func (w *window) release() {
	if w.buffer != nil {
		windowBuffers.Put(w.buffer)
	}
	*w = window{file: w.file}
}

// A lazyFile is opened when it is read.
type lazyFile struct {
	path string
	open *os.File
}

func (f *lazyFile) ReadAt(p []byte, offset int64) (_ int, err error) {
	if f.open == nil {
		// A bundle may come from anywhere, and opening a FIFO would wait. Reading one at an offset fails.
		if f.open, err = os.OpenFile(f.path, os.O_RDONLY|syscall.O_NONBLOCK, 0); err != nil {
			return 0, err
		}
	}
	return f.open.ReadAt(p, offset)
}

func (f *lazyFile) close() {
	if f.open != nil {
		f.open.Close()
		f.open = nil
	}
}

// noFile stands for a side file that does not exist.
type noFile struct{}

func (noFile) ReadAt([]byte, int64) (int, error) { return 0, fs.ErrNotExist }
