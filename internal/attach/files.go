package attach

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"github.com/perfspewd/perfspewd/internal/attach/hook"
	"github.com/perfspewd/perfspewd/internal/objfile"
)

// A fileID tells a file from one that later gets the same inode.
type fileID struct {
	device, inode uint64
	size          int64
	modified      unix.Timespec
}

func identify(file *os.File) (fileID, error) {
	var stat unix.Stat_t
	err := unix.Fstat(int(file.Fd()), &stat)
	return fileID{stat.Dev, stat.Ino, stat.Size, stat.Mtim}, err
}

// A hookCache spares each process the search of libraries that another has mapped.
type hookCache struct {
	files    map[fileID][]hook.Hook
	skipJVMs bool
}

func (c hookCache) of(file *os.File, root, path string) (fileID, []hook.Hook, error) {
	id, err := identify(file)
	hooks, known := c.files[id]
	if err == nil && !known {
		hooks = slices.DeleteFunc(hook.Find(file, root, path), func(h hook.Hook) bool { return c.skipJVMs && h.Kind != hook.GDB })
		c.files[id] = hooks
	}
	return id, hooks, err
}

// ofCommand opens the files with hooks that a command is likely to map: its
// program and that one's libraries, and programs among its arguments, as in
// `env A=1 php` or `sh -c "php x"`.
func (c hookCache) ofCommand(command []string) (files []*os.File) {
	const maxWords = 16
	if len(command) == 0 {
		return nil
	}
	paths := libraries(command[0])
	words := slices.Concat(command[:1], strings.Fields(strings.Join(command[1:], " ")))
	for _, word := range words[:min(len(words), maxWords)] {
		if path, err := exec.LookPath(word); err == nil {
			paths = append(paths, path)
		}
	}
	for _, path := range paths {
		file, err := objfile.OpenRegular(path)
		if err != nil {
			continue
		}
		if _, hooks, _ := c.of(file, "/", path); len(hooks) > 0 {
			files = append(files, file)
		} else {
			file.Close()
		}
	}
	return files
}

var listedLibrary = regexp.MustCompile(`=> (/.*) \(0x`)

// libraries asks a program's own loader, as ldd does, what it will map. The
// program is about to run anyway. Where this fails, the libraries are still
// found a moment after they are mapped.
func libraries(program string) (paths []string) {
	path, err := exec.LookPath(program)
	if err != nil {
		return nil
	}
	f, err := objfile.Open("", path)
	if err != nil {
		return nil
	}
	defer f.Close()
	loader := f.Loader()
	if path, err = filepath.EvalSymlinks(path); err != nil || loader == "" { // $ORIGIN is beside the real file
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	list, _ := exec.CommandContext(ctx, loader, "--list", path).Output()
	for _, match := range listedLibrary.FindAllSubmatch(list, -1) {
		paths = append(paths, string(match[1]))
	}
	return paths
}

func readMaps(pid int) ([]*procfs.ProcMap, error) {
	p, err := procfs.NewProc(pid)
	if err != nil {
		return nil, err
	}
	return p.ProcMaps()
}

// openMapped opens the file behind a mapping, in any mount namespace. The first
// way also finds deleted files, but needs CAP_SYS_ADMIN.
func openMapped(pid int, m *procfs.ProcMap) (*os.File, error) {
	if file, err := objfile.OpenRegular(
		fmt.Sprintf("/proc/%d/map_files/%x-%x", pid, m.StartAddr, m.EndAddr),
	); err == nil {
		return file, nil
	}
	file, err := objfile.OpenRegular(fmt.Sprintf("/proc/%d/root%s", pid, m.Pathname))
	if err != nil {
		return nil, err
	}
	if id, err := identify(file); err != nil || id.inode != m.Inode {
		file.Close()
		return nil, fmt.Errorf("%s has been replaced since it was mapped", m.Pathname)
	}
	return file, nil
}
