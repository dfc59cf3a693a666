package record_test

import (
	"bytes"
	"fmt"
	"maps"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/perfspewd/perfspewd/internal/profile"
	"github.com/perfspewd/perfspewd/internal/testenv"
	"github.com/perfspewd/perfspewd/internal/testenv/programs"
)

// A javaStack is the Java frames of some samples, innermost first, with inlined calls.
type javaStack struct {
	frames []javaFrame
	count  float64
	time   time.Time
	// inJava says that the thread was running Java code, which is when JFR samples it.
	inJava bool
}

type javaFrame struct {
	name, tier string
	line       int
	indirect   bool // It was called by native code, or by a frame that has no name.
}

// javaStacks returns those of the main thread.
func (j *job) javaStacks() (stacks []javaStack) {
	p := j.profile()
	for _, s := range p.Samples {
		stack, generated := javaStack{count: float64(s.Count), time: p.Start.Add(s.Time), inJava: p.Leaf(s).JIT()}, false
		for l := range p.Walk(s) {
			generated = generated || l.JIT()
			if !l.JIT() || l.Tier == "Stub" || l.Tier == profile.Unnamed || l.Frames[0].Function.Name == "Interpreter" {
				if len(stack.frames) > 0 {
					stack.frames[len(stack.frames)-1].indirect = true
				}
				continue
			}
			for _, f := range l.Frames {
				stack.frames = append(stack.frames, javaFrame{name: f.Function.Name, tier: l.Tier, line: f.Line})
			}
		}
		if generated && p.Threads[s.Thread].Name == "main" {
			stacks = append(stacks, stack)
		}
	}
	return stacks
}

// totals returns the percentage of the stacks that each function is on.
func totals(stacks []javaStack) map[string]float64 {
	shares, all := map[string]float64{}, 0.0
	for _, s := range stacks {
		all += s.count
	}
	for _, s := range stacks {
		seen := map[string]bool{}
		for _, f := range s.frames {
			if !seen[f.name] {
				seen[f.name] = true
				shares[f.name] += 100 * s.count / all
			}
		}
	}
	return shares
}

func (j *job) checkReach(stacks []javaStack, main string, percent float64) {
	j.Helper()
	share := totals(stacks)[main]
	j.Logf("%.1f%% of %d Java stacks reach %s", share, len(stacks), main)
	if share < percent || len(stacks) < 100 {
		j.Errorf("want %v%% of at least 100", percent)
	}
}

var (
	javapMethod = regexp.MustCompile(`^  (?:\S.* )?([\w$.]+)\(.*;$|^  static \{\};$`)
	javapCall   = regexp.MustCompile(`^ +(\d+): invoke\w+ .*// \w+ (?:[^:]*\.)?"?([^:."]+)"?:`)
	javapLine   = regexp.MustCompile(`^ +line (\d+): (\d+)$`)
	javapClass  = regexp.MustCompile(`^(?:\w+ )*(?:class|interface) ([\w$.]+)`)
)

// callsIn returns "pkg.Class.method:LINE callee" for each call in the bytecode of some classes.
func (j *job) callsIn(classPath string, classes []string) map[string]bool {
	calls := map[string]bool{}
	var class, method string
	callees, lines := map[int]string{}, map[int]string{}
	endMethod := func() {
		starts := slices.Sorted(maps.Keys(lines))
		for bci, callee := range callees {
			if i, _ := slices.BinarySearch(starts, bci+1); i > 0 {
				calls[fmt.Sprintf("%s.%s:%s %s", class, method, lines[starts[i-1]], callee)] = true
			}
		}
		clear(callees)
		clear(lines)
	}
	args := append([]string{"-J-XX:TieredStopAtLevel=1", "-p", "-c", "-l", "-cp", classPath}, classes...)
	for row := range strings.SplitSeq(j.output("javap", args...), "\n") {
		switch {
		case strings.Contains(row, ": invoke"):
			if m := javapCall.FindStringSubmatch(row); m != nil {
				bci, _ := strconv.Atoi(m[1])
				callees[bci] = m[2]
			}
		case strings.Contains(row, " line "):
			if m := javapLine.FindStringSubmatch(row); m != nil {
				bci, _ := strconv.Atoi(m[2])
				lines[bci] = m[1]
			}
		case strings.HasPrefix(row, "   "):
		case javapClass.MatchString(row):
			endMethod()
			class = javapClass.FindStringSubmatch(row)[1]
		case javapMethod.MatchString(row):
			endMethod()
			if method = javapMethod.FindStringSubmatch(row)[1]; method == class {
				method = "<init>"
			} else if method == "" {
				method = "<clinit>"
			}
		}
	}
	endMethod()
	return calls
}

// checkCallers wants each of H2's frames at a line whose bytecode calls a method named as the next frame is.
func (j *job) checkCallers(stacks []javaStack) {
	j.Helper()
	edges, classes, tiers := map[string]string{}, map[string]bool{}, map[string]bool{}
	split := func(name string) (class, method string) {
		dot := strings.LastIndexByte(name, '.')
		return name[:max(dot, 0)], name[dot+1:]
	}
	for _, s := range stacks {
		for i := 1; i < len(s.frames); i++ {
			callee, caller := s.frames[i-1], s.frames[i]
			if !callee.indirect && strings.HasPrefix(caller.name, "org.h2.") && !strings.Contains(caller.name, "$$Lambda") &&
				!strings.HasPrefix(callee.name, "java.lang.invoke.") {
				class, _ := split(caller.name)
				_, method := split(callee.name)
				edges[fmt.Sprintf("%s:%d %s", caller.name, caller.line, method)] = fmt.Sprint(s.frames[:i+1])
				classes[class], tiers[caller.tier] = true, true
			}
		}
	}
	calls := j.callsIn(programs.H2Jar, slices.Collect(maps.Keys(classes)))
	for edge, frames := range edges {
		if !calls[edge] {
			j.Errorf("the bytecode has no call %s: %.600s", edge, frames)
		}
	}
	j.Logf("%d distinct calls, from the tiers %v", len(edges), slices.Sorted(maps.Keys(tiers)))
	if !tiers["Interpreter"] || !tiers["C1"] || !tiers["C2"] {
		j.Error("a tier made no call")
	}
}

// flightRecorder samples as often as JFR allows, and records nothing else.
func (j *job) flightRecorder() []string {
	const settings = `<configuration version="2.0"><event name="jdk.ExecutionSample">` +
		`<setting name="enabled">true</setting><setting name="period">1 ms</setting></event></configuration>`
	testenv.Check(j, os.WriteFile(filepath.Join(j.top, "samples.jfc"), []byte(settings), 0o644))
	testenv.Check(j, os.WriteFile(filepath.Join(j.dir, "run.jfr"), nil, 0o644))
	testenv.Check(j, os.Chmod(filepath.Join(j.dir, "run.jfr"), 0o666))
	return []string{"-XX:FlightRecorderOptions:stackdepth=1024", "-XX:-UsePerfData",
		"-XX:StartFlightRecording:filename=run.jfr,settings=" + filepath.Join(j.top, "samples.jfc")}
}

// weighAlike gives JFR's samples of each moment the weight of ours. JFR samples by
// the wall clock, and only when its own thread runs: on a busy machine, that is not by CPU time.
func weighAlike(ours, theirs []javaStack) {
	moment := func(s javaStack) int64 { return s.time.UnixMilli() / 200 }
	sum := func(stacks []javaStack) map[int64]float64 {
		sums := map[int64]float64{}
		for _, s := range stacks {
			sums[moment(s)] += s.count
		}
		return sums
	}
	cpu, wall := sum(ours), sum(theirs)
	for i, s := range theirs {
		theirs[i].count = cpu[moment(s)] / wall[moment(s)]
	}
	for i, s := range ours {
		if wall[moment(s)] == 0 {
			ours[i].count = 0
		}
	}
}

// checkAgainstJFR compares total times with those that JFR took of the same run.
func (j *job) checkAgainstJFR(ours []javaStack) {
	j.Helper()
	var theirs []javaStack
	for row := range strings.Lines(j.output("java", "-XX:TieredStopAtLevel=1", "Stacks.java", "run.jfr")) {
		words := strings.Fields(row)
		millis, _ := strconv.ParseInt(words[0], 10, 64) // Stacks.java printed it.
		s := javaStack{count: 1, time: time.UnixMilli(millis)}
		for _, name := range words[1:] {
			s.frames = append(s.frames, javaFrame{name: name})
		}
		theirs = append(theirs, s)
	}
	// JFR's own start-up runs on the main thread too, before it samples.
	starting := func(s javaStack) bool {
		return slices.ContainsFunc(s.frames, func(f javaFrame) bool { return strings.HasPrefix(f.name, "jdk.jfr.") })
	}
	theirs = slices.DeleteFunc(theirs, starting)
	ours = slices.DeleteFunc(ours, func(s javaStack) bool { return !s.inJava || starting(s) })
	weighAlike(ours, theirs)
	got, want := totals(ours), totals(theirs)
	names := slices.SortedFunc(maps.Keys(want), func(a, b string) int { return int(1000 * (want[b] - want[a])) })
	if len(theirs) < 100 || len(names) < 100 {
		j.Fatalf("JFR has %d samples of %d functions", len(theirs), len(names))
	}
	var top20, top100 int
	var worst float64
	for i, name := range names[:100] {
		miss := math.Abs(got[name] - want[name])
		if i < 20 {
			worst = max(worst, miss)
		}
		if miss > max(3, want[name]/4) {
			j.Logf("number %d, %s: JFR has %.1f%%, and we have %.1f%%", i+1, name, want[name], got[name])
		} else if top100++; i < 20 {
			top20++
		}
	}
	j.Logf("of JFR's first 20 functions %d agree, at worst %.1f points apart; of its first 100, %d; it has %d samples",
		top20, worst, top100, len(theirs))
	if top20 < 18 {
		j.Error("want 18 of 20")
	}
}

const h2Main = "org.h2.tools.RunScript.main"

func (j *job) h2() []string {
	dir, command := testenv.Program(j, programs.H2)
	command[len(command)-1] = filepath.Join(dir, command[len(command)-1])
	return command
}

func TestJVMOnH2(t *testing.T) {
	j := newJob(t).withAgent().asPlainUser()
	j.record(0, j.h2()...)
	stacks := j.javaStacks()
	j.checkReach(stacks, h2Main, 95)
	j.checkCallers(stacks)
	if !slices.ContainsFunc(j.profile().Threads, func(t profile.Thread) bool { return t.Name == "C2 CompilerThread0" }) {
		t.Errorf("no compiler has its whole name: %v", j.profile().Threads)
	}
	j.dir = filepath.Join(j.dir, "out")
	testenv.Contains(t, j.output("perf", "script", "-f", "-F", "ip,sym", "--no-inline"), "Interpreter: "+h2Main+" (RunScript.java:")
}

func TestJVMOnH2AgainstJFR(t *testing.T) {
	j := newJob(t).withAgent().asPlainUser()
	j.record(0, slices.Insert(j.h2(), 1, j.flightRecorder()...)...)
	j.checkAgainstJFR(j.javaStacks())
}

// The input is copies of one file, as a JDK need not come with its sources.
func TestJVMOnJavacAgainstJFR(t *testing.T) {
	j := newJob(t).withAgent().asPlainUser()
	source := j.read("Stacks.java")
	args := []string{"javac", "-d", testenv.Dir(t)}
	testenv.Check(t, os.Chmod(args[2], 0o777))
	for i := range 60 {
		name := fmt.Sprint("Stacks", i)
		args = append(args, filepath.Join(j.top, name+".java"))
		testenv.Check(t, os.WriteFile(args[len(args)-1], []byte(strings.ReplaceAll(source, "Stacks", name)), 0o644))
	}
	for _, flag := range j.flightRecorder() {
		args = append(args, "-J"+flag)
	}
	j.record(0, args...)
	j.checkAgainstJFR(j.javaStacks())
}

// A JVM with no flags has no frame pointers, and is not told that it is recorded.
func TestJVMRunningH2(t *testing.T) {
	j := newJob(t).withAgent().asPlainUser()
	h2 := j.h2()
	script, err := os.ReadFile(h2[len(h2)-1])
	testenv.Check(t, err)
	testenv.Check(t, os.WriteFile(h2[len(h2)-1], bytes.Repeat(append(script, "drop table o;\n"...), 100), 0o644))
	cmd := j.command(h2[0], append(h2[1:], "-showResults")...)
	var said bytes.Buffer
	cmd.Stderr = &said
	testenv.Contains(t, j.recordRunning(j.start(cmd)), "DebugNonSafepoints")
	maps, err := os.ReadFile(fmt.Sprintf("/proc/%d/maps", cmd.Process.Pid))
	testenv.Check(t, err)
	testenv.Check(t, cmd.Process.Kill())
	if _ = cmd.Wait(); said.Len() > 0 || bytes.Contains(maps, []byte("libperfspew")) {
		t.Errorf("the JVM has our agent, or said %q", &said)
	}
	stacks := j.javaStacks()
	j.checkReach(stacks, h2Main, 90)
	j.checkCallers(stacks)
}

// MainKt.class is from `kotlinc -d . shop/*.kt`, version 2.3. It has line 15 in a file of 13.
func TestJVMOnKotlin(t *testing.T) {
	for tier, flags := range map[string][]string{"Interpreter": {"-Xint"}, "C2": {"-Xbatch"}} {
		t.Run(tier, func(t *testing.T) {
			j := newJob(t).withAgent().asPlainUser()
			testenv.Check(t, os.CopyFS(j.dir, os.DirFS("../runtimes/hotspot/testdata/kotlin")))
			j.record(0, slices.Concat([]string{"java"}, flags, []string{"shop.MainKt"})...)
			p, lines := j.profile(), map[string]int64{}
			for _, s := range p.Samples {
				if l := p.Leaf(s); l.Tier == tier && l.Frames[0].Function.Name == "shop.MainKt.spin" {
					lines[fmt.Sprint(strings.TrimPrefix(l.Frames[0].File, j.dir+"/"), ":", l.Frames[0].Line)] += s.Count
				}
			}
			for line, count := range lines {
				if !regexp.MustCompile(`^shop/(Mix.kt:4|Main.kt:[3-6])$`).MatchString(line) || count > lines["shop/Mix.kt:4"] {
					t.Errorf("want most of spin at Mix.kt:4, and the rest within spin: %v", lines)
				}
			}
			if len(lines) == 0 {
				t.Error("spin has no samples")
			}
		})
	}
}
