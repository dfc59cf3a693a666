package client

import (
	"errors"
	"fmt"
	"net"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/perfspewd/perfspewd/internal/wire"
	"github.com/perfspewd/perfspewd/internal/wire/ring"
)

var (
	errFatal = errors.New("the daemon refused this process")
	errGone  = errors.New("the daemon is gone; keeping functions for the next one")
)

// start makes the first connection, and returns it if it is still good.
func (c *session) start() (*net.UnixConn, error) {
	conn, err := c.connect()
	if err != nil {
		c.setMode(Off)
		return nil, err
	}
	c.setMode(Src) // if the daemon is slow to answer, it reads the ring later
	for err == nil && !c.welcomed.Load() {
		_ = conn.SetReadDeadline(time.Now().Add(maxStall))
		err = c.receive(conn)
	}
	_ = conn.SetReadDeadline(time.Time{})
	if errors.Is(err, os.ErrDeadlineExceeded) {
		c.patience = patience{progress: c.progress.Load(), waited: maxStall}
	} else if err != nil {
		return nil, err
	}
	return conn, nil
}

// watch follows the daemon. With none, it looks again soon at first, then ever less often.
func (c *session) watch(conn *net.UnixConn) {
	c.prefault()
	for pause := time.Millisecond; ; {
		if conn == nil {
			select {
			case <-c.closing:
				return
			case <-c.nudge:
			case <-time.After(pause):
			}
			if pause = min(pause+pause/4, 500*time.Millisecond); !c.isOff() {
				pause = min(pause, 50*time.Millisecond) // functions are waiting
			}
			if conn, _ = c.connect(); conn != nil { // it has reported a failure
				c.prefault()
			}
			continue
		}
		switch err := c.receive(conn); {
		case err == nil:
			pause = time.Millisecond
			c.replay()
		case errors.Is(err, errFatal):
			return
		default:
			c.welcomed.Store(false)
			conn = nil
		}
	}
}

// hurry looks for a new daemon now if the last one is gone, and reports whether one was found.
func (c *session) hurry() bool {
	if c.welcomed.Load() || c.isOff() {
		return false
	}
	// The watcher takes a nudge only between attempts, so the second means that one has failed.
	for nudges, start := 0, time.Now(); nudges < 2 && !c.welcomed.Load() && time.Since(start) < maxStall/10; {
		select {
		case c.nudge <- struct{}{}:
			nudges++
		case <-time.After(time.Millisecond):
		}
	}
	return c.welcomed.Load()
}

// connect says hello, and hands over the ring and all shared memory.
func (c *session) connect() (*net.UnixConn, error) {
	conn, err := wire.Dial(c.options.Socket)
	if err != nil {
		return nil, c.fail(failureNoDaemon, err)
	}
	_ = wire.Send(conn, wire.Hello{Version: wire.Version, Machine: wire.HostMachine(), Flags: wire.FlagProgress}.Append(nil)) // if it fails, so does the next read

	c.linking.Lock()
	if old := c.conn.Swap(conn); old != nil {
		old.Close()
	}
	if c.closed() {
		conn.Close()
	}
	hasRing := c.ring != nil
	if hasRing {
		c.offer(ringFrame, c.ring.File())
	}
	for _, s := range c.shares {
		c.offer(s.kind.Append(nil), s.file)
	}
	c.linking.Unlock()

	if !hasRing {
		c.publishing.Lock()
		defer c.publishing.Unlock()
		if err := c.newRing(ring.DefaultSize); err != nil {
			conn.Close()
			return nil, err
		}
	}
	return conn, nil
}

var ringFrame, wakeFrame = wire.Frame{Type: wire.TypeRing}.Append(nil), wire.Frame{Type: wire.TypeWake}.Append(nil)

// offer hands over a memfd, under linking. On failure, the next connection sends it.
func (c *session) offer(frame []byte, file *os.File) {
	if conn := c.conn.Load(); conn != nil && wire.Send(conn, frame, file) != nil {
		_ = conn.CloseWrite()
	}
}

// wake rings the doorbell. If that fails, wakes are already waiting, or the
// next daemon reads the ring anyway.
func (c *session) wake() { _ = wire.Send(c.conn.Load(), wakeFrame) }

// fileReader reads a connection and keeps the descriptors that arrive.
type fileReader struct {
	conn  *net.UnixConn
	files []*os.File
}

func (r *fileReader) Read(p []byte) (int, error) {
	control := make([]byte, unix.CmsgSpace(2*4))
	n, controlSize, _, _, err := r.conn.ReadMsgUnix(p, control)
	if err != nil {
		return 0, err
	}
	r.files = append(r.files, wire.Files(control[:controlSize])...)
	return n, nil
}

// receive handles one frame from the daemon.
func (c *session) receive(conn *net.UnixConn) error {
	in := fileReader{conn: conn}
	frame, err := wire.Read(&in)
	defer wire.CloseFiles(in.files)
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded) || (err != nil && c.closed()):
		return err
	case err != nil:
		// A daemon that wants nothing more, as at the end of a recording, is not missed.
		if c.isOff() && c.welcomed.Load() {
			c.reported[failureNoDaemon].Do(func() {})
		}
		return c.fail(failureNoDaemon, errGone)
	}

	switch frame.Type {
	case wire.TypeWelcome:
		welcome, err := wire.ParseWelcome(frame.Body)
		if err == nil {
			c.welcome(welcome, in.files)
		}
		return err
	case wire.TypeMode:
		mode, err := wire.ParseNumber(frame.Body)
		if frame.Flags&wire.FlagMissed != 0 {
			c.missed.Store(true)
		}
		c.setMode(Mode(mode))
		return err
	case wire.TypeProgress:
		c.progress.Add(1)
	case wire.TypeError:
		cause := errors.New(string(frame.Body))
		switch frame.Flags {
		case wire.ErrorSkipped:
			_ = c.fail(failureBadFrame, cause)
		case wire.ErrorRetry:
			return c.fail(failureRefused, cause)
		default:
			c.setMode(Off)
			return c.fail(failureRefused, fmt.Errorf("%w: %w", errFatal, cause))
		}
	}
	return nil
}

// welcome maps the dump: perf finds it only through an executable mapping in
// this process. The mapping stays, for `perf record -p`.
func (c *session) welcome(w wire.Welcome, dumps []*os.File) {
	if w.Token != c.token {
		if c.token != 0 {
			c.missed.Store(true)
		}
		c.token = w.Token
		for _, dump := range dumps {
			if _, err := unix.Mmap(int(dump.Fd()), 0, 1, unix.PROT_READ|unix.PROT_EXEC, unix.MAP_PRIVATE); err != nil {
				_ = c.fail(failureLocal, fmt.Errorf("cannot map %s (%w), so only `perfspewd inject --dir` will find it", w.Path, err))
			}
		}
	}
	c.setMode(w.Mode)
	c.welcomed.Store(true)
}

func (c *session) replay() {
	if c.options.Replay != nil && !c.isOff() && c.missed.Swap(false) {
		c.options.Replay(&c.replayer)
	}
}
