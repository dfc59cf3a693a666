package sampler

import (
	"errors"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// A waiter sleeps in Go's own poller. Around a thread that blocks in poll(2),
// the runtime's monitor wakes thousands of times a second.
type waiter struct {
	epoll  *os.File
	events []unix.EpollEvent
}

func newWaiter(fds []int) (*waiter, error) {
	epoll, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil, err
	}
	err = unix.SetNonblock(epoll, true)
	for _, fd := range fds {
		err = errors.Join(err, unix.EpollCtl(epoll, unix.EPOLL_CTL_ADD, fd, &unix.EpollEvent{Events: unix.EPOLLIN}))
	}
	w := &waiter{os.NewFile(uintptr(epoll), "epoll"), make([]unix.EpollEvent, len(fds))}
	if err != nil {
		w.epoll.Close()
	}
	return w, err
}

// wait returns after a time, or when a ring has filled to its watermark. It
// reports false once the waiter is stopped.
func (w *waiter) wait(longest time.Duration) bool {
	raw, err := w.epoll.SyscallConn()
	if err != nil || w.epoll.SetReadDeadline(time.Now().Add(longest)) != nil {
		return false
	}
	slept := false
	err = raw.Read(func(fd uintptr) bool {
		ready, _ := unix.EpollWait(int(fd), w.events, 0)
		defer func() { slept = true }()
		return ready > 0 || slept // The poller's own look may have taken the rings' signal.
	})
	return err == nil || errors.Is(err, os.ErrDeadlineExceeded)
}

// stop may be called more than once.
func (w *waiter) stop() { w.epoll.Close() }
