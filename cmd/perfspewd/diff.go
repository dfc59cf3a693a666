package main

import (
	"errors"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/perfspewd/perfspewd/internal/profile/bundle"
	"github.com/perfspewd/perfspewd/internal/profile/diff"
)

// usualThreshold is what the verdict goes by when nothing is to fail.
const usualThreshold = 5

func newDiffCommand() *cobra.Command {
	var markdown, asJSON, html, absolute bool
	var failOver percentFlag
	cmd := &cobra.Command{
		Use:   "diff BASE_DIR NEW_DIR",
		Short: "Say whether a change made a job slower, and where",
		Long: `Compare a job's CPU and wall time, and name the deepest function that explains
a growth, its line, and where the new time goes.

Give each side five runs, in turns, with "record --append": diff then knows how
much runs vary. With one run a side, a total over the threshold always fails.
Each side is a bundle, or a pprof file merged from several.`,
		Example: `  perfspewd diff base new
  perfspewd diff --fail-over 5 --markdown base new >> "$GITHUB_STEP_SUMMARY"
  perfspewd diff --html base new > diff.html`,
		Args: cobra.ExactArgs(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			pair, err := loadPair(args)
			if err != nil {
				return err
			}
			options := diff.Options{Threshold: usualThreshold, Absolute: absolute}
			if failOver.set {
				options.Threshold = failOver.value
			}
			result := pair.Compare(options)
			write := result.WriteText
			switch {
			case markdown:
				write = result.WriteMarkdown
			case asJSON:
				write = result.WriteJSON
			case html:
				write = result.WriteHTML
			}
			if err := write(cmd.OutOrStdout()); err != nil || !failOver.set || !result.Fails() {
				return err
			}
			return errors.New(result.Reason())
		},
	}
	flags := cmd.Flags()
	flags.Var(&failOver, "fail-over", "exit 1 if the job, or a function, is more than `PERCENT` slower")
	flags.BoolVar(&markdown, "markdown", false, "write Markdown, for a pull request")
	flags.BoolVar(&asJSON, "json", false, "write JSON")
	flags.BoolVar(&html, "html", false, "write a page with a flame graph of the difference, and both sides' lines")
	flags.BoolVar(&absolute, "absolute", false, "count a change that most functions share against each of them")
	cmd.MarkFlagsMutuallyExclusive("markdown", "json", "html")
	return cmd
}

func loadPair(paths []string) (*diff.Pair, error) {
	var sides [2]diff.Input
	var loads errgroup.Group
	for i, path := range paths {
		loads.Go(func() (err error) {
			sides[i].Bundle, sides[i].Profile, err = bundle.Load(path)
			return err
		})
	}
	if err := loads.Wait(); err != nil {
		return nil, err
	}
	return diff.Match(sides[0], sides[1])
}
