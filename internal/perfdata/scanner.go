package perfdata

import (
	"bytes"
	"errors"
	"fmt"
	"io"
)

// bufferSize holds the largest record, and stays in the CPU's cache. Reading
// into it is faster than mapping the file.
const bufferSize = 256 << 10

// A Scanner reads records in file order. Its offsets count the bytes of the
// records before, after decompression.
type Scanner struct {
	in        io.Reader
	buf       []byte // a window on the records, from next on not yet returned
	base      int64  // the offset of buf[0]
	last      int    // where in buf the last record starts
	next      int
	unskipped uint64 // what is left of the last record's payload
	payloads  io.Writer
	progress  func(bytes int64) error
	torn      bool
	err       error
}

func newScanner(in io.Reader) *Scanner {
	return &Scanner{in: in, buf: make([]byte, 0, bufferSize), payloads: io.Discard}
}

// Scan calls visit with a Scanner over all the records, and returns its error
// or the scanner's.
func (f *File) Scan(visit func(*Scanner) error) error {
	if !f.zstd {
		s := newScanner(f.records())
		s.progress = f.Progress
		return s.run(visit)
	}
	in := f.stream()
	defer in.Close()
	return newScanner(in).run(visit)
}

// scanRange is Scan for some of the records of a recording that is not compressed.
func (f *File) scanRange(from, to int64, visit func(*Scanner) error) error {
	s := newScanner(f.reader(section{f.data.offset + uint64(from), uint64(to - from)}))
	s.base, s.progress = from, f.Progress
	return s.run(visit)
}

func (s *Scanner) run(visit func(*Scanner) error) error {
	if err := visit(s); err != nil {
		return err
	}
	return s.Err()
}

// Next returns the next record, which is valid until the next call, or nil at
// the end.
func (s *Scanner) Next() Record {
	if rest := s.buf[s.next:]; len(rest) >= recordHeaderSize && s.unskipped == 0 {
		size := int(le.Uint16(rest[6:]))
		if size >= recordHeaderSize && size <= len(rest) && Record(rest).Type() < typeHeaderAttr {
			s.last, s.next = s.next, s.next+size
			return rest[:size]
		}
	}
	return s.nextSlowly()
}

func (s *Scanner) nextSlowly() Record {
	if s.err != nil || s.torn {
		return nil
	}
	for start := s.Offset(); s.unskipped > 0; {
		if !s.fill(1) {
			s.torn, s.last = true, int(start-s.base)
			return nil
		}
		n := int(min(s.unskipped, uint64(len(s.buf)-s.next)))
		if _, s.err = s.payloads.Write(s.buf[s.next : s.next+n]); s.err != nil {
			return nil
		}
		s.next, s.unskipped = s.next+n, s.unskipped-uint64(n)
	}
	whole := s.fill(recordHeaderSize)
	size := 0
	if whole {
		size = int(le.Uint16(s.buf[s.next+6:]))
		whole = size >= recordHeaderSize && s.fill(size)
	}
	s.last = s.next
	if !whole {
		// With `perf record -o - &>FILE`, perf's closing words follow its records.
		s.torn = s.next < len(s.buf) && !bytes.HasPrefix(s.buf[s.next:], []byte("[ perf record: "))
		return nil
	}
	s.next += size
	r := Record(s.buf[s.last:s.next])
	s.unskipped = r.payload()
	return r
}

// fill reports whether n unread bytes could be brought into the buffer.
func (s *Scanner) fill(n int) bool {
	have := len(s.buf) - s.next
	if have >= n {
		return true
	}
	copy(s.buf, s.buf[s.next:])
	read, err := io.ReadAtLeast(s.in, s.buf[have:cap(s.buf)], n-have)
	s.buf, s.base, s.next = s.buf[:have+read], s.base+int64(s.next), 0
	if err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, io.ErrUnexpectedEOF) {
		s.err = err
	} else if s.progress != nil {
		s.err = s.progress(int64(read))
	}
	return s.err == nil && len(s.buf) >= n
}

// Offset returns where the last record starts or, after the end, where the
// whole records end.
func (s *Scanner) Offset() int64 { return s.base + int64(s.last) }

// Torn reports whether the scan ended at bytes that are no whole record.
func (s *Scanner) Torn() bool { return s.torn }

// Err returns the error that ended the scan, if any.
func (s *Scanner) Err() error { return s.err }

// Wrap adds the last record's type and place to an error about it.
func (s *Scanner) Wrap(r Record, err error) error {
	return fmt.Errorf("the record of type %d at byte %d of the data is damaged: %w", r.Type(), s.Offset(), err)
}
