package e2e

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/perfspewd/perfspewd/internal/testenv"
	"github.com/perfspewd/perfspewd/internal/wire"
	"github.com/perfspewd/perfspewd/perfmap"
)

func (w *world) expectNames(pid int, want ...string) {
	w.Helper()
	w.check(w.Flush())
	if got := w.names(w.producer(pid).Files[0]); !slices.Equal(got, want) {
		w.Errorf("the dump of %d has %q, want %q", pid, got, want)
	}
}

func TestAChildGetsItsOwnDumpWithInheritedCode(t *testing.T) {
	t.Parallel()
	for _, how := range []string{"fork", "clone"} { // a raw clone runs no atfork handler
		t.Run(how, func(t *testing.T) {
			w := serving(t)
			r := w.record(root, program(t, "c"))
			r.do("open")
			r.do("load 0 inherited %s", w.source)
			r.do("load 1 freed")
			r.do("unload 1")
			r.do("load 2 replaced")

			child := w.ownMap(r.ask("%s", how))
			r.run(0, "inherited", "source.js:7")
			r.do("protect") // perf forgets inherited names here
			r.do("load 2 child")
			r.run(0, "inherited", "source.js:7")
			r.run(2, "child", "source.js:7")
			grandchild := w.ownMap(r.ask("%s", how))
			r.do("load 3 grandchild")
			r.do("exit")
			r.do("exit")
			r.do("load 3 parent")
			r.run(2, "replaced", "source.js:7")
			r.run(3, "parent", "source.js:7")
			r.exit()

			w.expectNames(r.pid, "inherited", "freed", "replaced", "parent")
			w.expectNames(child, "inherited", "replaced", "child")
			w.expectNames(grandchild, "inherited", "child", "grandchild")
			r.checkSamples(r.inject(), true)
		})
	}
}

func TestANewDaemonFinishesAChildsCopy(t *testing.T) {
	t.Parallel()
	w := serving(t)
	j := w.connect("c")
	j.do("burst 100 64")
	j.pid = w.ownMap(j.ask("fork"))
	j.do("flush")
	w.signalDaemon(syscall.SIGKILL)
	w.check(os.Truncate(j.dump(), int64(len(w.read(j.dump()))/2)))
	w.check(os.Remove(perfmap.Path(j.pid)))
	for range 2 {
		w.serve()
		j.do("flush")
		j.hasNumbered(100)
		w.signalDaemon(syscall.SIGKILL)
	}
	j.do("exit")
}

func TestManyForksWhileAnotherThreadPublishes(t *testing.T) {
	t.Parallel()
	w := serving(t)
	j := w.connect("c")
	for range 30 {
		child := w.ownMap(j.ask("fork"))
		j.do("load 0 child")
		j.do("exit")
		w.expectNames(child, "child")
	}
	w.expectNames(j.pid)
}

func TestExecAndReopeningShareOneDump(t *testing.T) {
	t.Parallel()
	w := serving(t)
	j := w.connect("c")
	j.do("load 0 before")
	j.do("flush")
	j.do("exec")
	j.do("open")
	j.do("load 0 after")
	j.do("close")
	j.do("open")
	j.do("load 1 reopened")
	w.expectNames(j.pid, "before", "after", "reopened")
}

func TestAReusedPIDInheritsNothingAndDestroysNothing(t *testing.T) {
	t.Parallel()
	testenv.NeedRoot(t)
	w := serving(t)
	j := w.startJIT(root, program(t, "c"))
	var pid int
	var dumps []string
	for i := range 3 {
		if pid = w.ownMap(j.ask("clone %d", pid)); pid < 0 {
			t.Fatal("cannot reuse the pid: errno ", -pid)
		}
		j.do("open")
		j.do("load %d process%d", i, i)
		j.do("flush")
		if got := w.read(perfmap.Path(pid)); len(strings.Fields(got)) != 3 {
			t.Errorf("the map of process %d is %q", i, got)
		}
		dumps = append(dumps, w.producer(pid).Files[0])
		j.do("exit")
	}
	for i, dump := range dumps {
		if got := w.names(dump); !slices.Equal(got, []string{fmt.Sprint("process", i)}) {
			t.Errorf("%s has %q", dump, got)
		}
	}
}

func TestAContainerIsNamedFromOutside(t *testing.T) {
	bothClients(t, func(t *testing.T, client string) {
		testenv.NeedRoot(t)
		w := newWorld(t)
		w.Socket = w.dir + "/socket"
		w.serve()
		// Its /tmp is its own, but for the one directory, at the same path.
		script := `mount --bind "$1" /mnt && exec 3<"$2" && mount -t tmpfs none /tmp && mkdir -p "$1" && mount --bind /mnt "$1" && exec /proc/self/fd/3`
		r := &recording{scratch: testenv.Dir(t), jit: w.startJIT(root, "unshare", "--user", "--map-root-user", "--pid", "--mount", "--time", "--monotonic", "100000",
			"--kill-child", "--mount-proc", "sh", "-c", script, "sh", w.dir, program(t, client))}
		r.do("open")
		status, err := w.Status()
		w.check(err)
		pid := w.ownMap(status.Producers[0].PID)

		stop := r.attach(pid, "2000")
		for _, name := range []string{"older", "newer"} {
			r.do("load 0 %s %s", name, w.source)
			r.run(0, name, "source.js:7")
		}
		stop()
		for i := range r.runs {
			r.runs[i].start, r.runs[i].end = r.runs[i].start-100000e9, r.runs[i].end-100000e9
		}
		ours := r.path("ours.data") // its ELF file lies where the container cannot see it
		testenv.Output(t, w.command(root, "env", "PERF_BUILDID_DIR="+r.path("cache"), program(t, "perfspewd"),
			"inject", "-i", r.path("perf.data"), "-o", ours))
		r.checkSamples(ours, true)
		r.checkAnnotation(ours, "newer", "while (--n);")

		newest := recording{jit: r.jit, scratch: r.scratch, runs: r.runs[1:]}
		for _, alive := range []bool{true, false} {
			if !alive {
				r.exit()
				w.check(os.Remove(r.path("perf.jit.data")))
				w.check(os.RemoveAll(r.path("cache")))
			}
			r.checkSamples(r.inject(), false)
			newest.checkSamples(r.path("perf.data"), false)
		}
	})
}

func TestAChildInheritsOnlyWhatCameBeforeTheFork(t *testing.T) {
	t.Parallel()
	w := serving(t)
	j := w.connect("c")
	j.do("load 0 before")
	child := w.ownMap(j.ask("race 0 after"))
	j.do("load 1 child")
	w.expectNames(child, "before", "child")
}

func TestAWorkerThatDropsRootInherits(t *testing.T) {
	t.Parallel()
	testenv.NeedRoot(t)
	w := serving(t)
	j := w.connect("c")
	j.do("load 0 inherited")
	child := w.ownMap(j.ask("fork"))
	j.do("setuid %d", firstUser)
	j.do("load 1 worker")
	w.expectNames(child, "inherited", "worker")
	w.expectOwner(w.producer(child).Files[0], firstUser)
}

func TestALateHelloDoesNotReachThePIDsNextOwner(t *testing.T) {
	t.Parallel()
	testenv.NeedRoot(t)
	w := serving(t)
	// The connection is made by a child that exits, and used by this test.
	fd, err := syscall.Socket(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	w.check(err)
	socket := os.NewFile(uintptr(fd), "socket")
	defer socket.Close()
	first := w.command(firstUser, program(t, "c"))
	first.ExtraFiles, first.Stdin = []*os.File{socket}, strings.NewReader("dial 3 "+w.Socket+"\n")
	testenv.Output(t, first)

	j := w.startJIT(root, program(t, "c"))
	pid := w.ownMap(j.ask("clone %d", first.Process.Pid))
	j.do("open")
	j.do("load 0 owner")
	_, err = socket.Write((&wire.Function{Name: "late", Addr: 16, Size: 1}).Append(wire.Hello{Version: 1, Machine: wire.HostMachine()}.Append(nil)))
	w.check(err)
	if answer, err := wire.Read(socket); err != nil || answer.Type != wire.TypeError {
		t.Errorf("got a frame of type %d: %v", answer.Type, err)
	}
	w.expectNames(pid, "owner")
}
