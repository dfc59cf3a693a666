package ehframe

import (
	"sort"

	"github.com/perfspewd/perfspewd/internal/cursor"
)

// An Index is an .eh_frame_hdr: a linker's sorted table of FDEs.
type Index struct {
	// Section is the address of the .eh_frame.
	Section uint64
	addr    uint64
	rows    []byte
}

// ParseIndex reads an .eh_frame_hdr that lies at addr. It reports false if that
// has no table in the form that linkers write.
func ParseIndex(header []byte, addr uint64) (Index, bool) {
	c := cursor.New(header)
	version, sectionEncoding, countEncoding, rowEncoding := c.U8(), c.U8(), c.U8(), c.U8()
	x := Index{Section: addr + 4 + readValue(&c, sectionEncoding), addr: addr}
	x.rows = c.Bytes(8 * readValue(&c, countEncoding))
	return x, c.Err() == nil && version == 1 && sectionEncoding&0xf0 == pcrel && rowEncoding == datarel|sdata4
}

// Find returns the FDE that covers pc, and decodes no other.
func (x *Index) Find(section []byte, pc uint64) (FDE, bool) {
	field := func(at int) uint64 { return x.addr + uint64(int32(le.Uint32(x.rows[at:]))) }
	next := sort.Search(len(x.rows)/8, func(i int) bool { return field(8*i) > pc })
	if next == 0 {
		return FDE{}, false
	}
	at := field(8*next-4) - x.Section
	c := entryAt(section, at)
	common := entryAt(section, at+4-uint64(c.U32()))
	if common.U32() != 0 {
		return FDE{}, false
	}
	fde := parseFDE(&c, parseCIE(&common), x.Section+at+8)
	return fde, c.Err() == nil && common.Err() == nil && pc-fde.Start < fde.Size
}

func entryAt(section []byte, offset uint64) cursor.Cursor {
	c := cursor.At(section, offset)
	return cursor.New(c.Bytes(uint64(c.U32())))
}
