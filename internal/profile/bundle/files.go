package bundle

import (
	"cmp"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"regexp"
	"slices"
	"syscall"
	"time"

	"github.com/perfspewd/perfspewd/internal/profile"
)

// topFiles are those beside the manifest.
var topFiles = []string{PerfDataFile, ProfileFile, FoldedFile, SummaryFile, ReportFile}

// fingerprint tells a file that we wrote from one that was edited, or took its
// name. Of a large file it reads both ends. It is "" for all but a plain file.
func fingerprint(root *os.Root, name string) string {
	const end = 1 << 20
	info, err := root.Lstat(name)
	if err != nil || !info.Mode().IsRegular() {
		return ""
	}
	file, err := root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return ""
	}
	defer file.Close()
	sum := crc32.NewIEEE()
	ends := io.MultiReader(io.NewSectionReader(file, 0, end), io.NewSectionReader(file, max(end, info.Size()-end), end))
	if _, err := io.Copy(sum, ends); err != nil {
		return ""
	}
	return fmt.Sprintf("%d-%08x", info.Size(), sum.Sum32())
}

// ours returns the fingerprints of the files that are still as we wrote them.
func (b *Bundle) ours(root *os.Root) map[string]string {
	files := map[string]string{}
	for name, listed := range b.Files {
		// A manifest may come from anywhere, so it can only claim names that we use.
		if (slices.Contains(topFiles, name) || under(name, JITDir) || isSource(name)) && fingerprint(root,
			name) == listed {
			files[name] = listed
		}
	}
	if b.Version == 1 {
		for _, name := range b.unlisted(root) {
			files[name] = fingerprint(root, name)
		}
	}
	maps.DeleteFunc(files, func(_, mark string) bool { return mark == "" })
	return files
}

var jitFile = regexp.MustCompile(`^(?:(?:jit|jitted|perf)-\d+[.-].*|raw\.data)$`)

// unlisted works out the files of a version 1 bundle: those with our names, and
// the copies that its profile refers to, unless they changed after the manifest.
func (b *Bundle) unlisted(root *os.Root) []string {
	names := slices.Clone(topFiles)
	for _, name := range filesIn(root, JITDir) {
		if jitFile.MatchString(path.Base(name)) {
			names = append(names, name)
		}
	}
	manifest, err := root.Stat(ManifestFile)
	if err != nil {
		return names
	}
	p, err := b.Profile()
	if err != nil {
		return names
	}
	const unpacking = 2 * time.Second // An archive's files come out in any order.
	for _, file := range SourceFiles(p) {
		name := cmp.Or(b.Sources[file], file)
		info, err := root.Lstat(name)
		if err == nil && under(name, SourceDir) && info.ModTime().Sub(manifest.ModTime()) < unpacking {
			names = append(names, name)
		}
	}
	return names
}

// filesIn lists all that lies under dir, but for folders.
func filesIn(root *os.Root, dir string) (names []string) {
	if info, err := root.Lstat(dir); err == nil && !info.IsDir() {
		return []string{dir}
	}
	_ = fs.WalkDir(root.FS(), dir, func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			names = append(names, name)
		}
		return nil
	})
	return names
}

// SourceFiles lists the files that a profile's lines and JIT functions are in.
func SourceFiles(p *profile.Profile) []string {
	files := map[string]bool{}
	for _, l := range p.Locations {
		for _, frame := range l.Frames {
			if files[frame.File] = true; frame.File == "" && l.JIT() {
				files[frame.Function.Origin] = true
			}
		}
	}
	delete(files, "")
	return slices.Sorted(maps.Keys(files))
}

// HoldsCopies reports whether dir is a bundle's folder of sources, and not the user's.
func HoldsCopies(dir string) bool {
	home, name := path.Split(dir)
	if name != SourceDir {
		return name == spareSourceDir
	}
	b, err := Open(home)
	if err != nil {
		return false
	}
	root, err := os.OpenRoot(cmp.Or(home, "."))
	if err != nil {
		return false
	}
	defer root.Close()
	return b.Version == 1 || !slices.ContainsFunc(filesIn(root, name),
		func(file string) bool { return b.Files[file] == "" })
}
