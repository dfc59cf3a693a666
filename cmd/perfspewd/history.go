package main

import (
	"encoding/json"
	"fmt"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/perfspewd/perfspewd/internal/profile/code"
	"github.com/perfspewd/perfspewd/internal/text"
)

func newHistoryCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "history DIR [FUNCTION]",
		Short: "Show what was compiled, how often, and what became of it",
		Long: `Show the functions that were compiled again and again, those that are hot and
never left a low tier, and the size of each tier's code. With FUNCTION, show each
of its compilations.

DIR is a bundle, a perf.data, a dump, or a folder of dumps.`,
		Example: `  perfspewd history profile
  perfspewd history profile org.h2.value.Value.compareTo`,
		Args: cobra.RangeArgs(1, 2),
	}
	asJSON := cmd.Flags().Bool("json", false, "print JSON, with every compilation")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		run, err := openCode(args[0])
		if err != nil {
			return err
		}
		defer run.Close()
		functions := run.Functions
		if len(args) > 1 {
			if functions = run.Find(args[1]); functions == nil {
				return noSuchFunction(args[0], args[1])
			}
		}
		switch {
		case *asJSON:
			return json.NewEncoder(cmd.OutOrStdout()).Encode(run.History(functions)) // Indented, it is twice as large.
		case len(args) == 1:
			return run.History(functions).WriteText(cmd.OutOrStdout())
		}
		for _, f := range functions {
			if err := f.WriteText(cmd.OutOrStdout()); err != nil {
				return err
			}
		}
		return nil
	}
	return cmd
}

func openCode(path string) (*code.Run, error) {
	debug.SetGCPercent(400) // most of what is allocated lives to the end
	return code.Open(path)
}

func noSuchFunction(dir, name string) error {
	return fmt.Errorf("no JIT compiled a function %q; `perfspewd history %s` lists the hottest", name, text.ShellWord(dir))
}
