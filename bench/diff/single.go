package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/perfspewd/perfspewd/internal/profile/diff"
)

// A single is a change that one run a side must get right, through the command line.
type single struct {
	name          string
	job           job
	plant         plant
	base, changed string // The arguments of equal.js, if there is no job.
	fails         bool
}

var singles = []single{
	{name: "structuredClone in marked's codespan", job: marked, fails: true, plant: plant{culprit: "codespan",
		file:    markedJS,
		pattern: `let text = cap\[2\]\.replace`, with: "let text = structuredClone(Array(190).fill(cap[2]))[0].replace"}},
	{name: "split and join in marked's escape", job: marked, fails: true, plant: plant{culprit: "escape$1",
		file:    markedJS,
		pattern: `function escape\$1\(html, encode\) \{\n`, with: "${0}    html = html.split(' ').join(' ');\n"}},
	{name: "100 functions, each twice as slow", base: "100 0 1 0", changed: "100 0 2 0", fails: true},
	{name: "4 functions, each 35% slower", base: "4 0 1 0", changed: "4 0 1.35 0", fails: true},
	{name: "a job that also waits 2 s", base: "4 0 1 0", changed: "4 0 1 2000", fails: true},
	{name: "tsc, unchanged", job: tsc},
	{name: "other numbers in generated names, in another folder", base: "4 0 1 0", changed: "4 70 1 0"},
}

func trySingleRuns() error {
	fmt.Println("| One run a side, `--fail-over 10` | Answer | Named first | Right |\n|---|---|---|---|")
	for _, s := range singles {
		r, err := s.compare()
		if err != nil {
			return err
		}
		first := ""
		if len(r.Grown) > 0 {
			first = r.Grown[0].Function
		}
		renamed := slices.ContainsFunc(r.Grown, func(c diff.Change) bool { return c.Base == 0 })
		right := r.Fails() == s.fails && (s.plant.culprit == "" || first == s.plant.culprit) && (s.fails || !renamed)
		fmt.Printf("| %s | %s | %s | %v |\n", s.name, r.Headline(), first, right)
	}
	return nil
}

func (s single) compare() (*diff.Result, error) {
	dir, err := os.MkdirTemp("", "bench-diff")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	sides, commands := []string{"base", "new"}, [][]string{s.job.command, s.job.command}
	for i, side := range sides {
		if checkout := filepath.Join(dir, side); s.base == "" {
			err = s.job.install(checkout, []plant{{}, s.plant}[i])
		} else {
			err, commands[i] = os.CopyFS(checkout, inputs), strings.Fields("node testdata/equal.js "+[]string{s.base,
				s.changed}[i])
		}
		if err != nil {
			return nil, err
		}
	}
	for i, side := range sides {
		if _, err := run(filepath.Join(dir, side), append([]string{*perfspewd, "record", "-o", "out", "--"},
			commands[i]...)...); err != nil {
			return nil, err
		}
	}
	answer, err := run(dir, *perfspewd, "diff", "--json", "--fail-over", "10", "base/out", "new/out")
	var r diff.Result
	if _, failed := errors.AsType[*exec.ExitError](err); json.Unmarshal(answer, &r) != nil || failed != r.Fails() {
		return nil, fmt.Errorf("%s: diff's status does not fit its answer: %w\n%s", s.name, err, answer)
	}
	return &r, nil
}
