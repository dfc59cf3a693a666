package daemon

import (
	"go.uber.org/zap"

	"github.com/perfspewd/perfspewd/internal/daemon/spewer"
	"github.com/perfspewd/perfspewd/internal/wire"
)

// isRecord reports whether a frame may travel in the ring as well as the socket.
// Unknown types count, and are skipped.
func isRecord(t wire.Type) bool {
	return t != wire.TypeHello && (t < wire.TypeRing || t > wire.TypeRequest)
}

// write runs one batch. Once writing works again after a loss, it lets the producer replay.
func (c *conn) write(fill func(*spewer.Batch)) {
	if c.producer.write(fill) != nil {
		c.missed = true
	} else if c.missed && c.producer.out.DumpErr() == nil {
		c.missed = false
		c.sendMode(wire.FlagMissed)
	}
}

// records adds whole records from the start of data, which is at a position of a
// stream, until the batch is full. It returns their size, and how many of them ask for a flush.
func (c *conn) records(b *spewer.Batch, stream spewer.Stream, position uint64, data []byte) (size, flushes int) {
	setting := c.d.settingOf(c.uid)
	for !b.Full() {
		frame, n, err := wire.Split(data[size:])
		if err != nil || n > len(data)-size || !isRecord(frame.Type) {
			break
		}
		index := stream.Index(position + uint64(size))
		size += n
		if frame.Type == wire.TypeFlush {
			flushes++
		} else if !stream.Has(index) {
			if err := c.record(b, setting, index, frame); err != nil {
				c.skip(err)
			}
		}
	}
	return size, flushes
}

func (c *conn) record(b *spewer.Batch, setting Setting, index uint64, frame wire.Frame) error {
	p := c.producer
	switch frame.Type {
	case wire.TypeLoad:
		f := &b.Decoded
		if err := f.Parse(frame); err != nil {
			b.Lose(1)
			return err
		}
		f.Time = p.HostTime(f.Time)
		return setting.load(b, index, f)
	case wire.TypeMove:
		move, err := wire.ParseMove(frame.Body)
		if err != nil || setting.Mode == wire.ModeOff {
			return err
		}
		move.Time = p.HostTime(move.Time)
		return b.Move(index, move)
	case wire.TypeUnload:
		unload, err := wire.ParseUnload(frame.Body)
		if err == nil {
			unload.Time = p.HostTime(unload.Time)
			b.Unload(unload)
		}
		return err
	case wire.TypeNote:
		note, err := wire.ParseNote(frame.Body)
		if err == nil && setting.Mode != wire.ModeOff {
			note.Time = p.HostTime(note.Time)
			b.Note(note)
		}
		return err
	}
	return nil
}

// skip tells both sides why a frame was left out.
func (c *conn) skip(cause error) {
	c.producer.noteError(cause)
	c.producer.log.Warn("skipped a frame", zap.Error(cause))
	sendText(c.socket, wire.ErrorSkipped, cause)
}
