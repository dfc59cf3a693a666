package code

import (
	"cmp"
	"debug/elf"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/perfspewd/perfspewd/debuginfo"
	"github.com/perfspewd/perfspewd/internal/dumpfile"
	"github.com/perfspewd/perfspewd/internal/objfile/disasm"
	"github.com/perfspewd/perfspewd/internal/profile/bundle"
	"github.com/perfspewd/perfspewd/internal/runtimes"
	"github.com/perfspewd/perfspewd/internal/text"
)

// maxColumns is for minified code, which has lines of megabytes.
const maxColumns = 200

// A Listing is the instructions of one compilation, and the texts that they came from.
type Listing struct {
	Symbol       string        `json:"symbol"`
	Samples      int64         `json:"samples"`
	Views        []View        `json:"views"`
	Instructions []Instruction `json:"instructions"`
	Passes       []Pass        `json:"passes,omitempty"`
}

// A View is the source, or one IR.
type View struct {
	Name string `json:"name"`
	// Lines are in the order in which the instructions first need them.
	Lines []Line `json:"lines"`
}

// A Line is one line of a view.
type Line struct {
	Place string `json:"place,omitempty"`
	Text  string `json:"text"`
	// Inlined is the function that the line is in, if that is not the compilation's own.
	Inlined string `json:"inlined,omitempty"`
	Samples int64  `json:"samples,omitempty"`

	number int
}

// An Instruction is one of a listing.
type Instruction struct {
	Offset  int    `json:"offset"`
	Text    string `json:"text"`
	Samples int64  `json:"samples,omitempty"`
	// Lines has, for each view, the index of its line, or -1.
	Lines []int `json:"lines"`
}

// Hits returns a compilation's samples, or an error that says why it has no listing.
func (c *Compilation) Hits() (*Hits, error) {
	if c.hits == nil {
		return nil, fmt.Errorf("compilation %d was never sampled, so the recording has no code for it", c.Number)
	}
	return c.hits, nil
}

// Size returns the size of the code.
func (h *Hits) Size() int { return int(h.function.End - h.function.Start) }

// List disassembles a compilation.
func (l *Lister) List(h *Hits) (*Listing, error) {
	body, err := l.recording.Read(h.function)
	if err != nil {
		return nil, err
	}
	listing := &Listing{Symbol: h.Symbol, Samples: h.Samples, Views: []View{}, Instructions: l.instructions(h, body)}
	for _, table := range body.Views() {
		if slices.ContainsFunc(table.Entries, func(e debuginfo.Entry) bool { return e.Line != 0 }) {
			l.addView(listing, h, &table)
		}
	}
	l.addGraph(listing, h, body.Lines.Files)
	return listing, nil
}

func (l *Lister) instructions(h *Hits, body *dumpfile.Function) (all []Instruction) {
	f := h.function
	machine := cmp.Or(f.Dump.Header.Machine, l.recording.Machine())
	if !slices.ContainsFunc(body.Code, func(b byte) bool { return b != 0 }) {
		machine = elf.EM_NONE // Its writer had no bytes, as for what an interpreter runs.
	}
	names := map[int64]string{}
	for in := range disasm.List(machine, body.Code, f.Start, slices.Sorted(maps.Keys(h.exact))) {
		if in.Branch && names[in.Target] == "" {
			names[in.Target] = l.targetName(h, in.Target)
		}
		row := Instruction{Offset: in.Offset, Text: in.Text, Lines: []int{}}
		if in.Branch {
			row.Text += " " + names[in.Target]
		} else if in.Constant != 0 {
			row.Text += l.constantName(h, in.Constant)
		}
		for offset := in.Offset; offset < in.Offset+in.Size; offset++ {
			row.Samples += h.byOffset[offset]
		}
		all = append(all, row)
	}
	if all == nil {
		for _, offset := range slices.Sorted(maps.Keys(h.byOffset)) {
			all = append(all, Instruction{Offset: offset, Text: "(no machine code)", Samples: h.byOffset[offset], Lines: []int{}})
		}
	}
	return all
}

func (l *Lister) targetName(h *Hits, offset int64) string {
	f := h.function
	if uint64(offset) < f.End-f.Start {
		return fmt.Sprintf("+%x", offset)
	}
	addr := f.Start + uint64(offset)
	if name := l.recording.TargetName(f.Owner.PID, addr, h.last, l.binaries); name != "" {
		return "<" + text.Shorten(name, maxColumns) + ">"
	}
	return text.Address(addr).String()
}

// constantName returns a remark for a number that is the address of code.
func (l *Lister) constantName(h *Hits, addr uint64) string {
	pid := h.function.Owner.PID
	if m := l.recording.Find(pid, addr, h.last).Mapping; m != nil && m.Exec {
		if name := l.recording.TargetName(pid, addr, h.last, l.binaries); name != "" {
			return " # <" + text.Shorten(name, maxColumns) + ">"
		}
	}
	return ""
}

// addGraph also gives the lines of the graph's view their texts.
func (l *Lister) addGraph(listing *Listing, h *Hits, files []string) {
	for _, path := range files {
		file, offset, isGraph := dumpfile.SplitGraph(path)
		if !isGraph {
			continue
		}
		if l.graphs[file] == nil {
			l.graphs[file] = l.content(h, file)
		}
		listing.Passes = parseGraph(l.graphs[file][min(offset, int64(len(l.graphs[file]))):])
	}
	for _, view := range listing.Views {
		if view.Name != dumpfile.GraphIR {
			continue
		}
		samples := map[int]int64{}
		for _, line := range view.Lines {
			samples[line.number] += line.Samples
		}
		texts := weigh(listing.Passes, samples)
		for i, line := range view.Lines {
			view.Lines[i].Text = strings.TrimSpace(fmt.Sprintf("#%d %s", line.number, texts[line.number]))
		}
	}
}

func (l *Lister) addView(listing *Listing, h *Hits, table *debuginfo.Table) {
	view, indexes := View{Name: "source", Lines: []Line{}}, map[debuginfo.Location]int{}
	for i := range listing.Instructions {
		in, index := &listing.Instructions[i], -1
		if stack := table.Lookup(uint32(in.Offset)); stack != nil && stack[0].Line != 0 {
			at, known := stack[0], false
			at.Column = 0
			if index, known = indexes[at]; !known {
				index, indexes[at] = len(view.Lines), len(view.Lines)
				view.Lines = append(view.Lines, l.line(&view, h, at))
			}
			view.Lines[index].Samples += in.Samples
		}
		in.Lines = append(in.Lines, index)
	}
	listing.Views = append(listing.Views, view)
}

// line also names a view after its IR.
func (l *Lister) line(view *View, h *Hits, at debuginfo.Location) Line {
	line, file := Line{Place: text.Line(fmt.Sprintf("%s:%d", filepath.Base(at.File), at.Line)), number: int(at.Line)}, at.File
	if name := dumpfile.IRName(file); name != "" {
		if view.Name, line.Place = text.Line(name), ""; name == dumpfile.GraphIR {
			return line
		}
	}
	if at.Function != "" {
		line.Inlined = text.Line(runtimes.ParseName(at.Function).Function)
	}
	lines, read := l.files[file]
	if !read {
		lines = strings.Split(strings.TrimPrefix(string(l.content(h, file)), "\ufeff"), "\n")
		l.files[file] = lines
	}
	if int(at.Line) <= len(lines) {
		line.Text = text.Shorten(strings.TrimSpace(lines[at.Line-1]), maxColumns)
	}
	return line
}

// content returns nothing for a file that is missing. One of the daemon's may
// lie beside its dump, wherever that was when it was written.
func (l *Lister) content(h *Hits, file string) []byte {
	data, err := l.read(file)
	if err == nil || dumpfile.IRName(file) == "" {
		return data
	}
	path := filepath.Join(filepath.Dir(h.function.Dump.Path), filepath.Base(file))
	if name, err := filepath.Rel(l.recording.Beside, path); err == nil && strings.HasPrefix(name, bundle.JITDir+"/") {
		path = name
	}
	data, _ = l.read(path)
	return data
}
