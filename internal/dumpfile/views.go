package dumpfile

import (
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/perfspewd/perfspewd/debuginfo"
	"github.com/perfspewd/perfspewd/internal/wire"
)

// GraphExtension ends the name of the file with a process's graphs for one IR extension.
const GraphExtension = ".jsonl"

// GraphIR is the IRName of graphs.
const GraphIR = "graph"

// GraphPath returns what a line table calls the graph at an offset of such a file.
func GraphPath(file string, offset int64) string { return fmt.Sprintf("%s#%d", file, offset) }

// ownGraph matches the name of a file with one function's graph, which is version 1.
var ownGraph = regexp.MustCompile(`^` + Prefix + `\d+-\d+\..*\.json$`)

// SplitGraph returns the file and the offset of the graph that a line table's path stands for.
func SplitGraph(path string) (file string, offset int64, ok bool) {
	if at := strings.LastIndex(path, GraphExtension+"#"); at >= 0 {
		file = path[:at+len(GraphExtension)]
		offset, err := strconv.ParseInt(path[len(file)+1:], 10, 64)
		return file, offset, err == nil && offset >= 0
	}
	return path, 0, strings.HasSuffix(path, ".json") && ownGraph.MatchString(filepath.Base(path))
}

// IRName returns the extension of an IR file of the daemon's, GraphIR for a graph, or "" for a source file.
func IRName(path string) string {
	if _, _, isGraph := SplitGraph(path); isGraph {
		return GraphIR
	}
	_, extension, _ := Split(path)
	return extension
}

// Views returns a closed table for each way in which a function's code is
// described: its source first, and then each IR.
func (f *Function) Views() []debuginfo.Table {
	names, views := []string{""}, []debuginfo.Table{{}}
	viewOf := make([]int, len(f.Lines.Files))
	for i, file := range f.Lines.Files {
		name := IRName(file)
		if viewOf[i] = slices.Index(names, name); viewOf[i] < 0 {
			viewOf[i], names, views = len(names), append(names, name), append(views, debuginfo.Table{})
		}
	}
	for _, e := range slices.Concat(f.Lines.Others, f.Lines.Entries) {
		view := &views[viewOf[e.File]]
		view.Entries = append(view.Entries, e)
	}
	for i := range views {
		views[i].Files, views[i].Frames = f.Lines.Files, f.Lines.Frames
		views[i].Close(uint32(len(f.Code)))
	}
	return slices.DeleteFunc(views, func(t debuginfo.Table) bool { return len(t.Entries) == 0 })
}

// patch gives a load's code the bytes that it had at the end of its life.
func (x *Index) patch(l *Load, code []byte) {
	until := l.Until
	for _, n := range x.Notes {
		if n.Kind != wire.NotePatch || n.Addr-l.Addr >= uint64(l.Size) || n.Time < l.Time {
			continue
		}
		if until == Forever {
			until = x.overwritten(l)
		}
		if n.Time < until {
			copy(code[n.Addr-l.Addr:], n.Text)
		}
	}
}

// overwritten returns when a later load first took some of l's bytes, or a time after all others.
func (x *Index) overwritten(l *Load) uint64 {
	until := uint64(Forever - 1)
	for i := range x.Loads {
		if o := &x.Loads[i]; o.Time > l.Time && o.Addr < l.Addr+uint64(l.Size) && l.Addr < o.Addr+uint64(o.Size) {
			until = min(until, o.Time)
		}
	}
	return until
}
