// Package inject names the JIT code in a perf recording, for stock perf. It
// writes the functions that the samples can reach to ELF files, and a copy of
// the recording with mappings of those files added.
package inject

import (
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"

	"github.com/perfspewd/perfspewd/internal/addrspace"
)

// A Target says where to write.
type Target struct {
	// Output is the new recording. If Stdout is set, it is written instead,
	// which only a pipe-mode recording allows.
	Output string
	Stdout io.Writer

	// ObjectDir gets the ELF files; the default is Output + ".jit".
	ObjectDir string
	// ObjectPrefix is what Output calls that directory; the default is its
	// absolute path. perf opens a relative one from where it runs.
	ObjectPrefix string
	// SourcePath, if set, replaces the path of each source or IR file that the
	// ELF files refer to. It is called once for each file.
	SourcePath func(file string) string
	// Binaries, if set, name the native functions that generated code calls.
	Binaries *addrspace.Binaries
}

// Result says what a run found.
type Result struct {
	// Processes lists every process of the recording, by pid.
	Processes []Process
	// Functions counts those that the samples can reach, and Loads all in the dumps.
	Functions, Loads int
	// Samples counts all samples, JITSamples those taken in JIT code, and
	// NamedSamples those of the latter that now have a name.
	Samples, JITSamples, NamedSamples uint64
	// Lost counts the functions that our daemon knows to be missing from its dumps.
	Lost uint64
	// Bundled says that the recording is a bundle's, which has been through our inject.
	Bundled bool
	// Problems lists what was wrong with the inputs.
	Problems []addrspace.Problem
}

// A Process is one pid of the recording, and the files that belong to it.
type Process struct {
	PID uint32
	// Dumps holds the paths of the dumps that exist, readable or not.
	Dumps []string
	// Map is the path of its perf map, if there is one.
	Map string
	// Objects holds the paths of the ELF files that were written.
	Objects                  []string
	Functions                int
	JITSamples, NamedSamples uint64
}

// NamedShare returns the share of JIT samples that have a name; 1 if there are none.
func (r Result) NamedShare() float64 {
	if r.JITSamples == 0 {
		return 1
	}
	return float64(r.NamedSamples) / float64(r.JITSamples)
}

// Warnings returns the problems that affect the output, as sentences.
func (r Result) Warnings() (warnings []string) {
	for _, p := range r.Problems {
		if !p.StockOnly {
			warnings = append(warnings, p.String())
		}
	}
	return warnings
}

// Run reads a recording and writes the new one. On an error it leaves no output.
func Run(source addrspace.Options, target Target) (Result, error) {
	if err := target.resolve(); err != nil {
		return Result{}, err
	}
	// It is read for its processes, for the addresses in its samples, and to copy it.
	source.Passes, source.SpoolDir = 3, filepath.Dir(target.ObjectDir) // /tmp may be memory.
	r, err := addrspace.Open(source)
	if err != nil {
		return Result{}, err
	}
	defer r.Close()
	u, err := Reach(r)
	if err != nil {
		return Result{}, err
	}
	return u.Write(target)
}

// Write writes the ELF files and the new recording. On an error it leaves no output.
func (g *Usage) Write(target Target) (Result, error) {
	if !g.File.Timed() && g.needsMappings() {
		g.RefuseUntimed()
	}
	if g.Refusal != nil {
		return Result{}, errors.New(g.Refusal.String())
	}
	if err := write(g, target); err != nil {
		return Result{}, err
	}
	return g.Result(), nil
}

// Survey reads a recording as Run does, and writes nothing. Its problems
// include those that only `perf inject --jit` has.
func Survey(source addrspace.Options) (Result, error) {
	source.Passes = 2
	r, err := addrspace.Open(source)
	if err != nil {
		return Result{}, err
	}
	defer r.Close()
	u, err := Reach(r)
	if err != nil {
		return Result{}, err
	}
	u.predictStock()
	return u.Result(), nil
}

// Reach finds every function that a sample leads to.
func Reach(r *addrspace.Recording) (*Usage, error) {
	u := newUsage(r)
	if err := u.reach(); err != nil {
		return nil, fmt.Errorf("%s: %w", r.Input, err)
	}
	return u, nil
}

// Result says what has been found so far.
func (g *Usage) Result() Result {
	r := Result{Loads: g.Loads, Samples: g.samples, Lost: g.Lost, Bundled: g.Bundled,
		Problems: slices.Concat(g.Problems, g.problems)}
	for _, process := range g.Processes() {
		p := *g.tally(process)
		for _, d := range process.Dumps {
			p.Dumps = append(p.Dumps, d.Path)
		}
		r.Processes = append(r.Processes, p)
		r.Functions += p.Functions
		r.JITSamples += p.JITSamples
		r.NamedSamples += p.NamedSamples
	}
	return r
}
