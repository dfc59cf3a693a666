package mapfile

import (
	"errors"
	"io"
	"iter"
	"math"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/perfspewd/perfspewd/internal/daemon/safefile"
	"github.com/perfspewd/perfspewd/lock"
	"github.com/perfspewd/perfspewd/perfmap"
)

// Ranges is what a map should hold.
type Ranges interface {
	// Entries yields those that have an address from start up to end, in order.
	Entries(start, end uint64) iter.Seq[perfmap.Entry]
	// EntryAt returns the entry that holds an address.
	EntryAt(addr uint64) (perfmap.Entry, bool)
}

// Settle makes the file exact. Behind a writer that buffers, it waits for the
// final call, as a line added earlier could tear one of theirs.
func (m *File) Settle(ranges Ranges, final bool) error {
	linked, err := m.inspect()
	if err == nil && !linked {
		m.shared, m.buffered = false, false
		err = m.open(time.Time{})
		m.behind = true
	}
	if err != nil || !m.Behind() || (m.buffered && !final) {
		return err
	}
	if !m.patch(ranges) && (m.shared || !m.replace(ranges)) {
		m.behind = true // a patch may have failed half way
		if done, err := m.edit(ranges, final); !done {
			return err
		}
	}
	clear(m.retiring)
	m.behind, m.changed, m.retired, m.retiring = false, perfmap.Ranges[struct{}]{}, Retired{}, m.retiring[:0]
	return nil
}

// replace swaps in a new file, which is atomic for readers. It gives up if that
// fails, or would leave another writer with the old one.
func (m *File) replace(ranges Ranges) (done bool) {
	m.closeAppender()
	if !m.alone() {
		return false
	}
	draftName := m.name + safefile.Draft
	var draft *os.File
	err := lock.Do(func(g lock.Guard) (err error) {
		draft, err = m.dir.Replace(g, draftName)
		return err
	})
	if err != nil {
		return false
	}
	defer draft.Close()
	var written layout
	size, err := writeEntries(draft, ranges, &written)
	_ = lock.Do(func(g lock.Guard) error {
		// An exchange can be undone, and ext4 does not flush the file for it.
		if err == nil && m.dir.Rename(g, draftName, m.name, unix.RENAME_EXCHANGE) == nil {
			if done = m.alone() && m.adopt(draft, size) == nil; done {
				m.layout = written
			} else {
				_ = m.dir.Rename(g, draftName, m.name, unix.RENAME_EXCHANGE)
			}
		}
		return m.dir.Remove(g, draftName)
	})
	return done
}

// alone reports whether no one else has written the file or has it open for
// writing. The kernel grants a read lease only if no one has.
func (m *File) alone() bool {
	if _, err := unix.FcntlInt(m.reader.Fd(), unix.F_SETLEASE, unix.F_RDLCK); errors.Is(err, unix.EAGAIN) {
		return false
	}
	_, _ = unix.FcntlInt(m.reader.Fd(), unix.F_SETLEASE, unix.F_UNLCK)
	_, err := m.inspect()
	return err == nil && !m.shared
}

func writeEntries(f *os.File, ranges Ranges, written *layout) (size int64, err error) {
	var buf []byte
	last := 0
	for e := range ranges.Entries(0, math.MaxUint64) {
		if len(buf) >= 64<<10 {
			if err := safefile.WriteAt(f, buf, size); err != nil {
				return 0, err
			}
			written.add(buf, size)
			size, buf = size+int64(len(buf)), buf[:0]
		}
		last, buf = len(buf), e.Append(buf)
	}
	if room := pageSize - int((size+int64(len(buf)))%pageSize); room < reserve && len(buf) > 0 {
		buf = append(appendRepeated(buf[:last:last], '0', room), buf[last:]...)
	}
	written.add(buf, size)
	return size + int64(len(buf)), safefile.WriteAt(f, buf, size)
}

// A hole is a run of the file that holds blank lines or outdated ones of ours.
type hole struct {
	start, end int64
	blank      bool
}

// edit makes the file exact in place, and touches no byte of another writer's.
// Missing lines fill the holes, so that the file does not grow with each change.
func (m *File) edit(ranges Ranges, final bool) (done bool, err error) {
	m.layout = layout{} // lines move, so nothing is patched until the file is replaced
	found := survey{present: map[uint64]bool{}}
	if err := m.survey(&found, ranges, 0, m.size); err != nil {
		return false, err
	}
	if m.shared && !found.foreign { // it only seemed so
		if m.shared = false; m.replace(ranges) {
			return true, nil
		}
	}
	var missing []byte
	for e := range ranges.Entries(0, math.MaxUint64) {
		if !found.present[e.Start] {
			missing = e.Append(missing)
		}
	}
	if missing, err = m.fill(found.holes, missing); err != nil {
		return false, err
	}
	if len(missing) > 0 && m.endsMidLine() {
		if m.buffered = true; !final {
			return false, nil
		}
		missing = append([]byte{'\n'}, missing...)
	}
	err = m.append(missing)
	return err == nil, err
}

// fill writes lines into holes, blanks what is left of those, and returns the lines that did not fit.
func (m *File) fill(holes []hole, lines []byte) ([]byte, error) {
	f, err := safefile.Reopen(m.reader, os.O_WRONLY)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	for _, h := range holes {
		size := int(h.end - h.start)
		n := wholeLines(lines, size)
		if n > size {
			n = 0
		}
		if n > 0 || !h.blank {
			if err := safefile.WriteAt(f, appendRepeated(lines[:n:n], '\n', size-n), h.start); err != nil {
				return nil, err
			}
		}
		lines = lines[n:]
	}
	return lines, nil
}

// A survey is what parts of the file hold.
type survey struct {
	holes    []hole
	present  map[uint64]bool // the start of each range whose line is there
	outdated int64           // bytes
	foreign  bool            // a line is another writer's
}

func (s *survey) addHole(start, end int64, blank bool) {
	if n := len(s.holes) - 1; n >= 0 && s.holes[n].end == start {
		s.holes[n].end, s.holes[n].blank = end, s.holes[n].blank && blank
	} else if start < end {
		s.holes = append(s.holes, hole{start, end, blank})
	}
}

// survey adds the lines between two offsets to s.
func (m *File) survey(s *survey, ranges Ranges, from, to int64) error {
	for _, e := range m.retiring {
		m.retired.Add(e)
	}
	m.retiring = nil
	lines := perfmap.NewReader(io.NewSectionReader(m.reader, from, to-from))
	for end := from; ; {
		line, err := lines.Next()
		start := from + lines.Offset()
		if errors.Is(err, io.EOF) {
			s.addHole(end, start, true)
			return nil
		} else if err != nil && !errors.Is(err, perfmap.ErrMalformed) {
			return err
		}
		s.addHole(end, start, true)
		end = start + int64(len(lines.Raw()))

		want, _ := ranges.EntryAt(line.Start)
		want.Name = perfmap.ReadBack(want.Name)
		switch {
		case err == nil && line == want:
			s.present[line.Start] = true
		case err == nil && m.retired.Covers(line):
			s.addHole(start, end, false)
			s.outdated += end - start
		default:
			s.foreign = true
		}
	}
}
