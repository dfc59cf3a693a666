package v8

import (
	"bytes"
	"cmp"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/perfspewd/perfspewd/internal/runtimes/v8/jsfile"
)

// tsx gives V8 its own translation under the name of the TypeScript file. It
// keeps each translation, with its source map, in a cache.
type translation struct {
	Code string
	Map  json.RawMessage
}

// indexTSX lists the cache's files by their sources, newest first.
func (d *dump) indexTSX() map[string][]string {
	type entry struct {
		path string
		time int64
	}
	var entries []entry
	paths, _ := filepath.Glob(filepath.Join(os.TempDir(), "tsx-*", "*-*")) // The pattern is well-formed.
	for _, path := range paths {
		info, err := os.Lstat(path)
		if err != nil || !info.Mode().IsRegular() {
			continue
		}
		// Anyone can make such a folder.
		if uid := info.Sys().(*syscall.Stat_t).Uid; uid == d.uid || int(uid) == os.Geteuid() {
			entries = append(entries, entry{path, info.ModTime().UnixNano()})
		}
	}
	slices.SortFunc(entries, func(a, b entry) int { return cmp.Compare(b.time, a.time) })

	index := map[string][]string{}
	for _, e := range entries {
		data, _ := d.read(d.uid, e.path) // Then it names no source.
		_, rest, _ := bytes.Cut(data, []byte(`"sources":[`))
		var source string
		if json.NewDecoder(bytes.NewReader(rest)).Decode(&source) == nil {
			index[pathOf(source)] = append(index[pathOf(source)], e.path)
		}
	}
	return index
}

// loadFromTSX looks for a translation that both V8's functions and today's source agree with.
func (d *dump) loadFromTSX(s *script, source []byte) bool {
	if d.tsx[d.uid] == nil {
		d.tsx[d.uid] = d.indexTSX()
	}
	isModule := len(s.declared) > 0 && s.declared[0].spelled != s.path
	for _, path := range d.tsx[d.uid][s.path] {
		var t translation
		if data, err := d.read(d.uid, path); err != nil || json.Unmarshal(data, &t) != nil {
			continue
		}
		wrapped := strings.HasPrefix(t.Code, "__filename=")
		file, origins := d.parse([]byte(t.Code), false), d.parseMap(t.Map, s.path)
		if wrapped && isModule || origins == nil || !s.fits(file, 1) ||
			!namesAgree(file, origins, jsfile.NewText(source)) {
			continue
		}
		s.file, s.origins, s.wrapped = file, origins, wrapped && len(file.Functions) > 1
		return true
	}
	return false
}

// namesAgree reports whether a source has the functions' names where the map
// says. After an edit that only moves lines, the cache has two maps for one code.
func namesAgree(file *jsfile.File, origins *origins, source *jsfile.Text) bool {
	for _, fn := range file.Functions {
		name := file.Name(fn)
		o, _ := origins.Find(file.Position(name.Offset))
		// Those at the very start are the translator's own.
		if name.Text == "" || !o.Exact || o.Line == 1 && o.Column == 1 {
			continue
		}
		offset, ok := source.Offset(o.Line, o.Column)
		if !ok || !source.AtToken(offset) {
			return false
		}
		if word := source.WordAt(offset).Text; word != cmp.Or(o.Name, name.Text) && !standsForName(word) {
			return false
		}
	}
	return true
}

// standsForName holds for what a translator gives a name of its own making.
func standsForName(word string) bool {
	return word == "" || word == "default" || word == "export" || word == "class" || word == "constructor"
}
