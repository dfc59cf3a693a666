package diff

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"strings"
	"text/tabwriter"

	"github.com/perfspewd/perfspewd/internal/profile"
	"github.com/perfspewd/perfspewd/internal/text"
)

const (
	nameWidth = 100
	// mostRows bounds the grown functions in a table, and the shrunk ones.
	mostRows = 10
)

// A quote makes a name from the profile safe in one format.
type quote func(string) string

func plain(name string) string { return text.ShortenName(name, nameWidth) }

func code(name string) string { return text.Code(plain(name)) }

// WriteJSON writes the whole result.
func (r *Result) WriteJSON(w io.Writer) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(r)
}

// WriteText writes the result for a terminal.
func (r *Result) WriteText(w io.Writer) error {
	out := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(out, strings.Join(append([]string{r.Headline()}, r.culprit(plain)...), "\n"))
	for _, table := range r.tables(plain) {
		fmt.Fprintln(out)
		fmt.Fprintln(out, strings.ToUpper(strings.Join(table[0], "\t")))
		for _, row := range table[1:] {
			fmt.Fprintln(out, strings.Join(row, "\t"))
		}
	}
	fmt.Fprintf(out, "\n%s\n", strings.Join(r.remarks(), "\n"))
	return out.Flush()
}

// WriteMarkdown writes the result for a pull request or a job summary.
func (r *Result) WriteMarkdown(w io.Writer) error {
	out := bufio.NewWriter(w)
	fmt.Fprintf(out, "### Profile changes\n\n**%s**\n", r.Headline())
	for _, sentence := range r.culprit(code) {
		fmt.Fprintf(out, "\n%s\n", sentence)
	}
	for _, table := range r.tables(code) {
		fmt.Fprintf(out, "\n| %s |\n|---|---:|---:|---:|%s\n", strings.Join(table[0], " | "), strings.Repeat("---|",
			len(table[0])-4))
		for _, row := range table[1:] {
			fmt.Fprintf(out, "| %s |\n", strings.Join(row, " | "))
		}
	}
	fmt.Fprintf(out, "\n%s\n", strings.Join(r.remarks(), " "))
	return out.Flush()
}

// Headline gives the verdict in one line, with no name from the profile.
func (r *Result) Headline() string {
	figures := fmt.Sprintf("%s %+.1f%%", r.cpuName(), r.CPU.Growth)
	if r.Wall != nil {
		figures += fmt.Sprintf(", wall time %+.1f%%", r.Wall.Growth)
	}
	switch {
	case r.Verdict == Undecided:
		return fmt.Sprintf("Slower, unless it was the machine: %s. More runs will decide.", figures)
	case r.Verdict == Slower && !r.CPU.fails() && !r.Wall.fails():
		return fmt.Sprintf("Slower in one part: %s.", figures)
	case r.Verdict == Slower:
		return fmt.Sprintf("Slower: %s.", figures)
	case r.Verdict == Faster && min(r.Runs[base], r.Runs[next]) < enoughRuns:
		return fmt.Sprintf("Faster, unless it was the machine: %s.", figures)
	case r.Verdict == Faster:
		return fmt.Sprintf("Faster: %s.", figures)
	}
	return fmt.Sprintf("No slowdown over %g%% found: %s.", r.Threshold, figures)
}

// Reason says why the gate fails.
func (r *Result) Reason() string {
	if c := r.Culprit(); c != nil {
		return fmt.Sprintf("%s is over %g%% slower (%s)", plain(c.Function), r.Threshold, c.growth())
	}
	name, m := r.cpuName(), &r.CPU
	if !m.fails() || r.Wall != nil && r.Wall.Verdict == Slower && m.Verdict != Slower {
		name, m = "wall time", r.Wall
	}
	reason := fmt.Sprintf("the job is over %g%% slower (%s %+.1f%%)", r.Threshold, name, m.Growth)
	if m.Verdict == Undecided {
		reason += "; more runs will decide whether that was the machine (record --append)"
	}
	return reason
}

func (r *Result) cpuName() string {
	if r.Unit == profile.Nanoseconds {
		return "CPU time"
	}
	return "events"
}

// culprit says where a slower job's new time goes.
func (r *Result) culprit(quote quote) (sentences []string) {
	if !r.Fails() {
		return nil
	}
	c := r.Culprit()
	if c == nil && r.CPU.fails() && len(r.Grown) > 0 && r.Grown[0].JobPercent > r.CPU.Growth/2 &&
		r.Shared < r.CPU.Growth/2 {
		c = &r.Grown[0]
	}
	if r.CPU.fails() && (c == nil || c.JobPercent < r.CPU.Growth/4) {
		sentences = append(sentences, "No one function explains most of the growth.")
	}
	if c != nil {
		place := ""
		if c.File != "" {
			place = " (" + quote(c.Place()) + ")"
		}
		sentence := fmt.Sprintf("%s%s adds %s to a run, which is %.1f%% of the job.",
			quote(c.Function), place, r.amount(c.Explains), c.JobPercent)
		if len(c.Where) > 0 {
			sentence += " The new time goes to " + c.where(quote) + "."
		}
		sentences = append(sentences, sentence)
	}
	if r.Wall.fails() && r.Waiting != nil && r.Waiting.Growth > r.Wall.Growth/2 && r.Wall.Growth > 2*r.CPU.Growth {
		sentences = append(sentences, fmt.Sprintf("The job spends %s more waiting: for input, a timer, a lock or a free CPU.",
			seconds(r.Waiting.New-r.Waiting.Base)))
	}
	return sentences
}

// tables returns that of the job, and that of the functions if any changed. The first row is the heading.
func (r *Result) tables(quote quote) [][][]string {
	job := [][]string{{"Job", "Base", "New", "Change", "Could have seen"}}
	add := func(name string, m *Measure, amount func(float64) string) {
		if m == nil {
			return
		}
		seen := "?"
		if r.Runs != [2]int{1, 1} {
			seen = fmt.Sprintf("%.1f%%", m.Detectable)
		}
		job = append(job, []string{name, amount(m.Base), amount(m.New), fmt.Sprintf("%+.1f%%", m.Growth), seen})
	}
	add(r.cpuName(), &r.CPU, r.amount)
	add("wall time", r.Wall, seconds)
	add("of which waiting", r.Waiting, seconds)
	if len(r.Grown)+len(r.Shrunk) == 0 {
		return [][][]string{job}
	}
	functions := [][]string{{"Function", "Base", "New", "Change", "Of the job", "Where", "In"}}
	for i, changes := range [][]Change{r.Grown, r.Shrunk} {
		for _, c := range changes[:min(mostRows, len(changes))] {
			functions = append(functions, []string{quote(c.Function), r.amount(c.Base), r.amount(c.New), c.growth(),
				fmt.Sprintf("%c%.1f%%", "+-"[i], c.JobPercent), quote(c.Place()), c.where(quote)})
		}
	}
	return [][][]string{job, functions}
}

// remarks say how far the figures can be trusted, and what was put down to the machine.
func (r *Result) remarks() []string {
	remarks := []string{fmt.Sprintf("Times are for one run, from %d of the base and %d of the change.", r.Runs[base],
		r.Runs[next])}
	if min(r.Runs[base], r.Runs[next]) < enoughRuns {
		remarks = append(remarks, fmt.Sprintf("It takes %d runs a side, in turns, to tell a change from the machine.",
			enoughRuns))
	}
	for _, m := range []*Measure{&r.CPU, r.Wall} {
		if !r.Fails() && m != nil && m.Verdict == Same && m.Growth > r.Threshold {
			remarks = append(remarks, fmt.Sprintf(
				"A growth of %.1f%% is put down to the machine, as the runs differ that much; more runs would see more.", m.Growth))
			break
		}
	}
	if len(r.Grown)+len(r.Shrunk) == 0 {
		remarks = append(remarks, "No function changed beyond noise.")
	}
	if r.Discounted && math.Abs(r.Shared) >= 1 {
		remarks = append(remarks, fmt.Sprintf(
			"Most functions changed by %+.1f%%. That counts for the job, and is left out of each function's change.", r.Shared))
	}
	return append(remarks, r.Notes...)
}

func (c *Change) where(quote quote) string {
	parts := make([]string, len(c.Where))
	for i, part := range c.Where {
		name := "its own code"
		if part.Name != ownCode {
			name = quote(part.Name)
		}
		parts[i] = fmt.Sprintf("%s (%.0f%%)", name, part.Percent)
	}
	return strings.Join(parts, ", ")
}

// growth is the change in percent, or the word for a function that one side lacks.
func (c *Change) growth() string {
	switch {
	case c.Base == 0:
		return "new"
	case c.New == 0:
		return "gone"
	case c.New > 10*c.Base:
		return fmt.Sprintf("%.0f times", c.New/c.Base)
	}
	return fmt.Sprintf("%+.1f%%", 100*(c.New-c.Base)/c.Base)
}

func (r *Result) amount(value float64) string {
	if r.Unit == profile.Nanoseconds {
		return seconds(value)
	}
	return fmt.Sprintf("%.1f M", value/1e6)
}

func seconds(nanoseconds float64) string {
	if nanoseconds < 1e9 {
		return fmt.Sprintf("%.0f ms", nanoseconds/1e6)
	}
	return fmt.Sprintf("%.2f s", nanoseconds/1e9)
}
