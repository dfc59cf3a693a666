package runtimes

import "slices"

// commonLowTiers are what many JITs call their first tiers.
var commonLowTiers = []string{"Interpreter", "Baseline", "BaselineInterpreter"}

// LowTier reports whether a runtime has a better tier for the hot code of this one.
func LowTier(tier string) bool {
	return slices.Contains(commonLowTiers, tier) ||
		slices.ContainsFunc(All, func(r *Runtime) bool { return slices.Contains(r.LowTiers, tier) })
}
