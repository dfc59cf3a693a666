package report

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"github.com/perfspewd/perfspewd/internal/profile"
	"github.com/perfspewd/perfspewd/internal/runtimes"
	"github.com/perfspewd/perfspewd/internal/text"
)

const (
	terminalRows, terminalWidth = 10, 56
	markdownRows, markdownWidth = 20, 200

	furtherTitle = "… and the program's next hottest:"
)

// WriteText writes whose time it is, the top functions, and how far they can be trusted.
func (r *Report) WriteText(w io.Writer) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	if rows := r.rows(terminalRows, terminalWidth); len(rows) > 0 {
		fmt.Fprintf(table, "%s\n  SELF\t TOTAL\tFUNCTION\tWHERE\tTIERS\n", r.kinds())
		for _, row := range rows {
			if row.helper {
				row.function = "  └ " + row.function
			}
			fmt.Fprintf(table, "%6s\t%6s\t%s\t%s\t%s\n", row.self, row.total, cmp.Or(row.function, furtherTitle),
				row.place, row.tiers)
		}
	}
	fmt.Fprintln(table, r.headline())
	return table.Flush()
}

// WriteMarkdown writes a summary for a CI job's page.
func (r *Report) WriteMarkdown(w io.Writer) error {
	bw := bufio.NewWriter(w)
	fmt.Fprintf(bw, "### Profile of %s\n\n%s.\n\n", text.Code(text.Shorten(r.bundle.Caption(), markdownWidth)),
		r.headline())
	for _, note := range r.notices() {
		fmt.Fprintf(bw, "> **Note:** %s\n\n", text.Code(note))
	}
	sums := r.sums()
	if sums.All.Count == 0 {
		return bw.Flush()
	}
	fmt.Fprintf(bw, "**%s**\n\n| Self | Total | Function | Where | Tiers |\n|---:|---:|---|---|---|\n", r.kinds())
	for _, row := range r.rows(markdownRows, markdownWidth) {
		function := cmp.Or(text.Code(row.function), furtherTitle)
		if row.helper {
			function = "└ " + function
		}
		fmt.Fprintf(bw, "| %s | %s | %s | %s | %s |\n", row.self, row.total, function, text.Code(row.place), row.tiers)
	}
	var tiers []string
	for _, t := range sums.Tiers {
		tiers = append(tiers, t.Tier+" "+r.percent(t.Cost))
	}
	fmt.Fprintf(bw, "\nSelf includes the helpers that a function calls (└). Time by tier: %s.\n",
		strings.Join(tiers, ", "))
	return bw.Flush()
}

func (r *Report) percent(c profile.Cost) string {
	return fmt.Sprintf("%.1f%%", c.Percent(r.sums().All))
}

// kinds says whose time it is. The program is named even if it has none.
func (r *Report) kinds() string {
	var parts []string
	for i, cost := range r.sums().Kinds {
		if kind := runtimes.Kind(i); cost.Count > 0 || kind == runtimes.Program {
			parts = append(parts, kind.String()+" "+r.percent(cost))
		}
	}
	return "Time: " + strings.Join(parts, ", ")
}

// A summaryRow is a function, one of its helpers, or, if empty, the place for furtherTitle.
type summaryRow struct {
	self, total, function, place, tiers string
	helper                              bool
}

func (r *Report) rows(n, width int) []summaryRow {
	// A helper gets a row if it is this much of its function, and of the whole.
	const mostHelpers, leastOfFunction, leastOfAll = 2, 20, 0.5
	var rows []summaryRow
	top, further := r.top(n)
	for i, c := range append(top, further...) {
		if i == len(top) {
			rows = append(rows, summaryRow{})
		}
		place := r.place(c.Function)
		if c.Kind == runtimes.Library {
			place = strings.TrimSpace(place + " (library)")
		}
		rows = append(rows, summaryRow{self: r.percent(c.Self), total: r.percent(c.Total),
			function: text.ShortenName(c.Name, width), place: place, tiers: tierSplit(c)})
		for _, h := range c.Helpers[:min(mostHelpers, len(c.Helpers))] {
			if h.Percent(c.Self) >= leastOfFunction && h.Percent(r.sums().All) >= leastOfAll {
				rows = append(rows, summaryRow{self: r.percent(h.Cost), function: text.ShortenName(h.Name, width),
					helper: true})
			}
		}
	}
	return rows
}

// tierSplit gives the tiers of a function's own time, with shares if there are several.
func tierSplit(c profile.FunctionCost) string {
	var parts []string
	for _, t := range c.Tiers {
		if percent := t.Percent(c.Self); percent >= 99.5 {
			return t.Tier
		} else if percent >= 0.5 {
			parts = append(parts, fmt.Sprintf("%s %.0f%%", t.Tier, percent))
		}
	}
	return strings.Join(parts, ", ")
}

// notices is what a reader must know before trusting the figures.
func (r *Report) notices() []string {
	var notices []string
	if r.filter != (Filter{}) {
		notices = append(notices, "only the samples of "+r.filter.String()+" are counted")
	}
	if status := r.bundle.ExitStatus; status != nil && *status != 0 {
		notices = append(notices, fmt.Sprintf("the command ended with status %d", *status))
	}
	return append(append(notices, r.bundle.Losses()...), r.bundle.Warnings...)
}
