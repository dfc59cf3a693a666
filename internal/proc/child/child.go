// Package child runs a user's command as if no wrapper stood around it.
package child

import (
	"errors"
	"os"
	"os/exec"
	"os/signal"
	"syscall"

	"golang.org/x/sys/unix"
)

// Process is a running command that receives our signals.
type Process struct {
	cmd       *exec.Cmd
	signals   chan os.Signal
	cancelled chan struct{}
}

// Start starts cmd, on our standard streams unless it has others. Until Wait
// returns, the signals that would end this process go to the command instead.
func Start(cmd *exec.Cmd) (*Process, error) {
	if cmd.Stdin == nil {
		cmd.Stdin = os.Stdin
	}
	if cmd.Stdout == nil {
		cmd.Stdout = os.Stdout
	}
	if cmd.Stderr == nil {
		cmd.Stderr = os.Stderr
	}
	p := &Process{cmd: cmd, signals: make(chan os.Signal, 8), cancelled: make(chan struct{}, 1)}
	for _, sig := range []os.Signal{unix.SIGINT, unix.SIGQUIT, unix.SIGTERM, unix.SIGHUP, unix.SIGUSR1, unix.SIGUSR2} {
		// A handler would undo nohup: only an ignored signal stays so across exec.
		if !signal.Ignored(sig) {
			signal.Notify(p.signals, sig)
		}
	}
	if err := cmd.Start(); err != nil {
		signal.Stop(p.signals)
		return nil, err
	}
	go p.forward()
	return p, nil
}

// Wait returns the command's status as a shell reports it: the exit code, or
// 128 plus the signal that ended it.
func (p *Process) Wait() (int, error) {
	err := p.cmd.Wait()
	signal.Stop(p.signals)
	close(p.signals)
	if _, exited := errors.AsType[*exec.ExitError](err); err != nil && !exited {
		return 0, err
	}
	if status := p.cmd.ProcessState.Sys().(syscall.WaitStatus); status.Signaled() {
		return 128 + int(status.Signal()), nil
	}
	return p.cmd.ProcessState.ExitCode(), nil
}

// Cancelled receives once an interrupt or a termination has been passed on, as
// when a CI job is cancelled. A terminal's Ctrl-C is the command's own affair.
func (p *Process) Cancelled() <-chan struct{} { return p.cancelled }

// Run is Start and Wait.
func Run(cmd *exec.Cmd) (int, error) {
	p, err := Start(cmd)
	if err != nil {
		return 0, err
	}
	return p.Wait()
}

func (p *Process) forward() {
	for sig := range p.signals {
		// The terminal sends these to its whole foreground group, and many
		// programs take a second Ctrl-C as an order to quit without cleaning up.
		if (sig == unix.SIGINT || sig == unix.SIGQUIT) && inForeground(p.cmd.Process.Pid) {
			continue
		}
		_ = p.cmd.Process.Signal(sig) // It may have just ended.
		if (sig == unix.SIGINT || sig == unix.SIGTERM) && len(p.cancelled) == 0 {
			p.cancelled <- struct{}{}
		}
	}
}

func inForeground(pid int) bool {
	tty, err := os.Open("/dev/tty")
	if err != nil {
		return false
	}
	defer tty.Close()
	foreground, err := unix.IoctlGetUint32(int(tty.Fd()), unix.TIOCGPGRP)
	if err != nil {
		return false
	}
	group, err := unix.Getpgid(pid)
	return err == nil && group == int(foreground)
}
