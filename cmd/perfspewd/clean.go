package main

import (
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/perfspewd/perfspewd/internal/daemon/spewer"
	"github.com/perfspewd/perfspewd/internal/text"
)

func newCleanCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "clean",
		Short: "Remove the files of producers that have exited",
		Long: `Remove the files of producers that have exited.

It removes only what a daemon wrote. Inject your recordings first: without one
of its dumps, the whole of "perf inject" fails.`,
		Example: `  perfspewd clean --dry-run
  perfspewd clean --older-than 1h
  perfspewd clean --older-than 0     free all that can be freed`,
		Args: cobra.ExactArgs(0),
	}
	control := controlFlag(cmd)
	dir := cmd.Flags().String("dir", "", "the daemon's `DIR` (default $PERF_SPEW_DIR, then that of the running daemon, then that of serve)")
	age := cmd.Flags().Duration("older-than", 24*time.Hour, "spare producers that wrote within this `TIME`, such as 30m or 168h")
	dryRun := cmd.Flags().BoolP("dry-run", "n", false, "only list the files")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if *age < 0 {
			return usageError{fmt.Errorf("--older-than %v is negative", *age)}
		}
		if _, err := os.Stat(*dir); *dir != "" && err != nil {
			return err
		}
		// Asking also makes the daemon finish with producers that have just exited.
		if status, err := control.Status(); err == nil && *dir == "" && os.Getenv("PERF_SPEW_DIR") == "" {
			*dir = status.Dir
		}
		var files, bytes int64
		cleaner := spewer.Cleaner{Before: time.Now().Add(-*age), DryRun: *dryRun, Removed: func(path string, size int64) {
			files, bytes = files+1, bytes+size
			fmt.Fprintln(cmd.OutOrStdout(), text.Line(path))
		}}
		err := cleaner.Clean(outputDir(*dir))
		if files > 0 && !*dryRun {
			_, _ = control.Room() // A daemon that cannot be told finds out within a second.
		}
		verb := "Removed"
		if *dryRun {
			verb = "Would remove"
		}
		fmt.Fprintf(cmd.ErrOrStderr(), "%s %d files (%d bytes); spared %d running producers, and %d that wrote within --older-than %s.\n",
			verb, files, bytes, cleaner.Running, cleaner.Recent, *age)
		return err
	}
	return cmd
}
