package main

import (
	"bufio"
	"debug/elf"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/signal"
	"path/filepath"

	"github.com/perfspewd/perfspewd/internal/perfdata/perftest"
	"github.com/perfspewd/perfspewd/internal/wire"
)

// measureMemory gives each command the worst case: stacks that have nothing in
// common. No real job has those, so this program stands in for perf.
func measureMemory(dir string) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	if err := os.Symlink(self, filepath.Join(dir, "perf")); err != nil {
		return err
	}
	fmt.Printf("Peak memory with %d distinct stacks, %d deep; the target is 500 MB at most\n", *manySamples, depth)
	for _, samples := range []int{*manySamples, 10 * *manySamples} {
		file, err := os.Create(filepath.Join(dir, "perf.data"))
		if err != nil {
			return err
		}
		if err := errors.Join(writeStacks(file, *perfspewd, *manySamples, samples), file.Close()); err != nil {
			return err
		}
		fmt.Printf("  %8d samples", samples)
		for _, step := range []struct {
			name    string
			command []string
		}{
			{"record", []string{"env", "PATH=" + dir + ":" + os.Getenv("PATH"), *perfspewd, "record", "-o", "a",
				"--perf-arg=-g",
				"sh", "-c", "until rm replayed 2>/dev/null; do sleep 0.1; done"}},
			{"report perf.data", []string{*perfspewd, "report", "-o", "b", "perf.data"}},
			{"report DIR", []string{*perfspewd, "report", "b"}},
			{"diff", []string{*perfspewd, "diff", "a", "b"}},
		} {
			used, err := measured(dir, step.command...)
			if err != nil {
				return err
			}
			fmt.Printf("   %s %d MB (%.1f s)", step.name, used.peak/1e6, used.wall.Seconds())
		}
		fmt.Println()
	}
	return nil
}

const depth = 60

// writeStacks writes a pipe-mode recording whose frames are 5,000 places in a program's code.
func writeStacks(w io.Writer, program string, stacks, samples int) error {
	const pid, places = 1 << 30, 5000
	object, err := elf.Open(program)
	if err != nil {
		return err
	}
	defer object.Close()
	text := object.Section(".text")
	if text == nil {
		return fmt.Errorf("%s has no code", program)
	}
	r, now := perftest.New(), wire.Now()
	r.Exec(pid, now)
	r.Mmap(pid, now, text.Addr-text.Offset, text.Offset+text.Size, program)
	out := bufio.NewWriterSize(w, 1<<20) // It keeps its first error for Flush.
	_, _ = out.Write(r.Pipe())
	for i := range samples {
		var frames [depth]uint64
		random := rand.NewPCG(uint64(i%stacks), 0)
		for k := range frames {
			frames[k] = text.Addr + 1 + random.Uint64()%places*(text.Size/places)
		}
		r.Data = r.Data[:0]
		if r.Sample(pid, now+1+uint64(i), frames[0], frames[1:]...); i%1000 == 0 {
			r.Round()
		}
		_, _ = out.Write(r.Data)
	}
	return out.Flush()
}

// replay acts as `perf record --control fd:3,4 -o -`, with the records of ./perf.data.
func replay() error {
	if os.Args[1] != "record" {
		return nil
	}
	stop := make(chan os.Signal, 1)
	signal.Notify(stop, os.Interrupt)
	if _, err := bufio.NewReader(os.NewFile(3, "control")).ReadString('\n'); err != nil {
		return err
	}
	if _, err := os.NewFile(4, "acks").WriteString("ack\n"); err != nil {
		return err
	}
	records, err := os.Open("perf.data")
	if err != nil {
		return err
	}
	defer records.Close()
	_, err = io.Copy(os.Stdout, records)
	err = errors.Join(err, os.WriteFile("replayed", nil, 0o644))
	<-stop
	return err
}
