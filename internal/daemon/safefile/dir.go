// Package safefile makes and writes a user's files in directories where others
// may have planted links or files. It follows no link, opens only what that
// user owns, and changes the owner only of what it has just made.
package safefile

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/perfspewd/perfspewd/lock"
)

// ErrForeign means that something is not the plain file or directory of its supposed owner.
var ErrForeign = errors.New("it is a link, a special file or someone else's")

// Owner is who files belong to.
type Owner struct{ UID, GID int }

// Stat returns the kernel's facts about an open file.
func Stat(f *os.File) (st unix.Stat_t, err error) {
	err = unix.Fstat(int(f.Fd()), &st)
	return st, os.NewSyscallError("fstat", err)
}

// A Dir is an open directory, seen on behalf of one owner.
type Dir struct {
	Owner Owner
	file  *os.File
}

// OpenDir opens a directory whose path is trusted.
func OpenDir(path string, owner Owner) (*Dir, error) {
	f, err := os.OpenFile(path, os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if err != nil {
		return nil, err
	}
	return &Dir{Owner: owner, file: f}, nil
}

// Close closes the directory.
func (d *Dir) Close() { d.file.Close() }

// Path returns the path of an entry.
func (d *Dir) Path(name string) string { return filepath.Join(d.file.Name(), name) }

// Names lists the entries.
func (d *Dir) Names() ([]string, error) {
	f, err := d.open(".", unix.O_DIRECTORY)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return f.Readdirnames(0)
}

func (d *Dir) fd() int { return int(d.file.Fd()) }

func (d *Dir) error(op, name string, err error) error {
	if err == nil {
		return nil
	}
	return &fs.PathError{Op: op, Path: d.Path(name), Err: err}
}

func (d *Dir) open(name string, flag int) (*os.File, error) {
	fd, err := unix.Openat(d.fd(), name, flag|unix.O_NOFOLLOW|unix.O_CLOEXEC|unix.O_NOCTTY, 0o600)
	if err != nil {
		return nil, d.error("open", name, err)
	}
	return os.NewFile(uintptr(fd), d.Path(name)), nil
}

// Lstat describes an entry without following it.
func (d *Dir) Lstat(name string) (st unix.Stat_t, err error) {
	err = unix.Fstatat(d.fd(), name, &st, unix.AT_SYMLINK_NOFOLLOW)
	return st, d.error("stat", name, err)
}

// openOwned opens an entry only once it is known to be the owner's, and of the
// given type. Just opening a FIFO or a leased file could block.
func (d *Dir) openOwned(name string, flag int, fileType uint32, maxLinks uint64) (*os.File, error) {
	handle, err := d.open(name, unix.O_PATH)
	if err != nil {
		return nil, err
	}
	defer handle.Close()
	st, err := Stat(handle)
	if err != nil {
		return nil, err
	}
	if st.Mode&unix.S_IFMT != fileType || int(st.Uid) != d.Owner.UID || uint64(st.Nlink) > maxLinks { //nolint:unconvert // its type varies
		return nil, d.error("open", name, ErrForeign)
	}
	return Reopen(handle, flag)
}

// Open opens a plain file of the owner that has no other name.
func (d *Dir) Open(name string, flag int) (*os.File, error) {
	return d.openOwned(name, flag, unix.S_IFREG, 1)
}

// OpenLinked is Open for a file that may have other names, and whose content
// the caller checks before writing.
func (d *Dir) OpenLinked(name string, flag int) (*os.File, error) {
	return d.openOwned(name, flag, unix.S_IFREG, ^uint64(0))
}

// Sub opens a subdirectory that belongs to owner.
func (d *Dir) Sub(name string, owner Owner) (*Dir, error) {
	f, err := (&Dir{Owner: owner, file: d.file}).openOwned(name, os.O_RDONLY, unix.S_IFDIR, ^uint64(0))
	if err != nil {
		return nil, err
	}
	return &Dir{Owner: owner, file: f}, nil
}

// MakeSub is Sub, but first makes a private directory if there is none.
func (d *Dir) MakeSub(g lock.Guard, name string, owner Owner) (*Dir, error) {
	g.Check()
	if err := unix.Mkdirat(d.fd(), name, 0o700); errors.Is(err, unix.EEXIST) {
		return d.Sub(name, owner)
	} else if err != nil {
		return nil, d.error("mkdir", name, err)
	}
	d.undoUmask(name)
	sub, err := d.Sub(name, Owner{UID: os.Geteuid()})
	if err != nil {
		return nil, err
	}
	sub.Owner = owner
	// Only an empty directory is given away, in case it was swapped meanwhile.
	names, err := sub.Names()
	if err == nil && len(names) > 0 {
		err = d.error("mkdir", name, ErrForeign)
	}
	if err == nil {
		err = sub.give(sub.file)
	}
	if err != nil {
		sub.Close()
		return nil, err
	}
	return sub, nil
}

// undoUmask lets us use a directory that we have just made. If that fails, so does opening it.
func (d *Dir) undoUmask(name string) {
	handle, err := d.open(name, unix.O_PATH|unix.O_DIRECTORY)
	if err != nil {
		return
	}
	defer handle.Close()
	if st, err := Stat(handle); err == nil && int(st.Uid) == os.Geteuid() && st.Mode&0o700 != 0o700 {
		_ = os.Chmod(descriptorPath(handle), 0o700)
	}
}

func (d *Dir) give(f *os.File) error {
	if d.Owner.UID == os.Geteuid() {
		return nil
	}
	return f.Chown(d.Owner.UID, d.Owner.GID)
}

// Create makes a private file. It fails if the name is taken.
func (d *Dir) Create(g lock.Guard, name string) (*os.File, error) {
	g.Check()
	f, err := d.open(name, os.O_RDWR|os.O_CREATE|os.O_EXCL)
	if err != nil {
		return nil, err
	}
	if err := errors.Join(f.Chmod(0o600), d.give(f)); err != nil { // whatever the umask
		f.Close()
		return nil, errors.Join(err, d.Remove(g, name))
	}
	return f, nil
}

// Replace is Create, but first removes whatever has the name.
func (d *Dir) Replace(g lock.Guard, name string) (*os.File, error) {
	f, err := d.Create(g, name)
	if !errors.Is(err, fs.ErrExist) {
		return f, err
	}
	if d.RemoveEmpty(g, name) != nil {
		if err := d.Remove(g, name); err != nil {
			return nil, err
		}
	}
	return d.Create(g, name)
}

// Remove removes a name, and never what it points to.
func (d *Dir) Remove(g lock.Guard, name string) error {
	g.Check()
	return d.error("remove", name, unix.Unlinkat(d.fd(), name, 0))
}

// RemoveEmpty removes a subdirectory if it is empty.
func (d *Dir) RemoveEmpty(g lock.Guard, name string) error {
	g.Check()
	return d.error("remove", name, unix.Unlinkat(d.fd(), name, unix.AT_REMOVEDIR))
}

// Link gives a file a second name.
func (d *Dir) Link(g lock.Guard, name, second string) error {
	g.Check()
	return d.error("link", second, unix.Linkat(d.fd(), name, d.fd(), second, 0))
}

// Rename renames an entry, with the flags of renameat2.
func (d *Dir) Rename(g lock.Guard, from, to string, flags uint) error {
	g.Check()
	return d.error("rename", to, unix.Renameat2(d.fd(), from, d.fd(), to, flags))
}
