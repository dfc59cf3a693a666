package mapfile

import (
	"errors"
	"io"
	"iter"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/perfspewd/perfspewd/internal/daemon/safefile"
	"github.com/perfspewd/perfspewd/lock"
	"github.com/perfspewd/perfspewd/perfmap"
)

// Ranges is what a map should hold.
type Ranges interface {
	Entries() iter.Seq[perfmap.Entry]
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
	if err != nil || !m.behind || (m.buffered && !final) {
		return err
	}
	if m.shared || !m.replace(ranges) {
		if done, err := m.edit(ranges, final); !done {
			return err
		}
	}
	m.behind, m.retired = false, Retired{}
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
	size, err := writeEntries(draft, ranges)
	_ = lock.Do(func(g lock.Guard) error {
		// An exchange can be undone, and ext4 does not flush the file for it.
		if err == nil && m.dir.Rename(g, draftName, m.name, unix.RENAME_EXCHANGE) == nil {
			if done = m.alone() && m.adopt(draft, size) == nil; !done {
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

func writeEntries(f *os.File, ranges Ranges) (size int64, err error) {
	var buf []byte
	last := 0
	for e := range ranges.Entries() {
		if len(buf) >= 256<<10 {
			if err := safefile.WriteAt(f, buf, size); err != nil {
				return 0, err
			}
			size, buf = size+int64(len(buf)), buf[:0]
		}
		last, buf = len(buf), e.Append(buf)
	}
	if room := pageSize - int((size+int64(len(buf)))%pageSize); room < reserve && len(buf) > 0 {
		buf = append(appendRepeated(buf[:last:last], '0', room), buf[last:]...)
	}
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
	holes, present, foreign, err := m.survey(ranges)
	if err != nil {
		return false, err
	}
	if m.shared && !foreign { // it only seemed so
		if m.shared = false; m.replace(ranges) {
			return true, nil
		}
	}
	var missing []byte
	for e := range ranges.Entries() {
		if !present[e.Start] {
			missing = e.Append(missing)
		}
	}

	f, err := safefile.Reopen(m.reader, os.O_WRONLY)
	if err != nil {
		return false, err
	}
	defer f.Close()
	for _, h := range holes {
		size := int(h.end - h.start)
		n := wholeLines(missing, size)
		if n > size {
			n = 0
		}
		if n > 0 || !h.blank {
			if err := safefile.WriteAt(f, appendRepeated(missing[:n:n], '\n', size-n), h.start); err != nil {
				return false, err
			}
		}
		missing = missing[n:]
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

// survey finds the holes, the start of each range whose line is there, and
// whether any line is another writer's.
func (m *File) survey(ranges Ranges) (holes []hole, present map[uint64]bool, foreign bool, err error) {
	present = map[uint64]bool{}
	lines := perfmap.NewReader(io.NewSectionReader(m.reader, 0, m.size))
	addHole := func(start, end int64, blank bool) {
		if n := len(holes) - 1; n >= 0 && holes[n].end == start {
			holes[n].end, holes[n].blank = end, holes[n].blank && blank
		} else if start < end {
			holes = append(holes, hole{start, end, blank})
		}
	}
	for end := int64(0); ; {
		line, err := lines.Next()
		if errors.Is(err, io.EOF) {
			addHole(end, lines.Offset(), true)
			return holes, present, foreign, nil
		} else if err != nil && !errors.Is(err, perfmap.ErrMalformed) {
			return nil, nil, false, err
		}
		addHole(end, lines.Offset(), true)
		end = lines.Offset() + int64(len(lines.Raw()))

		want, _ := ranges.EntryAt(line.Start)
		want.Name = perfmap.ReadBack(want.Name)
		switch {
		case err == nil && line == want:
			present[line.Start] = true
		case err == nil && m.retired.Covers(line):
			addHole(lines.Offset(), end, false)
		default:
			foreign = true
		}
	}
}
