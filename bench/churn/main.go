// Command churn measures whether the daemon's costs follow the live code or all that ever was.
package main

import (
	"bufio"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/prometheus/procfs"

	"github.com/perfspewd/perfspewd/internal/daemon"
	"github.com/perfspewd/perfspewd/perfmap"
)

var (
	perfspewd = flag.String("perfspewd", "build/perfspewd", "the binary")
	program   = flag.String("jit", "build/bench-churn-c", "c/churn.c, compiled")
	most      = flag.Int("loads", 10_000_000, "the longest history")
)

const live = 10_000

// A jit is c/churn.c, with a daemon of its own.
type jit struct {
	dir         string
	daemon, cmd *exec.Cmd
	orders      io.WriteCloser
	answers     *bufio.Reader
}

func start() *jit {
	j := &jit{dir: must(os.MkdirTemp("/tmp", "perfspewd-bench"))}
	j.daemon = j.command(*perfspewd, "serve")
	check(j.daemon.Start())
	for begun := time.Now(); j.control().Flush() != nil; time.Sleep(time.Millisecond) {
		if time.Since(begun) > 10*time.Second {
			log.Fatal(j.control().Flush())
		}
	}
	j.cmd = j.command(*program)
	j.orders, j.answers, j.cmd.Stderr = must(j.cmd.StdinPipe()), bufio.NewReader(must(j.cmd.StdoutPipe())), os.Stderr
	check(j.cmd.Start())
	return j
}

func (j *jit) control() daemon.Control { return daemon.Control{Socket: filepath.Join(j.dir, "socket")} }

func (j *jit) command(name string, args ...string) *exec.Cmd {
	cmd := exec.Command(name, args...)
	cmd.Env = append(os.Environ(), "PERFSPEW_SOCKET="+j.control().Socket, "PERF_SPEW_DIR="+j.dir)
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGTERM}
	return cmd
}

func (j *jit) ask(verb string, n int) time.Duration {
	must(fmt.Fprintln(j.orders, verb, n))
	return time.Duration(must(strconv.Atoi(strings.TrimSpace(must(j.answers.ReadString('\n'))))))
}

func (j *jit) stop() {
	if lost := must(j.control().Status()).Totals.Lost; lost > 0 {
		log.Fatalf("the daemon lost %d functions", lost)
	}
	check(j.orders.Close())
	check(j.cmd.Wait())
	check(j.daemon.Process.Signal(syscall.SIGTERM))
	check(j.daemon.Wait())
	check(j.command(*perfspewd, "clean", "--older-than", "0").Run())
	check(os.RemoveAll(j.dir))
}

// record returns how much longer `record -p` takes than its window, and whether it named all JIT samples.
func (j *jit) record() (finish time.Duration, named bool) {
	const window = 300 * time.Millisecond
	j.ask("spin", 0)
	bundle, begun := filepath.Join(j.dir, "profile"), time.Now()
	if out, err := j.command(*perfspewd, "record", "-o", bundle, "-p", strconv.Itoa(j.cmd.Process.Pid),
		"--duration", window.String(), "--max-unnamed", "0").CombinedOutput(); err != nil {
		log.Printf("%v: %s", err, out)
		return 0, false
	}
	finish = time.Since(begun) - window
	j.ask("grow", 0)
	stacks := string(must(os.ReadFile(filepath.Join(bundle, "stacks.folded"))))
	check(os.RemoveAll(bundle))
	return finish, strings.Contains(stacks, "oldest") && strings.Contains(stacks, "newest")
}

func median(times []time.Duration) float64 {
	slices.Sort(times)
	return times[len(times)/2].Seconds() * 1000
}

// compare takes turns between two JITs, and moves the old one through the daemon's cycle of checkpoints.
func compare(fresh, old *jit, loads int) {
	var forks, finishes [2][]time.Duration
	allNamed := true
	for range 7 {
		old.ask("churn", 1500)
		for i, j := range []*jit{fresh, old} {
			forks[i] = append(forks[i], j.ask("fork", 3))
			finish, named := j.record()
			finishes[i], allNamed = append(finishes[i], finish), allNamed && named
		}
	}
	peak := must(must(procfs.NewProc(old.daemon.Process.Pid)).NewStatus()).VmHWM
	fmt.Printf("After %d loads, with %d live:\n", loads, live)
	fmt.Printf("  the daemon's peak memory: %.1f MB (target: under 60), with a map of %.1f MB\n",
		float64(peak)/1e6, float64(must(os.Stat(perfmap.Path(old.cmd.Process.Pid))).Size())/1e6)
	for i, times := range [][2][]time.Duration{forks, finishes} {
		fmt.Printf("  %s: %.1f ms, and %.1f ms when fresh: %.2f times (target: 2 at most)\n",
			[]string{"a fork", "record -p beyond its window"}[i],
			median(times[1]), median(times[0]), median(times[1])/median(times[0]))
	}
	fmt.Printf("  record -p named all samples: %v (target: true)\n", allNamed)
}

func main() {
	flag.Parse()
	fresh, old := start(), start()
	fresh.ask("churn", live)
	done := 0
	for loads := 1_000_000; loads <= *most; loads, done = 10*loads, loads {
		old.ask("churn", loads-done)
		syscall.Sync() // writeback would disturb both
		compare(fresh, old, loads)
	}
	fresh.stop()
	old.stop()

	large := start()
	large.ask("grow", 1_000_000)
	var flushes []time.Duration
	for range 21 {
		flushes = append(flushes, large.ask("reuse", 1))
	}
	fmt.Printf("A flush after a reuse among 1000000 functions: %.2f ms, and %.2f ms at most (target: under 20)\n",
		median(flushes), slices.Max(flushes).Seconds()*1000)
	large.stop()
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}
