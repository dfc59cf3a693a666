package client

import (
	"cmp"
	"slices"
	"unsafe"

	"github.com/perfspewd/perfspewd/debuginfo"
	"github.com/perfspewd/perfspewd/internal/wire"
)

// A Recorder collects one compilation, on any goroutine and with no lock. The
// zero value is ready for Start, and allocates nothing once it has been reused
// a few times. It can be moved, but is not safe for concurrent use.
//
// Offsets are positions in the assembler's buffer, which several functions may share.
type Recorder struct {
	client      *Client
	tier        *Tier
	mode        Mode
	start, size int
	frame       uint32 // the inlined call that lines now belong to

	source debuginfo.Table
	irs    []listing
	more   []wire.IR
	passes []wire.Pass
	nodes  []debuginfo.Entry
	cfi    []byte
	ranges []namedRange
	name   []byte
}

// A listing is one IR of a function.
type listing struct {
	wire.IR
	entries []debuginfo.Entry
}

// A namedRange runs to the start of the next.
type namedRange struct {
	start        int
	prefix, name string
	tiered       bool
}

// Start begins a function at offset. It forgets what was recorded, and fixes
// the mode until the next Start. tier may be nil.
func (r *Recorder) Start(c *Client, tier *Tier, offset int) {
	r.Reset()
	// A function that is saved after spewing comes on still gets its name.
	r.client, r.tier, r.start, r.mode = c, cmp.Or(tier, &noTier), offset, max(c.Mode(), Func)
}

var noTier Tier

// End marks the end of the function.
func (r *Recorder) End(offset int) { r.size = r.relative(offset) }

// Reset abandons the compilation, leaving no trace, and keeps the memory.
func (r *Recorder) Reset() {
	r.mode, r.size, r.frame = Off, 0, 0
	r.source.Reset()
	r.irs, r.more, r.passes, r.nodes = r.irs[:0], r.more[:0], r.passes[:0], r.nodes[:0]
	r.cfi, r.ranges = r.cfi[:0], r.ranges[:0]
}

func (r *Recorder) relative(offset int) int { return max(offset-r.start, 0) }

// Line gives the source position of the code from offset on.
func (r *Recorder) Line(offset int, file string, line, column int) {
	if r.mode >= Src {
		r.source.Entries = append(r.source.Entries, debuginfo.Entry{
			Offset: uint32(r.relative(offset)), Line: uint32(line), Column: uint32(column), File: r.file(file), Frame: r.frame})
	}
}

// file looks among the latest 64 paths only, to take constant time. A repeat does no harm.
func (r *Recorder) file(path string) uint32 {
	count := len(r.source.Files)
	for i := count - 1; i >= max(count-64, 0); i-- {
		if r.source.Files[i] == path {
			return uint32(i)
		}
	}
	r.source.Files = append(r.source.Files, path)
	return uint32(count)
}

// EnterInline puts the lines that follow inside a call of function, made at the given position.
func (r *Recorder) EnterInline(function, file string, line, column int) {
	if r.mode >= Src {
		r.source.Frames = append(r.source.Frames, debuginfo.Frame{
			Name: function, Parent: r.frame, File: r.file(file), Line: uint32(line), Column: uint32(column)})
		r.frame = uint32(len(r.source.Frames))
	}
}

// LeaveInline returns to the caller of the innermost inlined call.
func (r *Recorder) LeaveInline() {
	if r.frame != 0 {
		r.frame = r.source.Frames[r.frame-1].Parent
	}
}

// Op adds an IR line for the code from offset on, named through the tier's
// table. Operands may be empty, and show from IROps up.
func (r *Recorder) Op(offset, opcode int, operands string) {
	if r.mode >= IR {
		r.addIR(r.tier.Extension, offset, r.tier.opcode(opcode), operands)
	}
}

// Text adds an IR line of free text for the code from offset on.
func (r *Recorder) Text(offset int, text string) {
	if r.mode >= IR {
		r.addIR(r.tier.Extension, offset, text, "")
	}
}

// TextIn is Text for a further IR, such as an SSA form, whose file has another
// extension. A function can have seven IRs.
func (r *Recorder) TextIn(extension string, offset int, text string) {
	if r.mode >= IR {
		r.addIR(extension, offset, text, "")
	}
}

func (r *Recorder) addIR(extension string, offset int, text, operands string) {
	i := slices.IndexFunc(r.irs, func(l listing) bool { return l.Extension == extension })
	if i < 0 {
		i, r.irs = len(r.irs), slices.Grow(r.irs, 1)[:len(r.irs)+1]
		r.irs[i] = listing{wire.IR{Extension: extension, Text: r.irs[i].Text[:0]}, r.irs[i].entries[:0]}
	}
	l := &r.irs[i]
	at := len(l.Text)
	l.Text = append(l.Text, text...)
	if r.mode >= IROps && operands != "" {
		l.Text = append(append(l.Text, ' '), operands...)
	}
	for i, b := range l.Text[at:] {
		if b == '\n' {
			l.Text[at+i] = ' '
		}
	}
	l.Text = append(l.Text, '\n')
	l.entries = append(l.entries, debuginfo.Entry{Offset: uint32(r.relative(offset)), Line: uint32(len(l.entries) + 1)})
}

// Pass adds, in IRGraph mode, a snapshot of the graph as a JSON value.
func (r *Recorder) Pass(name string, graph []byte) {
	if r.mode == IRGraph {
		r.passes = append(r.passes, wire.Pass{Name: name, Graph: slices.Clone(graph)})
	}
}

// Node says, in IRGraph mode, which of the graph's instructions starts at offset.
func (r *Recorder) Node(offset, id int) {
	if r.mode == IRGraph {
		r.nodes = append(r.nodes, debuginfo.Entry{Offset: uint32(r.relative(offset)), Line: uint32(id), File: IRFile})
	}
}

// CFI appends unwind instructions, as in [Function].
func (r *Recorder) CFI(instructions []byte) { r.cfi = append(r.cfi, instructions...) }

// Range names the range that ends at offset, for SaveRanges.
func (r *Recorder) Range(offset int, name string) { r.endRange(offset, "", name) }

// Wrapper is Range with the prefix "VMWrapper: ".
func (r *Recorder) Wrapper(offset int, name string) { r.endRange(offset, "VMWrapper: ", name) }

func (r *Recorder) endRange(offset int, prefix, name string) {
	r.ranges = append(r.ranges, namedRange{start: r.size, prefix: prefix, name: name})
	r.End(offset)
}

// Handler names the interpreter's handler that starts at offset. SaveRanges
// makes each a symbol; Save makes them the IR of one.
func (r *Recorder) Handler(offset, opcode int) {
	if r.mode != Off {
		r.ranges = append(r.ranges, namedRange{start: r.relative(offset), name: r.tier.opcode(opcode), tiered: true})
		r.Op(offset, opcode, "")
	}
}

// Save publishes the function as one symbol, and resets. code begins at the
// final address of the start offset, and reaches at least to the end.
func (r *Recorder) Save(name Name, code []byte) error {
	defer r.Reset()
	if r.mode == Off || r.client.Mode() == Off {
		return nil
	}
	r.name = name.append(r.tier.appendPrefix(r.name[:0]))
	f := wire.Function{Name: view(r.name), Addr: addressOf(code), Code: code[:min(r.size, len(code))], CFI: r.cfi}
	if f.Lines = r.source; len(r.passes)+len(r.irs) > 0 {
		r.addViews(&f)
	}
	return r.client.load(&f, len(f.Code))
}

// addViews gives the dump, which has one line table for a function, the richest
// that was recorded: the graph's, or else the tier's own IR. The others go beside it.
func (r *Recorder) addViews(f *wire.Function) {
	main, others := r.nodes, r.source.Entries
	if len(r.passes) > 0 {
		f.Passes, f.IRExtension = r.passes, r.tier.Extension
	} else {
		main = nil
	}
	for _, l := range r.irs {
		own, file := l.Extension == r.tier.Extension, uint32(IRFile)
		if own && f.Passes == nil {
			f.IR, f.IRExtension = l.Text, l.Extension
		} else {
			r.more = append(r.more, l.IR)
			file -= uint32(len(r.more))
		}
		for i := range l.entries {
			l.entries[i].File = file
		}
		if own && len(main) == 0 {
			main = l.entries
		} else {
			others = append(others, l.entries...)
		}
	}
	if sources := len(r.source.Entries); len(main) == 0 {
		main, others = others[:sources], others[sources:]
	} else {
		r.source.Entries = others // so that its memory is kept
	}
	f.Lines.Entries, f.Lines.Others, f.MoreIR = main, others, r.more
}

// SaveRanges publishes one symbol for each range or handler, and resets.
func (r *Recorder) SaveRanges(code []byte) (err error) {
	defer r.Reset()
	if r.mode == Off {
		return nil
	}
	for i, named := range r.ranges {
		end := r.size
		if i+1 < len(r.ranges) {
			end = r.ranges[i+1].start
		}
		if end = min(end, len(code)); named.start >= end {
			continue
		}
		if r.name = r.name[:0]; named.tiered {
			r.name = r.tier.appendPrefix(r.name)
		}
		r.name = append(append(r.name, named.prefix...), named.name...)
		err = cmp.Or(err, r.client.Load(view(r.name), code[named.start:end]))
	}
	return err
}

// view returns bytes as a string without a copy, for a call that does not keep it.
func view(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }
