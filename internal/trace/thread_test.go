package trace

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"encoding/json"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/perfspewd/perfspewd/internal/testenv"
	"github.com/perfspewd/perfspewd/internal/trace/abi"
)

func testFunctions(t testing.TB) []*function {
	functions := []*function{nil}
	for _, signature := range []string{"i64(i64 n)", "{f64, bool[9]}({f32, i8} s, u128)"} {
		sig, err := abi.Parse(signature)
		testenv.Check(t, err)
		plan, err := abi.NewPlan(elf.EM_RISCV, sig)
		testenv.Check(t, err)
		functions = append(functions, &function{"f", plan})
	}
	return functions
}

func event(kind, now, stack, value uint64) (b []byte) {
	for _, word := range []uint64{1 | 32<<32 | kind<<48, now, stack, value} {
		b = binary.LittleEndian.AppendUint64(b, word)
	}
	return b
}

// A gap ends the calls that it reached, so no result is paired with the arguments of another call.
func TestGap(t *testing.T) {
	play := func(newOutput func(io.Writer) Output) string {
		var out bytes.Buffer
		th := thread{Thread: Thread{7, 8}, output: newOutput(&out)}
		for _, b := range []batch{
			{events: slices.Concat(event(eventEnter, 0, 900, 1), event(eventEnter, 10, 800, 2))},
			{lost: 2, lostTop: 800, events: slices.Concat(event(eventLeave, 20, 800, 30), event(eventLeave, 2_560_000, 900, 10))},
		} {
			testenv.Check(t, th.add(b, testFunctions(t)))
		}
		testenv.Check(t, th.output.Flush())
		return out.String()
	}
	if diff := cmp.Diff(` THREAD   DURATION  CALL
      8             f(n=1) {
      8               f(n=2) {
      8                 ... 2 events dropped
      8               } f -> no return seen
      8               f(?) = 30
      8     2.5 ms  } f = 10
`, play(NewTree)); diff != "" {
		t.Error(diff)
	}
	if diff := cmp.Diff(`{"pid":7,"tid":8,"depth":2,"dropped":2}
{"pid":7,"tid":8,"depth":1,"function":"f","args":{"n":2},"start_ns":10,"end":"unfinished"}
{"pid":7,"tid":8,"depth":1,"function":"f","result":30,"end":"return"}
{"pid":7,"tid":8,"depth":0,"function":"f","args":{"n":1},"start_ns":0,"duration_ns":2560000,"result":10,"end":"return"}
`, play(NewJSON)); diff != "" {
		t.Error(diff)
	}
}

func TestMatch(t *testing.T) {
	const name = "IonIC: GetProp : Vec::operator[] (/src/a.js:1:2)"
	for glob, want := range map[string]bool{
		name: true, "Vec::operator[]": true, "Vec::*": true, "IonIC: *": true, "*/a.js:*": true, "*oper?tor*": true,
		"Vec": false, "operator[]": false, "Ion: *": false, "V.c*": false, "": false, "\xff": false,
	} {
		if got := newMatcher([]string{glob}).match(name); got != want {
			t.Errorf("%q: got %v", glob, got)
		}
	}
}

func FuzzEvents(f *testing.F) {
	f.Add(slices.Concat(event(eventEnter, 0, 900, 1), event(eventEnter, 10, 800, 2), event(eventTail, 11, 800, 0), event(eventLeave, 20, 900, 3)))
	f.Add(append([]byte{2, 0, 0, 0, 56, 0, 0, 0}, bytes.Repeat([]byte{0xff}, 48)...))
	functions := testFunctions(f)
	f.Fuzz(func(t *testing.T, events []byte) {
		var out strings.Builder
		for _, output := range []Output{NewTree(io.Discard), NewJSON(&out)} {
			th := thread{output: output}
			_ = th.add(batch{events: events}, functions)
			th.end()
			testenv.Check(t, output.Flush())
		}
		for line := range strings.Lines(out.String()) {
			if !json.Valid([]byte(line)) {
				t.Errorf("not JSON: %s", line)
			}
		}
	})
}
