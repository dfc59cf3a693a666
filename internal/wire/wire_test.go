package wire_test

import (
	"bytes"
	"debug/elf"
	"errors"
	"io"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/perfspewd/perfspewd/debuginfo"
	"github.com/perfspewd/perfspewd/internal/testenv"
	"github.com/perfspewd/perfspewd/internal/wire"
)

func TestVectorsDecode(t *testing.T) {
	const time, addr = testenv.TimeByte * 0x0101010101010101, 1 << 32
	code := []byte{0x90, 0x90, 0x90, 0xc3}
	vectors := testenv.Vectors(t, 243)
	frame := func(name string) wire.Frame {
		f, size, err := wire.Split(vectors[name])
		if err != nil || size != len(vectors[name]) {
			t.Fatalf("%s: a frame of %d in %d bytes: %v", name, size, len(vectors[name]), err)
		}
		return f
	}

	var got wire.Function // reused, as the daemon does
	for name, want := range map[string]wire.Function{
		"plain": {Time: time, Addr: addr, Size: 4, Name: "f", Code: code},
		"lines": {Time: time, Addr: addr, Size: 4, Name: "f", Code: code,
			Lines: debuginfo.Table{Files: []string{"/a.c"}, Entries: []debuginfo.Entry{{Line: 7, Column: 1}, {Offset: 3, Line: 9}}}},
		"everything": {Time: 5, Addr: 0x2000, Size: 16, Name: "f", IRExtension: "lir", IR: []byte("Nop"), EHFrame: []byte{0xee}, CFI: []byte{0x0e, 16},
			Lines: debuginfo.Table{Files: []string{"a"}, Frames: []debuginfo.Frame{{Name: "g", Line: 2, Column: 3}},
				Entries: []debuginfo.Entry{{Line: 4, Column: 5, Frame: 1}, {Offset: 8, Line: 1, File: wire.IRFile}}}},
		"recorded-ir-graph": {Time: time, Addr: addr, Size: 4, Name: "T: f (a:1:2)", Code: code, IRExtension: "lir", CFI: []byte{0x0e, 16},
			Passes: []wire.Pass{{Name: "GVN", Graph: []byte("[]")}},
			MoreIR: []wire.IR{{Extension: "lir", Text: []byte("Add r1\nop9\nfree text\n")}, {Extension: "ssa", Text: []byte("v1\n")}},
			Lines: debuginfo.Table{Files: []string{"a", "b"}, Frames: []debuginfo.Frame{{Name: "g", Line: 2, Column: 3}},
				Entries: []debuginfo.Entry{{Offset: 1, Line: 42, File: wire.IRFile}},
				Others: []debuginfo.Entry{{Line: 1, Column: 2}, {Offset: 1, Line: 8, File: 1, Frame: 1}, {Offset: 3, Line: 4},
					{Line: 1, File: wire.IRFile - 1}, {Offset: 1, Line: 2, File: wire.IRFile - 1}, {Offset: 3, Line: 3, File: wire.IRFile - 1},
					{Offset: 1, Line: 1, File: wire.IRFile - 2}}}},
	} {
		testenv.Check(t, got.Parse(frame(name)))
		if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
	hello, helloErr := wire.ParseHello(frame("hello"))
	move, moveErr := wire.ParseMove(frame("move").Body)
	unload, unloadErr := wire.ParseUnload(frame("unload").Body)
	testenv.Check(t, errors.Join(helloErr, moveErr, unloadErr))
	if hello != (wire.Hello{Version: 1, Machine: elf.EM_RISCV, Flags: wire.FlagProgress}) || unload != (wire.Unload{Time: time, Addr: 0x2000}) ||
		!cmp.Equal(move, wire.Move{Time: time, From: 0x2000, To: addr, Code: code}) {
		t.Error(hello, move, unload)
	}
}

func FuzzFrames(f *testing.F) {
	for _, vector := range testenv.Vectors(f, 62) {
		f.Add(vector)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		frame, size, err := wire.Split(data)
		read, readErr := wire.Read(bytes.NewReader(data))
		if err != nil || size > len(data) {
			if readErr == nil || (errors.Is(readErr, io.EOF) && len(data) > 0) {
				t.Fatalf("read a frame that does not split: %v", readErr)
			}
			return
		}
		if !bytes.Equal(read.Append(nil), data[:size]) {
			t.Fatalf("read %v, split %v", read, frame)
		}
		_, _ = wire.ParseHello(frame)
		_, _ = wire.ParseWelcome(frame.Body)
		_, _ = wire.ParseMove(frame.Body)

		var first, second wire.Function
		if first.Parse(frame) != nil {
			return
		}
		encoded := first.Append(nil)
		again, _, _ := wire.Split(encoded)
		if err := second.Parse(again); err != nil || len(encoded) != first.EncodedSize() || !bytes.Equal(second.Append(nil), encoded) {
			t.Fatalf("%+v came back as %+v: %v", first, second, err)
		}
	})
}
