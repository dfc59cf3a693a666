package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/perfspewd/perfspewd/internal/profile/bundle"
	"github.com/perfspewd/perfspewd/internal/profile/report"
	"github.com/perfspewd/perfspewd/internal/record"
	"github.com/perfspewd/perfspewd/internal/text"
)

type reportFlags struct {
	record.Options
	markdown, html, json bool
	filter               report.Filter
}

func newReportCommand() *cobra.Command {
	var f reportFlags
	cmd := &cobra.Command{
		Use:   "report [flags] {DIR | PERF_DATA}",
		Short: "Show the top functions of a recording, and write its report",
		Long: `Show the top functions of a bundle that "perfspewd record" wrote, here or on
another machine, and write its report.html, summary.md and stacks.folded again.
It reads the bundle's profile.pb.gz, and needs neither perf nor the program.

If a recording into DIR was killed, report finishes it. Given a file from
"perf record", report makes a bundle of it.`,
		Example: `  perfspewd report profile
  perfspewd report --source ~/.m2/repository profile
  perfspewd report --markdown profile >> "$GITHUB_STEP_SUMMARY"
  perfspewd report --from 2s --thread main --json profile
  perfspewd report -o profile perf.data`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			f.Version, f.Notify = programVersion(), notifier(cmd.ErrOrStderr())
			r, err := f.load(args[0], cmd.Flags().Changed("output"))
			if err == nil {
				r, err = r.Only(f.filter)
			}
			switch out := cmd.OutOrStdout(); {
			case err != nil:
				return err
			case f.markdown:
				return r.WriteMarkdown(out)
			case f.json:
				return r.WriteJSON(out)
			case f.html:
				return r.WriteHTML(out)
			default:
				err = r.WriteText(out)
				printBundlePaths(out, f.Dir)
				return err
			}
		},
	}
	cmd.Flags().StringVarP(&f.Dir, "output", "o", "perfspewd-profile", "with a file from perf, write the bundle to `DIR`")
	cmd.Flags().BoolVar(&f.markdown, "markdown", false, "only print summary.md")
	cmd.Flags().BoolVar(&f.html, "html", false, "only print report.html")
	cmd.Flags().BoolVar(&f.json, "json", false, "only print all figures as JSON")
	cmd.MarkFlagsMutuallyExclusive("markdown", "html", "json")
	cmd.Flags().DurationVar(&f.filter.From, "from", 0, "print only the samples from `TIME` after the start, such as 1.5s")
	cmd.Flags().DurationVar(&f.filter.To, "to", 0, "print only the samples before `TIME`")
	cmd.Flags().StringVar(&f.filter.Process, "process", "", "print only the processes with this `NAME` or pid")
	cmd.Flags().StringVar(&f.filter.Thread, "thread", "", "print only the threads with this `NAME` or id")
	addBundleFlags(cmd, &f.Options)
	addSearchFlag(cmd, &f.DumpDirs)
	return cmd
}

// load brings the bundle up to date, and returns its report.
func (f *reportFlags) load(path string, output bool) (*report.Report, error) {
	var result *record.Result
	_, err := bundle.Open(path)
	switch info, missing := os.Stat(path); {
	case missing == nil && info.Mode().IsRegular():
		f.DumpDirs = searchDirs(f.DumpDirs)
		result, err = record.Convert(f.Options, path)
	case output && missing != nil:
		err = missing
	case output:
		err = usageError{errors.New("-o goes with a file from perf; a bundle's report is written into it")}
	case errors.Is(err, bundle.ErrUnfinished):
		f.Dir = filepath.Clean(bundle.Unfinished(path))
		result, err = record.Resume(f.Options)
		f.Dir = filepath.Dir(f.Dir)
	default:
		if draft := bundle.Unfinished(path); draft != "" {
			f.Notify("a later recording did not finish; in place of this one, `perfspewd report " +
				text.ShellWord(draft) + "` finishes it")
		}
		f.Dir = path
		return f.rewrite()
	}
	if err != nil {
		return nil, err
	}
	b, p, err := bundle.Load(result.Bundle.Dir)
	if err != nil {
		return nil, err
	}
	return report.New(b, p), nil
}

func (f *reportFlags) rewrite() (*report.Report, error) {
	b, p, err := bundle.Load(f.Dir)
	if err != nil {
		return nil, err
	}
	printing := f.markdown || f.html || f.json
	if changes := len(f.Sources) > 0 || !printing && (f.Title != "" || f.NoSources); changes || !printing {
		switch result, err := record.Rewrite(f.Options, p); {
		case err == nil:
			b = result.Bundle
		case changes:
			return nil, err
		default: // A downloaded bundle may be read-only, and has its files already.
			f.Notify(fmt.Sprintf("the report's files were not written again: %v", err))
		}
	}
	b.Title, b.NoSources = cmp.Or(f.Title, b.Title), b.NoSources || f.NoSources
	return report.New(b, p), nil
}

func printBundlePaths(w io.Writer, dir string) {
	page := (&bundle.Bundle{Dir: dir}).Path(bundle.ReportFile)
	fmt.Fprintf(w, "Open %s, or run: cd %s && perf report\n", text.ShellWord(page), text.ShellWord(dir))
}
