package daemon

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/perfspewd/perfspewd/internal/daemon/spewer"
	"github.com/perfspewd/perfspewd/internal/wire"
)

const (
	readSize = 64 << 10
	// maxDrain is more than a socket holds, and ends a drain under a flood.
	maxDrain = 16 << 20
	// maxBuffered is what one user's unfinished frames may take.
	maxBuffered = 4 * wire.MaxFrame
	// maxFirstFrame bounds a hello or a request.
	maxFirstFrame = 4 << 10
	// maxFiles is how many descriptors may wait for their frames.
	maxFiles = 8
)

var readBuffers = sync.Pool{New: func() any { return new([readSize]byte) }}

// drainSocket handles what has arrived. It returns io.EOF once nothing more can.
func (c *conn) drainSocket() error {
	buf := readBuffers.Get().(*[readSize]byte)
	defer readBuffers.Put(buf)
	for total := 0; total < maxDrain && c.request == nil; {
		// A short partial frame goes in front of the read; a long one takes the read behind it.
		carried := 0
		if len(c.partial) < readSize/2 {
			carried = copy(buf[:], c.partial)
		}
		n, err := c.receive(buf[carried:])
		if n == 0 {
			return err
		}
		total += n
		data := buf[:carried+n]
		if carried < len(c.partial) {
			if err := c.setPartial(append(c.partial, data...)); err != nil {
				return err
			}
			data = c.partial
		}
		rest, err := c.handleFrames(data)
		if err == nil && (len(rest) < len(data) || carried == len(c.partial)) {
			err = c.setPartial(append([]byte(nil), rest...))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (c *conn) setPartial(partial []byte) error {
	grown := cap(partial) - cap(c.partial)
	c.partial = partial
	if c.user.buffered.Add(int64(grown)) > maxBuffered && grown > readSize {
		return retry(fmt.Errorf("user %d has over %d bytes of unfinished frames; send fewer huge ones at once", c.uid, maxBuffered))
	}
	return nil
}

// receive reads without waiting, and keeps the descriptors that arrive.
func (c *conn) receive(buf []byte) (n int, err error) {
	var control [64]byte
	var controlSize int
	closed := c.raw.Control(func(fd uintptr) {
		n, controlSize, _, _, err = unix.Recvmsg(int(fd), buf, control[:], unix.MSG_DONTWAIT|unix.MSG_CMSG_CLOEXEC)
	})
	if errors.Is(err, unix.EAGAIN) {
		return 0, nil
	} else if closed != nil || err != nil || n == 0 {
		return 0, io.EOF
	}
	if c.files = append(c.files, wire.Files(control[:controlSize])...); len(c.files) > maxFiles {
		return 0, errors.New("descriptors came without the ring or share frames that claim them")
	}
	return n, nil
}

// claimFile takes the descriptor that came with a frame.
func (c *conn) claimFile(frame string) (*os.File, error) {
	if len(c.files) == 0 {
		return nil, retry(fmt.Errorf("a %s frame came without its memfd, or the daemon is out of descriptors", frame))
	}
	f := c.files[0]
	c.files = slices.Delete(c.files, 0, 1)
	return f, nil
}

// handleFrames handles the whole frames in data, and returns the rest.
func (c *conn) handleFrames(data []byte) (rest []byte, err error) {
	for c.request == nil {
		frame, size, err := wire.Split(data)
		if c.producer == nil && (err != nil || size > maxFirstFrame) {
			return nil, errNoHello
		}
		if err != nil || size > len(data) {
			return data, err
		}
		if c.producer != nil && isRecord(frame.Type) {
			size = c.socketRecords(data)
		} else if err := c.handleSession(frame); err != nil {
			return nil, err
		}
		data, c.position = data[size:], c.position+uint64(size)
	}
	return nil, nil
}

func (c *conn) socketRecords(data []byte) (size int) {
	if c.socketStream == nil {
		c.socketStream = new(c.producer.out.NewStream())
	}
	flushes := 0
	c.write(func(b *spewer.Batch) { size, flushes = c.records(b, *c.socketStream, c.position, data) })
	if flushes > 0 {
		err := c.producer.flush()
		if err != nil {
			sendText(c.socket, wire.ErrorSkipped, err)
		}
		for range flushes {
			_ = wire.Send(c.socket, wire.Frame{Type: wire.TypeFlushed}.Append(nil))
		}
	}
	return size
}
