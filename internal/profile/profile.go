// Package profile is a profile after symbolization: samples, their call stacks,
// and the functions, lines and tiers in them.
package profile

import (
	"fmt"
	"path"
	"slices"
	"strings"
	"time"
)

// Tiers of code that no JIT named. The others are each JIT's own words.
const (
	Native  = "native"
	Kernel  = "kernel"
	Unnamed = "unnamed"
)

// Nanoseconds is the Unit of a profile whose event is a clock.
const Nanoseconds = "nanoseconds"

// Profile holds the samples of one event.
type Profile struct {
	Event string // Such as cpu-clock or cycles.
	Unit  string // Of Sample.Value: Nanoseconds or "count".
	// UserOnly is set if the kernel was not sampled, as for a plain user.
	UserOnly bool

	Start    time.Time
	Duration time.Duration

	Samples   []Sample
	Locations []*Location // Indexed by their ID.
	Functions []*Function // Indexed by their ID.

	functions map[Identity]*Function
	jitNames  map[string]jitName
}

// Sample sums the samples of one thread that have the same stack.
type Sample struct {
	Stack           []*Location // Innermost first, and never empty.
	PID, TID        int
	Process, Thread string
	Count, Value    int64
}

// Location is one instruction.
type Location struct {
	ID     int
	Object string // The file that perf found it in.
	Offset uint64
	Symbol string // As perf shows it; empty if it has no name.
	Tier   string
	Frames []Frame // Innermost first; all but the last are inlined.
}

// Frame is a function at a line of its source or IR.
type Frame struct {
	Function *Function
	Symbol   string
	File     string
	Line     int
}

// Identity is what a function's copies in all tiers and processes share.
type Identity struct {
	Name   string
	Origin string // The source file in a JIT's name for it, or a native object.
	Line   int    // Where it starts, if its name says so.
}

// Function is a function of the program.
type Function struct {
	ID int
	Identity
}

// Label is the name, with the place where it has no name of its own.
func (id Identity) Label() string {
	if id.Name == anonymous && id.Origin != "" {
		return id.Name + " " + id.Place()
	}
	return id.Name
}

// Place is a short form of the origin.
func (id Identity) Place() string {
	switch {
	case id.Origin == "":
		return ""
	case id.Line == 0:
		return path.Base(id.Origin)
	}
	return fmt.Sprintf("%s:%d", path.Base(id.Origin), id.Line)
}

// JIT reports whether the instruction was generated at run time.
func (l *Location) JIT() bool { return l.Tier != Native && l.Tier != Kernel }

// InterpretsPython reports whether the instruction is in CPython's main loop.
func (l *Location) InterpretsPython() bool {
	return strings.HasPrefix(l.Symbol, "_PyEval_EvalFrameDefault")
}

// InProgram reports whether a tier's code is the program's own, as opposed to
// the kernel, the runtime, and the runtime's stubs and interpreter.
func InProgram(tier string) bool {
	return tier != Native && tier != Kernel && !slices.Contains(runtimeTiers, tier)
}

// AddLocation adds an instruction, with one frame and no line.
func (p *Profile) AddLocation(object string, offset uint64, symbol string) *Location {
	l := &Location{ID: len(p.Locations), Object: object, Offset: offset, Symbol: symbol, Tier: objectTier(object, offset)}
	if l.JIT() && symbol != "" {
		l.Tier = p.jitName(symbol).tier
	}
	l.Frames = []Frame{p.Frame(l, symbol, "", 0)}
	p.Locations = append(p.Locations, l)
	return l
}

// Frame returns a frame for l.Frames.
func (p *Profile) Frame(l *Location, symbol, file string, line int) Frame {
	id := Identity{Name: symbol, Origin: l.Object}
	switch {
	case l.Tier == Unnamed:
		id = Identity{Name: "[unnamed]"}
	case symbol == "":
		id = Identity{Name: "[" + strings.Trim(path.Base(l.Object), "[]") + "]"}
	case l.JIT():
		id = p.jitName(symbol).Identity
	}
	f := p.functions[id]
	if f == nil {
		if p.functions == nil {
			p.functions = map[Identity]*Function{}
		}
		f = &Function{ID: len(p.Functions), Identity: id}
		p.functions[id] = f
		p.Functions = append(p.Functions, f)
	}
	return Frame{Function: f, Symbol: symbol, File: file, Line: line}
}

// JITObjects starts the name of each ELF file that holds JIT code.
const JITObjects = "jit/"

// objectTier tells Native and Kernel from code that only a JIT can name.
func objectTier(object string, offset uint64) string {
	for _, prefix := range []string{JITObjects, "/tmp/perf-", "//anon", "/memfd:", "/dev/zero", "/anon_hugepage", "/SYSV", "[anon", "[heap]", "[unnamed"} {
		if strings.HasPrefix(object, prefix) {
			return Unnamed
		}
	}
	switch {
	case object == "[vdso]", object == "[vsyscall]":
		return Native
	case object == "[unknown]" && int64(offset) >= 0:
		return Unnamed
	case strings.HasPrefix(object, "["), strings.Contains(object, "/lib/modules/"), strings.Contains(object, "/vmlinux"):
		return Kernel
	}
	return Native
}
