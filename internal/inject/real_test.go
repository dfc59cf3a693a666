package inject

import (
	"bufio"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/perfspewd/perfspewd/internal/addrspace"
	"github.com/perfspewd/perfspewd/internal/testenv"
)

func fixture(name string) string {
	return filepath.Join(testenv.Root(), "internal/inject/testdata", name)
}

// serve starts a daemon for the bench's commands.
func (b *bench) serve(perfspewd string) {
	b.env = append(b.env, "PERFSPEW_SOCKET="+b.path("socket"))
	daemon := b.command(perfspewd, "serve", "--dir", b.path("dumps"), "--mode", "ir")
	testenv.Check(b, daemon.Start())
	b.daemon = daemon.Process
	b.Cleanup(func() {
		testenv.Check(b, daemon.Process.Signal(os.Interrupt))
		testenv.Check(b, daemon.Wait())
		testenv.RemoveMaps(b.path("dumps"))
	})
	testenv.Eventually(b.T, "the daemon answers", func() bool { return b.command(perfspewd, "status").Run() == nil })
}

func (b *bench) wantNames(result Result, want ...string) {
	b.Helper()
	if got := b.names(); !slices.Equal(got, want) || result.NamedShare() != 1 || result.Warnings() != nil {
		b.Errorf("got %q, with %d of %d samples named and warnings %q; want %q", got, result.NamedSamples, result.JITSamples, result.Warnings(), want)
	}
}

func TestOwnOutput(t *testing.T) {
	newJITBench(t)
	perfspewd, jit := testenv.Perfspewd(t), testenv.CompileC(t, fixture("jit.c"), "-pthread")
	scenario := func(name string, test func(*bench)) {
		t.Run(name, func(t *testing.T) {
			b := newJITBench(t)
			b.serve(perfspewd)
			test(b)
		})
	}

	scenario("lines, inline frames and IR", func(b *bench) {
		source := b.path("with: colon.src")
		testenv.Check(b, os.WriteFile(source, []byte("enter\ncount down\ncall step\ncall walk\nleave\n"), 0o644))
		b.record("-g", jit, "lines", source)
		b.wantNames(b.inject(), "with source", "with IR")
		b.agreeWithStock()
		testenv.Contains(b, b.perf("report --stdio --no-children --sort sym,srcline -g none -i ours.data"), "colon.src:2")
		testenv.Contains(b, b.perf("annotate --stdio -i ours.data -s", "with source"), "count down", "dec")
		testenv.Contains(b, b.perf("annotate --stdio -i ours.data -s", "with IR"), "CountDown v0", "dec")

		// perf looks for inline frames only in the stacks that it unwinds itself.
		b.record("--call-graph dwarf,256", jit, "lines", source)
		b.inject()
		testenv.Contains(b, b.perf("report --stdio --no-children --inline --max-stack 1 -i ours.data"), "walk (inlined)", "step (inlined)")
	})

	scenario("memory", func(b *bench) {
		b.record("", jit, "memory")
		b.wantNames(b.inject(), "made executable", "in a file", "old name", "new name", "inherited")
		b.agreeWithStock()
		survey, err := Survey(addrspace.Options{Input: b.path("perf.data")})
		testenv.Check(b, err)
		wantProblems(b.T, survey, "erased-load", "erased-load")
	})

	scenario("map of a memfd", func(b *bench) {
		b.record("", jit, "memfd", b.dir)
		b.wantNames(b.inject(b.dir), "in a memfd")
	})

	scenario("no timestamps", func(b *bench) {
		b.record("--per-thread", jit, "memfd", b.dir)
		_, err := Run(addrspace.Options{Input: b.path("perf.data"), Dirs: []string{b.dir}}, Target{Output: b.path("ours.data")})
		testenv.Contains(b, fmt.Sprint(err), "no timestamps; record again with `perf record -k mono -T ")
		b.record("--per-thread -T", jit, "memfd", b.dir)
		b.wantNames(b.inject(b.dir), "in a memfd")
	})

	scenario("DWARF stacks", func(b *bench) {
		b.record("--call-graph dwarf,1024", jit, "stacks")
		b.wantNames(b.inject(), "near", "far", "reused")
		for _, stack := range b.script("ours.data", "--max-stack 5") {
			if len(stack) == 0 || !slices.Contains([]string{"near", "far", "reused"}, stack[0].symbol) {
				continue
			}
			if len(stack) < 4 || stack[1].symbol != "middle" || stack[2].symbol != "outer" || stack[3].symbol != "run" {
				b.Fatalf("the stack breaks: %v", stack)
			}
		}
	})

	for _, flags := range []string{"-z", "-e task-clock/call-graph=dwarf,stack-size=256/u -e page-faults/period=1,call-graph=fp/u --sample-cpu", "-e {task-clock,page-faults}:Su", "--buildid-mmap -d -m 4"} {
		scenario("record "+flags, func(b *bench) {
			b.record(flags, jit, "lines", "/a.src")
			b.wantNames(b.inject(), "with source", "with IR")
			if before, after := len(b.script("perf.data", "-G")), len(b.script("ours.data", "-G")); before != after {
				b.Errorf("%d samples became %d", before, after)
			}
		})
	}

	scenario("pipes", func(b *bench) {
		out := b.run("sh", "-c", fmt.Sprintf("perf %s -k mono -z -o - -- %s lines /a.src | %s inject -i - -o - | perf report --stdio -i -", recordFlags, jit, perfspewd))
		testenv.Contains(b, out, "with source", "with IR")
	})

	scenario("inject before the daemon has caught up", func(b *bench) {
		resume := func() { _ = b.daemon.Signal(syscall.SIGCONT) }
		defer resume()
		b.record("", jit, "burst", fmt.Sprint(b.daemon.Pid))
		time.AfterFunc(200*time.Millisecond, resume)
		testenv.Contains(b, b.run(perfspewd, "inject"), "1 function, 100.0% of")
	})

	scenario("no -k mono", func(b *bench) {
		b.perf(recordFlags+"-k raw -o perf.data --", jit, "lines", "it's")
		_, err := Run(addrspace.Options{Input: b.path("perf.data")}, Target{Output: b.path("ours.data")})
		testenv.Contains(b, fmt.Sprint(err), "`perf record -k mono -q -B", "cpu-clock:u -o perf.data -- "+jit+` lines 'it'\''s'`)
	})

	scenario("attach to namespaces", func(b *bench) {
		testenv.NeedRoot(b)
		b.Setenv("PERF_BUILDID_DIR", b.path(".debug"))
		// The JIT cannot see our objects, as in a container.
		testenv.Check(b, os.Mkdir(b.path("ours.data.jit"), 0o755))
		cmd := b.command("unshare", "--pid", "--mount", "--fork", "sh", "-c", "mount -t tmpfs none ours.data.jit && exec "+jit+" linger")
		stdin, err := cmd.StdinPipe()
		testenv.Check(b, err)
		defer stdin.Close()
		stdout, err := cmd.StdoutPipe()
		testenv.Check(b, err)
		testenv.Check(b, cmd.Start())
		_, err = bufio.NewReader(stdout).ReadString('\n')
		testenv.Check(b, err)
		pid, err := os.ReadFile(fmt.Sprintf("/proc/%d/task/%[1]d/children", cmd.Process.Pid))
		testenv.Check(b, err)

		b.record("-p "+string(pid), "sleep", "0.3")
		b.wantNames(b.inject(), "lingering")
		stdin.Close()
		testenv.Check(b, cmd.Wait())
		testenv.Check(b, os.RemoveAll(b.path(".debug")))
		b.wantNames(b.inject(), "lingering")
	})
}

func TestRuntimes(t *testing.T) {
	node := []string{"node", "--perf-prof", fixture("hot.js")}
	for name, c := range map[string]struct {
		prepare, command []string
		symbol, line     string
		text             string // that annotate must show
	}{
		"node": {nil, node, "JS:*hot ", "hot.js:4", "s * 31"},
		"erlang": {[]string{"erlc", fixture("hot.erl")},
			strings.Fields("erl +JPperf true +S 1 +sbwt none -boot start_clean -noshell -s hot main"), "hot:hot/2", "hot.erl:8", ""},
		"php": {nil, append(strings.Fields("php -d opcache.enable_cli=1 -d opcache.jit_buffer_size=8M -d opcache.jit=function -d opcache.jit_debug=0x30 -d opcache.file_update_protection=0"),
			fixture("hot.php")), "JIT$hot", "", ""},
		"lli": {[]string{"clang-16", "-O1", "-g", "-fno-unroll-loops", "-c", "-emit-llvm", "-o", "hot.bc", fixture("hot.c")},
			[]string{"lli-16", "--jit-kind=mcjit", "hot.bc"}, "hot", "hot.c:6", "s * 31"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := newJITBench(t)
			if c.prepare != nil {
				b.run(c.prepare[0], c.prepare[1:]...)
			}
			testenv.Tool(t, c.command[0])
			b.record("-g", c.command...)
			result := b.inject()
			t.Logf("%d of %d JIT samples named; %q", result.NamedSamples, result.JITSamples, result.Warnings())
			names := b.names()
			hot := slices.IndexFunc(names, func(name string) bool { return strings.Contains(name, c.symbol) })
			if hot < 0 || result.NamedShare() < 0.99 {
				t.Fatalf("too few are named: %q", names)
			}
			if c.line != "" && b.hotLine(result) != c.line {
				t.Errorf("the hot line is not %s", c.line)
			}
			testenv.Contains(t, b.perf("annotate --stdio -i ours.data -d", objects(result)[0], "-s", names[hot]), c.text, "mov")
			b.removeStockFiles(result)
			b.agreeWithStock()
		})
	}

	t.Run("node in pid and time namespaces", func(t *testing.T) {
		b := newJITBench(t)
		testenv.NeedRoot(t)
		b.record("", append(strings.Fields("unshare --pid --time --monotonic 1000 --fork"), node...)...)
		result := b.inject()
		if line := b.hotLine(result); line != "hot.js:4" || result.NamedShare() < 0.99 {
			t.Errorf("the hot line is %s, and %d of %d samples are named", line, result.NamedSamples, result.JITSamples)
		}
		wantProblems(t, result, "foreign-clock", "shifted-lines")
	})
}

// removeStockFiles removes the files that perf inject writes beside a dump in /tmp.
func (b *bench) removeStockFiles(result Result) {
	b.Cleanup(func() {
		for _, p := range result.Processes {
			if len(p.Dumps) > 0 {
				litter, _ := filepath.Glob(fmt.Sprintf("/tmp/jitted-%d-*.so", p.PID))
				for _, path := range litter {
					os.Remove(path)
				}
			}
		}
	})
}
