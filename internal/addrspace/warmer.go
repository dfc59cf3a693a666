package addrspace

import "sync"

// A warmer looks up the names and lines of native code beside the unwinder, so
// that this is done when the job ends, and large debug files hold up no sample.
type warmer struct {
	jobs       chan func()
	stopped    chan struct{}
	running    sync.WaitGroup
	seenKernel bool
}

func startWarmer() *warmer {
	const backlog = 1 << 14
	w := &warmer{jobs: make(chan func(), backlog), stopped: make(chan struct{})}
	w.running.Go(func() {
		for {
			select {
			case job := <-w.jobs:
				job()
			case <-w.stopped:
				return
			}
		}
	})
	return w
}

func (w *warmer) site(b *Binary, offset uint64) {
	select {
	case w.jobs <- func() { b.Site(offset) }:
	default: // It is looked up when it is needed.
	}
}

func (w *warmer) kernel(b *Binaries) {
	if !w.seenKernel {
		w.seenKernel = true
		go func() { _, _ = b.Kernel() }() // It keeps its error.
	}
}

func (w *warmer) stop() {
	close(w.stopped)
	w.running.Wait()
}
