package main

import (
	"fmt"
	"regexp"

	"github.com/spf13/cobra"

	"github.com/perfspewd/perfspewd/internal/daemon"
	"github.com/perfspewd/perfspewd/internal/text"
	"github.com/perfspewd/perfspewd/internal/wire"
)

func newModeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "mode [MODE]",
		Short: "Show or change what producers record, while they run",
		Long: `Show or change what producers record, while they run.

  off       nothing
  func      names and code
  src       and source lines
  ir        and one IR line per instruction
  ir-ops    IR lines with operands
  ir-graph  a JSON graph per function, with a snapshot per compiler pass

It applies to functions compiled from now on, and to live code that a JIT can
replay. Under a root daemon, a plain user changes only their own producers.`,
		Example: `  perfspewd mode
  perfspewd mode ir
  perfspewd mode ir-graph --only 'parse|scan'`,
		Args:      cobra.MaximumNArgs(1),
		ValidArgs: wire.ModeNames,
	}
	control := controlFlag(cmd)
	var setting daemon.Setting
	addOnlyFlag(cmd, &setting.Only)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) == 0 {
			now, err := control.Setting()
			if err == nil && now.Only != nil {
				fmt.Fprintln(cmd.OutOrStdout(), now.Mode, "--only", text.ShellWord(now.Only.String()))
			} else if err == nil {
				fmt.Fprintln(cmd.OutOrStdout(), now.Mode)
			}
			return err
		}
		if err := setting.Mode.Set(args[0]); err != nil {
			return usageError{err}
		}
		return control.Set(setting)
	}
	return cmd
}

// onlyFlag is a regular expression.
type onlyFlag struct{ pattern **regexp.Regexp }

func (f onlyFlag) String() string { return "" }
func (f onlyFlag) Type() string   { return "REGEXP" }
func (f onlyFlag) Set(text string) (err error) {
	*f.pattern, err = regexp.Compile(text)
	return err
}

func addOnlyFlag(cmd *cobra.Command, pattern **regexp.Regexp) {
	cmd.Flags().Var(onlyFlag{pattern}, "only", "keep the IR and graphs of only the functions whose names match `REGEXP`")
}
