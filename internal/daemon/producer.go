package daemon

import (
	"cmp"
	"debug/elf"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"go.uber.org/zap"

	"github.com/perfspewd/perfspewd/internal/daemon/spewer"
	"github.com/perfspewd/perfspewd/internal/proc"
)

// A Producer is a process whose files are open. It lasts until the process has
// exited and nothing refers to it.
type Producer struct {
	d       *Daemon
	process *proc.Process
	machine elf.Machine
	log     *zap.Logger

	opened chan struct{} // closed once out is set, or known to stay nil
	out    *spewer.Output
	closed chan struct{}

	lastError atomic.Pointer[string]
	waited    atomic.Int64 // nanoseconds, for room in its rings
	failing   atomic.Bool  // the last write failed
	abandoned atomic.Bool  // the daemon stopped before the process

	sharing sync.Mutex
	shares  []share

	// Guarded by d.mu.
	conns      []*conn
	references int // its connections and feeds, and the process while it lives
	closing    bool
}

// PID returns the process's pid as the daemon sees it.
func (p *Producer) PID() int { return p.process.PID }

// Save replaces the file jit-PID.extension beside the dump.
func (p *Producer) Save(extension string, content []byte) error {
	return p.out.Save(extension, content)
}

// HostTime moves a stamp from the process's time namespace to the clock that perf uses.
func (p *Producer) HostTime(t uint64) uint64 {
	if t == 0 {
		return 0
	}
	return t - uint64(p.process.ClockOffset)
}

// attach returns the producer for a process, with a reference for the caller.
// It takes over the handle.
func (d *Daemon) attach(process *proc.Process, machine elf.Machine) (*Producer, error) {
	for {
		d.mu.Lock()
		p := d.producers[process.PID]
		if p == nil {
			p = &Producer{d: d, process: process, machine: machine, references: 2, opened: make(chan struct{}), closed: make(chan struct{}),
				log: d.log.With(zap.Int("pid", process.PID))}
			d.producers[process.PID] = p
			d.mu.Unlock()
			if err := p.open(); err != nil {
				return nil, retry(err)
			}
			return p, nil
		}
		// A process whose identity is unknown is gone, and so cannot be one that runs.
		same := !p.closing && p.process.UID == process.UID && p.process.Same(process.Identity) && (!process.Exited() || p.process.Exited())
		if same {
			p.references++
		}
		d.mu.Unlock()

		if <-p.opened; same && p.out != nil {
			process.Close()
			return p, nil
		}
		if !same && !p.process.Exited() {
			process.Close()
			return nil, fmt.Errorf("pid %d already has files, as another user or another process; connect after changing users, or keep the first connection", process.PID)
		}
		<-p.closed // the last process with this pid must give up its perf map
	}
}

func (p *Producer) open() error {
	out, err := p.d.spewer.Open(p.process, p.machine)
	if err != nil {
		p.process.Close()
		p.d.mu.Lock()
		delete(p.d.producers, p.PID())
		p.d.mu.Unlock()
		close(p.opened)
		close(p.closed)
		return fmt.Errorf("cannot make the files of process %d: %w", p.PID(), err)
	}
	p.out = out
	p.d.forgetExited(out.DumpPath())
	close(p.opened)

	stats := out.Stats()
	p.log.Info("producer connected", zap.String("command", p.process.Command), zap.String("dump", out.DumpPath()), zap.Uint64("functions", stats.Functions))
	p.noteWrite(stats.Err)
	p.d.running.Go(p.watch)
	return nil
}

// watch ends the connections when the process exits: its children may hold them open.
func (p *Producer) watch() {
	p.process.Wait()
	for _, c := range p.connections() {
		c.end()
	}
	p.detach(nil)
}

// stop closes the producer although its process lives.
func (p *Producer) stop() {
	p.abandoned.Store(!p.process.Exited())
	p.process.Close()
}

func (p *Producer) connections() []*conn {
	p.d.mu.Lock()
	defer p.d.mu.Unlock()
	return slices.Clone(p.conns)
}

func (p *Producer) addConn(c *conn) {
	p.d.mu.Lock()
	defer p.d.mu.Unlock()
	p.conns = append(p.conns, c)
	if p.process.Exited() { // watch has missed it
		_ = c.socket.CloseRead()
	}
}

// detach drops a reference, which is c's unless that is nil. The last one closes the files.
func (p *Producer) detach(c *conn) {
	d := p.d
	d.mu.Lock()
	p.conns = slices.DeleteFunc(p.conns, func(other *conn) bool { return other == c })
	p.references--
	p.closing = p.references == 0
	last := p.closing
	d.mu.Unlock()
	if !last {
		return
	}

	p.closeShares()
	p.out.Close(!p.abandoned.Load())
	p.process.Close()
	status := p.status()
	p.log.Info("producer finished", zap.Uint64("functions", status.Functions), zap.Int64("bytes", status.Bytes), zap.Uint64("lost", status.Lost))
	d.retire(status)
	close(p.closed)
}

// producersSeenBy returns the open producers that a user sees, by pid.
func (d *Daemon) producersSeenBy(viewer int) []*Producer {
	d.mu.Lock()
	all := slices.Collect(maps.Values(d.producers))
	d.mu.Unlock()
	slices.SortFunc(all, func(a, b *Producer) int { return cmp.Compare(a.PID(), b.PID()) })
	return slices.DeleteFunc(all, func(p *Producer) bool {
		if !sees(viewer, p.process.UID) {
			return true
		}
		<-p.opened
		return p.out == nil
	})
}

func (p *Producer) write(fill func(*spewer.Batch)) error {
	err := p.out.Do(fill)
	if err != nil {
		p.noteWrite(err)
	} else if p.failing.Load() {
		p.noteWrite(p.out.Stats().Err)
	}
	return err
}

// flush makes the perf map exact and lets extensions save.
func (p *Producer) flush() error {
	err := errors.Join(p.out.Flush(), p.flushShares())
	p.noteWrite(err)
	return err
}

// noteWrite logs when writing starts and stops failing.
func (p *Producer) noteWrite(err error) {
	if err != nil {
		p.noteError(err)
	}
	switch was := p.failing.Swap(err != nil); {
	case err != nil && !was:
		p.log.Error("cannot write", zap.Error(err), zap.Uint64("lost", p.out.Stats().Lost))
	case err == nil && was:
		p.log.Info("writing again", zap.Uint64("lost", p.out.Stats().Lost))
	}
}

func (p *Producer) noteError(err error) { p.lastError.Store(new(err.Error())) }
