package main

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"time"
)

// A pool has this many runs of each plant, and twice as many of the unchanged job.
const rounds = 6

const unchanged, busy = "unchanged", "busy"

func (p plant) name() string { return cmp.Or(p.kind, unchanged) }

// pool returns the folder of a job's bundles, which it records unless the cache has them.
func (j job) pool() (string, error) {
	sum := sha256.Sum256(fmt.Append(nil, j.command, j.plants))
	pool := filepath.Join(*cache, fmt.Sprintf("%s-%x", j.Name, sum[:4]))
	if _, err := os.Stat(pool); err == nil && !*fresh {
		return pool, nil
	}
	log.Printf("recording %s into %s", j.Name, pool)
	older, _ := filepath.Glob(filepath.Join(*cache, j.Name+"-*"))
	for _, dir := range older {
		os.RemoveAll(dir)
	}
	checkouts, err := os.MkdirTemp("", "bench-diff")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(checkouts)
	if err := j.recordAll(checkouts, pool+".partial"); err != nil {
		return "", err
	}
	return pool, os.Rename(pool+".partial", pool)
}

func (j job) recordAll(checkouts, pool string) error {
	turns := append([]plant{{}}, j.plants...)
	for _, p := range turns {
		if err := j.install(filepath.Join(checkouts, p.name()), p); err != nil {
			return err
		}
	}
	record := func(checkout, bundle string) error {
		_, err := run(filepath.Join(checkouts, checkout),
			append([]string{*perfspewd, "record", "--append", "-o", filepath.Join(pool, bundle), "--"},
				j.command...)...)
		return err
	}
	turns = slices.Insert(turns, 1+len(j.plants)/2, plant{})
	for range rounds {
		for _, p := range turns {
			if err := record(p.name(), p.name()); err != nil {
				return err
			}
		}
	}
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	go keepBusy(ctx)
	for range 2 * runsASide {
		if err := record(unchanged, busy); err != nil {
			return err
		}
	}
	return nil
}

// keepBusy works through more memory than a cache holds, for three quarters of
// the time and in bursts about as long as a run: a steady load would be easier.
func keepBusy(ctx context.Context) {
	memory := make([]byte, 256<<20)
	for ctx.Err() == nil {
		for end := time.Now().Add(rand.N(3 * time.Second)); time.Now().Before(end) && ctx.Err() == nil; {
			for range 10_000 {
				memory[rand.N(len(memory))]++
			}
		}
		time.Sleep(rand.N(time.Second))
	}
}
