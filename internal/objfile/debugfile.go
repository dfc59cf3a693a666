package objfile

import (
	"bytes"
	"fmt"
	"hash/crc32"
	"path/filepath"
	"slices"

	"github.com/perfspewd/perfspewd/internal/cursor"
)

const debugDirectory = "/usr/lib/debug"

func buildIDPaths(id []byte) []string {
	if len(id) < 2 {
		return nil
	}
	return []string{fmt.Sprintf("%s/.build-id/%x/%x.debug", debugDirectory, id[:1], id[1:])}
}

// findDebugFile looks for what was stripped from the file, in the places where gdb does.
func (f *File) findDebugFile() *File {
	const maxChecksummed = 4 << 30
	if f.symtab.rows != nil && f.find(".debug_info") >= 0 {
		return nil
	}
	paths := buildIDPaths(f.id)
	link := cursor.New(f.contents(".gnu_debuglink"))
	name := string(slice(link.CString(), 0, 255))
	link.Bytes(uint64(-link.Offset() & 3))
	checksum := link.U32()
	if dir := filepath.Dir(f.path); link.Err() == nil && f.path != "" && name == filepath.Base(name) {
		for _, in := range []string{dir, dir + "/.debug", debugDirectory + dir} {
			if path := filepath.Join(in, name); path != f.path {
				paths = append(paths, path)
			}
		}
	}
	return f.openFirst(paths, func(other *File) bool {
		if f.id != nil {
			return bytes.Equal(other.id, f.id)
		}
		return len(other.data) < maxChecksummed && crc32.ChecksumIEEE(other.data) == checksum
	})
}

// findSharedFile returns the file to which dwz moved a part of holder's DWARF, or nil.
func (f *File) findSharedFile(holder *File) *File {
	link := cursor.New(slice(holder.contents(".gnu_debugaltlink"), 0, maxString))
	path, id := string(link.CString()), link.Rest()
	if len(id) == 0 || !f.mapped {
		return nil
	}
	if !filepath.IsAbs(path) {
		path = filepath.Join(filepath.Dir(holder.path), path)
	}
	return f.openFirst(append(buildIDPaths(id), path), func(other *File) bool { return bytes.Equal(other.id, id) })
}

// openFirst tries each path under the file's root, and then under ours.
func (f *File) openFirst(paths []string, matches func(*File) bool) *File {
	f.others.Lock()
	defer f.others.Unlock()
	for _, root := range slices.Compact([]string{f.root, ""}) {
		for _, path := range paths {
			other, err := Open(root, path)
			if err != nil {
				continue
			}
			if f.others.files = append(f.others.files, other); matches(other) {
				return other
			}
		}
	}
	return nil
}
