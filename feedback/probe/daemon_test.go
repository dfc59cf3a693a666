package probe

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/perfspewd/perfspewd/client"
	"github.com/perfspewd/perfspewd/feedback"
	"github.com/perfspewd/perfspewd/internal/daemon"
	"github.com/perfspewd/perfspewd/internal/daemon/slabsaver"
	"github.com/perfspewd/perfspewd/internal/testenv"
)

func startDaemon(t *testing.T, dir string) *daemon.Daemon {
	if testing.Short() {
		t.Skip("needs the daemon")
	}
	d, err := daemon.Start(daemon.Options{
		Socket: filepath.Join(dir, "socket"), Dir: dir, Mode: client.Src, Extensions: []daemon.Extension{slabsaver.New()},
	})
	testenv.Check(t, err)
	t.Cleanup(func() {
		d.Close()
		for _, p := range d.Status().Producers {
			os.Remove(fmt.Sprintf("/tmp/perf-%d.map", p.PID))
		}
	})
	return d
}

func sharedSlab(t *testing.T, d *daemon.Daemon) (*client.Client, *Slab) {
	c, err := client.Open(client.Options{Socket: d.Socket(), Report: func(error) {}})
	testenv.Check(t, err)
	t.Cleanup(func() { c.Close() })
	s, err := New(c, Options{Size: 1 << 20})
	testenv.Check(t, err)
	return c, s
}

// awaitHits waits until a process's file has this count in the block of method 1.
func awaitHits(t *testing.T, d *daemon.Daemon, name string, want uint64) (p *feedback.Profile) {
	t.Helper()
	testenv.Eventually(t, fmt.Sprintf("%s has %d hits", name, want), func() bool {
		var err error
		p, err = feedback.ReadFile(filepath.Join(d.Dir(), name))
		return err == nil && p.Method(1) != nil && p.Method(1).Blocks[0].Count == want
	})
	return p
}

func fileOf(pid int) string { return fmt.Sprintf("jit-%d.feedback", pid) }

func TestSavedOnFlushAndByTheNextDaemon(t *testing.T) {
	dir := testenv.Dir(t)
	d := startDaemon(t, dir)
	c, s := sharedSlab(t, d)
	block := &method(t, s, definition(1)).Blocks[0]
	for i, flush := range []func() error{d.Flush, c.Flush} {
		block.Hit()
		testenv.Check(t, flush())
		p, err := feedback.ReadFile(filepath.Join(dir, fileOf(os.Getpid())))
		if err != nil || p.Method(1).Blocks[0].Count != uint64(i+1) {
			t.Fatalf("flush %d did not save the count: %v", i, err)
		}
	}
	block.Hit()
	d.Close()
	awaitHits(t, d, fileOf(os.Getpid()), 3)

	block.Hit()
	d = startDaemon(t, dir)
	testenv.Eventually(t, "the client is back", func() bool { return c.Flush() == nil })
	testenv.Check(t, d.Flush())
	awaitHits(t, d, fileOf(os.Getpid()), 4)
}

func TestEachSlabOfAProcessHasItsFile(t *testing.T) {
	d := startDaemon(t, testenv.Dir(t))
	for i, name := range []string{"jit-%d.feedback", "jit-%d.2.feedback"} {
		_, s := sharedSlab(t, d)
		method(t, s, definition(1)).Blocks[0].Count = uint64(i + 1)
		testenv.Check(t, d.Flush())
		defer awaitHits(t, d, fmt.Sprintf(name, os.Getpid()), uint64(i+1))
	}
}

func TestOverwrittenSlabCostsOnlyWhatIsRuined(t *testing.T) {
	d := startDaemon(t, testenv.Dir(t))
	c, s := sharedSlab(t, d)
	method(t, s, definition(1)).Blocks[0].Hit()
	second := s.header.Used
	method(t, s, definition(2))

	for _, ruin := range []func(){
		func() { s.header.Used = 1 << 21 },
		func() { s.memory[second] = 3 },
		func() { s.header.Used = 1<<32 - 1 },
		func() { s.header.Magic[0] = 0 },
	} {
		ruin()
		if err := d.Flush(); err == nil || !strings.Contains(err.Error(), "feedback slab") {
			t.Errorf("the flush says %v", err)
		}
		awaitHits(t, d, fileOf(os.Getpid()), 1)
	}
	testenv.Check(t, c.Load("still named", make([]byte, 16)))
	_ = d.Flush() // it fails as above
	if got := d.Status().Producers[0].Functions; got != 1 {
		t.Errorf("%d functions were written afterwards", got)
	}
}

func TestSavedWhileTheJITAppends(t *testing.T) {
	d := startDaemon(t, testenv.Dir(t))
	_, s := sharedSlab(t, d)
	done := make(chan error)
	go func() {
		var err error
		for token := feedback.Token(1); err == nil; token++ {
			_, err = s.Method(definition(token))
			time.Sleep(time.Microsecond)
		}
		done <- err
	}()
	for {
		testenv.Check(t, d.Flush())
		_, err := feedback.ReadFile(filepath.Join(d.Dir(), fileOf(os.Getpid())))
		testenv.Check(t, err)
		select {
		case err := <-done:
			if !errors.Is(err, feedback.ErrFull) {
				t.Error(err)
			}
			return
		default:
		}
	}
}

func TestCWithTheDaemon(t *testing.T) {
	t.Parallel()
	driver := compileDriver(t, "-O2")
	d := startDaemon(t, testenv.Dir(t))
	start := "connect " + d.Socket() + " open 0 0" + oneMethod + "hit 1 0 0 0 call 1 0 1 5 "

	t.Run("killed", func(t *testing.T) {
		cmd := exec.Command(driver)
		stdin, err := cmd.StdinPipe()
		testenv.Check(t, err)
		stdout, err := cmd.StdoutPipe()
		testenv.Check(t, err)
		testenv.Check(t, cmd.Start())
		fmt.Fprintln(stdin, start, "class 1 Circle see 1 0 1 9 hit 1 0 0 0 pid")
		for lines := bufio.NewScanner(stdout); lines.Scan() && lines.Text() != strconv.Itoa(cmd.Process.Pid); {
			t.Log(lines.Text())
		}
		testenv.Check(t, cmd.Process.Kill())
		_ = cmd.Wait()
		p := awaitHits(t, d, fileOf(cmd.Process.Pid), 2)
		if name, _ := p.ClassName(p.Method(1).ClassSites[0].Likely().Class); name != "Circle" {
			t.Errorf("the likely class is %q", name)
		}
	})

	t.Run("forked", func(t *testing.T) {
		// Each process adds hits that only it and its later children may see.
		const hit, ask = "hit 1 0 0 0 ", "candidates pid "
		out := drive(t, driver, start+"fork "+hit+ask+"fork "+hit+hit+hit+ask+hit+"exit "+hit+"exit "+ask+"exit")
		answers := strings.Split(strings.TrimSpace(out), "candidate 1 0 1 1 5 100\n")
		if len(answers) != 4 {
			t.Fatalf("not every process kept the call counts:\n%s", out)
		}
		for i, hits := range []uint64{3, 6, 1} {
			pid, err := strconv.Atoi(strings.TrimSpace(answers[i+1]))
			testenv.Check(t, err)
			awaitHits(t, d, fileOf(pid), hits)
		}
	})
}
