package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/perfspewd/perfspewd/internal/profile"
	"github.com/perfspewd/perfspewd/internal/profile/bundle"
	"github.com/perfspewd/perfspewd/internal/profile/diff"
	"github.com/perfspewd/perfspewd/internal/text"
)

func newDiffCommand() *cobra.Command {
	var markdown, absolute bool
	var failOver percentFlag
	cmd := &cobra.Command{
		Use:   "diff BASE_DIR NEW_DIR",
		Short: "List the functions whose cost changed between two recordings",
		Long: `List the functions whose own cost changed beyond sampling noise.

Functions are matched by name and file, across tiers, addresses and line
numbers. Each side is a bundle, or a pprof file merged from several.`,
		Example: `  perfspewd diff base new
  perfspewd diff --fail-over 10 --markdown base new >> "$GITHUB_STEP_SUMMARY"`,
		Args: cobra.ExactArgs(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			var profiles [2]*profile.Profile
			var loads errgroup.Group
			for i, path := range args {
				loads.Go(func() (err error) {
					profiles[i], err = bundle.LoadProfile(path)
					return err
				})
			}
			if err := loads.Wait(); err != nil {
				return err
			}
			result, err := diff.Compare(profiles[0], profiles[1], absolute)
			if err != nil {
				return err
			}
			write := result.WriteText
			if markdown {
				write = result.WriteMarkdown
			}
			if err := write(cmd.OutOrStdout()); err != nil || !failOver.set {
				return err
			}
			var failures []error
			for _, c := range result.Regressions(failOver.value) {
				failures = append(failures, fmt.Errorf("%s is over %g%% slower (%s)", text.Line(c.Name), failOver.value, c.Growth()))
			}
			return errors.Join(failures...)
		},
	}
	cmd.Flags().Var(&failOver, "fail-over", "exit 1 if a function is more than `PERCENT` slower, beyond sampling noise")
	cmd.Flags().BoolVar(&markdown, "markdown", false, "write Markdown")
	cmd.Flags().BoolVar(&absolute, "absolute", false, "do not put a change that most functions share down to the machine")
	return cmd
}
