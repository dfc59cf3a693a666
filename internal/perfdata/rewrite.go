package perfdata

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"os"
	"slices"
	"sort"
)

// ErrNotPipe means that the output has to be a file.
var ErrNotPipe = errors.New("only a recording made with `perf record -o -` can be written to a pipe; name a file with -o")

// An Edit changes the records at an offset that a Scanner gave.
type Edit struct {
	Offset int64
	Insert []byte
	Remove int64
}

// Rewrite writes the recording to w, decompressed, with the edits applied.
// They must be in order. The records end at end, a Scanner's last offset. A
// pipe-mode recording stays one; for any other, w must be an io.WriterAt too.
func (f *File) Rewrite(w io.Writer, edits []Edit, end int64) error {
	if f.Pipe {
		if _, err := w.Write(appendPipeMagic(nil)); err != nil {
			return err
		}
		_, err := f.copyRecords(w, edits, end)
		return err
	}
	seeker, ok := w.(io.WriterAt)
	if !ok {
		return ErrNotPipe
	}

	head, attrs := f.appendEvents(make([]byte, fileHeaderSize))
	if _, err := w.Write(head); err != nil {
		return err
	}
	size, err := f.copyRecords(w, edits, end)
	if err != nil {
		return err
	}
	data := section{uint64(len(head)), uint64(size)}
	out := bufio.NewWriter(w) // keeps its first error for Flush
	present := f.writeFeatures(out, data, edits)
	if err := out.Flush(); err != nil {
		return err
	}

	_, err = seeker.WriteAt(f.fileHeader(attrs, data, present), 0)
	return err
}

func (f *File) fileHeader(attrs, data section, present [featureCount / 8]byte) []byte {
	header := le.AppendUint64([]byte(Magic), fileHeaderSize)
	header = le.AppendUint64(header, attrs.size/uint64(len(f.Events)))
	header = section{}.append(data.append(attrs.append(header)))
	return append(header, present[:]...)
}

// appendEvents adds each event's ids, then the table of attributes.
func (f *File) appendEvents(dst []byte) ([]byte, section) {
	var table []byte
	for _, e := range f.Events {
		table = section{uint64(len(dst)), uint64(len(e.ids))}.append(append(table, e.attr...))
		dst = append(dst, e.ids...)
	}
	return append(dst, table...), section{uint64(len(dst)), uint64(len(table))}
}

func (f *File) copyRecords(w io.Writer, edits []Edit, end int64) (size int64, err error) {
	var in io.Reader = f.reader(f.data)
	if f.zstd {
		stream := f.stream()
		defer stream.Close()
		in = stream
	} else if file, ok := f.r.(*os.File); ok {
		// Given the file itself, io.CopyN has the kernel do the copying.
		if _, err := file.Seek(f.DataOffset(), io.SeekStart); err != nil {
			return 0, err
		}
		in = file
	}
	size = end
	var done int64
	for _, edit := range append(slices.Clip(edits), Edit{Offset: end}) {
		for done < edit.Offset {
			n, err := io.CopyN(w, in, min(edit.Offset-done, PartSize))
			if errors.Is(err, io.EOF) {
				err = errors.New("the recording shrank while it was read; wait for its writer to finish")
			}
			if err == nil && f.Progress != nil && !f.zstd {
				err = f.Progress(n)
			}
			if done += n; err != nil {
				return 0, err
			}
		}
		if _, err := w.Write(edit.Insert); err != nil {
			return 0, err
		}
		if _, err := io.CopyN(io.Discard, in, edit.Remove); err != nil {
			return 0, err
		}
		done += edit.Remove
		size += int64(len(edit.Insert)) - edit.Remove
	}
	return size, nil
}

func (f *File) writeFeatures(out *bufio.Writer, data section, edits []Edit) (present [featureCount / 8]byte) {
	features := f.features
	features[featureCompressed] = nil
	if f.zstd {
		features[featureAuxtrace] = nil // perf finds the trace without its index
	}
	features[featureAuxtrace] = f.moveTraceIndex(features[featureAuxtrace], data, edits)

	next := data.offset + data.size
	for feature, body := range features {
		if body != nil {
			present[feature/8] |= 1 << (feature % 8)
			next += sectionSize
		}
	}
	for _, body := range features {
		if body != nil {
			_, _ = out.Write(section{next, uint64(len(body))}.append(nil))
			next += uint64(len(body))
		}
	}
	for _, body := range features {
		_, _ = out.Write(body)
	}
	return present
}

// moveTraceIndex updates the file offsets of a hardware trace's buffers.
func (f *File) moveTraceIndex(index []byte, data section, edits []Edit) []byte {
	if index == nil {
		return nil
	}
	growth := make([]int64, len(edits)+1)
	for i, edit := range edits {
		growth[i+1] = growth[i] + int64(len(edit.Insert)) - edit.Remove
	}
	index = bytes.Clone(index)
	for at := 8; at+sectionSize <= len(index); at += sectionSize {
		offset := int64(le.Uint64(index[at:]) - f.data.offset)
		before := sort.Search(len(edits), func(i int) bool { return edits[i].Offset > offset })
		le.PutUint64(index[at:], data.offset+uint64(offset+growth[before]))
	}
	return index
}
