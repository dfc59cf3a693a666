package lock_test

import (
	"errors"
	"fmt"
	"io/fs"
	"log"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/perfspewd/perfspewd/internal/testenv"
	"github.com/perfspewd/perfspewd/lock"
)

func ExampleDo() {
	// A function that takes a Guard cannot be called without the lock.
	write := func(g lock.Guard, line string) error {
		g.Check()
		_, err := fmt.Println(line)
		return err
	}
	if err := lock.Do(func(g lock.Guard) error { return write(g, "1000 40 fib") }); err != nil {
		log.Fatal(err)
	}
	// Output: 1000 40 fib
}

func TestDoExcludes(t *testing.T) {
	var all sync.WaitGroup
	count := 0
	for range 8 {
		all.Go(func() {
			for range 1000 {
				_ = lock.Do(func(lock.Guard) error { count++; return nil })
			}
		})
	}
	if all.Wait(); count != 8000 {
		t.Error(count)
	}
}

func TestOnlyTheRunningDosGuardPasses(t *testing.T) {
	passes := func(g lock.Guard) (ok bool) {
		defer func() { ok = recover() == nil }()
		g.Check()
		return
	}
	var kept lock.Guard
	for range 2 {
		_ = lock.Do(func(g lock.Guard) error {
			if !passes(g) || passes(kept) {
				t.Errorf("its own passes: %v, and another: %v", passes(g), passes(kept))
			}
			kept = g
			return nil
		})
		if passes(kept) || passes(lock.Guard{}) {
			t.Error("a guard passes without the lock")
		}
	}
}

func TestPathHasOneHolderAndLeavesNoFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "lock")
	for range 2 {
		unlock, err := lock.Path(path)
		testenv.Check(t, err)
		if _, err := lock.Path(path); !errors.Is(err, lock.ErrHeld) {
			t.Errorf("a second holder: %v", err)
		}
		unlock()
	}
	if _, err := os.Lstat(path); !errors.Is(err, fs.ErrNotExist) {
		t.Error(err)
	}
}
