package record_test

import (
	"strconv"
	"strings"
	"testing"

	"github.com/perfspewd/perfspewd/internal/testenv"
)

// checkAdvice records each command as a plain user, and wants its key among the warnings.
func checkAdvice(t *testing.T, cases map[string][]string) {
	t.Parallel()
	for advice, command := range cases {
		t.Run(advice, func(t *testing.T) {
			j := newJob(t).asPlainUser()
			j.env = []string{"PYTHONDONTWRITEBYTECODE=1"}
			_, stderr := j.run(0, j.recorder(command...))
			j.checkWarning(stderr, advice)
		})
	}
}

func (j *job) checkWarning(stderr, advice string) {
	j.Helper()
	testenv.Contains(j, stderr, advice)
	if strings.Contains(stderr, "perfspewd record") {
		j.Errorf("record advises record:\n%s", stderr)
	}
}

func TestAdvice(t *testing.T) {
	node := testenv.Tool(t, "node")
	checkAdvice(t, map[string][]string{
		"NODE_OPTIONS did not reach it":  {"env", "-i", node, "hot.js"},
		"because of --leave-alone":       {"--leave-alone", "node", node, "hot.js"},
		"folder that it cannot write to": {"sh", "-c", `cd / && node "$OLDPWD/hot.js"`},
		"turn that on with opcache.jit":  {testenv.Tool(t, "php"), "hot.php"},
		"--jit-kind=mcjit":               {"sh", "-c", "clang-16 -O1 -c -emit-llvm hot.c && lli-16 hot.bc 10"},
		"-perfmap":                       {"sh", "-c", `gcc -O2 -static -o hot hot.c && "qemu-$(uname -m)-static" hot 5`},
	})
}

func TestAdviceForARunningNode(t *testing.T) {
	j := newJob(t).asPlainUser()
	pid := j.start(j.command("node", "hot.js", "forever")).Process.Pid
	_, stderr := j.record(0, "-p", strconv.Itoa(pid), "--duration", "2s")
	j.checkWarning(stderr, "start node with --perf-prof")
}

func TestJSC(t *testing.T) {
	j := newJob(t).asPlainUser()
	j.record(0, testenv.Tool(t, "jsc"), "-e", "var process = {argv: []}, console = {log: print}", "hot.js")
	j.checkNamed("hot")
}

func TestManyNodesLeaveLittle(t *testing.T) {
	j := newJob(t)
	const processes, eachAtMost = 10, 500 << 10 // Each writes over 2 MB. What stays grows with its samples.
	j.record(0, "sh", "-c", "for i in $(seq "+strconv.Itoa(processes)+"); do node -e 0; done")
	j.asPlainUser().output("cat", "out/summary.md") // The hook's private folders do not close the bundle.
	size, err := strconv.Atoi(strings.Fields(j.output("du", "-sb", "out/jit"))[0])
	if t.Logf("they leave %d bytes", size); err != nil || size > processes*eachAtMost {
		t.Errorf("that is too much (%v)", err)
	}
}
