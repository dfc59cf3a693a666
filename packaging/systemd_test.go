package packaging

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/perfspewd/perfspewd/internal/testenv"
	"github.com/perfspewd/perfspewd/internal/wire"
)

func (h *home) checkUnits() {
	testenv.Tool(h, "systemd-analyze")
	// systemd looks for a bare command only in the system's directories.
	h.expect(`cp "$PREFIX"/lib/systemd/system/* .
		sed -i "s|^ExecStart=|&$PREFIX/bin/|" *.service
		systemd-analyze verify ./perfspewd.service ./perfspewd.socket ./perfspewd-clean.timer ./perfspewd-clean.service`, `^$`)
}

// checkActivation lets ./jit start the daemon by connecting, then profiles a JVM with it.
func (h *home) checkActivation() {
	socket := h.dir + "/socket"
	notify, err := net.ListenPacket("unixgram", h.dir+"/notify")
	testenv.Check(h, err)
	defer notify.Close()
	cmd := exec.Command(testenv.Tool(h, "systemd-socket-activate"), "-l", socket, "-E", "NOTIFY_SOCKET="+h.dir+"/notify",
		h.dir+"/local/bin/perfspewd", "serve", "--socket", socket, "--dir", h.dir+"/dumps")
	testenv.Check(h, cmd.Start())
	defer func() {
		testenv.Check(h, cmd.Process.Signal(syscall.SIGTERM))
		testenv.Check(h, cmd.Wait())
	}()

	h.env = append(h.env, "PERFSPEW_SOCKET="+socket)
	// The client gives up a flush after a second, which a loaded machine may need to start the daemon.
	h.expect(`timeout 60 sh -c 'until test -S socket; do sleep 0.01; done'
		./jit & wait $! || true; perfspewd flush; cat /tmp/perf-$!.map; rm /tmp/perf-$!.map`, " packaged")
	testenv.Check(h, notify.SetReadDeadline(time.Now().Add(time.Minute)))
	for message := make([]byte, 4096); !strings.HasPrefix(string(message), "READY=1"); {
		_, _, err := notify.ReadFrom(message)
		testenv.Check(h, err)
	}

	h.expect(`export HOME=$PWD AGENT=$PREFIX/lib/perfspewd/libperfspew-jvmti.so`+"\n"+testenv.Snippets(h, "docs/jvm.md", "sh", 2)[0],
		`jitted-.*C2: Main.work \(Main.java:3\)`)
}

// `make test-cross` also runs the units under a real systemd.
func TestUnitsHideNothing(t *testing.T) {
	service, err := os.ReadFile("systemd/perfspewd.service")
	testenv.Check(t, err)
	mounts := regexp.MustCompile(`(?m)^(Private\w+|Protect(System|Home|Proc|Kernel\w+|ControlGroups|Hostname)|ProcSubset|\w+Paths|Root\w+|Mount\w+|TemporaryFileSystem|DynamicUser)=`)
	if found := mounts.Find(service); found != nil {
		t.Errorf("%s gives the daemon a view of its own of /tmp, /proc or the dumps", found)
	}
	socket, err := os.ReadFile("systemd/perfspewd.socket")
	testenv.Check(t, err)
	if want := fmt.Sprintf("\nListenStream=%s\n", wire.DefaultSocket(0)); !strings.Contains(string(socket), want) {
		t.Errorf("the socket unit lacks %q", want)
	}
}
