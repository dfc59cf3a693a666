package main

import (
	"errors"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"github.com/perfspewd/perfspewd/internal/demo"
)

func newDemoCommand() *cobra.Command {
	var options demo.Options
	var jitOnly bool
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Profile a small built-in JIT by function, line and IR instruction",
		Long: `Profile a small built-in JIT by function, line and IR instruction.

It starts a private daemon, and uses stock perf to record and to inject.
Without perf, it shows the files that the daemon wrote.`,
		Example: `  perfspewd demo
  perfspewd record -- perfspewd demo --jit    use the JIT to try other commands`,
		Args: cobra.ExactArgs(0),
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if options.Duration < 10*time.Millisecond {
				return usageError{errors.New("--duration must be at least 10ms")}
			}
			if options.Dir, err = demoDir(options.Dir); err != nil {
				return err
			}
			if jitOnly {
				return demo.JIT(cmd.OutOrStdout(), options.Dir, options.Duration)
			}
			return demo.Run(cmd.OutOrStdout(), options)
		},
	}
	flags := cmd.Flags()
	flags.StringVarP(&options.Dir, "output", "o", "", "keep the files in `DIR` (default a new temporary directory)")
	flags.DurationVar(&options.Duration, "duration", 500*time.Millisecond, "run the JIT for this much CPU `TIME`")
	flags.BoolVar(&jitOnly, "jit", false, "only run the JIT, with your own daemon and profiler")
	return cmd
}

func demoDir(dir string) (_ string, err error) {
	if dir == "" {
		dir, err = os.MkdirTemp("", "perfspewd-demo-")
	} else {
		err = os.MkdirAll(dir, 0o755)
	}
	if err != nil {
		return "", err
	}
	return filepath.Abs(dir)
}
