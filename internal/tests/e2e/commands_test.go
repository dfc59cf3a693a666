package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/perfspewd/perfspewd/internal/daemon"
	"github.com/perfspewd/perfspewd/internal/testenv"
	"github.com/perfspewd/perfspewd/internal/wire"
	"github.com/perfspewd/perfspewd/perfmap"
)

func TestStatusLookupAndMode(t *testing.T) {
	t.Parallel()
	w := serving(t)
	testenv.Contains(t, w.perfspewd(root, 0, "status"), "mode src", "No producer")
	j := w.connect("c")
	j.do("record 0 outer %s", w.source)
	j.do("move 0 1")
	pid, old, loop := fmt.Sprint(j.pid), fmt.Sprintf("%#x", j.ask("address 0")), fmt.Sprintf("%X", j.ask("address 1")+loopOffset)

	testenv.Contains(t, w.perfspewd(root, 0, "lookup", pid, loop), "Opt: outer+0x50\n", "source.js:7 in inner, inlined at\n", "source.js:3\n")
	testenv.Contains(t, w.perfspewd(root, 0, "lookup", "--json", pid, loop), `"inlined": "inner"`)
	testenv.Contains(t, w.perfspewd(root, 1, "lookup", pid, old), "unloaded or moved")
	testenv.Contains(t, w.perfspewd(root, 1, "lookup", pid, "0x10"), "no code at 0x10")
	testenv.Contains(t, w.perfspewd(root, 1, "lookup", "1", "0x10"), "not a running producer")
	testenv.Contains(t, w.perfspewd(root, 2, "lookup", pid, "zz"), "hexadecimal")
	testenv.Contains(t, w.perfspewd(root, 2, "mode", "loud"), "ir-graph")
	testenv.Contains(t, w.perfspewd(root, 0, "mode"), "src\n")
	testenv.Contains(t, w.perfspewd(root, 0, "status"), "x86-64", "running", j.dump(), perfmap.Path(j.pid))
	testenv.Contains(t, w.perfspewd(root, 0, "--version"), "perfspewd version")

	j.do("unload 1")
	w.perfspewd(root, 0, "flush")
	if got := strings.Count(w.read(perfmap.Path(j.pid)), "Opt: outer\n"); got != 2 {
		t.Errorf("the map keeps %d lines of unloaded code, want 2", got)
	}
	var status daemon.Status
	w.check(json.Unmarshal([]byte(w.perfspewd(root, 0, "status", "--json")), &status))
	if p := status.Producers[0]; p.Functions != 2 || p.Lost != 0 || p.Bytes != int64(len(w.read(p.Files[0]))+len(w.read(p.Files[1]))) {
		t.Errorf("%+v", p)
	}

	w.signalDaemon(syscall.SIGTERM)
	testenv.Contains(t, w.perfspewd(root, 1, "status"), "no daemon at "+w.Socket, "perfspewd serve")
	for line := range strings.Lines(w.log.String()) {
		if !json.Valid([]byte(line)) {
			t.Errorf("a log line is not JSON: %s", line)
		}
	}
}

func TestDefaultsWorkWithNoFlags(t *testing.T) {
	t.Parallel()
	testenv.NeedRoot(t)
	w := newWorld(t)
	// In a private /var/lib and /tmp, so that no daemon of this machine is touched.
	w.check(os.WriteFile(filepath.Join(w.root, "script"), []byte(`set -e
unset PERFSPEW_SOCKET PERF_SPEW_DIR
mount -t tmpfs none /var/lib; mkdir /var/lib/bin; cp "$@" /var/lib/bin; PATH=$PATH:/var/lib/bin; cd /; mount -t tmpfs none /tmp
as() { user=$1; shift; setpriv --reuid $user --regid $user --clear-groups "$@"; }
for owner in 61001 0; do
	setpriv --reuid $owner --regid $owner --clear-groups perfspewd serve & daemon=$!
	until as $owner perfspewd mode 2>/dev/null; do sleep 0.02; done
	for client in c go; do printf 'open\nburst 1 64\n' | as 61001 /var/lib/bin/$client; done
	as 61001 perfspewd status
	kill $daemon; wait $daemon
done`), 0o644))
	out := testenv.Output(t, w.command(root, "unshare", "--mount", "--pid", "--kill-child", "--mount-proc", "sh", "script", program(t, "perfspewd"), program(t, "c"), program(t, "go")))
	if strings.Count(out, " /tmp/perfspewd-61001/jit-") != 6 || strings.Count(out, " /var/lib/perfspewd/uid-61001/jit-") != 6 {
		t.Error(out)
	}
}

func TestASecondDaemonIsRefusedByName(t *testing.T) {
	t.Parallel()
	w := serving(t)
	pid := fmt.Sprint("pid ", w.daemon.Process.Pid)
	testenv.Contains(t, w.perfspewd(root, 1, "serve", "--dir", w.root+"/other"), "another perfspewd listens on "+w.Socket, pid)
	testenv.Contains(t, w.perfspewd(root, 1, "serve", "--socket", w.root+"/other"), "another perfspewd writes to "+w.dir, pid)
	testenv.Contains(t, w.perfspewd(root, 1, "serve", "--socket", w.source), "not a socket")
	w.check(w.Flush())
}

func TestCleanRemovesOnlyOurFilesOfExitedProducers(t *testing.T) {
	t.Parallel()
	w := serving(t, "--mode", wire.ModeIRGraph.String())
	running, exited, sharing := w.connect("c"), w.connect("c"), w.connect("c")
	for _, j := range []*jit{running, exited, sharing} {
		j.do("record 0 graphed %s", w.source)
		j.do("burst 2 64")
	}
	theirs := []string{w.dir + "/jit-1.dump", w.dir + "/jit-2.side", fmt.Sprintf("%s/jit-%d.notes", w.dir, exited.pid), perfmap.Path(sharing.pid)}
	for _, path := range theirs {
		appendTo(w, path, "1 1 not ours\n")
	}
	for _, j := range []*jit{exited, sharing} {
		j.exit()
		w.finished(j.pid)
	}

	testenv.Contains(t, w.perfspewd(root, 0, "clean"), "Removed 0 files", "1 running", "2 that wrote")
	testenv.Contains(t, w.perfspewd(root, 0, "clean", "--older-than", "0", "--dry-run"), "Would remove 11 files", exited.dump())
	testenv.Contains(t, w.perfspewd(root, 0, "clean", "--older-than", "0"), "Removed 11 files", perfmap.Path(exited.pid))
	left, _ := filepath.Glob(w.dir + "/jit-*")
	kept, _ := filepath.Glob(fmt.Sprintf("%s/jit-%d[^0-9]*", w.dir, running.pid))
	if left = slices.DeleteFunc(left, func(path string) bool { return slices.Contains(theirs, path) }); len(kept) != 5 || !slices.Equal(left, kept) {
		t.Errorf("left %v", left)
	}
	for _, path := range theirs {
		testenv.Contains(t, w.read(path), "not ours")
	}
}

func appendTo(w *world, path, text string) {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o644)
	w.check(err)
	defer f.Close()
	_, err = f.WriteString(text)
	w.check(err)
}
