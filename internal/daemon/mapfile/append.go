package mapfile

import (
	"bytes"
	"errors"
	"os"

	"github.com/perfspewd/perfspewd/internal/daemon/safefile"
	"github.com/perfspewd/perfspewd/lock"
)

// Append adds whole lines that overlap no other. If it cannot, the file is behind.
func (m *File) Append(lines []byte) error {
	if len(lines) == 0 {
		return nil
	}
	ready, err := m.inspect()
	if ready && !m.buffered {
		if err = m.append(lines); err == nil {
			return nil
		}
	}
	m.behind = true
	return err
}

// inspect notices what others have done to the file, and reports whether it is still there.
func (m *File) inspect() (linked bool, err error) {
	st, err := safefile.Stat(m.reader)
	if err != nil {
		return false, err
	}
	if st.Size != m.size {
		m.behind = m.behind || st.Size < m.size // truncated
		m.shared, m.size = true, st.Size
		m.buffered = m.buffered || m.endsMidLine()
	}
	return st.Nlink > 0, nil
}

func (m *File) endsMidLine() bool {
	// A plain append that is under way looks the same, but ends before the next look.
	last := []byte{0}
	n, _ := m.reader.ReadAt(last, m.size-1)
	if n == 0 || last[0] == '\n' {
		return false
	}
	_ = m.reader.Chmod(0o600) // waits for the inode's lock, and so for that append
	st, err := safefile.Stat(m.reader)
	return err != nil || st.Size == m.size
}

func (m *File) append(lines []byte) (err error) {
	if m.appender == nil {
		if m.appender, err = safefile.Reopen(m.reader, os.O_WRONLY|os.O_APPEND); err != nil {
			return err
		}
	}
	for len(lines) > 0 {
		n := wholeLines(lines, 1<<20)
		chunk := paginate(lines[:n], m.size)
		lines = lines[n:]
		err := lock.Do(func(g lock.Guard) error {
			n, err := safefile.Append(g, m.appender, chunk)
			whole := bytes.LastIndexByte(chunk[:n], '\n') + 1
			m.size += int64(whole)
			chunk = chunk[:whole]
			if whole < n { // the disk is full, for the other writer too
				if st, statErr := safefile.Stat(m.reader); statErr == nil {
					err = errors.Join(err, safefile.Truncate(g, m.appender, st.Size-int64(n-whole)))
				}
			}
			return err
		})
		if !m.shared {
			m.layout.add(chunk, m.size-int64(len(chunk)))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// wholeLines returns the size of the lines that fit in limit bytes, or of the first if none does.
func wholeLines(lines []byte, limit int) int {
	if n := bytes.LastIndexByte(lines[:min(len(lines), limit)], '\n') + 1; n > 0 {
		return n
	}
	return bytes.IndexByte(lines, '\n') + 1
}

const (
	pageSize = 4096
	// reserve is the room that an append leaves in a page for a line yet unknown.
	reserve = 200
)

// paginate lays lines out for a file offset so that none crosses a page. The
// kernel extends a file a page at a time, even within one write, and a reader
// or a crash must not catch half a line. The last line of a page is stretched
// to its end with leading zeros.
func paginate(lines []byte, offset int64) []byte {
	out := make([]byte, 0, len(lines)+len(lines)/16+reserve)
	for len(lines) > 0 {
		room := pageSize - int((offset+int64(len(out)))%pageSize)
		n := wholeLines(lines, room)
		switch {
		case n > pageSize, n == len(lines) && room-n >= reserve:
			out = append(out, lines[:n]...)
		case n > room:
			out, n = appendRepeated(out, '\n', room), 0
		default:
			last := bytes.LastIndexByte(lines[:n-1], '\n') + 1
			out = append(appendRepeated(append(out, lines[:last]...), '0', room-n), lines[last:n]...)
		}
		lines = lines[n:]
	}
	return out
}

func appendRepeated(dst []byte, b byte, n int) []byte {
	for range n {
		dst = append(dst, b)
	}
	return dst
}
