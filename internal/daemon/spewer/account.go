package spewer

import (
	"cmp"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/perfspewd/perfspewd/internal/dumpfile"
)

// An account holds one user to the limits.
type account struct {
	limits Limits
	home   string
	// A user works on two of each at most, which leaves room for others.
	batches, scans turns
	memory         atomic.Int64
	used           atomic.Int64 // at least the bytes in all files

	mu       sync.Mutex
	open     int64 // bytes in open files, which count even if they were removed
	measured time.Time
}

func (s *Spewer) account(uid int, home string) *account {
	s.mu.Lock()
	defer s.mu.Unlock()
	a := s.accounts[uid]
	if a == nil {
		limits := Limits{cmp.Or(s.limits.Bytes, DefaultLimits.Bytes), cmp.Or(s.limits.Memory, DefaultLimits.Memory)}
		a = &account{limits: limits, home: home, batches: make(turns, 2), scans: make(turns, 2)}
		a.used.Store(limits.Bytes) // so that the first write measures
		s.accounts[uid] = a
	}
	return a
}

// turns lets as many work at once as its capacity, in order of arrival.
type turns chan struct{}

// take waits for a turn, and returns the function that ends it.
func (t turns) take() (end func()) {
	t <- struct{}{}
	return func() { <-t }
}

// checkRoom reports whether n more bytes fit. At the limit, it looks again whether files were removed.
func (a *account) checkRoom(n int64) error {
	if a.used.Load()+n <= a.limits.Bytes {
		return nil
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.measure()
	switch limit := a.limits.Bytes; {
	case a.used.Load()+n <= limit:
		return nil
	case a.used.Load()-a.open < limit/100:
		return fmt.Errorf("the files of this user's running producers have reached the limit of %d bytes; "+
			"raise --user-bytes, or restart the producers and run `%s`", limit, cleanAll)
	default:
		return fmt.Errorf("this user's files have reached the limit of %d bytes; "+
			"run `%s` to remove those of exited producers, or raise --user-bytes", limit, cleanAll)
	}
}

const cleanAll = "perfspewd clean --older-than 0"

// measure looks at the directory, unless it has just done so. It needs a.mu.
func (a *account) measure() {
	if time.Since(a.measured) > time.Second {
		a.used.Store(max(a.open, diskUse(a.home)))
		a.measured = time.Now()
	}
}

// doubt makes the next measure look, however recent the last was.
func (a *account) doubt() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.measured = time.Time{}
}

// Room is what a user's producers may still take.
type Room struct {
	UID int `json:"uid"`
	// Bytes and Memory are what is left of the Limits.
	Bytes  int64 `json:"bytes"`
	Memory int64 `json:"memory"`
}

// Rooms measures anew the room of the chosen users who have had a producer. What was removed is theirs again at once.
func (s *Spewer) Rooms(chosen func(uid int) bool) []Room {
	s.mu.Lock()
	accounts := maps.Clone(s.accounts)
	s.mu.Unlock()
	rooms := []Room{}
	for _, uid := range slices.Sorted(maps.Keys(accounts)) {
		if a := accounts[uid]; chosen(uid) {
			a.doubt()
			a.mu.Lock()
			a.measure()
			a.mu.Unlock()
			bytes, memory := a.limits.Bytes-a.used.Load(), a.limits.Memory-a.memory.Load()
			rooms = append(rooms, Room{uid, max(bytes, 0), max(memory, 0)})
		}
	}
	return rooms
}

// DiskRoom returns the bytes that are free on the directory's file system, or 0 if that cannot be learnt.
func (s *Spewer) DiskRoom() int64 {
	var mount unix.Statfs_t
	_ = unix.Statfs(s.path, &mount)
	return int64(mount.Bavail) * mount.Bsize
}

// charge notes that open files have grown by n bytes, or that -n bytes are no longer in open files.
func (a *account) charge(n int64) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.open += n
	a.used.Add(max(n, 0))
}

func diskUse(home string) (size int64) {
	_ = filepath.WalkDir(home, func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
		case entry.IsDir() && path != home && !strings.HasPrefix(entry.Name(), processPrefix):
			return fs.SkipDir
		case strings.HasPrefix(entry.Name(), dumpfile.Prefix):
			if info, err := entry.Info(); err == nil {
				size += info.Size()
			}
		}
		return nil
	})
	return size
}
