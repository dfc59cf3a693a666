package trace

import (
	"os/exec"

	"github.com/perfspewd/perfspewd/internal/daemon"
	"github.com/perfspewd/perfspewd/internal/proc/child"
	"github.com/perfspewd/perfspewd/internal/wire"
)

// Run traces a command and its descendants from their first calls, and returns
// its exit status. They get a daemon of their own, whose files are kept only if
// dir is given.
func (t *Tracer) Run(cmd *exec.Cmd, dir string) (int, error) {
	d, err := daemon.StartPrivate(daemon.Options{
		Dir:        dir,
		Mode:       wire.ModeSrc,
		Extensions: []daemon.Extension{{Kind: wire.ShareTrace, Open: t.announced}},
	})
	if err != nil {
		return 0, err
	}

	// With PERFSPEW_TRACE, a JIT announces its probes and waits for each to be switched.
	cmd.Env = append(cmd.Environ(), d.Variable(), "PERFSPEW_TRACE=1")
	status, err := child.Run(cmd)
	if err := d.Remove(); err != nil {
		t.warn(err.Error())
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
