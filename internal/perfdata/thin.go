package perfdata

import "math/rand/v2"

// A thinner picks from a sequence, each item with its own probability. It cuts
// the sequence into strata whose probabilities add up to one, and picks one item
// from each, at random (Deville's systematic sampling). So the picks are even in
// time, and cannot keep step with threads that take turns, as every n-th would.
type thinner struct {
	random *rand.Rand
	left   float64 // of the stratum
	picked bool    // in the stratum
}

func newThinner() *thinner { return &thinner{random: rand.New(rand.NewPCG(1, 2)), left: 1} }

func (t *thinner) pick(probability float64) bool {
	if probability >= 1 {
		return true
	}
	if probability < t.left {
		pick := !t.picked && t.random.Float64()*t.left < probability
		t.left, t.picked = t.left-probability, t.picked || pick
		return pick
	}
	// The item ends this stratum and begins the next. It can be the pick of only one.
	last, over := !t.picked, probability-t.left
	t.picked = !last && t.random.Float64()*(1-t.left) < over
	t.left = 1 - over
	return last || t.picked
}
