package ehframe

import (
	"bytes"
	"debug/elf"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/perfspewd/perfspewd/internal/testenv"
)

func TestParseAgreesWithReadelf(t *testing.T) {
	if testing.Short() {
		t.Skip("needs a compiler")
	}
	source := filepath.Join(t.TempDir(), "a.cc")
	testenv.Check(t, os.WriteFile(source, []byte("int main(int n, char **) { try { if (n) throw 1; } catch (int) {} }"), 0o600))
	testenv.Run(t, "g++", source, "-o", source+".out")
	program, err := elf.Open(source + ".out")
	testenv.Check(t, err)
	defer program.Close()
	section := program.Section(".eh_frame")
	data, err := section.Data()
	testenv.Check(t, err)
	fdes, err := Parse(data, section.Addr)
	testenv.Check(t, err)

	want := testenv.Run(t, "readelf", "--debug-dump=frames", source+".out")
	for _, fde := range fdes {
		testenv.Contains(t, want, fmt.Sprintf("pc=%016x..%016x", fde.Start, fde.Start+fde.Size))
	}
	if len(fdes) != strings.Count(want, " FDE ") || !strings.Contains(want, `"zPLR"`) {
		t.Errorf("got %d FDEs from:\n%s", len(fdes), want)
	}
}

func FuzzParse(f *testing.F) {
	cie, _ := DefaultCIE(elf.EM_AARCH64)
	section, _ := Build([]FDE{{CIE: cie, Start: 64, Size: 8, Instructions: []byte{0x44, 0x0e, 16}}, {CIE: CIE{DataAlign: -300}, Start: 80}}, 0)
	f.Add(section)
	f.Fuzz(func(t *testing.T, section []byte) {
		fdes, _ := Parse(section, 0)
		built, _ := Build(fdes, 4096)
		again, err := Parse(built, 4096)
		if err != nil || len(again) != len(fdes) {
			t.Fatalf("%d of %d FDEs: %v", len(again), len(fdes), err)
		}
		for i, want := range fdes {
			if got := again[i]; uint32(got.Start) != uint32(want.Start) || got.CIE.DataAlign != want.CIE.DataAlign || !bytes.HasPrefix(got.Instructions, want.Instructions) {
				t.Fatalf("got %+v, want %+v", got, want)
			}
		}
	})
}
