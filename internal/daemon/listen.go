package daemon

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/perfspewd/perfspewd/internal/wire"
	"github.com/perfspewd/perfspewd/lock"
)

// maxSocketPath is what fits in a sockaddr_un.
const maxSocketPath = 107

// makeDir makes a directory for the socket or the files. Under root, users
// must be able to reach their own subdirectories.
func makeDir(path string) error {
	uid := os.Geteuid()
	perm := fs.FileMode(0o700)
	if uid == 0 {
		perm = 0o755
	}
	if _, err := os.Lstat(path); errors.Is(err, fs.ErrNotExist) {
		if err := makeDir(filepath.Dir(filepath.Clean(path))); err != nil {
			return err
		}
		if err := os.Mkdir(path, perm); err == nil {
			return os.Chmod(path, perm) // whatever the umask
		} else if !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	// Anyone could have made the default path in /tmp.
	if info, err := os.Lstat(path); err != nil {
		return err
	} else if path == wire.DefaultDir(uid) && int(info.Sys().(*syscall.Stat_t).Uid) != uid {
		return fmt.Errorf("%s belongs to another user; remove it, or choose a socket and a directory elsewhere", path)
	}
	return nil
}

func listen(path string) (l *net.UnixListener, unlock func(), err error) {
	if len(path) > maxSocketPath {
		return nil, nil, fmt.Errorf("the socket's path has %d bytes, and the limit is %d; choose a shorter one", len(path), maxSocketPath)
	}
	if err := makeDir(filepath.Dir(path)); err != nil {
		return nil, nil, err
	}
	unlock, err = lock.Path(path + ".lock")
	if errors.Is(err, lock.ErrHeld) {
		return nil, nil, fmt.Errorf("another perfspewd listens on %s; use it, stop it, or choose another socket (%w)", path, err)
	} else if err != nil {
		return nil, nil, err
	}
	if l, err = bind(path); err != nil {
		unlock()
		return nil, nil, err
	}
	return l, unlock, nil
}

func bind(path string) (*net.UnixListener, error) {
	if info, err := os.Lstat(path); err == nil {
		if info.Mode().Type() != fs.ModeSocket {
			return nil, fmt.Errorf("%s exists and is not a socket; choose another path", path)
		}
		if conn, err := wire.Dial(path); err == nil { // systemd, for one, takes no lock
			conn.Close()
			return nil, fmt.Errorf("another program listens on %s; stop it, or choose another socket", path)
		}
		if err := os.Remove(path); err != nil {
			return nil, err
		}
	}
	l, err := net.ListenUnix("unix", &net.UnixAddr{Name: path})
	if err != nil {
		return nil, err
	}
	// Who is served depends on the peer's credentials, not on this mode. The
	// path is not followed, in case its directory is someone else's.
	if handle, err := os.OpenFile(path, unix.O_PATH|unix.O_NOFOLLOW, 0); err == nil {
		defer handle.Close()
		if info, err := handle.Stat(); err == nil && info.Mode().Type() == fs.ModeSocket {
			_ = os.Chmod(fmt.Sprintf("/proc/self/fd/%d", handle.Fd()), 0o666)
		}
	}
	return l, nil
}
