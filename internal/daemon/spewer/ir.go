package spewer

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/perfspewd/perfspewd/internal/dumpfile"
	"github.com/perfspewd/perfspewd/internal/wire"
	"github.com/perfspewd/perfspewd/irfile"
)

// maxIRFiles is how many extensions one process may use.
const maxIRFiles = 16

var reservedExtensions = []string{dumpfile.DumpExtension, dumpfile.SideExtension, "feedback", "new"}

var validExtension = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[\w-][\w.-]{0,31}$`) })

// An irFile holds the line-oriented IR of one process under one extension.
type irFile struct {
	file
	path           string
	lines, written irfile.Position // with and without the batch
	pending        []byte
}

// A graph is the content of a function's own IR file. docs/files.md gives the format.
type graph struct {
	Version int         `json:"version"`
	Name    string      `json:"name"`
	Passes  []graphPass `json:"passes"`
}

type graphPass struct {
	Name  string          `json:"name"`
	Graph json.RawMessage `json:"graph"`
}

// prepareIR adds the function's IR to the batch, and points its entries there.
func (b *Batch) prepareIR(in *wire.Function) error {
	extension := cmp.Or(strings.TrimPrefix(in.IRExtension, "."), "ir")
	t := &in.Lines
	irIndex := uint32(len(t.Files))
	t.Files = append(t.Files, "")
	for i := range t.Entries {
		if t.Entries[i].File == wire.IRFile {
			t.Entries[i].File = irIndex
		}
	}
	if err := closeLines(in); err != nil {
		return err
	}
	if len(in.Passes) > 0 {
		name, err := b.addGraph(extension, in.Passes)
		t.Files[irIndex] = b.out.dir.Path(name)
		return err
	}

	ir, err := b.out.irFile(extension)
	if err != nil {
		return err
	}
	pending, first, err := ir.lines.Append(ir.pending, b.function.Name, in.IR)
	if err != nil {
		return err
	}
	ir.pending, t.Files[irIndex] = pending, ir.path
	b.extra += len(in.IR)
	for i := range t.Entries {
		if e := &t.Entries[i]; e.File == irIndex && e.Line != 0 {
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

func (b *Batch) addGraph(extension string, passes []wire.Pass) (name string, err error) {
	if err := checkExtension(extension); err != nil {
		return "", err
	}
	g := graph{Version: 1, Name: b.function.Name}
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
	name = dumpfile.GraphName(b.out.process.PID, b.function.Index, extension)
	b.graphs = append(b.graphs, write{file: &file{name: name}, data: append(content, '\n')})
	b.extra += len(content)
	return name, nil
}

// irFile returns the file for an extension. It is made with its first batch.
func (o *Output) irFile(extension string) (*irFile, error) {
	if ir := o.irFiles[extension]; ir != nil {
		return ir, nil
	}
	if err := checkExtension(extension); err != nil {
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
