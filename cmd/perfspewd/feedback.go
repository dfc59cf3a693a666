package main

import (
	"errors"
	"fmt"
	"runtime/debug"
	"slices"

	"github.com/spf13/cobra"

	"github.com/perfspewd/perfspewd/feedback"
	"github.com/perfspewd/perfspewd/internal/profile/advice"
	"github.com/perfspewd/perfspewd/internal/profile/bundle"
	"github.com/perfspewd/perfspewd/internal/text"
)

func newFeedbackCommand() *cobra.Command {
	const tableMethods = 20
	var (
		asJSON bool
		top    uint
		kinds  []string
	)
	cmd := &cobra.Command{
		Use:   "feedback [--json] DIR",
		Short: "Show why functions are slow, from the JIT's own feedback",
		Long: `Lists polymorphic call sites, guards that would pay, operands of mixed type,
inlining candidates, and hot and cold blocks, from a JIT that uses the feedback probes.

DIR is a bundle from 'perfspewd record', whose CPU samples rank the methods. It can
also be a daemon's directory or one jit-PID.feedback file, ranked by the counts alone.`,
		Example: `  perfspewd record -o profile -- build/shapes
  perfspewd feedback profile
  perfspewd feedback --kind polymorphic,guard --top 5 profile
  perfspewd feedback --json profile | jq '.findings[0].likelihood'`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			for _, kind := range kinds {
				if !slices.Contains(advice.Kinds, advice.Kind(kind)) {
					return usageError{fmt.Errorf("--kind %q is not one of %v", kind, advice.Kinds)}
				}
			}
			debug.SetGCPercent(800) // nearly all that is allocated lives to the end
			report, err := loadFindings(args[0])
			if err != nil {
				return err
			}
			for _, warning := range report.Warnings {
				cmd.PrintErrln("perfspewd:", text.Line(warning))
			}
			if report.Files == 0 && len(report.Warnings) > 0 {
				return exitStatus(1)
			} else if report.Files == 0 {
				return fmt.Errorf("%s has no jit-PID%s file: the JIT must use the feedback probes (docs/feedback.md); if it still runs, try `perfspewd flush`", args[0], feedback.Extension)
			}

			if len(kinds) > 0 {
				report.Findings = slices.DeleteFunc(report.Findings, func(f *advice.Finding) bool { return !slices.Contains(kinds, string(f.Kind)) })
			}
			if !asJSON && !cmd.Flags().Changed("top") {
				top = tableMethods
			}
			if top > 0 {
				if dropped := report.Truncate(int(min(top, uint(len(report.Findings))))); dropped > 0 && !asJSON {
					defer cmd.PrintErrf("%d more methods have findings; --top 0 shows all.\n", dropped)
				}
			}
			if asJSON {
				return report.WriteJSON(cmd.OutOrStdout())
			}
			return report.WriteTable(cmd.OutOrStdout())
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	cmd.Flags().UintVar(&top, "top", 0, fmt.Sprintf("show the first `N` methods, or 0 for all (default %d in the table, all in JSON)", tableMethods))
	cmd.Flags().StringSliceVar(&kinds, "kind", nil, fmt.Sprintf("show only these `KINDS`, of %v", advice.Kinds))
	return cmd
}

func loadFindings(path string) (*advice.Report, error) {
	b, err := bundle.Open(path)
	if errors.Is(err, bundle.ErrNotBundle) {
		return advice.Load(path, nil)
	} else if err != nil {
		return nil, err
	}
	profile, noProfile := b.Profile()
	report, err := advice.Load(b.Path(bundle.JITDir), profile)
	if err == nil && noProfile != nil {
		report.Warnings = append(report.Warnings, "ranking without samples: "+noProfile.Error())
	}
	return report, err
}
