// Package lock holds the two locks that keep output files whole: a global lock
// within a process, and a file lock between processes.
package lock

import (
	"sync"
	"sync/atomic"
)

var (
	global sync.Mutex
	turn   atomic.Uint64 // odd while the lock is held
)

// A Guard is proof that the global lock is held. A function that writes takes
// one as an argument, and calls [Guard.Check]. Only [Do] can make one that
// passes, and it does so until Do returns.
type Guard struct{ turn uint64 }

// Check panics unless the call of [Do] that made g is still running.
func (g Guard) Check() {
	if g.turn == 0 || g.turn != turn.Load() {
		panic("lock: a write without the global lock")
	}
}

// Do runs f under the global lock, and returns its error. Waiters get their
// turn, so a caller that keeps each f short starves no one. Do is not reentrant.
func Do(f func(Guard) error) error {
	global.Lock()
	defer global.Unlock()
	defer turn.Add(1)
	return f(Guard{turn.Add(1)})
}
