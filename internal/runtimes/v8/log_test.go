package v8

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/perfspewd/perfspewd/internal/testenv"
	"github.com/perfspewd/perfspewd/internal/testenv/programs"
)

func TestStacksAgreeWithV8sLog(t *testing.T) {
	for _, p := range []programs.Program{programs.TSC, programs.Marked} {
		t.Run(p.Name, func(t *testing.T) {
			dir, command := testenv.Program(t, p)
			x := run(t, dir, slices.Concat(logFlags, command[1:])...)
			withoutMaps := func(uid uint32, path string) ([]byte, error) {
				return ReadFile(uid, strings.TrimSuffix(path, "map"))
			}
			shares := compare(t, dir, repaired(t, NewRepairer(withoutMaps), x))
			// Maglev logs some calls at the statement before them, where our line is the true one.
			if shares[whole] < 85 || shares[wrongPlace] > 0 || shares[wrongCaller] > 0.05 || shares[wrongCall] > 1 {
				t.Errorf("got %v", shares)
			}
		})
	}
}

// logFlags make V8 log what it keeps out of its dump: all the inlined calls at
// each instruction. It writes out every script too, which is too slow for a profiler.
var logFlags = []string{"--log-code", "--log-source-position", "--log-source-code", "--no-logfile-per-isolate",
	"--logfile=v8.log"}

// A logged function is optimized code, with V8's own stack for each range of it.
type logged struct {
	addr    uint64
	size    int
	offsets []uint32
	stacks  [][]level
}

var (
	loggedEntry  = regexp.MustCompile(`C(\d+)O(-?\d+)(?:I(\d+))?`)
	loggedInline = regexp.MustCompile(`F(\d*)O(-?\d+)(?:I(\d+))?`)
)

func number(s string) int {
	n, _ := strconv.ParseInt(s, 0, 64)
	return int(n)
}

func readLog(t *testing.T, dir string) (all []logged) {
	data, err := os.ReadFile(filepath.Join(dir, "v8.log"))
	testenv.Check(t, err)
	symbols := map[string]Symbol{} // By the address of V8's SharedFunctionInfo.
	lineEnds := map[string][]int{}
	at := func(s Symbol, offset string) level {
		if lineEnds[s.Script] == nil {
			text, _ := os.ReadFile(s.Script) // Node's own scripts then have one line.
			lineEnds[s.Script] = []int{-1}
			for i, unit := range utf16.Encode([]rune(string(text))) {
				if unit == '\n' {
					lineEnds[s.Script] = append(lineEnds[s.Script], i)
				}
			}
		}
		line, _ := slices.BinarySearch(lineEnds[s.Script], number(offset))
		return level{s, s.Script, line}
	}

	var created []string
	for line := range strings.Lines(string(data)) {
		switch f := strings.Split(strings.TrimSpace(line), ","); {
		case f[0] == "code-creation" && len(f) == 9:
			created = f
			symbols[f[7]], _ = ParseSymbol("JS:" + f[6])
		case f[0] == "sfi-move":
			symbols[f[2]] = symbols[f[1]]
		case f[0] == "code-source-info" && f[1] == created[4] && strings.ContainsAny(created[8], "+*"):
			l := logged{addr: uint64(number(f[1])), size: number(created[5])}
			inlines, inlined := loggedInline.FindAllStringSubmatch(f[6], -1), strings.Split(f[7], "S")[1:]
			for _, e := range loggedEntry.FindAllStringSubmatch(f[5], -1) {
				var stack []level
				offset, id := e[2], e[3]
				for ; id != ""; offset, id = inlines[number(id)][2], inlines[number(id)][3] {
					symbol := symbols[created[7]] // It was inlined into itself.
					if index := inlines[number(id)][1]; index != "" {
						symbol = symbols[inlined[number(index)]]
					}
					stack = append(stack, at(symbol, offset))
				}
				stack = append(stack, at(symbols[created[7]], offset))
				slices.Reverse(stack)
				l.offsets, l.stacks = append(l.offsets, uint32(number(e[1]))), append(l.stacks, stack)
			}
			all = append(all, l)
		}
	}
	return all
}

// A verdict says how our stack at an instruction compares with V8's.
type verdict string

const (
	whole       verdict = "whole"
	shortened   verdict = "callers left out"
	unknown     verdict = "no line"
	wrongCaller verdict = "wrong caller"
	wrongCall   verdict = "wrong line of a call"
	wrongPlace  verdict = "wrong function or line"
)

func judge(got, want []level) verdict {
	same := func(a, b level) bool { return a.Script == b.Script && a.Line == b.Line && a.Name == b.Name }
	if len(got) == 0 || len(got) == 1 && got[0].line == 0 {
		return unknown
	}
	leaf, rest := got[len(got)-1], want
	// Where a closure is made is also where it starts, so either function may be named.
	if last := want[len(want)-1]; leaf.file != last.file || leaf.line != last.line || !same(leaf, last) &&
		leaf.line != last.Line && leaf.line != leaf.Line {
		return wrongPlace
	} else if !same(leaf, last) {
		return shortened
	}
	for _, l := range got[:len(got)-1] {
		if !slices.ContainsFunc(rest, func(w level) bool { return same(l, w) }) {
			return wrongCaller
		}
		i := slices.IndexFunc(rest, func(w level) bool { return same(l, w) && (l.line == 0 || l.line == w.line) })
		if i < 0 {
			return wrongCall
		}
		rest = rest[i+1:]
	}
	if len(got) < len(want) {
		return shortened
	}
	return whole
}

// compare returns each verdict's share of the bytes of optimized code of the scripts in dir, in percent.
func compare(t *testing.T, dir string, functions []compiled) map[verdict]float64 {
	byAddress := map[uint64][]*compiled{}
	for i := range functions {
		if c := &functions[i]; c.hasLines() {
			byAddress[c.addr] = append(byAddress[c.addr], c)
		}
	}
	shares, total, shown := map[verdict]float64{}, 0.0, map[verdict]int{}
	for _, l := range readLog(t, dir) {
		i := slices.IndexFunc(byAddress[l.addr], func(c *compiled) bool { return len(c.Code) == l.size })
		if i < 0 {
			t.Fatalf("the dump lacks the code at %#x", l.addr)
		}
		c := byAddress[l.addr][i]
		if byAddress[l.addr] = byAddress[l.addr][i+1:]; !strings.HasPrefix(c.Script, dir) {
			continue
		}
		for i, offset := range l.offsets {
			size := float64(append(l.offsets, uint32(l.size))[i+1]) - float64(offset)
			if size <= 0 {
				continue
			}
			v := judge(c.stack(offset), l.stacks[i])
			shares[v], total = shares[v]+size, total+size
			if shown[v]++; v != whole && shown[v] <= 3 {
				t.Logf("%s: %s, want %s", v, describe(c.stack(offset)), describe(l.stacks[i]))
			}
		}
	}
	for _, v := range slices.Sorted(maps.Keys(shares)) {
		shares[v] *= 100 / total
		t.Logf("%.2f%% of %.0f bytes: %s", shares[v], total, v)
	}
	return shares
}

// describe gives a stack as "outer main.js:3 > mix lib.js:7".
func describe(stack []level) string {
	var levels []string
	for _, l := range stack {
		levels = append(levels, fmt.Sprintf("%s %s:%d", l.Name, filepath.Base(l.file), l.line))
	}
	return strings.Join(levels, " > ")
}
