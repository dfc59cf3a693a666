package v8

import (
	"bytes"
	"encoding/base64"
	"hash/maphash"
	"math"
	"net/url"
	"path/filepath"
	"strings"

	"github.com/perfspewd/perfspewd/internal/runtimes/v8/jsfile"
	"github.com/perfspewd/perfspewd/internal/runtimes/v8/sourcemap"
)

// origins is a source map, and the names that its sources are shown under.
type origins struct {
	*sourcemap.Map
	holder string // The file that the map is in.
	names  map[*sourcemap.Source]string
}

type mapKey struct {
	hash   uint64
	holder string
}

// A span is the lines of a function in its original source. Without a source,
// the function's lines are those of its script.
type span struct {
	source      *sourcemap.Source
	first, last int
}

// originsOf returns the map that a script's last comment names or holds, or nil.
// A map that merely lies beside the script may be left from another build.
func (d *dump) originsOf(path string, text []byte) *origins {
	link := mapLink(text)
	data, holder, err := []byte(nil), path, error(nil)
	if head, body, _ := strings.Cut(link, ","); strings.HasPrefix(head, "data:") {
		if strings.HasSuffix(head, ";base64") {
			data, err = base64.RawStdEncoding.DecodeString(strings.TrimRight(body, "="))
		} else {
			body, err = url.PathUnescape(body)
			data = []byte(body)
		}
	} else {
		link, _, _ = strings.Cut(link, "?")
		if holder = resolve(path, link); link == "" || !filepath.IsAbs(holder) {
			return nil
		}
		data, err = d.read(d.uid, holder)
	}
	if err != nil {
		return nil
	}
	return d.parseMap(data, holder)
}

// mapLink returns the URL in the comments that end a script.
func mapLink(text []byte) string {
	for {
		text = bytes.TrimRight(text, " \t\r\n")
		start := bytes.LastIndexByte(text, '\n') + 1
		line := text[start:]
		if _, link, ok := bytes.Cut(line, []byte("# sourceMappingURL=")); ok {
			return string(bytes.TrimSpace(bytes.TrimSuffix(link, []byte("*/"))))
		}
		if !bytes.HasPrefix(line, []byte("//")) {
			return ""
		}
		text = text[:start]
	}
}

func (d *dump) parseMap(data []byte, holder string) *origins {
	key := mapKey{maphash.Bytes(seed, data), holder}
	o, ok := d.maps[key]
	if !ok {
		if m, err := sourcemap.Parse(data); err == nil {
			o = &origins{m, holder, map[*sourcemap.Source]string{}}
		}
		d.maps[key] = o
	}
	return o
}

// resolve returns the path that a URL in a file stands for, or else the URL.
func resolve(file, link string) string {
	if strings.Contains(link, "://") {
		return pathOf(link)
	}
	if plain, err := url.PathUnescape(link); err == nil {
		link = plain
	}
	if filepath.IsAbs(link) {
		return filepath.Clean(link)
	}
	return filepath.Join(filepath.Dir(file), link)
}

// nameOf returns the name to show a source under.
func (d *dump) nameOf(o *origins, source *sourcemap.Source) string {
	name, ok := o.names[source]
	if ok {
		return name
	}
	name = resolve(o.holder, source.URL)
	if source.Content != nil {
		var text []byte
		if filepath.IsAbs(name) {
			text, _ = d.read(d.uid, name) // Then the map's copy serves.
		}
		if text == nil || !sameLines(string(text), *source.Content) {
			if text != nil {
				name += asCompiled
			}
			// Two packages may both have a webpack:///./index.js.
			d.texts.Lock()
			if other, taken := d.embedded[name]; taken && other != *source.Content {
				name += " (in " + filepath.Base(filepath.Dir(o.holder)) + "_" + filepath.Base(o.holder) + ")"
			}
			d.embedded[name] = *source.Content
			d.texts.Unlock()
		}
	}
	o.names[source] = name
	return name
}

func sameLines(a, b string) bool {
	plain := strings.NewReplacer("\r", "", "\ufeff", "")
	return a == b || plain.Replace(a) == plain.Replace(b)
}

// originOf returns where the code at an offset of a script came from.
func (s *script) originOf(offset int) (sourcemap.Origin, bool) {
	return s.origins.Find(s.file.Position(offset))
}

// show sets the name, file and lines under which a function with a body appears.
func (d *dump) show(fn *function) {
	s, body := fn.script, fn.body
	if fn.shown = fn.symbol; s.foreign {
		fn.shown.Script += asCompiled
	}
	if s.origins == nil {
		return
	}
	if body.Kind == jsfile.TopLevel || s.wrapped && body == s.file.Functions[1] {
		if sources := s.origins.Sources; len(sources) == 1 {
			fn.span = span{sources[0], 1, math.MaxInt}
			fn.shown = Symbol{Script: d.nameOf(s.origins, sources[0]), Line: 1, Column: 1}
		}
		return
	}
	start, ok := s.originOf(body.Start)
	end, _ := s.originOf(body.End - 1)
	// A translator maps the functions that it adds to the start of the source.
	if !ok || end.Line == 1 && end.Column == 1 {
		return
	}
	fn.span = span{start.Source, start.Line, math.MaxInt}
	if end.Source == start.Source && end.Line >= start.Line {
		fn.span.last = end.Line
	}
	fn.shown = Symbol{Name: s.originalName(fn), Script: d.nameOf(s.origins, start.Source), Line: start.Line,
		Column: start.Column}
}

// originalName undoes a minifier's work on the first and last words of a function's name.
func (s *script) originalName(fn *function) string {
	name, word := fn.symbol.Name, s.file.Name(fn.body)
	original := func(w jsfile.Word) string {
		if o, _ := s.originOf(w.Offset); o.Name != "" && w.Text != "" {
			return o.Name
		}
		return w.Text
	}
	if name == "" && s.file.KeepsName(fn.body) {
		return original(word)
	}
	if word.Text == "" || lastWord(name) != word.Text {
		return name
	}
	name = strings.TrimSuffix(name, word.Text)
	if root := s.file.Root(word); strings.HasPrefix(name, root.Text+".") {
		name = original(root) + name[len(root.Text):]
	}
	return name + original(word)
}

// lineOf returns where a place within a function is shown, which is nowhere if
// the source map puts it outside the function.
func (fn *function) lineOf(p place) place {
	if fn.span.source == nil {
		return p
	}
	o, ok := fn.script.origins.Find(p.line, p.column)
	if !ok || o.Source != fn.span.source || o.Line < fn.span.first || o.Line > fn.span.last {
		return place{}
	}
	return place{o.Line, o.Column}
}
