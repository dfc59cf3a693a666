// Package runtimes holds all that is known of each language runtime, in one
// file for each: the switch that makes it name its code, and what to tell the
// user when it does not.
package runtimes

import (
	"path"
	"slices"

	"github.com/perfspewd/perfspewd/internal/addrspace/unwind"
)

// A Runtime is a program that generates code. All fields but Name are optional.
type Runtime struct {
	// Name is the word for it on the command line.
	Name string
	// Binaries are patterns for the base name of the file that holds it.
	Binaries []string

	// Switch returns what makes it name its code.
	Switch func(*Host) Switch
	// OwnSwitches are the words by which a user asks it for a map or a dump.
	OwnSwitches []string
	// Advise says what a profile lacks and how to get it, or returns "".
	Advise func(*Host, Gap) string
	// Walker steps over its frames, where frame pointers and unwind tables do not.
	Walker func(*unwind.Process) unwind.Walker

	// Parts are patterns for its other binaries, such as its launcher.
	Parts []string
	Tiers Tiers
	// Parse reads a symbol, if it is spelled in this runtime's way.
	Parse func(symbol string) (Name, bool)
	// Judge returns the role of a function that it knows not to be the program's. It sees every runtime's.
	Judge               func(Name) Role
	Compiler, Collector Work
	// Opaque and Glue are the starts of the names of helpers with that Role.
	Opaque, Glue []string
}

// All lists the runtimes. One that holds another, as Julia holds LLVM, comes before it.
var All = []*Runtime{&node, &jvm, &python, &ruby, &dotnet, &erlang, &php, &julia,
	&deno, &bun, &jsc, &postgres, &qemu, &llvm}

// Of returns the runtime that a binary holds, or nil.
func Of(object string) *Runtime {
	for _, r := range All {
		if matches(r.Binaries, path.Base(object)) {
			return r
		}
	}
	return nil
}

// NewWalker returns the Walker of the runtime that a binary holds, or nil.
func NewWalker(object string) func(*unwind.Process) unwind.Walker {
	if r := Of(object); r != nil {
		return r.Walker
	}
	return nil
}

func matches(patterns []string, name string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		matched, _ := path.Match(pattern, name) // The patterns are ours.
		return matched
	})
}

// A Gap is what the processes of one runtime lack, in percent of a profile's samples.
type Gap struct {
	// Share is all their samples.
	Share float64
	// Unnamed samples are in generated code without a name.
	Unnamed float64
	// Bare samples are in the runtime's own code, in a process that names no generated code.
	Bare float64
}

// worthAWord is the least Gap to speak of: a helper script or a start-up is below it.
const worthAWord = 5
