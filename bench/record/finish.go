package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/perfspewd/perfspewd/internal/profile/bundle"
)

// shortestPeriod leaves the job most of its time between samples.
const shortestPeriod = 30 * time.Microsecond

// measureFinish times the way from a job's exit to something to read.
func measureFinish(dir string) error {
	for _, size := range []struct {
		jobs    string
		samples int
		target  float64
	}{{*jobs, *fewSamples, 1}, {*longJobs, *manySamples, 0.5}} {
		fmt.Printf("To the finished bundle at about %d samples, over samply import; the target is %g at most\n",
			size.samples, size.target)
		if err := eachJob(dir, size.jobs, func(j *job) error { return j.finish(size.samples) }); err != nil {
			return err
		}
	}
	return nil
}

// finish samples faster than `record` does by default, to get a long job's samples from a short one.
func (j *job) finish(samples int) error {
	n := j.repeats(time.Duration(samples) * shortestPeriod)
	period := fmt.Sprint("-c", int64(j.once)*int64(n)/int64(samples))

	err := run(j.dir, *perfspewd, slices.Concat([]string{"record", "-o", "live", "--perf-arg=" + period, "--"},
		j.command(n))...)
	ended := time.Now()
	if j.failed("live", err) {
		return err
	}
	exited, err := os.Stat(filepath.Join(j.dir, "exited"))
	if err != nil {
		return err
	}
	live := ended.Sub(exited.ModTime())

	// samply reads stock perf's recording of the same job, and so does `report`.
	defer j.removeMaps()
	stock := []string{"record", "-o", "perf.data", "-k", "mono", "-g", "-e", "cpu-clock", period, "-m", "4M", "-B",
		"-N", "--no-bpf-event", "--"}
	if err := run(j.dir, "perf", append(stock, j.command(n, j.perfFlags...)...)...); err != nil {
		return err
	}
	peer, err := measured(j.dir, *samply, "import", "--save-only", "perf.data")
	if err != nil {
		return err
	}
	report, err := measured(j.dir, *perfspewd, "report", "-o", "stored", "perf.data")
	if j.failed("stored", err) {
		return err
	}
	fmt.Printf("  %-7s samply %5.2f s", j.Name, peer.wall.Seconds())
	for _, way := range []struct {
		name, dir string
		took      time.Duration
	}{{"record, from the exit", "live", live}, {"report of samply's file", "stored", report.wall}} {
		b, err := bundle.Open(filepath.Join(j.dir, way.dir))
		if err != nil {
			return err
		}
		fmt.Printf("   %s: %5.2f s = %.2f (%d samples)", way.name, way.took.Seconds(),
			way.took.Seconds()/peer.wall.Seconds(), max(b.Samples, b.SamplesTaken))
	}
	fmt.Println()
	return nil
}

// failed passes over a loss of under 2%, which stock perf also has at these rates.
func (j *job) failed(dir string, err error) bool {
	b, openErr := bundle.Open(filepath.Join(j.dir, dir))
	return err != nil && (openErr != nil || b.LostRecords == 0 || b.LostRecords > b.Samples/50)
}
