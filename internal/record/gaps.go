package record

import (
	"path"
	"slices"

	"github.com/perfspewd/perfspewd/internal/profile"
)

const (
	noAgent = "JVM code has names but no lines, as " + agentName + " is neither beside this program nor in ../lib/perfspewd; install the .deb or the tarball, or run make"
	noNode  = "JavaScript has no names, as this node would print V8's log on stdout in a folder that it cannot write to; run it in a writable one"
	// The kernel finds a trampoline only by the frame pointers of the C code that it calls.
	noPython = "Python functions have no names; that takes Python 3.12 or later, and --perf-arg=--call-graph=dwarf if it was built without frame pointers"
)

// explainGaps warns of each runtime that ran with less than its full switch.
func (s *session) explainGaps(p *profile.Profile) {
	ran := func(object string) bool {
		return slices.ContainsFunc(p.Locations, func(l *profile.Location) bool { return path.Base(l.Object) == object })
	}
	if s.agent == "" && ran("libjvm.so") && !slices.Contains(s.bundle.Warnings, noAgent) {
		s.warn(noAgent)
	}
	if s.nodeLogsToStdout && ran("node") {
		s.warn(noNode)
	}
	// A helper script or a start-up is not worth a word.
	const leastPercent = 5
	var nameless, all profile.Cost
	for i := range p.Samples {
		sample := &p.Samples[i]
		all.Add(sample)
		if sample.Owner().InterpretsPython() {
			nameless.Add(sample)
		}
	}
	if nameless.Percent(all) >= leastPercent {
		s.warn(noPython)
	}
}
