package mapfile

import (
	"errors"
	"io"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/perfspewd/perfspewd/internal/daemon/safefile"
	"github.com/perfspewd/perfspewd/perfmap"
)

// A Stamp is a map's size and time of change, which any write alters.
type Stamp struct{ Size, Time int64 }

func stampOf(st *unix.Stat_t) Stamp { return Stamp{st.Size, st.Mtim.Nano()} }

// OwnStamp returns the file's stamp if no one else has written to it, and otherwise zero.
func (m *File) OwnStamp() Stamp {
	st, err := safefile.Stat(m.reader)
	if err != nil || m.shared || st.Size != m.size {
		return Stamp{}
	}
	return stampOf(&st)
}

// Read visits the lines of a process's map, if that is a plain file of the owner. It reads on
// after a malformed line, and returns the error at the end.
func Read(pid int, owner safefile.Owner, visit func(perfmap.Entry, Stamp)) (stamp Stamp, malformed error) {
	path, name := filepath.Split(perfmap.Path(pid))
	dir, err := safefile.OpenDir(path, owner)
	if err != nil {
		return stamp, err
	}
	defer dir.Close()
	f, err := dir.Open(name, os.O_RDONLY)
	if err != nil {
		return stamp, err
	}
	defer f.Close()
	st, err := safefile.Stat(f)
	if err != nil {
		return stamp, err
	}
	stamp = stampOf(&st)
	for lines := perfmap.NewReader(f); ; {
		switch line, err := lines.Next(); {
		case err == nil:
			visit(line, stamp)
		case errors.Is(err, perfmap.ErrMalformed):
			malformed = err
		case errors.Is(err, io.EOF):
			return stamp, malformed
		default:
			return stamp, err
		}
	}
}
