package spewer

import "github.com/perfspewd/perfspewd/internal/daemon/safefile"

// aheadChunk is small enough to still be in the cache when it is written.
const aheadChunk = 96 << 10

// A writeAhead writes the start of a large batch on another core while the rest
// is encoded. The two take about equally long.
type writeAhead struct {
	offered int
	data    chan []byte // ever longer views of the batch
	written chan int
}

// offer takes all that the batch has for f so far.
func (a *writeAhead) offer(f *file, data []byte) {
	if len(data)-a.offered < aheadChunk {
		return
	}
	if a.data == nil {
		a.data, a.written = make(chan []byte, batchSize/aheadChunk+1), make(chan int, 1)
		go a.run(f)
	}
	a.offered = len(data)
	a.data <- data
}

func (a *writeAhead) run(f *file) {
	written := 0
	for data := range a.data {
		// What fails here is tried again, and reported, by the commit.
		if safefile.WriteAt(f.handle, data[written:], f.size+int64(written)) == nil {
			written = len(data)
		}
	}
	a.written <- written
}

// finish returns how many bytes are written, and readies a for the next batch.
func (a *writeAhead) finish() (written int) {
	if a.data != nil {
		close(a.data)
		written = <-a.written
	}
	*a = writeAhead{}
	return written
}
