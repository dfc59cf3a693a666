package record_test

import (
	"bytes"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/perfspewd/perfspewd/internal/testenv"
)

// A harmCase is a command that must do the same alone and under record. It runs in a copy
// of testdata/harm, and prints what it sees there.
type harmCase struct {
	name, command string
	// setup runs first and after runs last, both without record. What after prints counts too.
	setup, after string
	env          string   // Assignments, for record too.
	flags        []string // For record.
	status       int
	readOnly     bool
	noAgent      bool
}

const javac = "javac -d . src/main/java/List.java"

// nodeCases hold for every release of node.
var nodeCases = []harmCase{
	{name: "node", command: "node list.js"},
	{name: "node in a script", command: `sh -c 'mkdir sub && cd sub && node ../list.js && ls -A'`},
	{name: "node in a read-only folder", command: "node list.js", readOnly: true},
	{name: "node in a script in a read-only folder", command: `sh -c 'node list.js; true'`, readOnly: true},
	{name: "node after a change to a read-only folder", command: `sh -c 'cd / && node -p 1'`},
	{name: "node left alone", command: `env -C / node -p 1`, flags: []string{"--leave-alone", "node"}},
	{name: "node's test runner",
		command: `sh -c 'node --test test/*.js >out; s=$?; grep -c "a worker adds" out; ls; exit $s'`,
		status:  1},
	{name: "node reads a code cache", setup: "node cache.js write c", command: "node cache.js read c"},
	{name: "node rejects other flags' cache",
		setup: "node --no-lazy cache.js write c", command: "node cache.js read c"},
	{name: "node writes a code cache", command: "node cache.js write c", after: "node cache.js read c"},
	{name: "node starts from a snapshot",
		setup:   "echo 'globalThis.x = 7' >s.js; node --build-snapshot s.js; echo 'console.log(x)' >s.js",
		command: "node --snapshot-blob snapshot.blob s.js"},
	{name: "node outlives record", command: outlive("node list.js"), after: awaitOutliver},
}

// outlive leaves a process behind, which runs command once awaitOutliver tells it to.
func outlive(command string) string {
	return `sh -c 'mkfifo go done; (read x <go; ` + command + ` >late; echo $? >done) >/dev/null 2>&1 &'`
}

const awaitOutliver = "echo >go; cat done late"

var pythonCases = []harmCase{
	{name: "Python recurses", command: "python3 deep.py"},
	{name: "Python recurses on a small stack", command: "python3 deep.py thread"},
	{name: "Python forks", command: "python3 pool.py"},
	{name: "Python outlives record",
		command: outlive(`python3 -c "import os, sys; print(sys.path, os.path.exists(\"/tmp/perf-%d.map\" % os.getpid()))"`),
		after:   awaitOutliver},
}

// javaCases hold for every release of the JDK.
var javaCases = []harmCase{
	{name: "java", setup: javac, command: "java List"},
	{name: "java without the agent", setup: javac, command: "java List", noAgent: true},
	{name: "java with a wrong flag", command: "java -XX:+Mistake -version", noAgent: true, status: 1},
	{name: "java with a locked flag", command: "java -XX:+PrintInlining -version", noAgent: true, status: 1},
	{name: "java outlives record", setup: javac, command: outlive("java List"), after: awaitOutliver},
}

const jar = javac + " && jar cfe list.jar List List.class"

var archiveCase = harmCase{name: "java archives its classes", setup: jar,
	command: "java -XX:ArchiveClassesAtExit=list.jsa -Xlog:disable -jar list.jar",
	after:   "java -Xshare:on -XX:SharedArchiveFile=list.jsa -jar list.jar"}

func TestNoHarm(t *testing.T) {
	t.Parallel()
	const phpJIT = "php -dopcache.enable_cli=1 -dopcache.jit_buffer_size=16M "
	for _, tool := range []string{"node", "npm", "java", "mvn", "erl", "php", "jsc", "python3"} {
		testenv.Tool(t, tool)
	}
	checkNoHarm(t, "", nodeCases...)
	checkNoHarm(t, "", javaCases...)
	checkNoHarm(t, "", pythonCases[2], archiveCase,
		harmCase{name: "npm pack", command: "npm pack --cache ../npm --no-update-notifier", after: "tar tzf *.tgz"},
		harmCase{name: "node with permissions",
			command: "node $(node --help | grep -om1 -e --experimental-permission -e ' --permission') -p 1"},
		harmCase{name: "Maven", command: "mvn -B -q -o -Dmaven.repo.local=/usr/share/maven-repo " +
			"org.apache.maven.plugins:maven-compiler-plugin:$(ls -v " + compilerPlugin + " | tail -n 1):compile"},
		harmCase{name: "Erlang",
			command: `erl -noshell -eval '{ok, L} = file:list_dir("."), io:format("~p", [lists:sort(L)]), halt(3).'`,
			status:  3},
		harmCase{name: "PHP", command: phpJIT + `-r 'print_r(scandir("."));'`},
		harmCase{name: "PHP keeps the user's flags", setup: "echo opcache.jit_debug=0x100 >php.ini",
			command: phpJIT + `-c php.ini -r 'echo ini_get("opcache.jit_debug");'`},
		harmCase{name: "jsc", command: `sh -c 'jsc -e "print(1)"; ls'`},
		harmCase{name: "jsc in a read-only folder", command: `jsc -e "print(1)"`, readOnly: true},
	)
}

const compilerPlugin = "/usr/share/maven-repo/org/apache/maven/plugins/maven-compiler-plugin"

// checkNoHarm runs each case as root and as a plain user, with bin first on the PATH.
func checkNoHarm(t *testing.T, bin string, cases ...harmCase) {
	for _, c := range cases {
		for user, plain := range map[string]bool{"root": false, "plain": true} {
			// Root can write anywhere.
			if !plain && (c.readOnly || os.Geteuid() != 0) {
				continue
			}
			t.Run(c.name+"/"+user, func(t *testing.T) {
				j := newJob(t)
				if j.plain = plain; !c.noAgent {
					j.withAgent()
				}
				testenv.Check(t, os.Chmod(j.top, 0o777))
				j.dir = filepath.Join(j.top, "my project")
				j.env = []string{"PYTHONDONTWRITEBYTECODE=1", "HOME=" + j.top,
					"PATH=" + strings.TrimPrefix(bin+":", ":") + filepath.Join(j.top, "bin") + ":" + os.Getenv("PATH")}
				alone := j.observe(c, "")
				recorded := j.observe(c, "perfspewd record -o ../out "+strings.Join(c.flags, " ")+" -- ")
				if alone != recorded {
					t.Errorf("alone:\n%s\nunder record:\n%s", alone, recorded)
				}
			})
		}
	}
}

// observe returns the command's output, and the files that it leaves.
func (j *job) observe(c harmCase, prefix string) string {
	j.Helper()
	testenv.Check(j, os.CopyFS(j.dir, os.DirFS("testdata/harm")))
	testenv.Run(j, "chmod", "-R", "a+rwX", j.dir)
	shell := func(script string) *exec.Cmd { return j.command("sh", "-c", script) }
	j.run(0, shell(c.setup))
	if c.readOnly {
		testenv.Check(j, os.Chmod(j.dir, 0o555))
	}
	stdout, _ := j.run(c.status, shell(c.env+"exec "+prefix+c.command))
	later, _ := j.run(0, shell("set -e\n"+c.after+"\nfind . | sort"))
	testenv.Check(j, os.Chmod(j.dir, 0o755))
	testenv.Check(j, os.RemoveAll(j.dir))
	return stdout + later
}

// The pid is chosen in a namespace of the test's own.
func TestNodeReusesAPid(t *testing.T) {
	testenv.NeedRoot(t)
	// From another file system than /tmp, a dump is copied.
	const elsewhere = "mount -t tmpfs none sub && cd sub && "
	for name, c := range map[string]struct{ outside, inside string }{
		"moved": {}, "moved by the hook": {inside: "cd sub && "},
		"copied": {outside: elsewhere}, "copied for the hook": {inside: elsewhere},
	} {
		t.Run(name, func(t *testing.T) {
			j := newJob(t)
			hot := []byte(j.read("hot.js"))
			for _, function := range []string{"first", "second"} {
				text := bytes.ReplaceAll(hot, []byte("hot("), []byte(function+"("))
				testenv.Check(t, os.WriteFile(filepath.Join(j.dir, function+".js"), text, 0o644))
			}
			const twice = `for f in first second; do echo 20000 >/proc/sys/kernel/ns_last_pid; node "$0/$f.js" & echo $!; wait; done; ls >&2`
			stdout, stderr := j.run(0, j.command("unshare", "--pid", "--fork", "--mount-proc", "sh", "-c",
				"mkdir sub && "+c.outside+`perfspewd record -o "$0/out" sh -c "$1" "$0"`, j.dir, c.inside+twice))
			if strings.Contains(stderr, "perfspewd:") || strings.Contains(stderr, ".dump") {
				t.Errorf("it says:\n%s", stderr)
			}
			if lines := strings.Fields(strings.ReplaceAll(stdout, "started", "")); len(lines) != 2 || lines[0] != lines[1] {
				t.Fatalf("the pids are %q", lines)
			}
			j.checkNamed("first")
			j.checkNamed("second")
		})
	}
}

func TestTheAgentLoadsOnMusl(t *testing.T) {
	j := newJob(t).withAgent()
	j.output("musl-gcc", "-o", "load", "load.c")
	testenv.Contains(t, j.output(filepath.Join(j.dir, "load"), "../lib/perfspewd/libperfspew-jvmti.so"), "loaded\n")
}

func TestTheAgentIsOpenToTheUserThatRootBecomes(t *testing.T) {
	testenv.NeedRoot(t)
	j := newJob(t).withAgent()
	testenv.Check(t, os.Chmod(filepath.Join(j.top, "lib"), 0o700))
	j.record(0, "setpriv", "--reuid=65533", "--regid=65533", "--clear-groups", "java", "-XX:-UsePerfData", "-version")
}

// node waits on a pipe between making its files and loading our hook.
func TestNodesFilesAreHiddenBeforeItsHookRuns(t *testing.T) {
	j := newJob(t)
	j.output("mkfifo", "wait.cjs")
	cmd := j.start(j.recorder("sh", "-c", `NODE_OPTIONS="--require ./wait.cjs $NODE_OPTIONS" node hot.js & echo started; wait`))
	pipe, err := os.OpenFile(filepath.Join(j.dir, "wait.cjs"), os.O_WRONLY, 0)
	testenv.Check(t, err)
	testenv.Eventually(t, "node's files are gone", func() bool {
		return !slices.ContainsFunc(j.files(), func(name string) bool { return strings.Contains(filepath.Base(name), "-") })
	})
	testenv.Check(t, errors.Join(pipe.Close(), cmd.Wait()))
	j.checkNamed("hot")
}

func TestNodeKeepsTheDumpThatWasAskedFor(t *testing.T) {
	j := newJob(t)
	stdout, _ := j.run(0, j.recorder(testenv.Tool(t, "node"), "--perf-prof", "-p", "process.pid"))
	j.read("jit-" + strings.TrimSpace(stdout) + ".dump")
}
