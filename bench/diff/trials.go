package main

import (
	"fmt"
	"log"
	"math/rand/v2"
	"path/filepath"
	"runtime"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/perfspewd/perfspewd/internal/profile/bundle"
	"github.com/perfspewd/perfspewd/internal/profile/diff"
)

// A rate is how often something held.
type rate struct{ held, of int }

func (r *rate) add(held bool) {
	if r.of++; held {
		r.held++
	}
}

func (r rate) String() string {
	if r.of == 0 {
		return ""
	}
	return fmt.Sprintf("%.1f%%", 100*float64(r.held)/float64(r.of))
}

// totals are the rates over all jobs.
type totals struct{ alarms, busyAlarms, caught, named rate }

func (r *rate) merge(other rate) { r.held, r.of = r.held+other.held, r.of+other.of }

// try compares draws from a job's pool, and prints a row for each bundle.
func (j job) try(pool string, all *totals) error {
	load := func(name string) (in diff.Input, err error) {
		in.Bundle, in.Profile, err = bundle.Load(filepath.Join(pool, name))
		return in, err
	}
	base, err := load(unchanged)
	if err != nil {
		return err
	}
	for _, p := range append([]plant{{}, {kind: busy}}, j.plants...) {
		changed, err := load(p.name())
		if err != nil {
			return err
		}
		sides := [2]diff.Input{base, changed}
		if p.file == "" {
			sides[0] = changed
		}
		failed, named, err := j.tryPlant(p, sides)
		switch {
		case err != nil:
			return err
		case p.kind == busy:
			all.busyAlarms.merge(failed)
		case p.file == "":
			all.alarms.merge(failed)
		default:
			all.caught.merge(failed)
			all.named.merge(named)
		}
	}
	return nil
}

func (j job) tryPlant(p plant, sides [2]diff.Input) (failed, named rate, err error) {
	pair, err := diff.Match(sides[0], sides[1])
	if err != nil {
		return failed, named, err
	}
	var detectable float64
	wrongs := map[string]int{}
	count := func(r *diff.Result) {
		failed.add(r.Fails())
		detectable += r.CPU.Detectable / float64(*draws)
		right := r.Fails() && len(r.Grown) > 0 && r.Grown[0].Function == p.culprit
		if p.culprit != "" {
			named.add(right)
		}
		if wrong := r.Fails() != (p.file != "") || p.culprit != "" && !right; wrong && *verbose {
			answer := string(r.Verdict)
			for _, c := range r.Grown[:min(2, len(r.Grown))] {
				answer += ", " + c.Function
			}
			wrongs[answer]++
		}
	}
	var mu sync.Mutex
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	random := rand.New(rand.NewPCG(1, 2))
	for range *draws {
		// Two sides from one bundle share no run.
		a, b := random.Perm(len(sides[0].Bundle.Runs)), random.Perm(len(sides[1].Bundle.Runs))
		if sides[0] == sides[1] {
			b = a[*runs:]
		}
		group.Go(func() error {
			r := pair.Compare(diff.Options{Threshold: *threshold, Runs: [2][]int{a[:*runs], b[:*runs]}})
			mu.Lock()
			defer mu.Unlock()
			count(r)
			return nil
		})
	}
	_ = group.Wait() // None fails.
	if len(wrongs) > 0 {
		log.Println("wrong answers:", wrongs)
	}
	size, written := "", ""
	if p.file != "" {
		size, written = describeSize(p, pair.Compare(diff.Options{Threshold: *threshold})), "before"
	}
	if p.late {
		written = "after"
	}
	fmt.Printf("| %s |\n", strings.Join([]string{j.Name, p.name(), written, size, fmt.Sprintf("%.1f%%", detectable),
		failed.String(), named.String()}, " | "))
	return failed, named, nil
}

// describeSize says how large a plant came out, over all runs.
func describeSize(p plant, r *diff.Result) string {
	size := fmt.Sprintf("CPU %+.1f%%, wall %+.1f%%", r.CPU.Growth, r.Wall.Growth)
	if p.culprit != "" {
		var explained float64
		for _, c := range r.Grown {
			explained += c.JobPercent
		}
		size += fmt.Sprintf(", functions %+.1f%%", explained)
	}
	return size
}
