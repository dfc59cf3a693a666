package daemon

import (
	"errors"
	"fmt"
	"os"
	"slices"

	"go.uber.org/zap"
	"golang.org/x/sys/unix"

	"github.com/perfspewd/perfspewd/internal/wire"
	"github.com/perfspewd/perfspewd/internal/wire/shm"
)

// An Extension is an optional part that reads memory shared by producers.
// Memory of a kind that has no extension is ignored.
type Extension struct {
	Kind wire.ShareKind
	// Open is called for each piece of memory. The producer can write to it at
	// any time, so it is as untrusted as a ring. It is mapped until Close returns.
	Open func(p *Producer, memory []byte) (Shared, error)
}

// Shared is an extension's state for one piece of memory. Its calls never overlap.
type Shared interface {
	// Flush is called for each flush, and when a connection ends.
	Flush() error
	// Close is called when the process has exited, or the daemon stops.
	Close() error
}

const (
	maxShares    = 8
	maxShareSize = 1 << 30
)

type share struct {
	Shared
	memory []byte
	file   os.FileInfo
}

func (p *Producer) share(kind wire.ShareKind, file *os.File) error {
	extensions := p.d.options.Extensions
	i := slices.IndexFunc(extensions, func(e Extension) bool { return e.Kind == kind })
	info, err := file.Stat()
	if i < 0 || err != nil {
		return err
	}
	p.sharing.Lock()
	defer p.sharing.Unlock()
	if slices.ContainsFunc(p.shares, func(s share) bool { return os.SameFile(s.file, info) }) {
		return nil // sent again after a reconnect
	}
	if len(p.shares) == maxShares {
		return fmt.Errorf("a process may share up to %d pieces", maxShares)
	}
	memory, err := shm.Map(file, maxShareSize)
	if err != nil {
		return err
	}
	shared, err := extensions[i].Open(p, memory)
	if err != nil {
		return errors.Join(err, unix.Munmap(memory))
	}
	p.shares = append(p.shares, share{shared, memory, info})
	return nil
}

func (p *Producer) flushShares() (err error) {
	p.sharing.Lock()
	defer p.sharing.Unlock()
	for _, s := range p.shares {
		err = errors.Join(err, s.Flush())
	}
	return err
}

func (p *Producer) closeShares() {
	p.sharing.Lock()
	defer p.sharing.Unlock()
	for _, s := range p.shares {
		if err := errors.Join(s.Close(), unix.Munmap(s.memory)); err != nil {
			p.noteError(err)
			p.log.Error("cannot save shared memory", zap.Error(err))
		}
	}
	p.shares = nil
}
