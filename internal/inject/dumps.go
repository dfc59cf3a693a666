package inject

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"runtime"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/perfspewd/perfspewd/internal/dumpfile"
	"github.com/perfspewd/perfspewd/internal/dumpfile/sidefile"
	"github.com/perfspewd/perfspewd/perfmap"
)

// A dump is a file of functions, and the process that it was found for.
type dump struct {
	found
	*dumpfile.Index // nil if it cannot be read
	process         *process
	marker          *mapping // nil if nobody mapped it
	stale           bool     // it is an earlier process's
	badUnwind       bool     // already reported
}

// A load is a function's arrival in a space.
type load struct {
	*dumpfile.Load
	dump     *dump
	order    int       // its index in the space
	function *function // once a sample reaches it
}

// readFunction reads a load from its dump, and closes the dump read before.
func (j *job) readFunction(l *load) (dumpfile.Function, error) {
	if j.lastRead != l.dump {
		j.lastRead.close()
		j.lastRead = l.dump
	}
	return l.dump.Function(l.Load)
}

func (d *dump) hasSideFile() bool {
	_, ok := stat(sidefile.Path(d.path))
	return ok
}

func (d *dump) close() {
	if d != nil {
		d.Close()
	}
}

func unwrapPath(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return pathErr.Err
	}
	return err
}

// findSources reads the dumps into the spaces, and finds the perf maps.
func (j *job) findSources() {
	l := j.listDirs()
	j.findDumps(l)
	if j.Flush != nil && slices.ContainsFunc(j.dumps, (*dump).hasSideFile) {
		j.Flush()
	}

	errs := make([]error, len(j.dumps))
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for i, d := range j.dumps {
		group.Go(func() error {
			d.Index, errs[i] = dumpfile.Open(d.path)
			return nil
		})
	}
	_ = group.Wait()

	for i, d := range j.dumps {
		if errs[i] == nil && j.fromEarlierProcess(d) {
			d.stale = true
			continue
		}
		if d.process.Dumps = append(d.process.Dumps, d.path); errs[i] != nil {
			j.report(Problem{Kind: "unreadable-dump", Path: d.path, Loses: true, InFile: true,
				Cause: fmt.Sprintf("the dump is left out (%v)", unwrapPath(errs[i]))})
		} else if j.setClock(d) {
			j.reportDamage(d)
			j.distribute(d)
		}
	}
	j.findMaps(l)
	var memory perfmap.Ranges[struct{}] // some JITs mprotect all of it for each function
	for s := range j.spaces {
		j.indexLoads(s)
		for _, sp := range s.loaded.spans {
			j.filter.add(sp)
		}
		for _, m := range s.mappings {
			if m.jit() {
				reserve(&memory, m.span)
			}
		}
	}
	for r := range memory.All() {
		j.filter.add(span{start: r.Start, end: r.End})
	}
}

func (j *job) reportDamage(d *dump) {
	j.result.Lost += d.Lost
	note := func(kind, format string, args ...any) {
		j.report(Problem{Kind: kind, Path: d.path, InFile: true, Cause: fmt.Sprintf(format, args...)})
	}
	if d.Torn != nil {
		note("torn-dump", "%v; using the %d functions before that", d.Torn, len(d.Loads))
	}
	if d.Malformed > 0 {
		note("malformed-record", "skipped %d records; the first is a %v", d.Malformed, d.FirstMalformed)
	}
	if d.Bias != 0 {
		note("shifted-lines", "corrected its line addresses, which were %#x too high", d.Bias)
	}
	if d.SideErr != nil {
		note("side-file", "inline frames and unloads may be missing (%v)", d.SideErr)
	}
	if d.Lost > 0 {
		note("lost-functions", "%d functions were lost before they reached the daemon", d.Lost)
	}
}

// distribute gives each load to the space that it happened in.
func (j *job) distribute(d *dump) {
	named, _ := dumpPID(d.path)
	if d.marker != nil {
		named, _ = dumpPID(d.marker.path)
	}
	j.result.Loads += len(d.Loads)
	foreign := 0
	for i := range d.Loads {
		l, p := &d.Loads[i], d.process
		// A forked child may write on under its own pid. In a pid namespace,
		// that pid says nothing about the host's processes.
		if l.PID != p.PID && l.PID != named && l.PID != d.Header.PID && l.PID != 0 {
			if p = j.processes[l.PID]; p == nil || named != d.process.PID && !j.descends(p, d.process) {
				foreign++
				continue
			}
		} else if d.marker != nil {
			// The dump is this program's, whatever its stamps say.
			l.Time = max(l.Time, d.marker.space.start)
		}
		s := p.spaceAt(l.Time)
		if first := p.firstSpace(); d.Side != nil && s.start < first.start {
			s, l.Time = first, first.start // inherited code, reported with its old stamps
		}
		if i == 0 {
			s.loads = slices.Grow(s.loads, len(d.Loads))
		}
		s.loads = append(s.loads, load{Load: l, dump: d})
	}
	if foreign > 0 && foreign == len(d.Loads) {
		j.report(Problem{Kind: "foreign-pid", Path: d.path, Offset: d.Loads[0].Offset, Loses: true,
			Cause: fmt.Sprintf("its functions belong to process %d, which is not in the recording", d.Loads[0].PID),
			Cure:  "write the JIT's own pid into each record"})
	}
}

func (j *job) descends(p, ancestor *process) bool {
	for range len(j.processes) {
		if p = j.processes[p.spaceAt(never).forker]; p == nil || p == ancestor {
			break
		}
	}
	return p == ancestor
}

func (j *job) indexLoads(s *space) {
	byTime := func(a, b load) int { return cmp.Compare(a.Time, b.Time) }
	if !slices.IsSortedFunc(s.loads, byTime) {
		slices.SortStableFunc(s.loads, byTime)
	}
	if len(s.Dumps) > 1 {
		j.mergeTwins(s)
	}
	spans := make([]span, len(s.loads))
	for i, l := range s.loads {
		s.loads[i].order = i
		spans[i] = span{l.Addr, l.Addr + uint64(l.Size), l.Time}
	}
	s.loaded = newTimeline(spans)
}

// mergeTwins makes one load of a function that two dumps describe, as when a
// JIT writes its own dump and is attached to as well. The load keeps the
// earlier time, and takes the later one's text only if that adds lines.
func (j *job) mergeTwins(s *space) {
	single := map[uint64]int{} // by address, the last kept load if it has no twin yet
	kept := s.loads[:0]
	for _, l := range s.loads {
		i, ok := single[l.Addr]
		if !ok || kept[i].dump == l.dump || kept[i].Size != l.Size || kept[i].Until <= l.Time || !j.sameFunction(&kept[i], &l) {
			single[l.Addr], kept = len(kept), append(kept, l)
			continue
		}
		delete(single, l.Addr)
		time, until := kept[i].Time, min(kept[i].Until, l.Until)
		if kept[i].DebugOffset == 0 && l.DebugOffset != 0 {
			kept[i] = l
		}
		kept[i].Time, kept[i].Until = time, until
	}
	s.loads = kept
}

// sameFunction compares two loads of one range. Each route has its own way to
// spell a name, so equal code is enough when the two come close together.
func (j *job) sameFunction(earlier, later *load) bool {
	f, err1 := j.readFunction(earlier)
	g, err2 := j.readFunction(later)
	return err1 == nil && err2 == nil && (f.Name == g.Name || later.Time-earlier.Time < second && slices.Equal(f.Code, g.Code))
}
