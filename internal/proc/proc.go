// Package proc asks the kernel who a process is, and when it exits.
// Nothing that a producer says about itself is believed.
package proc

import (
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"github.com/perfspewd/perfspewd/internal/text"
	"github.com/perfspewd/perfspewd/internal/wire"
)

// Tick is the unit of start times.
const Tick = 10 * time.Millisecond

// Identity tells a process from others that had its pid. A zero field is
// unknown, as the process was gone before it could be read.
type Identity struct {
	BootID string
	// StartTicks counts from boot.
	StartTicks uint64
	// Inode is that of its pidfds, which is unique from Linux 6.9.
	Inode uint64
}

// Same reports whether two processes with one pid can be the same.
func (a Identity) Same(b Identity) bool {
	same := func(x, y uint64) bool { return x == y || x == 0 || y == 0 }
	return a.BootID == b.BootID && same(a.StartTicks, b.StartTicks) && same(a.Inode, b.Inode)
}

// A Process is a handle on a process, which may have exited.
type Process struct {
	// PID, UID and GID are as this process sees them.
	PID, UID, GID int
	Identity
	// InnerPID is the pid in the process's own namespace.
	InnerPID int
	Command  string
	// ClockOffset is how far its CLOCK_MONOTONIC is ahead of the host's.
	ClockOffset time.Duration

	life
}

var bootID = sync.OnceValue(func() string {
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id") // without it, start times must do
	return strings.TrimSpace(string(id))
})

// Peer returns the process that connected to conn. Its PID is 0 if it is outside our pid namespace.
func Peer(conn *net.UnixConn) (*Process, error) {
	cred, err := wire.PeerCredentials(conn)
	if err != nil {
		return nil, err
	}
	raw, err := conn.SyscallConn()
	if err != nil {
		return nil, err
	}
	var pidfd int
	if closed := raw.Control(func(fd uintptr) { pidfd, err = unix.GetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_PEERPIDFD) }); closed != nil {
		return nil, closed
	}
	p := newProcess(int(cred.Pid))
	switch {
	case err == nil:
		p.describe(pidfd)
	case errors.Is(err, unix.ENOPROTOOPT), lacksPidfds(err): // before Linux 6.5
		if err = p.open(); p.StartTicks != 0 && p.UID != int(cred.Uid) && cred.Uid != 0 {
			p.Close()
			p, err = newProcess(p.PID), unix.ESRCH // the pid has passed to another user
		}
	}
	if Absent(err) {
		p.end()
	} else if err != nil {
		return nil, fmt.Errorf("open a pidfd for process %d: %w", p.PID, err)
	}
	p.UID, p.GID = int(cred.Uid), int(cred.Gid)
	return p, nil
}

// Open returns the process with a pid.
func Open(pid int) (*Process, error) {
	p := newProcess(pid)
	if err := p.open(); err != nil {
		return nil, fmt.Errorf("process %d: %w", pid, err)
	}
	return p, nil
}

// Absent reports whether an error from Open means that no process has the pid. A thread may.
func Absent(err error) bool {
	return errors.Is(err, unix.ESRCH) || errors.Is(err, unix.EINVAL) || errors.Is(err, unix.ENOENT)
}

func newProcess(pid int) *Process {
	return &Process{PID: pid, InnerPID: pid, UID: os.Geteuid(), GID: os.Getegid(), Identity: Identity{BootID: bootID()},
		life: life{done: make(chan struct{})}}
}

// open fails as pidfd_open does, also where there is no such call.
func (p *Process) open() error {
	pidfd, err := unix.PidfdOpen(p.PID, 0)
	switch {
	case err == nil:
		p.describe(pidfd)
		return nil
	case !lacksPidfds(err):
		return err
	case p.PID <= 0:
		return unix.EINVAL
	case errors.Is(unix.Kill(p.PID, 0), unix.ESRCH):
		return unix.ESRCH
	case errors.Is(unix.Tgkill(p.PID, p.PID, 0), unix.ESRCH): // it is a thread of another
		return unix.EINVAL
	}
	p.readProc(func() bool { return true })
	return nil
}

func (p *Process) describe(pidfd int) {
	_ = unix.SetNonblock(pidfd, true) // so that Wait needs no thread
	p.pidfd = os.NewFile(uintptr(pidfd), "pidfd")
	var st unix.Stat_t
	if unix.Fstat(pidfd, &st) == nil {
		p.Inode = st.Ino
	}
	// If the pidfd's process is not yet reaped, all that was read is about it.
	p.readProc(func() bool { return !errors.Is(unix.PidfdSendSignal(pidfd, 0, nil, 0), unix.ESRCH) })
}

// readProc fills in what /proc says, if the process is still there afterwards.
func (p *Process) readProc(stillThere func() bool) {
	entry, err := procfs.NewProc(p.PID)
	if err != nil {
		return
	}
	stat, statErr := entry.Stat()
	status, statusErr := entry.NewStatus()
	offset := clockOffset(p.PID)
	if statErr != nil || statusErr != nil || !stillThere() {
		return
	}
	p.StartTicks, p.Command, p.ClockOffset = stat.Starttime, text.Line(stat.Comm), offset
	p.UID, p.GID = int(status.UIDs[1]), int(status.GIDs[1])
	if n := len(status.NSpids); n > 0 {
		p.InnerPID = int(status.NSpids[n-1])
	}
}

func clockOffset(pid int) time.Duration {
	dir := fmt.Sprintf("/proc/%d/", pid)
	offsets, _ := os.ReadFile(dir + "timens_offsets") // absent without time namespaces
	var seconds, nanoseconds time.Duration
	if _, err := fmt.Sscanf(string(offsets), "monotonic %d %d", &seconds, &nanoseconds); err != nil || seconds|nanoseconds == 0 {
		return 0
	}
	// The file describes the namespace of its children, which it may not be in.
	own, _ := os.Readlink(dir + "ns/time")
	if children, _ := os.Readlink(dir + "ns/time_for_children"); own != children {
		return 0
	}
	return seconds*time.Second + nanoseconds
}

// Started returns a time just before the process started, or now if that is unknown.
func (p *Process) Started() time.Time {
	now := time.Now()
	var uptime unix.Timespec
	if p.StartTicks == 0 || unix.ClockGettime(unix.CLOCK_BOOTTIME, &uptime) != nil {
		return now
	}
	// One tick early, as file times come from a clock that lags by up to one.
	return now.Add(time.Duration(p.StartTicks-1)*Tick - time.Duration(uptime.Nano()))
}
