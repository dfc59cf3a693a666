package attach

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"go.uber.org/zap"
	"pgregory.net/rapid"

	"github.com/perfspewd/perfspewd/internal/attach/hook"
	"github.com/perfspewd/perfspewd/internal/attach/object"
	"github.com/perfspewd/perfspewd/internal/attach/probe"
	"github.com/perfspewd/perfspewd/internal/testenv"
	"github.com/perfspewd/perfspewd/internal/wire"
)

var le = binary.LittleEndian

// A simulated JIT has a page for each slot: an entry, its object, and its code.
const (
	page, slots      = 4096, 4
	descriptorAt     = 64
	objectAt, codeAt = 64, 2048
	codeSize         = 16
)

// A simulation is a JIT, its probe, the clock and the daemon, around a real machine.
type simulation struct {
	*machine
	target *target
	source *source

	time    uint64
	pending news
	drops   probe.Drops
	// dropping loses the probe's events, and onRead runs before each read of memory.
	dropping, gone, isProbed bool
	onRead                   func()

	data       []byte
	registered map[int]byte // from a slot to the serial number that fills its code
	serial     byte

	room   int // of the dump, in functions
	loads  []*wire.Function
	log    []string
	closed []string
}

func newSimulation() *simulation {
	s := &simulation{
		time:       uint64(time.Hour),
		data:       make([]byte, (1+slots)*page),
		registered: map[int]byte{},
		room:       1000,
	}
	s.machine, s.target = newMachine(s), newTarget(1, simulatedFeed{s}, zap.NewNop())
	s.source = newSource(hook.GDB, zap.NewNop(), func() bool { return s.gone })
	return s
}

func (s *simulation) now() uint64 { s.time++; return s.time }

func (s *simulation) poll() news {
	n := s.pending
	s.pending, n.drops, n.time = news{}, s.drops.Registrations+s.drops.Removals, s.now()
	return n
}

func (s *simulation) post(inputs ...input) { s.pending.inputs = append(s.pending.inputs, inputs...) }

func (s *simulation) attach() *simulation {
	s.isProbed = true
	s.post(foundProcess{s.target}, foundSource{s.target, s.source}, probed{s.source, 1, simulatedProbe{s}},
		foundHooks{s.source, mapping{simulatedMemory{s}, []place{{addr: descriptorAt}}, s.now(), true}})
	return s
}

// pass runs the rounds that fall due within some time, and returns when the next is.
func (s *simulation) pass(d time.Duration) uint64 {
	end := s.time + uint64(d)
	for {
		next := s.round()
		if s.time = max(s.time, min(next, end)); next > end {
			return next
		}
	}
}

func (s *simulation) finish() Summary {
	s.post(lostProcess{s.target})
	s.round()
	return s.summary
}

func (s *simulation) slot(n int) []byte { return s.data[(1+n)*page:][:page] }

func (s *simulation) code(n int) []byte { return s.slot(n)[codeAt:][:codeSize] }

func (s *simulation) relink() {
	link := s.data[descriptorAt+16:]
	for _, n := range slices.Sorted(maps.Keys(s.registered)) {
		le.PutUint64(link, uint64((1+n)*page))
		link = s.slot(n)
	}
	le.PutUint64(link, 0)
}

func (s *simulation) send(e *probe.Event, drops *uint64) {
	if e.Probe, e.Time = 1, s.now(); s.isProbed && s.dropping {
		*drops++
	} else if s.isProbed {
		s.pending.events = append(s.pending.events, e)
	}
}

// add registers an Erlang module, the simplest of objects, with one function.
func (s *simulation) add(n int) {
	s.serial++
	entry := uint64((1 + n) * page)
	module := le.AppendUint32(le.AppendUint32(le.AppendUint64(le.AppendUint64(nil, 1), entry+codeAt), 1), codeSize)
	module = le.AppendUint32(le.AppendUint32(append(module, make([]byte, 12)...), codeSize), 0)
	module = fmt.Appendf(le.AppendUint16(module, 4), "f%03d\x00\x00", s.serial)
	copy(s.slot(n)[objectAt:], module)
	copy(s.slot(n)[16:], le.AppendUint64(le.AppendUint64(nil, entry+objectAt), uint64(len(module))))
	copy(s.code(n), bytes.Repeat([]byte{s.serial}, codeSize))
	s.registered[n] = s.serial
	s.relink()
	e := &probe.Event{Action: probe.Register, Entry: entry}
	e.Spans[probe.Object] = probe.Span{Addr: entry + objectAt, Size: uint64(len(module)), Data: module}
	e.Spans[probe.Code] = probe.Span{Addr: entry + codeAt, Size: codeSize, Data: slices.Clone(s.code(n))}
	s.send(e, &s.drops.Registrations)
}

func (s *simulation) remove(n int) {
	delete(s.registered, n)
	s.relink()
	s.send(&probe.Event{Action: probe.Unregister, Entry: uint64((1 + n) * page)}, &s.drops.Removals)
	copy(s.code(n), bytes.Repeat([]byte{0xff}, codeSize))
}

type (
	simulatedMemory struct{ *simulation }
	simulatedProbe  struct{ *simulation }
	simulatedFeed   struct{ *simulation }
)

func (s simulatedMemory) ReadAt(p []byte, addr int64) (int, error) {
	if s.onRead != nil {
		s.onRead()
	}
	if s.gone {
		return 0, io.EOF
	}
	return bytes.NewReader(s.data).ReadAt(p, addr)
}

func (s simulatedMemory) Close() error           { s.closed = append(s.closed, "memory"); return nil }
func (s simulatedProbe) Close()                  { s.closed = append(s.closed, "probe") }
func (s simulatedFeed) Close()                   { s.closed = append(s.closed, "feed") }
func (s simulatedProbe) AddDrops(d *probe.Drops) { *d = s.drops }
func (s simulatedFeed) Dump() (string, int)      { return "dump", len(s.loads) }

func (s simulatedFeed) Lose(n uint64) error {
	s.log = append(s.log, fmt.Sprint("lost:", n))
	return nil
}

func (s simulatedFeed) Load(functions ...*wire.Function) error {
	for _, f := range functions {
		if len(s.loads) == s.room {
			return errors.New("no space left on device")
		}
		s.loads, s.log = append(s.loads, f), append(s.log, f.Name)
	}
	return nil
}

func (s simulatedFeed) Unload(unloads ...wire.Unload) error {
	for _, u := range unloads {
		s.log = append(s.log, fmt.Sprint("unload:", u.Addr/page-1))
	}
	return nil
}

func (s *simulation) expect(t *testing.T, want string) {
	t.Helper()
	if got := strings.Join(s.log, " "); got != want {
		t.Fatalf("the daemon got %q, want %q", got, want)
	}
}

func TestMachineWritesSettledCode(t *testing.T) {
	s := newSimulation()
	s.add(0)
	s.attach().pass(time.Second)
	s.add(1)
	s.pass(90 * time.Millisecond)
	s.code(1)[0] = 0x77
	s.expect(t, "f001")
	if next := s.pass(20 * time.Millisecond); next != never {
		t.Errorf("with nothing to do, it wakes at %d", next)
	}
	if s.expect(t, "f001 f002"); s.loads[1].Code[0] != 0x77 || !s.loads[0].Replay || s.loads[1].Replay {
		t.Errorf("got %+v and %+v", s.loads[0], s.loads[1])
	}
	s.remove(0)
	s.add(0)
	s.remove(0)
	s.add(0)
	summary := s.finish()
	s.expect(t, "f001 f002 unload:0 f003 unload:0 f004")
	if summary.Functions != 4 || !slices.Equal(s.closed, []string{"probe", "memory", "feed"}) || len(s.byProbe) > 0 {
		t.Errorf("got %+v, and closed %v", summary, s.closed)
	}
}

func TestMachineDistrustsAReadThatRacesWithRemoval(t *testing.T) {
	for _, dropping := range []bool{false, true} {
		s := newSimulation().attach()
		s.pass(time.Second)
		s.add(0)
		s.round()
		s.dropping, s.onRead = dropping, func() { s.onRead = nil; s.remove(0) }
		if s.pass(time.Second); len(s.loads) != 1 || s.loads[0].Code[0] != 1 {
			t.Errorf("dropping %v: got %+v", dropping, s.loads)
		}
	}
}

func TestMachineRecoversOrCountsDrops(t *testing.T) {
	s := newSimulation().attach()
	s.pass(time.Second)
	s.dropping = true
	s.add(0)
	s.remove(0)
	s.add(1)
	s.pass(time.Second)
	if summary := s.finish(); summary.Lost != 1 {
		t.Errorf("got %+v", summary)
	}
	s.expect(t, "f002 lost:1")
}

func TestMachineKeepsTheProbesCopyAfterExit(t *testing.T) {
	s := newSimulation().attach()
	s.pass(time.Second)
	s.add(0)
	s.gone = true
	if summary := s.finish(); summary.Skipped > 0 || len(s.loads) != 1 || s.loads[0].Code[0] != 1 {
		t.Errorf("got %+v and %+v", summary, s.loads)
	}
}

func TestMachineReportsWhatTheDumpHolds(t *testing.T) {
	s := newSimulation().attach()
	for n := range slots {
		s.add(n)
	}
	s.room = 1
	if summary := s.finish(); summary.Functions != 1 || summary.Processes[0].Functions != 1 || summary.Failed == 0 {
		t.Errorf("got %+v", summary)
	}
}

func TestBatchWaitsForItsLinker(t *testing.T) {
	data, err := os.ReadFile("object/testdata/lli.bin")
	testenv.Check(t, err)
	functions, err := object.Parse(data)
	testenv.Check(t, err)
	main := functions[slices.IndexFunc(functions, func(f object.Function) bool { return f.Name == "main" })]
	main.Addr = 0
	for _, c := range []struct {
		code []byte
		age  uint64
		want bool
	}{{main.Bytes, linkTime, false}, {main.Bytes, linkTime + 1, true}, {bytes.Repeat([]byte{1}, 999), settleTime, true}} {
		b := &batch{state: watched}
		b.fill([]object.Function{main})
		if b.read(bytes.NewReader(c.code)); b.settle(c.age, false) != c.want {
			t.Errorf("at age %d, want ready to be %v", c.age, c.want)
		}
	}
}

// However a JIT's steps fall among the machine's reads, each function comes once
// and with its own code, and what is still registered is there.
func TestMachineUnderAnyOrder(t *testing.T) {
	testenv.Property(t, func(t *rapid.T) {
		s, announced := newSimulation(), 0
		mayDrop := rapid.Bool().Draw(t, "may drop")
		step := func() {
			n := rapid.IntRange(0, slots-1).Draw(t, "slot")
			if s.dropping = mayDrop && rapid.Bool().Draw(t, "drop"); s.registered[n] != 0 {
				s.remove(n)
			} else if s.add(n); s.isProbed {
				announced++
			}
		}
		for range rapid.IntRange(0, 3).Draw(t, "before") {
			step()
		}
		earlier, races := s.serial, rapid.IntRange(0, 20).Draw(t, "races")
		s.attach().onRead = func() {
			if races > 0 && rapid.Bool().Draw(t, "race") {
				races--
				step()
			}
		}
		for range rapid.IntRange(0, 30).Draw(t, "steps") {
			if step(); rapid.Bool().Draw(t, "run") {
				s.pass(time.Duration(rapid.IntRange(0, 120).Draw(t, "ms")) * time.Millisecond)
			}
		}
		s.onRead = nil
		s.pass(time.Minute)
		summary, seen, later := s.finish(), map[string]bool{}, 0
		for _, f := range s.loads {
			if seen[f.Name] || f.Code != nil && f.Name != fmt.Sprintf("f%03d", f.Code[0]) {
				t.Fatalf("%s came twice, or with the code %x: %v", f.Name, f.Code, s.log)
			}
			if seen[f.Name] = true; f.Name > fmt.Sprintf("f%03d", earlier) {
				later++
			}
		}
		for _, serial := range s.registered {
			if name := fmt.Sprintf("f%03d", serial); !seen[name] {
				t.Fatalf("%s is missing from %v", name, s.log)
			}
		}
		if later+int(summary.Lost) < announced || !mayDrop && summary.Lost > 0 {
			t.Fatalf("of %d announced, %d came, with %+v: %v", announced, later, summary, s.log)
		}
	})
}
