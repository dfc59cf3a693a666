package dumpfile

import (
	"fmt"
	"io/fs"
	"iter"
	"path/filepath"
	"strconv"
	"strings"
)

// Prefix starts the name of each file that belongs to a dump.
const Prefix = "jit-"

// The extensions of a dump and its side file.
const (
	DumpExtension = "dump"
	SideExtension = "side"
)

// FileName returns jit-PID.EXTENSION.
func FileName(pid int, extension string) string {
	return fmt.Sprintf("%s%d.%s", Prefix, pid, extension)
}

// DumpName returns the name under which perf looks for a process's dump.
func DumpName(pid int) string { return FileName(pid, DumpExtension) }

// SideName returns the name of its side file.
func SideName(pid int) string { return FileName(pid, SideExtension) }

// SidePath returns the side file that belongs to a dump.
func SidePath(dump string) string {
	return strings.TrimSuffix(dump, "."+DumpExtension) + "." + SideExtension
}

// Split takes apart a path that ends in jit-PID.EXTENSION.
func Split(path string) (pid uint32, extension string, ok bool) {
	return split(path, Prefix)
}

// PID returns the number in a path that ends in jit-PID.dump, or in Bun's jit-TID-PID-RANDOM.
func PID(path string) (uint32, bool) {
	if parts := strings.Split(filepath.Base(path), "-"); len(parts) == 4 && parts[0]+"-" == Prefix {
		_, errTID := strconv.ParseUint(parts[1], 10, 32)
		pid, errPID := strconv.ParseUint(parts[2], 10, 32)
		return uint32(pid), errTID == nil && errPID == nil && len(strings.TrimSuffix(parts[3], "."+DumpExtension)) == 6
	}
	pid, extension, ok := Split(path)
	return pid, ok && extension == DumpExtension
}

// MapPID returns the number in a path that ends in perf-PID.map.
func MapPID(path string) (uint32, bool) {
	pid, extension, ok := split(path, "perf-")
	return pid, ok && extension == "map"
}

func split(path, prefix string) (pid uint32, extension string, ok bool) {
	rest, ok := strings.CutPrefix(filepath.Base(path), prefix)
	if !ok {
		return 0, "", false
	}
	digits, extension, ok := strings.Cut(rest, ".")
	n, err := strconv.ParseUint(digits, 10, 32)
	if !ok || err != nil {
		return 0, "", false
	}
	return uint32(n), extension, true
}

// Under yields the dumps in and below a folder, or a dump itself. Other users'
// folders are expected to be closed to us.
func Under(dir string) iter.Seq[string] {
	return func(yield func(string) bool) {
		_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
			if _, isDump := PID(path); err == nil && isDump && entry.Type().IsRegular() && !yield(path) {
				return fs.SkipAll
			}
			return nil
		})
	}
}
