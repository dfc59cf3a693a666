// Package addrspace says what code a process had at an address and a time. It
// follows forks, execs and mappings, and finds the dumps and perf maps that name
// generated code. inject, check and record all ask it.
package addrspace

import (
	"cmp"
	"context"
	"debug/elf"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"sync"

	"github.com/perfspewd/perfspewd/internal/dumpfile"
	"github.com/perfspewd/perfspewd/internal/perfdata"
)

// Options say what to read.
type Options struct {
	// Input is the recording. If Stdin is set, it is read instead, and kept in a
	// nameless file in SpoolDir.
	Input    string
	Stdin    io.Reader
	SpoolDir string

	// Dirs are searched, with their subdirectories, for dumps and perf maps
	// that the recording does not lead to.
	Dirs []string
	// Beside is where a dump may have been put with the recording; by default, Input's folder.
	Beside string
	// Flush, if set, is called before any dump of our daemon's is read.
	Flush func()
	// OpenDump, if set, stands in for dumpfile.Open. It is called from several goroutines.
	OpenDump func(path string) (*dumpfile.Index, error)
	// Repair, if set, may change each function once, as it is read from its dump.
	Repair func(pid uint32, x *dumpfile.Index, l *dumpfile.Load, f *dumpfile.Function)

	// Progress, if set, is told how much of the work is done, from 0 to 1. The
	// work is Passes readings of the recording, of which Open makes one.
	Progress func(done float64)
	Passes   int
	// Context, if set, cancels each reading.
	Context context.Context
}

// A Recording is a perf.data with all that names its code.
type Recording struct {
	Options
	outline
	tree
	File *perfdata.File

	// Bundled says that the recording lies in a bundle, with its dumps.
	Bundled bool
	// Dumps holds the dumps of all processes.
	Dumps []*Dump
	// Loads counts the functions in them, and Lost those that our daemon knows to be missing.
	Loads int
	Lost  uint64
	// Problems lists what is wrong with the inputs. Lookups may add to it.
	Problems []Problem
	// Refusal, if set, is the problem for which no generated code can be named.
	Refusal *Problem

	input *os.File

	mu       sync.Mutex // guards what lookups change
	lastRead *Dump      // the only one that may be open
}

// Open reads all but the samples. The caller closes the recording.
func Open(options Options) (*Recording, error) {
	r := &Recording{Options: options}
	r.Context = cmp.Or(r.Context, context.Background())
	r.Beside = cmp.Or(r.Beside, filepath.Dir(r.Input))
	_, hasManifest := stat(filepath.Join(r.Beside, "manifest.json"))
	_, hasProfile := stat(filepath.Join(r.Beside, "profile.pb.gz"))
	r.Bundled = hasManifest && hasProfile
	if r.OpenDump == nil {
		r.OpenDump = dumpfile.Open
	}
	err := r.open()
	if err == nil {
		err = r.readOutline()
	}
	if err != nil {
		r.Close()
		return nil, fmt.Errorf("%s: %w", r.Input, err)
	}
	r.checkRecording()
	r.findSources()
	return r, nil
}

// Close closes the recording's files.
func (r *Recording) Close() {
	if r.input != nil {
		r.input.Close()
	}
	r.lastRead.close()
}

var machines = map[string]elf.Machine{
	"x86_64": elf.EM_X86_64, "amd64": elf.EM_X86_64, "aarch64": elf.EM_AARCH64, "arm64": elf.EM_AARCH64,
	"riscv64": elf.EM_RISCV,
}

func machineOf(f *perfdata.File) elf.Machine {
	return cmp.Or(machines[f.Arch()], machines[runtime.GOARCH])
}

// Machine returns the architecture that the recording was made on.
func (r *Recording) Machine() elf.Machine { return machineOf(r.File) }

// Stat describes the recording's own file.
func (r *Recording) Stat() (fs.FileInfo, error) { return r.input.Stat() }

// Reads reports whether a file is the recording, or one of its dumps and maps.
func (r *Recording) Reads(path string) bool {
	f, ok := stat(path)
	if !ok {
		return false
	}
	input, _ := stat(r.Input)
	return r.Stdin == nil && input.id == f.id ||
		slices.ContainsFunc(r.Dumps, func(d *Dump) bool { return d.id == f.id }) ||
		slices.ContainsFunc(slices.Collect(r.Spaces), func(s *Space) bool { return s.perfMap != nil && s.perfMap.id == f.id })
}
