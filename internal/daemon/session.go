package daemon

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/perfspewd/perfspewd/internal/objfile/ehframe"
	"github.com/perfspewd/perfspewd/internal/proc"
	"github.com/perfspewd/perfspewd/internal/wire"
)

var errNoHello = errors.New("a connection must start with a hello frame; see docs/protocol.md")

// handleSession handles a frame from the socket that is not a record.
func (c *conn) handleSession(frame wire.Frame) error {
	if c.producer == nil {
		switch frame.Type {
		case wire.TypeHello:
			return c.hello(frame)
		case wire.TypeRequest:
			c.request = append([]byte{}, frame.Body...)
			return nil
		}
		return errNoHello
	}
	switch frame.Type {
	case wire.TypeHello, wire.TypeRequest:
		return errors.New("a hello or a request must be the first frame of its connection")
	case wire.TypeRing:
		return c.attachRing()
	case wire.TypeShare:
		return c.share(frame.Body)
	}
	return nil
}

func (c *conn) hello(frame wire.Frame) error {
	hello, err := wire.ParseHello(frame)
	if err != nil {
		return err
	}
	c.wantsProgress.Store(hello.Flags&wire.FlagProgress != 0)
	if _, known := ehframe.DefaultCIE(hello.Machine); !known {
		return fmt.Errorf("the hello names machine %d; use 62 for x86-64, 183 for arm64 or 243 for riscv64", hello.Machine)
	}
	if c.peer.PID == 0 {
		return errors.New("the daemon cannot see this process; run the daemon in the same pid namespace or an outer one")
	}
	process := c.peer
	c.peer = nil
	if c.producer, err = c.d.attach(process, hello.Machine); err != nil {
		return err
	}
	p := c.producer
	markers, err := p.out.Markers()
	if err != nil {
		return retry(err)
	}
	defer wire.CloseFiles(markers)
	mode := c.d.settingOf(c.uid).Mode
	_ = wire.Send(c.socket, wire.Welcome{Version: wire.Version, Features: wire.FeatureRing | wire.FeatureShare,
		Mode: mode, PID: uint32(p.PID()), Token: p.out.Token(), Path: p.out.DumpPath()}.Append(nil), markers...)

	if hello.Parent.Token != 0 {
		p.inherit(hello.Parent)
	}
	if p.addConn(c); p.out.Stats().Lost > 0 { // an earlier daemon may have had no room
		c.sendMode(wire.FlagMissed)
	} else if c.d.settingOf(c.uid).Mode != mode { // it changed meanwhile
		c.sendMode(0)
	}
	return nil
}

// inherit gives a forked child its parent's code. Its connection is not yet
// listed anywhere, so two children cannot wait here for each other.
func (p *Producer) inherit(origin wire.Origin) {
	origin.Forked, origin.Connected = p.HostTime(origin.Forked), p.HostTime(origin.Connected)
	var conns []*conn
	owner := p.process
	p.d.mu.Lock()
	// A parent that is root may have children that no longer are; its secret token proves the descent.
	if parent := p.d.producers[int(origin.PID)]; parent != nil && sees(parent.process.UID, p.process.UID) {
		conns, owner = slices.Clone(parent.conns), parent.process
	}
	p.d.mu.Unlock()
	if owner.UID != p.process.UID {
		origin.Forked = min(origin.Forked, uint64(time.Duration(p.process.StartTicks+1)*proc.Tick))
	}
	for _, c := range conns {
		c.catchUp()
	}
	if err := p.out.Inherit(origin, owner); err != nil {
		p.log.Error("cannot copy inherited code", zap.Error(err))
	}
}

func (c *conn) share(body []byte) error {
	file, err := c.claimFile("share")
	if err != nil {
		return err
	}
	defer file.Close()
	kind, err := wire.ParseNumber(body)
	if err == nil {
		err = c.producer.share(wire.ShareKind(kind), file)
	}
	if err != nil {
		c.skip(fmt.Errorf("skipped shared memory of kind %d: %w", kind, err))
	}
	return nil
}

// sendMode tells the producer its mode. Under d.mu, the last frame has the last mode.
func (c *conn) sendMode(flags uint16) {
	c.d.mu.Lock()
	defer c.d.mu.Unlock()
	_ = wire.Send(c.socket, c.d.settingLocked(c.uid).Mode.Append(nil, flags))
}
