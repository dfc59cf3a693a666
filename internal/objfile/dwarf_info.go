package objfile

import (
	"debug/dwarf"
	"fmt"
	"iter"
	"sort"
	"strings"

	"github.com/perfspewd/perfspewd/internal/cursor"
	"github.com/perfspewd/perfspewd/perfmap"
)

// debugInfo holds an object's relocated DWARF sections, of versions 2 to 5.
type debugInfo struct {
	budget
	info, abbreviations, lines, addresses []byte
	strings, lineStrings, stringOffsets   []byte
	ranges, rangeLists                    []byte
	units                                 []*unit
	byAddress                             perfmap.Ranges[*unit]
	// shared returns the file that .gnu_debugaltlink names, or nil.
	shared func() *debugInfo
	err    error // why units is not complete
}

// A unit is a compilation unit. Its offsets count from the start of .debug_info.
type unit struct {
	*debugInfo
	start, firstEntry, end uint64
	version                uint16
	layouts                map[uint64]layout // nil until the unit is hit
	layoutsOffset          uint32
	source                 *sourceMap // likewise
	root                   entry
	files                  []string
}

// A layout is what DWARF calls an abbreviation.
type layout struct {
	tag      dwarf.Tag
	children bool
	fields   []field
}

// An entry has the attributes that lines and inline frames need. Its tag is 0
// at the end of a list of children.
type entry struct {
	layout
	name, linkageName, origin                  value
	low, high, ranges                          value
	callFile, callLine, callColumn             value
	lines, directory                           value
	strOffsetsBase, addrBase, rangeListsOffset value
}

// readUnits reads each unit's header and first entry, up to the first damaged unit.
func (d *debugInfo) readUnits() error {
	const compileUnit, partialUnit, skeletonUnit = 1, 3, 4 // DW_UT_*
	for all := cursor.New(d.info); all.Len() > 0; {
		u := &unit{debugInfo: d, start: uint64(all.Offset())}
		if all.Bytes(uint64(all.U32())); all.Err() != nil {
			return fmt.Errorf(".debug_info: %w", all.Err())
		}
		u.end = uint64(all.Offset())
		c, kind := cursor.At(d.info[:u.end], u.start+4), uint8(compileUnit)
		if u.version = c.U16(); u.version >= 5 {
			kind = uint8(c.U16())
		}
		u.layoutsOffset = c.U32()
		switch {
		case u.version < 5:
			c.U8() // the size of an address
		case kind == skeletonUnit:
			c.U64() // the id of its split part
		case kind != compileUnit && kind != partialUnit:
			continue
		}
		u.firstEntry = uint64(c.Offset())
		first := c
		layouts, err := u.readLayouts(first.ULEB())
		if err != nil {
			return err
		}
		if u.decodeEntry(&c, layouts, &u.root); !u.charge(&c, 512) {
			return fmt.Errorf(".debug_info: %w", c.Err())
		}
		d.units = append(d.units, u)
	}
	return nil
}

// charge pays for work, and stops a decoder that has run out of budget.
func (b *budget) charge(c *cursor.Cursor, n int) bool {
	if !b.spend(n) {
		c.Fail("%w", errBudget)
	}
	return c.Err() == nil
}

// readLayouts returns the layout of one code, or with 0 all of them. Most units
// are never hit, and need only that of their first entry.
func (u *unit) readLayouts(only uint64) (map[uint64]layout, error) {
	layouts := map[uint64]layout{}
	c := cursor.At(u.abbreviations, uint64(u.layoutsOffset))
	for code := c.ULEB(); code != 0; code = c.ULEB() {
		l, wanted := layout{tag: dwarf.Tag(c.ULEB()), children: c.U8() != 0}, only == 0 || code == only
		for u.charge(&c, 2) {
			f := field{attribute: dwarf.Attr(c.ULEB()), form: form(c.ULEB())}
			if f.form == 0 {
				break
			}
			if f.form == formImplicitConst {
				f.constant = c.SLEB()
			}
			if wanted && u.charge(&c, 24) {
				l.fields = append(l.fields, f)
			}
		}
		if wanted && u.charge(&c, 64) {
			layouts[code] = l
		}
		if code == only || c.Len() == 0 { // PHP leaves out the closing zero
			break
		}
	}
	if c.Err() != nil {
		return layouts, fmt.Errorf(".debug_abbrev: %w", c.Err())
	}
	return layouts, nil
}

func (u *unit) readEntry(c *cursor.Cursor, e *entry) {
	if u.layouts == nil {
		var err error
		if u.layouts, err = u.readLayouts(0); err != nil {
			c.Fail("%w", err)
		}
	}
	u.decodeEntry(c, u.layouts, e)
}

func (u *unit) decodeEntry(c *cursor.Cursor, layouts map[uint64]layout, e *entry) {
	const mipsLinkageName = 0x2007
	start, code := c.Offset(), c.ULEB()
	if *e = (entry{layout: layouts[code]}); code != 0 && e.tag == 0 {
		c.Fail("the entry at byte %d has the unknown abbreviation %d", start, code)
	}
	for _, f := range e.fields {
		switch v := f.read(c); f.attribute {
		case dwarf.AttrName:
			e.name = v
		case dwarf.AttrLinkageName, mipsLinkageName:
			e.linkageName = v
		case dwarf.AttrAbstractOrigin, dwarf.AttrSpecification:
			e.origin = v
		case dwarf.AttrLowpc:
			e.low = v
		case dwarf.AttrHighpc:
			e.high = v
		case dwarf.AttrRanges:
			e.ranges = v
		case dwarf.AttrCallFile:
			e.callFile = v
		case dwarf.AttrCallLine:
			e.callLine = v
		case dwarf.AttrCallColumn:
			e.callColumn = v
		case dwarf.AttrStmtList:
			e.lines = v
		case dwarf.AttrCompDir:
			e.directory = v
		case dwarf.AttrStrOffsetsBase:
			e.strOffsetsBase = v
		case dwarf.AttrAddrBase:
			e.addrBase = v
		case dwarf.AttrRnglistsBase:
			e.rangeListsOffset = v
		}
	}
	u.charge(c, len(e.fields)+c.Offset()-start)
}

// functionName follows an inlined call to its declaration. A mangled name is
// preferred, as it has the scopes that the function's own symbol would have.
func (u *unit) functionName(offset uint64) (name string) {
	const maxHops = 6
	var e entry
	for range maxHops {
		c := cursor.At(u.info[:u.end], offset)
		u.readEntry(&c, &e)
		if linkage := u.text(e.linkageName); isMangled(linkage) {
			return linkage
		}
		if name == "" {
			name = strings.TrimSuffix(u.text(e.name), ";") // Julia marks inlined functions so
		}
		d := u.debugInfo
		switch offset = e.origin.number; e.origin.form {
		case 0:
			return name
		case formRefAddr:
		case formRefShared:
			if d = u.shared(); d == nil {
				return name
			}
		default:
			offset += u.start
		}
		i := sort.Search(len(d.units), func(i int) bool { return d.units[i].end > offset })
		if i == len(d.units) {
			break
		}
		u = d.units[i]
	}
	return name
}

// addressRanges yields the start and end of each piece of an entry's code.
func (u *unit) addressRanges(e *entry) iter.Seq2[uint64, uint64] {
	return func(yield func(start, end uint64) bool) {
		if e.ranges.form == 0 {
			low, high := u.address(e.low), u.address(e.high)
			if !e.high.isAddress() {
				high += low
			}
			yield(low, high)
			return
		}
		list, offset, next := u.ranges, e.ranges.number, u.nextOldRange
		if u.version >= 5 {
			list, next = u.rangeLists, u.nextRange
		}
		if e.ranges.form == formRnglistx {
			c := cursor.At(list, u.root.rangeListsOffset.number+4*offset)
			offset = u.root.rangeListsOffset.number + uint64(c.U32())
		}
		base := u.address(u.root.low)
		for c := cursor.At(list, offset); u.charge(&c, 64); {
			if start, end, more := next(&c, &base); !more || !yield(start, end) {
				return
			}
		}
	}
}

func (u *unit) nextOldRange(c *cursor.Cursor, base *uint64) (start, end uint64, more bool) {
	if start, end = c.U64(), c.U64(); start == ^uint64(0) {
		*base = end
		return 0, 0, true
	}
	return *base + start, *base + end, start|end != 0
}

func (u *unit) nextRange(c *cursor.Cursor, base *uint64) (start, end uint64, more bool) {
	indexed := func() uint64 { return u.address(value{form: formAddrx, number: c.ULEB()}) }
	switch c.U8() { // DW_RLE_*
	case 1: // base_addressx
		*base = indexed()
	case 2: // startx_endx
		start, end = indexed(), indexed()
	case 3: // startx_length
		start = indexed()
		end = start + c.ULEB()
	case 4: // offset_pair
		start, end = *base+c.ULEB(), *base+c.ULEB()
	case 5: // base_address
		*base = c.U64()
	case 6: // start_end
		start, end = c.U64(), c.U64()
	case 7: // start_length
		start = c.U64()
		end = start + c.ULEB()
	default:
		return 0, 0, false
	}
	return start, end, true
}
