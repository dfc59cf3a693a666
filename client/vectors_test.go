package client_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/perfspewd/perfspewd/client"
	"github.com/perfspewd/perfspewd/debuginfo"
	"github.com/perfspewd/perfspewd/internal/testenv"
	"github.com/perfspewd/perfspewd/internal/wire"
	"github.com/perfspewd/perfspewd/internal/wire/ring"
)

var tier = client.Tier{Name: "T", Extension: "lir", Opcodes: []string{"Nop", "Add"}}

// emit makes the calls behind a vector, as testdata/vectors.c does.
func emit(c *client.Client, vector string, code []byte) (err error) {
	var r client.Recorder
	r.Start(c, &tier, 0) // abandoned
	r.Line(0, "gone", 1, 1)
	r.Handler(0, 0)
	r.Start(c, &tier, 100)

	switch vector {
	case "plain":
		return errors.Join(c.Load("empty", nil), c.Load("f", code))
	case "lines":
		return c.LoadLines("f", code, "/a.c", []client.Line{{Line: 7, Column: 1}, {Offset: 3, Line: 9}})
	case "everything":
		return c.LoadFunction(&client.Function{Name: "f", Addr: 0x2000, Size: 16, Time: 5,
			IR: []byte("Nop"), IRExtension: "lir", EHFrame: []byte{0xee}, CFI: []byte{0x0e, 16},
			Lines: debuginfo.Table{Files: []string{"a"}, Frames: []debuginfo.Frame{{Name: "g", Line: 2, Column: 3}},
				Entries: []debuginfo.Entry{{Line: 4, Column: 5, Frame: 1}, {Offset: 8, Line: 1, File: client.IRFile}}}})
	case "move":
		return c.Move(0x2000, 1<<32, code)
	case "unload":
		return c.Unload(0x2000)
	case "notes":
		return errors.Join(c.Compiled(0x2000, 9), c.Patch(0x2000, code), c.Event(0, "e"), c.UnloadBecause(0x2000, "r"))
	case "names":
		for _, name := range []client.Name{{Stub: "Stub", Function: "f", File: "a", Line: 1, Column: 2}, {Stub: "Stub"}, {File: "a", Line: 1, Column: 2}} {
			r.Start(c, &tier, 100)
			r.End(104)
			err = errors.Join(err, r.Save(name, code))
		}
		return err
	case "ranges":
		r.Range(101, "Enter")
		r.Range(101, "Empty")
		r.Wrapper(104, "Call")
		return r.SaveRanges(code)
	case "handlers":
		r.Handler(100, 0)
		r.Handler(103, 1)
		r.End(104)
		return r.SaveRanges(code)
	}
	r.Line(100, "a", 1, 2)
	r.Op(100, 1, "r1")
	r.EnterInline("g", "a", 2, 3)
	r.Line(101, "b", 8, 0)
	r.Op(101, 9, "")
	r.Node(101, 42)
	r.LeaveInline()

	moved := r
	moved.Line(103, "a", 4, 0)
	moved.Text(103, "free\ntext")
	moved.TextIn("ssa", 101, "v1")
	moved.Pass("GVN", []byte("[]"))
	moved.CFI([]byte{0x0e, 16})
	moved.End(104)
	return moved.Save(client.Name{Function: "f", File: "a", Line: 1, Column: 2}, code)
}

// capture plays the daemon for one client, and returns its hello and its ring's content.
func capture(t *testing.T, mode wire.Mode, run func(socket string)) (hello, frames []byte) {
	socket := filepath.Join(testenv.Dir(t), "socket")
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: socket})
	testenv.Check(t, err)
	defer listener.Close()
	files := make(chan []*os.File, 1)
	go func() {
		defer close(files)
		conn, err := listener.AcceptUnix()
		if err != nil {
			return
		}
		t.Cleanup(func() { conn.Close() })
		frame, _ := wire.Read(conn)
		hello = frame.Append(nil)
		control := make([]byte, 64)
		_, n, _, _, _ := conn.ReadMsgUnix(make([]byte, 8), control)
		_ = wire.Send(conn, wire.Welcome{Version: 1, Mode: mode}.Append(nil))
		files <- wire.Files(control[:n])
	}()

	start := wire.Now()
	run(socket)
	memfd := (<-files)[0]
	defer memfd.Close()
	r, err := ring.NewReader(memfd)
	testenv.Check(t, err)
	defer r.Close()
	pending, err := r.Pending()
	testenv.Check(t, err)
	frames, err = r.Copy(nil, pending, pending)
	testenv.Check(t, err)

	for rest := frames; len(rest) > 0; {
		frame, size, err := wire.Split(rest)
		testenv.Check(t, err)
		if time := binary.LittleEndian.Uint64(frame.Body); time >= start && time <= wire.Now() {
			copy(frame.Body, bytes.Repeat([]byte{testenv.TimeByte}, 8))
		}
		rest = rest[size:]
	}
	return hello, frames
}

func checkVectors(t *testing.T, run func(t *testing.T, socket, vector string)) {
	vectors := testenv.Vectors(t, uint8(wire.HostMachine()))
	for name, want := range vectors {
		if name == "hello" {
			continue
		}
		mode := wire.ModeSrc
		if suffix, ok := strings.CutPrefix(name, "recorded-"); ok {
			testenv.Check(t, mode.Set(suffix))
		}
		hello, got := capture(t, mode, func(socket string) { run(t, socket, name) })
		if !bytes.Equal(got, want) || !bytes.Equal(hello, vectors["hello"]) {
			t.Errorf("%s:\n got %x\nwant %x\nafter %x", name, got, want, hello)
		}
	}
}

func TestGoClientSendsTheVectors(t *testing.T) {
	page, err := unix.MmapPtr(-1, 0, unsafe.Add(nil, 1<<32), 4, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS|unix.MAP_FIXED)
	testenv.Check(t, err)
	code := unsafe.Slice((*byte)(page), 4)
	copy(code, "\x90\x90\x90\xc3")
	checkVectors(t, func(t *testing.T, socket, vector string) {
		c, err := client.Open(client.Options{Socket: socket, Report: func(error) {}})
		testenv.Check(t, err)
		t.Cleanup(func() { go c.Close() }) // no one reads the ring, so it waits a second
		testenv.Check(t, emit(c, vector, code))
	})
}

func TestCHeaderSendsTheVectors(t *testing.T) {
	if testing.Short() {
		t.Skip("needs compilers")
	}
	for _, compiler := range []string{"gcc -std=c11 -O2", "g++ -std=c++17 -x c++ -O2", "clang-16 -std=c11", "clang++-16 -std=c++17 -x c++"} {
		t.Run(compiler, func(t *testing.T) {
			program, args := filepath.Join(t.TempDir(), "vectors"), strings.Fields(compiler)
			testenv.Run(t, args[0], append(args[1:], "-Wall", "-Wextra", "-Werror", "-pedantic", "-I../include", "testdata/vectors.c", "-o", program)...)
			checkVectors(t, func(t *testing.T, socket, vector string) {
				cmd := exec.Command(program, vector)
				cmd.Env = []string{"PERFSPEW_SOCKET=" + socket}
				testenv.Output(t, cmd)
			})
		})
	}
}
