package daemon

import (
	"errors"

	"github.com/perfspewd/perfspewd/internal/daemon/spewer"
	"github.com/perfspewd/perfspewd/internal/proc"
	"github.com/perfspewd/perfspewd/internal/wire"
)

// A Feed takes the functions of a process from a source other than the socket.
// Its times are on the host's clock. It makes no file until the first function,
// and works until it is closed, even if the process has exited. It is not safe
// for concurrent use.
type Feed struct {
	d        *Daemon
	process  *proc.Process // until the producer takes it
	producer *Producer
	stream   spewer.Stream
	position uint64
}

// Feed starts a feed for a running process.
func (d *Daemon) Feed(pid int) (*Feed, error) {
	process, err := proc.Open(pid)
	if err != nil {
		return nil, err
	}
	return &Feed{d: d, process: process}, nil
}

func (f *Feed) write(fill func(*spewer.Batch)) error {
	if f.producer == nil {
		if f.process == nil {
			return errors.New("the feed's files could not be made")
		}
		p, err := f.d.attach(f.process, wire.HostMachine())
		if f.process = nil; err != nil {
			return err
		}
		f.producer, f.stream = p, p.out.NewStream()
	}
	return f.producer.write(fill)
}

// Load writes functions in one batch, and changes them. The error names those
// that were left out, which are counted as lost.
func (f *Feed) Load(functions ...*wire.Function) error {
	var skipped error
	err := f.write(func(b *spewer.Batch) {
		setting := f.d.settingOf(f.producer.process.UID)
		for _, function := range functions {
			skipped = errors.Join(skipped, setting.load(b, f.stream.Index(f.position), function))
			f.position += wire.HeaderSize
		}
	})
	return errors.Join(err, skipped)
}

// NameAt returns what any of the process's sources has called the code at an address and a time, or "".
func (f *Feed) NameAt(addr, time uint64) string {
	if f.producer == nil && f.write(func(*spewer.Batch) {}) != nil {
		return ""
	}
	return f.producer.out.NameAt(addr, time)
}

// Unload ends the lives of functions.
func (f *Feed) Unload(unloads ...wire.Unload) error {
	if f.producer == nil {
		return nil
	}
	return f.write(func(b *spewer.Batch) {
		for _, u := range unloads {
			b.Unload(u)
		}
	})
}

// Lose counts functions that the source missed.
func (f *Feed) Lose(n uint64) error { return f.write(func(b *spewer.Batch) { b.Lose(n) }) }

// Dump returns the path of the dump and how many functions it holds, or nothing before the first function.
func (f *Feed) Dump() (path string, functions int) {
	if f.producer == nil {
		return "", 0
	}
	return f.producer.out.DumpPath(), int(f.producer.out.Stats().Functions)
}

// Close ends the feed.
func (f *Feed) Close() {
	if p := f.producer; p != nil {
		p.out.EndStream(f.stream)
		_ = p.flush() // it logs a failure
		p.detach(nil)
	} else if f.process != nil {
		f.process.Close()
	}
	f.producer, f.process = nil, nil
}
