package runtimes

import (
	"bytes"
	"crypto/sha256"
	"embed"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// hooks are the files that some runtimes' switches point at.
//
//go:embed hooks
var hooks embed.FS

const hooksPrefix = "perfspewd-hooks-"

// installHooks returns their folder, beside dumps. It stays, for all of this
// user's recordings: a process that outlives one fails if a hook is gone.
func installHooks(dumps string) (string, error) {
	entries, err := hooks.ReadDir("hooks")
	if err != nil {
		return "", err
	}
	texts, version := make([][]byte, len(entries)), sha256.New()
	for i, entry := range entries {
		if texts[i], err = hooks.ReadFile("hooks/" + entry.Name()); err != nil {
			return "", err
		}
		version.Write(texts[i])
	}
	dir := filepath.Join(filepath.Dir(dumps), fmt.Sprintf("%s%d-%.4x", hooksPrefix, os.Geteuid(), version.Sum(nil)))
	if !claim(dir) { // Another user has taken the name.
		dir = filepath.Join(dumps, "hooks")
		claim(dir)
	}
	for i, entry := range entries {
		if err := publish(filepath.Join(dir, entry.Name()), texts[i]); err != nil {
			return "", err
		}
	}
	return dir, nil
}

// claim makes a folder that only we can change, and any user can read: the command may change its user.
func claim(dir string) bool {
	_ = os.Mkdir(dir, 0o755) // What counts is what is there afterwards.
	var info unix.Stat_t
	return unix.Lstat(dir, &info) == nil && info.Mode&(unix.S_IFMT|0o022) == unix.S_IFDIR &&
		int(info.Uid) == os.Geteuid() && os.Chmod(dir, 0o755) == nil
}

// publish replaces a file in one step, as another recording's processes may be reading it.
func publish(path string, text []byte) error {
	if old, _ := os.ReadFile(path); bytes.Equal(old, text) {
		return nil
	}
	file, err := os.CreateTemp(filepath.Dir(path), ".new")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	_, err = file.Write(text)
	if err := errors.Join(err, file.Chmod(0o644), file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), path)
}

// openToAll returns the path of a library, or of a copy if root runs us from a
// folder that is closed to the users whom the command may become.
func (h *Host) openToAll(library string) string {
	closed := false
	for path := library; path != "/" && os.Geteuid() == 0; path = filepath.Dir(path) {
		info, err := os.Stat(path)
		closed = closed || err == nil && info.Mode()&0o005 == 0
	}
	if !closed || !canMapIn(h.hooks) {
		return library
	}
	code, err := os.ReadFile(library)
	copied := filepath.Join(h.hooks, fmt.Sprintf("%.4x-%s", sha256.Sum256(code), filepath.Base(library)))
	if err != nil || publish(copied, code) != nil {
		return library
	}
	return copied
}

// canMapIn reports whether we can create a file in a folder, and map it as code.
func canMapIn(dir string) bool {
	var mount unix.Statfs_t
	return unix.Access(dir, unix.W_OK) == nil && unix.Statfs(dir, &mount) == nil && mount.Flags&unix.ST_NOEXEC == 0
}
