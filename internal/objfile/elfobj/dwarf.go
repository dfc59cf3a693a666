package elfobj

import (
	"debug/dwarf"
	"encoding/binary"
	"slices"

	"github.com/perfspewd/perfspewd/debuginfo"
)

const (
	dwarfVersion = 4

	// languageC99 makes addr2line print our names for inlined calls. For a
	// language that mangles, it prints the enclosing symbol's instead.
	languageC99 = 0x0c

	formAddr, formData8, formString, formData1 = 0x01, 0x07, 0x08, 0x0b
	formUdata, formRef4, formSecOffset         = 0x0f, 0x13, 0x17
)

// The codes of the abbreviations. A function or a call with no calls within it
// has the next code.
const abbrevUnit, abbrevOrigin, abbrevFunction, abbrevCall = 1, 2, 3, 5

var (
	functionFields = []byte{byte(dwarf.AttrName), formString, byte(dwarf.AttrLowpc), formAddr, byte(dwarf.AttrHighpc), formData8, 0, 0}
	callFields     = []byte{
		byte(dwarf.AttrAbstractOrigin), formRef4, byte(dwarf.AttrRanges), formSecOffset,
		byte(dwarf.AttrCallFile), formUdata, byte(dwarf.AttrCallLine), formUdata, byte(dwarf.AttrCallColumn), formUdata, 0, 0,
	}
	abbreviations = slices.Concat(
		[]byte{abbrevUnit, byte(dwarf.TagCompileUnit), 1, byte(dwarf.AttrName), formString, byte(dwarf.AttrLanguage), formData1},
		[]byte{byte(dwarf.AttrLowpc), formAddr, byte(dwarf.AttrHighpc), formData8, byte(dwarf.AttrStmtList), formSecOffset, 0, 0},
		[]byte{abbrevOrigin, byte(dwarf.TagSubprogram), 0, byte(dwarf.AttrName), formString, byte(dwarf.AttrInline), formData1, 0, 0},
		[]byte{abbrevFunction, byte(dwarf.TagSubprogram), 1}, functionFields,
		[]byte{abbrevFunction + 1, byte(dwarf.TagSubprogram), 0}, functionFields,
		[]byte{abbrevCall, byte(dwarf.TagInlinedSubroutine), 1}, callFields,
		[]byte{abbrevCall + 1, byte(dwarf.TagInlinedSubroutine), 0}, callFields,
		[]byte{0},
	)
)

type debugSection struct {
	name string
	data []byte
}

// debugData gives each function a unit of its own, so that a reader parses
// only the tables that it is asked about.
type debugData struct{ info, line, ranges, aranges []byte }

func buildDWARF(functions []*Function) []debugSection {
	var d debugData
	for _, f := range functions {
		if len(f.Lines.Entries) > 0 {
			d.addUnit(f)
		}
	}
	if d.info == nil {
		return nil
	}
	return []debugSection{
		{".debug_abbrev", abbreviations}, {".debug_info", d.info}, {".debug_line", d.line},
		{".debug_ranges", d.ranges}, {".debug_aranges", d.aranges},
	}
}

func (d *debugData) addUnit(f *Function) {
	unit := len(d.info)
	set := len(d.aranges)
	d.aranges = le.AppendUint32(le.AppendUint16(le.AppendUint32(d.aranges, 0), 2), uint32(unit))
	d.aranges = appendPair(appendPair(append(d.aranges, 8, 0, 0, 0, 0, 0), f.Addr, f.Size), 0, 0)
	setLength(d.aranges, set)

	d.info = append(le.AppendUint32(le.AppendUint16(le.AppendUint32(d.info, 0), dwarfVersion), 0), 8)
	d.info = append(appendString(append(d.info, abbrevUnit), fileName(f.Lines.Files[0])), languageC99)
	d.info = le.AppendUint32(appendPair(d.info, f.Addr, f.Size), uint32(len(d.line)))
	d.line = appendLineProgram(d.line, f)

	calls := inlinedCalls(&f.Lines)
	origins := map[string]uint32{}
	for i, frame := range f.Lines.Frames {
		if _, known := origins[frame.Name]; !known && calls[i+1].ranges != nil {
			origins[frame.Name] = uint32(len(d.info) - unit)
			d.info = append(appendString(append(d.info, abbrevOrigin), frame.Name), 1)
		}
	}
	d.info = appendPair(appendString(append(d.info, calls[0].code(abbrevFunction)), f.Name), f.Addr, f.Size)

	var addChildren func(parent uint32)
	addChildren = func(parent uint32) {
		for _, n := range calls[parent].children {
			frame := f.Lines.Frames[n-1]
			d.info = le.AppendUint32(le.AppendUint32(append(d.info, calls[n].code(abbrevCall)), origins[frame.Name]), uint32(len(d.ranges)))
			for _, v := range []uint32{frame.File + 1, frame.Line, frame.Column} {
				d.info = binary.AppendUvarint(d.info, uint64(v))
			}
			for _, r := range calls[n].ranges {
				d.ranges = appendPair(d.ranges, uint64(r.start), uint64(r.end))
			}
			d.ranges = appendPair(d.ranges, 0, 0)
			addChildren(n)
		}
		if calls[parent].children != nil {
			d.info = append(d.info, 0)
		}
	}
	addChildren(0)
	d.info = append(d.info, 0)
	setLength(d.info, unit)
}

// A call is the code of an inlined frame, with that of the frames within it.
type call struct {
	ranges   []offsetRange
	children []uint32 // those that have code
}

func (c call) code(abbreviation byte) byte {
	if c.children == nil {
		return abbreviation + 1
	}
	return abbreviation
}

type offsetRange struct{ start, end uint32 }

// inlinedCalls returns a call for each frame number. The first is the function itself.
func inlinedCalls(t *debuginfo.Table) []call {
	calls := make([]call, len(t.Frames)+1)
	for i, e := range t.Entries[:len(t.Entries)-1] {
		end := t.Entries[i+1].Offset
		for n := e.Frame; n != 0; n = t.Frames[n-1].Parent {
			c := &calls[n]
			if c.ranges == nil {
				parent := &calls[t.Frames[n-1].Parent]
				parent.children = append(parent.children, n)
			} else if last := &c.ranges[len(c.ranges)-1]; last.end == e.Offset {
				last.end = end
				continue
			}
			c.ranges = append(c.ranges, offsetRange{e.Offset, end})
		}
	}
	return calls
}

func appendPair(dst []byte, a, b uint64) []byte { return le.AppendUint64(le.AppendUint64(dst, a), b) }

func appendString(dst []byte, s string) []byte { return append(append(dst, s...), 0) }

// setLength fills in the length field at offset, which covers the rest of data.
func setLength(data []byte, offset int) { le.PutUint32(data[offset:], uint32(len(data)-offset-4)) }
