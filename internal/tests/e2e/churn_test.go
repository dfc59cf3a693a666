package e2e

import (
	"fmt"
	"math/rand/v2"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/perfspewd/perfspewd/internal/dumpfile"
	"github.com/perfspewd/perfspewd/internal/testenv"
	"github.com/perfspewd/perfspewd/jitdump"
	"github.com/perfspewd/perfspewd/perfmap"
)

// A JIT keeps its newest functions and forks, while the daemon is killed in the middle of each.
func TestSoakUnloadsAndForks(t *testing.T) {
	const live, burst = 2000, 15_000 // which fits in the ring
	s := &soaker{recording: &recording{jit: &jit{world: serving(t)}}, random: rand.New(rand.NewPCG(*seed, 1))}
	j := s.connect("c")
	j.do("keep %d", live)
	restart := func(path string, from int64) {
		testenv.Eventually(t, "a write begins", func() bool { return sizeOf(path) > from })
		s.spin(5 * time.Millisecond)
		s.signalDaemon(syscall.SIGKILL)
		s.serve()
	}
	flush := func() { testenv.Eventually(t, "the producer is served", func() bool { return j.ask("flush") == 0 }) }

	rounds := scaled(4, 60)
	for round := range rounds {
		before := sizeOf(j.dump())
		j.tell("burst %d 16", burst)
		restart(j.dump(), before)
		if failed := j.answer()[0]; failed != 0 {
			t.Fatalf("%d loads failed", failed)
		}
		flush()

		child := s.ownMap(j.ask("fork"))
		dump := s.dir + "/" + dumpfile.DumpName(child)
		j.tell("flush") // its first call connects
		restart(dump, 0)
		j.answer()
		flush()
		numbers := s.numbered(dump, child)
		for n := (round+1)*burst - live; n < (round+1)*burst; n++ {
			if !numbers[n] || len(numbers) != live {
				t.Fatalf("child %d has %d functions; number %d is there: %v", round, len(numbers), n, numbers[n])
			}
		}
		j.do("exit")
	}

	flush()
	count := 0
	s.functions(j.dump(), func(f *jitdump.Function) {
		if count++; f.Name != "f"+strconv.Itoa(count-1) {
			t.Fatalf("function %d is %s", count-1, f.Name)
		}
	})
	x, err := dumpfile.Open(j.dump())
	s.check(err)
	listed := map[string]bool{}
	for line := range strings.Lines(s.read(perfmap.Path(j.pid))) {
		if fields := strings.Fields(line); len(fields) == 3 {
			listed[fields[2]] = true
		}
	}
	for n, l := range x.Loads {
		if lives := n >= count-live; lives != (l.Until == dumpfile.Forever) || lives && !listed[fmt.Sprint("f", n)] {
			t.Fatalf("function %d of %d lives until %d, or is not in the map", n, count, l.Until)
		}
	}
	if count != rounds*burst || x.Lost != 0 || len(listed) > 50_000 {
		t.Errorf("%d functions, %d lost, %d in the map", count, x.Lost, len(listed))
	}
	t.Logf("0 lost and 0 repeated of %d loads, %d unloads and %d forks, under %d kills",
		count, count-live, rounds, 2*rounds)
}

func sizeOf(path string) int64 {
	info, err := os.Stat(path)
	if err != nil {
		return 0
	}
	return info.Size()
}
