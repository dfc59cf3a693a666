package bundle

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/perfspewd/perfspewd/internal/text"
)

// maxManifestSize leaves room for a few hundred thousand files.
const maxManifestSize = 32 << 20

// Manifest describes a recording.
type Manifest struct {
	Version int `json:"perfspewd_bundle"`

	Title      string    `json:"title,omitempty"`
	Command    []string  `json:"command"` // As Redact leaves it.
	PID        int       `json:"pid"`
	ExitStatus *int      `json:"exit_status"` // Null if the process ran on.
	Start      time.Time `json:"start"`
	Seconds    float64   `json:"seconds"`
	Arch       string    `json:"arch"`
	Writer     string    `json:"perfspewd_version"`

	Event         string   `json:"event"`
	Samples       int64    `json:"samples"`
	SamplesTaken  int64    `json:"samples_taken,omitempty"` // If they were thinned to Samples.
	NamedPercent  float64  `json:"named_percent"`
	LostRecords   int64    `json:"lost_records"`   // By perf.
	LostFunctions int64    `json:"lost_functions"` // By the JITs or the daemon.
	Warnings      []string `json:"warnings,omitempty"`

	// Runs are in the order of the profile's. Above, PID, Start and Seconds are the
	// last one's, ExitStatus is the first failure, and the counts are sums.
	Runs []Run `json:"runs"`

	NoSources bool `json:"no_sources,omitempty"`
	// Sources maps a file's name in the profile to its copy, where they differ.
	Sources map[string]string `json:"sources,omitempty"`
	// Files has the fingerprint of each other file that we wrote. Version 1 lists none.
	Files map[string]string `json:"files,omitempty"`
}

// Run is one run of the job.
type Run struct {
	Start       time.Time `json:"start"`
	WallSeconds float64   `json:"wall_seconds"`
	CPUSeconds  float64   `json:"cpu_seconds"` // 0 if it is not known.
	ExitStatus  *int      `json:"exit_status"` // Null if the job ran on.
}

// Losses says what the recording lacks, and how to avoid that.
func (m *Manifest) Losses() []string {
	var losses []string
	if m.LostRecords > 0 {
		losses = append(losses, fmt.Sprintf("perf lost %d records; raise `ulimit -l`, sample less often (--perf-arg=-F499) or enlarge its buffer (--perf-arg=-m16M)", m.LostRecords))
	}
	if m.LostFunctions > 0 {
		losses = append(losses, fmt.Sprintf("%d JIT functions were lost on their way to the dump; check for a full disk or a starved machine", m.LostFunctions))
	}
	return losses
}

// Caption is the title, or else the command.
func (m *Manifest) Caption() string {
	words := make([]string, len(m.Command))
	for i, word := range m.Command {
		if words[i] = word; !strings.HasSuffix(word, omitted) {
			words[i] = text.ShellWord(word)
		}
	}
	return text.Line(cmp.Or(m.Title, strings.Join(words, " ")))
}

const omitted = "…"

var (
	// plainWord is a name or a path. One whose first folder has a dot inside may be a URL without its scheme.
	plainWord = sync.OnceValue(func() *regexp.Regexp { // Its classes would slow every command's start.
		return regexp.MustCompile(`^(?:[\pL\pN_.+][\pL\pN_.+-]*|(?:\.\.|\.?(?:[\pL\pN_][\pL\pN_-]*)?)/[\pL\pN_.+/-]*)$`)
	})
	longOption = regexp.MustCompile(`^--\w[\w-]*=`)
)

// Redact returns what a bundle may say of a command line: no option's value,
// no URL and no KEY=value. Only the program knows which of its options take
// values, so all is left out from the first that may.
func Redact(argv []string) []string {
	var kept []string
	for i, word := range argv {
		if i == 0 && !strings.ContainsAny(word, " :=") { // A process can put its arguments there.
			word = path.Base(word)
		}
		switch name := longOption.FindString(word); {
		case plainWord().MatchString(word):
			kept = append(kept, word)
		case name != "":
			kept = append(kept, name+omitted)
		case len(kept) == 0 || kept[len(kept)-1] != omitted:
			kept = append(kept, omitted)
		}
		if strings.HasPrefix(word, "-") && !longOption.MatchString(word) {
			break
		}
	}
	return kept
}

func readJSON[T Manifest | notes](path string, value *T) error {
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	data, err := readAtMost(file, maxManifestSize)
	if err != nil {
		return fmt.Errorf("%w: it is no manifest of ours", err)
	}
	if err := json.Unmarshal(data, value); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

func writeJSON[T Manifest | notes](value *T) func(io.Writer) error {
	return func(w io.Writer) error {
		encoder := json.NewEncoder(w)
		encoder.SetIndent("", "  ")
		encoder.SetEscapeHTML(false)
		return encoder.Encode(value)
	}
}
