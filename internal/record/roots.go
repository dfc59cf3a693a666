package record

import (
	"archive/zip"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/perfspewd/perfspewd/internal/profile/bundle"
)

// maxSearched bounds the search of a folder.
const maxSearched = 200_000

// A sourceRoot is a folder or a jar in which files are found by how their paths end.
type sourceRoot struct {
	path    string
	archive string // The same, if it is a jar.
	files   fs.FS
	byBase  map[string][]string
	jars    []string // The source jars in a folder.
}

// sourceRoots are searched in order.
type sourceRoots []*sourceRoot

// openSourceRoots opens what --source names, and the source jars in its folders.
func openSourceRoots(paths []string) (roots sourceRoots, err error) {
	for _, path := range paths {
		info, err := os.Stat(path)
		var root *sourceRoot
		switch {
		case err != nil:
		case info.IsDir():
			root = folderRoot(path)
		case !info.Mode().IsRegular():
			err = fmt.Errorf("%s is not a plain file", path)
		default:
			root, err = jarRoot(path)
		}
		if err != nil {
			roots.close()
			return nil, fmt.Errorf("--source takes a folder or a source jar: %w", err)
		}
		roots = append(roots, root)
		for _, name := range root.jars {
			if jar, err := jarRoot(filepath.Join(path, name)); err == nil { // The user did not ask for this one.
				roots = append(roots, jar)
			}
		}
	}
	return roots, nil
}

func (roots sourceRoots) close() {
	for _, root := range roots {
		if jar, ok := root.files.(io.Closer); ok {
			jar.Close()
		}
	}
}

func jarRoot(path string) (*sourceRoot, error) {
	jar, err := zip.OpenReader(path)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	root := &sourceRoot{path: path, archive: path, files: jar, byBase: map[string][]string{}}
	for _, file := range jar.File {
		if file.Mode().IsRegular() && fs.ValidPath(file.Name) && file.UncompressedSize64 <= bundle.MaxSourceSize {
			root.add(file.Name)
		}
	}
	return root, nil
}

func folderRoot(dir string) *sourceRoot {
	root, seen := &sourceRoot{path: dir, files: os.DirFS(dir), byBase: map[string][]string{}}, 0
	_ = fs.WalkDir(root.files, ".", func(name string, entry fs.DirEntry, err error) error {
		switch seen++; {
		case seen > maxSearched:
			return fs.SkipAll
		case err != nil || name == ".":
		case !entry.IsDir():
			if info, err := followed(dir, name, entry); err == nil && info.IsRegular() {
				root.add(name)
			}
		case entry.Name()[0] == '.' || entry.Name() == "node_modules" || bundle.HoldsCopies(filepath.Join(dir, name)):
			return fs.SkipDir
		}
		return nil
	})
	return root
}

// followed returns the type of an entry, or of what it links to.
func followed(dir, name string, entry fs.DirEntry) (fs.FileMode, error) {
	if entry.Type() != fs.ModeSymlink {
		return entry.Type(), nil
	}
	info, err := os.Stat(filepath.Join(dir, name))
	if err != nil {
		return 0, err
	}
	return info.Mode(), nil
}

func (r *sourceRoot) add(name string) {
	base := path.Base(name)
	r.byBase[base] = append(r.byBase[base], name)
	if r.archive == "" && (strings.HasSuffix(base, "-sources.jar") || base == "src.zip") {
		r.jars = append(r.jars, name)
	}
}

// find returns the root's name for a file that a profile names, or "".
func (r *sourceRoot) find(file string) (found string) {
	// A file of another machine's checkout ends in its name here, but a library's index.js is not ours.
	for _, name := range r.byBase[path.Base(file)] {
		before, ends := strings.CutSuffix("/"+file, "/"+name)
		checkout := path.IsAbs(file) && !strings.Contains(before, "/node_modules") && !strings.Contains(before,
			"-packages")
		if ends && (before == "" || checkout) && len(name) > len(found) {
			found = name
		}
	}
	if found == "" {
		return r.endingIn(file)
	}
	return found
}

// endingIn gives up on a name that fits several files: the wrong source would mislead.
func (r *sourceRoot) endingIn(name string) (found string) {
	for _, candidate := range r.byBase[path.Base(name)] {
		if strings.HasSuffix(candidate, "/"+name) {
			if found != "" {
				return ""
			}
			found = candidate
		}
	}
	return found
}
