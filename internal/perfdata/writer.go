package perfdata

import (
	"bufio"
	"errors"
	"os"
)

// roundSize keeps the memory small that a reader needs for putting records in order.
const roundSize = 1 << 20

// A writer makes a recording from records that are in order. Until it is closed
// the file is in pipe mode, which has all headers first and may end anywhere.
type writer struct {
	headers *File
	file    *os.File
	out     *bufio.Writer // keeps its first error
	data    section
	round   uint64 // where in data the round began
}

func newWriter(path string, headers *File) (*writer, error) {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return nil, err
	}
	w := &writer{headers: headers, file: file, out: bufio.NewWriterSize(file, bufferSize)}
	head := headers.AppendPipeHeaders(nil)
	// The headers of a file will take the place of these, and need as much room.
	for need, _ := headers.appendEvents(make([]byte, fileHeaderSize)); len(head) < len(need); {
		head = AppendRound(head)
	}
	w.data.offset = uint64(len(head))
	_, _ = w.out.Write(head)
	return w, nil
}

func (w *writer) write(r Record) error {
	_, err := w.out.Write(r)
	if w.data.size += uint64(len(r)); w.data.size-w.round >= roundSize {
		w.endRound()
	}
	return err
}

func (w *writer) endRound() {
	n, _ := w.out.Write(AppendRound(nil))
	w.data.size += uint64(n)
	w.round = w.data.size
}

// close turns the recording into a plain perf.data file, without a copy.
func (w *writer) close() error {
	w.endRound()
	head, attrs := w.headers.appendEvents(make([]byte, fileHeaderSize))
	present := w.headers.writeFeatures(w.out, w.data, nil)
	err := w.out.Flush()
	if err == nil {
		copy(head, w.headers.fileHeader(attrs, w.data, present))
		_, err = w.file.WriteAt(head, 0)
	}
	return errors.Join(err, w.file.Close())
}
