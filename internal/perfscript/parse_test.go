package perfscript

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/perfspewd/perfspewd/internal/testenv"
)

const output = `perf-exec     0/0     PERF_RECORD_COMM: gate:7/7
java     7/7     PERF_RECORD_COMM exec: java:7/7
java     7/7     PERF_RECORD_FORK(7:8):(7:7)
java     7/7     PERF_RECORD_FORK(9:9):(7:7)
C2 Thread 1/2     7/8     PERF_RECORD_COMM: C2 Thread 1/2:7/8
C2 Thread 1/2     7/8     500 cpu_core/cycles:Pu/: 
	ffffffff81000010 fault ([kernel.kallsyms])
	ffffffff81000020 entry ([kernel.kallsyms])
	              30 C2: f (/a b/F.java:1:0) (jit/7.so)
	    7f0000000040 _ZN12_GLOBAL__N_13runEi (/my (old) libs/vm.so+0x40)
	               8 [unknown] ([unknown])

java     7/7     100 cycles: 

java     7/7     PERF_RECORD_LOST lost 12
worker     9/10     300 cpu_atom/cycles:Pu/: 
	    7f0000000050 [unknown] (/tmp/perf-9.map)

worker     9/10     200 cpu_atom/cycles:Pu/: 
	    7f0000000050 [unknown] (/tmp/perf-9.map)

            java     7/7          1 page-faults:u:      60 main (/bin/java)
`

func parse(t *testing.T, first, second string) *Recording {
	p := newParser()
	testenv.Check(t, p.read(strings.NewReader(first)))
	testenv.Check(t, p.read(strings.NewReader(second)))
	return p.recording()
}

func TestParse(t *testing.T) {
	recording := parse(t, output, strings.Replace(output, "100 cycles: \n", "100 cycles: \n\t70 wild (/bin/java)\n", 1))
	var got []string
	for _, p := range recording.Profiles {
		for _, s := range p.Samples {
			th := p.Threads[s.Thread]
			got = append(got, fmt.Sprintf("%s: %s %d, %s %d: %d of %d", p.Event, th.Process, th.PID, th.Name, th.TID, s.Count, s.Value))
			for l := range p.Walk(s) {
				got = append(got, fmt.Sprintf("%s|%s|%s|%x", l.Tier, l.Symbol, l.Object, l.Offset))
			}
		}
	}
	want := []string{
		"cycles: java 7, C2 Thread 1/2 8: 1 of 500",
		"kernel|fault|[kernel.kallsyms]|ffffffff81000010",
		"kernel|entry|[kernel.kallsyms]|ffffffff8100001f",
		"C2|C2: f (/a b/F.java:1:0)|jit/7.so|30",
		"native|(anonymous namespace)::run|/my (old) libs/vm.so|3f",
		"cycles: java 9, worker 10: 2 of 500",
		"unnamed||/tmp/perf-9.map|7f0000000050",
		"cycles: java 7, java 7: 1 of 100",
		"native|wild|/bin/java|70",
		"page-faults: java 7, java 7: 1 of 1",
		"native|main|/bin/java|60",
	}
	if diff := cmp.Diff(want, got); diff != "" || recording.Lost != 12 || !recording.Profiles[0].UserOnly {
		t.Error(recording.Lost, "lost", diff)
	}
}

func FuzzParse(f *testing.F) {
	f.Add(output)
	f.Fuzz(func(t *testing.T, output string) {
		for _, p := range parse(t, output, output).Profiles {
			if p.Sum().All.Count == 0 {
				t.Error("a profile without samples")
			}
		}
	})
}
