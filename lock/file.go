package lock

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"
)

// ErrHeld means that another open file holds the lock.
var ErrHeld = errors.New("locked by another process")

// File takes an exclusive advisory lock on an open file or directory, without
// waiting. The lock ends when f is closed, so it never outlives its process.
func File(f *os.File) error {
	err := unix.Flock(int(f.Fd()), unix.LOCK_EX|unix.LOCK_NB)
	if errors.Is(err, unix.EWOULDBLOCK) {
		err = ErrHeld
	}
	if err != nil {
		return &fs.PathError{Op: "lock", Path: f.Name(), Err: err}
	}
	return nil
}

// Path locks a file that it makes for the purpose, and returns a function that
// removes and unlocks it. With [ErrHeld], the error gives the holder's pid.
func Path(path string) (unlock func(), err error) {
	for {
		f, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|unix.O_NOFOLLOW|unix.O_NONBLOCK, 0o600)
		if err != nil {
			return nil, err
		}
		if err := File(f); err != nil {
			err = withHolder(err, f)
			f.Close()
			return nil, err
		}
		// The last holder may have removed the file since it was opened.
		locked, _ := f.Stat()
		if named, err := os.Lstat(path); err == nil && os.SameFile(locked, named) {
			_ = f.Chmod(0o600) // whatever the umask, so that the next holder can open it after a crash
			// A record lock writes nothing, and lets the kernel tell others our pid.
			_ = unix.FcntlFlock(f.Fd(), unix.F_SETLK, &unix.Flock_t{Type: unix.F_WRLCK})
			return func() {
				os.Remove(path)
				f.Close()
			}, nil
		}
		f.Close()
	}
}

func withHolder(err error, f *os.File) error {
	holder := unix.Flock_t{Type: unix.F_WRLCK}
	if unix.FcntlFlock(f.Fd(), unix.F_GETLK, &holder) != nil || holder.Pid <= 0 {
		return err
	}
	return fmt.Errorf("%w, pid %d", err, holder.Pid)
}
