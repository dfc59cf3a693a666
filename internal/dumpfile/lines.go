package dumpfile

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math"
	"net/url"
	"os"
	"slices"
	"strings"
	"syscall"

	"github.com/perfspewd/perfspewd/internal/text"
	"github.com/perfspewd/perfspewd/jitdump"
)

var le = binary.LittleEndian

// elfHeaderBias is where old perf put the code in its ELF files. V8 and LLVM
// still add it to each entry, although perf now does the sum itself.
const elfHeaderBias = 0x40

// evidence says where in their functions the line tables start.
type evidence struct{ belowBias, atBias bool }

func (e *evidence) add(first int64) {
	e.belowBias = e.belowBias || first < elfHeaderBias
	e.atBias = e.atBias || first == elfHeaderBias
}

// biased wants proof. No biased table has an entry in the first 0x40 bytes, and
// no correct one runs past its code. V8's tables end early, so there it is
// enough that they start at exactly 0x40.
func (x *Index) biased(e evidence) bool {
	if e.belowBias {
		return false
	}
	if e.atBias && x.fromV8 {
		return true
	}
	for i := range x.Loads {
		l := &x.Loads[i]
		entries, _, _ := x.Entries(l)
		if len(entries) == 0 || l.moved {
			continue
		}
		low, high := int64(math.MaxInt64), int64(0)
		for _, entry := range entries {
			low, high = min(low, int64(entry.Addr-l.Addr)), max(high, int64(entry.Addr-l.Addr))
		}
		if beyond := high - int64(l.Size); low < elfHeaderBias || beyond > 0 && beyond <= elfHeaderBias {
			return low >= elfHeaderBias
		}
	}
	return false
}

// near reports whether two addresses could be in one function.
func near(a, b uint64) bool {
	const reach = 16 << 20
	return a-b+reach < 2*reach
}

// Entries returns a load's line table as stored, and whether its file names
// had to be mended before it could be read. It is valid until the next read.
func (x *Index) Entries(l *Load) (entries []jitdump.DebugEntry, mended bool, err error) {
	if l.DebugOffset == 0 {
		return nil, false, nil
	}
	raw, err := x.record(l.DebugOffset)
	if err != nil {
		return nil, false, err
	}
	debug, err := decode[*jitdump.DebugInfo](&x.Reader, raw)
	if errors.Is(err, jitdump.ErrMalformed) {
		return nil, false, nil // the function keeps its name
	} else if err != nil {
		return nil, false, err
	}
	if !slices.ContainsFunc(debug.Entries, func(e jitdump.DebugEntry) bool { return !near(e.Addr, debug.Entries[0].Addr) }) {
		return debug.Entries, false, nil
	}
	if raw = bytes.Clone(raw); !mendNames(raw, len(debug.Entries)) {
		return debug.Entries, false, nil
	}
	if mended, err := decode[*jitdump.DebugInfo](new(Reader), raw); err == nil {
		return mended.Entries, true, nil
	}
	return debug.Entries, false, nil
}

// mendNames overwrites the NULs within the file names of a stored debug record,
// and reports whether it then has count entries. Node 20 writes freed memory as
// the names, so a name ends only at a NUL that a likely entry follows.
func mendNames(record []byte, count int) bool {
	const firstEntry, fixedSize, maxLine = 32, 16, 1 << 24
	base := le.Uint64(record[firstEntry:])
	name := firstEntry + fixedSize
	for at := name; count > 1 && at+1+fixedSize < len(record); at++ {
		if record[at] != 0 {
			continue
		}
		if entry := record[at+1:]; near(le.Uint64(entry), base) && le.Uint32(entry[8:]) < maxLine && le.Uint32(entry[12:]) < maxLine {
			count--
			// The last name has no entry after it; take it to be like this one.
			if last := entry[fixedSize:]; count == 1 && len(last) > at-name && last[at-name] == 0 && len(last)-(at-name) <= 8 {
				copy(last, record[name:at])
			}
			at += fixedSize
			name = at + 1
		} else {
			record[at] = 1
		}
	}
	return count == 1
}

// Garbage reports whether a file name from a line table is no file's name.
func Garbage(file string) bool {
	if file == jitdump.SameFile || text.Line(file) == file {
		return false
	}
	_, err := os.Lstat(file)
	return err != nil
}

// BytecodeLines reports whether a function's table holds offsets into its
// bytecode, which say nothing of its machine code. Those of V8's baseline
// tier do, whose names are like "JS:^f".
func (x *Index) BytecodeLines(name string) bool {
	_, rest, _ := strings.Cut(name, ":")
	return x.fromV8 && strings.HasPrefix(rest, "^")
}

// FromV8 reports whether V8 wrote the dump. Its functions then need the repairs of runtimes/v8.
func (x *Index) FromV8() bool { return x.fromV8 }

// Owner returns the user whom the dump belongs to, or one that does not exist.
func (x *Index) Owner() uint32 {
	var stat syscall.Stat_t
	if syscall.Stat(x.path, &stat) != nil {
		return math.MaxUint32
	}
	return stat.Uid
}

// advanceNames gives each entry the file name of the next: V8 writes a name one
// entry late. Nothing tells the last entry's.
func advanceNames(entries []jitdump.DebugEntry) {
	for i := 1; i < len(entries); i++ {
		if entries[i].File != jitdump.SameFile {
			entries[i-1].File = entries[i].File
		}
	}
}

// cleanFiles replaces URLs with paths, and garbage with nothing.
func cleanFiles(f *jitdump.Function) {
	for i, file := range f.Lines.Files {
		if file == jitdump.SameFile || Garbage(file) {
			file = ""
		}
		if strings.HasPrefix(file, "file:///") {
			if u, err := url.Parse(file); err == nil && !strings.Contains(u.Path, "\x00") {
				file = u.Path
			}
		}
		f.Lines.Files[i] = file
	}
}
