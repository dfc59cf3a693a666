package runtimes

import (
	"slices"
	"sync"
)

// Tiers sorts a runtime's tiers. One that is in no list is a best tier of a program's own code.
type Tiers struct {
	// Helper tiers hold generated code that serves all of a program's functions.
	Helper []string
	// Interpreted tiers have frames that stand for functions that an interpreter runs.
	Interpreted []string
	// Low tiers are those that hot code should leave.
	Low []string
}

// tiers has those of all runtimes, after the words that many JITs share.
var tiers = sync.OnceValue(func() Tiers {
	all := Tiers{Helper: []string{"Stub"}, Interpreted: []string{"Interpreter"},
		Low: []string{"Interpreter", "Baseline", "BaselineInterpreter"}}
	for _, r := range All {
		all = Tiers{append(all.Helper, r.Tiers.Helper...), append(all.Interpreted, r.Tiers.Interpreted...),
			append(all.Low, r.Tiers.Low...)}
	}
	return all
})

// Interpreted reports whether a tier's frames stand for functions that an interpreter runs.
func Interpreted(tier string) bool { return slices.Contains(tiers().Interpreted, tier) }

// LowTier reports whether a runtime has a better tier for the hot code of this one.
func LowTier(tier string) bool { return slices.Contains(tiers().Low, tier) }
