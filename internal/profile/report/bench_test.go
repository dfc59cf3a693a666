package report

import (
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/perfspewd/perfspewd/internal/profile"
	"github.com/perfspewd/perfspewd/internal/profile/bundle"
	"github.com/perfspewd/perfspewd/internal/testenv"
	"github.com/perfspewd/perfspewd/internal/testenv/programs"
)

// distinct has n different stacks of 60 frames. They are walks in a call graph of 20,000
// functions, each of which mostly makes the first of its four calls.
func distinct(n int) *profile.Profile {
	const functions, calls, depth = 20_000, 4, 60
	p := &profile.Profile{Event: "cpu-clock", Unit: profile.Nanoseconds, Duration: time.Duration(n) * time.Millisecond}
	random := rand.New(rand.NewPCG(1, 2))
	var callees []int
	for f := range functions {
		symbol := fmt.Sprintf("C%d: org.example.package%d.Class%d.method (Class%[3]d.java:10:0)", 1+f%2, f/100, f)
		for call := range calls {
			frame := profile.Call{Symbol: symbol, File: fmt.Sprintf("Class%d.java", f), Line: 11 + call}
			p.AddCode(profile.Code{Space: profile.InGenerated, Object: "jit/1.so", Offset: uint64(len(callees)),
				Calls: []profile.Call{frame}})
			callees = append(callees, random.IntN(functions))
		}
	}
	stack := make([]profile.LocationID, depth)
	for len(p.Stacks) < n {
		for i, f := depth-1, 0; i >= 0; i-- {
			site := calls * f
			if random.IntN(8) == 0 {
				site += random.IntN(calls)
			}
			stack[i], f = profile.LocationID(site), callees[site]
		}
		if id := p.AddStack(stack...); int(id) == len(p.Samples) {
			thread := p.AddThread(profile.Thread{PID: 1, TID: 1 + int(id)%4, Process: "java", Name: "worker"})
			p.AddSample(profile.Sample{Stack: id, Thread: thread, Time: time.Duration(id) * time.Millisecond, Count: 1,
				Value: 1e6})
		}
	}
	return p
}

// writeAll writes what a recording's end writes from its profile.
func writeAll(b *testing.B, d *bundle.Draft, p *profile.Profile) time.Duration {
	start := time.Now()
	r := New(d.Bundle, p)
	var group errgroup.Group
	group.Go(func() error { return d.Write(bundle.ProfileFile, r.Judge().WritePprof) })
	testenv.Check(b, r.WriteFiles(d))
	testenv.Check(b, group.Wait())
	return time.Since(start)
}

func median(times []time.Duration) time.Duration {
	return slices.Sorted(slices.Values(times))[len(times)/2]
}

func show(what string, got, target time.Duration) {
	fmt.Printf("  %-34s %7.0f ms   %.2f of the target, %v\n", what, got.Seconds()*1000, float64(got)/float64(target),
		target)
}

// measureFiles returns a bundle of p.
func measureFiles(b *testing.B, p *profile.Profile, target time.Duration) string {
	d := newDraft(b)
	show("all outputs", median([]time.Duration{writeAll(b, d, p), writeAll(b, d, p), writeAll(b, d, p)}), target)
	for _, name := range []string{bundle.ProfileFile, bundle.ReportFile, bundle.FoldedFile} {
		info, err := os.Stat(d.Path(name))
		testenv.Check(b, err)
		fmt.Printf("  %-34s %7.1f MB\n", name, float64(info.Size())/1e6)
	}
	done, err := d.Commit()
	testenv.Check(b, err)
	return done.Dir
}

// measureMemory reads the peak from /proc, as a child's rusage starts at its parent's.
func measureMemory(b *testing.B, dir string) {
	cmd := exec.Command(testenv.Perfspewd(b), "report", dir)
	testenv.Check(b, cmd.Start())
	peak, pattern := 0, regexp.MustCompile(`VmHWM:\s*(\d+)`)
	for ; ; time.Sleep(5 * time.Millisecond) {
		status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", cmd.Process.Pid))
		testenv.Check(b, err)
		match := pattern.FindSubmatch(status)
		if match == nil { // It has ended.
			break
		}
		peak, _ = strconv.Atoi(string(match[1]))
	}
	testenv.Check(b, cmd.Wait())
	megabytes := float64(peak) * 1024 / 1e6
	fmt.Printf("  %-34s %7.0f MB   %.2f of the target, 500 MB\n", "peak memory of report", megabytes, megabytes/500)
}

// measurePage times each step, from its first event until the next frame is painted.
func measurePage(b *testing.B, dir, query string) {
	browser := startBrowser(b)
	times := map[string][]time.Duration{}
	timed := func(what string, act func()) {
		start := time.Now()
		act()
		browser.eval("painted()")
		times[what] = append(times[what], time.Since(start))
	}
	for range 3 {
		timed("open the page", func() { browser.open(pageOf(dir)) })
		timed("search", func() { browser.search(query) })
		browser.mouse("mousePressed", `$("#strip")`, 0.1, 20)
		browser.mouse("mouseMoved", `$("#strip")`, 0.9, 20)
		timed("choose a range", func() { browser.mouse("mouseReleased", `$("#strip")`, 0.9, 20) })
		browser.press("Escape")
		browser.eval(`$("#flame").focus()`)
		browser.press("Escape", "ArrowDown", "ArrowDown")
		timed("zoom", func() { browser.press("Enter") })
		browser.expect(`text("#filters").startsWith("zoom")`, "true")
	}
	show("open the page", median(times["open the page"]), time.Second)
	for _, what := range []string{"search", "choose a range", "zoom"} {
		show(what, median(times[what]), 100*time.Millisecond)
	}
}

// BenchmarkReal records tsc at a high rate, as often as it takes.
func BenchmarkReal(b *testing.B) {
	const samples = 500_000
	dir, command := testenv.Program(b, programs.TSC)
	first, p := &profile.Profile{}, &profile.Profile{Event: "cpu-clock", Unit: profile.Nanoseconds}
	for count := int64(0); count < samples; {
		out := filepath.Join(b.TempDir(), "out")
		cmd := exec.Command(testenv.Perfspewd(b), append([]string{"record", "-o", out, "--perf-arg=-F25000", "--"}, command...)...)
		cmd.Dir = dir
		said, _ := cmd.CombinedOutput() // At this rate the kernel loses a few samples, which makes the status 1.
		run, err := bundle.LoadProfile(out)
		if err != nil {
			b.Fatalf("%v\n%s", err, said)
		}
		if p.Append(run, len(p.Threads)); count == 0 {
			first = run
		}
		count += run.Sum().All.Count
	}
	few := &profile.Profile{Event: p.Event, Unit: p.Unit}
	all := first.Samples
	first.Samples = nil
	for i := range 25_000 {
		first.Samples = append(first.Samples, all[i*len(all)/25_000])
	}
	few.Append(first, 0)
	fmt.Printf("tsc, 25,000 samples:\n")
	measureFiles(b, few, 50*time.Millisecond)
	fmt.Printf("tsc, %d samples in %d distinct stacks:\n", p.Sum().All.Count, len(p.Stacks))
	out := measureFiles(b, p, time.Second)
	measureMemory(b, out)
	measurePage(b, out, "check")
}

func BenchmarkDistinct(b *testing.B) {
	fmt.Println("500,000 generated stacks, all distinct and 60 deep:")
	out := measureFiles(b, distinct(500_000), time.Second)
	measureMemory(b, out)
	measurePage(b, out, "Class12")
}
