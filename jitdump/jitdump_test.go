package jitdump_test

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"slices"
	"strconv"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/perfspewd/perfspewd/debuginfo"
	"github.com/perfspewd/perfspewd/internal/objfile/ehframe"
	"github.com/perfspewd/perfspewd/internal/testenv"
	"github.com/perfspewd/perfspewd/jitdump"
)

func Example() {
	var dump bytes.Buffer
	w, err := jitdump.NewWriter(&dump, jitdump.Header{Machine: elf.EM_X86_64, PID: 42})
	if err != nil {
		log.Fatal(err)
	}
	err = w.WriteFunction(&jitdump.Function{
		Load:  jitdump.Load{Timestamp: 1000, PID: 42, TID: 42, Addr: 0x1000, Name: "answer", Code: []byte{0xb0, 42, 0xc3}},
		Lines: debuginfo.Table{Files: []string{"/app/main.js"}, Entries: []debuginfo.Entry{{Offset: 0, Line: 7}}},
	})
	if err != nil {
		log.Fatal(err)
	}

	r, err := jitdump.NewReader(&dump)
	for err == nil {
		var record jitdump.Record
		switch record, err = r.Next(); record := record.(type) {
		case *jitdump.DebugInfo:
			fmt.Println("lines", record.Entries)
		case *jitdump.Load:
			fmt.Printf("%s at %#x\n", record.Name, record.Addr)
		}
	}
	fmt.Println(err)
	// Output:
	// lines [{4096 7 0 /app/main.js} {4099 7 0 /app/main.js}]
	// answer at 0x1000
	// EOF
}

var records = []jitdump.Record{
	&jitdump.DebugInfo{Timestamp: 1, Addr: 2, Entries: []jitdump.DebugEntry{{Addr: 3, Line: 4, Column: 5, File: "a"}, {Addr: 6, File: jitdump.SameFile}}},
	&jitdump.Unwind{Timestamp: 7, HeaderSize: 1, MappedSize: 8, Data: []byte{9, 10}},
	&jitdump.Load{Timestamp: 11, PID: 12, TID: 13, VMA: 14, Addr: 15, Index: 16, Name: "f", Code: []byte{17}},
	&jitdump.Move{Timestamp: 18, PID: 19, TID: 20, VMA: 21, OldAddr: 22, NewAddr: 23, Size: 24, Index: 25},
	&jitdump.Close{Timestamp: 26},
	&jitdump.Unknown{ID: 77, Timestamp: 27, Body: []byte{28}},
}

func dumpOf(t testing.TB, records ...jitdump.Record) []byte {
	var dump bytes.Buffer
	w, err := jitdump.NewWriter(&dump, jitdump.Header{Machine: elf.EM_RISCV, PID: 9, Timestamp: 8})
	testenv.Check(t, err)
	for _, r := range records {
		testenv.Check(t, w.Write(r))
	}
	return dump.Bytes()
}

func reader(t *testing.T, dump []byte) *jitdump.Reader {
	r, err := jitdump.NewReader(bytes.NewReader(dump))
	testenv.Check(t, err)
	return r
}

func TestEveryRecordReadsBack(t *testing.T) {
	all := append(slices.Clone(records), &jitdump.Load{Name: "larger than the buffer", Code: bytes.Repeat([]byte{1}, 1<<20)})
	r := reader(t, dumpOf(t, all...))
	if want := (jitdump.Header{Version: 1, Size: 40, Machine: elf.EM_RISCV, PID: 9, Timestamp: 8}); r.Header != want {
		t.Errorf("header %+v", r.Header)
	}
	for _, want := range all {
		got, err := r.Next()
		testenv.Check(t, err)
		if !bytes.Equal(got.Append(nil), want.Append(nil)) || (want != all[len(all)-1] && !cmp.Equal(got, want)) {
			t.Errorf("got %+v, want %+v", got, want)
		}
	}
	if _, err := r.Next(); !errors.Is(err, io.EOF) {
		t.Errorf("at the end: %v", err)
	}
}

func TestATornDumpKeepsItsWholeRecords(t *testing.T) {
	dump := dumpOf(t, records...)
	ends := []int{jitdump.HeaderSize}
	for _, r := range records {
		ends = append(ends, ends[len(ends)-1]+len(r.Append(nil)))
	}
	for size := range dump {
		r, err := jitdump.NewReader(bytes.NewReader(dump[:size]))
		for err == nil {
			_, err = r.Next()
		}
		i, whole := slices.BinarySearch(ends, size)
		if whole != errors.Is(err, io.EOF) || whole == errors.Is(err, jitdump.ErrTorn) || (!whole && i > 0 && r.End() != int64(ends[i-1])) {
			t.Fatalf("cut at %d: %v", size, err)
		}
	}
}

func TestAMalformedRecordCostsOnlyItself(t *testing.T) {
	dump := dumpOf(t, records[2], records[3])
	binary.LittleEndian.PutUint64(dump[jitdump.HeaderSize+40:], 1<<40) // the code's size
	r := reader(t, dump)
	if _, err := r.Next(); !errors.Is(err, jitdump.ErrMalformed) {
		t.Fatal(err)
	}
	if got, err := r.Next(); err != nil || got.Type() != jitdump.TypeMove {
		t.Fatal(got, err)
	}
}

func TestUnwindDataIsLaidOutAfterTheCode(t *testing.T) {
	cie, _ := ehframe.DefaultCIE(elf.EM_X86_64)
	section, _ := ehframe.Build([]ehframe.FDE{{CIE: cie, Start: 0x5000, Size: 1, Instructions: []byte{0x41, 0x0e, 16}}}, 0x9000)
	f := jitdump.Function{Load: jitdump.Load{Code: make([]byte, 13)}}
	testenv.Check(t, f.SetEHFrame(section))

	frame := f.Unwind.Data[:len(f.Unwind.Data)-20]
	fdes, err := ehframe.Parse(frame, 16)
	testenv.Check(t, err)
	if len(fdes) != 1 || fdes[0].Start != 0 || fdes[0].Size != 13 || !bytes.HasPrefix(fdes[0].Instructions, []byte{0x41, 0x0e, 16}) {
		t.Errorf("got %+v", fdes)
	}
	if f.Unwind.HeaderSize != 20 || f.Claim() != 16+uint64(len(f.Unwind.Data)) {
		t.Errorf("header of %d bytes, claim of %d", f.Unwind.HeaderSize, f.Claim())
	}
}

func TestWriteFunctionRefusesWhatBreaksPerf(t *testing.T) {
	w, err := jitdump.NewWriter(io.Discard, jitdump.Header{})
	testenv.Check(t, err)
	for _, load := range []jitdump.Load{{Name: "empty"}, {Name: "a\x00b", Code: []byte{1}}} {
		if w.WriteFunction(&jitdump.Function{Load: load}) == nil {
			t.Errorf("wrote %q", load.Name)
		}
	}
}

func TestCorpus(t *testing.T) {
	for name, want := range map[string][3]int{
		"dotnet": {1106, 0, 0}, "dotnet-torn": {8424, 0, 0}, "jitlink": {3, 3, 1}, "julia": {21, 13, 0},
		"nodejs": {1740, 16, 1740}, "php": {39, 0, 0}, "wasmtime": {246, 0, 0},
	} {
		dump, err := os.ReadFile(testenv.Corpus(t, name+".dump"))
		testenv.Check(t, err)
		r, counts := reader(t, dump), map[jitdump.Type]int{}
		var record jitdump.Record
		for record, err = r.Next(); err == nil; record, err = r.Next() {
			counts[record.Type()]++
		}
		if got := [3]int{counts[jitdump.TypeLoad], counts[jitdump.TypeDebugInfo], counts[jitdump.TypeUnwind]}; got != want {
			t.Errorf("%s: got %v, want %v", name, got, want)
		}
		if name == "dotnet-torn" {
			testenv.Contains(t, err.Error(), "ends 352 bytes into a record at offset "+strconv.Itoa(len(dump)-352))
		} else if !errors.Is(err, io.EOF) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func FuzzReader(f *testing.F) {
	f.Add(dumpOf(f, records...))
	f.Fuzz(func(t *testing.T, dump []byte) {
		r, err := jitdump.NewReader(bytes.NewReader(dump))
		var function jitdump.Function
		for err == nil || errors.Is(err, jitdump.ErrMalformed) {
			if err = r.ReadFunction(&function); err == nil {
				testenv.Check(t, function.Lines.Validate())
			}
			if r.End() > int64(len(dump)) {
				t.Fatalf("read to %d of %d", r.End(), len(dump))
			}
		}
	})
}
