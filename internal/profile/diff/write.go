package diff

import (
	"bufio"
	"fmt"
	"io"
	"math"
	"text/tabwriter"

	"github.com/perfspewd/perfspewd/internal/profile"
	"github.com/perfspewd/perfspewd/internal/text"
)

const nameWidth = 100

// WriteText writes the changes as a table for a terminal.
func (r *Result) WriteText(w io.Writer) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	const format = "%8s\t%10s\t%10s\t%s\t%s\n"
	for i, c := range r.Changes {
		if i == 0 {
			fmt.Fprintf(table, format, "CHANGE", "BASE", "NEW", "FUNCTION", "WHERE")
		}
		fmt.Fprintf(table, format, c.Growth(), r.amount(c.Base), r.amount(c.New), text.ShortenName(c.Name, nameWidth), text.Line(c.Place))
	}
	fmt.Fprintln(table, r.conclusion())
	return table.Flush()
}

// WriteMarkdown writes the changes for a job summary or a pull request.
func (r *Result) WriteMarkdown(w io.Writer) error {
	bw := bufio.NewWriter(w)
	fmt.Fprintf(bw, "### Profile changes\n\n%s\n", r.conclusion())
	for i, c := range r.Changes {
		if i == 0 {
			fmt.Fprint(bw, "\n| Change | Base | New | Function | Where |\n|---:|---:|---:|---|---|\n")
		}
		fmt.Fprintf(bw, "| %s | %s | %s | %s | %s |\n", c.Growth(), r.amount(c.Base), r.amount(c.New),
			text.Code(text.ShortenName(c.Name, nameWidth)), text.Code(c.Place))
	}
	return bw.Flush()
}

// Growth is the change in percent, or the word for a function that one side lacks.
func (c Change) Growth() string {
	switch {
	case c.Base.Value == 0:
		return "new"
	case c.New.Value == 0:
		return "gone"
	}
	return fmt.Sprintf("%+.1f%%", 100*c.excess(1)/float64(c.Base.Value))
}

func (r *Result) amount(c profile.Cost) string {
	if r.Unit == profile.Nanoseconds {
		return fmt.Sprintf("%.0f ms", float64(c.Value)/1e6)
	}
	return fmt.Sprintf("%.1f M", float64(c.Value)/1e6)
}

func (r *Result) conclusion() string {
	s := fmt.Sprintf("Total %s: %s to %s (%s).", text.Line(r.Event), r.amount(r.Base), r.amount(r.New), Change{Base: r.Base, New: r.New}.Growth())
	if len(r.Changes) == 0 {
		s += " No function changed beyond sampling noise."
	}
	if math.Abs(r.Drift-1) >= 0.05 {
		s += fmt.Sprintf(" A change of %+.0f%% that most functions share is put down to the machine; --absolute counts it.", 100*(r.Drift-1))
	}
	return s
}
