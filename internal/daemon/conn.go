package daemon

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sys/unix"

	"github.com/perfspewd/perfspewd/internal/daemon/spewer"
	"github.com/perfspewd/perfspewd/internal/proc"
	"github.com/perfspewd/perfspewd/internal/wire"
	"github.com/perfspewd/perfspewd/internal/wire/ring"
)

// Waking the daemon for each function would cost a JIT more than writing it. So
// a ring is polled while its producer is active, and only a quiet one rings.
const (
	pollTick   = 6 * time.Millisecond
	pollWindow = 250 * time.Millisecond
	// maxPollers bounds the cost of polling; other producers ring each time.
	maxPollers = 32
)

// A conn is one connection, from a producer or a command.
type conn struct {
	d      *Daemon
	socket *net.UnixConn
	raw    syscall.RawConn
	uid    int
	user   *user

	wantsProgress atomic.Bool
	drainingSince atomic.Uint64 // or 0

	// mu guards the rest. Anyone who holds it may drain the connection.
	mu       sync.Mutex
	peer     *proc.Process // until the hello
	producer *Producer     // from then on
	request  []byte        // a command's, once it has arrived
	ended    bool

	partial      []byte     // the start of a frame from the socket
	files        []*os.File // received, and not yet claimed by a frame
	position     uint64     // of partial, in the socket's bytes
	socketStream *spewer.Stream

	ring       *ring.Reader // changes under d.mu too
	ringStream spewer.Stream
	active     time.Time // when the ring last had frames
	polling    bool
	missed     bool // functions were lost that the producer could replay
}

func newConn(d *Daemon, socket *net.UnixConn) (*conn, error) {
	raw, err := socket.SyscallConn()
	if err != nil {
		return nil, err
	}
	peer, err := proc.Peer(socket) // now, before its pid can pass to another
	if err != nil {
		return nil, err
	}
	return &conn{d: d, socket: socket, raw: raw, uid: peer.UID, peer: peer}, nil
}

func (c *conn) serve() {
	for {
		c.mu.Lock()
		c.drain()
		idle := !c.ended && c.request == nil && c.planSleep()
		request, ended := c.request, c.ended
		c.mu.Unlock()

		switch {
		case ended:
			return
		case request != nil:
			c.answer(request)
			c.mu.Lock()
			c.close(nil)
			c.mu.Unlock()
		case idle:
			_ = c.raw.Read(readable) // a deadline or a closed socket also ends the wait
		}
	}
}

func readable(fd uintptr) bool {
	n, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0)
	return n > 0 || err != nil
}

// planSleep sets when and how serve is woken, and reports whether it may sleep.
func (c *conn) planSleep() bool {
	now := time.Now()
	c.setPolling(c.ring != nil && now.Sub(c.active) < pollWindow)
	if c.polling {
		_ = c.socket.SetReadDeadline(now.Add(pollTick))
		return c.ring.Poll()
	}
	_ = c.socket.SetReadDeadline(time.Time{})
	return c.ring == nil || c.ring.Arm()
}

func (c *conn) setPolling(wanted bool) {
	switch {
	case wanted && !c.polling:
		if c.polling = c.d.pollers.Add(1) <= maxPollers; !c.polling {
			c.d.pollers.Add(-1)
		}
	case !wanted && c.polling:
		c.polling = false
		c.d.pollers.Add(-1)
	}
}

// catchUp writes what the producer has published so far.
func (c *conn) catchUp() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.request == nil {
		c.drain()
		_ = c.socket.SetReadDeadline(time.Unix(1, 0)) // this may have taken serve's doorbell
	}
}

// end writes what the producer has published, and closes. A later send fails.
func (c *conn) end() {
	c.mu.Lock()
	defer c.mu.Unlock()
	_ = c.socket.CloseRead()
	c.drain()
	c.close(nil)
}

// drain handles what is in the socket and in the ring at the time of the call.
func (c *conn) drain() {
	if c.ended || c.request != nil {
		return
	}
	c.drainingSince.Store(wire.Now())
	defer c.drainingSince.Store(0)
	err := c.drainSocket()
	if c.ring != nil {
		if ringErr := c.drainRing(); ringErr != nil {
			err = ringErr
		}
	}
	switch {
	case err == nil:
	case !errors.Is(err, io.EOF):
		c.close(err)
	case c.request == nil:
		c.noteTornFrame()
		c.close(nil)
	}
}

// noteTornFrame reports a producer that ended in the middle of a send.
func (c *conn) noteTornFrame() {
	if len(c.partial) > 0 && c.producer != nil {
		c.producer.log.Warn("the connection ended inside a frame, which is left out", zap.Int("bytes", len(c.partial)))
	}
}

// retryError ends a connection for a reason that may pass.
type retryError struct{ error }

func retry(err error) error { return retryError{err} }

func sendError(socket *net.UnixConn, err error) {
	flags := uint16(wire.ErrorFatal)
	if _, ok := errors.AsType[retryError](err); ok {
		flags = wire.ErrorRetry
	}
	sendText(socket, flags, err)
}

// sendText, like all that is sent to a producer, is dropped if it does not read.
func sendText(socket *net.UnixConn, flags uint16, err error) {
	_ = wire.Send(socket, wire.Frame{Type: wire.TypeError, Flags: flags, Body: fmt.Appendf(nil, "%.900s", err)}.Append(nil))
}

// close ends the connection, and tells both sides the cause, if there is one.
func (c *conn) close(cause error) {
	if c.ended {
		return
	}
	c.ended = true
	if cause != nil {
		log := c.d.log.With(zap.Int("uid", c.uid))
		if c.producer != nil {
			log = c.producer.log
			c.producer.noteError(cause)
		}
		log.Warn("closed a connection", zap.Error(cause))
		sendError(c.socket, cause)
	}
	c.setPolling(false)
	c.closeRing()
	_ = c.setPartial(nil)
	wire.CloseFiles(c.files)
	if c.peer != nil {
		c.peer.Close()
	}
	if p := c.producer; p != nil {
		if c.socketStream != nil {
			p.out.EndStream(*c.socketStream)
		}
		_ = p.flush() // it logs a failure
		p.detach(c)
	}
	c.socket.Close()

	c.d.mu.Lock()
	defer c.d.mu.Unlock()
	c.user.conns--
	delete(c.d.conns, c)
}
