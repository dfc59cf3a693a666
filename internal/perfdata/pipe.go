package perfdata

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/perfspewd/perfspewd/internal/cursor"
)

// OpenStream reads the headers of what `perf record -o -` writes, and waits
// for no more than the first record after them. The File can be scanned once,
// with Scan or Ordered.
func OpenStream(r io.Reader) (*File, error) {
	header := make([]byte, pipeHeaderSize)
	if _, err := io.ReadFull(r, header); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrNotPerfData, err)
	}
	if !bytes.Equal(header, appendPipeMagic(nil)) {
		return nil, fmt.Errorf("%w: it does not start as the output of `perf record -o -` does", ErrNotPerfData)
	}
	f := &File{Pipe: true, budget: maxMetadata}
	var seen bytes.Buffer
	headersEnd := func(r Record) bool { return r.Type() < typeHeaderAttr || r.Type() == TypeFinishedRound }
	if err := f.readPipeHeaders(io.TeeReader(io.LimitReader(r, maxMetadata), &seen), headersEnd); err != nil {
		return nil, err
	}
	f.live = io.MultiReader(&seen, r)
	return f, f.indexEvents()
}

func (f *File) openPipe() error {
	f.Pipe, f.data = true, section{pipeHeaderSize, uint64(f.size) - pipeHeaderSize}
	return f.readPipeHeaders(f.reader(f.data), func(r Record) bool { return r.Type() == TypeSample })
}

// readPipeHeaders reads the records that stand for a file's headers.
func (f *File) readPipeHeaders(in io.Reader, end func(Record) bool) error {
	var tracing bytes.Buffer
	s := newScanner(in)
	for r := s.Next(); r != nil && !end(r) && !r.compressed(); r = s.Next() {
		var err error
		switch s.payloads = io.Discard; r.Type() {
		case typeTracingData:
			s.payloads, err = &tracing, f.spend(r.payload())
		case typeHeaderAttr, typeHeaderFeature:
			err = f.readPipeHeader(r)
		}
		if err != nil {
			return s.Wrap(r, err)
		}
	}
	if tracing.Len() > 0 {
		f.features[featureTracingData] = tracing.Bytes()
	}
	f.zstd = f.features[featureCompressed] != nil
	return s.Err()
}

func (f *File) readPipeHeader(r Record) error {
	if err := f.spend(uint64(len(r))); err != nil {
		return err
	}
	body := bytes.Clone(r[recordHeaderSize:])
	c := cursor.New(body)
	if r.Type() == typeHeaderFeature {
		if feature := c.U64(); feature < featureCount {
			f.features[feature] = c.Rest()
		}
		return nil
	}
	c.U32() // the event's type
	size := int(c.U32())
	if size < minAttrSize || size > len(body) {
		return errors.New("the event's size is impossible")
	}
	f.Events = append(f.Events, newEvent(body[:size], body[size:]))
	return nil
}

func appendPipeMagic(dst []byte) []byte {
	return le.AppendUint64(append(dst, Magic...), pipeHeaderSize)
}

// AppendPipeHeaders adds the start of a pipe-mode recording with f's events,
// and those of their ids and of its features that fit a record.
func (f *File) AppendPipeHeaders(dst []byte) []byte {
	dst = appendPipeMagic(dst)
	for _, e := range f.Events {
		room := (maxRecordSize - 16 - len(e.attr)) &^ 7
		dst = appendRecord(dst, typeHeaderAttr, 0, e.attr, e.ids[:min(room, len(e.ids))])
	}
	for feature, body := range f.features {
		if body != nil && len(body) < maxRecordSize-32 {
			dst = appendRecord(dst, typeHeaderFeature, 0, le.AppendUint64(nil, uint64(feature)), body,
				make([]byte, -len(body)&7))
		}
	}
	return dst
}
