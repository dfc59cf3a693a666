package model

import (
	_ "embed"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/perfspewd/perfspewd/internal/testenv"
)

//go:embed ring.pml
var model []byte

// orders maps the model's macros to memory orders.
type orders map[string]string

// shipped returns the orders that the code uses. Go's atomics are all
// sequentially consistent; the C header's are read from its source.
func shipped(t *testing.T) orders {
	header, err := os.ReadFile(filepath.Join(testenv.Root(), "include", "perfspew.h"))
	testenv.Check(t, err)
	find := func(pattern string) string {
		match := regexp.MustCompile(pattern).FindSubmatch(header)
		if match == nil {
			t.Fatalf("perfspew.h has no %s; bring the model up to date", pattern)
		}
		return string(match[1])
	}
	order := func(word string) string {
		macro := find(`(PERFSPEW__\w+)\(perfspew__\.ring->` + word + `\b`)
		return find(`#define ` + macro + `\(.*__ATOMIC_(\w+)`)
	}
	return orders{
		"STORE_HEAD": order("head"), "LOAD_TAIL": order("tail"), "LOAD_WAKE_AT": order("wake_at"),
		"LOAD_HEAD": "SEQ_CST", "STORE_TAIL": "SEQ_CST", "STORE_WAKE_AT": "SEQ_CST",
	}
}

// verify searches every state, and returns spin's report.
func verify(t *testing.T, macros orders, flags ...string) string {
	dir := t.TempDir()
	run := func(name string, args ...string) string {
		cmd := exec.Command(name, args...)
		cmd.Dir = dir
		return testenv.Output(t, cmd)
	}
	var args []string
	for macro, order := range macros {
		args = append(args, "-D"+macro+"="+order)
	}
	testenv.Check(t, os.WriteFile(filepath.Join(dir, "ring.pml"), model, 0o666))
	run(testenv.Tool(t, "spin"), append(args, "-a", "ring.pml")...)
	run(testenv.Tool(t, "gcc"), "-DSAFETY", "-w", "-o", "pan", "pan.c")
	return run("./pan", append(flags, "-m100000", "-w20")...)
}

func TestRingIsRightUnderWeakOrdering(t *testing.T) {
	if testing.Short() {
		t.Skip("runs spin and a compiler")
	}
	report := verify(t, shipped(t))
	if !strings.Contains(report, "errors: 0") || strings.Contains(report, "too small") || strings.Contains(report, "not completed") {
		t.Fatal(report)
	}
	t.Log(regexp.MustCompile(`\d+ states, stored`).FindString(report))
}

func TestModelCatchesWeakerOrdering(t *testing.T) {
	if testing.Short() {
		t.Skip("runs spin and a compiler")
	}
	const torn, overwritten, asleep = "assertion violated (published<=written)", "assertion violated ((position+size)<=(copied+4))", "invalid end state"
	for _, c := range []struct {
		change orders
		fault  string
	}{
		{orders{"STORE_HEAD": "RELAXED"}, torn},
		{orders{"LOAD_HEAD": "RELAXED"}, torn},
		{orders{"STORE_TAIL": "RELAXED"}, overwritten},
		{orders{"LOAD_TAIL": "RELAXED"}, overwritten},
		{orders{"STORE_HEAD": "RELEASE"}, asleep},
		{orders{"LOAD_HEAD": "ACQUIRE"}, asleep},
		{orders{"STORE_WAKE_AT": "RELEASE"}, asleep},
		{orders{"LOAD_WAKE_AT": "ACQUIRE"}, asleep},
		{orders{"NO_RECHECK": "1"}, asleep},
	} {
		macros := shipped(t)
		maps.Copy(macros, c.change)
		var flags []string
		if c.fault != asleep {
			flags = append(flags, "-E") // A relaxed access loses wakes too; look past that.
		}
		if report, _, _ := strings.Cut(verify(t, macros, flags...), "\n"); !strings.Contains(report, c.fault) {
			t.Errorf("with %v, spin should find %q, and says: %s", c.change, c.fault, report)
		}
	}
}
