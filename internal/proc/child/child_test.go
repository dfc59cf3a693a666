package child_test

import (
	"bufio"
	"errors"
	"os"
	"os/exec"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/perfspewd/perfspewd/internal/proc/child"
	"github.com/perfspewd/perfspewd/internal/testenv"
)

func shell(t *testing.T, script string) *exec.Cmd {
	t.Helper()
	if testing.Short() {
		t.Skip("starts processes")
	}
	return exec.Command("sh", "-c", script)
}

func TestStatus(t *testing.T) {
	for script, want := range map[string]int{"exit 0": 0, "exit 7": 7, "kill -KILL $$": 137} {
		if got, err := child.Run(shell(t, script)); got != want || err != nil {
			t.Errorf("%s: got %d, %v; want %d", script, got, err, want)
		}
	}
}

func TestMissingCommand(t *testing.T) {
	if _, err := child.Run(exec.Command("no-such-command")); !errors.Is(err, exec.ErrNotFound) {
		t.Errorf("got %v", err)
	}
}

func TestSignalReachesCommand(t *testing.T) {
	cmd := shell(t, "trap 'exit 42' TERM; echo ready; while :; do sleep 0.02; done")
	out, err := cmd.StdoutPipe()
	testenv.Check(t, err)
	p, err := child.Start(cmd)
	testenv.Check(t, err)
	_, err = bufio.NewReader(out).ReadString('\n')
	testenv.Check(t, err)
	testenv.Check(t, unix.Kill(os.Getpid(), unix.SIGTERM))
	if got, err := p.Wait(); got != 42 || err != nil {
		t.Errorf("got %d, %v; want 42", got, err)
	}
}
