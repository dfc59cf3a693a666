package addrspace

import (
	"fmt"
	"slices"
	"strings"

	"github.com/perfspewd/perfspewd/internal/text"
)

// A Problem is a fault in the recording, or in a file that belongs to it.
type Problem struct {
	// Kind is a short, stable name, such as "missing-dump".
	Kind string
	Path string
	// PID is the process that wanted a file which is missing.
	PID uint32
	// Offset is where in the file the fault shows, or zero.
	Offset      int64
	Cause, Cure string
	// Loses says that stock perf loses or misattributes samples through it.
	Loses bool
	// StockOnly says that we are not affected.
	StockOnly bool
	// Mended says that our names and lines are right all the same.
	Mended bool
	// InFile says that the file alone shows the fault, without the recording.
	InFile bool
}

func (p Problem) String() string {
	s := p.Path + ": " + p.Cause
	if p.Cure != "" {
		s += "; " + p.Cure
	}
	return text.Line(s)
}

func (r *Recording) report(p Problem) { r.Problems = append(r.Problems, p) }

func (r *Recording) checkRecording() {
	if r.File.Unfinished || r.torn {
		r.report(Problem{Kind: "torn-recording", Path: r.Input, Offset: r.FileOffset(r.Size), Loses: true,
			Cause: "the recording is unfinished or cut short, so only its whole records are used",
			Cure:  "stop `perf record` with SIGINT or SIGTERM, and wait for it to exit"})
	}
}

// FileOffset turns a scanner's offset into the file's. Compressed records have none.
func (r *Recording) FileOffset(at int64) int64 {
	if r.File.Compressed() {
		return 0
	}
	return r.File.DataOffset() + at
}

// recordAgain returns the command that made the recording, with flags added
// and any choice of clock taken out.
func (r *Recording) recordAgain(flags string) string {
	args := r.File.Command()
	start := slices.Index(args, "record")
	if start < 0 {
		return fmt.Sprintf("record again with `perf record %s ...`", flags)
	}
	words := []string{"perf record", flags}
	own := true // still among perf's own options
	for i := start + 1; i < len(args); i++ {
		arg := args[i]
		clock := i+1 < len(args) && isClock(args[i+1])
		switch own = own && arg != "--"; {
		case own && (arg == "-k" || arg == "--clockid") && clock:
			i++
		case own && (strings.HasPrefix(arg, "--clockid=") || arg == "--no-timestamp" || strings.HasPrefix(arg, "-k") && isClock(arg[2:])):
		default:
			words = append(words, text.ShellWord(arg))
		}
	}
	return "record again with `" + strings.Join(words, " ") + "`"
}

func isClock(name string) bool {
	name = strings.TrimPrefix(strings.ToLower(name), "clock_")
	return slices.Contains([]string{"mono", "monotonic", "raw", "monotonic_raw", "real", "realtime", "boot", "boottime", "tai", "0", "1", "4", "7", "11"}, name)
}
