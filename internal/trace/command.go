package trace

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/perfspewd/perfspewd/internal/daemon"
	"github.com/perfspewd/perfspewd/internal/daemon/spewer"
	"github.com/perfspewd/perfspewd/internal/proc/child"
	"github.com/perfspewd/perfspewd/internal/wire"
)

// Run traces a command and its descendants from their first calls, and returns
// its exit status. They get a daemon of their own, whose files are kept only if
// dir is given.
func (t *Tracer) Run(cmd *exec.Cmd, dir string) (int, error) {
	// Not $TMPDIR, which may be too long for the path of a socket.
	scratch, err := os.MkdirTemp("/tmp", "perfspewd-trace-")
	if err != nil {
		return 0, err
	}
	defer os.RemoveAll(scratch)
	// A JIT may give up root before it connects.
	if err := os.Chmod(scratch, 0o711); err != nil {
		return 0, err
	}
	d, err := daemon.Start(daemon.Options{
		Socket:     filepath.Join(scratch, "socket"),
		Dir:        cmp.Or(dir, scratch),
		Mode:       wire.ModeSrc,
		Extensions: []daemon.Extension{{Kind: wire.ShareTrace, Open: t.announced}},
	})
	if err != nil {
		return 0, err
	}

	// With PERFSPEW_TRACE, a JIT announces its probes and waits for each to be switched.
	cmd.Env = append(cmd.Environ(), "PERFSPEW_SOCKET="+d.Socket(), "PERFSPEW_TRACE=1")
	status, err := child.Run(cmd)
	d.Close()
	if dir == "" { // The perf maps lie outside scratch.
		cleaner := spewer.Cleaner{Before: time.Now(), Removed: func(string, int64) {}}
		if err := cleaner.Clean(scratch); err != nil {
			t.warn(err.Error())
		}
	}
	return status, err
}

// announced takes a share as word that a process has probes. Their memory is
// not shared this way, as it must outlive connections and exist without one.
func (t *Tracer) announced(p *daemon.Producer, _ []byte) (daemon.Shared, error) {
	if err := t.Attach(p.PID()); err != nil {
		t.warn(err.Error())
	}
	return announcement{}, nil
}

type announcement struct{}

func (announcement) Flush() error { return nil }
func (announcement) Close() error { return nil }
