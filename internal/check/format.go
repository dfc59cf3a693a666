package check

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/perfspewd/perfspewd/internal/dumpfile"
	"github.com/perfspewd/perfspewd/internal/perfdata"
	"github.com/perfspewd/perfspewd/jitdump"
)

// Format is a kind of file.
type Format string

// The formats that are told apart.
const (
	Unknown  Format = "unknown"
	JitDump  Format = "jitdump"
	PerfMap  Format = "perf map"
	PerfData Format = "perf.data"
	SideFile Format = "side file"
)

// sniff tells a file's format from its first bytes or, failing that, its name.
func sniff(path string) (Format, error) {
	info, err := os.Stat(path)
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return Unknown, pathErr.Err
	}
	if err != nil {
		return Unknown, err
	}
	if _, err := os.Stat(filepath.Join(path, "data")); err == nil {
		return Unknown, perfdata.ErrDirectory
	}
	if !info.Mode().IsRegular() {
		return Unknown, errors.New("it is not a regular file")
	}
	file, err := os.Open(path)
	if err != nil {
		return Unknown, err
	}
	defer file.Close()
	start, err := io.ReadAll(io.LimitReader(file, 64))
	if err != nil {
		return Unknown, err
	}

	startsWith := func(magic string) bool { return bytes.HasPrefix(start, []byte(magic)) }
	switch {
	case startsWith(perfdata.Magic), startsWith(perfdata.SwappedMagic):
		return PerfData, nil
	case startsWith(string(binary.LittleEndian.AppendUint32(nil, jitdump.Magic))), strings.HasSuffix(path, "."+dumpfile.DumpExtension):
		return JitDump, nil
	case strings.HasSuffix(path, "."+dumpfile.SideExtension):
		return SideFile, nil
	case strings.HasSuffix(path, ".data"):
		return PerfData, nil
	case bytes.IndexByte(start, 0) < 0:
		return PerfMap, nil
	}
	return Unknown, errors.New("it is not a jitdump, a perf map or a perf.data file")
}
