package main

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/perfspewd/perfspewd/internal/daemon"
	"github.com/perfspewd/perfspewd/internal/record"
	"github.com/perfspewd/perfspewd/internal/runtimes"
	"github.com/perfspewd/perfspewd/internal/text"
	"github.com/perfspewd/perfspewd/internal/wire"
)

type recordFlags struct {
	record.Options
	pid        int
	duration   time.Duration
	maxUnnamed percentFlag
}

func newRecordCommand() *cobra.Command {
	f := recordFlags{Options: record.Options{Setting: daemon.Setting{Mode: wire.ModeSrc}}}
	cmd := &cobra.Command{
		Use:   "record [flags] {-- COMMAND... | -p PID}",
		Short: "Profile a command or a running process, and write a report",
		Long: `Profile a command or a running process, and write a folder that holds
report.html, summary.md, a pprof profile, folded stacks and perf.data.

The JVM, node, Deno, Bun, Python, .NET, Erlang, Ruby, PHP and perfspewd's own
clients need no flags, however deep in the process tree they run. The command
keeps its input, output, signals and exit status. Lost records make the status 1.`,
		Example: `  perfspewd record -- java Main.java
  perfspewd record -o profile --max-unnamed 5 -- npm test
  perfspewd record -p 4242 --duration 30s
  perfspewd record --perf-arg=-F499 --perf-arg=--call-graph=dwarf -- ./my-jit`,
		RunE: func(cmd *cobra.Command, args []string) error {
			switch attached := cmd.Flags().Changed("pid"); {
			case attached == (len(args) > 0):
				return usageError{errors.New("give either a command after --, or -p PID")}
			case attached && f.pid <= 0:
				return usageError{errors.New("-p needs a process id above 0")}
			case cmd.Flags().Changed("duration") && (!attached || f.duration <= 0):
				return usageError{errors.New("--duration goes with -p and is above 0; to limit a command, run it under `timeout`")}
			}
			for _, name := range f.LeaveAlone {
				if known := runtimes.Switchable(); !slices.Contains(known, name) {
					return usageError{fmt.Errorf("--leave-alone takes %s, not %q", strings.Join(known, ", "), name)}
				}
			}
			f.ModeGiven = cmd.Flags().Changed("mode")
			if f.Only != nil && !f.ModeGiven {
				return usageError{errors.New("--only chooses among the IR of a mode; add --mode ir, ir-ops or ir-graph")}
			}
			return f.run(cmd.ErrOrStderr(), args)
		},
	}
	flags := cmd.Flags()
	flags.SetInterspersed(false) // What follows the command's name is the command's.
	flags.StringVarP(&f.Dir, "output", "o", "perfspewd-profile", "write the bundle to `DIR`, in place of an earlier one")
	flags.BoolVar(&f.Append, "append", false, "add one more run to the bundle, for diff to learn how runs vary")
	flags.IntVarP(&f.pid, "pid", "p", 0, "record the running process `PID`")
	flags.DurationVar(&f.duration, "duration", 0, "with -p, stop after this `TIME` (default: at Ctrl-C, or when the process exits)")
	flags.Var(&f.maxUnnamed, "max-unnamed", "exit 1 if more than `PERCENT` of the samples have no name")
	flags.Var(&f.Mode, "mode", "what perfspewd's clients and the JVM agent record: "+strings.Join(wire.ModeNames, ", "))
	addOnlyFlag(cmd, &f.Only)
	flags.StringArrayVar(&f.PerfArgs, "perf-arg", nil, "sample with perf record, and give it this `ARGUMENT`; can be repeated")
	flags.StringSliceVar(&f.LeaveAlone, "leave-alone", nil,
		"give no switch to `RUNTIME`, if that harms it: "+strings.Join(runtimes.Switchable(), ", "))
	addBundleFlags(cmd, &f.Options)
	return cmd
}

// addBundleFlags adds what record and report share.
func addBundleFlags(cmd *cobra.Command, options *record.Options) {
	flags := cmd.Flags()
	flags.StringVar(&options.Title, "title", "", "head the reports with `TEXT`, in place of the command")
	flags.StringArrayVar(&options.Sources, "source", nil, "also look for sources in `DIR`, or in a source jar; can be repeated")
	flags.BoolVar(&options.NoSources, "no-sources", false, "put no source text into the bundle and its report")
	cmd.MarkFlagsMutuallyExclusive("source", "no-sources")
}

func notifier(stderr io.Writer) func(string) {
	return func(message string) { fmt.Fprintln(stderr, "perfspewd:", text.Line(message)) }
}

// run prints to stderr only, as stdout is the command's.
func (f *recordFlags) run(stderr io.Writer, command []string) (err error) {
	f.Version = programVersion()
	f.Notify = notifier(stderr)
	var result *record.Result
	var status int
	if len(command) > 0 {
		result, status, err = record.Command(f.Options, command)
	} else {
		result, err = record.Running(f.Options, f.pid, f.duration)
	}
	if result != nil {
		fmt.Fprintln(stderr)
		_ = result.Report.WriteText(stderr) // A closed stderr does not change the outcome.
		printBundlePaths(stderr, f.Dir)
		err = errors.Join(err, f.gates(result))
	}
	if status == 0 {
		return err
	}
	if err != nil {
		f.Notify(err.Error())
	}
	return exitStatus(status)
}

func (f *recordFlags) gates(result *record.Result) error {
	var failures []error
	for _, loss := range result.Bundle.Losses() {
		failures = append(failures, errors.New(loss))
	}
	if unnamed := 100 - result.Bundle.NamedPercent; f.maxUnnamed.set && result.Bundle.Samples > 0 && unnamed > f.maxUnnamed.value {
		failures = append(failures, fmt.Errorf("%.1f%% of the samples have no name, and --max-unnamed is %g; look for the names in [brackets] in the report", unnamed, f.maxUnnamed.value))
	}
	return errors.Join(failures...)
}
