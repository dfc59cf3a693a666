package sidefile

import (
	"bytes"
	"encoding/hex"
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/perfspewd/perfspewd/debuginfo"
	"github.com/perfspewd/perfspewd/internal/testenv"
)

// version1 is a stored file. Every later release must read it.
var version1, _ = hex.DecodeString(strings.Join(strings.Fields(`
	5053505753494445
	32000000 01000000 01000000 07000000 0100000000000000 0200000000000000 0300000000000000 0400000000000000 6200
	4e000000 02000000 0500000000000000 09000000 03000000 61
	         19000000 06000000 00000000 00000000 02000000 03000000 67
	         1c000000 05000000 00000000 09000000 00000000 00000000 01000000
	18000000 03000000 0500000000000000 0600000000000000
	10000000 04000000 0800000000000000
	0c000000 05000000 01000000
	0a000000 06000000 6972`), ""))

var (
	header  = Header{PID: 7, Token: 1, Created: 2, StartTicks: 3, Inode: 4, BootID: "b"}
	records = []Record{
		Inline{5, debuginfo.Table{Files: []string{"a"}, Frames: []debuginfo.Frame{{Name: "g", Line: 2, Column: 3}}, Entries: []debuginfo.Entry{{Line: 9, Frame: 1}}}},
		Unload{5, 6}, Lost{8}, Stream{1}, File{"ir"},
	}
)

func read(data []byte) (h Header, all []Record, err error) {
	r, err := NewReader(bytes.NewReader(data))
	if err != nil {
		return h, nil, err
	}
	for {
		record, err := r.Next()
		if errors.Is(err, io.EOF) {
			return r.Header, all, nil
		} else if err != nil {
			return h, all, err
		}
		all = append(all, record)
	}
}

func TestVersion1(t *testing.T) {
	written := header.Append(nil)
	for _, r := range records {
		written = r.Append(written)
	}
	if written[16] = 1; !bytes.Equal(written, version1) { // version 2 only adds records
		t.Errorf("wrote %x", written)
	}
	unknownThenTorn := "\x09\x00\x00\x00\x63\x00\x00\x00x\x10\x00\x00\x00\x04"
	h, got, err := read(append(bytes.Clone(version1), unknownThenTorn...))
	testenv.Check(t, err)
	if diff := cmp.Diff(records, got); h != header || diff != "" {
		t.Error(h, diff)
	}
}

var lists = []Record{
	Latest{77, 78, 79},
	Checkpoint{1, 2, 300, 4, 5, 6, []string{"ir"}, []uint64{1 << 40}, []Live{{40, 0}, {200, 90}}},
	Omitted{0x40, []Summary{{"f", 9, 1<<64 - 1, 1 << 47, 8, 7, false}, {"g", 3, 12, 16, 1<<32 - 1, 6, true}}},
}

func withLists() []byte {
	data := header.Append(nil)
	for _, r := range lists {
		data = r.Append(data)
	}
	return data
}

func TestVersion2(t *testing.T) {
	_, got, err := read(withLists())
	testenv.Check(t, err)
	if diff := cmp.Diff(lists, got); diff != "" {
		t.Error(diff)
	}
}

func TestALaterVersionIsRefusedByName(t *testing.T) {
	later := bytes.Clone(version1)
	later[16] = 3
	if _, _, err := read(later); err == nil || !strings.Contains(err.Error(), "version 3") {
		t.Error(err)
	}
}

func FuzzReader(f *testing.F) {
	f.Add(version1)
	f.Add(withLists())
	f.Fuzz(func(t *testing.T, data []byte) {
		_, all, _ := read(data)
		for _, record := range all {
			if inline, ok := record.(Inline); ok && len(inline.Lines.Lookup(0)) > len(inline.Lines.Frames)+1 {
				t.Fatalf("a stack deeper than the frames in %+v", inline)
			}
		}
	})
}
