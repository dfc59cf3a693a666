package spewer

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/perfspewd/perfspewd/debuginfo"
	"github.com/perfspewd/perfspewd/internal/daemon/mapfile"
	"github.com/perfspewd/perfspewd/internal/dumpfile"
	"github.com/perfspewd/perfspewd/internal/proc"
	"github.com/perfspewd/perfspewd/internal/testenv"
	"github.com/perfspewd/perfspewd/internal/wire"
	"github.com/perfspewd/perfspewd/perfmap"
)

// A jit is the files of a sleeping process, with a model of its live code. Its clock ticks once for each record.
type jit struct {
	*testing.T
	*Output
	cmd    *exec.Cmd
	stream Stream
	clock  uint64
	loads  uint64
	live   map[uint64]string
}

func newSpewer(t *testing.T, limits Limits) *Spewer {
	s, err := New(t.TempDir(), limits, func() {})
	testenv.Check(t, err)
	t.Cleanup(s.Close)
	return s
}

func newJIT(t *testing.T, s *Spewer) *jit {
	j := &jit{T: t, cmd: exec.Command("sleep", "3600"), live: map[uint64]string{}}
	testenv.Check(t, j.cmd.Start())
	p, err := proc.Open(j.cmd.Process.Pid)
	testenv.Check(t, err)
	j.open(s, p)
	t.Cleanup(func() {
		j.exit()
		p.Close()
		os.Remove(perfmap.Path(p.PID))
	})
	return j
}

func (j *jit) open(s *Spewer, p *proc.Process) {
	var err error
	j.Output, err = s.Open(p, wire.HostMachine())
	testenv.Check(j.T, err)
	j.stream = j.NewStream()
}

func (j *jit) exit() {
	if j.cmd.ProcessState == nil {
		_ = j.cmd.Process.Kill()
		_ = j.cmd.Wait()
		j.Close(true)
	}
}

// restart goes on as a new daemon would after a crash.
func (j *jit) restart(meanwhile func()) {
	j.mu.Lock()
	j.closed = true
	j.perfMap.Close()
	j.closeFiles()
	j.mu.Unlock()
	meanwhile()
	j.open(j.spewer, j.process)
}

func (j *jit) tick() uint64 {
	j.clock++
	return j.clock
}

var inlined = debuginfo.Table{Files: []string{"a"}, Frames: []debuginfo.Frame{{Name: "g"}},
	Entries: []debuginfo.Entry{{Line: 9, Frame: 1}}}

func (j *jit) load(b *Batch, addr uint64) {
	f := &wire.Function{Time: j.tick(), Addr: addr, Size: 16, Name: fmt.Sprint("function number ", j.clock)}
	if j.clock%100 == 0 {
		f.Lines = debuginfo.Table{Files: inlined.Files, Frames: inlined.Frames, Entries: slices.Clone(inlined.Entries)}
	}
	if err := b.Load(j.stream.Index(8*j.clock), f); err != nil {
		j.Error(err)
	}
	j.live[addr], j.loads = f.Name, j.loads+1
}

// repeat calls step in batches.
func (j *jit) repeat(count int, step func(*Batch)) (err error) {
	for ; count > 0; count -= 1000 {
		err = errors.Join(err, j.Do(func(b *Batch) {
			for range min(count, 1000) {
				step(b)
			}
		}))
	}
	return err
}

func (j *jit) grow(count int) error { return j.repeat(count, func(b *Batch) { j.load(b, 16*j.clock) }) }

// churn replaces random functions: mostly at a new address, but also by a move or in place.
func (j *jit) churn(random *rand.Rand, count int) {
	addrs := slices.Sorted(maps.Keys(j.live))
	testenv.Check(j.T, j.repeat(count, func(b *Batch) {
		addr := &addrs[random.IntN(len(addrs))]
		old, name, next := *addr, j.live[*addr], 16*j.clock
		delete(j.live, old)
		switch random.IntN(16) {
		case 0:
			j.load(b, old)
		case 1:
			testenv.Check(j.T, b.Move(j.stream.Index(8*j.tick()), wire.Move{Time: j.clock, From: old, To: next}))
			j.live[next], j.loads, *addr = name, j.loads+1, next
		default:
			b.Unload(wire.Unload{Time: j.tick(), Addr: old})
			j.load(b, next)
			*addr = next
		}
	}))
}

// checkMap expects each live function once, and returns the number of lines.
func (j *jit) checkMap() int {
	j.Helper()
	testenv.Check(j.T, j.Flush())
	var lines perfmap.Ranges[string]
	_, err := mapfile.Read(j.process.PID, j.dir.Owner, func(e perfmap.Entry, _ mapfile.Stamp) {
		if lines.Set(perfmap.Range[string]{Start: e.Start, End: e.Start + e.Size, Value: e.Name}) {
			j.Fatalf("%+v overlaps another line", e)
		}
	})
	testenv.Check(j.T, err)
	for addr, name := range j.live {
		if r, _ := lines.Find(addr); r.Value != name {
			j.Fatalf("the map has %q at %#x, want %q", r.Value, addr, name)
		}
	}
	if lines.Len() != j.symbols.Len() {
		j.Fatalf("the map has %d lines for %d ranges", lines.Len(), j.symbols.Len())
	}
	return lines.Len()
}

// liveAt returns the names in an index by address at a time, and counts their inline frames.
func liveAt(t *testing.T, x *dumpfile.Index, time uint64) (names map[uint64]string, inlines int) {
	latest := map[uint64]*dumpfile.Load{}
	for i := range x.Loads {
		if l := &x.Loads[i]; l.Time <= time {
			latest[l.Addr] = l
		}
	}
	names = map[uint64]string{}
	for addr, l := range latest {
		if l.Until > time {
			f, err := x.Function(l)
			testenv.Check(t, err)
			names[addr], inlines = f.Name, inlines+len(f.Lines.Frames)
		}
	}
	return names, inlines
}

func TestCostsFollowTheLiveCodeAndTheDumpKeepsAll(t *testing.T) {
	s, random := newSpewer(t, Limits{}), rand.New(rand.NewPCG(1, 2))
	j := newJIT(t, s)
	testenv.Check(t, j.grow(500))
	moments := map[uint64]map[uint64]string{}
	for round := range 5 {
		j.churn(random, 20_000)
		moments[j.clock] = maps.Clone(j.live)
		if round == 3 {
			j.restart(func() {})
		}
		lines := j.checkMap()
		if lines > 500+2*remembered+minSweep+1000 || round > 0 && lines < remembered ||
			j.account.memory.Load() > int64(200*lines) {
			t.Errorf("after round %d, %d lines and %d bytes", round, lines, j.account.memory.Load())
		}
	}
	if stats := j.Stats(); stats.Functions != j.loads || stats.Lost != 0 {
		t.Errorf("%+v, of %d loads", stats, j.loads)
	}

	whole, err := dumpfile.Open(j.DumpPath())
	testenv.Check(t, err)
	defer whole.Close()
	if len(whole.Loads) != int(j.loads) {
		t.Errorf("the dump has %d of %d loads", len(whole.Loads), j.loads)
	}
	for time, want := range moments {
		x, err := dumpfile.OpenSince(j.DumpPath(), time)
		testenv.Check(t, err)
		got, inlines := liveAt(t, x, time)
		_, wantInlines := liveAt(t, whole, time)
		if x.Close(); !maps.Equal(got, want) || inlines != wantInlines {
			t.Errorf("at %d, %d functions with %d inlined, want %d with %d",
				time, len(got), inlines, len(want), wantInlines)
		}
		if before := time - x.Checkpoint.Horizon; before > 4*minSweep {
			t.Errorf("it read from %d ticks before %d", before, time)
		}

		at, err := dumpfile.NewAt("", j.dump.handle, j.side.handle, time)
		if err != nil || len(at.Loads) > 3*minSweep {
			t.Errorf("a fork at %d reads %d loads: %v", time, len(at.Loads), err)
		}
		child := newJIT(t, s)
		origin := wire.Origin{PID: uint32(j.process.PID), Token: j.Token(), Forked: time, Connected: j.clock}
		testenv.Check(t, child.Inherit(origin, j.process))
		if child.live = want; child.checkMap() != len(want) {
			t.Errorf("a child from %d has other functions too", time)
		}
	}
}

func TestALargeMapIsPatchedInPlace(t *testing.T) {
	j, random := newJIT(t, newSpewer(t, Limits{})), rand.New(rand.NewPCG(3, 4))
	for _, slot := range random.Perm(40) { // so that the lines are not in order
		addr := uint64(slot) * 16 * 1000
		testenv.Check(t, j.repeat(1000, func(b *Batch) { j.load(b, addr); addr += 16 }))
	}
	before, err := os.Stat(j.perfMap.Path())
	testenv.Check(t, err)
	for round := range 5 {
		testenv.Check(t, j.repeat(1+4*round, func(b *Batch) {
			addr := 16 * random.Uint64N(1+uint64(round)*9999)
			j.load(b, addr)
			if random.IntN(2) == 0 { // one that cuts it in two
				inner := &wire.Function{Time: j.tick(), Addr: addr + 4, Size: 4}
				testenv.Check(t, b.Load(j.stream.Index(8*j.clock), inner))
			}
		}))
		j.checkMap()
	}
	after, err := os.Stat(j.perfMap.Path())
	if err != nil || !os.SameFile(before, after) || after.Size() > before.Size()+16<<10 {
		t.Errorf("the map was rewritten: %v", err)
	}
}

func TestFilesOfVersion1AreContinued(t *testing.T) {
	j := newJIT(t, newSpewer(t, Limits{}))
	testenv.Check(t, j.grow(200))
	path, at := dumpfile.SidePath(j.DumpPath()), int(j.latestAt)
	j.restart(func() {
		side, err := os.ReadFile(path)
		testenv.Check(t, err)
		side[16] = 1
		testenv.Check(t, os.WriteFile(path, slices.Delete(side, at, at+len(j.latest.Append(nil))), 0o600))
	})
	j.churn(rand.New(rand.NewPCG(5, 6)), 2*minSweep)
	j.checkMap()
	x, err := dumpfile.OpenSince(j.DumpPath(), j.clock)
	testenv.Check(t, err)
	defer x.Close()
	if got, _ := liveAt(t, x, j.clock); !maps.Equal(got, j.live) || x.SideErr != nil || x.Checkpoint.DumpEnd != 0 {
		t.Errorf("%d functions, %v", len(got), x.SideErr)
	}
}

func TestABatchThatFailsLeavesEveryFileAsItWas(t *testing.T) {
	j := newJIT(t, newSpewer(t, Limits{}))
	testenv.Check(t, j.grow(10))
	side, err := os.ReadFile(j.side.handle.Name())
	testenv.Check(t, err)
	writable := j.dump.handle
	j.dump.handle, err = os.Open(j.DumpPath())
	testenv.Check(t, err)
	if j.grow(200) == nil {
		t.Error("it wrote to a file that is open for reading")
	}
	j.dump.handle.Close()
	j.dump.handle = writable
	if after, _ := os.ReadFile(j.side.handle.Name()); len(after) != len(side) || j.Stats().Lost != 200 {
		t.Errorf("the side file went from %d to %d bytes; %+v", len(side), len(after), j.Stats())
	}
	testenv.Check(t, j.grow(10))
	x, err := dumpfile.Open(j.DumpPath())
	if err != nil || len(x.Loads) != 20 || x.Lost != 200 {
		t.Errorf("%+v, %v", x.SideFacts, err)
	}
}

func TestCleanFreesRoomAtOnce(t *testing.T) {
	s := newSpewer(t, Limits{Bytes: 100_000})
	first, second := newJIT(t, s), newJIT(t, s)
	if err := first.grow(1000); err == nil || !strings.Contains(err.Error(), "running producers") {
		t.Fatal(err)
	}
	first.exit()
	if err := second.grow(100); err == nil || !strings.Contains(err.Error(), "`perfspewd clean --older-than 0`") {
		t.Fatal(err)
	}
	var removed bytes.Buffer
	cleaner := Cleaner{Before: second.process.Started().AddDate(1, 0, 0),
		Removed: func(path string, _ int64) { removed.WriteString(path) }}
	testenv.Check(t, cleaner.Clean(s.Dir()))
	testenv.Contains(t, removed.String(), first.DumpPath(), perfmap.Path(first.process.PID))
	testenv.Check(t, newJIT(t, s).grow(100))
}
