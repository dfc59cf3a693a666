package daemon

import (
	"time"

	"go.uber.org/zap"

	"github.com/perfspewd/perfspewd/internal/daemon/spewer"
	"github.com/perfspewd/perfspewd/internal/wire"
	"github.com/perfspewd/perfspewd/internal/wire/ring"
)

// ringBatch is the most that one producer gets written before others have their turn.
const ringBatch = 1 << 20

// attachRing takes a producer's ring, after all that is in its last one.
func (c *conn) attachRing() error {
	file, err := c.claimFile("ring")
	if err != nil {
		return err
	}
	defer file.Close()
	if c.ring != nil {
		if err := c.drainRing(); err != nil {
			return err
		}
		c.closeRing()
	}
	r, err := ring.NewReader(file)
	if err != nil {
		return err
	}
	out := c.producer.out
	if token, id := r.Label(); token != out.Token() {
		c.ringStream = out.NewStream()
		r.SetLabel(out.Token(), c.ringStream.ID)
	} else if c.ringStream, err = out.ResumeStream(id); err != nil {
		r.Close()
		return retry(err)
	}
	c.setRing(r)
	c.active = time.Now()
	return nil
}

func (c *conn) setRing(r *ring.Reader) {
	c.d.mu.Lock()
	defer c.d.mu.Unlock()
	c.ring = r
}

func (c *conn) closeRing() {
	if r := c.ring; r != nil {
		c.setRing(nil)
		r.Close()
		c.producer.out.EndStream(c.ringStream)
	}
}

// drainRing writes what is in the ring at the time of the call.
func (c *conn) drainRing() error {
	pending, err := c.ring.Pending()
	if pending > 0 {
		c.active = time.Now()
	}
	for c.noteTrouble(); pending > 0 && err == nil; c.noteTrouble() {
		var size, flushes int
		c.write(func(b *spewer.Batch) {
			if b.Input, err = c.ring.Copy(b.Input, pending, ringBatch); err != nil {
				return
			}
			if size, flushes = c.records(b, c.ringStream, c.ring.Tail(), b.Input); size == 0 {
				_, size, _ = wire.Split(b.Input) // it belongs on the socket
			}
		})
		if flushes > 0 {
			_ = c.producer.flush() // it logs a failure
			cause := c.producer.out.DumpErr()
			if c.ring.SetFailing(cause != nil); cause != nil {
				sendText(c.socket, wire.ErrorSkipped, cause)
			}
		}
		c.ring.Release(size)
		pending -= size
	}
	return err
}

func (c *conn) noteTrouble() {
	c.producer.waited.Add(int64(c.ring.Waited()))
	if n := c.ring.Dropped(); n > 0 {
		c.producer.log.Warn("the producer dropped records, as the daemon had stalled", zap.Uint64("lost", n))
		c.missed = true
		c.write(func(b *spewer.Batch) { b.Lose(n) })
	}
}
