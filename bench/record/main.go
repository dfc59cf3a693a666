// Command record measures what `perfspewd record` costs. Its arguments name the
// measurements; docs/benchmarks.md has the method.
package main

import (
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"time"
)

var (
	perfspewd   = flag.String("perfspewd", "build/perfspewd", "the binary")
	node        = flag.String("node", "node", "the node to profile")
	python      = flag.String("python", "python3", "the Python to profile")
	samply      = flag.String("samply", "samply", "the peer")
	jobs        = flag.String("jobs", "h2,tsc,python,g++", "cpu, finish: the programs")
	length      = flag.Duration("length", 10*time.Second, "cpu: the least CPU time of a job")
	rounds      = flag.Int("rounds", 1, "cpu: how often each way is run")
	longJobs    = flag.String("long-jobs", "tsc", "finish: the programs for the larger size")
	fewSamples  = flag.Int("few", 25_000, "finish: the samples of the smaller size")
	manySamples = flag.Int("many", 500_000, "finish: the samples of the larger size; memory: the stacks")
)

func main() {
	log.SetFlags(0)
	if filepath.Base(os.Args[0]) == "perf" {
		if err := replay(); err != nil {
			log.Fatal(err)
		}
		return
	}
	flag.Parse()
	measures := map[string]func(dir string) error{
		"cpu": measureCPU, "finish": measureFinish, "memory": measureMemory, "idle": measureIdle, "code": measureCode,
	}
	if flag.NArg() == 0 || slices.ContainsFunc(flag.Args(), func(name string) bool { return measures[name] == nil }) {
		log.Fatal("usage: record [flags] {cpu|finish|memory|idle|code}...")
	}
	for _, name := range flag.Args() {
		if err := inTempDir(measures[name]); err != nil {
			log.Fatal(err)
		}
	}
}

func inTempDir(measure func(dir string) error) (err error) {
	if *perfspewd, err = filepath.Abs(*perfspewd); err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "bench-record")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	return measure(dir)
}

// A cost is that of a command with all its descendants.
type cost struct {
	wall, cpu time.Duration
	peak      int64 // The resident bytes of the largest process.
}

func measured(dir string, command ...string) (cost, error) {
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Dir = dir
	start := time.Now()
	output, err := cmd.CombinedOutput()
	if err != nil {
		err = fmt.Errorf("%s: %w\n%s", cmd, err, output)
	}
	state := cmd.ProcessState
	if state == nil {
		return cost{}, err
	}
	return cost{time.Since(start), state.UserTime() + state.SystemTime(),
		state.SysUsage().(*syscall.Rusage).Maxrss << 10}, err
}

func run(dir, program string, args ...string) error {
	_, err := measured(dir, append([]string{program}, args...)...)
	return err
}
