package record_test

import (
	"bufio"
	"bytes"
	"cmp"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/perfspewd/perfspewd/internal/profile"
	"github.com/perfspewd/perfspewd/internal/profile/bundle"
	"github.com/perfspewd/perfspewd/internal/testenv"
)

const nobody = 65534

// job is a checkout with the programs of testdata, and an installed perfspewd.
type job struct {
	*testing.T
	top, dir string
	plain    bool // Run without privilege, even if the test has it.
	env      []string
}

func newJob(t *testing.T) *job {
	t.Helper()
	if testing.Short() {
		t.Skip("needs perf")
	}
	testenv.Tool(t, "perf")
	t.Parallel()
	j := &job{T: t, top: testenv.Dir(t)}
	j.dir = filepath.Join(j.top, "my checkout")
	testenv.Check(t, os.CopyFS(j.dir, os.DirFS("testdata")))
	testenv.Check(t, os.Chmod(j.dir, 0o777))
	j.install(testenv.Perfspewd(t), "bin")
	return j
}

func (j *job) install(file, folder string) {
	testenv.Run(j, "install", "-D", "-t", filepath.Join(j.top, folder), file)
}

func (j *job) withAgent() *job {
	testenv.Tool(j, "java")
	j.install(testenv.Make(j, "build/libperfspew-jvmti.so"), "lib/perfspewd")
	return j
}

func (j *job) asPlainUser() *job {
	j.plain = true
	return j
}

func (j *job) command(name string, args ...string) *exec.Cmd {
	if name == "perfspewd" {
		name = filepath.Join(j.top, "bin", name)
	}
	cmd := exec.Command(testenv.Tool(j, name), args...)
	cmd.Dir = j.dir
	cmd.Env = append(append(os.Environ(), "PATH="+filepath.Join(j.top, "bin")+":"+os.Getenv("PATH")), j.env...)
	// Without a terminal, as in CI.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if j.plain && os.Geteuid() == 0 {
		cmd.SysProcAttr.Credential = &syscall.Credential{Uid: nobody, Gid: nobody}
		cmd.Env = append(cmd.Env, "HOME="+j.top)
	}
	return cmd
}

func (j *job) output(name string, args ...string) string {
	j.Helper()
	return testenv.Output(j, j.command(name, args...))
}

// run runs cmd, which must end with the given status.
func (j *job) run(status int, cmd *exec.Cmd) (stdout, stderr string) {
	j.Helper()
	var out, errs bytes.Buffer
	cmd.Stdout, cmd.Stderr = &out, &errs
	if err := cmd.Run(); cmd.ProcessState.ExitCode() != status {
		j.Fatalf("%s: %v, want status %d\n%s%s", cmd, err, status, &out, &errs)
	}
	return out.String(), errs.String()
}

func (j *job) recorder(args ...string) *exec.Cmd {
	return j.command("perfspewd", append([]string{"record", "-o", "out"}, args...)...)
}

// record makes the bundle "out", and checks that it is all that is left.
func (j *job) record(status int, args ...string) (stdout, stderr string) {
	j.Helper()
	before := j.files()
	stdout, stderr = j.run(status, j.recorder(args...))
	if after := j.files(); !slices.Equal(before, after) {
		j.Errorf("the folder held %v, and now %v", before, after)
	}
	collected, _ := filepath.Glob(filepath.Join(j.dir, "out/jit/*-[0-9]*.[dm][ua][mp]*"))
	for _, file := range collected {
		if _, err := os.Stat("/tmp/" + filepath.Base(file)); err == nil && args[0] != "-p" {
			j.Errorf("%s is left in /tmp", filepath.Base(file))
		}
	}
	return stdout, stderr
}

func (j *job) files() []string {
	names, _ := filepath.Glob(filepath.Join(j.dir, "*"))
	return slices.DeleteFunc(names, func(name string) bool { return filepath.Base(name) == "out" })
}

// start returns once cmd has printed its first line.
func (j *job) start(cmd *exec.Cmd) *exec.Cmd {
	j.Helper()
	stdout, err := cmd.StdoutPipe()
	testenv.Check(j, err)
	testenv.Check(j, cmd.Start())
	j.Cleanup(func() {
		if cmd.ProcessState == nil {
			_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL)
			_ = cmd.Wait()
		}
		os.Remove(fmt.Sprintf("/tmp/perf-%d.map", cmd.Process.Pid))
	})
	_, err = bufio.NewReader(stdout).ReadString('\n')
	testenv.Check(j, err)
	go func() { _, _ = io.Copy(io.Discard, stdout) }()
	return cmd
}

func (j *job) profile() *profile.Profile {
	j.Helper()
	p, err := bundle.LoadProfile(filepath.Join(j.dir, "out"))
	testenv.Check(j, err)
	return p
}

func (j *job) read(name string) string {
	j.Helper()
	data, err := os.ReadFile(filepath.Join(j.dir, name))
	testenv.Check(j, err)
	return string(data)
}

// checkNamed counts every sample in JIT code without a name against the function.
func (j *job) checkNamed(name string) {
	j.Helper()
	var named, unnamed int64
	p := j.profile()
	for _, s := range p.Samples {
		has := func(l *profile.Location) bool {
			return l.JIT() && strings.Contains(l.Frames[len(l.Frames)-1].Function.Name+" "+l.Frames[0].Function.Name, name)
		}
		if p.Leaf(s).Tier == profile.Unnamed {
			unnamed += s.Count
		} else if slices.ContainsFunc(slices.Collect(p.Walk(s)), has) {
			named += s.Count
		}
	}
	share := 100 * float64(named) / float64(named+unnamed)
	j.Logf("%s is named in %.1f%% of %d samples", name, share, named+unnamed)
	if named < 20 || share < 95 {
		j.Errorf("that is too few:\n%s", j.read("out/summary.md"))
	}
}

// checkLine wants the line that ends in "hot" to rank first in a function. Its share depends on the CPU.
func (j *job) checkLine(name, file string) {
	j.Helper()
	want := 1 + slices.IndexFunc(strings.Split(j.read(file), "\n"), func(line string) bool { return strings.HasSuffix(line, " hot") })
	p := j.profile()
	lines := profile.NewJudge(p).Lines(p.Samples, nil)
	for _, c := range p.Sum().Functions {
		if c.Name != name || len(lines[c.ID]) == 0 {
			continue
		}
		first := slices.MaxFunc(lines[c.ID], func(a, b profile.LineCost) int { return cmp.Compare(a.Self.Value, b.Self.Value) })
		if filepath.Base(first.File) == file && first.Line == want {
			j.Logf("%s:%d has %.1f%% of %s", file, want, first.Self.Percent(c.Self), name)
			return
		}
	}
	j.Errorf("line %d of %s is not the hot one of %s:\n%s", want, file, name, j.read("out/summary.md"))
}
