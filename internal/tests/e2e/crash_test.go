package e2e

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/procfs"

	"github.com/perfspewd/perfspewd/internal/testenv"
	"github.com/perfspewd/perfspewd/internal/wire"
	"github.com/perfspewd/perfspewd/perfmap"
)

func TestABurstAndAnExitWithoutCloseLoseNothing(t *testing.T) {
	bothClients(t, func(t *testing.T, client string) {
		j := serving(t).connect(client)
		j.do("burst 20000 512") // several times the ring
		j.exit()
		j.hasNumbered(20000)
	})
}

func TestALoneFunctionIsWrittenUnasked(t *testing.T) {
	bothClients(t, func(t *testing.T, client string) {
		j := serving(t).connect(client)
		j.do("burst 1 64")
		testenv.Eventually(t, "it is in the map", func() bool { return strings.Contains(j.read(perfmap.Path(j.pid)), "f0") })
	})
}

func TestAFunctionLargerThanTheRingGetsThrough(t *testing.T) {
	bothClients(t, func(t *testing.T, client string) {
		j := serving(t).connect(client)
		for _, size := range []int{64, 9 << 20, 64, 5 << 20} {
			j.do("burst 2 %d", size)
		}
		j.do("flush")
		j.do("burst 1 64")
		if j.ask("burst 1 %d", wire.MaxFrame) != 1 {
			t.Error("a function over the limit was taken")
		}
		j.hasNumbered(9)
		testenv.Eventually(t, "it says why", func() bool { return strings.Contains(j.stderr.String(), "over 128 MiB") })
		if lost := j.producer(j.pid).Lost; lost != 1 {
			t.Errorf("%d lost, want 1", lost)
		}
	})
}

func TestSIGTERMDrains(t *testing.T) {
	t.Parallel()
	w := serving(t)
	j := w.connect("c")
	w.signalDaemon(syscall.SIGSTOP)
	j.do("burst 3000 64")
	w.check(w.daemon.Process.Signal(syscall.SIGTERM))
	w.signalDaemon(syscall.SIGCONT)
	w.check(w.daemon.Wait())
	if got := len(w.numbered(j.dump(), j.pid)); got != 3000 {
		t.Errorf("%d functions", got)
	}
	if _, err := os.Lstat(w.Socket); err == nil {
		t.Error("the socket is left")
	}
}

func (w *world) awaitFunctions(count uint64) {
	w.Helper()
	testenv.Eventually(w, fmt.Sprint("the daemon has ", count, " functions"), func() bool {
		status, err := w.Status()
		return err == nil && status.Totals.Functions >= count
	})
}

func TestANewDaemonTakesOverAndTrimsTornTails(t *testing.T) {
	bothClients(t, func(t *testing.T, client string) {
		w := serving(t)
		j := w.connect(client)
		j.do("burst 100 64")
		j.do("flush")
		files := w.producer(j.pid).Files
		w.signalDaemon(syscall.SIGKILL)
		appendTo(w, files[0], w.read(files[0])[40:200]) // lines and unwind data, but no load
		appendTo(w, files[1], "\x20\x00\x00")
		appendTo(w, files[3], "torn")

		j.do("burst 100 64")
		w.serve() // over the stale socket
		j.awaitFunctions(200)
		j.hasNumbered(200)
		testenv.Contains(t, w.perfspewd(root, 0, "lookup", fmt.Sprint(j.pid), "0x10000000"), "f0+0x0")
		if maps := w.read(fmt.Sprintf("/proc/%d/maps", j.pid)); strings.Count(maps, j.dump()) != 1 {
			t.Errorf("the dump is not mapped exactly once:\n%s", maps)
		}
	})
}

func TestAJITThatStartsFirstReplays(t *testing.T) {
	bothClients(t, func(t *testing.T, client string) {
		w := newWorld(t)
		j := w.startJIT(root, program(t, client))
		j.do("replay")
		if j.ask("open") == 0 || j.ask("mode") != 0 {
			t.Fatal("it is on without a daemon")
		}
		j.do("burst 50 64")
		w.serve()
		j.awaitFunctions(50)

		j.setMode(wire.ModeOff)
		j.do("burst 50 64")
		j.setMode(wire.ModeSrc)
		j.awaitFunctions(100)
		j.hasNumbered(100)
		j.exit()
		if got := j.stderr.String(); strings.Count(got, "\n") != 1 || !strings.Contains(got, "no daemon at "+w.Socket) {
			t.Errorf("it reported %q", got)
		}
	})
}

func TestAStalledDaemonCostsOneWaitAndCountedLosses(t *testing.T) {
	bothClients(t, func(t *testing.T, client string) {
		w := serving(t)
		j := w.connect(client)
		w.signalDaemon(syscall.SIGSTOP)
		dropped := j.ask("burst 5000 4000") // a second each would outlast the test
		if dropped < 3000 || j.ask("flush") == 0 {
			t.Fatalf("%d dropped", dropped)
		}
		w.signalDaemon(syscall.SIGCONT)
		w.check(w.Flush())
		j.do("burst 2000 4000")
		w.check(w.Flush())
		if got, p := len(w.numbered(j.dump(), j.pid)), w.producer(j.pid); got != 7000-dropped || p.Lost != uint64(dropped) {
			t.Errorf("%d written and %d lost, of 7000 with %d dropped", got, p.Lost, dropped)
		}
		j.exit()
		w.finished(j.pid)
		w.awaitLog("the producer dropped records", fmt.Sprintf(`"lost":%d`, dropped))
		if got := j.stderr.String(); strings.Count(got, "\n") != 1 || !strings.Contains(got, "stalled") {
			t.Errorf("it reported %q", got)
		}
	})
}

// Each producer's turn comes seconds after its last, but the daemon never stalls.
func TestASlowDaemonWithACrowdLosesNothing(t *testing.T) {
	w := serving(t)
	var jits []*jit
	for i := range 24 {
		jits = append(jits, w.connect([]string{"c", "go"}[i%2]))
	}
	written := func() (size int64) {
		for _, j := range jits {
			info, err := os.Stat(j.dump())
			w.check(err)
			size += info.Size()
		}
		return size
	}
	w.signalDaemon(syscall.SIGSTOP)
	for _, j := range jits {
		j.tell("burst 100 65536")
	}
	for range 20 {
		before := written()
		w.signalDaemon(syscall.SIGCONT)
		for start := time.Now(); written() == before && time.Since(start) < time.Second; {
			time.Sleep(100 * time.Microsecond)
		}
		w.signalDaemon(syscall.SIGSTOP)
		time.Sleep(110 * time.Millisecond)
	}
	w.signalDaemon(syscall.SIGCONT)
	for _, j := range jits {
		if dropped := j.answer()[0]; dropped != 0 {
			t.Fatalf("%d dropped: %s", dropped, j.stderr)
		}
		j.hasNumbered(100)
	}
}

func TestConnectingToAStalledDaemonLosesNothing(t *testing.T) {
	bothClients(t, func(t *testing.T, client string) {
		w := serving(t)
		w.signalDaemon(syscall.SIGSTOP)
		j := w.connect(client)
		j.do("burst 10 64")
		j.kill()
		w.signalDaemon(syscall.SIGCONT)
		j.hasNumbered(10)
	})
}

func TestTheClientsThreadKeepsNoProcessAlive(t *testing.T) {
	t.Parallel()
	for _, w := range []*world{serving(t), newWorld(t)} {
		j := w.startJIT(root, program(t, "c"))
		j.ask("open")
		j.tell("retire")
		timeout := time.AfterFunc(time.Minute, func() { _ = j.cmd.Process.Kill() })
		w.check(j.cmd.Wait())
		timeout.Stop()
	}
}

func TestADaemonWithMoreRoomAsksForAReplay(t *testing.T) {
	bothClients(t, func(t *testing.T, client string) {
		w := serving(t, "--user-bytes", "20 KiB")
		j := w.connect(client)
		j.do("replay")
		j.do("burst 200 64")
		if j.ask("flush") == 0 {
			t.Fatal("nothing was lost")
		}
		w.signalDaemon(syscall.SIGTERM)
		w.serve()
		j.awaitFunctions(200)
		j.hasNumbered(200)
	})
}

func TestTheHostKeepsItsSignalsAndDescriptors(t *testing.T) {
	t.Parallel()
	w := serving(t)
	j := w.startJIT(root, program(t, "c"))
	process, err := procfs.NewProc(j.pid)
	w.check(err)
	state := func() string {
		descriptors, err := process.FileDescriptorsLen()
		w.check(err)
		var handled uint64
		_, status, _ := strings.Cut(w.read(fmt.Sprintf("/proc/%d/status", j.pid)), "SigCgt:")
		_, err = fmt.Sscanf(status, "%x", &handled)
		w.check(err)
		return fmt.Sprintf("%d descriptors, handlers %#x", descriptors, handled&^(3<<31)) // libc keeps two for its threads
	}
	before := state()
	for i := range 3 {
		j.do("open")
		w.signalDaemon(syscall.SIGKILL)
		j.do("burst 1 64") // rings a dead socket
		w.serve()
		j.awaitFunctions(uint64(i + 1))
		j.do("close")
	}
	if after := state(); after != before {
		t.Errorf("%s, and before %s", after, before)
	}
}

func TestTheHeaderUnderSanitizers(t *testing.T) {
	t.Parallel()
	for _, client := range []string{"c-address,undefined", "c-thread", "go"} {
		t.Run(client, func(t *testing.T) {
			w := serving(t, "--mode", "ir-graph")
			j := w.startJIT(root, "setarch", "-R", program(t, client)) // older sanitizers need fixed addresses
			j.do("replay")
			j.do("open")
			j.tell("threads 2000")
			j.awaitFunctions(1)
			w.signalDaemon(syscall.SIGKILL)
			w.serve("--mode", "ir-graph")
			j.answer()
			j.do("burst 1 %d", 5<<20)
			j.awaitFunctions(16001)
			j.hasNumbered(16001)
			for _, command := range []string{"record 0 f file", "ranges 1", "handlers 2", "interpreter 3", "frameless 4 g", "load 5 h", "move 5 6", "unload 6", "close"} {
				j.do("%s", command)
			}
			j.exit()
		})
	}
}

func TestEndingRightAfterARestartLosesNothing(t *testing.T) {
	bothClients(t, func(t *testing.T, client string) {
		w := serving(t)
		j := w.connect(client)
		w.signalDaemon(syscall.SIGKILL)
		j.do("burst 5 64")
		if j.ask("flush") == 0 { // by now it looks for a daemon only now and then
			t.Error("a flush with no daemon succeeded")
		}
		w.serve()
		if client == "go" {
			j.do("close")
		}
		j.exit()
		j.hasNumbered(5)
	})
}

func TestOpensPairUpWhenTheDaemonIsLate(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	j := w.startJIT(root, program(t, "c"))
	j.ask("open")
	j.ask("open")
	w.serve()
	testenv.Eventually(t, "it is on", func() bool { return j.ask("mode") != 0 })
	j.do("close")
	j.do("burst 1 64")
	j.hasNumbered(1)
}
