package bundle

import (
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/perfspewd/perfspewd/internal/testenv"
)

func TestRedact(t *testing.T) {
	for line, want := range map[string]string{
		"/usr/bin/npm run bench":                          "npm run bench",
		"node --max-old-space-size=99 ./dist/app.js /x/y": "node --max-old-space-size=… ./dist/app.js /x/y",
		"env A=b C=d make":                                "env … make",
		"curl http://x/y me:pw@x hooks.example/secret":    "curl …",
		"mysql -psecret db":                               "mysql …",
		"tool --header name value":                        "tool …",
		"tool --password --secret=1":                      "tool …",
		"java -Dkey=value Main":                           "java …",
		"worker:https://x/secret":                         "…",
	} {
		got := Redact(strings.Fields(line))
		if strings.Join(got, " ") != want || !slices.Equal(Redact(got), got) {
			t.Errorf("%s became %q and then %q, want %s", line, got, Redact(got), want)
		}
	}
}

func TestOddManifestsAreRefusedUnread(t *testing.T) {
	dir := t.TempDir()
	manifest := filepath.Join(dir, ManifestFile)
	testenv.Check(t, os.WriteFile(manifest, nil, 0o644))
	testenv.Check(t, os.Truncate(manifest, 100<<30))
	if _, err := Open(dir); err == nil || !strings.Contains(err.Error(), "the limit is 32 MiB") {
		t.Errorf("a huge manifest: %v", err)
	}
	testenv.Check(t, os.Remove(manifest))
	testenv.Check(t, unix.Mkfifo(manifest, 0o644))
	if _, err := Open(dir); err == nil || !strings.Contains(err.Error(), "not a plain file") {
		t.Errorf("a FIFO: %v", err)
	}
}

// replace commits a bundle of the named files into dir, and returns all that dir then holds.
func replace(t *testing.T, dir string, names ...string) ([]string, error) {
	t.Helper()
	d, err := Begin(dir)
	testenv.Check(t, err)
	for _, name := range names {
		testenv.Check(t, d.Write(name, func(w io.Writer) error {
			_, err := io.WriteString(w, name)
			return err
		}))
	}
	_, err = d.Commit()
	d.Close()
	root, rootErr := os.OpenRoot(dir)
	testenv.Check(t, rootErr)
	defer root.Close()
	return filesIn(root, "."), err
}

// released returns a copy of a bundle that version 1's `record -- node hot.js --token=abc` wrote.
func released(t *testing.T) string {
	dir := t.TempDir()
	testenv.Check(t, os.CopyFS(dir, os.DirFS("testdata/version1")))
	return dir
}

func TestAVersion1BundleOpens(t *testing.T) {
	b, err := Open(released(t))
	testenv.Check(t, err)
	p, err := b.Profile()
	testenv.Check(t, err)
	source, err := b.Source("src/hot.js")
	testenv.Check(t, err)
	testenv.Contains(t, string(source), "function hot")
	if got := p.Sum().All.Count; got != b.Samples || got == 0 || b.Caption() != "node hot.js briefly --token=…" {
		t.Errorf("%q has %d samples of %d", b.Caption(), got, b.Samples)
	}
}

func TestReplacingAVersion1Bundle(t *testing.T) {
	for _, edited := range []bool{false, true} {
		dir := released(t)
		want := []string{"jit/notes.txt", ManifestFile, "src/main.c", SummaryFile}
		for _, name := range []string{"jit/notes.txt", "src/main.c"} {
			testenv.Check(t, os.WriteFile(filepath.Join(dir, name), nil, 0o644))
		}
		if edited {
			testenv.Check(t, os.Chtimes(filepath.Join(dir, "src/hot.js"), time.Time{}, time.Now().Add(time.Minute)))
			want = slices.Insert(want, 2, "src/hot.js")
		}
		if got, err := replace(t, dir, SummaryFile); err != nil || !slices.Equal(got, want) {
			t.Errorf("the folder holds %q, want %q; %v", got, want, err)
		}
	}
}

func TestAFailedSwapIsUndone(t *testing.T) {
	dir := t.TempDir()
	_, err := replace(t, dir, "jit/a/1", SummaryFile)
	testenv.Check(t, err)
	d, err := Begin(dir)
	testenv.Check(t, err)
	defer d.Close()
	for _, name := range []string{ManifestFile, SummaryFile} {
		testenv.Check(t, os.WriteFile(d.Path(name), []byte("new"), 0o644))
	}
	if d.swap([]string{"jit/a/1", SummaryFile}, []string{SummaryFile, "jit/vanished"}) == nil {
		t.Error("a missing file was moved")
	}
	if ours := d.replaceable(); len(ours) != 2 {
		t.Errorf("of the earlier bundle, %q is left", ours)
	}
}

func TestAManifestClaimsOnlyOurNames(t *testing.T) {
	dir := t.TempDir()
	testenv.Check(t, os.WriteFile(filepath.Join(dir, "mine"), nil, 0o644))
	manifest := `{"perfspewd_bundle": 2, "files": {"mine": "0-00000000", "src/../mine": "0-00000000"}}`
	testenv.Check(t, os.WriteFile(filepath.Join(dir, ManifestFile), []byte(manifest), 0o644))
	if got, err := replace(t, dir); err != nil || !slices.Contains(got, "mine") {
		t.Errorf("the folder holds %q; %v", got, err)
	}
}

func FuzzOpen(f *testing.F) {
	seed, err := fs.ReadFile(os.DirFS("testdata/version1"), ManifestFile)
	testenv.Check(f, err)
	f.Add(seed)
	dir := f.TempDir()
	f.Fuzz(func(t *testing.T, manifest []byte) {
		testenv.Check(t, os.WriteFile(filepath.Join(dir, ManifestFile), manifest, 0o644))
		if b, err := Open(dir); err == nil && b.Version == 1 && b.Title == "" && strings.Contains(b.Caption(), "://") {
			t.Errorf("the caption is %q", b.Caption())
		}
	})
}
