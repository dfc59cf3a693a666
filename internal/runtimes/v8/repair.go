package v8

import (
	"hash/maphash"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/perfspewd/perfspewd/debuginfo"
	"github.com/perfspewd/perfspewd/internal/dumpfile"
	"github.com/perfspewd/perfspewd/internal/objfile"
	"github.com/perfspewd/perfspewd/internal/runtimes/v8/jsfile"
)

// A Repairer gives the functions of V8's dumps their inlined calls, and their
// original names and lines. V8 writes only the innermost position of each
// instruction, so the rest comes from the scripts and their source maps.
type Repairer struct {
	read ReadFunc

	mu    sync.Mutex // Taken before texts, and held during read.
	dumps map[*dumpfile.Index]*dump
	maps  map[mapKey]*origins
	tsx   map[uint32]map[string][]string // By user and source, the files in tsx's cache.

	texts    sync.Mutex
	parsed   map[textKey]func() *jsfile.File
	embedded map[string]string
	warmed   map[string]bool
}

// A ReadFunc reads a file that a dump names, with the rights of the process
// that wrote it. The uid is the owner of the dump.
type ReadFunc func(uid uint32, path string) ([]byte, error)

// maxScript is the size of the largest script or source map that is read.
const maxScript = 256 << 20

// ReadFile is the ReadFunc for a process that sees the same files as we do.
func ReadFile(uid uint32, path string) ([]byte, error) {
	file, err := objfile.OpenFor(int(uid), "/", path, maxScript)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return ReadAll(file)
}

// ReadAll reads a file as large as it is now, into a slice that the parser need not copy.
func ReadAll(file *os.File) ([]byte, error) {
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	size := min(info.Size(), maxScript)
	text := make([]byte, size, size+1)
	_, err = io.ReadFull(file, text)
	return text, err
}

// A textKey lets the processes of a job share what is made of a text.
type textKey struct {
	hash  uint64
	types bool
}

var seed = maphash.MakeSeed()

// NewRepairer returns a Repairer that is safe for concurrent use.
func NewRepairer(read ReadFunc) *Repairer {
	return &Repairer{
		read: read, parsed: map[textKey]func() *jsfile.File{}, dumps: map[*dumpfile.Index]*dump{},
		maps: map[mapKey]*origins{}, embedded: map[string]string{}, tsx: map[uint32]map[string][]string{},
		warmed: map[string]bool{},
	}
}

// Repair rewrites the name and the lines of a function that was just read from
// x. It leaves all but JavaScript alone. In the result, no line lies outside the
// function that it is given for, and line 0 means that the line is not known.
func (r *Repairer) Repair(_ uint32, x *dumpfile.Index, _ *dumpfile.Load, f *dumpfile.Function) {
	symbol, ok := ParseSymbol(f.Name)
	if !ok || !x.FromV8() {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	d := r.dumps[x]
	if d == nil {
		d = &dump{Repairer: r, uid: x.Owner(), index: x, scripts: map[string]*script{}}
		r.dumps[x] = d
	}

	located := symbol
	if entries := f.Lines.Entries; symbol.Column == 0 && len(entries) > 0 {
		located.Column = d.columnOf(symbol, place{int(entries[0].Line), int(entries[0].Column)})
	}
	own := d.function(located)
	t := table{own: own, prefix: symbol.prefix, columns: symbol.Column > 0, frames: map[*function]uint32{}}
	if symbol.hasLines() && len(f.Lines.Entries) > 0 && symbol.Script != "" {
		t.fill(d, f)
	} else if own.shown.Script != "" {
		t.Entries = []debuginfo.Entry{{File: t.file(own.shown.Script)}}
	}
	t.Close(uint32(len(f.Code)))
	f.Name, f.Lines = t.spell(own), t.Table
}

// worthWarming is the size of a script that takes milliseconds to parse.
const worthWarming = 256 << 10

// Warm starts to parse a large script as soon as a growing dump shows that it
// has been loaded, so that little is left for Repair when the job has ended.
func (r *Repairer) Warm(x *dumpfile.Index, l *dumpfile.Load) {
	if !x.FromV8() {
		return
	}
	name, _ := x.Name(l.Place) // Then there is nothing to start on.
	if !strings.HasPrefix(name, "Eval:") && !strings.HasPrefix(name, "Script:") {
		return
	}
	symbol, _ := ParseSymbol(name)
	if !filepath.IsAbs(symbol.Script) {
		return
	}
	r.texts.Lock()
	seen := r.warmed[symbol.Script]
	r.warmed[symbol.Script] = true
	if r.texts.Unlock(); seen {
		return
	}
	if info, err := os.Stat(symbol.Script); err == nil && info.Size() >= worthWarming {
		uid := x.Owner()
		go func() {
			// It is used only if Repair reads the same text.
			if text, err := ReadFile(uid, symbol.Script); err == nil {
				r.parse(text, isTypeScript(symbol.Script))
			}
		}()
	}
}

// parse returns nil for a text that is not JavaScript.
func (r *Repairer) parse(text []byte, types bool) *jsfile.File {
	key := textKey{maphash.Bytes(seed, text), types}
	r.texts.Lock()
	parse := r.parsed[key]
	if parse == nil {
		parse = sync.OnceValue(func() *jsfile.File {
			file, _ := jsfile.Parse(text, types)
			return file
		})
		r.parsed[key] = parse
	}
	r.texts.Unlock()
	return parse()
}

func isTypeScript(path string) bool {
	extension := path[strings.LastIndexByte(path, '.')+1:]
	return extension == "ts" || extension == "mts" || extension == "cts" || extension == "tsx"
}

// Content returns the text of a file that Repair has named, if only a source map has it.
func (r *Repairer) Content(file string) string {
	r.texts.Lock()
	defer r.texts.Unlock()
	return r.embedded[file]
}
