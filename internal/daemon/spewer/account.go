package spewer

import (
	"cmp"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"time"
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
	if time.Since(a.measured) > time.Second {
		a.used.Store(max(a.open, diskUse(a.home)))
		a.measured = time.Now()
	}
	if a.used.Load()+n > a.limits.Bytes {
		return fmt.Errorf("this user's files have reached the limit of %d bytes; run `perfspewd clean`, or raise --user-bytes", a.limits.Bytes)
	}
	return nil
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
		case strings.HasPrefix(entry.Name(), "jit-"):
			if info, err := entry.Info(); err == nil {
				size += info.Size()
			}
		}
		return nil
	})
	return size
}
