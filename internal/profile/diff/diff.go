// Package diff finds the functions whose cost differs between two profiles.
package diff

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"path"
	"regexp"
	"slices"

	"github.com/perfspewd/perfspewd/internal/profile"
)

const (
	// significance is the standard errors that a change must exceed. Chance does
	// that for about one function in 2,000, and at most 100 reach minShare.
	significance = 3.3

	// minShare is the part of the whole profile that a change must amount to.
	// Below it lie compilers and collectors, whose work differs from run to run.
	minShare = 0.02

	// A change in the machine's speed is read from at least minWitnesses
	// functions of witnessSamples each, and is believed up to maxDrift.
	minWitnesses   = 3
	witnessSamples = 50
	maxDrift       = 1.25
)

// Change is one function's own cost in both profiles.
type Change struct {
	Name, Place string
	Base, New   profile.Cost
}

// Result is a comparison.
type Result struct {
	Event, Unit string
	Base, New   profile.Cost
	// Drift is the factor by which the typical function's cost changed, which is
	// put down to the machine. It is 1 if it is unknown or was not asked for.
	Drift float64
	// Changes holds those beyond noise and drift, the largest first.
	Changes []Change
}

// Compare matches the functions of two profiles. If absolute is set, it assumes
// that both ran on equally fast machines.
func Compare(base, next *profile.Profile, absolute bool) (*Result, error) {
	if base.UserOnly != next.UserOnly {
		base, next = withoutKernel(base), withoutKernel(next)
	}
	r := &Result{Event: base.Event, Unit: base.Unit, Base: base.Sum().All, New: next.Sum().All, Drift: 1}
	switch {
	case r.Base.Value == 0 || r.New.Value == 0:
		return nil, errors.New("a profile has no samples, so nothing can be compared; record a longer run")
	case base.Unit != next.Unit || base.Unit != profile.Nanoseconds && base.Event != next.Event:
		return nil, fmt.Errorf("the profiles count different events, %q and %q; record both with --perf-arg=-ecpu-clock", base.Event, next.Event)
	}
	all := match(base, next)
	if !absolute {
		r.Drift = drift(all)
	}
	for _, c := range all {
		// Drift can excuse a change, but never makes one.
		if slower := c.excess(1) > 0; r.beyondNoise(c, 1) && r.beyondNoise(c, r.Drift) && slower == (c.excess(r.Drift) > 0) {
			r.Changes = append(r.Changes, c)
		}
	}
	slices.SortStableFunc(r.Changes, func(a, b Change) int { return cmp.Compare(math.Abs(b.excess(1)), math.Abs(a.excess(1))) })
	return r, nil
}

// withoutKernel makes root's recording comparable with a plain user's.
func withoutKernel(p *profile.Profile) *profile.Profile {
	user := *p
	user.Samples = slices.DeleteFunc(slices.Clone(p.Samples), func(s profile.Sample) bool { return p.Leaf(s).Tier == profile.Kernel })
	return &user
}

// Regressions returns the changes that are more than percent slower.
func (r *Result) Regressions(percent float64) []Change {
	return slices.DeleteFunc(slices.Clone(r.Changes), func(c Change) bool {
		return c.excess(max(1, r.Drift)*(1+percent/100)) <= 0
	})
}

// excess is the new cost less the old one times scale.
func (c Change) excess(scale float64) float64 {
	return float64(c.New.Value) - scale*float64(c.Base.Value)
}

func (r *Result) beyondNoise(c Change, scale float64) bool {
	// Counts are taken as Poisson: n samples of total value v have variance v²/n.
	variance := func(cost profile.Cost) float64 {
		return float64(cost.Value) * float64(cost.Value) / float64(max(1, cost.Count))
	}
	noise := math.Sqrt(variance(c.New) + scale*scale*variance(c.Base))
	return math.Abs(c.excess(scale)) > max(significance*noise, minShare*float64(min(r.Base.Value, r.New.Value)))
}

func drift(changes []Change) float64 {
	var ratios []float64
	for _, c := range changes {
		if min(c.Base.Count, c.New.Count) >= witnessSamples && c.Base.Value > 0 {
			ratios = append(ratios, float64(c.New.Value)/float64(c.Base.Value))
		}
	}
	n := len(ratios)
	if n < minWitnesses {
		return 1
	}
	slices.Sort(ratios)
	return min(max((ratios[n/2]+ratios[(n-1)/2])/2, 1/maxDrift), maxDrift)
}

// volatile matches what differs between two runs or builds of one function:
// addresses, the numbers of lambdas and stubs, and compilers' clone suffixes.
var volatile = regexp.MustCompile(`[/.]?0x[0-9a-f]{6,}|(\$\$Lambda)\$\d+|(stub)<\d+>|\.(?:isra|part|constprop|lto_priv|llvm)\.\d+`)

// soVersion matches the end of libc.so.6.
var soVersion = regexp.MustCompile(`(\.so)[.\d]+$`)

// match pairs functions by name and by the last part of their file's path, as
// two checkouts may lie in different places.
func match(base, next *profile.Profile) []Change {
	type key struct{ name, file string }
	var changes []Change
	index := map[key]int{}
	for side, p := range []*profile.Profile{base, next} {
		for _, c := range p.Sum().Functions {
			if c.Self.Count == 0 {
				continue
			}
			k := key{name: volatile.ReplaceAllString(c.Name, "$1$2")}
			if c.Origin != "" {
				k.file = soVersion.ReplaceAllString(path.Base(c.Origin), "$1")
			}
			i, ok := index[k]
			if !ok {
				i, index[k] = len(changes), len(changes)
				changes = append(changes, Change{Name: k.name, Place: k.file})
			}
			cost := [...]*profile.Cost{&changes[i].Base, &changes[i].New}[side]
			cost.Count += c.Self.Count
			cost.Value += c.Self.Value
		}
	}
	return changes
}
