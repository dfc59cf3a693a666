package profile

import (
	"bufio"
	"io"
	"math"
	"strconv"
	"strings"

	"github.com/perfspewd/perfspewd/internal/text"
)

// maxFoldedLines is more than a screen has pixels across.
const maxFoldedLines = 10_000

// WriteFolded writes one line per stack, as flamegraph.pl and speedscope read
// them: the process and its frames between semicolons, then the sample count.
// The counts add up to samples.
//
// Past maxFoldedLines it keeps every nth sample in the tree's order, with a
// count of n. Each frame of a flame graph is then within n samples of its width.
func (t *Tree) WriteFolded(w io.Writer, samples int64) error {
	var all, sum, written int64
	for i := range t.Paths {
		all += t.Paths[i].Value
	}
	step := int64(1)
	if len(t.Paths) > maxFoldedLines {
		step = max(1, (samples+maxFoldedLines-1)/maxFoldedLines)
	}
	fields := make([]string, len(t.Labels))
	bw := bufio.NewWriterSize(w, 1<<18)
	var frames []int32
	for i := range t.Paths {
		sum += t.Paths[i].Value
		due := samples
		if sum < all {
			due = int64(math.Round(float64(sum)/float64(all)*float64(samples))) / step * step
		}
		if due <= written {
			continue
		}
		line := bw.AvailableBuffer()
		frames = t.Frames(frames[:0], &t.Paths[i])
		for _, frame := range frames {
			if fields[frame] == "" {
				fields[frame] = strings.ReplaceAll(text.Line(t.Labels[frame]), ";", ":") + ";"
			}
			line = append(line, fields[frame]...)
		}
		line[len(line)-1] = ' '
		if _, err := bw.Write(append(strconv.AppendInt(line, due-written, 10), '\n')); err != nil {
			return err
		}
		written = due
	}
	return bw.Flush()
}
