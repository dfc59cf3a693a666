package daemon

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/perfspewd/perfspewd/internal/daemon/spewer"
)

// A Private daemon serves only the programs that are told of its socket.
type Private struct {
	*Daemon
	// Folder holds the socket, and what else those programs must reach. Any user can read it.
	Folder string

	temporary bool
}

// StartPrivate starts a daemon on a socket of its own. Without options.Dir, its files last until Remove.
func StartPrivate(options Options) (*Private, error) {
	// Not $TMPDIR: a socket's path is short, and some runtimes' variables cannot hold a space.
	folder, err := os.MkdirTemp("/tmp", "perfspewd-private-")
	if err != nil {
		return nil, fmt.Errorf("%w; perf maps need a writable /tmp, such as --tmpfs /tmp:exec in a container", err)
	}
	p := &Private{Folder: folder, temporary: options.Dir == ""}
	if options.Socket = filepath.Join(folder, "socket"); p.temporary {
		options.Dir = folder
	}
	if err = os.Chmod(folder, 0o755); err == nil { // a program may change its user before it connects
		p.Daemon, err = Start(options)
	}
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(folder))
	}
	return p, nil
}

// Variable returns the entry for a program's environment that leads it here.
func (p *Private) Variable() string { return "PERFSPEW_SOCKET=" + p.Socket() }

// Remove closes the daemon, unless it is closed, and removes its folder and any temporary files.
func (p *Private) Remove() (err error) {
	if p.Close(); p.temporary { // the perf maps lie outside the folder
		cleaner := spewer.Cleaner{Before: time.Now(), Removed: func(string, int64) {}}
		err = cleaner.Clean(p.Folder)
	}
	return errors.Join(err, os.RemoveAll(p.Folder))
}
