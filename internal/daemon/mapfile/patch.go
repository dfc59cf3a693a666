package mapfile

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/perfspewd/perfspewd/perfmap"
)

const (
	// patchFrom is the size from which a map is patched in place. A smaller one is quick to replace.
	patchFrom = 1 << 20
	blockSize = 16 << 10
)

// A layout says where our lines are, so that a few can be changed without reading the others.
type layout struct {
	blocks []block
	blank  int64 // bytes that patches have given up
}

// A block is a run of whole lines.
type block struct {
	offset, end int64
	starts      []uint64 // of its lines' ranges; sorted, except in the last block
}

// add notes lines that were written at an offset.
func (l *layout) add(lines []byte, offset int64) {
	for len(lines) > 0 {
		if n := len(l.blocks); n == 0 || offset-l.blocks[n-1].offset >= blockSize {
			l.sortLast()
			l.blocks = append(l.blocks, block{offset: offset, starts: make([]uint64, 0, l.lastCount())})
		}
		b, size := &l.blocks[len(l.blocks)-1], bytes.IndexByte(lines, '\n')+1
		if size > 1 {
			b.starts = append(b.starts, leadingHex(lines))
		}
		offset, lines = offset+int64(size), lines[size:]
		b.end = offset
	}
}

// whole reports whether the layout has followed the file from its start.
func (l *layout) whole() bool { return len(l.blocks) > 0 && l.blocks[0].offset == 0 }

func (l *layout) lastCount() int {
	if len(l.blocks) == 0 {
		return 0
	}
	return len(l.blocks[len(l.blocks)-1].starts)
}

func (l *layout) sortLast() {
	if n := len(l.blocks); n > 0 {
		slices.Sort(l.blocks[n-1].starts)
	}
}

// leadingHex reads the start of a line that we wrote.
func leadingHex(line []byte) (n uint64) {
	for _, digit := range line {
		if digit == ' ' {
			break
		}
		n = n<<4 | uint64(digit&15+digit>>6*9)
	}
	return n
}

// holdsAny reports whether a line of the block starts in one of the sorted ranges.
func (b *block) holdsAny(ranges []perfmap.Range[struct{}]) bool {
	for starts := b.starts; len(starts) > 0; {
		i, _ := slices.BinarySearchFunc(ranges, starts[0], func(r perfmap.Range[struct{}], addr uint64) int {
			return cmp.Compare(r.End-1, addr)
		})
		if ranges = ranges[i:]; len(ranges) == 0 {
			return false
		} else if ranges[0].Start <= starts[0] {
			return true
		}
		i, _ = slices.BinarySearch(starts, ranges[0].Start)
		starts = starts[i:]
	}
	return false
}

// Change notes that the lines for the addresses from start up to end are no longer right.
// No range may cross either bound.
func (m *File) Change(start, end uint64) {
	if m.behind {
		return
	}
	m.changed.Set(perfmap.Range[struct{}]{Start: start, End: end})
	if 2*m.changed.Len() > len(m.layout.blocks) { // a rewrite costs no more
		m.behind = true
	}
}

// patch makes the file exact by blanking the changed lines and appending their successors, if that pays.
func (m *File) patch(ranges Ranges) (done bool) {
	if m.behind || m.shared || m.size < patchFrom || !m.layout.whole() || m.layout.blank > m.size/2 {
		return false
	}
	changed := slices.Collect(m.changed.All())
	found := survey{present: map[uint64]bool{}}
	m.layout.sortLast()
	for i := range m.layout.blocks {
		if b := &m.layout.blocks[i]; b.holdsAny(changed) && m.survey(&found, ranges, b.offset, b.end) != nil {
			return false
		}
	}
	var missing []byte
	for _, r := range changed {
		for e := range ranges.Entries(r.Start, r.End) {
			if !found.present[e.Start] {
				found.present[e.Start], missing = true, e.Append(missing)
			}
		}
	}
	if found.foreign {
		return false
	}
	m.layout.blank += found.outdated
	_, err := m.fill(found.holes, nil)
	return err == nil && m.append(missing) == nil
}
