package ring

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"pgregory.net/rapid"

	"github.com/perfspewd/perfspewd/internal/testenv"
	"github.com/perfspewd/perfspewd/internal/wire"
	"github.com/perfspewd/perfspewd/internal/wire/shm"
)

func open(t testing.TB) (*Writer, *Reader) {
	w, err := NewWriter(HeaderSize)
	testenv.Check(t, err)
	t.Cleanup(w.Close)
	r, err := NewReader(w.File())
	testenv.Check(t, err)
	t.Cleanup(r.Close)
	return w, r
}

func TestFramesArriveWholeAndInOrder(t *testing.T) {
	w, r := open(t)
	var queue [][]byte
	var queued int
	testenv.Property(t, func(t *rapid.T) {
		for _, size := range rapid.SliceOf(rapid.IntRange(-3, 30_000)).Draw(t, "a size to write, or a read") {
			if size >= 0 {
				frame := wire.Frame{Type: wire.TypeLoad, Body: bytes.Repeat([]byte{byte(size), byte(queued)}, size/2)}.Append(nil)
				room := w.Reserve(len(frame))
				if (room != nil) != (queued+len(frame) <= w.Size()) {
					t.Fatalf("room for %d after %d: %v", len(frame), queued, room != nil)
				}
				if room != nil {
					w.Publish(len(append(room, frame...)))
					queue, queued = append(queue, frame), queued+len(frame)
					continue
				}
			}
			if pending, err := r.Pending(); err != nil || pending != queued {
				t.Fatalf("%d pending, want %d: %v", pending, queued, err)
			}
			if queued > 0 {
				if got, err := r.Copy(nil, queued, 100); err != nil || !bytes.HasPrefix(got, queue[0]) {
					t.Fatalf("another frame arrived: %v", err)
				}
				r.Release(len(queue[0]))
				queue, queued = queue[1:], queued-len(queue[0])
			}
		}
	})
}

func TestTheDoorbellRingsOnlyWhenItMust(t *testing.T) {
	w, r := open(t)
	if !r.Arm() || !w.Publish(8) || w.Publish(8) || r.Arm() {
		t.Error("an armed ring rings once, and is not slept on")
	}
	r.Release(16)
	if !r.Poll() || w.Publish(w.Size()/2) || !w.Publish(8) || r.Poll() {
		t.Error("a polled ring rings when half full, and is not slept on")
	}
}

func TestMemoryThatCouldFaultIsRefused(t *testing.T) {
	plain, err := os.Create(filepath.Join(t.TempDir(), "ring"))
	testenv.Check(t, err)
	testenv.Check(t, plain.Truncate(2*HeaderSize))
	odd, err := shm.Create("odd", 4*HeaderSize)
	testenv.Check(t, err)
	for _, f := range []*os.File{plain, odd} {
		if _, err := NewReader(f); err == nil {
			t.Errorf("took %s", f.Name())
		}
		f.Close()
	}
}

func FuzzReader(f *testing.F) {
	w, _ := open(f)
	f.Add(uint64(HeaderSize-4), uint64(HeaderSize+12), wire.Frame{Body: make([]byte, 8)}.Append(nil), uint8(8))
	f.Fuzz(func(t *testing.T, tail, head uint64, content []byte, batch uint8) {
		clear(w.data[:w.size])
		copy(w.data[tail%w.size:], content)
		w.header.tail.Store(tail)
		w.header.head.Store(head)
		r, err := NewReader(w.File())
		testenv.Check(t, err)
		defer r.Close()
		for pending, err := r.Pending(); pending > 0 && err == nil; pending, err = r.Pending() {
			data, err := r.Copy(nil, pending, wire.HeaderSize+int(batch))
			if err != nil {
				return
			}
			_, size, err := wire.Split(data)
			if err != nil || size > len(data) || len(data) > pending {
				t.Fatalf("a copy of %d of %d bytes starts with a frame of %d: %v", len(data), pending, size, err)
			}
			r.Release(size)
		}
	})
}
