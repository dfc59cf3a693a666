package advice

import "github.com/perfspewd/perfspewd/internal/profile"

type function struct {
	pid    int
	symbol string
}

// samples holds the self samples of each compiled function.
type samples struct {
	byFunction map[function]int64
	inlined    map[function]int64 // by the name of the innermost inline frame
}

func countSamples(profile *profile.Profile) samples {
	s := samples{byFunction: map[function]int64{}, inlined: map[function]int64{}}
	if profile == nil {
		return s
	}
	for _, sample := range profile.Samples {
		leaf, pid := profile.Leaf(sample), profile.Threads[sample.Thread].PID
		s.byFunction[function{pid, leaf.Symbol}] += sample.Count
		if leaf.JIT() && len(leaf.Frames) > 1 {
			s.inlined[function{pid, leaf.Frames[0].Symbol}] += sample.Count
		}
	}
	return s
}

// credit gives a method the samples of its own code, and those where it is inlined.
func (s samples) credit(owner *Owner) {
	for _, name := range owner.Functions {
		owner.Samples += s.byFunction[function{owner.PID, name}]
	}
	if inlined := s.inlined[function{owner.PID, owner.Method}]; inlined > 0 {
		owner.Samples += inlined
		owner.Functions = append(owner.Functions, owner.Method)
	}
}
