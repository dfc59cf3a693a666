package wire

import (
	"math"
	"slices"

	"github.com/perfspewd/perfspewd/debuginfo"
)

// IRFile is the file of an entry whose line counts in the function's IR from 1,
// or is an instruction's id in its graph.
const IRFile = math.MaxUint32

// MaxIRs is how many IRs a function may have. The file of an entry in MoreIR[i] is IRFile-1-i.
const MaxIRs = 8

// FlagReplay marks a load that the daemon may have already.
const FlagReplay = 1

// A Function is one piece of code with all that describes it. Every source of
// functions yields this type.
type Function struct {
	// Time is CLOCK_MONOTONIC in the producer, from before the code first ran.
	Time, Addr uint64
	Size       uint32
	Name       string
	// Code has Size bytes, or none if they cannot be read.
	Code []byte
	// Lines need not be sorted or closed.
	Lines debuginfo.Table
	// Plain is a shorter form for entries in Lines.Files[0] with no inlining.
	// Decoding moves them to Lines.
	Plain []Line

	// IRExtension ends the name of the file that holds IR or Passes.
	IRExtension string
	IR          []byte
	Passes      []Pass
	MoreIR      []IR

	// EHFrame is one CIE and one FDE. CFI is an FDE's instructions alone, under
	// the architecture's default CIE. With neither, the code keeps a frame pointer.
	EHFrame, CFI []byte

	Replay bool
}

// An IR is a further listing of a function, such as its SSA form beside its machine IR.
type IR struct {
	Extension string
	Text      []byte
}

// HasIR reports whether the function has a listing or a graph.
func (f *Function) HasIR() bool { return len(f.IR) > 0 || len(f.Passes) > 0 || len(f.MoreIR) > 0 }

// DropIR leaves a function with its source lines alone.
func (f *Function) DropIR() {
	t := &f.Lines
	t.Entries = slices.DeleteFunc(append(t.Entries, t.Others...), func(e debuginfo.Entry) bool { return IRFile-e.File < MaxIRs })
	t.Others, f.IR, f.Passes, f.MoreIR = t.Others[:0], nil, nil, nil
}

// A Line is the source position of the code from Offset on.
type Line struct{ Offset, Line, Column uint32 }

// A Pass is a snapshot of a function's graph, as JSON, after a compiler pass.
type Pass struct {
	Name  string
	Graph []byte
}

// A Move gives the function that starts at From a new address.
type Move struct {
	Time, From, To uint64
	// Code is the moved bytes, or empty if they did not change.
	Code []byte
}

// An Unload ends the life of the function that starts at Addr.
type Unload struct{ Time, Addr uint64 }

// The sections of a load.
const (
	sectionName Type = iota + 1
	sectionCode
	sectionFile
	sectionLines
	sectionEntries
	sectionFrame
	sectionExtension
	sectionIR
	sectionPass
	sectionEHFrame
	sectionCFI
	sectionOthers
	sectionMoreIR
)

// The sizes of fixed parts.
const (
	loadSize   = 20
	moveSize   = 24
	unloadSize = 16
	lineSize   = 12
	entrySize  = 20
	frameSize  = 16
)
