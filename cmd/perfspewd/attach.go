package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strconv"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"go.uber.org/zap"

	"github.com/perfspewd/perfspewd/internal/attach"
	"github.com/perfspewd/perfspewd/internal/daemon"
	"github.com/perfspewd/perfspewd/internal/daemon/spewer"
	"github.com/perfspewd/perfspewd/internal/text"
	"github.com/perfspewd/perfspewd/internal/wire"
	"github.com/perfspewd/perfspewd/perfmap"
)

const noInterface = "no GDB JIT interface (__jit_debug_register_code) and no HotSpot JVM"

func newAttachCommand() *cobra.Command {
	var dir string
	var duration time.Duration
	cmd := &cobra.Command{
		Use:   "attach PID",
		Short: "Name the code of a running JIT that writes nothing for perf",
		Long: `Name the code of a running JIT that writes nothing for perf.

It listens with eBPF where the JIT talks to debuggers: LLVM (so numba and Julia
too), Python, PHP, Erlang and the JVM. It writes the code that exists already,
then follows the process and its children until they exit or it is stopped. The
process is never stopped or written to. It needs root.

The process does not map the dump, so stock 'perf inject' cannot find it.
'perf report' takes names from the perf map; 'perfspewd inject' adds the code,
lines and inline frames.`,
		Example: `  sudo perfspewd attach 4242 &
  sudo perf record -k mono -g -p 4242 -- sleep 5
  sudo perfspewd inject -i perf.data -o perf.jit.data
  sudo perf report -i perf.jit.data`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			pid, err := strconv.ParseInt(args[0], 10, 32)
			if err != nil || pid <= 0 {
				return usageError{fmt.Errorf("%q is not a process id", args[0])}
			}
			if cmd.Flags().Changed("duration") && duration <= 0 {
				return usageError{errors.New("--duration must be above zero")}
			}
			options := daemon.Options{Dir: outputDir(dir), Mode: wire.ModeSrc, Log: newLogger(zap.WarnLevel)}
			if dir == "" { // the default directory is for serve to lock
				options.Subdir = spewer.AttachPrefix + strconv.Itoa(int(pid))
			}
			return runAttach(cmd, int(pid), options, duration)
		},
	}
	cmd.Flags().StringVar(&dir, "dir", "", "write dumps under `DIR` (default attach-PID in the directory of serve)")
	cmd.Flags().DurationVar(&duration, "duration", 0, "detach after this `TIME`, such as 30s")
	return cmd
}

func runAttach(cmd *cobra.Command, pid int, options daemon.Options, duration time.Duration) error {
	ctx, stop := untilSignal(cmd.Context())
	defer stop()
	signal.Ignore(syscall.SIGPIPE) // a closed log must not cost the last functions

	out := cmd.ErrOrStderr()
	d, err := daemon.Start(options)
	if err != nil {
		return err
	}
	if options.Subdir != "" {
		defer os.Remove(d.Dir()) // if it has stayed empty
	}
	defer d.Close()
	session, err := attach.Start(attach.Options{Daemon: d, Log: options.Log})
	if err != nil {
		return err
	}
	hooks, err := session.Follow(pid)
	if err != nil {
		session.Close()
		return err
	}
	if hooks == 0 {
		fmt.Fprintf(out, "Process %d has %s so far; waiting for a library or a child that has one.\n", pid, noInterface)
	}
	fmt.Fprintf(out, "perfspewd is attached to process %d; stop it with Ctrl-C.\n"+
		"Stock 'perf inject' cannot find these dumps. Use the perf map, or: perfspewd inject --dir %s\n", pid, text.ShellWord(d.Dir()))

	if duration > 0 {
		time.AfterFunc(duration, stop)
	}
	select {
	case <-ctx.Done():
	case <-session.Done():
	}
	return printAttachSummary(out, pid, session.Close())
}

func printAttachSummary(out io.Writer, pid int, s attach.Summary) error {
	for _, p := range s.Processes {
		fmt.Fprintf(out, "Process %d: %d functions in %s and %s\n", p.PID, p.Functions, text.Line(p.Dump), perfmap.Path(p.PID))
	}
	if s.Skipped > 0 {
		fmt.Fprintf(out, "Skipped %d corrupt or unreadable objects.\n", s.Skipped)
	}
	switch {
	case s.Lost > 0:
		return fmt.Errorf("lost %d objects: the JIT freed them before they could be read", s.Lost)
	case s.Failed > 0:
		return fmt.Errorf("some code has no name, for the %d errors above", s.Failed)
	case s.Functions > 0 || s.Skipped > 0:
	case s.Hooks == 0:
		return fmt.Errorf("process %d and its children had %s; for node, .NET and Ruby, use 'perfspewd record'", pid, noInterface)
	default:
		fmt.Fprintln(out, "The JIT announced no code. PHP needs opcache.jit_debug=0x100, Python PYTHON_JIT=1, Julia ENABLE_GDBLISTENER=1,\n"+
			"and LLVM its GDB listener or plugin; an older JITLink announces only code with debug information.")
	}
	return nil
}
