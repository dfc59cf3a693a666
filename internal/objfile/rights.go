package objfile

import (
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

// OpenFor opens a regular file that a user's process names, under the root that
// it sees. Another user's process must not get at a file by naming it, so the
// file has to be that user's, or open to all.
func OpenFor(uid int, root, path string, maxSize int64) (*os.File, error) {
	path = filepath.Join(root, path)
	file, err := OpenRegular(path)
	if err != nil {
		return nil, err
	}
	info, err := file.Stat()
	if err != nil || info.Size() > maxSize ||
		uid != os.Geteuid() && uid != 0 && int(info.Sys().(*syscall.Stat_t).Uid) != uid && !openToAll(root, path) {
		file.Close()
		return nil, fs.ErrPermission
	}
	return file, nil
}

func openToAll(root, path string) bool {
	for ; path != root && path != "/"; path = filepath.Dir(path) {
		if info, err := os.Lstat(path); err != nil || info.Mode()&fs.ModeSymlink != 0 || info.Mode()&0o004 == 0 {
			return false
		}
	}
	return true
}
