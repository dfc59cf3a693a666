package attach

import (
	"go.uber.org/zap"

	"github.com/perfspewd/perfspewd/internal/wire"
)

// A feed is a daemon.Feed.
type feed interface {
	Load(...*wire.Function) error
	Unload(...wire.Unload) error
	Lose(uint64) error
	Dump() (path string, functions int)
	Close()
}

// A write is a batch's functions, its removal, or both in that order.
type write struct {
	loads   []*wire.Function
	unloads []wire.Unload
}

// An output gathers the functions of one process into few calls of its feed.
type output struct {
	pid    int
	feed   feed
	log    *zap.Logger
	dumped dumped
	// foreign has the addresses whose code was in a dump already, and so is not ours to unload.
	foreign map[uint64]bool
	// Only one of these has anything, as their order matters.
	loads   []*wire.Function
	unloads []wire.Unload

	failures int
}

func newTarget(pid int, f feed, log *zap.Logger) *target {
	return &target{output: output{pid: pid, feed: f, log: log, foreign: map[uint64]bool{}}}
}

func (o *output) write(writes []write) {
	o.dumped.stale = true
	for _, w := range writes {
		for _, f := range w.loads {
			if o.dumped.has(extent{f.Addr, uint64(f.Size)}) {
				o.foreign[f.Addr] = true
				continue
			}
			delete(o.foreign, f.Addr)
			o.flushUnloads()
			o.loads = append(o.loads, f)
		}
		for _, u := range w.unloads {
			if !o.foreign[u.Addr] {
				o.flushLoads()
				o.unloads = append(o.unloads, u)
			}
			delete(o.foreign, u.Addr)
		}
	}
	o.flushLoads()
	o.flushUnloads()
}

func (o *output) flushLoads() {
	if len(o.loads) > 0 {
		o.report(o.feed.Load(o.loads...))
		o.loads = nil
	}
}

func (o *output) flushUnloads() {
	if len(o.unloads) > 0 {
		o.report(o.feed.Unload(o.unloads...))
		o.unloads = nil
	}
}

func (o *output) lose(n uint64) { o.report(o.feed.Lose(n)) }

// report logs an error of the daemon's, which counts what it has lost.
func (o *output) report(err error) {
	if err == nil {
		return
	}
	if o.failures++; o.failures <= maxWarnings {
		o.log.Error("cannot write", zap.Error(err))
	}
}

// close returns what the dump holds, which on a full disk is less than it was sent.
func (o *output) close() Process {
	path, functions := o.feed.Dump()
	o.feed.Close()
	o.dumped.close()
	return Process{PID: o.pid, Functions: functions, Dump: path}
}
