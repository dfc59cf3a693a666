package main

import (
	"fmt"
	"path/filepath"
)

// measureCode times annotate and history on a bundle of 100,000 functions.
func measureCode(dir string) error {
	script, err := filepath.Abs("bench/inject/functions.js")
	if err == nil {
		err = run(dir, *perfspewd, "record", "-o", "out", *node, "--always-sparkplug", "--no-opt", script, "100000")
	}
	if err != nil {
		return err
	}
	fmt.Println("On a bundle of 100,000 functions; the target is 0.5 s at most")
	for _, args := range [][]string{{"annotate", "out", "f250"}, {"history", "out"}, {"history", "--json", "out"}} {
		c, err := measured(dir, append([]string{*perfspewd}, args...)...)
		if err != nil {
			return err
		}
		fmt.Printf("  %-24s %5.2f s\n", fmt.Sprint(args), c.wall.Seconds())
	}
	return nil
}
