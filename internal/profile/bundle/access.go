package bundle

import (
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// Restrict makes the whole bundle its owner's alone, as every report holds a
// part of each original. what names the original.
func (d *Draft) Restrict(what string) {
	if d.Private == "" {
		d.Private = what
	}
}

// Derive says that the bundle holds something of a file. Unless all who can
// read the bundle can read that file, the bundle is restricted.
func (d *Draft) Derive(original string) {
	path, err := filepath.Abs(original)
	if err == nil {
		path, err = filepath.EvalSymlinks(path)
	}
	if err != nil || d.Private != "" {
		return
	}
	open := d.allows(path, unix.S_IROTH)
	for dir := filepath.Dir(path); open && dir != "/"; dir = filepath.Dir(dir) {
		// A closed folder that also holds the bundle guards both.
		open = strings.HasPrefix(d.Home()+"/", dir+"/") || d.allows(dir, unix.S_IXOTH)
	}
	if !open {
		d.Restrict(original)
	}
}

// allows reports whether all who can read the bundle have a right to a file.
// An ACL could take it from one of them.
func (d *Draft) allows(path string, right uint32) bool {
	var file, draft unix.Stat_t
	if unix.Stat(path, &file) != nil || unix.Stat(d.Dir, &draft) != nil {
		return false
	}
	acl, _ := unix.Getxattr(path, "system.posix_acl_access", nil)
	group, others := file.Mode&(right<<3) != 0, file.Mode&right != 0
	return acl <= 0 && group && (others || d.mode&0o004 == 0 && file.Gid == draft.Gid)
}

// fileMode is the mode that the bundle's files get.
func (d *Draft) fileMode() fs.FileMode {
	if d.Private != "" {
		return 0o600
	}
	return d.mode
}

// usualMode is the mode of a new file that only its owner can write.
func usualMode() fs.FileMode {
	// umask(2) cannot read the mask without changing it under our other threads.
	status, _ := os.ReadFile("/proc/self/status")
	_, rest, _ := strings.Cut(string(status), "\nUmask:\t")
	digits, _, _ := strings.Cut(rest, "\n")
	umask, err := strconv.ParseUint(digits, 8, 32)
	if err != nil {
		return 0o600
	}
	return 0o644&^fs.FileMode(umask) | 0o600
}

func folderMode(file fs.FileMode) fs.FileMode { return file | file&0o444>>2 }

// adopt takes a file of the draft from another user's process, whose bundle is
// then restricted. It reports whether the file belongs in a bundle: a link
// would let an upload take what it points to.
func (d *Draft) adopt(root *os.Root, name string) bool {
	info, err := root.Lstat(name)
	if err != nil || !info.Mode().IsRegular() {
		return false
	}
	if stat := info.Sys().(*syscall.Stat_t); int(stat.Uid) != os.Geteuid() && int(stat.Uid) != d.ownerOfNew() {
		d.Restrict("another user's process")
		// Only root can, and the file is no more readable if we cannot.
		_ = root.Lchown(name, os.Geteuid(), os.Getegid())
	}
	return true
}

// ownerOfNew is who gets the files that we make, which some mounts decide.
func (d *Draft) ownerOfNew() int {
	var stat unix.Stat_t
	_ = unix.Stat(d.Dir, &stat)
	return int(stat.Uid)
}
