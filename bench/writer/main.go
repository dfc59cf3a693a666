// Command writer measures what each way of writing a jitdump and a perf map
// costs a JIT, and how the daemon behaves at rest and at scale.
package main

import (
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"text/tabwriter"
	"time"

	"github.com/perfspewd/perfspewd/internal/daemon"
	"github.com/perfspewd/perfspewd/internal/wire"
)

var (
	perfspewd = flag.String("perfspewd", "build/perfspewd", "the daemon's binary")
	cWriter   = flag.String("c", "build/bench-writer-c", "c/writer.c, compiled")
	rounds    = flag.Int("rounds", 9, "how many runs each median is taken from")
	only      = flag.String("only", "", "run only the parts whose title has this `text`")
)

// A workload is count functions of size bytes and 24 lines each.
type workload struct {
	count, size int
	pause       time.Duration
	threads     int
}

// A result is in nanoseconds: to connect, in the JIT per function, the same at
// p99.9, and per function until all are in the files.
type result struct{ connect, call, tail, written float64 }

type row struct {
	title string
	workload
	mode    wire.Mode
	writers []string
	figure  func(result) float64
}

var writers = []string{"buffered", "direct", "socket", "c", "go"}

func call(r result) float64 { return r.call }

var (
	burst = workload{2000, 512, 0, 1}
	paced = workload{2000, 512, 200 * time.Microsecond, 1}
	rows  = []row{
		{"burst of 2,000", burst, wire.ModeSrc, writers, call},
		{"one per 200 µs", paced, wire.ModeSrc, writers, call},
		{"one per 200 µs, p99.9", paced, wire.ModeSrc, writers, func(r result) float64 { return r.tail }},
		{"burst, 64 bytes", workload{2000, 64, 0, 1}, wire.ModeSrc, writers, call},
		{"burst, 64 KiB", workload{2000, 64 << 10, 0, 1}, wire.ModeSrc, writers, call},
		{"one per 2 ms, 64 KiB", workload{100, 64 << 10, 2 * time.Millisecond, 1}, wire.ModeSrc, writers, call},
		{"burst, 8 threads", workload{2000, 512, 0, 8}, wire.ModeSrc, writers, call},
		{"burst, recorder in ir mode", burst, wire.ModeIR, []string{"", "", "", "c-ir", "go-ir"}, call},
		{"200,000 until in the files", workload{200_000, 512, 0, 1}, wire.ModeSrc, writers, func(r result) float64 { return r.written }},
		{"mode off", workload{20_000_000, 0, 0, 1}, wire.ModeOff, []string{"", "", "", "c", "go"}, call},
		{"connecting", workload{1, 512, 0, 1}, wire.ModeSrc, writers, func(r result) float64 { return r.connect }},
	}
)

func main() {
	flag.Parse()
	if args := flag.Args(); len(args) == 6 { // as c/writer.c
		number := func(i int) int { return must(strconv.Atoi(args[i])) }
		runGoClient(args[0], workload{number(2), number(3), time.Duration(number(4)), number(5)})
		return
	}
	syscall.Sync() // writeback of earlier files would disturb the first rows
	compareWriters()
	for _, part := range daemonParts {
		if strings.Contains(part.title, *only) {
			d := startDaemon()
			fmt.Printf("%s: %s\n", part.title, part.measure(d))
			d.stop()
		}
	}
}

func compareWriters() {
	d := startDaemon()
	defer d.stop()
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', tabwriter.AlignRight)
	defer table.Flush()
	fmt.Fprintf(table, "ns, median of %d\tbuffered\tdirect\tsocket\tC\tGo\tbuffered/C\tdirect/C\tGo/C\t\n", *rounds)
	for _, r := range rows {
		if !strings.Contains(r.title, *only) {
			continue
		}
		check(d.Set(daemon.Setting{Mode: r.mode}))
		samples := make([][]float64, len(r.writers))
		for range *rounds { // in turns, so that drift hits all alike
			for i, writer := range r.writers {
				if writer != "" {
					samples[i] = append(samples[i], r.figure(d.run(writer, r.workload)))
					d.removeFiles()
				}
			}
		}
		var m []float64
		for _, s := range samples {
			m = append(m, median(s))
		}
		fmt.Fprintf(table, "%s\t", r.title)
		for _, v := range append(m, m[0]/m[3], m[1]/m[3], m[4]/m[3]) {
			fmt.Fprintf(table, "%s\t", format(v))
		}
		fmt.Fprintln(table)
	}
}

func format(v float64) string {
	switch {
	case v == 0:
		return "-"
	case v < 50:
		return fmt.Sprintf("%.2f", v)
	}
	return fmt.Sprintf("%.0f", v)
}

func median(samples []float64) float64 {
	if len(samples) == 0 {
		return 0
	}
	slices.Sort(samples)
	return samples[len(samples)/2]
}

func (d *server) command(writer string, w workload) *exec.Cmd {
	program := must(filepath.Abs(*cWriter))
	if strings.HasPrefix(writer, "go") {
		program = must(os.Executable())
	}
	cmd := exec.Command(program, writer, d.dir, strconv.Itoa(w.count), strconv.Itoa(w.size), strconv.Itoa(int(w.pause)), strconv.Itoa(w.threads))
	cmd.Env, cmd.Stderr = append(os.Environ(), "PERFSPEW_SOCKET="+d.Socket), os.Stderr
	return cmd
}

func (d *server) run(writer string, w workload) (r result) {
	must(fmt.Sscan(string(must(d.command(writer, w).Output())), &r.connect, &r.call, &r.tail, &r.written))
	return r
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
