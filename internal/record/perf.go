package record

import (
	"bytes"
	"errors"
	"fmt"
	"math/bits"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/perfspewd/perfspewd/internal/perfdata/sampler"
)

// stockPerf is a running `perf record`, the source when the user has arguments for it.
type stockPerf struct {
	*os.File      // Its records.
	control, acks *os.File
	cmd           *exec.Cmd
	output        bytes.Buffer
	wait          func() error
}

func perfArgs(pid int, gated bool, extra []string) []string {
	args := []string{"record", "-g", "--mmap-pages", strconv.Itoa(bufferPages()),
		"--no-bpf-event", // They cost a second at exit.
	}
	// A later --freq wins, but perf refuses one beside a period.
	if !hasFlag(extra, "-c", "--count") {
		args = append(args, "--freq", strconv.Itoa(sampler.Frequency))
	}
	if !hasFlag(extra, "-e", "--event") {
		args = append(args, "--event", "cpu-clock")
	}
	if !sampler.SeesKernel() {
		// perf drops the kernel's samples by itself, but still asks for its
		// frames, which newer kernels refuse.
		args = append(args, "--user-callchains")
	}
	args = append(append(args, extra...), "--clockid", "monotonic", "--period", "--control", "fd:3,4", "--output", "-")
	if gated {
		// perf spins once a thread that it attached to has exited, as the gate's others do.
		return append(args, "--tid", strconv.Itoa(pid), "--inherit")
	}
	return append(args, "--pid", strconv.Itoa(pid))
}

func hasFlag(args []string, short, long string) bool {
	return slices.ContainsFunc(args, func(arg string) bool {
		return strings.HasPrefix(arg, short) || strings.HasPrefix(arg, long)
	})
}

func startPerf(perf string, pid int, gated bool, extra []string) (_ *stockPerf, err error) {
	p := &stockPerf{cmd: exec.Command(perf, perfArgs(pid, gated, extra)...)}
	var records, commands, acks *os.File // perf's ends
	var errs [3]error
	p.File, records, errs[0] = os.Pipe()
	commands, p.control, errs[1] = os.Pipe()
	p.acks, acks, errs[2] = os.Pipe()
	defer closeAll(records, commands, acks)
	if err = errors.Join(errs[:]...); err == nil {
		_, _ = unix.FcntlInt(records.Fd(), unix.F_SETPIPE_SZ, 1<<20) // It only saves wake-ups.
		p.cmd.Stdout, p.cmd.Stderr, p.cmd.ExtraFiles = records, &p.output, []*os.File{commands, acks}
		// In a group of its own, perf outlasts a Ctrl-C or a cancelled job.
		p.cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGTERM}
		err = p.cmd.Start()
	}
	if err != nil {
		closeAll(p.File, p.control, p.acks)
		return nil, err
	}
	p.wait = sync.OnceValue(p.cmd.Wait)
	return p, nil
}

func closeAll(files ...*os.File) {
	for _, file := range files {
		file.Close()
	}
}

// enable returns once perf samples. Its records must be read meanwhile.
func (p *stockPerf) enable() error {
	_, err := p.control.WriteString("enable\n")
	if err == nil {
		_, err = p.acks.Read(make([]byte, 8))
	}
	if err != nil {
		_ = p.wait() // Its own words say more than its status.
		return fmt.Errorf("perf record did not start: %s", p.complaint())
	}
	return nil
}

// Stop has perf write its last records.
func (p *stockPerf) Stop() {
	_ = p.cmd.Process.Signal(unix.SIGINT) // It ends by itself with the last process.
}

// Close waits for perf, which cannot go on without a reader.
func (p *stockPerf) Close() error {
	p.File.Close()
	defer closeAll(p.control, p.acks)
	err := p.wait()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		// perf ends by raising the signal that stopped it.
		switch exit.Sys().(syscall.WaitStatus).Signal() {
		case unix.SIGINT, unix.SIGTERM, unix.SIGPIPE:
			return nil
		}
		return fmt.Errorf("perf record failed (%w): %s", err, p.complaint())
	}
	return err
}

// complaint is perf's output without the usage text that follows a wrong flag.
func (p *stockPerf) complaint() string {
	complaint, _, _ := strings.Cut(p.output.String(), " Usage: ")
	return strings.TrimSpace(complaint)
}

// bufferPages is the size of each CPU's buffer: up to 4 MiB, as far as the user
// may lock memory. perf's default is small enough for a busy machine to overrun.
func bufferPages() int {
	const least, most = 512 << 10, 4 << 20
	size := uint64(most)
	var limit unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_MEMLOCK, &limit) == nil && !hasCapability(unix.CAP_IPC_LOCK) {
		// Each buffer takes one page more, and perf opens one on every CPU of the host.
		size = min(most, max(least, limit.Cur/uint64(hostCPUs())/2))
	}
	return max(1, 1<<(bits.Len64(size)-1)/os.Getpagesize())
}

func hostCPUs() int {
	stat, _ := os.ReadFile("/proc/stat")
	return max(runtime.NumCPU(), bytes.Count(stat, []byte("\ncpu")))
}
