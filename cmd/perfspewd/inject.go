package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/perfspewd/perfspewd/internal/addrspace"
	"github.com/perfspewd/perfspewd/internal/daemon"
	"github.com/perfspewd/perfspewd/internal/inject"
	v8 "github.com/perfspewd/perfspewd/internal/runtimes/v8"
	"github.com/perfspewd/perfspewd/internal/text"
)

type injectOptions struct {
	addrspace.Options
	inject.Target
}

func newInjectCommand() *cobra.Command {
	var opts injectOptions
	var verbose int
	var control *daemon.Control
	cmd := &cobra.Command{
		Use:   "inject",
		Short: "Name the JIT code in a perf recording",
		Long: `Inject stands in for "perf inject --jit". It reads the dumps and perf maps of the
recorded processes, writes the functions that the samples reach to one ELF file
per process, and writes a recording that perf report, script and annotate read.`,
		Example: `  perf record -k mono -g --user-callchains -o perf.data node --perf-prof app.js
  perfspewd inject -i perf.data -o perf.jit.data
  perf report -i perf.jit.data

  perfspewd inject --dir dumps    also use dumps that were moved, or never mapped`,
		Args: cobra.ExactArgs(0),
		RunE: func(cmd *cobra.Command, _ []string) error { return runInject(cmd, opts, *control, verbose > 0) },
	}
	control = controlFlag(cmd)
	flags := cmd.Flags()
	flags.StringVarP(&opts.Input, "input", "i", "perf.data", "read the recording from `FILE`, or - for standard input")
	flags.StringVarP(&opts.Output, "output", "o", "perf.jit.data", "write the new recording to `FILE`, or - for standard output")
	flags.StringVar(&opts.ObjectDir, "elf-dir", "", "write the ELF files in `DIR` (default the output's name with .jit added)")
	addSearchFlag(cmd, &opts.Dirs)
	flags.CountVarP(&verbose, "verbose", "v", "list each process and its files")
	flags.BoolP("jit", "j", false, "accepted as in perf inject; always on")
	flags.BoolP("force", "f", false, "accepted as in perf inject; files of any owner are read")
	return cmd
}

// addSearchFlag adds --dir to a command that reads recordings.
func addSearchFlag(cmd *cobra.Command, dirs *[]string) {
	cmd.Flags().StringArrayVar(dirs, "dir", nil, "also look for dumps and maps in `DIR` and below "+outputDirDefault)
}

// searchDirs falls back to where a daemon writes, if one has.
func searchDirs(dirs []string) []string {
	if _, err := os.Stat(outputDir("")); dirs == nil && err == nil {
		return []string{outputDir("")}
	}
	return dirs
}

func runInject(cmd *cobra.Command, opts injectOptions, control daemon.Control, verbose bool) error {
	opts.Dirs = searchDirs(opts.Dirs)
	if opts.Input == "-" {
		opts.Input, opts.Stdin = "standard input", cmd.InOrStdin()
	}
	if opts.Stdin != nil && term.IsTerminal(syscall.Stdin) || opts.Output == "-" && term.IsTerminal(syscall.Stdout) {
		return usageError{errors.New("a recording is binary, so - cannot be a terminal; use a pipe, or name a file")}
	}
	if opts.Output == "-" {
		opts.Stdout = cmd.OutOrStdout()
	}

	ctx, stop := untilSignal(cmd.Context())
	defer stop()
	if opts.Stdin != nil {
		signal.Ignore(os.Interrupt) // Ctrl-C is how a `perf record` that feeds us is told to finish.
	}

	stderr := cmd.ErrOrStderr()
	bar := newProgress("injecting")
	var flushErr error
	opts.Context, opts.Progress, opts.Flush = ctx, bar.set, func() { flushErr = flushDaemon(control) }
	opts.Repair = v8.NewRepairer(v8.ReadFile).Repair
	result, err := inject.Run(opts.Options, opts.Target)
	bar.clear()
	if err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	if flushErr != nil {
		fmt.Fprintln(stderr, "perfspewd: the latest functions may have no names, as the flush failed:", flushErr)
	}
	for _, warning := range result.Warnings() {
		fmt.Fprintln(stderr, "perfspewd:", warning)
	}
	if verbose {
		listInjected(stderr, result)
	}
	summary := cmd.OutOrStdout()
	if opts.Stdout != nil {
		summary = stderr
	}
	_, err = fmt.Fprintln(summary, injectSummary(result))
	return err
}

// flushDaemon has the daemon write what its JITs published before they exited.
// The dumps are of use even if it fails. With no daemon, nothing is left to write.
func flushDaemon(control daemon.Control) error {
	control.FlushTime = 5 * time.Second
	err := control.Flush()
	if control.Socket == "" && (errors.Is(err, syscall.ENOENT) || errors.Is(err, syscall.ECONNREFUSED)) {
		return nil
	}
	return err
}

func listInjected(w io.Writer, r inject.Result) {
	for _, p := range r.Processes {
		if len(p.Dumps) == 0 && p.Map == "" && p.JITSamples == 0 {
			continue
		}
		fmt.Fprintf(w, "process %d: %s, %d of %d JIT samples named\n", p.PID, counted(p.Functions, "function", "functions"), p.NamedSamples, p.JITSamples)
		for _, path := range p.Dumps {
			fmt.Fprintln(w, "  dump ", text.Line(path))
		}
		if p.Map != "" {
			fmt.Fprintln(w, "  map  ", text.Line(p.Map))
		}
		for _, path := range p.Objects {
			fmt.Fprintln(w, "  wrote", text.Line(path))
		}
	}
}

func injectSummary(r inject.Result) string {
	processes := 0
	for _, p := range r.Processes {
		if p.Functions > 0 || p.JITSamples > 0 {
			processes++
		}
	}
	line := counted(processes, "process", "processes") + ", " + counted(r.Functions, "function", "functions")
	if r.JITSamples == 0 {
		return fmt.Sprintf("%s, no JIT samples among %d", line, r.Samples)
	}
	// Rounded down, so that 100% means all.
	return fmt.Sprintf("%s, %.1f%% of %d JIT samples named", line, math.Floor(1000*r.NamedShare())/10, r.JITSamples)
}

func counted(n int, one, many string) string {
	if n == 1 {
		return "1 " + one
	}
	return fmt.Sprintf("%d %s", n, many)
}
