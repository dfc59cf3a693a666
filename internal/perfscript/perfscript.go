// Package perfscript has perf symbolize and unwind a recording, and reads the
// stacks that it prints.
package perfscript

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"os/exec"
	"syscall"

	"github.com/perfspewd/perfspewd/internal/profile"
)

// Recording is what perf found in a perf.data.
type Recording struct {
	Profiles []*profile.Profile // One per event, the one with most samples first.
	Lost     int64              // Records that the kernel had no room for.
}

// Read runs `perf script` in dir, which relative names in the recording start from.
func Read(perf, dir, file string) (*Recording, error) {
	fields := "comm,pid,tid,period,event,ip,sym,dso"
	// Before 6.5 a frame's address is its offset in the file. Since then it is
	// the virtual address, and the offset is a field of its own.
	if help, _ := exec.Command(perf, "script", "-h").CombinedOutput(); bytes.Contains(help, []byte("dsoff")) {
		fields += ",dsoff"
	}
	p := newParser()
	run := func(maxStack string) error {
		// With --inline, perf asks addr2line about every address, even without DWARF.
		// It would demangle every symbol, sampled or not, and some builds turn f into float.
		cmd := exec.Command(perf, "script", "--force", "--input", file, "--fields", fields,
			"--no-inline", "--no-demangle", "--max-stack", maxStack, "--show-lost-events", "--show-task-events")
		cmd.Dir = dir
		return feed(p, cmd)
	}
	if err := run("1024"); err != nil {
		return nil, err
	}
	// perf drops a whole stack, its first frame too, for one wild return address.
	if len(p.empty) > 0 {
		if err := run("1"); err != nil {
			return nil, err
		}
	}
	return p.recording(), nil
}

func feed(p *parser, cmd *exec.Cmd) error {
	cmd.Env = append(os.Environ(), "PERF_CONFIG=/dev/null") // Settings can reorder stacks.
	// A second signal to a cancelled job must not cost it its profile.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	err = p.read(stdout)
	_, _ = io.Copy(io.Discard, stdout) // After an error, so that perf can end.
	if err := cmd.Wait(); err != nil {
		return fmt.Errorf("perf script: %w\n%s", err, bytes.TrimSpace(stderr.Bytes()))
	}
	return err
}
