package code

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/perfspewd/perfspewd/internal/text"
)

const nameWidth = 80

func newTable(w io.Writer) *tabwriter.Writer { return tabwriter.NewWriter(w, 0, 0, 2, ' ', 0) }

// WriteText writes what stands out, the code size by tier, and the hottest functions.
func (h *History) WriteText(w io.Writer) error {
	table := newTable(w)
	list := func(title string, entries []*Entry) {
		if len(entries) > 0 {
			fmt.Fprintf(table, "%s\n  FUNCTION\tWHERE\tSAMPLES\tCOMPILATIONS\n", title)
			for _, e := range entries {
				fmt.Fprintf(table, "  %s\t%s\t%d\t%s\n", text.Shorten(e.Name, nameWidth), e.Place, e.Samples, e.tiers())
			}
			fmt.Fprintln(table)
		}
	}
	list("Compiled again and again", h.Recompiled)
	list("Hot, and never out of a low tier", h.Stuck)
	if len(h.Events) > 0 {
		fmt.Fprintln(table, "Events")
		for _, e := range h.Events[:min(len(h.Events), mostListed)] {
			fmt.Fprintf(table, "  %d\t%s\n", e.Count, text.Shorten(e.Text, maxColumns))
		}
		fmt.Fprintln(table)
	}
	fmt.Fprint(table, "Code by tier\n  TIER\tCOMPILATIONS\tSIZE\tSAMPLES\n")
	for _, t := range h.Tiers {
		fmt.Fprintf(table, "  %s\t%d\t%s\t%d\n", t.Tier, t.Compilations, humanize.IBytes(t.Bytes), t.Samples)
	}
	fmt.Fprintln(table)
	hot := h.Functions[:min(len(h.Functions), mostListed)]
	list("Hottest", slices.DeleteFunc(slices.Clone(hot), func(e *Entry) bool { return e.Samples == 0 }))
	return table.Flush()
}

// tiers is like "Ignition, TurboFan ×3", in the order in which they first came.
func (e *Entry) tiers() string {
	var order []string
	counts := map[string]int{}
	for _, c := range e.Compilations {
		if counts[c.Tier]++; counts[c.Tier] == 1 {
			order = append(order, c.Tier)
		}
	}
	for i, tier := range order {
		if counts[tier] > 1 {
			order[i] = fmt.Sprintf("%s ×%d", tier, counts[tier])
		}
	}
	return strings.Join(order, ", ")
}

// WriteText writes a function's compilations.
func (f *Function) WriteText(w io.Writer) error {
	table := newTable(w)
	fmt.Fprintf(table, "%s  %s\n  #\tTIER\tAT\tLIVED\tSIZE\tSAMPLES\tPID\tADDRESS\t\n", f.Name, text.Line(f.Place()))
	for _, c := range f.Compilations {
		lived := "to the end"
		if c.Lifetime != 0 {
			lived = c.Lifetime.Round(time.Microsecond).String()
		}
		fmt.Fprintf(table, "  %d\t%s\t%.3fs\t%s\t%d\t%d\t%d\t%s\t%s\n",
			c.Number, c.Tier, c.Time.Seconds(), lived, c.Size, c.Samples, c.PID, c.Addr, c.remarks())
	}
	return table.Flush()
}

func (c *Compilation) remarks() string {
	var remarks []string
	if c.Took != 0 {
		remarks = append(remarks, "took "+c.Took.String())
	}
	if c.Patches > 0 {
		remarks = append(remarks, fmt.Sprintf("patches: %d", c.Patches))
	}
	for _, e := range c.Events[:min(len(c.Events), 3)] {
		remarks = append(remarks, fmt.Sprintf("at %.3fs: %s", e.Time.Seconds(), e.Text))
	}
	if c.Reason != "" {
		remarks = append(remarks, "ended: "+c.Reason)
	}
	return strings.Join(remarks, "; ")
}

// Text returns the instructions, each under the lines that it came from, with their shares of the samples.
func (l *Listing) Text() (rows []string) {
	share := func(samples int64) string {
		if samples == 0 {
			return ""
		}
		return fmt.Sprintf("%.1f%%", 100*float64(samples)/float64(l.Samples))
	}
	rows = append(rows, fmt.Sprintf("%s: %d samples", l.Symbol, l.Samples))
	shown := slices.Repeat([]int{-1}, len(l.Views))
	for _, in := range l.Instructions {
		for v, index := range in.Lines {
			if index != shown[v] && index >= 0 {
				line := l.Views[v].Lines[index]
				label := l.Views[v].Name
				if line.Place != "" {
					label = strings.TrimSuffix(line.Place+" in "+line.Inlined, " in ")
				}
				rows = append(rows, fmt.Sprintf("%6s  %*s%s │ %s", share(line.Samples), 2*v, "", label, line.Text))
			}
			shown[v] = index
		}
		rows = append(rows, fmt.Sprintf("%6s  %*x  %s", share(in.Samples), 2*len(l.Views)+5, in.Offset, in.Text))
	}
	return rows
}

// WriteListings writes listings side by side.
func WriteListings(w io.Writer, listings []*Listing) error {
	const columnWidth = 72
	var columns [][]string
	height := 0
	for _, l := range listings {
		columns = append(columns, l.Text())
		height = max(height, len(columns[len(columns)-1]))
	}
	var out strings.Builder
	for row := range height {
		line := ""
		for i, column := range columns {
			cell := ""
			if row < len(column) {
				cell = column[row]
			}
			if i < len(columns)-1 {
				cell = fmt.Sprintf("%-*s ┃ ", columnWidth, text.Shorten(cell, columnWidth))
			}
			line += cell
		}
		out.WriteString(strings.TrimRight(line, " ") + "\n")
	}
	_, err := io.WriteString(w, out.String())
	return err
}
