package spewer

import (
	"cmp"
	"encoding/json"
	"fmt"
	"iter"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/perfspewd/perfspewd/debuginfo"
	"github.com/perfspewd/perfspewd/internal/dumpfile"
	"github.com/perfspewd/perfspewd/internal/wire"
	"github.com/perfspewd/perfspewd/irfile"
)

// maxIRFiles is how many extensions one process may use.
const maxIRFiles = 16

var reservedExtensions = []string{dumpfile.DumpExtension, dumpfile.SideExtension, "feedback", "new", dumpfile.GraphExtension[1:]}

var validExtension = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[\w-][\w.-]{0,31}$`) })

// An irFile holds the listings, or the graphs, of one process under one extension.
type irFile struct {
	file
	path           string
	lines, written irfile.Position // with and without the batch
	pending        []byte
}

// A graph is one line of a file of graphs. docs/files.md gives the format.
type graph struct {
	Version int         `json:"version"`
	Name    string      `json:"name"`
	Passes  []graphPass `json:"passes"`
}

type graphPass struct {
	Name  string          `json:"name"`
	Graph json.RawMessage `json:"graph"`
}

// prepareIR adds the function's listings and its graph to the batch, and points its entries there.
func (b *Batch) prepareIR(in *wire.Function) error {
	if len(in.MoreIR) >= wire.MaxIRs {
		return fmt.Errorf("it has %d IRs, over the limit of %d", 1+len(in.MoreIR), wire.MaxIRs)
	}
	t := &in.Lines
	first := uint32(len(t.Files))
	t.Files = append(t.Files, make([]string, 1+len(in.MoreIR))...)
	for e := range allEntries(t) {
		if n := wire.IRFile - e.File; n <= uint32(len(in.MoreIR)) {
			e.File = first + n
		}
	}
	err := closeLines(in)
	switch {
	case err != nil:
	case len(in.Passes) > 0:
		t.Files[first], err = b.addGraph(in.IRExtension, in.Passes)
		t.Others = append(t.Others, debuginfo.Entry{Offset: in.Size, File: first}) // It is found even with no node.
	case len(in.IR) > 0:
		err = b.addListing(wire.IR{Extension: in.IRExtension, Text: in.IR}, t, first)
	}
	for i := 0; i < len(in.MoreIR) && err == nil; i++ {
		err = b.addListing(in.MoreIR[i], t, first+1+uint32(i))
	}
	return err
}

func allEntries(t *debuginfo.Table) iter.Seq[*debuginfo.Entry] {
	return func(yield func(*debuginfo.Entry) bool) {
		for _, entries := range [][]debuginfo.Entry{t.Entries, t.Others} {
			for i := range entries {
				if !yield(&entries[i]) {
					return
				}
			}
		}
	}
}

func extensionOf(given string) string { return cmp.Or(strings.TrimPrefix(given, "."), "ir") }

// addListing makes the lines of the entries in a file count in the process's IR file.
func (b *Batch) addListing(listing wire.IR, t *debuginfo.Table, file uint32) error {
	ir, err := b.out.irFile(extensionOf(listing.Extension), "")
	if err != nil {
		return err
	}
	pending, first, err := ir.lines.Append(ir.pending, b.function.Name, listing.Text)
	if err != nil {
		return err
	}
	ir.pending, t.Files[file] = pending, ir.path
	b.extra += len(listing.Text) + 1
	for e := range allEntries(t) {
		if e.File == file && e.Line != 0 {
			if e.Line += first - 1; e.Line < first || e.Line > uint32(ir.lines) {
				return fmt.Errorf("an entry is at line %d of its IR, which has %d", e.Line-first+1, uint32(ir.lines)-first+1)
			}
		}
	}
	return nil
}

func checkExtension(extension string) error {
	last := extension[strings.LastIndexByte(extension, '.')+1:]
	if !validExtension().MatchString(extension) || slices.Contains(reservedExtensions, last) {
		return fmt.Errorf("%.40q cannot be an IR extension; use up to 32 letters and digits, such as \"ir\"", extension)
	}
	return nil
}

// addGraph adds a line to the process's file of graphs, and returns what a line table calls it.
func (b *Batch) addGraph(extension string, passes []wire.Pass) (string, error) {
	graphs, err := b.out.irFile(strings.TrimSuffix(extensionOf(extension), ".json"), dumpfile.GraphExtension)
	if err != nil {
		return "", err
	}
	g := graph{Version: 2, Name: b.function.Name}
	for _, p := range passes {
		if !json.Valid(p.Graph) {
			return "", fmt.Errorf("the graph of pass %.80q is not a JSON value", p.Name)
		}
		g.Passes = append(g.Passes, graphPass{p.Name, p.Graph})
	}
	content, err := json.Marshal(g)
	if err != nil {
		return "", err
	}
	path := dumpfile.GraphPath(graphs.path, graphs.size+int64(len(graphs.pending)))
	graphs.pending, b.extra = append(append(graphs.pending, content...), '\n'), b.extra+len(content)
	return path, nil
}

// irFile returns the file for an extension and a suffix of ours. It is made with its first batch.
func (o *Output) irFile(given, suffix string) (*irFile, error) {
	extension := given + suffix
	if ir := o.irFiles[extension]; ir != nil && !strings.HasSuffix(given, dumpfile.GraphExtension) {
		return ir, nil
	}
	if err := checkExtension(given); err != nil {
		return nil, err
	}
	if len(o.irFiles) == maxIRFiles {
		return nil, fmt.Errorf("a process may use up to %d IR extensions", maxIRFiles)
	}
	name := dumpfile.FileName(o.process.PID, extension)
	ir := &irFile{file: file{name: name}, path: o.dir.Path(name)}
	if slices.Contains(o.history.files, name) { // an earlier daemon began it
		if handle, err := o.dir.Open(name, os.O_RDWR); err == nil {
			ir.handle = handle
			if ir.written, ir.size, err = irfile.Scan(ir.content()); err == nil {
				err = ir.trim()
			}
			if err != nil {
				handle.Close()
				return nil, err
			}
			ir.lines = ir.written
		}
	}
	o.irFiles[extension] = ir
	return ir, nil
}
