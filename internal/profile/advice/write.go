package advice

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"path"
	"runtime"
	"slices"
	"strconv"
	"unicode/utf8"

	"golang.org/x/sync/errgroup"

	"github.com/perfspewd/perfspewd/internal/text"
)

// jsonVersion is that of WriteJSON's output.
const jsonVersion = 1

// WriteJSON writes the report as one JSON object.
func (r *Report) WriteJSON(w io.Writer) error {
	head, err := json.Marshal(r)
	if err != nil {
		return err
	}
	if _, err := fmt.Fprintf(w, `{"version":%d,%s,"findings":[`, jsonVersion, head[1:len(head)-1]); err != nil {
		return err
	}

	// Findings can take 100 MB, so they are encoded in batches, on all cores.
	const batchSize = 1024
	batches := slices.Collect(slices.Chunk(r.Findings, batchSize))
	buffers := make([]bytes.Buffer, runtime.GOMAXPROCS(0))
	separator := byte('\n')
	for round := range slices.Chunk(batches, len(buffers)) {
		var encoders errgroup.Group
		for i, batch := range round {
			buffers[i].Reset()
			encoders.Go(func() error { return json.NewEncoder(&buffers[i]).Encode(batch) })
		}
		if err := encoders.Wait(); err != nil {
			return err
		}
		for i := range round {
			list := buffers[i].Bytes()
			list[0] = separator // in place of the batch's own bracket
			if _, err := w.Write(list[:len(list)-len("]\n")]); err != nil {
				return err
			}
			separator = ','
		}
	}
	_, err = fmt.Fprintln(w, "]}")
	return err
}

// byMethod cuts the findings into those of each method.
func (r *Report) byMethod() [][]*Finding {
	var methods [][]*Finding
	for start, end := 0, 1; start < len(r.Findings); end++ {
		if end == len(r.Findings) || r.Findings[end].Owner != r.Findings[start].Owner {
			methods, start = append(methods, r.Findings[start:end]), end
		}
	}
	return methods
}

// Truncate keeps the findings of the first methods, and returns how many methods it drops.
func (r *Report) Truncate(methods int) int {
	all, kept := r.byMethod(), 0
	methods = min(methods, len(all))
	for _, findings := range all[:methods] {
		kept += len(findings)
	}
	r.Findings = r.Findings[:kept]
	return len(all) - methods
}

// WriteTable writes the report for a terminal.
func (r *Report) WriteTable(w io.Writer) error {
	out := bufio.NewWriterSize(w, 64<<10)
	if len(r.Findings) == 0 {
		fmt.Fprint(out, "No findings.\n\n")
	}
	for _, findings := range r.byMethod() {
		fmt.Fprint(out, r.label(findings[0].Owner))
		if samples := findings[0].Samples; r.Samples > 0 {
			fmt.Fprintf(out, ": %d samples, %.1f%%", samples, 100*float64(samples)/float64(r.Samples))
		}
		fmt.Fprintln(out)
		places, width := make([]string, len(findings)), 0
		for i := range findings {
			places[i] = findings[i].place()
			width = max(width, utf8.RuneCountInString(places[i]))
		}
		for i, f := range findings {
			fmt.Fprintf(out, "  %-*s  %-*s  %s\n", len(MixedOperands), f.Kind, width, places[i], text.Line(f.Text))
		}
		fmt.Fprintln(out)
	}
	if len(r.HotMethods) > 0 {
		fmt.Fprintln(out, "Hot methods, by the instructions that ran with probes:")
	}
	for _, hot := range r.HotMethods {
		fmt.Fprintf(out, "  %3d%% of ticks  %s\n", hot.Share, r.label(hot.Owner))
	}
	return out.Flush()
}

func (r *Report) label(owner *Owner) string {
	if r.Files > 1 {
		return fmt.Sprintf("%s (pid %d)", text.Line(owner.Method), owner.PID)
	}
	return text.Line(owner.Method)
}

// place is "file:line @offset"; the offset tells the sites of one line apart.
func (f *Finding) place() string {
	place := "@" + strconv.Itoa(int(f.Offset))
	if f.File == "" || f.Line == 0 {
		return place
	}
	return text.Line(path.Base(f.File)) + ":" + strconv.Itoa(int(f.Line)) + " " + place
}
