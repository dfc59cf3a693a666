// Package client tells perfspewd about the code that a JIT written in Go makes,
// so that Linux perf can name it, down to the line.
//
// Open one [Client] before allocating code memory, and load each function before
// it first runs. A call copies its arguments into memory that is shared with the
// daemon, so what it has published survives a crash of the JIT. While the mode
// is off, loads do nothing and return nil.
package client

import (
	"errors"
	"fmt"
	"net"
	"os"
	"sync"
	"sync/atomic"

	"github.com/perfspewd/perfspewd/internal/wire"
	"github.com/perfspewd/perfspewd/internal/wire/ring"
)

// Mode says how much the daemon wants recorded.
type Mode = wire.Mode

// The modes, from least to most.
const (
	Off     = wire.ModeOff
	Func    = wire.ModeFunc    // names and code
	Src     = wire.ModeSrc     // and source lines
	IR      = wire.ModeIR      // one IR line per instruction
	IROps   = wire.ModeIROps   // IR lines with operands
	IRGraph = wire.ModeIRGraph // a JSON graph per function
)

var (
	// ErrStalled means that the daemon has made no progress for a second. Calls
	// are dropped and counted, without waiting again, until it is back.
	ErrStalled = errors.New("the daemon has stalled for a second; dropping functions until it is back")
	// ErrTooLarge means that a function is over 128 MiB with all that describes it.
	ErrTooLarge = errors.New("skipped a function of over 128 MiB; load it in parts")
	// ErrNotWritten means that the daemon is losing functions, as on a full disk.
	ErrNotWritten = errors.New("the daemon cannot write; `perfspewd status` says why")
	// ErrNotConnected means that no daemon was ever reached, or the client is closed.
	ErrNotConnected = errors.New("not connected to perfspewd")
)

// Options configure a Client. The zero value is fine.
type Options struct {
	// Socket defaults to $PERFSPEW_SOCKET, then to the user's daemon, then to root's.
	Socket string
	// Replay is called, on the client's goroutine, when the daemon has missed some
	// functions. It should load all live code again through the client that it is
	// given; the daemon skips what it has. It must not call Close.
	Replay func(*Client)
	// Report is told once of each kind of failure. It must not call the client.
	// The default prints a line on stderr.
	Report func(error)
}

// A Client is a connection to the daemon, from [Open]. It is safe for concurrent use.
type Client struct {
	mode    atomic.Uint32 // here and not in the session, so that asking is one load
	replays bool
	*session
}

type session struct {
	client, replayer Client // what Open returns, and what Options.Replay gets

	missed   atomic.Bool
	progress atomic.Uint64 // how often the daemon has said that it is at work
	// welcomed is set while a daemon has this process; nudge asks to look for one now.
	welcomed atomic.Bool
	nudge    chan struct{}

	// Lock order: publishing, then linking.
	publishing sync.Mutex
	ring       *ring.Writer // nil until a daemon is reached; replaced under linking too
	patience   patience

	linking sync.Mutex // guards what a new connection sends
	conn    atomic.Pointer[net.UnixConn]
	shares  []share

	token    uint64 // of our files; used by whoever reads the connection
	options  Options
	reported [failureKinds]sync.Once
	closing  chan struct{}
	close    sync.Once
	watcher  sync.WaitGroup
}

// Open connects to the daemon. The client is usable even with an error: it is
// off until a daemon appears, and then connects by itself.
func Open(options Options) (*Client, error) {
	c := &session{options: options, nudge: make(chan struct{}), closing: make(chan struct{})}
	c.client.session, c.replayer.session, c.replayer.replays = c, c, true
	conn, err := c.start()
	if !errors.Is(err, errFatal) {
		c.watcher.Go(func() { c.watch(conn) })
	}
	return &c.client, err
}

// Mode returns what the daemon asks for now. It costs one load.
func (c *Client) Mode() Mode { return Mode(c.mode.Load()) }

func (c *session) isOff() bool { return c.client.Mode() == Off }

func (c *session) setMode(mode Mode) {
	if mode == Off {
		c.missed.Store(true)
	} else if mode > IRGraph {
		mode = Src
	}
	c.client.mode.Store(uint32(mode))
	c.replayer.mode.Store(uint32(mode))
}

// Close flushes and disconnects. Exiting without it loses nothing, unless the
// daemon was restarted in the last 50 ms.
func (c *Client) Close() error {
	err := c.Flush()
	c.close.Do(func() {
		c.linking.Lock()
		close(c.closing)
		if conn := c.conn.Load(); conn != nil {
			conn.Close()
		}
		for _, s := range c.shares {
			s.file.Close()
		}
		c.linking.Unlock()
		c.watcher.Wait()
		c.setMode(Off)

		c.publishing.Lock()
		defer c.publishing.Unlock()
		if c.ring != nil {
			c.ring.Close()
			c.ring = nil
		}
	})
	if errors.Is(err, ErrNotConnected) {
		return nil
	}
	return err
}

func (c *session) closed() bool {
	select {
	case <-c.closing:
		return true
	default:
		return false
	}
}

type failureKind int

const (
	failureNoDaemon failureKind = iota
	failureRefused
	failureBadFrame
	failureDropping
	failureLocal
	failureKinds
)

// fail reports err if it is the first of its kind, and returns it.
func (c *session) fail(kind failureKind, err error) error {
	c.reported[kind].Do(func() {
		if c.options.Report != nil {
			c.options.Report(err)
		} else {
			fmt.Fprintln(os.Stderr, "perfspew:", err)
		}
	})
	return err
}
