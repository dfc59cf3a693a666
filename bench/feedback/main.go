// Command feedback measures the feedback probes, the report and the example's
// tiers. Run it with `make bench-feedback`.
package main

import (
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/perfspewd/perfspewd/client"
	"github.com/perfspewd/perfspewd/internal/daemon"
	"github.com/perfspewd/perfspewd/internal/daemon/slabsaver"
)

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}

// median returns the median time of some runs, by a clock.
func median(clock int32, rounds int, run func()) time.Duration {
	times := make([]time.Duration, rounds)
	for i := range times {
		var start, end unix.Timespec
		check(unix.ClockGettime(clock, &start))
		run()
		check(unix.ClockGettime(clock, &end))
		times[i] = time.Duration(end.Nano() - start.Nano())
	}
	slices.Sort(times)
	return times[rounds/2]
}

func main() {
	dir := must(os.MkdirTemp("", "feedback"))
	defer os.RemoveAll(dir)
	d := must(daemon.Start(daemon.Options{
		Socket: filepath.Join(dir, "socket"), Dir: dir, Mode: client.Src, Extensions: []daemon.Extension{slabsaver.New()},
	}))
	defer func() {
		d.Close()
		for _, p := range d.Status().Producers {
			for _, file := range p.Files {
				os.Remove(file)
			}
		}
	}()
	check(os.Setenv("PERFSPEW_SOCKET", d.Socket()))

	parts := []struct {
		name string
		run  func(dir string)
	}{{"probes", probes}, {"report", report}, {"tiers", tiers}}
	for _, part := range parts {
		if len(os.Args) == 1 || slices.Contains(os.Args[1:], part.name) {
			part.run(dir)
			fmt.Println()
		}
	}
}

func tiers(dir string) {
	saved := filepath.Join(dir, "warm")
	run := func(rounds int, args ...string) float64 {
		return median(unix.CLOCK_MONOTONIC, rounds, func() { check(exec.Command("build/shapes", args...).Run()) }).Seconds()
	}
	first := run(1, "-tier", "1")
	fmt.Printf("| examples/shapes | seconds | times faster |\n|---|---|---|\n| first tier only | %.2f | 1 |\n", first)
	second := run(3, "-save", saved)
	fmt.Printf("| both tiers | %.2f | %.1f |\n", second, first/second)
	warm := run(3, "-warm", saved)
	fmt.Printf("| both tiers, warm start | %.2f | %.1f |\n", warm, first/warm)
}
