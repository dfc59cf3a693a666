package record

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"

	"github.com/perfspewd/perfspewd/internal/profile"
	"github.com/perfspewd/perfspewd/internal/profile/bundle"
)

const (
	maxSourceSize = 256 << 20

	// maxSearched bounds the search for files that a runtime names without a folder.
	maxSearched = 200_000
)

// sources copies the sampled source and IR files into a bundle.
type sources struct {
	bundle *bundle.Bundle
	off    bool   // Copy nothing.
	root   string // Where the process sees "/".
	cwd    string // Its working directory, under root.
	uid    int    // Its user.

	mu     sync.Mutex
	placed map[string]string
	byBase map[string][]string // The files under cwd, once they are needed.
}

// place returns the name that the bundle has for a file: that of its copy, or
// else the same.
func (s *sources) place(file string) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	name, ok := s.placed[file]
	if !ok {
		name = s.copy(file)
		s.placed[file], s.placed[name] = name, name
	}
	return name
}

// placeNative copies the files of the remaining lines, which binaries name.
func (s *sources) placeNative(p *profile.Profile) {
	for _, l := range p.Locations {
		for _, frame := range l.Frames {
			if frame.File == "" {
				continue
			}
			if name := s.place(frame.File); name != frame.File {
				s.bundle.Sources[frame.File] = name
			}
		}
	}
}

func (s *sources) copy(file string) string {
	path := filepath.Clean(strings.TrimPrefix(file, "file://"))
	if name, inside := strings.CutPrefix(path, s.bundle.Dir+"/"); inside {
		return name
	}
	if s.off {
		return file
	}
	if !filepath.IsAbs(path) {
		if path = s.search(path); path == "" {
			return file
		}
	}
	name, inside := strings.CutPrefix(path, s.cwd+"/")
	if !inside {
		name = "_" + path
	}
	// perf cuts a path at a colon.
	name = filepath.Join(bundle.SourceDir, strings.ReplaceAll(name, ":", "_"))
	if _, done := s.placed[name]; !done && s.copyFile(filepath.Join(s.root, path), name) != nil {
		return file
	}
	return name
}

func (s *sources) copyFile(path, name string) error {
	file, info, err := openRegular(path, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	// Another user's process must not get at files by naming them as its source.
	if info.Size() > maxSourceSize || s.uid != os.Geteuid() && !s.mayRead(path, info) {
		return fs.ErrPermission
	}
	return copyInto(s.bundle, name, file)
}

func (s *sources) mayRead(path string, info fs.FileInfo) bool {
	if owner(info) == s.uid {
		return true
	}
	for ; path != s.root && path != "/"; path = filepath.Dir(path) {
		if info, err := os.Lstat(path); err != nil || info.Mode()&fs.ModeSymlink != 0 || info.Mode()&0o004 == 0 {
			return false
		}
	}
	return true
}

// search finds a relative name, such as a Java package's path, under cwd. It
// gives up on a name that fits several files: the wrong source would mislead.
func (s *sources) search(name string) string {
	direct := filepath.Join(s.cwd, name)
	if _, err := os.Stat(filepath.Join(s.root, direct)); err == nil {
		return direct
	}
	if strings.Contains(name, ":") {
		return "" // Such as node:fs.
	}
	if s.byBase == nil {
		s.index()
	}
	found := ""
	for _, path := range s.byBase[filepath.Base(name)] {
		if strings.HasSuffix(path, "/"+name) {
			if found != "" {
				return ""
			}
			found = path
		}
	}
	return found
}

func (s *sources) index() {
	s.byBase = map[string][]string{}
	top, seen := filepath.Join(s.root, s.cwd), 0
	if s.cwd == "/" {
		return
	}
	_ = fs.WalkDir(os.DirFS(top), ".", func(path string, entry fs.DirEntry, err error) error {
		switch seen++; {
		case seen > maxSearched:
			return fs.SkipAll
		case err != nil || path == ".":
		case !entry.IsDir():
			s.byBase[entry.Name()] = append(s.byBase[entry.Name()], filepath.Join(s.cwd, path))
		case entry.Name()[0] == '.' || entry.Name() == "node_modules":
			return fs.SkipDir
		case entry.Name() == bundle.SourceDir:
			if _, err := bundle.Open(filepath.Join(top, filepath.Dir(path))); err == nil {
				return fs.SkipDir // Another recording's copies.
			}
		}
		return nil
	})
}

// openRegular does not wait on a FIFO, and refuses all but plain files.
func openRegular(path string, flags int) (*os.File, fs.FileInfo, error) {
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK|flags, 0)
	if err != nil {
		return nil, nil, err
	}
	info, err := file.Stat()
	if err == nil && !info.Mode().IsRegular() {
		err = errors.New(path + " is not a plain file")
	}
	if err != nil {
		file.Close()
		return nil, nil, err
	}
	return file, info, nil
}

func copyInto(b *bundle.Bundle, name string, file *os.File) error {
	if err := os.MkdirAll(filepath.Dir(b.Path(name)), 0o755); err != nil {
		return err
	}
	return b.Write(name, func(w io.Writer) error {
		_, err := io.Copy(w, file)
		return err
	})
}
