package advice

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/perfspewd/perfspewd/feedback"
	"github.com/perfspewd/perfspewd/internal/dumpfile"
)

// code holds the dump's loads, oldest first, at each address that a method claims. A move is another load.
type code map[uint64][]dumpfile.Summary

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
	x, err := dumpfile.Open(path)
	if err != nil {
		return c, fmt.Errorf("%s: %w", path, err)
	}
	defer x.Close()
	history, err := x.History()
	for _, load := range history {
		if loads, claimed := c[load.Addr]; claimed {
			c[load.Addr] = append(loads, load)
		}
	}
	if x.Torn != nil {
		err = fmt.Errorf("%s: %w", path, x.Torn)
	}
	return c, err
}

const unknownTime = 1<<64 - 1

// loadsOf adds the method's latest code where a full slab had no room for its record.
func loadsOf(m *feedback.Method) []feedback.Load {
	if m.Code == 0 || len(m.Loads) > 0 && m.Loads[len(m.Loads)-1].Address == m.Code {
		return m.Loads
	}
	return append(slices.Clip(m.Loads), feedback.Load{Address: m.Code, Time: unknownTime})
}

// claimed returns the load that is nearest in time to a claim, which may come before or after it.
func (c code) claimed(claim feedback.Load) *dumpfile.Summary {
	loads := c[claim.Address]
	i, _ := slices.BinarySearchFunc(loads, claim.Time, func(l dumpfile.Summary, time uint64) int {
		return cmp.Compare(l.Time, time)
	})
	// Code that was gone by then is another method's.
	earlier := i > 0 && (loads[i-1].Until >= claim.Time || claim.Time == unknownTime)
	switch {
	case earlier && (i == len(loads) || claim.Time-loads[i-1].Time <= loads[i].Time-claim.Time):
		return &loads[i-1]
	case i < len(loads):
		return &loads[i]
	}
	return nil
}

// names returns the names under which the profile shows a method's code.
func (c code) names(m *feedback.Method) []string {
	names := []string{}
	for _, claim := range loadsOf(m) {
		if load := c.claimed(claim); load != nil {
			names = append(names, load.Name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}
