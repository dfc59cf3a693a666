package main

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/perfspewd/perfspewd/internal/profile/bundle"
	"github.com/perfspewd/perfspewd/internal/profile/report"
	"github.com/perfspewd/perfspewd/internal/text"
)

func newReportCommand() *cobra.Command {
	var markdown, html bool
	cmd := &cobra.Command{
		Use:   "report DIR",
		Short: "Show the top functions of a recording, and write its report again",
		Long: `Show the top functions of a bundle that "perfspewd record" wrote, here or on
another machine, and write its report.html, summary.md and stacks.folded again.
It reads the bundle's profile.pb.gz, and needs neither perf nor the program.`,
		Example: `  perfspewd report profile
  perfspewd report --markdown profile >> "$GITHUB_STEP_SUMMARY"`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			b, err := bundle.Open(args[0])
			if err != nil {
				return err
			}
			profile, err := b.Profile()
			if err != nil {
				return err
			}
			r := report.New(b, profile)
			switch {
			case markdown:
				return r.WriteMarkdown(cmd.OutOrStdout())
			case html:
				return r.WriteHTML(cmd.OutOrStdout())
			}
			if err := r.WriteText(cmd.OutOrStdout()); err != nil {
				return err
			}
			// A downloaded bundle may be read-only, and has its files already.
			if err := r.WriteFiles(); err != nil {
				fmt.Fprintf(cmd.ErrOrStderr(), "perfspewd: the report's files were not written again: %v\n", err)
			}
			printBundlePaths(cmd.OutOrStdout(), b.Dir)
			return nil
		},
	}
	cmd.Flags().BoolVar(&markdown, "markdown", false, "only print summary.md")
	cmd.Flags().BoolVar(&html, "html", false, "only print report.html")
	cmd.MarkFlagsMutuallyExclusive("markdown", "html")
	return cmd
}

func printBundlePaths(w io.Writer, dir string) {
	page := (&bundle.Bundle{Dir: dir}).Path(bundle.ReportFile)
	fmt.Fprintf(w, "Open %s, or run: cd %s && perf report\n", text.ShellWord(page), text.ShellWord(dir))
}
