package e2e

import (
	"encoding/binary"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/procfs"

	"github.com/perfspewd/perfspewd/internal/testenv"
	"github.com/perfspewd/perfspewd/perfmap"
)

var (
	soak = flag.Bool("soak", false, "run the soak tests at full length")
	seed = flag.Uint64("seed", 1, "seeds the moments of the kills")
)

func scaled(short, full int) int {
	if *soak {
		return full
	}
	return short
}

// A soaker kills processes, all under one perf record, and checks what they leave.
type soaker struct {
	*recording
	random  *rand.Rand
	written map[int]int // functions, by pid
}

func newSoaker(t *testing.T) (s *soaker, finish func()) {
	program(t, "c")
	program(t, "go")
	s = &soaker{&recording{jit: &jit{world: serving(t)}, scratch: testenv.Dir(t)}, rand.New(rand.NewPCG(*seed, 0)), map[int]int{}}
	stop := s.attach(os.Getpid(), "1")
	return s, func() {
		stop()
		s.perf("--buildid-dir", "/dev/null", "inject", "--jit", "-i", s.path("perf.data"), "-o", s.path("perf.jit.data"))
		made, _ := filepath.Glob(s.dir + "/jitted-*.so")
		injected := map[int]int{}
		for _, path := range made {
			var pid int
			_, _ = fmt.Sscanf(filepath.Base(path), "jitted-%d-", &pid)
			injected[pid]++
		}
		for pid, want := range s.written {
			if injected[pid] != want {
				t.Errorf("perf inject took %d functions of %d from process %d", injected[pid], want, pid)
			}
		}
		t.Logf("0 lost and 0 repeated of %d functions in %d dumps, all taken by perf inject", len(made), len(s.written))
	}
}

func (s *soaker) spin(most time.Duration) {
	for end := time.Now().Add(time.Duration(s.random.Int64N(int64(most)))); time.Now().Before(end); {
		_ = syscall.Nanosleep(&syscall.Timespec{Nsec: 1000}, nil)
	}
}

func TestSoakKillingTheJIT(t *testing.T) {
	s, finish := newSoaker(t)
	counter := filepath.Join(s.root, "count")
	for kill := range scaled(40, 1000) {
		s.check(os.WriteFile(counter, make([]byte, 8), 0o600))
		j := s.connect([]string{"c", "go"}[kill%2])
		j.do("count 0 %s", counter)
		j.tell("doom %d %d", 1+s.random.IntN(150_000), 64<<s.random.IntN(11)) // large ones are often killed mid-copy
		if err := j.cmd.Wait(); err == nil || err.Error() != "signal: killed" {
			t.Fatal(err)
		}

		s.check(s.Flush())
		returned := int(binary.LittleEndian.Uint64([]byte(s.read(counter))))
		count := int(s.producer(j.pid).Functions)
		if count != returned && count != returned+1 { // one may have been published but not returned
			t.Fatalf("%d functions, after %d loads returned", count, returned)
		}
		j.hasNumbered(count)
		s.written[j.pid] = count
	}
	finish()
}

func TestSoakKillingTheDaemon(t *testing.T) {
	s, finish := newSoaker(t)
	jits := []*jit{s.connect("c"), s.connect("go")}
	const burst = 100
	kills, unreleased := scaled(20, 200), 0
	for kill := range kills {
		// Most kills wait for a write to begin, as the moments that matter are then.
		watched := jits[kill%2]
		before := sizeOf(watched.dump())
		for _, j := range jits {
			j.tell("burst %d 1000", burst)
		}
		if kill%4 == 3 {
			s.spin(20 * time.Millisecond)
		} else {
			for start, grown := time.Now(), false; !grown && time.Since(start) < 5*time.Second; {
				grown = sizeOf(watched.dump()) != before
			}
			if kill%4 == 2 {
				s.spin(300 * time.Microsecond)
			}
		}
		s.signalDaemon(syscall.SIGKILL)
		for _, j := range jits {
			if failed := j.answer()[0]; failed != 0 {
				t.Fatalf("%d loads failed", failed)
			}
			if strings.Count(s.read(perfmap.Path(j.pid)), " f") < (kill+1)*burst {
				unreleased++
			}
		}
		s.serve()
	}
	s.awaitFunctions(uint64(2 * kills * burst))
	for _, j := range jits {
		j.hasNumbered(kills * burst)
		s.written[j.pid] = kills * burst
	}
	t.Logf("%d kills, which caught a producer with unwritten functions %d times", kills, unreleased)
	finish()
}

func TestSoakManyProducers(t *testing.T) {
	w := serving(t)
	daemon, err := procfs.NewProc(w.daemon.Process.Pid)
	w.check(err)
	descriptors := func() int {
		n, err := daemon.FileDescriptorsLen()
		w.check(err)
		return n
	}
	heap := func() uint64 { // the rings are shared memory, and so not in it
		status, err := daemon.NewStatus()
		w.check(err)
		return status.RssAnon + status.RssFile
	}
	idle, atOnce, inARow := descriptors(), scaled(100, 1000), scaled(200, 10_000)

	var jits []*jit
	for range atOnce {
		jits = append(jits, w.startJIT(root, program(t, "c")))
	}
	for _, j := range jits {
		j.tell("open\nburst 100 512")
	}
	for _, j := range jits {
		if opened, failed := j.answer()[0], j.answer()[0]; opened != 0 || failed != 0 {
			t.Fatal(j.stderr)
		}
	}
	w.check(w.Flush())
	peak := heap()
	for _, j := range jits {
		j.exit()
	}
	for range inARow {
		cmd := w.command(root, program(t, "c"))
		cmd.Stdin = strings.NewReader("open\nburst 3 64\n")
		testenv.Output(t, cmd)
		w.ownMap(cmd.Process.Pid)
	}
	testenv.Eventually(t, "no descriptor is left", func() bool { return descriptors() <= idle })

	status, err := w.Status()
	w.check(err)
	if got := status.Totals; got.Producers != atOnce+inARow || got.Functions != uint64(100*atOnce+3*inARow) || got.Lost != 0 || max(peak, heap()) > 100e6 {
		t.Errorf("%+v, in %d bytes", got, max(peak, heap()))
	}
	t.Logf("%d at once in %.1f MB, then %d in a row in %.1f MB", atOnce, float64(peak)/1e6, inARow, float64(heap())/1e6)
	w.perfspewd(root, 0, "clean", "--older-than", "0")
	if left, _ := filepath.Glob(w.dir + "/[^.]*"); len(left) > 0 {
		t.Errorf("clean left %d files, such as %s", len(left), left[0])
	}
}
