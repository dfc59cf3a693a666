package e2e

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/perfspewd/perfspewd/internal/testenv"
)

func TestAKernelWithoutPidfds(t *testing.T) {
	t.Parallel()
	w, old, perfspewd := newWorld(t), testenv.CompileC(t, "testdata/nopidfd.c"), program(t, "perfspewd")
	w.startDaemon(w.command(root, old, perfspewd, "serve"))
	exiting, running := w.connect("c"), w.connect("go")
	exiting.do("burst 10 64")
	child := w.ownMap(exiting.ask("fork"))
	exiting.do("flush")
	exiting.do("exit")
	if got := w.finished(child).Functions; got != 10 {
		t.Errorf("the child has %d functions", got)
	}
	exiting.stdin.Close() // and is not reaped: a zombie has exited too
	w.finished(exiting.pid)
	exiting.hasNumbered(10)

	running.do("burst 10 64")
	w.signalDaemon(syscall.SIGKILL)
	w.startDaemon(w.command(root, old, perfspewd, "serve"))
	running.do("burst 10 64")
	w.awaitFunctions(20)
	running.hasNumbered(20)
	removed := testenv.Output(t, w.command(root, old, perfspewd, "clean", "--older-than", "0"))
	if !strings.Contains(removed, exiting.dump()) || strings.Contains(removed, running.dump()) {
		t.Errorf("clean removed:\n%s", removed)
	}

	record := w.command(root, old, perfspewd, "record", "-o", "profile", "--", program(t, "c"))
	record.Stdin = strings.NewReader(fmt.Sprintf("open\nload 0 hot_loop %s\nrun 0 200\n", w.source))
	testenv.Output(t, record)
	testenv.Contains(t, w.read(w.root+"/profile/summary.md"), "hot", "source.js:7")
}

func TestInjectSaysWhenItsFlushTimesOut(t *testing.T) {
	t.Parallel()
	w := serving(t)
	r := w.record(root, program(t, "c"))
	r.do("open")
	r.do("load 0 hot %s", w.source)
	r.run(0, "hot", "")
	r.exit()
	socket := w.Socket
	w.Socket += ".absent" // so that only the flag leads to the daemon
	inject := func(flags ...string) string {
		os.Remove(w.root + "/perf.jit.data")
		return w.perfspewd(root, 0, append([]string{"inject", "-i", r.path("perf.data")}, flags...)...)
	}
	for _, out := range []string{inject("--socket", socket), inject()} {
		if strings.Contains(out, "flush") || !strings.Contains(out, "100.0%") {
			t.Error(out)
		}
	}
	testenv.Contains(t, inject("--socket", w.Socket), "no daemon at "+w.Socket)
	w.signalDaemon(syscall.SIGSTOP)
	testenv.Contains(t, inject("--socket", socket), "may have no names", "no answer from the daemon at "+socket)
}
