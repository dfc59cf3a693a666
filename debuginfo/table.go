// Package debuginfo models where a function's machine code came from: a line
// table that may span several files, and the inlined calls within it.
package debuginfo

import (
	"cmp"
	"fmt"
	"slices"
	"sort"
)

// A Table maps the code offsets of one function to source positions.
// The zero Table is empty and valid.
type Table struct {
	Files   []string
	Entries []Entry
	Frames  []Frame
	// Others describe the same code in other ways, such as its source where Entries
	// give its IR. They are in no order, and only Validate and Reset look at them.
	Others []Entry
}

// An Entry gives the position of the code from Offset to the next entry.
type Entry struct {
	Offset, Line, Column uint32
	// File is an index into Table.Files.
	File uint32
	// Frame is the inlined call that the position is in: 1 for Frames[0], and
	// so on. Zero means the function itself.
	Frame uint32
}

// A Frame is one inlined call.
type Frame struct {
	// Name is the function that was inlined.
	Name string
	// Parent is the frame that made the call, counted as in Entry.Frame.
	// A parent comes before its children.
	Parent uint32
	// File, Line and Column are the position of the call in the parent.
	File, Line, Column uint32
}

// A Location is one level of the call stack at a code offset.
type Location struct {
	// Function is empty for the function that the table belongs to.
	Function     string
	File         string
	Line, Column uint32
}

// Reset empties the table and keeps its memory.
func (t *Table) Reset() {
	t.Files, t.Entries, t.Frames, t.Others = t.Files[:0], t.Entries[:0], t.Frames[:0], t.Others[:0]
}

// Validate reports the first reference to a file or frame that does not exist.
// The other methods need a valid table.
func (t *Table) Validate() error {
	files, frames := uint32(len(t.Files)), uint32(len(t.Frames))
	for _, entries := range [][]Entry{t.Entries, t.Others} {
		for i := range entries {
			switch e := &entries[i]; {
			case e.File >= files:
				return fmt.Errorf("entry %d is in file %d, but there are %d files, counted from 0", i, e.File, files)
			case e.Frame > frames:
				return fmt.Errorf("entry %d is in inline frame %d, but there are %d frames, counted from 1", i, e.Frame, frames)
			}
		}
	}
	for i, f := range t.Frames {
		switch {
		case f.File >= files:
			return fmt.Errorf("inline frame %d is called from file %d, but there are %d files, counted from 0", i+1, f.File, files)
		case f.Parent > uint32(i):
			return fmt.Errorf("inline frame %d has parent %d, but a parent must come before its children", i+1, f.Parent)
		}
	}
	return nil
}

// Close readies the table for a function of the given size. It sorts the
// entries, keeps the last one given for each offset, drops those outside the
// code, and adds an end entry at size: perf gives the last entry no bytes.
// Closing a table again changes nothing.
func (t *Table) Close(size uint32) {
	if !t.ascends(size) {
		slices.SortStableFunc(t.Entries, func(a, b Entry) int { return cmp.Compare(a.Offset, b.Offset) })
		kept := t.Entries[:0]
		for i, e := range t.Entries {
			if e.Offset < size && (i+1 == len(t.Entries) || t.Entries[i+1].Offset != e.Offset) {
				kept = append(kept, e)
			}
		}
		t.Entries = kept
	}
	if n := len(t.Entries); n > 0 {
		t.Entries = append(t.Entries, t.Entries[n-1])
		t.Entries[n].Offset = size
	}
}

// ascends reports whether the offsets rise strictly and stay below limit.
func (t *Table) ascends(limit uint32) bool {
	for i := len(t.Entries) - 1; i >= 0; i-- {
		if t.Entries[i].Offset >= limit {
			return false
		}
		limit = t.Entries[i].Offset
	}
	return true
}

// Lookup returns the call stack at an offset of a closed table, innermost
// first, or nil if no entry covers the offset.
func (t *Table) Lookup(offset uint32) []Location {
	next := sort.Search(len(t.Entries), func(i int) bool { return t.Entries[i].Offset > offset })
	if next == 0 || next == len(t.Entries) {
		return nil
	}
	e := t.Entries[next-1]
	stack := []Location{{File: t.Files[e.File], Line: e.Line, Column: e.Column}}
	for n := e.Frame; n != 0; n = t.Frames[n-1].Parent {
		f := t.Frames[n-1]
		stack[len(stack)-1].Function = f.Name
		stack = append(stack, Location{File: t.Files[f.File], Line: f.Line, Column: f.Column})
	}
	return stack
}
