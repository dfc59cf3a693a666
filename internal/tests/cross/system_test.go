package cross

import (
	"debug/elf"
	"encoding/json"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/perfspewd/perfspewd/internal/daemon"
	"github.com/perfspewd/perfspewd/internal/demo/compiler"
	"github.com/perfspewd/perfspewd/internal/demo/program"
	"github.com/perfspewd/perfspewd/internal/objfile/disasm"
	"github.com/perfspewd/perfspewd/internal/testenv"
)

// A visit is what a guest left in /out.
type visit struct {
	guest
	out string
}

func TestGuests(t *testing.T) {
	for _, g := range guests {
		t.Run(g.name, func(t *testing.T) {
			t.Parallel()
			v := visit{g, g.boot(t)}
			t.Log(strings.ReplaceAll(v.read(t, "versions.txt"), "\n", " "))
			for _, injector := range []string{"stock", "ours"} {
				t.Run(injector+"/Go", func(t *testing.T) { v.checkLines(t, v.read(t, "go."+injector+".txt")) })
				t.Run(injector+"/C", func(t *testing.T) { checkCLines(t, v.read(t, "c."+injector+".txt")) })
				t.Run(injector+"/dwarf", func(t *testing.T) { v.checkStacks(t, v.read(t, "dwarf."+injector+".txt")) })
			}
			t.Run("daemon", v.checkDaemon)
			t.Run("record", v.checkRecord)
			t.Run("commands", v.checkCommands)
			t.Run("read here", v.checkOnHost)
		})
	}
}

func (v visit) read(t *testing.T, name string) string {
	t.Helper()
	return read(t, v.out+"/"+name)
}

func hex(digits string) int {
	n, _ := strconv.ParseInt(digits, 16, 64) // Patterns took the digits.
	return int(n)
}

func atLeast95(t *testing.T, right, all int) {
	t.Helper()
	t.Logf("%d of %d samples are right", right, all)
	if all < 20 || right*100 < all*95 {
		t.Error("want 95% of at least 20")
	}
}

func contains(t *testing.T, what, text, pattern string) {
	t.Helper()
	if !regexp.MustCompile(pattern).MatchString(text) {
		t.Errorf("%s has no %q:\n%s", what, pattern, text)
	}
}

// demoRun compiles the demo's program as the guest did, and returns where that put it.
func (v visit) demoRun(t *testing.T, name string) (code *compiler.Program, base, pid int) {
	var limit, result int
	var goarch string
	_, err := fmt.Sscanf(v.read(t, name+".txt"), "Run(%d) = %d, from %s code at %v in process %d", &limit, &result, &goarch, &base, &pid)
	testenv.Check(t, err)
	if want := program.Run(limit); result != want || goarch != v.arch.goarch {
		t.Errorf("%s code gave %d, want %d", goarch, result, want)
	}
	code, err = compiler.Compile(v.arch.goarch, program.File, program.Source)
	testenv.Check(t, err)
	return code, base, pid
}

var sampleWithLine = regexp.MustCompile(`(?m)^ +([0-9a-f]+) (.*)(?:\n  (?:.*/)?(\S+:\d+)$)?`)

// checkLines holds each sample in the demo's code to what its compiler says of that address.
func (v visit) checkLines(t *testing.T, script string) {
	code, base, _ := v.demoRun(t, "go")
	right, all := 0, 0
	for _, m := range sampleWithLine.FindAllStringSubmatch(script, -1) {
		if fn, in := code.Find(hex(m[1]) - base); fn != nil {
			if all++; strings.HasPrefix(m[2], "Demo: "+fn.Name+" (") && m[3] == fmt.Sprint(program.File, ":", in.Pos.Line) {
				right++
			}
		}
	}
	atLeast95(t, right, all)
}

func checkCLines(t *testing.T, script string) {
	right, all := 0, 0
	for _, m := range sampleWithLine.FindAllStringSubmatch(script, -1) {
		if ip := hex(m[1]); ip > 1<<32 { // The static program lies low.
			if all++; m[2] == "C: count_down" && m[3] == []string{"loop.txt:7", "loop.txt:9"}[ip/8%2] {
				right++
			}
		}
	}
	atLeast95(t, right, all)
}

// checkStacks wants stacks to lead through the demo's functions, which keep no
// frame pointer, to the Go function that called them.
func (v visit) checkStacks(t *testing.T, script string) {
	if strings.Contains(v.read(t, "dwarf.log"), "Fail to find IP register for arch riscv64") {
		t.Skip("this perf cannot unwind any code on riscv64")
	}
	crossing := regexp.MustCompile(`^(\s*\w+ Demo: (isPrime|collatz) .*\n)?\s*\w+ Demo: Run .*\n.*/asm\.enter`)
	right, all := 0, 0
	for stack := range strings.SplitSeq(script, "\n\n") {
		if strings.Contains(stack, "Demo: ") {
			if all++; crossing.MatchString(stack) {
				right++
			}
		}
	}
	atLeast95(t, right, all)
}

func (v visit) checkDaemon(t *testing.T) {
	var pageSize, pid int
	_, err := fmt.Sscan(v.read(t, "many.txt"), &pageSize, &pid)
	testenv.Check(t, err)
	if pageSize != v.pageSize {
		t.Errorf("pages have %d bytes, want %d", pageSize, v.pageSize)
	}
	checkMany(t, fmt.Sprintf("%s/dumps/jit-%d.dump", v.out, pid), v.arch)

	var status daemon.Status
	testenv.Check(t, json.Unmarshal([]byte(v.read(t, "status.json")), &status))
	// The command comes from /proc, and the map went to the user's /tmp.
	if last := status.Producers[len(status.Producers)-1]; status.Totals.Lost > 0 || last.Command != "cjit" || last.UID != 1000 {
		t.Errorf("status: %+v", status)
	}
	_, _, pid = v.demoRun(t, "go")
	contains(t, "the perf map", v.read(t, fmt.Sprintf("perf-%d.map", pid)), "Demo: isPrime")
	if v.systemd {
		contains(t, "the service's state", v.read(t, "service.txt"), `NRestarts=0\s+ActiveState=active`)
	}
}

// checkRecord covers our own sampler, for a command and for -p, and perf as the source.
func (v visit) checkRecord(t *testing.T) {
	for _, output := range []string{"record.txt", "running.txt", "piped.txt"} {
		contains(t, output, v.read(t, output), `isPrime +primes.go:\d+ +Demo`)
	}
	contains(t, "perf's reading of the bundle", v.read(t, "bundle.txt"), `Demo: isPrime`)
	// The demo's functions keep no frame pointer, so only the stack copy leads through them.
	crossing := regexp.MustCompile(`asm\.enter[^;]*;Run[^;]*(;(isPrime|collatz)[^;]*)?$`)
	right, all := 0, 0
	for _, m := range regexp.MustCompile(`(?m)^(.*(?:isPrime|collatz).*) (\d+)$`).FindAllStringSubmatch(v.read(t, "bundle/stacks.folded"), -1) {
		n, _ := strconv.Atoi(m[2])
		if all += n; crossing.MatchString(m[1]) {
			right += n
		}
	}
	atLeast95(t, right, all)
}

func (v visit) checkCommands(t *testing.T) {
	// An emulator takes its interrupts between blocks, so the hot line is not the division.
	contains(t, "demo's output", v.read(t, "demo.txt"), `(?s)Demo: isPrime.*primes.go:\d+ +(if|for) .*\.ir:\d+ +[a-z]+ `)
	attached := testenv.Run(t, testenv.Perfspewd(t), "dump", only(t, v.out+"/attached/jit-*.dump"))
	for _, name := range []string{"before", "c0", "c99", "after"} {
		contains(t, "attach's dump", attached, `\b`+name+`\b`)
	}
}

// checkInstructions has objdump judge our disassembly of the guest's generated code.
func (v visit) checkInstructions(t *testing.T, dump string) {
	for _, f := range readDump(t, dump, v.arch) {
		ours := slices.Collect(disasm.List(v.arch.machine, f.Code, 0, nil))
		theirs := testenv.Objdump(t, v.arch.machine, f.Code)
		same := func(a disasm.Instruction, b testenv.Instruction) bool { return a.Offset == b.Offset }
		if len(ours) == 0 || !slices.EqualFunc(ours, theirs, same) {
			t.Errorf("%s has the instructions %+v, and objdump has %+v", f.Name, ours, theirs)
		}
	}
}

// checkOnHost reads the guest's files with this machine's build.
func (v visit) checkOnHost(t *testing.T) {
	perfspewd, dir := testenv.Perfspewd(t), t.TempDir()
	_, _, pid := v.demoRun(t, "go")
	dump := fmt.Sprintf("%s/dumps/jit-%d.dump", v.out, pid)
	testenv.Run(t, perfspewd, "check", dump)
	v.checkInstructions(t, dump)
	contains(t, "annotate's output", testenv.Run(t, perfspewd, "annotate", v.out+"/bundle", "isPrime"), `(?s)primes.go:\d.*\bret\b`)
	contains(t, "dump's output", testenv.Run(t, perfspewd, "dump", dump), "Demo: collatz")
	contains(t, "report's output", testenv.Run(t, perfspewd, "report", v.out+"/bundle"), `isPrime +primes.go:\d+ +Demo`)

	summary := testenv.Run(t, "sh", "-c", `PERFSPEW_SOCKET=$0 "$@" 2>&1`, dir+"/no-daemon",
		perfspewd, "inject", "--dir", v.out+"/dumps", "--elf-dir", dir+"/elf", "-i", v.out+"/go.data", "-o", dir+"/jit.data")
	contains(t, "inject's summary", summary, `(100|9[5-9])\.\d% of \d+ JIT samples named`)
	// After the prologue, the return address is in the frame's top word.
	contains(t, "the unwind table", testenv.Run(t, "readelf", "--debug-dump=frames-interp", only(t, dir+"/elf/*.so")), `CFA +ra\s+\w+ sp\+0 +u\s+\w+ sp\+\d\d +u\s+\w+ sp\+\d\d +c-8`)
	object, err := elf.Open(only(t, dir+"/elf/*.so"))
	testenv.Check(t, err)
	defer object.Close()
	if object.Machine != v.arch.machine {
		t.Errorf("inject made an object for %s", object.Machine)
	}
	// A perf cannot read the files of a newer one, so only the oldest guest's are sure to open here.
	if strings.Contains(v.read(t, "versions.txt"), "perf version 6.1.") {
		v.checkLines(t, testenv.Run(t, "perf", "script", "-i", dir+"/jit.data", "-F", "ip,sym,srcline", "--dsos", filepath.Base(only(t, dir+"/elf/*.so"))))
	}
}
