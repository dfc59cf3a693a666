package proc

import (
	"errors"
	"os"
	"sync"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// Without a pidfd, /proc is asked, and less often the longer the process lives.
const firstPoll, lastPoll = 5 * time.Millisecond, 250 * time.Millisecond

// A life is the part of a Process that knows when it ends.
type life struct {
	pidfd         *os.File // nil without one
	done          chan struct{}
	watch, finish sync.Once
}

// lacksPidfds reports whether an error comes from Linux before 5.3, or from a sandbox that filters the call.
func lacksPidfds(err error) bool { return errors.Is(err, unix.ENOSYS) || errors.Is(err, unix.EPERM) }

func readable(pidfd uintptr) bool {
	for {
		if n, err := unix.Poll([]unix.PollFd{{Fd: int32(pidfd), Events: unix.POLLIN}}, 0); !errors.Is(err, unix.EINTR) {
			return n > 0
		}
	}
}

func (p *Process) end() { p.finish.Do(func() { close(p.done) }) }

// Done is closed when the process has exited, or the handle is closed.
func (p *Process) Done() <-chan struct{} {
	p.watch.Do(func() { go p.Wait() })
	return p.done
}

// Wait returns when the process has exited, or the handle is closed.
func (p *Process) Wait() {
	defer p.end()
	if raw, err := p.pidfd.SyscallConn(); err == nil {
		_ = raw.Read(readable) // fails only once closed
		return
	}
	for pause := firstPoll; !p.Exited(); pause = min(pause+pause/4, lastPoll) {
		select {
		case <-p.done:
		case <-time.After(pause):
		}
	}
}

// Exited reports whether the process has exited, or the handle is closed.
func (p *Process) Exited() bool {
	gone := true
	select {
	case <-p.done:
		return true
	default:
	}
	if raw, err := p.pidfd.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { gone = readable(fd) })
	} else {
		gone = p.goneFromProc()
	}
	if gone {
		p.end()
	}
	return gone
}

func (p *Process) goneFromProc() bool {
	entry, err := procfs.NewProc(p.PID)
	var stat procfs.ProcStat
	if err == nil {
		stat, err = entry.Stat()
	}
	if err != nil { // /proc may hide it, or we may be out of descriptors
		return errors.Is(unix.Kill(p.PID, 0), unix.ESRCH)
	}
	// A first thread that has ended is a zombie while the others run.
	zombie := (stat.State == "Z" || stat.State == "X") && stat.NumThreads <= 1
	return zombie || p.StartTicks != 0 && stat.Starttime != p.StartTicks
}

// Replaced reports whether the process has exited and another has its pid.
func (p *Process) Replaced() bool {
	if !p.Exited() {
		return false
	}
	other, err := Open(p.PID)
	if err != nil {
		return false
	}
	defer other.Close()
	return !other.Exited()
}

// Close releases the handle.
func (p *Process) Close() {
	p.end()
	p.pidfd.Close()
}
