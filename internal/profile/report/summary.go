package report

import (
	"bufio"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"github.com/perfspewd/perfspewd/internal/text"
)

const (
	terminalRows, terminalWidth = 10, 64
	markdownRows, markdownWidth = 20, 200

	furtherTitle = "… and the program's next hottest:"
)

// WriteText writes the top functions and the share of samples named.
func (r *Report) WriteText(w io.Writer) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	top, further := r.top(terminalRows)
	for i, c := range append(top, further...) {
		if i == 0 {
			fmt.Fprintln(table, "  SELF\t TOTAL\tTIER\tFUNCTION\tWHERE")
		} else if i == len(top) {
			fmt.Fprintf(table, "\t\t\t%s\t\n", furtherTitle)
		}
		fmt.Fprintf(table, "%5.1f%%\t%5.1f%%\t%s\t%s\t%s\n", c.Self.Percent(r.totals.All), c.Total.Percent(r.totals.All),
			c.Tiers[0].Tier, text.Shorten(c.Name, terminalWidth), r.place(c.Function))
	}
	fmt.Fprintln(table, r.headline())
	return table.Flush()
}

// WriteMarkdown writes a summary for a CI job's page.
func (r *Report) WriteMarkdown(w io.Writer) error {
	bw := bufio.NewWriter(w)
	fmt.Fprintf(bw, "### Profile of %s\n\n%s.\n\n", text.Code(text.Shorten(r.bundle.Caption(), markdownWidth)), r.headline())
	for _, note := range r.notices() {
		fmt.Fprintf(bw, "> **Note:** %s\n\n", text.Code(note))
	}
	if r.totals.All.Count == 0 {
		return bw.Flush()
	}
	fmt.Fprint(bw, "| Self | Total | Tier | Function | Where |\n|---:|---:|---|---|---|\n")
	top, further := r.top(markdownRows)
	for i, c := range append(top, further...) {
		if i == len(top) {
			fmt.Fprintf(bw, "| | | | %s | |\n", furtherTitle)
		}
		fmt.Fprintf(bw, "| %.1f%% | %.1f%% | %s | %s | %s |\n", c.Self.Percent(r.totals.All), c.Total.Percent(r.totals.All),
			c.Tiers[0].Tier, text.Code(text.Shorten(c.Name, markdownWidth)), text.Code(r.place(c.Function)))
	}
	var tiers []string
	for _, t := range r.tiers {
		tiers = append(tiers, fmt.Sprintf("%s %.1f%%", t.Tier, t.Percent(r.totals.All)))
	}
	fmt.Fprintf(bw, "\nTime by tier: %s.\n", strings.Join(tiers, ", "))
	return bw.Flush()
}

// notices is what a reader must know before trusting the figures.
func (r *Report) notices() []string {
	var notices []string
	if status := r.bundle.ExitStatus; status != nil && *status != 0 {
		notices = append(notices, fmt.Sprintf("the command ended with status %d", *status))
	}
	return append(append(notices, r.bundle.Losses()...), r.bundle.Warnings...)
}
