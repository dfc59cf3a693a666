package mapfile

import (
	"bytes"
	"fmt"
	"iter"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/perfspewd/perfspewd/internal/daemon/safefile"
	"github.com/perfspewd/perfspewd/internal/testenv"
	"github.com/perfspewd/perfspewd/perfmap"
)

// slots is a map whose functions are all 16 bytes long.
type slots struct {
	*File
	t     *testing.T
	names []string
}

func (s *slots) EntryAt(addr uint64) (perfmap.Entry, bool) {
	if addr/16 >= uint64(len(s.names)) {
		return perfmap.Entry{}, false
	}
	return perfmap.Entry{Start: addr &^ 15, Size: 16, Name: s.names[addr/16]}, true
}

func (s *slots) Entries(start, end uint64) iter.Seq[perfmap.Entry] {
	return func(yield func(perfmap.Entry) bool) {
		for i := start / 16; i < uint64(len(s.names)) && 16*i < end; i++ {
			if e, _ := s.EntryAt(16 * i); !yield(e) {
				return
			}
		}
	}
}

func (s *slots) add(names ...string) {
	var lines []byte
	for _, name := range names {
		lines = perfmap.Entry{Start: uint64(16 * len(s.names)), Size: 16, Name: name}.Append(lines)
		s.names = append(s.names, name)
	}
	testenv.Check(s.t, s.Append(lines))
}

func (s *slots) reload(slot int, name string) {
	old, _ := s.EntryAt(uint64(16 * slot))
	s.Retire(old)
	s.Change(old.Start, old.Start+old.Size)
	s.names[slot] = name
	testenv.Check(s.t, s.Settle(s, false))
}

func (s *slots) want(lines ...string) {
	s.t.Helper()
	data, err := os.ReadFile(s.Path())
	testenv.Check(s.t, err)
	got := strings.FieldsFunc(string(data), func(r rune) bool { return r == '\n' })
	slices.Sort(got)
	if !slices.Equal(got, lines) {
		s.t.Errorf("got %q, want %q", got, lines)
	}
}

func open(t *testing.T) *slots {
	m, err := Open(os.Getpid(), safefile.Owner{UID: os.Geteuid()}, time.Now().Add(time.Second), Retired{})
	testenv.Check(t, err)
	t.Cleanup(func() {
		m.Close()
		os.Remove(m.Path())
	})
	return &slots{File: m, t: t}
}

func otherWriter(t *testing.T, s *slots) func(string) {
	f, err := os.OpenFile(s.Path(), os.O_WRONLY|os.O_APPEND, 0)
	testenv.Check(t, err)
	t.Cleanup(func() { f.Close() })
	return func(text string) {
		_, err := f.WriteString(text)
		testenv.Check(t, err)
	}
}

func TestAnotherWriterLosesNothingAndTheMapStaysSmall(t *testing.T) {
	s := open(t)
	write := otherWriter(t, s) // it has written nothing when the first rewrite is due
	s.add("first", "second")
	s.reload(0, "newer")
	write("f00 1 theirs\n")
	for i := range 500 {
		s.reload(0, fmt.Sprint("version ", i))
	}
	write("f01 1 theirs too\n")
	s.add("third")
	s.want("0 10 version 499", "10 10 second", "20 10 third", "f00 1 theirs", "f01 1 theirs too")
	if s.size > 200 {
		t.Errorf("the map has grown to %d bytes", s.size)
	}
}

func TestABufferingWriterIsNotTorn(t *testing.T) {
	s := open(t)
	write := otherWriter(t, s)
	write("f00 1 the")
	s.add("ours")
	write("irs\n")
	s.add("ours too")
	write("f01 1 cut short")
	testenv.Check(t, s.Settle(s, true))
	s.want("0 10 ours", "10 10 ours too", "f00 1 theirs", "f01 1 cut short")
}

func TestATruncatedOrRemovedMapComesBack(t *testing.T) {
	s := open(t)
	s.add("ours")
	testenv.Check(t, os.WriteFile(s.Path(), []byte("f 1 new\n"), 0o600))
	testenv.Check(t, s.Settle(s, false))
	s.want("0 10 ours", "f 1 new")
	testenv.Check(t, os.Remove(s.Path()))
	testenv.Check(t, s.Settle(s, false))
	s.want("0 10 ours")
}

func TestAReaderNeverSeesHalfALine(t *testing.T) {
	s := open(t)
	var done atomic.Bool
	torn := make(chan string, 1)
	go func() {
		defer close(torn)
		for !done.Load() {
			if data, err := os.ReadFile(s.Path()); err != nil || (len(data) > 0 && !bytes.HasSuffix(data, []byte(">\n"))) {
				torn <- fmt.Sprintf("%v: ends in %q", err, data[max(0, len(data)-80):])
				return
			}
		}
	}()
	for i := range 300 {
		s.add(slices.Repeat([]string{strings.Repeat("x", i%90) + "<name>"}, i)...)
		if i%60 == 1 {
			s.reload(0, "<newer>")
		}
	}
	done.Store(true)
	if fault, ok := <-torn; ok {
		t.Error(fault)
	}
}

func TestNoLineCrossesAPage(t *testing.T) {
	testenv.Property(t, func(t *rapid.T) {
		var file []byte
		var want []perfmap.Entry
		for _, batch := range rapid.SliceOf(rapid.SliceOf(rapid.IntRange(3, 3000))).Draw(t, "name lengths") {
			var lines []byte
			for _, n := range batch {
				want = append(want, perfmap.Entry{Start: uint64(len(want)), Size: 1, Name: strings.Repeat("n", n)})
				lines = want[len(want)-1].Append(lines)
			}
			file = append(file, paginate(lines, int64(len(file)))...)
		}
		for end := pageSize; end <= len(file); end += pageSize {
			if file[end-1] != '\n' {
				t.Fatalf("a line crosses %d", end)
			}
		}
		r := perfmap.NewReader(bytes.NewReader(file))
		for _, e := range want {
			if got, err := r.Next(); got != e {
				t.Fatalf("line %d changed: %v", e.Start, err)
			}
		}
	})
}
