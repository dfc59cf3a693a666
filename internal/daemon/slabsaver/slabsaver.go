// Package slabsaver is the daemon's extension that saves each JIT's feedback beside its dump.
package slabsaver

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/perfspewd/perfspewd/feedback"
	"github.com/perfspewd/perfspewd/internal/daemon"
	"github.com/perfspewd/perfspewd/internal/wire"
)

// New returns the extension, for one daemon.
func New() daemon.Extension {
	s := &saver{slabs: map[*daemon.Producer]int{}}
	return daemon.Extension{Kind: wire.ShareFeedback, Open: s.open}
}

type saver struct {
	mu    sync.Mutex
	slabs map[*daemon.Producer]int // how many each has shared
}

func (s *saver) open(p *daemon.Producer, memory []byte) (daemon.Shared, error) {
	if len(memory) < feedback.HeaderSize || len(memory) > feedback.MaxSize {
		return nil, fmt.Errorf("a feedback slab has %d to %d bytes, not %d", feedback.HeaderSize, feedback.MaxSize, len(memory))
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.slabs[p]++
	extension := strings.TrimPrefix(feedback.Extension, ".")
	// Two runtimes in one process, or one before and one after an exec, each keep their file.
	if n := s.slabs[p]; n > 1 {
		extension = fmt.Sprint(n, feedback.Extension)
	}
	return &slab{s, p, memory, extension}, nil
}

type slab struct {
	saver     *saver
	producer  *daemon.Producer
	memory    []byte
	extension string
}

// Flush saves the records up to any damage. If the header is ruined, the last file stays.
func (s *slab) Flush() error {
	if !feedback.Started(s.memory) {
		return nil
	}
	data, damage := feedback.Snapshot(bytes.NewReader(s.memory), int64(len(s.memory)))
	if damage != nil {
		damage = fmt.Errorf("cannot save all of its feedback slab: %w", damage)
	}
	if data == nil {
		return damage
	}
	feedback.ConvertTimes(data, s.producer.HostTime)
	return errors.Join(damage, s.producer.Save(s.extension, data))
}

func (s *slab) Close() error {
	s.saver.mu.Lock()
	delete(s.saver.slabs, s.producer)
	s.saver.mu.Unlock()
	return s.Flush()
}
