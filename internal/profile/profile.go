// Package profile is a profile after symbolization: samples, their call stacks,
// and the functions, lines and tiers in them. Readers fill it with the Add
// methods, and reports read it through a Judge.
package profile

import (
	"iter"
	"time"

	"github.com/perfspewd/perfspewd/internal/runtimes"
)

// Tiers of code that no JIT named. The others are each JIT's own words.
const (
	Native  = "native"
	Kernel  = "kernel"
	Unnamed = "unnamed"
)

// Nanoseconds is the Unit of a profile whose event is a clock.
const Nanoseconds = "nanoseconds"

// Indexes into a profile's tables.
type (
	// LocationID indexes Profile.Locations.
	LocationID int32
	// StackID indexes Profile.Stacks.
	StackID int32
	// ThreadID indexes Profile.Threads.
	ThreadID int32
)

// Profile holds the samples of one event. Its zero value is ready to be filled, by one goroutine.
type Profile struct {
	Event string // Such as cpu-clock or cycles.
	Unit  string // Of Sample.Value: Nanoseconds or "count".
	// UserOnly is set if the kernel was not sampled, as for a plain user.
	UserOnly bool
	// CutsUnknown is set if the recording did not check which stacks are whole.
	CutsUnknown bool

	Start time.Time
	// Duration is that of the longest run. Set it before adding samples.
	Duration time.Duration

	Samples      []Sample
	Stacks       [][]LocationID // Each innermost first, and never empty.
	Threads      []Thread
	Locations    []*Location
	Functions    []*Function // Indexed by their ID.
	Compilations []Compilation

	index index
}

// Sample sums samples that have the same stack, thread and slice of time.
type Sample struct {
	Stack  StackID
	Thread ThreadID
	Time   time.Duration // From the start of its run to the start of its slice.
	Cut    bool          // The stack lacks its outermost frames.
	// Count is the number of samples that were kept. Value also stands for those that thinning dropped.
	Count, Value int64
}

// Thread is a thread under one name.
type Thread struct {
	Run           int // Which of the bundle's runs, from 0.
	PID, TID      int
	Process, Name string
}

// Location is one instruction.
type Location struct {
	ID     LocationID
	Object string // The file that holds it.
	Offset uint64
	Symbol string // Empty if it has no name.
	Tier   string
	Frames []Frame // Innermost first; all but the last are inlined.
}

// JIT reports whether the instruction was generated at run time.
func (l *Location) JIT() bool { return l.Tier != Native && l.Tier != Kernel }

// Frame is a function at a line of its source or IR.
type Frame struct {
	Function *Function
	Symbol   string
	File     string
	Line     int
}

// Identity is what a function's copies in all tiers and processes share.
type Identity struct {
	Name         string
	Origin       string // The source file in a JIT's name for it, or a native object.
	Line, Column int    // Where it starts, if its name says so.
}

// Function is a function in any tier.
type Function struct {
	ID int
	Identity
	// Role is what its name and file say. Judge.Kind also knows which package is the program.
	Role runtimes.Role
}

// Compilation is the moment at which a JIT published code.
type Compilation struct {
	Run, PID int
	Time     time.Duration // From the start of its run.
	Symbol   string
}

// Leaf returns the instruction that a sample interrupted.
func (p *Profile) Leaf(s Sample) *Location { return p.Locations[p.Stacks[s.Stack][0]] }

// Walk yields a sample's stack, innermost first.
func (p *Profile) Walk(s Sample) iter.Seq[*Location] {
	return func(yield func(*Location) bool) {
		for _, id := range p.Stacks[s.Stack] {
			if !yield(p.Locations[id]) {
				return
			}
		}
	}
}

// Runs returns the number of runs.
func (p *Profile) Runs() int {
	runs := 1
	for _, t := range p.Threads {
		runs = max(runs, t.Run+1)
	}
	return runs
}

// SliceOf is the precision of Sample.Time in a run of some length: the shortest
// of 1, 2, 5, 10, 20… ms that cuts it into at most 1,500 slices.
func SliceOf(run time.Duration) time.Duration {
	const maxSlices = 1500
	for decade := time.Millisecond; ; decade *= 10 {
		for _, factor := range [...]time.Duration{1, 2, 5} {
			if run/maxSlices <= decade*factor {
				return decade * factor
			}
		}
	}
}
