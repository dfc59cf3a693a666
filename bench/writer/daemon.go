package main

import (
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"
	"time"

	"github.com/prometheus/procfs"

	"github.com/perfspewd/perfspewd/client"
	"github.com/perfspewd/perfspewd/internal/daemon"
	"github.com/perfspewd/perfspewd/internal/daemon/spewer"
	"github.com/perfspewd/perfspewd/perfmap"
)

// A server is a `perfspewd serve` of our own.
type server struct {
	daemon.Control
	dir     string
	process *exec.Cmd
}

func startDaemon() *server {
	dir := must(os.MkdirTemp("/tmp", "perfspewd-bench"))
	d := &server{Control: daemon.Control{Socket: filepath.Join(dir, "socket")}, dir: dir}
	d.process = exec.Command(*perfspewd, "serve", "--socket", d.Socket, "--dir", dir)
	d.process.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGTERM}
	check(d.process.Start())
	for start := time.Now(); d.Flush() != nil; time.Sleep(time.Millisecond) {
		if time.Since(start) > 10*time.Second {
			log.Fatal(d.Flush())
		}
	}
	return d
}

// removeFiles also makes sure that nothing was lost, which would be no way to be fast.
func (d *server) removeFiles() {
	for slices.ContainsFunc(must(d.Status()).Producers, func(p daemon.ProducerStatus) bool { return p.Running && p.PID != os.Getpid() }) {
		time.Sleep(time.Millisecond)
	}
	if lost := must(d.Status()).Totals.Lost; lost > 0 {
		log.Fatalf("the daemon lost %d functions", lost)
	}
	cleaner := spewer.Cleaner{Before: time.Now().Add(time.Hour), Removed: func(string, int64) {}}
	check(cleaner.Clean(d.dir))
	for _, path := range must(filepath.Glob(filepath.Join(d.dir, "*-*.*"))) {
		check(os.Remove(path))
	}
}

func (d *server) stop() {
	d.removeFiles()
	check(d.process.Process.Signal(syscall.SIGTERM))
	check(d.process.Wait())
	check(os.RemoveAll(d.dir))
	os.Remove(perfmap.Path(os.Getpid()))
}

func (d *server) status() procfs.ProcStatus {
	return must(must(procfs.NewProc(d.process.Process.Pid)).NewStatus())
}

func (d *server) wakeups() (n uint64) {
	for _, thread := range must(procfs.AllThreads(d.process.Process.Pid)) {
		n += must(thread.NewStatus()).TotalCtxtSwitches()
	}
	return n
}

func megabytes(n uint64) float64 { return float64(n) / 1e6 }

var daemonParts = []struct {
	title   string
	measure func(*server) string
}{
	{"idle daemon", measureIdle},
	{"lone function", func(d *server) string { return measureLatency(d, 100, 10*time.Millisecond) }},
	{"lone function after silence", func(d *server) string { return measureLatency(d, 10, 300*time.Millisecond) }},
	{"lone function beside a flood", measureBesideFlood},
	{"100,000 live functions", func(d *server) string { return measureScale(d, 100_000, 64) }},
	{"1,000,000 live functions", func(d *server) string { return measureScale(d, 1_000_000, 64) }},
	{"one address, 100,000 loads", func(d *server) string { return measureScale(d, 100_000, 0) }},
	{"one address, 1,000,000 loads", func(d *server) string { return measureScale(d, 1_000_000, 0) }},
}

func (d *server) connect() *client.Client { return must(client.Open(client.Options{Socket: d.Socket})) }

func measureIdle(d *server) string {
	c := d.connect()
	defer c.Close()
	check(c.Load("f", []byte{0}))
	time.Sleep(time.Second)
	before := d.wakeups()
	time.Sleep(3 * time.Second)
	return fmt.Sprintf("%d wake-ups in 3 s with a quiet producer, %.1f MB resident", d.wakeups()-before, megabytes(d.status().VmRSS))
}

// measureLatency times from a load to its line in the map, which is written last.
func measureLatency(d *server, count int, pause time.Duration) string {
	c := d.connect()
	defer c.Close()
	code := make([]byte, count)
	size := func() int64 { return must(os.Stat(perfmap.Path(os.Getpid()))).Size() }
	var delays []float64
	for i := range count {
		time.Sleep(pause + rand.N(10*time.Millisecond)) // out of step with the daemon's polling
		before, start := size(), time.Now()
		check(c.Load("lone", code[i:i+1]))
		for size() == before {
			_ = syscall.Nanosleep(&syscall.Timespec{Nsec: 50_000}, nil) // time.Sleep rounds up to a millisecond
		}
		delays = append(delays, time.Since(start).Seconds()*1000)
	}
	return fmt.Sprintf("in the files after %.1f ms (median of %d), %.1f ms at most", median(delays), count, slices.Max(delays))
}

func measureBesideFlood(d *server) string {
	flooder := d.command("c", workload{1_500_000, 64, 0, 1})
	check(flooder.Start())
	for !slices.ContainsFunc(must(d.Status()).Producers, func(p daemon.ProducerStatus) bool { return p.Functions > 0 }) {
		time.Sleep(time.Millisecond)
	}
	result := measureLatency(d, 40, 0)
	check(flooder.Process.Kill())
	if flooder.Wait() == nil {
		return result + " (the flood ended early)"
	}
	return result
}

func measureScale(d *server, count, stride int) string {
	c := d.connect()
	defer c.Close()
	before, start := d.status().RssAnon, time.Now()
	f := client.Function{Code: make([]byte, 64)}
	for i := range count {
		f.Name, f.Addr = "Baseline: render"+strconv.Itoa(i), uintptr(0x7f0000000000+i*stride)
		check(c.LoadFunction(&f))
	}
	check(c.Flush())
	elapsed, grown := time.Since(start), d.status().RssAnon-before
	return fmt.Sprintf("%d ns and %d bytes each, %.1f MB in all; a map of %d bytes",
		elapsed.Nanoseconds()/int64(count), grown/uint64(count), megabytes(grown), must(os.Stat(perfmap.Path(os.Getpid()))).Size())
}
