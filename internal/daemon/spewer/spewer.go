// Package spewer owns the output files and the order in which they are written.
// Every source of functions goes through a Batch of an Output.
package spewer

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/perfspewd/perfspewd/internal/daemon/safefile"
	"github.com/perfspewd/perfspewd/lock"
)

// Limits bound what one user's producers take. Zero means the default.
type Limits struct {
	// Bytes is the size of the user's files in the directory.
	Bytes int64
	// Memory is what the daemon holds of running producers' functions. It also bounds their perf maps.
	Memory int64
}

// DefaultLimits are far above what any JIT has been seen to need.
var DefaultLimits = Limits{Bytes: 64 << 30, Memory: 4 << 30}

// A Spewer owns an output directory.
type Spewer struct {
	path     string
	limits   Limits
	progress func()
	unlock   func()
	batches  turns // bounds the memory of all producers together

	mu       sync.Mutex
	accounts map[int]*account // by uid
}

// New takes over an existing directory. It calls progress often while it gets work done.
func New(dir string, limits Limits, progress func()) (*Spewer, error) {
	// perf records a dump's real path, and opens IR files from anywhere.
	path, err := filepath.EvalSymlinks(dir)
	if err == nil {
		path, err = filepath.Abs(path)
	}
	if err != nil {
		return nil, err
	}
	var mount unix.Statfs_t
	if unix.Statfs(path, &mount) == nil && mount.Flags&unix.ST_NOEXEC != 0 {
		return nil, fmt.Errorf("%s is on a noexec mount, and perf finds a dump only if the JIT maps it executable; choose another directory", path)
	}
	unlock, err := lock.Path(filepath.Join(path, ".perfspewd.lock"))
	if errors.Is(err, lock.ErrHeld) {
		return nil, fmt.Errorf("another perfspewd writes to %s; stop it or choose another directory (%w)", path, err)
	} else if err != nil {
		return nil, err
	}
	return &Spewer{path: path, limits: limits, progress: progress, unlock: unlock, batches: make(turns, 4), accounts: map[int]*account{}}, nil
}

// Dir returns the directory's real path.
func (s *Spewer) Dir() string { return s.path }

// Close gives up the directory. Every Output must be closed.
func (s *Spewer) Close() { s.unlock() }

// home opens the directory for a user's files: a private one for each user but
// our own, as `perf inject` writes beside the dump.
func (s *Spewer) home(owner safefile.Owner) (*safefile.Dir, error) {
	top, err := safefile.OpenDir(s.path, owner)
	if err != nil || owner.UID == os.Geteuid() {
		return top, err
	}
	defer top.Close()
	return makeSub(top, userPrefix+strconv.Itoa(owner.UID), owner)
}

// The names of subdirectories start with these.
const userPrefix, processPrefix = "uid-", "pid-"

// makeSub opens or makes a subdirectory, under another name if someone has planted that one.
func makeSub(parent *safefile.Dir, name string, owner safefile.Owner) (sub *safefile.Dir, err error) {
	for _, suffix := range []string{"", "-1", "-" + rand.Text()} {
		if sub, err = parent.Sub(name+suffix, owner); errors.Is(err, fs.ErrNotExist) {
			_ = lock.Do(func(g lock.Guard) error {
				sub, err = parent.MakeSub(g, name+suffix, owner)
				return nil
			})
		}
		if !errors.Is(err, safefile.ErrForeign) {
			break
		}
	}
	return sub, err
}
