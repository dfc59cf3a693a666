package client

import (
	"os"

	"github.com/perfspewd/perfspewd/internal/wire"
	"github.com/perfspewd/perfspewd/internal/wire/shm"
)

type share struct {
	kind wire.ShareKind
	file *os.File
}

// Share returns zeroed memory that the daemon maps too, also after it restarts.
// It is for optional parts such as feedback probes; kind is from the protocol.
// The memory stays for the life of the process.
func (c *Client) Share(kind uint32, size int) ([]byte, error) {
	c.linking.Lock()
	defer c.linking.Unlock()
	if c.closed() {
		return nil, ErrNotConnected
	}
	file, err := shm.Create("perfspew-share", size)
	if err != nil {
		return nil, err
	}
	mem, err := shm.Map(file, int64(size))
	if err != nil {
		file.Close()
		return nil, err
	}
	s := share{wire.ShareKind(kind), file}
	c.shares = append(c.shares, s)
	c.offer(s.kind.Append(nil), file)
	return mem, nil
}
