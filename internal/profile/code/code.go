// Package code follows a run by compilation, where a profile goes by function:
// what was compiled when, and the source, IR and instructions of each.
package code

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/perfspewd/perfspewd/internal/addrspace"
	"github.com/perfspewd/perfspewd/internal/dumpfile"
	"github.com/perfspewd/perfspewd/internal/profile"
	"github.com/perfspewd/perfspewd/internal/profile/bundle"
	"github.com/perfspewd/perfspewd/internal/runtimes"
	v8 "github.com/perfspewd/perfspewd/internal/runtimes/v8"
	"github.com/perfspewd/perfspewd/internal/text"
)

// A Run is the compilations of a recording, or of dumps alone.
type Run struct {
	// Functions are the hottest first, and then by name.
	Functions []*Function
	// Samples counts all of the recording's.
	Samples int64
	// Events are those that concern no function.
	Events []Event

	*Lister // nil without a recording
}

// A Function is the compilations that a profile sums in one row.
type Function struct {
	profile.Identity
	Samples int64
	// Compilations are the oldest first.
	Compilations []*Compilation
	helper       bool
}

// A Compilation is one piece of generated code.
type Compilation struct {
	// Number counts a function's compilations from 1.
	Number int          `json:"number"`
	Tier   string       `json:"tier"`
	PID    uint32       `json:"pid"`
	Addr   text.Address `json:"address"`
	Size   uint32       `json:"size"`
	// Time counts from the start of the recording, or from the first load.
	Time time.Duration `json:"time_ns"`
	// Lifetime is zero for code that was neither unloaded nor overwritten.
	Lifetime time.Duration `json:"lifetime_ns,omitempty"`
	Samples  int64         `json:"samples"`

	// These are known only if the JIT tells.
	Took    time.Duration `json:"took_ns,omitempty"`
	Reason  string        `json:"reason,omitempty"`
	Patches int           `json:"patches,omitempty"`
	Events  []Event       `json:"events,omitempty"`

	noted  bool
	symbol string
	hits   *Hits // nil if it has no samples
}

// Open reads a bundle, a perf.data, a dump, or a folder of dumps. The caller closes the run.
func Open(path string) (*Run, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if b, err := bundle.Open(path); err == nil {
		return OpenRecording(b.RecordingPath(), b.Source)
	}
	if _, isDump := dumpfile.PID(path); isDump || info.IsDir() {
		return openDumps(path)
	}
	return OpenRecording(path, os.ReadFile)
}

// OpenRecording reads a perf.data. read returns a source or IR file.
func OpenRecording(path string, read func(file string) ([]byte, error)) (*Run, error) {
	r, err := addrspace.Open(addrspace.Options{Input: path,
		Repair: v8.NewRepairer(func(_ uint32, file string) ([]byte, error) { return read(file) }).Repair})
	if err != nil {
		return nil, err
	}
	run, err := New(r, new(addrspace.Binaries), read)
	if err != nil {
		r.Close()
	}
	return run, err
}

// New reads the samples and the dumps of an open recording, which nothing else may use meanwhile.
func New(r *addrspace.Recording, binaries *addrspace.Binaries, read func(file string) ([]byte, error)) (*Run, error) {
	var dumps []*dumpfile.Index
	for _, d := range r.Dumps {
		if d.Index != nil {
			dumps = append(dumps, d.Index)
		}
	}
	pasts, err := readPasts(dumps)
	if err != nil {
		return nil, err
	}
	run := new(Run)
	var playing sync.WaitGroup
	playing.Go(func() { run.play(pasts, r.Began()) })
	lister, err := newLister(r, binaries, read)
	if playing.Wait(); err != nil {
		return nil, err
	}
	run.Lister, run.Samples = lister, lister.samples
	run.group(pasts)
	return run, nil
}

func openDumps(path string) (*Run, error) {
	var dumps []*dumpfile.Index
	began := uint64(dumpfile.Forever)
	for path := range dumpfile.Under(path) {
		x, err := dumpfile.Open(path)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		if dumps = append(dumps, x); len(x.Loads) > 0 {
			began = min(began, x.Loads[0].Time)
		}
	}
	if dumps == nil {
		return nil, fmt.Errorf("%s is no bundle, and has no jit-PID.dump; name a folder that record or the daemon wrote", path)
	}
	pasts, err := readPasts(dumps)
	if err != nil {
		return nil, err
	}
	run := new(Run)
	run.play(pasts, began)
	run.group(pasts)
	return run, nil
}

// Close closes the run's files.
func (r *Run) Close() {
	if r.Lister != nil {
		r.recording.Close()
		r.binaries.Close()
	}
}

// A loadKey finds a summary's load.
type loadKey struct {
	dump       *dumpfile.Index
	time, addr uint64
}

// A past is what one dump compiled. Its lists run in step.
type past struct {
	dump         *dumpfile.Index
	loads        []dumpfile.Summary
	compilations []Compilation
	functions    []Function // Each as if it had no other compilation.
}

func readPasts(dumps []*dumpfile.Index) (pasts []*past, _ error) {
	for _, d := range dumps {
		loads, err := d.History()
		if d.Close(); err != nil {
			return nil, err
		}
		pasts = append(pasts, &past{dump: d, loads: loads})
	}
	return pasts, nil
}

// play finds all that needs no samples.
func (r *Run) play(pasts []*past, began uint64) {
	for _, p := range pasts {
		s := story{began: began}
		p.loads = withoutReplays(p.loads)
		p.compilations, p.functions = s.play(p.loads, p.dump.Notes), make([]Function, len(p.loads))
		r.Events = append(r.Events, s.events...)
		for i := range p.compilations {
			p.name(i)
		}
	}
}

func (p *past) name(i int) {
	c := &p.compilations[i]
	name := runtimes.ParseName(text.Line(c.symbol))
	c.Tier, p.functions[i] = name.Tier, Function{Identity: profile.IdentityOf(name), helper: name.Kind == runtimes.Helper}
}

func (r *Run) group(pasts []*past) {
	sampled, count := map[loadKey]*Hits{}, 0
	if r.Lister != nil {
		for _, h := range r.Hottest {
			sampled[loadKey{h.function.Dump.Index, h.function.Load.Time, h.function.Start}] = h
		}
	}
	for _, p := range pasts {
		count = max(count, len(p.loads))
	}
	functions := make(map[profile.Identity]*Function, count/2)
	for _, p := range pasts {
		for i := range p.compilations {
			c := &p.compilations[i]
			if c.hits = sampled[loadKey{p.dump, p.loads[i].Time, p.loads[i].Addr}]; c.hits != nil {
				c.symbol, c.Samples = c.hits.Symbol, c.hits.Samples
				p.name(i)
			}
			f := functions[p.functions[i].Identity]
			if f == nil {
				f = &p.functions[i]
				functions[f.Identity], r.Functions = f, append(r.Functions, f)
			}
			f.Samples, f.Compilations = f.Samples+c.Samples, append(f.Compilations, c)
		}
	}
	for _, f := range r.Functions {
		slices.SortStableFunc(f.Compilations, func(a, b *Compilation) int { return cmp.Compare(a.Time, b.Time) })
		for i, c := range f.Compilations {
			c.Number = i + 1
		}
	}
	slices.SortStableFunc(r.Functions, func(a, b *Function) int { return cmp.Compare(b.Samples, a.Samples) })
}

// Find returns the functions that a report may call by a name, the hottest first.
func (r *Run) Find(label string) (found []*Function) {
	for _, f := range r.Functions {
		if f.HasLabel(label) {
			found = append(found, f)
		}
	}
	return found
}

// Hosts returns the compilations in which a function was sampled as an inlined call, the hottest first.
func (r *Run) Hosts(label string) (hosts []*Function) {
	for _, f := range r.Functions {
		if slices.ContainsFunc(f.Compilations, func(c *Compilation) bool { return c.hits != nil && r.inlines(c.hits, label) }) {
			hosts = append(hosts, f)
		}
	}
	return hosts
}
