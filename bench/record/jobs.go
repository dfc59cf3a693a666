package main

import (
	_ "embed"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/perfspewd/perfspewd/internal/testenv/programs"
)

//go:embed job.py
var jobPy string

// A job is a real program, which is run again and again to make it long enough.
type job struct {
	programs.Program
	// peer is the runtime's own profiler, which peerFlags turn on.
	peer      string
	peerFlags []string
	// perfFlags make the runtime name its code for stock perf.
	perfFlags []string

	dir  string
	once time.Duration // The CPU time of one run.
}

func allJobs() []*job {
	const source = `#include <regex>\nbool f(const char *s) { return std::regex_match(s, std::regex(s)); }\n`
	return []*job{
		{Program: programs.H2, peer: "JFR", peerFlags: []string{"-XX:StartFlightRecording=settings=profile,filename=out.jfr"},
			perfFlags: []string{"-XX:+PreserveFramePointer", "-XX:+UnlockDiagnosticVMOptions",
				"-XX:+DumpPerfMapAtExit"}},
		{Program: programs.TSC, peer: "node --cpu-prof", peerFlags: []string{"--cpu-prof"},
			perfFlags: []string{"--perf-prof", "--interpreted-frames-native-stack"}},
		{Program: programs.Program{Name: "python", Command: []string{*python, "-c", jobPy}},
			perfFlags: []string{"-Xperf"}},
		// The C++ program is GCC's compiler, which has no frame pointers.
		{Program: programs.Program{Name: "g++",
			Command: []string{"sh", "-c", `printf "$0" | g++ -xc++ -O2 -S -o /dev/null -`, source}}},
	}
}

// eachJob installs the named jobs under dir, and runs each once before it is measured.
func eachJob(dir, names string, measure func(*job) error) error {
	for _, j := range allJobs() {
		if !slices.Contains(strings.Split(names, ","), j.Name) {
			continue
		}
		j.dir = filepath.Join(dir, j.Name)
		if err := j.Install(j.dir); err != nil {
			return err
		}
		first, err := measured(j.dir, j.Command...)
		if err != nil {
			return err
		}
		j.once = first.cpu
		if err := measure(j); err != nil {
			return fmt.Errorf("%s: %w", j.Name, err)
		}
		if err := os.RemoveAll(j.dir); err != nil {
			return err
		}
	}
	return nil
}

// repeats returns how many runs take at least so much CPU time.
func (j *job) repeats(least time.Duration) int {
	return int(math.Ceil(float64(least) / float64(j.once)))
}

// command runs the program so many times, with flags for its runtime. It lists
// the processes in the file "pids", and makes the file "exited" at its end.
func (j *job) command(repeats int, flags ...string) []string {
	const script = `i=0; while [ $((i+=1)) -le $0 ]; do "$@" & echo $! >>pids; wait $! || exit; done; : >exited`
	return slices.Concat([]string{"sh", "-c", script, strconv.Itoa(repeats)}, j.Command[:1], flags, j.Command[1:])
}

// removeMaps removes the perf maps that the job left in /tmp.
func (j *job) removeMaps() {
	pids, _ := os.ReadFile(filepath.Join(j.dir, "pids"))
	for pid := range strings.FieldsSeq(string(pids)) {
		os.Remove("/tmp/perf-" + pid + ".map")
	}
	os.Remove(filepath.Join(j.dir, "pids"))
}
