package main

import (
	"fmt"
	"os/exec"
	"slices"
	"strconv"
	"time"
)

// measureIdle shows what a recording costs when there is nothing to record.
func measureIdle(dir string) error {
	var walls []time.Duration
	for range 5 {
		// A second after its last event, the kernel takes longer to open the next.
		time.Sleep(1200 * time.Millisecond)
		used, err := measured(dir, *perfspewd, "record", "--", "true")
		if err != nil {
			return err
		}
		walls = append(walls, used.wall)
	}
	slices.Sort(walls)
	fmt.Printf("record -- true: %.3f s, the median of 5; the target is 0.1\n", walls[2].Seconds())

	used, err := measured(dir, *perfspewd, "record", "--", "sleep", "3")
	if err != nil {
		return err
	}
	fmt.Printf("record -- sleep 3: %.3f s of CPU; the target is 0.6\n", used.cpu.Seconds())

	sleeper := exec.Command(*python, "-c", "import threading, time; threading.Timer(1, int).start(); time.sleep(4)")
	if err := sleeper.Start(); err != nil {
		return err
	}
	time.Sleep(300 * time.Millisecond)
	if used, err = measured(dir, *perfspewd, "record", "-p", strconv.Itoa(sleeper.Process.Pid), "--duration",
		"3s"); err != nil {
		return err
	}
	fmt.Printf("record -p for 3 s, on a sleeper that loses a thread: %.3f s of CPU; the target is 0.3\n",
		used.cpu.Seconds())
	return sleeper.Wait()
}
