package daemon_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/perfspewd/perfspewd/client"
	"github.com/perfspewd/perfspewd/debuginfo"
	"github.com/perfspewd/perfspewd/internal/daemon"
	"github.com/perfspewd/perfspewd/internal/testenv"
	"github.com/perfspewd/perfspewd/internal/wire"
	"github.com/perfspewd/perfspewd/internal/wire/ring"
)

func TestABadRecordIsNamedAndCostsOnlyItself(t *testing.T) {
	bad := func(f wire.Function) []byte {
		f.Name, f.Size = "bad", max(f.Size, 4)
		return f.Append(nil)
	}
	inIR := func(line uint32) debuginfo.Table {
		return debuginfo.Table{Entries: []debuginfo.Entry{{File: wire.IRFile, Line: line}}}
	}
	cases := map[string][]byte{
		"malformed load frame: a field at byte 0": wire.Frame{Type: wire.TypeLoad, Body: []byte{1}}.Append(nil),
		"a section's size":                        wire.Frame{Type: wire.TypeLoad, Body: make([]byte, 30)}.Append(nil),
		"lines need a file section":               bad(wire.Function{Plain: []wire.Line{{}}}),
		"its size is 4, but 1 bytes":              bad(wire.Function{Code: []byte{1}}),
		"over the limit of 134217728":             bad(wire.Function{Size: 1 << 31}),
		"past the end of the address space":       bad(wire.Function{Addr: 1<<64 - 2}),
		"use CLOCK_MONOTONIC":                     bad(wire.Function{Time: uint64(time.Now().UnixNano())}),
		"entry 0 is in file 3":                    bad(wire.Function{Lines: debuginfo.Table{Entries: []debuginfo.Entry{{File: 3}}}}),
		"over the limit of 4096":                  bad(wire.Function{Lines: debuginfo.Table{Files: []string{strings.Repeat("p", 5000)}}}),
		"at line 3 of its IR, which has 2":        bad(wire.Function{IR: []byte("a\nb\n"), Lines: inIR(3)}),
		`"./x" cannot be an IR extension`:         bad(wire.Function{IR: []byte("a"), IRExtension: "../x"}),
		`"dump" cannot be an IR extension`:        bad(wire.Function{IR: []byte("a"), IRExtension: "dump"}),
		`pass "GVN" is not a JSON value`:          bad(wire.Function{Passes: []wire.Pass{{Name: "GVN", Graph: []byte("{")}}}),
		".eh_frame entry at offset 0":             bad(wire.Function{EHFrame: []byte{9, 0, 0, 0}}),
		"no function starts there":                (&wire.Move{From: 0x999}).Append(nil),
	}
	r := start(t)
	p := r.hello()
	for cause, frame := range cases {
		p.send(frame, wire.Frame{Type: 999, Body: []byte("from a later version")}.Append(nil), loadFrame("good", 0x10, 1))
		answer := p.expect(wire.TypeError)
		if testenv.Contains(t, string(answer.Body), cause); answer.Flags != wire.ErrorSkipped {
			t.Errorf("%s ends the connection", cause)
		}
	}
	if got := r.producer(); got.Lost != uint64(len(cases)) || len(r.functions()) != len(cases) || got.Error == "" {
		t.Errorf("%+v", got)
	}
}

func TestABrokenConnectionIsNamedAndCostsOnlyItself(t *testing.T) {
	hello := wire.Hello{Version: 1, Machine: wire.HostMachine()}.Append(nil)
	r := start(t)
	good, stalled := r.hello(), r.hello()
	stalled.send(wire.AppendHeader(nil, wire.TypeLoad, 0, 100<<20), []byte("and no more"))
	for cause, frames := range map[string][][]byte{
		"must start with a hello": {[]byte("GET / HTTP/1.1\r\n\r\n")},
		"version 0":               {wire.Hello{}.Append(nil)},
		"names machine 3;":        {wire.Hello{Version: 1, Machine: 3}.Append(nil)},
		"claims 0 bytes":          {hello, make([]byte, 8)},
		"claims 4294967295 bytes": {hello, bytes.Repeat([]byte{0xff}, 8)},
		"must be the first frame": {hello, hello},
		"without its memfd":       {hello, wire.Frame{Type: wire.TypeRing}.Append(nil)},
	} {
		p := r.dial()
		p.send(frames...)
		answers, _ := io.ReadAll(p)
		testenv.Contains(t, string(answers), cause)
	}
	good.send(loadFrame("good", 0x10, 1), wire.Frame{Type: wire.TypeFlush}.Append(nil))
	good.expect(wire.TypeFlushed)
	r.expectNames("good")
}

func TestFramesMayArriveInAnyPieces(t *testing.T) {
	r := start(t)
	p, random := r.hello(), rand.New(rand.NewPCG(1, 2))
	var stream []byte
	var want []string
	for i := range 200 {
		want = append(want, fmt.Sprint(i))
		size := 1 + random.IntN(1<<(i%19))
		stream = (&wire.Function{Name: want[i], Addr: uint64(i) << 20, Size: uint32(size), Code: make([]byte, size)}).Append(stream)
	}
	for len(stream) > 0 {
		n := min(len(stream), 1+random.IntN(1<<random.IntN(18)))
		p.send(stream[:n])
		stream = stream[n:]
		r.Status() // makes the daemon read just that much
	}
	r.expectNames(want...)
}

func TestAScribbledRingHarmsOnlyItsProducer(t *testing.T) {
	r := start(t)
	good, random := r.client(), rand.NewChaCha8([32]byte{})
	for i := range 20 {
		w, err := ring.NewWriter(ring.HeaderSize)
		testenv.Check(t, err)
		p := r.hello()
		testenv.Check(t, wire.Send(p.UnixConn, wire.Frame{Type: wire.TypeRing}.Append(nil), w.File()))
		testenv.Check(t, r.Flush())
		noise := make([]byte, 64)
		_, _ = random.Read(noise)
		if i%2 == 0 {
			_, err = unix.Pwrite(int(w.File().Fd()), noise[:8], 0) // the head
		} else {
			w.Publish(len(append(w.Reserve(len(noise)), noise...)))
		}
		testenv.Check(t, errors.Join(err, r.Flush()))
		testenv.Contains(t, string(p.expect(wire.TypeError).Body), "the ring is corrupt")
		if w.File().Truncate(0) == nil {
			t.Error("the ring can shrink under the daemon")
		}
		w.Close()
		testenv.Check(t, good.LoadFunction(&client.Function{Name: "good", Addr: 0x10, Size: 1}))
	}
	if got := len(r.functions()); got != 20 {
		t.Errorf("%d good functions", got)
	}
}

func TestAFloodStarvesNoOne(t *testing.T) {
	r := start(t)
	flooder, other := r.hello(), r.client()
	flood := bytes.Repeat(wire.Unload{Addr: 1}.Append(nil), 10_000)
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		for err := error(nil); err == nil; {
			_, err = flooder.Write(flood)
		}
	}()
	testenv.Check(t, errors.Join(other.LoadFunction(&client.Function{Name: "lone", Addr: 0x10, Size: 1}), other.Flush()))
	r.expectNames("lone")
	flooder.Close()
	<-stopped
}

func TestTheMemoryLimit(t *testing.T) {
	r := start(t, func(o *daemon.Options) { o.Limits.Memory = 1 })
	p := r.hello()
	p.send(loadFrame("first", 0x10, 1))
	testenv.Check(t, r.Flush())
	p.send(loadFrame("second", 0x20, 1), wire.Frame{Type: wire.TypeFlush}.Append(nil))
	testenv.Contains(t, string(p.expect(wire.TypeError).Body), "limit of 1 bytes of memory")
}

func TestConnectionsLeaveNoDescriptor(t *testing.T) {
	r := start(t)
	descriptors := func() int {
		testenv.Check(t, r.Flush())
		open, err := os.ReadDir("/proc/self/fd")
		testenv.Check(t, err)
		return len(open)
	}
	r.hello().send(loadFrame("first", 0x10, 1))
	before := descriptors()
	for range 100 {
		c, err := client.Open(client.Options{Socket: r.Socket()})
		testenv.Check(t, err)
		_, err = c.Share(99, 4096)
		testenv.Check(t, errors.Join(err, c.LoadFunction(&client.Function{Name: "f", Addr: 0x10, Size: 1}), c.Close()))
	}
	testenv.Eventually(t, "all are closed", func() bool { return descriptors() <= before })
}

// FuzzRecords sends anything after a hello. The dump must stay whole, and the daemon must serve the next producer.
func FuzzRecords(f *testing.F) {
	vectors := testenv.Vectors(f, 62)
	for _, vector := range vectors {
		f.Add(append(loadFrame("movable", 0x2000, 4), bytes.ReplaceAll(vector, bytes.Repeat([]byte{testenv.TimeByte}, 8), make([]byte, 8))...))
	}
	f.Fuzz(func(t *testing.T, frames []byte) {
		r := start(t, func(o *daemon.Options) { o.Limits.Bytes = 1 << 20 })
		_, _ = r.hello().Write(frames) // the daemon may close first
		_ = r.Flush()                  // and may be over the limit
		r.options.Limits.Bytes = 0
		r.restart(func() {})
		r.hello().send(loadFrame("next", 0x10, 1))
		if all := r.functions(); all[len(all)-1].Name != "next" {
			t.Error("the next producer was not served")
		}
	})
}
