package objfile

import (
	"bytes"
	"errors"
)

// A budget bounds the work spent on a file, whose parts can refer to the same
// bytes over and over. Its unit is about a byte.
type budget int

var errBudget = errors.New("its parts refer to each other far more often than a compiler's would")

func newBudget(size int) budget { return budget(min(64*size+1<<20, 4<<30)) }

func (b *budget) spend(n int) bool {
	*b -= budget(n)
	return *b >= 0
}

// stringAt returns the string at an offset in a table, or "" if there is none.
func (b *budget) stringAt(table []byte, offset uint64) string {
	if *b < 0 {
		return ""
	}
	s := bytesAt(table, offset)
	b.spend(len(s))
	return string(s)
}

// maxString cuts a name or a path. Templates make names of some kilobytes.
const maxString = 64 << 10

func bytesAt(table []byte, offset uint64) []byte {
	s, _, _ := bytes.Cut(slice(table, offset, maxString), []byte{0})
	return s
}

// slice returns as much of a range as data has.
func slice(data []byte, offset, size uint64) []byte {
	data = data[min(offset, uint64(len(data))):]
	return data[:min(size, uint64(len(data)))]
}
