// Command diff measures how often `perfspewd diff` is right about regressions
// that are planted in real programs.
package main

import (
	"errors"
	"flag"
	"fmt"
	"log"
	"os/exec"
	"path/filepath"
)

var (
	perfspewd = flag.String("perfspewd", "build/perfspewd", "the binary")
	cache     = flag.String("cache", "build/diff-pool", "the folder that keeps the recordings")
	fresh     = flag.Bool("fresh", false, "record again")
	only      = flag.String("only", "", "one of marked, tsc, h2 and single")
	draws     = flag.Int("draws", 200, "how many comparisons to draw for each row")
	runs      = flag.Int("runs", runsASide, "how many runs to draw for each side, up to 5")
	threshold = flag.Float64("fail-over", 5, "the threshold, in percent")
	verbose   = flag.Bool("v", false, "count the wrong answers")
)

const runsASide = 5

func main() {
	log.SetFlags(0)
	flag.Parse()
	if err := measure(); err != nil {
		log.Fatal(err)
	}
}

func measure() (err error) {
	for _, path := range []*string{perfspewd, cache} {
		if *path, err = filepath.Abs(*path); err != nil {
			return err
		}
	}
	fmt.Println("| Job | Change | Written | Its size | CPU growth that could be seen | Fails | Culprit first |")
	fmt.Println("|---|---|---|---|---:|---:|---:|")
	var all totals
	for _, j := range jobs {
		if *only != "" && *only != j.Name {
			continue
		}
		pool, err := j.pool()
		if err == nil {
			err = j.try(pool, &all)
		}
		if err != nil {
			return err
		}
	}
	fmt.Printf("\nUnchanged code fails %v of comparisons, and %v on a busy machine (target: at most 1%%).\n",
		all.alarms, all.busyAlarms)
	fmt.Printf("A regression fails %v (target: 95%%), with its culprit first in %v (target: 90%%).\n\n", all.caught,
		all.named)
	if *only == "" || *only == "single" {
		return trySingleRuns()
	}
	return nil
}

func run(dir string, argv ...string) (stdout []byte, err error) {
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Dir = dir
	if stdout, err = cmd.Output(); err != nil {
		err = fmt.Errorf("%s: %w", cmd, err)
		if exit, ok := errors.AsType[*exec.ExitError](err); ok {
			err = fmt.Errorf("%w\n%s%s", err, stdout, exit.Stderr)
		}
	}
	return stdout, err
}
