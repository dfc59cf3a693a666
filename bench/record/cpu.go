package main

import (
	"fmt"
	"os"
	"slices"
	"time"
)

// measureCPU compares all the CPU time of a job under each profiler with that of the job alone.
func measureCPU(dir string) error {
	fmt.Println("All CPU time over the bare job's; the target for perfspewd is 1.15 at most")
	level, _ := os.ReadFile("/proc/sys/kernel/perf_event_paranoid")
	samplyRecords := slices.Contains([]string{"-1\n", "0\n", "1\n"}, string(level))
	if !samplyRecords {
		fmt.Println("  (samply is left out: it refuses to record unless kernel.perf_event_paranoid is 1 or lower)")
	}
	return eachJob(dir, *jobs, func(j *job) error {
		n := j.repeats(*length)
		type way struct {
			name    string
			command []string
			cpu     time.Duration
		}
		ways := []*way{
			{name: "bare", command: j.command(n)},
			{name: "perfspewd", command: slices.Concat([]string{*perfspewd, "record", "-o", "bundle", "--"},
				j.command(n))},
		}
		if samplyRecords {
			ways = append(ways, &way{name: "samply",
				command: slices.Concat([]string{*samply, "record", "--save-only", "--"}, j.command(n))})
		}
		if j.peer != "" {
			ways = append(ways, &way{name: j.peer, command: j.command(n, j.peerFlags...)})
		}
		for range *rounds {
			for _, w := range ways {
				used, err := measured(j.dir, w.command...)
				if j.removeMaps(); err != nil {
					return err
				}
				w.cpu += used.cpu
			}
		}
		fmt.Printf("  %-7s %2d runs, %5.1f s", j.Name, n, ways[0].cpu.Seconds()/float64(*rounds))
		for _, w := range ways[1:] {
			fmt.Printf("   %s %.2f", w.name, w.cpu.Seconds()/ways[0].cpu.Seconds())
		}
		fmt.Println()
		return nil
	})
}
