package record

import (
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/perfspewd/perfspewd/internal/proc/child"
)

// The command starts as a copy of this program that waits until the sampler and the
// probes are attached, and then becomes the command. As perf's own child it
// would get a changed PATH, and perf's idea of signals.
const gateName = "perfspewd-gate"

// Only init is sure to run on the main thread, the one that the probes follow.
func init() {
	if len(os.Args) < 4 || os.Args[0] != gateName {
		return
	}
	fd, _ := strconv.Atoi(os.Args[1])
	pipe := os.NewFile(uintptr(fd), "gate")
	if n, _ := pipe.Read(make([]byte, 1)); n == 0 {
		os.Exit(1) // The recording did not start.
	}
	pipe.Close()
	path, argv := os.Args[2], os.Args[3:]
	err := syscall.Exec(path, argv, os.Environ())
	if err == syscall.ENOEXEC {
		// Shells run a script that has no #! line.
		err = syscall.Exec("/bin/sh", append([]string{"sh", path}, argv[1:]...), os.Environ())
	}
	fmt.Fprintf(os.Stderr, "perfspewd: cannot run %s: %v\n", path, err)
	os.Exit(126)
}

// gated is a command that has a pid and has not begun.
type gated struct {
	*child.Process
	cmd  *exec.Cmd
	pid  int
	gate *os.File
}

func startGated(path string, argv, env []string) (*gated, error) {
	// ExtraFiles would take the place of the command's own descriptor 3, such as
	// make's jobserver, so the pipe is inherited under the number that it has.
	var pipe [2]int
	if err := unix.Pipe2(pipe[:], unix.O_CLOEXEC); err != nil {
		return nil, err
	}
	defer unix.Close(pipe[0])
	g := &gated{gate: os.NewFile(uintptr(pipe[1]), "gate")}
	cmd := &exec.Cmd{Path: "/proc/self/exe", Args: append([]string{gateName, strconv.Itoa(pipe[0]), path}, argv...), Env: env}
	_, err := unix.FcntlInt(uintptr(pipe[0]), unix.F_SETFD, 0)
	if err == nil {
		g.Process, err = child.Start(cmd)
	}
	if err != nil {
		g.gate.Close()
		return nil, err
	}
	g.cmd, g.pid = cmd, cmd.Process.Pid
	return g, nil
}

// release lets the command run.
func (g *gated) release() {
	_, _ = g.gate.Write([]byte{1}) // A signal may have ended it; Wait tells.
	g.gate.Close()
}

// abandon ends the process before the command runs.
func (g *gated) abandon() {
	g.gate.Close()
	_, _ = g.Wait()
}
