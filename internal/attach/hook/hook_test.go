package hook

import (
	"os"
	"testing"

	"github.com/perfspewd/perfspewd/internal/objfile"
	"github.com/perfspewd/perfspewd/internal/testenv"
)

func findIn(data []byte) []Hook {
	f, err := objfile.New(data)
	if err != nil {
		return nil
	}
	defer f.Close()
	return find(f, true)
}

func FuzzFind(f *testing.F) {
	f.Add([]byte("\x7fELF\x02\x01\x01"))
	if !testing.Short() {
		program, err := os.ReadFile(testenv.CompileC(f, "../testdata/tinyjit.c", "-rdynamic", "-s"))
		testenv.Check(f, err)
		if hooks := findIn(program); len(hooks) != 1 {
			f.Fatalf("the seed has %v", hooks)
		}
		f.Add(program)
	}
	f.Fuzz(func(t *testing.T, file []byte) {
		for _, h := range findIn(file) {
			if _, ok := h.Data[descriptor]; h.Kind == GDB && !ok {
				t.Fatalf("%+v has no descriptor", h)
			}
		}
	})
}
