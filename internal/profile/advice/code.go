package advice

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"syscall"

	"github.com/perfspewd/perfspewd/feedback"
	"github.com/perfspewd/perfspewd/jitdump"
)

type namedLoad struct {
	time uint64
	name string
}

// code holds the dump's loads, oldest first, at each address that a method claims.
type code map[uint64][]namedLoad

// readCode reads a process's dump. With an error, it returns the loads before it.
func readCode(path string, p *feedback.Profile) (code, error) {
	c := make(code, len(p.Methods))
	for _, m := range p.Methods {
		for _, load := range loadsOf(m) {
			c[load.Address] = nil
		}
	}
	if len(c) == 0 {
		return c, nil
	}
	// A bundle may come from anywhere, and opening a FIFO would wait.
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return c, err
	}
	defer file.Close()
	reader, err := jitdump.NewReader(file)
	for err == nil {
		var record jitdump.Record
		record, err = reader.Next()
		if load, ok := record.(*jitdump.Load); ok {
			if loads, claimed := c[load.Addr]; claimed {
				c[load.Addr] = append(loads, namedLoad{load.Timestamp, load.Name})
			}
		}
	}
	for _, loads := range c {
		slices.SortFunc(loads, func(a, b namedLoad) int { return cmp.Compare(a.time, b.time) })
	}
	if errors.Is(err, io.EOF) {
		return c, nil
	}
	return c, fmt.Errorf("%s: %w", path, err)
}

// loadsOf adds the method's latest code where a full slab had no room for its record.
func loadsOf(m *feedback.Method) []feedback.Load {
	if m.Code == 0 || len(m.Loads) > 0 && m.Loads[len(m.Loads)-1].Address == m.Code {
		return m.Loads
	}
	return append(slices.Clip(m.Loads), feedback.Load{Address: m.Code, Time: 1<<64 - 1})
}

// names returns the names under which the profile shows a method's code.
func (c code) names(m *feedback.Method) []string {
	names := []string{}
	for _, claim := range loadsOf(m) {
		loads := c[claim.Address]
		if len(loads) == 0 {
			continue
		}
		i, _ := slices.BinarySearchFunc(loads, claim.Time, func(l namedLoad, time uint64) int { return cmp.Compare(l.time, time) })
		if i == len(loads) || i > 0 && claim.Time-loads[i-1].time <= loads[i].time-claim.Time {
			i--
		}
		names = append(names, loads[i].name)
	}
	slices.Sort(names)
	return slices.Compact(names)
}
