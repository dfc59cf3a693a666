package inject

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/perfspewd/perfspewd/internal/addrspace"
)

const useOurs = "use `perfspewd inject`"

// predictStock reports what `perf inject --jit` and `perf report` get wrong in
// this recording, and Run does not.
func (g *Usage) predictStock() {
	stock := func(kind, path string, offset int64, cure, format string, args ...any) {
		if g.Bundled {
			return // It needs no inject.
		}
		g.report(addrspace.Problem{Kind: kind, Path: path, Offset: offset, Loses: true, StockOnly: true, Cause: fmt.Sprintf(format, args...), Cure: cure})
	}
	namingCure := "turn on the runtime's perf support"
	if !g.Bundled {
		namingCure += ", or use `perfspewd record`"
	}
	if g.Refusal != nil {
		return // all else follows from that
	}
	if g.File.Compressed() && len(g.Markers) > 0 {
		stock("compressed", g.Input, 0, "record without -z, or "+useOurs, "the recording is compressed, and perf inject then names nothing")
	}
	for _, d := range g.Dumps {
		if d.Marker == nil {
			stock("unmapped-dump", d.Path, 0, useOurs+" with --dir", "process %d never mapped this dump, so perf inject does not find it", d.Process.PID)
			continue
		}
		named, _ := addrspace.DumpPID(d.Marker.Path)
		if d.Moved() {
			stock("moved-dump", d.Path, 0, useOurs, "perf inject looks for this dump at %s", d.Marker.Path)
		} else if named != d.Process.PID && !slices.ContainsFunc(d.Process.Markers, hasOwnPID) {
			stock("pid-in-name", d.Path, 0, useOurs,
				"process %d mapped it under another pid, as in a pid namespace; perf inject ignores it once the process has exited", d.Process.PID)
		}
	}

	for _, process := range g.Processes() {
		p := g.tally(process)
		var erased, unseen tally
		for _, s := range process.Spaces {
			for _, u := range slices.SortedFunc(maps.Values(g.uses[s]), compareUses) {
				switch f, m := u.function, u.under; {
				case f == nil || m == nil:
				case u.mapIgnored() || f.Load == nil && stockDrops(m):
					unseen.add(u)
				case f.Load != nil && m.Time > f.Time && !stockDrops(m):
					erased.add(u)
				}
			}
		}
		if m := erased.first; m != nil {
			stock("erased-load", g.Input, g.FileOffset(m.RecordOffset), "stamp each load after its last mprotect, or "+useOurs,
				"%d samples of process %d lose their names: %s was mapped or made executable after the code was loaded", erased.samples, p.PID, m.Path)
		}
		if m := unseen.first; m != nil {
			stock("ignored-map", g.Input, g.FileOffset(m.RecordOffset), useOurs,
				"%d samples of process %d in %s are named only by a perf map, which perf does not apply there", unseen.samples, p.PID, m.Path)
		}
		if unnamed := p.JITSamples - p.NamedSamples; unnamed > 0 {
			// A few are in stubs that no JIT describes.
			g.report(addrspace.Problem{Kind: "unnamed-code", Path: g.Input, Loses: unnamed*20 > p.JITSamples,
				Cause: fmt.Sprintf("%d of the %d JIT samples of process %d are in code that no dump or map names at that time", unnamed, p.JITSamples, p.PID),
				Cure:  namingCure + "; a JIT must stamp each load before the code first runs"})
		}
	}
}

func hasOwnPID(m *addrspace.Mapping) bool {
	named, _ := addrspace.DumpPID(m.Path)
	return named == m.Space.PID
}

// stockDrops reports whether perf inject removes a mapping, as it does with
// private anonymous memory and memfds once their process has mapped a dump.
func stockDrops(m *addrspace.Mapping) bool {
	return (strings.HasPrefix(m.Path, "//anon") || strings.HasPrefix(m.Path, "/memfd:")) &&
		m.Time > 0 && m.Space.Markers != nil && m.Time >= m.Space.Markers[0].Time
}

// A tally counts samples, and keeps the mapping of the first.
type tally struct {
	samples uint64
	first   *addrspace.Mapping
}

func (t *tally) add(u *use) {
	if t.samples += u.samples; t.first == nil && u.samples > 0 {
		t.first = u.under
	}
}
