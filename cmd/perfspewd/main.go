// Command perfspewd writes jitdump files and perf maps for JIT compilers, and
// turns recordings of them into profiles.
package main

import (
	"errors"
	"fmt"
	"os"
	"runtime/debug"

	"github.com/spf13/cobra"
)

// version is set by release builds; others report their module version.
var version string

// commands are in the order of the help.
var commands = []func() *cobra.Command{
	newDemoCommand, newRecordCommand, newReportCommand, newDiffCommand, newAnnotateCommand, newHistoryCommand,
	newServeCommand, newStatusCommand, newFlushCommand, newModeCommand, newLookupCommand, newCleanCommand,
	newInjectCommand, newCheckCommand, newDumpCommand,
	newAttachCommand, newFeedbackCommand, newTraceCommand,
}

// exitStatus ends the program with a status, when all has been said already.
type exitStatus int

func (s exitStatus) Error() string { return fmt.Sprintf("exit status %d", int(s)) }

// usageError is wrong usage that only a running command can see.
type usageError struct{ error }

func main() { os.Exit(run(os.Args[1:])) }

func run(args []string) int {
	root := newRootCommand()
	root.SetArgs(args)

	// Cobra rejects flags and arguments before it reaches a command's RunE.
	started := false
	for _, cmd := range root.Commands() {
		runE := cmd.RunE
		cmd.RunE = func(cmd *cobra.Command, args []string) error {
			started = true
			return runE(cmd, args)
		}
	}

	cmd, err := root.ExecuteC()
	if err == nil {
		return 0
	}
	if status, ok := errors.AsType[exitStatus](err); ok {
		return int(status)
	}
	fmt.Fprintln(os.Stderr, "perfspewd:", err)
	if _, usage := errors.AsType[usageError](err); usage || !started {
		fmt.Fprintf(os.Stderr, "Usage: %s\nRun '%s --help' for more.\n", cmd.UseLine(), cmd.CommandPath())
		return 2
	}
	return 1
}

func newRootCommand() *cobra.Command {
	cobra.EnableCommandSorting = false
	root := &cobra.Command{
		Use:   "perfspewd",
		Short: "Name JIT code for Linux perf, down to the line",
		Example: `  perfspewd demo                        profile a small built-in JIT
  perfspewd record -- java Main.java    profile a command and write a report
  perfspewd serve                       write the files for JITs that connect`,
		Version:       programVersion(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	for _, newCommand := range commands {
		root.AddCommand(newCommand())
	}
	return root
}

func programVersion() string {
	if info, ok := debug.ReadBuildInfo(); ok && version == "" {
		return info.Main.Version
	}
	return version
}
