package record

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"

	"github.com/perfspewd/perfspewd/internal/objfile"
	"github.com/perfspewd/perfspewd/internal/profile/bundle"
	v8 "github.com/perfspewd/perfspewd/internal/runtimes/v8"
)

// sources copies the sampled source and IR files into a bundle.
type sources struct {
	bundle    *bundle.Draft
	roots     sourceRoots
	onlyRoots bool   // The recording is another day's or another machine's.
	root      string // Where the process sees "/".
	// scripts repairs the functions of JavaScript, and has the texts that only source maps hold.
	scripts *v8.Repairer

	mu      sync.Mutex
	placed  map[string]string // The bundle's name for each file.
	origins map[string]string // What each copy was made of.
	dir     string            // Of the copies, once there is one.
	cwd     *sourceRoot       // Once it is needed.
	failure error             // The first copy that could not be written.
}

func newSources(draft *bundle.Draft, roots sourceRoots) *sources {
	s := &sources{bundle: draft, roots: roots, root: "/", placed: map[string]string{}, origins: map[string]string{}}
	s.scripts = v8.NewRepairer(s.read)
	return s
}

// place returns the name that the bundle has for a file: that of its copy, or
// else the same.
func (s *sources) place(file string) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	name, ok := s.placed[file]
	if !ok {
		if name = s.copy(file); name == "" {
			name = file
		}
		s.placed[file], s.placed[name] = name, name
	}
	return name
}

// placeAll copies files, and lists them in the manifest.
func (s *sources) placeAll(files []string) {
	for _, file := range files {
		if name := s.place(file); name != file {
			s.bundle.Sources[file] = name
		}
	}
}

// read returns a file of the recorded process's, of which the profile is to hold something.
func (s *sources) read(_ uint32, path string) ([]byte, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	file, err := s.open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return v8.ReadAll(file)
}

// copy returns "" if it makes none. It opens the file even under --no-sources,
// as the names in the profile come from it.
func (s *sources) copy(file string) string {
	path := filepath.Clean(strings.TrimPrefix(file, "file://"))
	if name, inside := strings.CutPrefix(path, s.bundle.Dir+"/"); inside {
		return name
	}
	if text := s.scripts.Content(file); text != "" {
		return s.write(s.shortName(filepath.Join("/", path)), path, strings.NewReader(text))
	}
	if filepath.IsAbs(path) && !s.onlyRoots {
		if original, err := s.open(path); err == nil {
			defer original.Close()
			return s.write(s.shortName(path), path, original)
		}
	}
	for _, root := range s.roots {
		if name := root.find(path); name != "" {
			return s.copyFromRoot(root, name)
		}
	}
	if !filepath.IsAbs(path) && !s.onlyRoots {
		if found := s.search(path); found != "" {
			return s.copy(found)
		}
	}
	return ""
}

func (s *sources) copyFromRoot(root *sourceRoot, name string) string {
	original, err := root.files.Open(name)
	if err != nil {
		return ""
	}
	defer original.Close()
	origin := filepath.Join(root.path, name)
	s.bundle.Derive(cmp.Or(root.archive, origin))
	return s.write(name, origin, original)
}

// shortName is a file's path under the working directory, or else under "_".
func (s *sources) shortName(path string) string {
	if name, inside := strings.CutPrefix(path, s.bundle.Cwd+"/"); inside {
		return name
	}
	return "_" + path
}

func (s *sources) write(short, origin string, text io.Reader) string {
	if s.bundle.NoSources {
		return ""
	}
	if s.dir == "" {
		s.dir = s.bundle.SourceDir()
	}
	short = strings.ReplaceAll(short, ":", "_") // perf cuts a path at a colon.
	name := filepath.Join(s.dir, short)
	for n := 2; s.origins[name] != "" && s.origins[name] != origin; n++ {
		name = filepath.Join(s.dir, fmt.Sprint("_", n), short)
	}
	if s.origins[name] == "" {
		if err := s.bundle.Write(name, copyOf(io.LimitReader(text, bundle.MaxSourceSize))); err != nil {
			s.failure = cmp.Or(s.failure, err)
			return ""
		}
		s.origins[name] = origin
	}
	return name
}

// open opens a file as the recorded process names it, and restricts the bundle to its readers.
func (s *sources) open(path string) (*os.File, error) {
	file, err := objfile.OpenFor(s.bundle.UID, s.root, path, bundle.MaxSourceSize)
	if err == nil {
		s.bundle.Derive(filepath.Join(s.root, path))
	}
	return file, err
}

// search finds a relative name, such as a Java package's path, under the working directory.
func (s *sources) search(name string) string {
	cwd := s.bundle.Cwd
	if !filepath.IsAbs(cwd) {
		return ""
	}
	if _, err := os.Stat(filepath.Join(s.root, cwd, name)); err == nil {
		return filepath.Join(cwd, name)
	}
	if cwd == "/" || strings.Contains(name, ":") { // Such as node:fs.
		return ""
	}
	if s.cwd == nil {
		s.cwd = folderRoot(filepath.Join(s.root, cwd))
	}
	if found := s.cwd.endingIn(name); found != "" {
		return filepath.Join(cwd, found)
	}
	return ""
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

func copyOf(original io.Reader) func(io.Writer) error {
	return func(w io.Writer) error {
		_, err := io.Copy(w, original)
		return err
	}
}
