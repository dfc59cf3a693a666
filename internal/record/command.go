package record

import (
	"fmt"
	"os"
	"os/exec"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/perfspewd/perfspewd/internal/profile/bundle"
	"github.com/perfspewd/perfspewd/internal/runtimes"
)

// grace is how long a cancelled command may take before we write its profile
// all the same. CI systems kill the job about ten seconds after they cancel it.
const grace = 3 * time.Second

// Command runs a command to its end and records it. Once the command has run,
// status is its exit status, even with an error.
func Command(options Options, argv []string) (result *Result, status int, err error) {
	path, err := exec.LookPath(argv[0])
	if err != nil {
		return nil, 0, fmt.Errorf("cannot run the command: %w", err)
	}
	s, err := open(options)
	if err != nil {
		return nil, 0, err
	}
	defer s.close()
	s.bundle.Command = bundle.Redact(argv)
	if s.bundle.Cwd, err = unix.Getwd(); err != nil {
		return nil, 0, err
	}

	s.loadProbes(argv)
	switched, switches, err := s.host.SwitchOn(argv)
	if err != nil {
		return nil, 0, err
	}
	s.bundle.Dumps = s.host.Dumps
	defer func() {
		if !s.keepDumps {
			runtimes.RemoveDumps(s.host.Dumps)
		}
	}()
	env := append(os.Environ(), "PERFSPEW_SOCKET="+s.daemon.Socket())
	command, err := startGated(path, switched, append(env, switches...))
	if err != nil {
		return nil, 0, err
	}
	var probing sync.WaitGroup
	probing.Go(func() { s.probes.follow(command.pid) })
	err = s.startSampling(command.pid, true)
	probing.Wait()
	if err == nil && len(s.signals) > 0 {
		_ = s.stopSampling()
		err = fmt.Errorf("%v before the command started", <-s.signals)
	}
	if err != nil {
		command.abandon()
		return nil, 0, err
	}
	// The gate's time counts as the command's. It is less than ours so far, as it is the same program.
	var ours unix.Rusage
	_ = unix.Getrusage(unix.RUSAGE_SELF, &ours) // Only wrong arguments fail.
	began := time.Now()
	stopHiding := s.host.HideFiles()
	command.release()

	ended := make(chan int, 1)
	go func() {
		status, _ := command.Wait() // It is our child, and we copy none of its output.
		ended <- status
	}()
	select {
	case status = <-ended:
	case <-command.Cancelled():
		select {
		case status = <-ended:
		case <-time.After(grace):
			s.warn("the command ran on for %v after it was told to stop; the profile ends there", grace)
			result, err = s.finish(s.collectOwn, stopHiding)
			return result, <-ended, err
		}
	}
	used := command.cmd.ProcessState
	s.bundle.ExitStatus, s.userTime = &status, used.UserTime()-time.Duration(ours.Utime.Nano())
	s.run.WallSeconds, s.run.CPUSeconds = time.Since(began).Seconds(), (used.UserTime() + used.SystemTime()).Seconds()
	result, err = s.finish(s.collectOwn, stopHiding)
	return result, status, err
}
