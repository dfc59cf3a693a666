package addrspace

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/perfspewd/perfspewd/internal/dumpfile"
)

// A Dump is a file of functions, and the process that it was found for.
type Dump struct {
	found
	*dumpfile.Index // nil if it cannot be read
	Process         *Process
	Marker          *Mapping // nil if nobody mapped it
	stale           bool     // it is an earlier process's
}

// Moved reports whether the dump is not where its marker says.
func (d *Dump) Moved() bool {
	recorded, ok := stat(d.Marker.Path)
	return !ok || recorded.id != d.id
}

// A load is a function's arrival in a space.
type load struct {
	*dumpfile.Load
	dump     *Dump
	function *Function // once it is asked for
}

// from returns a dump's index, and closes the dump that was read before.
func (r *Recording) from(d *Dump) *dumpfile.Index {
	if r.lastRead != d {
		r.lastRead.close()
		r.lastRead = d
	}
	return d.Index
}

func (d *Dump) hasSideFile() bool {
	_, ok := stat(dumpfile.SidePath(d.Path))
	return ok
}

func (d *Dump) close() {
	if d != nil {
		d.Close()
	}
}

// Cause returns an error without the path in it, for a message that names the file already.
func Cause(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return pathErr.Err
	}
	return err
}

// findSources reads the dumps into the spaces, and finds the perf maps.
func (r *Recording) findSources() {
	l := r.listDirs()
	r.findDumps(l)
	if r.Flush != nil && slices.ContainsFunc(r.Dumps, (*Dump).hasSideFile) {
		r.Flush()
	}

	errs := make([]error, len(r.Dumps))
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for i, d := range r.Dumps {
		group.Go(func() error {
			d.Index, errs[i] = r.OpenDump(d.Path)
			return nil
		})
	}
	_ = group.Wait()

	for i, d := range r.Dumps {
		if errs[i] == nil && r.fromEarlierProcess(d) {
			d.stale = true
			continue
		}
		if d.Process.Dumps = append(d.Process.Dumps, d); errs[i] != nil {
			p := Problem{Kind: "unreadable-dump", Path: d.Path, Loses: true, InFile: true,
				Cause: fmt.Sprintf("the dump is left out (%v)", Cause(errs[i]))}
			if errors.Is(errs[i], os.ErrPermission) {
				p.Cure = closedCure
			}
			r.report(p)
		} else if r.setClock(d) {
			r.reportDamage(d)
			r.distribute(d)
		}
	}
	r.findMaps(l)
	r.Dumps = slices.DeleteFunc(r.Dumps, func(d *Dump) bool { return d.stale })
	for s := range r.Spaces {
		r.indexLoads(s)
	}
}

func (r *Recording) reportDamage(d *Dump) {
	r.Lost += d.Lost
	note := func(kind, format string, args ...any) {
		r.report(Problem{Kind: kind, Path: d.Path, InFile: true, Mended: kind == "shifted-lines",
			Cause: fmt.Sprintf(format, args...)})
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
func (r *Recording) distribute(d *Dump) {
	named, _ := DumpPID(d.Path)
	if d.Marker != nil {
		named, _ = DumpPID(d.Marker.Path)
	}
	r.Loads += len(d.Loads)
	foreign := 0
	for i := range d.Loads {
		l, p := &d.Loads[i], d.Process
		// A forked child may write on under its own pid. In a pid namespace,
		// that pid says nothing about the host's processes.
		if l.PID != p.PID && l.PID != named && l.PID != d.Header.PID && l.PID != 0 {
			if p = r.processes[l.PID]; p == nil || named != d.Process.PID && !r.descends(p, d.Process) {
				foreign++
				continue
			}
		} else if d.Marker != nil {
			// The dump is this program's, whatever its stamps say.
			l.Time = max(l.Time, d.Marker.Space.Start)
		}
		s := p.spaceAt(l.Time)
		if first := p.firstSpace(); d.Side != nil && s.Start < first.Start {
			s, l.Time = first, first.Start // inherited code, reported with its old stamps
		}
		if i == 0 {
			s.loads = slices.Grow(s.loads, len(d.Loads))
		}
		s.loads = append(s.loads, load{Load: l, dump: d})
	}
	if foreign > 0 && foreign == len(d.Loads) {
		r.report(Problem{Kind: "foreign-pid", Path: d.Path, Offset: d.Loads[0].Offset, Loses: true,
			Cause: fmt.Sprintf("its functions belong to process %d, which is not in the recording", d.Loads[0].PID),
			Cure:  "write the JIT's own pid into each record"})
	}
}

func (r *Recording) descends(p, ancestor *Process) bool {
	for range len(r.processes) {
		if p = r.processes[p.spaceAt(Never).forker]; p == nil || p == ancestor {
			break
		}
	}
	return p == ancestor
}

func (r *Recording) indexLoads(s *Space) {
	byTime := func(a, b load) int { return cmp.Compare(a.Time, b.Time) }
	if !slices.IsSortedFunc(s.loads, byTime) {
		slices.SortStableFunc(s.loads, byTime)
	}
	if len(s.Dumps) > 1 {
		r.mergeTwins(s)
	}
	spans := make([]Span, len(s.loads))
	for i, l := range s.loads {
		spans[i] = Span{l.Addr, l.Addr + uint64(l.Size), l.Time}
	}
	s.loaded = newTimeline(spans)
}

// mergeTwins makes one load of a function that two dumps describe, as when a
// JIT writes its own dump and is attached to as well. The load keeps the
// earlier time, and takes the later one's text only if that adds lines.
func (r *Recording) mergeTwins(s *Space) {
	single := map[uint64]int{} // by address, the last kept load if it has no twin yet
	kept := s.loads[:0]
	for _, l := range s.loads {
		i, ok := single[l.Addr]
		if !ok || kept[i].dump == l.dump || kept[i].Size != l.Size || kept[i].Until <= l.Time || !r.sameFunction(&kept[i], &l) {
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
func (r *Recording) sameFunction(earlier, later *load) bool {
	f, err1 := r.from(earlier.dump).Function(earlier.Load)
	g, err2 := r.from(later.dump).Function(later.Load)
	return err1 == nil && err2 == nil && (f.Name == g.Name || later.Time-earlier.Time < second && slices.Equal(f.Code, g.Code))
}
