package daemon

import (
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/perfspewd/perfspewd/internal/text"
	"github.com/perfspewd/perfspewd/internal/wire"
)

// answer carries out a command's request, as the user who sent it.
func (c *conn) answer(body []byte) {
	var req request
	var resp response
	err := json.Unmarshal(body, &req)
	if err == nil {
		resp, err = c.d.carryOut(c.uid, req)
	}
	if err != nil {
		resp.Error = err.Error()
	}
	body, _ = json.Marshal(resp) // it holds nothing that can fail
	_ = c.socket.SetWriteDeadline(time.Now().Add(10 * time.Second))
	_, _ = c.socket.Write(wire.Frame{Type: wire.TypeResponse, Body: body}.Append(nil)) // the command may be gone
}

func (d *Daemon) carryOut(uid int, req request) (resp response, err error) {
	switch req.Command {
	case commandStatus:
		resp.Status = new(d.status(uid))
	case commandRoom:
		resp.Room = &Room{d.spewer.DiskRoom(), d.spewer.Rooms(func(owner int) bool { return sees(uid, owner) })}
	case commandFlush:
		err = d.flush(uid)
	case commandMode:
		if req.Mode != nil {
			d.set(uid, Setting{*req.Mode, req.Only, req.Gently})
		}
		s := d.settingOf(uid)
		resp.Mode, resp.Only = &s.Mode, s.Only
	case commandLookup:
		resp.Location, err = d.lookup(uid, req.PID, req.Address)
	default:
		err = fmt.Errorf("this daemon does not know the command %.40q; restart it if it is older", req.Command)
	}
	return resp, err
}

func (d *Daemon) catchUp(viewer int) {
	for _, c := range d.connsSeenBy(viewer) {
		c.catchUp()
	}
}

// refresh is catchUp for an answer that must not wait on one producer's backlog.
func (d *Daemon) refresh(viewer int) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		d.catchUp(viewer)
	}()
	select {
	case <-done:
	case <-time.After(3 * time.Second):
	}
}

func (d *Daemon) flush(viewer int) (err error) {
	d.catchUp(viewer)
	for _, p := range d.producersSeenBy(viewer) {
		if failure := p.flush(); failure != nil {
			err = errors.Join(err, fmt.Errorf("process %d: %w", p.PID(), failure))
		}
	}
	return err
}

func (d *Daemon) lookup(viewer, pid int, addr text.Address) (*Location, error) {
	d.refresh(viewer)
	for _, p := range d.producersSeenBy(viewer) {
		if p.PID() != pid {
			continue
		}
		found, err := p.out.Lookup(uint64(addr))
		if err != nil {
			return nil, err
		}
		return newLocation(found.Name, found.Start, found.Size, found.Stack), nil
	}
	return nil, fmt.Errorf("process %d is not a running producer of yours; `perfspewd status` lists them", pid)
}
