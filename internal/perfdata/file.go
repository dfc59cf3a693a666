// Package perfdata reads perf.data as `perf record` writes it, to a file or a
// pipe, compressed or not, and writes a copy with records added or removed.
// It puts records in the order of time, and thins a recording as it is made.
// It decodes what locates user code, and leaves everything else as bytes.
package perfdata

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/perfspewd/perfspewd/internal/cursor"
)

// Magic starts a little-endian recording, and SwappedMagic a big-endian one.
const (
	Magic        = "PERFILE2"
	SwappedMagic = "2ELIFREP"
)

const (
	pipeHeaderSize = 16
	fileHeaderSize = 104
	sectionSize    = 16
	featureCount   = 256

	// maxMetadata bounds all that Open keeps in memory.
	maxMetadata = 256 << 20
)

// The features (HEADER_*) that this package looks into.
const (
	featureTracingData = 1
	featureBuildID     = 2
	featureRelease     = 4
	featureArch        = 6
	featureCmdline     = 11
	featureEventDesc   = 12
	featureAuxtrace    = 18
	featureDirFormat   = 24
	featureCompressed  = 27
	featureClockData   = 29
)

var le = binary.LittleEndian

// ErrNotPerfData means that the input does not start with a perf.data header.
var ErrNotPerfData = errors.New("not a perf.data file")

// ErrDirectory means that the samples are spread over a directory of files.
var ErrDirectory = errors.New("recordings made with `perf record --threads` are not supported; record without it")

// A File is an open recording. Unless it is a stream, it may be scanned any number of times.
type File struct {
	// Pipe says that the headers are records in the stream (`perf record -o -`).
	Pipe bool
	// Unfinished says that perf was killed, or that the file was cut short.
	Unfinished bool
	// Events is never empty.
	Events []*Event
	// Progress, if set, is told of the bytes of the file that a scan or a
	// rewrite has read, from any goroutine. An error from it ends the work.
	Progress func(bytes int64) error

	r        io.ReaderAt
	live     io.Reader // in place of r, for a stream
	size     int64
	budget   uint64 // what is left of maxMetadata
	data     section
	features [featureCount][]byte // nil if absent
	zstd     bool
	cuts     []int64 // where each part after the first starts

	byID map[uint64]*Event // nil if there is one event, or no id
}

type section struct{ offset, size uint64 }

func readSection(c *cursor.Cursor) section { return section{c.U64(), c.U64()} }

func (s section) append(dst []byte) []byte {
	return le.AppendUint64(le.AppendUint64(dst, s.offset), s.size)
}

// Open reads the headers of a recording of the given size.
func Open(r io.ReaderAt, size int64) (*File, error) {
	f := &File{r: r, size: size, budget: maxMetadata}
	header, err := f.read(section{0, uint64(min(size, fileHeaderSize))})
	if err != nil {
		return nil, err
	}
	c := cursor.New(header)
	switch magic := string(c.Bytes(8)); {
	case magic == SwappedMagic:
		return nil, errors.New("recordings from big-endian machines are not supported")
	case magic != Magic:
		return nil, fmt.Errorf("%w: it does not start with %s", ErrNotPerfData, Magic)
	case c.U64() == pipeHeaderSize:
		err = f.openPipe()
	default:
		err = f.openFile(&c)
	}
	if err != nil {
		return nil, err
	}
	if f.features[featureDirFormat] != nil {
		return nil, ErrDirectory
	}
	return f, f.indexEvents()
}

func (f *File) holds(s section) bool {
	return s.offset <= uint64(f.size) && s.size <= uint64(f.size)-s.offset
}

func (f *File) read(s section) ([]byte, error) {
	if !f.holds(s) {
		return nil, fmt.Errorf("the file is cut short: it has %d bytes, and a header claims %d at offset %d", f.size, s.size, s.offset)
	}
	if err := f.spend(s.size); err != nil {
		return nil, err
	}
	data := make([]byte, s.size)
	_, err := io.ReadFull(f.reader(s), data)
	return data, err
}

func (f *File) spend(n uint64) error {
	if n > f.budget {
		return fmt.Errorf("the headers claim more than the limit of %d MiB", maxMetadata>>20)
	}
	f.budget -= n
	return nil
}

func (f *File) reader(s section) *io.SectionReader {
	return io.NewSectionReader(f.r, int64(s.offset), int64(s.size))
}

// records returns the bytes of the records, as they are stored.
func (f *File) records() io.Reader {
	if f.live != nil {
		return f.live
	}
	return f.reader(f.data)
}

func (f *File) openFile(c *cursor.Cursor) error {
	entrySize, attrs := c.U64(), readSection(c)
	f.data = readSection(c)
	readSection(c) // event types, unused since Linux 3.11
	present := c.Bytes(featureCount / 8)
	if c.Err() != nil || entrySize < minAttrSize+sectionSize || f.data.offset > uint64(f.size) {
		return errors.New("the file header is cut short or damaged")
	}

	table, err := f.read(attrs)
	if err != nil {
		return err
	}
	for entries := cursor.New(table); uint64(entries.Len()) >= entrySize; {
		attr := entries.Bytes(entrySize - sectionSize)
		ids, err := f.read(readSection(&entries))
		if err != nil {
			return err
		}
		f.Events = append(f.Events, newEvent(attr, ids))
	}

	has := func(feature int) bool { return present[feature/8]>>(feature%8)&1 != 0 }
	f.zstd = has(featureCompressed)
	// perf writes the data's size and the features only when it ends well.
	if f.data.size == 0 || !f.holds(f.data) {
		f.Unfinished, f.data.size = true, uint64(f.size)-f.data.offset
		return nil
	}
	entry := section{f.data.offset + f.data.size, sectionSize}
	for feature := range featureCount {
		if !has(feature) {
			continue
		}
		if f.features[feature], err = f.readFeature(entry); err != nil {
			return err
		}
		entry.offset += sectionSize
	}
	return nil
}

// readFeature returns the feature that a table entry points at, or nil if the
// file ends before it.
func (f *File) readFeature(entry section) ([]byte, error) {
	if f.holds(entry) {
		data, err := f.read(entry)
		if err != nil {
			return nil, err
		}
		c := cursor.New(data)
		if body := readSection(&c); f.holds(body) {
			return f.read(body)
		}
	}
	f.Unfinished = true
	return nil, nil
}

// Compressed reports whether the recording was made with -z.
func (f *File) Compressed() bool { return f.zstd }

// DataOffset returns where the records start in the file.
func (f *File) DataOffset() int64 { return int64(f.data.offset) }

// Arch returns the recording machine's name in `uname -m`, if it is known.
func (f *File) Arch() string {
	c := cursor.New(f.features[featureArch])
	return cString(c.Bytes(uint64(c.U32())))
}

// Command returns the perf command that made the recording, if it is known.
func (f *File) Command() []string {
	var args []string
	c := cursor.New(f.features[featureCmdline])
	for n := c.U32(); n > 0 && c.Err() == nil; n-- {
		args = append(args, cString(c.Bytes(uint64(c.U32()))))
	}
	if c.Err() != nil {
		return nil
	}
	return args
}

// WallTime returns the time of day at a timestamp. perf stores the link
// between the two only in recordings made with -k.
func (f *File) WallTime(timestamp uint64) (time.Time, bool) {
	c := cursor.New(f.features[featureClockData])
	c.U64() // version and clock
	wall, clock := c.U64(), c.U64()
	return time.Unix(0, int64(wall+timestamp-clock)), c.Err() == nil
}

func cString(b []byte) string {
	b, _, _ = bytes.Cut(b, []byte{0})
	return string(b)
}
