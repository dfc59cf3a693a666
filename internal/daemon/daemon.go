// Package daemon accepts producers and commands on a socket, and hands the
// producers' records to the spewer.
package daemon

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/perfspewd/perfspewd/internal/daemon/spewer"
	"github.com/perfspewd/perfspewd/internal/wire"
)

// Options configure a daemon.
type Options struct {
	// Socket is where to listen, unless Listener is set. With neither, the
	// daemon takes functions only through Feed.
	Socket   string
	Listener *net.UnixListener
	// Dir is made if it does not exist.
	Dir string
	// Subdir, if set, takes the files, which leaves Dir free for other daemons.
	Subdir string
	// Mode's zero value is off.
	Mode wire.Mode
	// Only is as in Setting.
	Only *regexp.Regexp
	// Log may be nil.
	Log        *zap.Logger
	Extensions []Extension
	Limits     spewer.Limits
	// MaxConnections is per user. Zero means DefaultMaxConnections.
	MaxConnections int
}

// DefaultMaxConnections is how many connections one user may have.
const DefaultMaxConnections = 4096

// A Daemon runs until it is closed.
type Daemon struct {
	options  Options
	log      *zap.Logger
	spewer   *spewer.Spewer
	listener *net.UnixListener
	unlisten func()
	pollers  atomic.Int32 // connections that poll their ring

	lastProgress atomic.Uint64 // when progress frames were last sent

	accepting, running sync.WaitGroup
	closing            sync.Once

	// Lock order: a conn's mu, then mu. Nothing slow happens under mu.
	mu        sync.Mutex
	setting   Setting
	users     map[int]*user
	conns     map[*conn]struct{}
	producers map[int]*Producer // by pid
	exited    []ProducerStatus  // the most recent, oldest first
}

// user is what the daemon keeps for one uid.
type user struct {
	setting   *Setting // if they have set their own
	conns     int
	buffered  atomic.Int64 // bytes held for frames that are still arriving
	forgotten Totals       // of producers that have left Daemon.exited
}

// Start returns a daemon that is ready for connections.
func Start(options Options) (*Daemon, error) {
	d := &Daemon{options: options, log: cmp.Or(options.Log, zap.NewNop()), setting: Setting{Mode: options.Mode, Only: options.Only},
		listener: options.Listener, unlisten: func() {},
		users: map[int]*user{}, conns: map[*conn]struct{}{}, producers: map[int]*Producer{}}
	var err error
	if d.listener == nil && options.Socket != "" {
		if d.listener, d.unlisten, err = listen(options.Socket); err != nil {
			return nil, err
		}
	}
	dir := options.Dir
	if err = makeDir(dir); err == nil && options.Subdir != "" {
		dir = filepath.Join(dir, options.Subdir)
		err = makeDir(dir)
	}
	if err == nil {
		d.spewer, err = spewer.New(dir, options.Limits, d.noteProgress)
	}
	if err != nil {
		d.stopListening()
		return nil, err
	}
	if d.listener != nil {
		d.accepting.Go(d.accept)
	}
	return d, nil
}

// Socket returns the path that the daemon listens on, if any.
func (d *Daemon) Socket() string {
	if d.listener == nil {
		return ""
	}
	return d.listener.Addr().String()
}

// Dir returns the real path of the output directory.
func (d *Daemon) Dir() string { return d.spewer.Dir() }

func (d *Daemon) accept() {
	for {
		socket, err := d.listener.AcceptUnix()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil { // out of descriptors or memory; the connection waits
			d.log.Error("cannot accept a connection", zap.Error(err))
			time.Sleep(100 * time.Millisecond)
		} else if err := d.admit(socket); err != nil {
			d.log.Warn("refused a connection", zap.Error(err))
			sendError(socket, err)
			socket.Close()
		}
	}
}

// admit registers a connection before the next is accepted, so that a flush
// sees every producer that connected before it.
func (d *Daemon) admit(socket *net.UnixConn) (err error) {
	c, err := newConn(d, socket)
	if err != nil {
		return retry(err)
	}
	defer func() {
		if err != nil {
			c.peer.Close()
		}
	}()
	if os.Geteuid() != 0 && !privileged(c.uid) {
		return fmt.Errorf("this daemon serves only user %d; start your own, or one as root", os.Geteuid())
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	c.user = d.user(c.uid)
	if limit := cmp.Or(d.options.MaxConnections, DefaultMaxConnections); c.user.conns >= limit {
		return retry(fmt.Errorf("user %d has reached the limit of %d connections; close some, or raise --user-connections", c.uid, limit))
	}
	c.user.conns++
	d.conns[c] = struct{}{}
	d.running.Go(c.serve)
	return nil
}

// user needs d.mu.
func (d *Daemon) user(uid int) *user {
	if d.users[uid] == nil {
		d.users[uid] = new(user)
	}
	return d.users[uid]
}

// privileged reports whether a user sees and controls every producer.
func privileged(uid int) bool { return uid == 0 || uid == os.Geteuid() }

func sees(viewer, uid int) bool { return viewer == uid || privileged(viewer) }

func (d *Daemon) connsSeenBy(viewer int) []*conn {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.DeleteFunc(slices.Collect(maps.Keys(d.conns)), func(c *conn) bool { return !sees(viewer, c.uid) })
}

// awaitBacklog returns once all who have connected so far are admitted.
func (d *Daemon) awaitBacklog() {
	if d.listener != nil {
		_, _ = Control{Socket: d.Socket()}.Setting() // it queues behind them; a removed socket has no backlog
	}
}

// Flush returns once all that has been published is in the files. An error says
// why that is not so.
func (d *Daemon) Flush() error {
	d.awaitBacklog()
	return d.flush(0)
}

// Status describes the daemon and every producer. It also works after Close.
func (d *Daemon) Status() Status { return d.status(0) }

func (d *Daemon) stopListening() {
	if d.listener != nil {
		d.listener.Close()
	}
	d.unlisten()
}

// Close writes all that has been published, and stops. Every Feed must be closed first.
func (d *Daemon) Close() { d.closing.Do(d.close) }

func (d *Daemon) close() {
	d.awaitBacklog()
	d.stopListening()
	d.accepting.Wait()
	for _, c := range d.connsSeenBy(0) {
		c.end()
	}
	for _, p := range d.producersSeenBy(0) {
		p.stop()
	}
	d.running.Wait()
	d.spewer.Close()
}
