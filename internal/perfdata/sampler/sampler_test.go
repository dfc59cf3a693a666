package sampler

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"os"
	"os/exec"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sys/unix"

	"github.com/perfspewd/perfspewd/internal/perfdata"
	"github.com/perfspewd/perfspewd/internal/perfdata/perftest"
	"github.com/perfspewd/perfspewd/internal/testenv"
)

// waiting starts a program, and returns once it has printed a line. finish lets it run to its end.
func waiting(t *testing.T, name string, args ...string) (pid int, finish func()) {
	cmd := exec.Command(name, args...)
	stdin, err := cmd.StdinPipe()
	testenv.Check(t, err)
	stdout, err := cmd.StdoutPipe()
	testenv.Check(t, err)
	testenv.Check(t, cmd.Start())
	t.Cleanup(func() { stdin.Close() })
	_, err = bufio.NewReader(stdout).ReadString('\n')
	testenv.Check(t, err)
	return cmd.Process.Pid, func() {
		stdin.Close()
		testenv.Check(t, cmd.Wait())
	}
}

func program(t *testing.T) string {
	if testing.Short() {
		t.Skip("needs perf events")
	}
	// Two spaces in a path must stay two.
	path := testenv.CompileC(t, "testdata/threads.c", "-pthread")
	testenv.Check(t, os.Rename(path, path+"  x"))
	return path + "  x"
}

// checkThreads wants 100 ms of samples from each of the program's threads, in its code.
func checkThreads(t *testing.T, s *Sampler, path string) {
	s.Stop()
	f, err := perfdata.OpenStream(s)
	testenv.Check(t, err)
	var code perfdata.Mapping
	names, inCode, last := map[uint32]string{}, map[uint32]int{}, uint64(0)
	testenv.Check(t, f.Ordered(func(r perfdata.Record, time uint64) error {
		if time < last {
			t.Errorf("a record of type %d is late", r.Type())
		}
		switch last = time; r.Type() {
		case perfdata.TypeLost:
			t.Error("records were lost")
		case perfdata.TypeComm:
			task, err := r.Task()
			names[task.TID] = task.Name
			return err
		case perfdata.TypeMmap2:
			if m, _ := r.Mapping(); m.Path == path {
				code = m
			}
		case perfdata.TypeSample:
			var sample perfdata.Sample
			testenv.Check(t, f.Sample(r, &sample))
			if sample.IP-code.Start < code.Size && len(sample.Stack) > 0 && len(sample.Registers) > 0 &&
				len(sample.Callchain) > 0 {
				inCode[sample.TID]++
			}
		}
		return nil
	}))
	testenv.Check(t, s.Close())
	if s.Watched().Seconds() < 0.7 {
		t.Errorf("%v of 800 ms were watched", s.Watched())
	}
	threads := map[string]int{}
	for tid, n := range inCode {
		// The clock also runs while the host has taken a virtual CPU away, but gives no sample then.
		if n > 50 && n < 150 {
			threads[names[tid]]++
		}
	}
	if diff := cmp.Diff(map[string]int{"early": 4, "late": 4}, threads); diff != "" {
		t.Errorf("%ssamples: %v", diff, inCode)
	}
}

func TestCommand(t *testing.T) {
	path := program(t)
	pid, finish := waiting(t, "sh", "-c", `echo; read x; exec sh -c '"$0"; :' "$0"`, path)
	s, err := Command(pid)
	testenv.Check(t, err)
	finish()
	checkThreads(t, s, path)
}

func TestRunning(t *testing.T) {
	path := program(t)
	pid, finish := waiting(t, path, "ready")
	s, err := Running(pid)
	testenv.Check(t, err)
	finish()
	checkThreads(t, s, path)
}

// So it is for a thread that starts while we attach.
func TestThreadWithTwoEventsCountsOnce(t *testing.T) {
	path := program(t)
	pid, finish := waiting(t, path, "ready")
	s, err := start(func(s *Sampler) ([]byte, error) {
		testenv.Check(t, s.followThreads(pid))
		return s.attachRunning(pid)
	})
	testenv.Check(t, err)
	finish()
	checkThreads(t, s, path)
}

// A made-up ring has each sample wrap at another place, and a reader that never comes.
func TestLaggingReaderCostsOnlyStackCopies(t *testing.T) {
	const stackSize, count = 8 << 10, 2 * maxWithStacks / (4 << 10)
	r := &ring{control: &unix.PerfEventMmapPage{}, data: make([]byte, 2*stackSize)}
	s := &Sampler{rings: []*ring{r}, queue: newQueue(), attr: newAttr(maxRingSize)}
	headers, err := perfdata.Describe(attrBytes(s.attr))
	testenv.Check(t, err)
	s.queue.add(headers.AppendPipeHeaders)
	var regs []uint64
	for mask := registers; mask != 0; mask &= mask - 1 {
		regs = append(regs, mask)
	}
	stack := bytes.Repeat([]byte("0123456789abcdef"), stackSize/16)
	for i := range uint64(count) {
		var one perftest.Recording
		one.Add(9, 2, perftest.Words(1, i, 7, 1+i, 1000, 1, 0xc1, unix.PERF_SAMPLE_REGS_ABI_64),
			perftest.Words(regs...),
			perftest.Words(stackSize), stack, perftest.Words(stackSize/2))
		n := copy(r.data[r.control.Data_head%uint64(len(r.data)):], one.Data)
		copy(r.data, one.Data[n:])
		r.control.Data_head += uint64(len(one.Data))
		s.queue.add(s.drain)
	}
	s.queue.end(nil)

	f, err := perfdata.OpenStream(s)
	testenv.Check(t, err)
	var seen, bare uint64
	testenv.Check(t, f.Ordered(func(r perfdata.Record, _ uint64) error {
		var sample perfdata.Sample
		if r.Type() != perfdata.TypeSample {
			return nil
		}
		testenv.Check(t, f.Sample(r, &sample))
		if len(sample.Stack) == 0 {
			bare++
		} else if !bytes.Equal(sample.Stack, stack[:stackSize/2]) {
			t.Fatalf("sample %d has another stack", seen)
		}
		if sample.IP != seen || !slices.Equal(sample.Registers, perftest.Words(regs...)) {
			t.Fatalf("sample %d is %+v", seen, sample)
		}
		seen++
		return nil
	}))
	if seen != count || bare < count/2 || bare > count*3/4 || int64(bare) != s.Stripped() {
		t.Errorf("%d of %d samples came, %d without a stack; %d were counted so", seen, count, bare, s.Stripped())
	}
	if _, err := s.Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
		t.Errorf("after the end: %v", err)
	}
}

func FuzzMapsLine(f *testing.F) {
	f.Add("7f00-8f00 r-xp 00001000 08:01 42      /a  b (deleted)\n")
	f.Add("7f00-8f00 rwxp 00000000 00:00 0 \n")
	f.Fuzz(func(t *testing.T, line string) {
		if m, ok := parseCode(line); ok && (m.Path == "" || len(m.Path) >= unix.PathMax) {
			t.Errorf("got %+v", m)
		}
	})
}
