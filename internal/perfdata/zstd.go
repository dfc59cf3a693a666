package perfdata

import (
	"bufio"
	"errors"
	"fmt"
	"io"

	"github.com/klauspost/compress/zstd"
)

// maxWindow is what zstd's highest level, 22, needs.
const maxWindow = 128 << 20

// stream returns the bytes of a compressed recording's records.
func (f *File) stream() io.ReadCloser {
	r, w := io.Pipe()
	in := newScanner(f.records())
	in.progress = f.Progress
	go func() { w.CloseWithError(expand(w, in)) }()
	return r
}

// An expander sits on both sides of the decoder. perf cuts one endless zstd
// stream into records at any byte, and puts plain records between those. The
// decoder writes each block before it reads the next, which keeps the order.
type expander struct {
	in      *Scanner
	out     *bufio.Writer
	pending []byte // compressed, and not yet read
	partial []byte // decompressed, and not yet a whole record
}

func expand(w io.Writer, in *Scanner) error {
	e := &expander{in: in, out: bufio.NewWriterSize(w, bufferSize)}
	e.in.payloads = e.out
	decoder, err := zstd.NewReader(e, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxWindow))
	if err != nil {
		return err
	}
	defer decoder.Close()
	if _, err := decoder.WriteTo(e); err != nil && !errors.Is(err, io.ErrUnexpectedEOF) {
		return fmt.Errorf("the compressed data before byte %d is damaged: %w", e.in.Offset(), err)
	}
	// What is left over goes on too, so that the reader sees a torn tail.
	if e.in.Torn() {
		e.partial = append(e.partial, 0)
	}
	_, err = e.out.Write(e.partial)
	return errors.Join(e.in.Err(), err, e.out.Flush())
}

// Read gives the decoder its input, and passes plain records on.
func (e *expander) Read(p []byte) (int, error) {
	for len(e.pending) == 0 {
		r := e.in.Next()
		if r == nil {
			return 0, io.EOF
		}
		switch c := r.body(); r.Type() {
		case typeCompressed:
			e.pending = c.Rest()
		case typeCompressed2:
			if e.pending = c.Bytes(c.U64()); c.Err() != nil {
				return 0, ErrMalformed
			}
		default:
			if _, err := e.out.Write(r); err != nil {
				return 0, err
			}
			// A stream's reader must not wait for the buffer to fill.
			if err := e.out.Flush(); err != nil {
				return 0, err
			}
		}
	}
	n := copy(p, e.pending)
	e.pending = e.pending[n:]
	return n, nil
}

// Write takes the decoder's output, and passes whole records on.
func (e *expander) Write(p []byte) (int, error) {
	e.partial = append(e.partial, p...)
	whole := 0
	for len(e.partial)-whole >= recordHeaderSize {
		size := int(le.Uint16(e.partial[whole+6:]))
		if size < recordHeaderSize {
			return 0, ErrMalformed
		}
		if whole+size > len(e.partial) {
			break
		}
		whole += size
	}
	_, err := e.out.Write(e.partial[:whole])
	e.partial = e.partial[:copy(e.partial, e.partial[whole:])]
	return len(p), err
}
