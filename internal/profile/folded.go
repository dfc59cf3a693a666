package profile

import (
	"bufio"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/perfspewd/perfspewd/internal/text"
)

// WriteFolded writes one line per stack, as flamegraph.pl and speedscope read
// them: the process and its frames between semicolons, then the sample count.
func (p *Profile) WriteFolded(w io.Writer) error {
	field := func(s string) string { return strings.ReplaceAll(text.Line(s), ";", ":") }
	frames := make([]string, len(p.Locations))
	for _, l := range p.Locations {
		for _, frame := range slices.Backward(l.Frames) {
			frames[l.ID] += ";" + field(frame.Function.Label())
		}
	}
	counts := map[string]int64{}
	var line []byte
	for _, s := range p.Samples {
		line = append(line[:0], field(s.Process)...)
		for _, l := range slices.Backward(s.Stack) {
			line = append(line, frames[l.ID]...)
		}
		counts[string(line)] += s.Count
	}
	bw := bufio.NewWriterSize(w, 1<<16)
	for _, stack := range slices.Sorted(maps.Keys(counts)) {
		fmt.Fprintf(bw, "%s %d\n", stack, counts[stack])
	}
	return bw.Flush()
}
