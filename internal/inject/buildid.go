package inject

import (
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/perfspewd/perfspewd/internal/addrspace"
)

// cacheForNamespace puts an object into perf's build-id cache if its process
// still runs, and cannot see the file. perf opens the files of a live process
// in that process's mount namespace, but its cache outside.
func cacheForNamespace(o *object, path string) error {
	theirs, err := os.Readlink(fmt.Sprintf("/proc/%d/ns/mnt", o.process.PID))
	if ours, _ := os.Readlink("/proc/self/ns/mnt"); err != nil || theirs == ours {
		return nil //nolint:nilerr // The process has exited.
	}
	if _, err := os.Stat(filepath.Join(addrspace.RootOf(o.process.PID), o.path)); err == nil {
		return nil
	}
	cache := os.Getenv("PERF_BUILDID_DIR")
	if cache == "" {
		home, err := os.UserHomeDir()
		if err != nil {
			return err
		}
		cache = filepath.Join(home, ".debug")
	}

	id := hex.EncodeToString(o.BuildID)
	entry, link := filepath.Join(cache, path, id), filepath.Join(cache, ".build-id", id[:2], id[2:])
	if err := errors.Join(os.MkdirAll(entry, 0o755), os.MkdirAll(filepath.Dir(link), 0o755)); err != nil {
		return err
	}
	err = writeWhole(entry, 0o600,
		func(f *os.File) error { _, err := o.Write(f); return err },
		func(temp string) error { return os.Rename(temp, filepath.Join(entry, "elf")) })
	if err != nil {
		return err
	}
	if err := os.Symlink(filepath.Join("../..", path, id), link); !errors.Is(err, os.ErrExist) {
		return err
	}
	return nil
}
