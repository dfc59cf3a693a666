package daemon_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/perfspewd/perfspewd/client"
	"github.com/perfspewd/perfspewd/debuginfo"
	"github.com/perfspewd/perfspewd/internal/daemon"
	"github.com/perfspewd/perfspewd/internal/daemon/spewer"
	"github.com/perfspewd/perfspewd/internal/testenv"
	"github.com/perfspewd/perfspewd/internal/wire"
	"github.com/perfspewd/perfspewd/internal/wire/ring"
	"github.com/perfspewd/perfspewd/jitdump"
	"github.com/perfspewd/perfspewd/lock"
	"github.com/perfspewd/perfspewd/perfmap"
)

func TestTheNewestLoadWinsInTheMap(t *testing.T) {
	r := start(t)
	p, other := r.hello(), r.hello()
	delayed := loadFrame("delayed", 0x1140, 0x100)
	p.send(loadFrame("older", 0x1000, 0x100), loadFrame("newer", 0x1080, 0x100), loadFrame("inner", 0x1010, 0x10),
		wire.Unload{Addr: 0x1010}.Append(nil))
	r.expectMap("1000 10 older\n1010 10 inner\n1020 60 older\n1080 100 newer\n")
	other.send(delayed)
	r.expectMap("1000 10 older\n1010 10 inner\n1020 60 older\n1080 100 newer\n1180 c0 delayed\n")
	r.expectNames("older", "newer", "inner", "delayed") // two connections, one dump

	p.send(loadFrame("unasked", 0x1000, 0x1000))
	path := r.Status().Producers[0].Files[2]
	testenv.Eventually(t, "the map catches up with no flush", func() bool { return string(r.read(path)) == "1000 1000 unasked\n" })
}

func TestReloadingOneAddressLeavesMemoryAndTheMapFlat(t *testing.T) {
	r := start(t)
	c := r.client()
	heap := func(loads int) uint64 {
		for i := range loads {
			testenv.Check(t, c.LoadFunction(&client.Function{Name: fmt.Sprint("version ", loads-i), Addr: 0x1000, Size: 1}))
		}
		r.expectMap("1000 1 version 1\n")
		runtime.GC()
		var stats runtime.MemStats
		runtime.ReadMemStats(&stats)
		return stats.HeapObjects
	}
	if before, after := heap(5000), heap(50_000); after > before+2000 {
		t.Errorf("the heap grew from %d to %d objects", before, after)
	}
}

func TestNamesAndMissingBytesAreMadeSafe(t *testing.T) {
	r := start(t)
	long := strings.Repeat("é", spewer.MaxName)
	r.hello().send(loadFrame("a\nb\x00c\xff", 0x10, 3), loadFrame("", 0x20, 1), loadFrame("empty", 0x30, 0), loadFrame(long, 0x40, 1))
	r.expectNames("a b c\ufffd", "*", long[:spewer.MaxName-4]+"…")
	if code := r.functions()[0].Code; !bytes.Equal(code, []byte{0, 0, 0}) {
		t.Errorf("code %x", code)
	}
	testenv.Contains(t, string(r.read(r.producer().Files[2])), "10 3 a b c\ufffd\n20 1 *  \n")
}

func TestUnwindDataNeverCostsANeighbourItsName(t *testing.T) {
	r := start(t)
	c := r.client()
	for _, addr := range []uintptr{0x1040, 0x1000} {
		testenv.Check(t, c.LoadFunction(&client.Function{Name: "f", Addr: addr, Size: 64, CFI: []byte{0}}))
	}
	testenv.Check(t, c.Move(0x1000, 0x2000, nil))
	if f := r.functions(); f[0].Claim() <= 64 || f[1].Claim() != 64 || f[2].Claim() != f[0].Claim() {
		t.Errorf("they claim %d, %d and %d bytes", f[0].Claim(), f[1].Claim(), f[2].Claim())
	}
}

// attach writes a function some time after it came, when its neighbour may be gone.
func TestUnwindDataSparesANeighbourThatLivedAtTheLoad(t *testing.T) {
	r := start(t)
	load := func(addr, time uint64) []byte {
		return (&wire.Function{Addr: addr, Time: time, Size: 64, CFI: []byte{0}}).Append(nil)
	}
	r.hello().send(load(0x1040, 1), wire.Unload{Addr: 0x1040, Time: 5}.Append(nil), load(0x1000, 4), load(0x1000, 6))
	if f := r.functions(); f[1].Claim() != 64 || f[2].Claim() <= 64 {
		t.Errorf("they claim %d and %d bytes", f[1].Claim(), f[2].Claim())
	}
}

func TestAMoveKeepsWhatIsStillInItsBatch(t *testing.T) {
	r := start(t)
	lines := debuginfo.Table{Files: []string{"a"}, Frames: []debuginfo.Frame{{Name: "g", Line: 2}}, Entries: []debuginfo.Entry{{Line: 9, Frame: 1}}}
	code := bytes.Repeat([]byte("code"), 2000)
	r.hello().send((&wire.Function{Name: "f", Addr: 0x10000, Size: 8000, Code: code, Lines: lines}).Append(nil),
		(&wire.Move{From: 0x10000, To: 0x20000}).Append(nil), (&wire.Move{From: 0x20000, To: 0x30000}).Append(nil))
	at, err := daemon.Control{Socket: r.Socket()}.Lookup(os.Getpid(), 0x30001)
	if got := fmt.Sprint(at, err); got != "{f 0x30000 8000 [{g a 9 0} { a 2 0}]} <nil>" || !bytes.Equal(r.functions()[2].Code, code) {
		t.Error(got)
	}
}

func TestAMoveDoesNotReviveUnloadedCode(t *testing.T) {
	r := start(t)
	p := r.hello()
	p.send(loadFrame("old", 0x10, 1), wire.Unload{Time: wire.Now(), Addr: 0x10}.Append(nil), (&wire.Move{Time: wire.Now() + 1, From: 0x10, To: 0x20}).Append(nil))
	testenv.Contains(t, string(p.expect(wire.TypeError).Body), "no function starts there")
	r.expectNames("old")
}

func TestAWaitingProducerHearsOfProgress(t *testing.T) {
	r := start(t)
	p := r.dial()
	p.send(wire.Hello{Version: wire.Version, Machine: wire.HostMachine(), Flags: wire.FlagProgress}.Append(nil))
	p.expect(wire.TypeWelcome)
	testenv.Eventually(t, "it does", func() bool { // the daemon may be too late to be held up
		_ = lock.Do(func(lock.Guard) error {
			p.send(loadFrame("slow", 0x10, 1), wire.Frame{Type: wire.TypeFlush}.Append(nil))
			time.Sleep(250 * time.Millisecond)
			return nil
		})
		frame, err := wire.Read(p)
		testenv.Check(t, err)
		return frame.Type == wire.TypeProgress
	})
}

func TestTheRecorderKeepsAnyNumberOfFiles(t *testing.T) {
	r := start(t)
	var recorder client.Recorder
	recorder.Start(r.client(), nil, 0)
	for offset := range 300 {
		recorder.Line(offset, fmt.Sprint("file", offset%100), 1, 0)
	}
	recorder.End(300)
	testenv.Check(t, recorder.Save(client.Name{}, make([]byte, 300)))
	lines := r.functions()[0].Lines
	for offset := range uint32(300) {
		if at := lines.Lookup(offset)[0]; at.File != fmt.Sprint("file", offset%100) {
			t.Errorf("offset %d is in %s", offset, at.File)
		}
	}
}

func TestARestartKeepsInlineFramesAndUnloads(t *testing.T) {
	r := start(t)
	lines := debuginfo.Table{Files: []string{"a"}, Frames: []debuginfo.Frame{{Name: "g", Line: 2}}, Entries: []debuginfo.Entry{{Line: 9, Frame: 1}}}
	r.hello().send((&wire.Function{Name: "f", Addr: 0x10, Size: 2, Lines: lines}).Append(nil), loadFrame("gone", 0x20, 1), wire.Unload{Addr: 0x20}.Append(nil))
	r.restart(func() {})
	r.hello().send((&wire.Move{From: 0x10, To: 0x30, Code: []byte{1, 2}}).Append(nil))

	control := daemon.Control{Socket: r.Socket()}
	at, err := control.Lookup(os.Getpid(), 0x31)
	if got := fmt.Sprint(at, err); got != "{f 0x30 2 [{g a 9 0} { a 2 0}]} <nil>" {
		t.Error(got)
	}
	if _, err := control.Lookup(os.Getpid(), 0x20); err == nil {
		t.Error("unloaded code came back")
	}
	if code := r.functions()[2].Code; !bytes.Equal(code, []byte{1, 2}) {
		t.Errorf("moved code %x", code)
	}
}

// A daemon can die at any byte of a batch, and before it has moved the ring's tail.
func TestEveryCrashPointGivesEachFunctionOnce(t *testing.T) {
	r := start(t)
	w, err := ring.NewWriter(ring.HeaderSize)
	testenv.Check(t, err)
	defer w.Close()
	for _, frame := range [][]byte{loadFrame("one", 0x10, 1), (&wire.Move{From: 0x10, To: 0x20}).Append(nil), loadFrame("two", 0x10, 1)} {
		w.Publish(len(append(w.Reserve(len(frame)), frame...)))
	}
	attach := func() {
		testenv.Check(t, wire.Send(r.hello().UnixConn, wire.Frame{Type: wire.TypeRing}.Append(nil), w.File()))
		r.expectNames("one", "one", "two")
		r.expectMap("10 1 two\n20 1 one\n")
	}
	attach()
	dump := r.producer().Files[0]
	for size := len(r.read(dump)); size >= jitdump.HeaderSize; size -= 11 {
		r.restart(func() {
			testenv.Check(t, os.Truncate(dump, int64(size)))
			_, err := unix.Pwrite(int(w.File().Fd()), binary.LittleEndian.AppendUint64(nil, 0), 128)
			testenv.Check(t, err)
		})
		attach()
	}
}

func TestAReaderOfAGrowingDumpSeesWholeRecords(t *testing.T) {
	r := start(t)
	c := r.client()
	dump := r.producer().Files[0]
	done := make(chan error, 1)
	go func() {
		var err error
		for i := range 3000 {
			err = errors.Join(err, c.LoadFunction(&client.Function{Name: "whole", Addr: uintptr(1+i) << 12, Size: 1 + i}))
		}
		done <- errors.Join(err, c.Flush())
	}()
	for last := false; !last; {
		last = len(done) > 0
		reader, err := jitdump.NewReader(bytes.NewReader(r.read(dump)))
		testenv.Check(t, err)
		for f, size := new(jitdump.Function), 1; err == nil; size++ {
			if err = reader.ReadFunction(f); err == nil && (f.Name != "whole" || len(f.Code) != size) {
				t.Fatalf("function %d is %q of %d bytes", size, f.Name, len(f.Code))
			}
		}
		if !errors.Is(err, io.EOF) && (last || !strings.Contains(err.Error(), "bytes into a record")) {
			t.Fatal(err)
		}
	}
	testenv.Check(t, <-done)
}

func TestTheGoClientAllocatesNothing(t *testing.T) {
	r := start(t, func(o *daemon.Options) { o.Mode = wire.ModeIROps })
	c := r.client()
	code, lines := make([]byte, 64), []client.Line{{Line: 1}}
	f, tier := client.Function{Name: "f", Code: code}, client.Tier{Name: "T", Opcodes: []string{"Nop"}}
	var recorder client.Recorder
	var allocs float64
	r.restart(func() { // with no daemon in the process to allocate
		allocs = testing.AllocsPerRun(1000, func() {
			recorder.Start(c, &tier, 0)
			recorder.Line(0, "a.js", 1, 1)
			recorder.Op(0, 0, "r1")
			recorder.End(64)
			testenv.Check(t, errors.Join(recorder.Save(client.Name{Function: "f", File: "a.js", Line: 1000}, code),
				c.LoadLines("f", code, "a.js", lines), c.LoadFunction(&f), c.Unload(1)))
		})
	})
	if allocs != 0 {
		t.Errorf("%v allocations", allocs)
	}
	testenv.Eventually(t, "all are written", func() bool { return r.Status().Totals.Functions == 3*1001 })
}

func TestALateNeighbourIsNotErasedByUnwindData(t *testing.T) {
	r := start(t)
	c := r.client()
	testenv.Check(t, errors.Join(c.LoadFunction(&client.Function{Name: "below", Addr: 0x1000, Size: 64, CFI: []byte{0}, Time: 9}),
		c.LoadFunction(&client.Function{Name: "above", Addr: 0x1040, Size: 64, Time: 5}),
		c.LoadFunction(&client.Function{Name: "apart", Addr: 0x2000, Size: 64, Time: 5})))
	if f := r.functions(); f[1].Timestamp != 9 || f[2].Timestamp != 5 {
		t.Errorf("they are loaded at %d and %d", f[1].Timestamp, f[2].Timestamp)
	}
}

func TestAReplaySkipsOnlyItsOwnRepeats(t *testing.T) {
	r := start(t, func(o *daemon.Options) { o.Mode = wire.ModeOff })
	f := client.Function{Name: "f", Addr: 0x10, Size: 1}
	outside, replayed := make(chan *client.Client, 1), make(chan error, 9)
	c, err := client.Open(client.Options{Socket: r.Socket(), Report: func(error) {}, Replay: func(c *client.Client) {
		_ = c.LoadFunction(&client.Function{Name: "huge", Addr: 0x20, Size: 1 << 30}) // must not ask for another replay
		replayed <- errors.Join(c.LoadFunction(&f), c.LoadFunction(&f), (<-outside).LoadFunction(&f))
	}})
	testenv.Check(t, err)
	outside <- c
	testenv.Check(t, errors.Join(daemon.Control{Socket: r.Socket()}.Set(daemon.Setting{Mode: wire.ModeSrc}), <-replayed, c.Flush(), c.Close()))
	r.expectNames("f", "f")
	if p := r.producer(); p.Lost != 1 || !strings.Contains(p.Error, `"huge"`) {
		t.Errorf("%+v", p)
	}
}

func TestTheByteLimitSurvivesARestartAndBoundsTheMap(t *testing.T) {
	r := start(t, func(o *daemon.Options) { o.Limits.Bytes = 100_000 })
	for range 2 {
		c, err := client.Open(client.Options{Socket: r.Socket(), Report: func(error) {}})
		testenv.Check(t, err)
		for i := range 100 {
			testenv.Check(t, c.LoadFunction(&client.Function{Name: strings.Repeat("n", 5000), Addr: uintptr(1+i) << 16, Size: 5000}))
		}
		if err := c.Close(); !errors.Is(err, client.ErrNotWritten) {
			t.Errorf("the flush says %v", err)
		}
		if p := r.Status().Producers[0]; p.Bytes > 100_000 || len(r.read(p.Files[2])) > 100_000 || p.Functions == 0 {
			t.Errorf("%+v", p)
		}
		r.restart(func() {})
	}
}

func TestABlockedMapIsWrittenOnceItCanBe(t *testing.T) {
	r := start(t)
	path := perfmap.Path(os.Getpid())
	testenv.Check(t, os.MkdirAll(path+"/content", 0o700))
	r.hello().send(loadFrame("waiting", 0x10, 1))
	err := r.Flush()
	testenv.Check(t, os.RemoveAll(path))
	if err == nil || !strings.Contains(err.Error(), path) {
		t.Error(err)
	}
	r.expectMap("10 1 waiting\n")
}
