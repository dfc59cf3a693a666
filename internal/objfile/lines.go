package objfile

import (
	"cmp"
	"debug/dwarf"
	"fmt"
	"slices"
	"sort"
	"sync"

	"github.com/perfspewd/perfspewd/debuginfo"
	"github.com/perfspewd/perfspewd/internal/cursor"
	"github.com/perfspewd/perfspewd/perfmap"
)

// A sourceMap says where the code of one unit came from.
type sourceMap struct {
	rows  []perfmap.Range[position]    // by address
	calls perfmap.Ranges[*inlinedCall] // the innermost
	err   error                        // why they are not complete
}

// An inlinedCall is a DW_TAG_inlined_subroutine.
type inlinedCall struct {
	entry  uint64 // its offset in .debug_info
	name   string // empty until it is asked for
	site   position
	parent *inlinedCall
}

// Lines returns the source position of an address and of the inlined calls that
// lead to it, innermost first, or nil. The last has no Function: that is the
// address's Symbol. The other names are as the linker would have them.
func (f *File) Lines(addr uint64) []debuginfo.Location {
	const maxDepth = 1024
	defer f.leave(f.enter())
	f.dwarf.Lock()
	defer f.dwarf.Unlock()
	hit, ok := f.debugInfo().byAddress.Find(addr)
	if !ok {
		return nil
	}
	u := hit.Value
	rows := u.sourceMap().rowsFrom(addr)
	if len(rows) == 0 || rows[0].Start > addr {
		return nil
	}
	stack := []debuginfo.Location{u.location(rows[0].Value)}
	innermost, _ := u.source.calls.Find(addr)
	for call := innermost.Value; call != nil && len(stack) < maxDepth; call = call.parent {
		stack[len(stack)-1].Function = u.nameOf(call)
		stack = append(stack, u.location(call.site))
	}
	return stack
}

func (u *unit) location(p position) debuginfo.Location {
	return debuginfo.Location{File: u.file(p), Line: p.line, Column: p.column}
}

func (u *unit) nameOf(call *inlinedCall) string {
	if call.name == "" {
		call.name = u.functionName(call.entry)
	}
	return call.name
}

// rowsFrom returns the rows that end after addr.
func (m *sourceMap) rowsFrom(addr uint64) []perfmap.Range[position] {
	i := sort.Search(len(m.rows), func(i int) bool { return m.rows[i].Start > addr })
	if i > 0 && m.rows[i-1].End > addr {
		i--
	}
	return m.rows[i:]
}

// debugInfo needs the lock f.dwarf.
func (f *File) debugInfo() *debugInfo {
	if f.dwarf.debugInfo == nil {
		f.dwarf.debugInfo = &debugInfo{} // It stays so if the file is truncated.
		holder := f.holderOf(".debug_info")
		d := holder.readDebugInfo()
		d.shared = sync.OnceValue(func() *debugInfo {
			if shared := f.findSharedFile(holder); shared != nil {
				return shared.readDebugInfo()
			}
			return nil
		})
		d.indexUnits()
		f.dwarf.debugInfo = d
	}
	return f.dwarf.debugInfo
}

func (f *File) readDebugInfo() *debugInfo {
	d, size := &debugInfo{shared: func() *debugInfo { return nil }}, 0
	for name, data := range map[string]*[]byte{
		"info": &d.info, "abbrev": &d.abbreviations, "line": &d.lines, "addr": &d.addresses,
		"ranges": &d.ranges, "rnglists": &d.rangeLists,
		"str": &d.strings, "line_str": &d.lineStrings, "str_offsets": &d.stringOffsets,
	} {
		*data = f.contents(".debug_" + name)
		size += len(*data)
	}
	d.budget = newBudget(size)
	d.err = d.readUnits()
	return d
}

// indexUnits goes backward, as a linker keeps the first copy of a function that many units have.
func (d *debugInfo) indexUnits() {
	for _, u := range slices.Backward(d.units) {
		add := func(start, end uint64) {
			if start < end && !isDiscarded(start) {
				d.byAddress.Set(perfmap.Range[*unit]{Start: start, End: end, Value: u})
			}
		}
		switch {
		case u.root.lines.form == 0 || u.root.tag == dwarf.TagPartialUnit:
		case u.root.ranges.form != 0 || u.root.high.form != 0:
			for start, end := range u.addressRanges(&u.root) {
				add(start, end)
			}
		default:
			u.findCode(add)
		}
	}
}

// findCode finds the code of a unit that states no addresses. Most such units have none.
func (u *unit) findCode(add func(start, end uint64)) {
	u.err = cmp.Or(u.err, u.readLines(func(start, end uint64, _ position) { add(start, end) }))
	u.files = nil
}

func (u *unit) sourceMap() *sourceMap {
	if u.source != nil {
		return u.source
	}
	m := &sourceMap{}
	u.source = m
	err := u.readLines(func(start, end uint64, p position) {
		m.rows = append(m.rows, perfmap.Range[position]{Start: start, End: end, Value: p})
	})
	slices.SortFunc(m.rows, func(a, b perfmap.Range[position]) int { return cmp.Compare(a.Start, b.Start) })
	if err != nil {
		m.err = fmt.Errorf(".debug_line: %w", err)
	} else if err = u.readCalls(&m.calls); err != nil {
		m.err = fmt.Errorf(".debug_info: %w", err)
	}
	return m
}

func (u *unit) readCalls(calls *perfmap.Ranges[*inlinedCall]) error {
	type scope struct {
		call      *inlinedCall
		discarded bool
	}
	var e entry
	enclosing := []scope{{}} // for each open list of children
	c := cursor.At(u.info[:u.end], u.firstEntry)
	for c.Len() > 0 && len(enclosing) > 0 {
		offset, s := uint64(c.Offset()), enclosing[len(enclosing)-1]
		switch u.readEntry(&c, &e); e.tag {
		case 0:
			enclosing = enclosing[:len(enclosing)-1]
		case dwarf.TagSubprogram:
			s = scope{discarded: e.low.form != 0 && isDiscarded(u.address(e.low))}
		case dwarf.TagInlinedSubroutine:
			if s.discarded || !u.charge(&c, 64) {
				break
			}
			site := position{uint32(e.callFile.number), uint32(e.callLine.number), uint32(e.callColumn.number)}
			s.call = &inlinedCall{entry: offset, site: site, parent: s.call}
			for start, end := range u.addressRanges(&e) { // children come later, and so win
				calls.Set(perfmap.Range[*inlinedCall]{Start: start, End: end, Value: s.call})
			}
		}
		if e.children && u.charge(&c, 16) {
			enclosing = append(enclosing, s)
		}
	}
	return c.Err()
}
