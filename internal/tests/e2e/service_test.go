package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/perfspewd/perfspewd/internal/testenv"
)

func TestAnyUmask(t *testing.T) {
	t.Parallel()
	for _, umask := range []string{"0077", "0777"} {
		for _, owner := range []int{root, firstUser} {
			t.Run(fmt.Sprint(umask, " for a daemon of user ", owner), func(t *testing.T) {
				testenv.NeedRoot(t)
				w := newWorld(t)
				w.check(os.Chown(w.root, owner, owner))
				w.dir, w.Socket = w.root+"/new/folders/out", w.root+"/other/folders/socket"
				script := "umask " + umask + `; exec "$0" serve`
				serve := func() {
					w.startDaemon(w.command(owner, "sh", "-c", script, program(t, "perfspewd")))
				}
				serve()
				r := w.record(firstUser, program(t, "c"))
				r.do("open")
				r.do("load 0 older %s", w.source)
				r.do("flush")
				w.signalDaemon(syscall.SIGKILL)
				serve()
				r.do("load 0 newer")
				r.run(0, "newer", "source.js:7")
				w.awaitFunctions(2)
				r.exit()
				r.checkSamples(r.inject(), true)
				r.checkSamples(r.path("perf.data"), false)
			})
		}
	}
}

func TestCleanAfterAFullTmpTakesTheMapToo(t *testing.T) {
	t.Parallel()
	testenv.NeedRoot(t)
	for _, end := range []string{"", "kill -KILL $daemon; wait $daemon || true"} {
		w := newWorld(t)
		w.write("script", `set -e
mount -t tmpfs none /mnt; cp "$@" /mnt; PATH=$PATH:/mnt; cd /; mount -t tmpfs -o size=8m none /tmp
export PERFSPEW_SOCKET=/mnt/socket PERF_SPEW_DIR=/tmp/out
perfspewd serve 2>/dev/null & daemon=$!
until perfspewd mode >/dev/null 2>&1; do sleep 0.02; done
printf 'open\nburst 20000 1000\nflush\nclose\n' | /mnt/c >/dev/null 2>&1
perfspewd status
`+end+`
until test -n "$(perfspewd clean --older-than 0 2>/dev/null)"; do sleep 0.02; done
echo left: $(find /tmp -type f ! -name '.*')`)
		out := testenv.Output(t, w.command(root, "timeout", "60", "unshare", "--mount", "--pid", "--kill-child",
			"--mount-proc", "sh", "script", program(t, "perfspewd"), program(t, "c")))
		testenv.Contains(t, out, "no space left", "left:\n")
	}
}

func TestTheAdvisedCleanServesProducersAgain(t *testing.T) {
	t.Parallel()
	w := serving(t, "--user-bytes", "500000")
	first, running := w.connect("c"), w.connect("c")
	first.do("burst 1000 4000")
	first.exit()
	w.finished(first.pid)
	running.do("burst 1 8000")
	advice := regexp.MustCompile("`perfspewd (clean.*?)`").FindStringSubmatch(w.perfspewd(root, 1, "flush"))
	if advice == nil {
		t.Fatal("no advice")
	}
	w.perfspewd(root, 0, strings.Fields(advice[1])...)
	running.do("burst 10 4000")
	running.do("flush")
	next := w.connect("c")
	next.do("burst 10 4000")
	next.hasNumbered(10)
}

func TestInjectSaysThatADumpIsClosedToTheUser(t *testing.T) {
	t.Parallel()
	w := serving(t)
	r := w.record(firstUser, program(t, "c"))
	r.do("open")
	r.do("load 0 hot %s", w.source)
	r.run(0, "hot", "")
	r.exit()
	home := filepath.Dir(w.finished(r.pid).Files[0])
	w.check(os.Chmod(r.scratch, 0o777))
	w.check(os.Chmod(r.path("perf.data"), 0o644))
	for _, mode := range []os.FileMode{0o700, 0o755} { // first the directory is closed, then only the file
		w.check(os.Chmod(home, mode))
		out := w.perfspewd(secondUser, 0, "inject", "-i", r.path("perf.data"), "-o", r.path("out.data"))
		if testenv.Contains(t, out, "permission denied", "or as root"); strings.Contains(out, "gone") {
			t.Error(out)
		}
	}
}

func TestMetrics(t *testing.T) {
	bothClients(t, func(t *testing.T, client string) {
		w := serving(t, "--user-bytes", "1 GiB")
		j := w.connect(client)
		w.signalDaemon(syscall.SIGSTOP)
		dropped := j.ask("burst 2000 4000") // after a second of waiting
		w.signalDaemon(syscall.SIGCONT)
		w.check(w.Flush())

		metrics, bytes := w.perfspewd(root, 0, "status", "--prometheus"), w.producer(j.pid).Bytes
		testenv.Contains(t, metrics, "\nperfspewd_producers 1\n", fmt.Sprintf("\nperfspewd_lost_total %d\n", dropped),
			fmt.Sprintf("\nperfspewd_functions_total %d\n", 2000-dropped),
			fmt.Sprintf("\nperfspewd_written_bytes_total %d\n", bytes),
			fmt.Sprintf("\nperfspewd_user_file_room_bytes{uid=\"%d\"} %d\n", os.Geteuid(), 1<<30-bytes))
		positive := regexp.MustCompile(`(?s)\nperfspewd_wait_seconds_total [1-9].*\nperfspewd_disk_room_bytes [1-9]`)
		if !positive.MatchString(metrics) {
			t.Error(metrics)
		}
		testenv.Tool(t, "apt-get")
		promtool := exec.Command(testenv.Make(t, "build/promtool"), "check", "metrics")
		promtool.Stdin = strings.NewReader(metrics)
		testenv.Output(t, promtool)
	})
}
