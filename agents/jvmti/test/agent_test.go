package test

import (
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/perfspewd/perfspewd/internal/daemon"
	"github.com/perfspewd/perfspewd/internal/testenv"
	"github.com/perfspewd/perfspewd/internal/wire"
)

func TestAgentPath(t *testing.T) {
	r := newRun(t)
	r.serve(wire.ModeSrc)
	r.start(append(r.printing(), r.agentPath(), "-Xcheck:jni")...)
	r.warmUp()
	list := r.codeList()
	r.awaitEvents(list)

	inlined := []daemon.Position{
		{Function: fmt.Sprintf("shop.Hot.mix𝛑 (Hot.java:%d)", r.line("// the hot line")), File: r.source, Line: uint32(r.line("// the hot line"))},
		{File: r.source, Line: uint32(r.line("// the call"))},
	}
	if !slices.ContainsFunc(list, func(c compiled) bool {
		for at := c.start; at < c.end && c.name == "C2: shop.Hot.spin"; at += 4 {
			if slices.Equal(r.lookup(at).Stack, inlined) {
				return true
			}
		}
		return false
	}) {
		t.Errorf("no address of spin has the stack %+v", inlined)
	}

	samples := r.measure()
	if report := r.perf("report", "--stdio", "-q", "--sort", "sym"); !strings.Contains(report, "C2: shop.Hot.spin (Hot.java:") {
		t.Errorf("perf report lacks spin:\n%s", report)
	}
	if listing := r.annotate(r.hottest(samples)); !strings.Contains(listing, "// the hot line") {
		t.Errorf("perf annotate shows no source:\n%s", listing)
	}
	if r.stderr.Len() > 0 {
		t.Errorf("the JVM said: %s", &r.stderr)
	}
}

func TestJcmd(t *testing.T) {
	r := newRun(t)
	r.start(r.printing()...)
	r.warmUp()
	load := func(options string) bool {
		return strings.Contains(r.jcmd("JVMTI.agent_load", r.agent, options), "return code: 0")
	}
	if load(r.socket) {
		t.Error("jcmd reports success with no daemon")
	}
	r.serve(wire.ModeSrc)
	if !load(r.socket) {
		t.Fatal("the agent did not load")
	}

	// Loaded again, it moves to another daemon, and a mistake changes nothing.
	first := r.daemon
	r.socket += "2"
	r.serve(wire.ModeSrc)
	if !load(`"socket=`+r.socket+`"`) || load("/no/such/socket") {
		t.Fatal("the second load failed, or the third did not")
	}
	for _, d := range []*daemon.Daemon{first, r.daemon} {
		if n := d.Status().Totals.Functions; n < 100 {
			t.Errorf("%s has only %d functions", d.Socket(), n)
		}
	}
	again := exec.Command("sh", "-c", testenv.Snippets(t, "docs/jvm.md", "sh", 2)[1])
	again.Env = append(os.Environ(), "AGENT="+r.agent, fmt.Sprint("PID=", r.pid))
	if out := testenv.Output(t, again); !strings.Contains(out, "return code: 0") {
		t.Errorf("with no options: %s", out)
	}
	r.measure()
}

func TestBytecodeAsIR(t *testing.T) {
	for mode, read := range map[wire.Mode]string{wire.ModeIR: `getstatic +//`, wire.ModeIROps: `getstatic shop/Hot.modulus +//`} {
		t.Run(mode.String(), func(t *testing.T) {
			r := newRun(t)
			r.serve(mode)
			r.start(r.agentPath())
			r.warmUp()
			r.do("spin", 3000)
			hot := r.hottest(r.stop())

			_, positions := r.positions(hot)
			file, _, _ := strings.Cut(positions[0], ":")
			listing, err := os.ReadFile(r.socket + ".d/" + file)
			testenv.Check(t, err)
			instructions := strings.Split(string(listing), "\n")
			var sampled, origins []string
			for _, position := range positions {
				instruction := instructions[number(strings.TrimPrefix(position, file+":"), 10)-1]
				_, origin, _ := strings.Cut(instruction, "// ")
				sampled, origins = append(sampled, instruction), append(origins, origin)
			}
			if got, want := commonest(origins), fmt.Sprint("shop.Hot.mix𝛑:", r.line("// the hot line")); got != want {
				t.Errorf("most samples are in bytecode of %s, want %s", got, want)
			}
			if got := commonest(sampled); !strings.Contains(r.annotate(hot), got) {
				t.Errorf("perf annotate lacks %q", got)
			}
			if !regexp.MustCompile(read).Match(listing) {
				t.Errorf("%s has no %s", file, read)
			}
		})
	}
}

func TestNoDaemon(t *testing.T) {
	r := newRun(t)
	r.start(r.agentPath())
	r.do("spin", 1000)
	r.stop()
	if said := r.stderr.String(); strings.Count(said, "\n") != 1 || !strings.Contains(said, "no daemon at "+r.socket) {
		t.Errorf("want one line that names the socket, got %q", said)
	}
}

func TestLateDaemon(t *testing.T) {
	r := newRun(t)
	r.start(append(r.printing(), r.agentPath())...)
	r.warmUp()
	r.serve(wire.ModeSrc)
	r.measure()
}

// Dating a load back must not take samples from the code that had its address.
func TestReusedAddresses(t *testing.T) {
	r := newRun(t)
	r.serve(wire.ModeSrc)
	r.start(r.agentPath(), "-XX:+MethodFlushing", "-XX:+IgnoreUnrecognizedVMOptions", "-XX:SweeperThreshold=0.001", "-Xbatch")
	var phases []span
	class := func(phase int) string { return []string{"Even", "Odd"}[phase%2] }
	for i := range 20 {
		phases = append(phases, r.do(class(i), 10000))
	}
	// Code whose unload is still in the queue may be given the next one's samples, but never an earlier one's.
	reused, objects, stolen := false, map[uint64]string{}, map[string]sample{}
	for _, s := range r.stop() {
		phase := slices.IndexFunc(phases, func(p span) bool { return p.has(s.time) })
		if phase < 0 || !strings.Contains(s.symbol, ".applyAsLong ") || !strings.Contains(s.symbol, "shop.Hot$") ||
			strings.Contains(s.symbol, "Lambda") {
			continue
		}
		if !strings.Contains(s.symbol, "$"+class(phase)+".") {
			if objects[s.ip/256] != s.object {
				stolen[s.object] = s
			}
		} else if early, ok := stolen[s.object]; ok {
			t.Fatalf("%+v is from before that class was loaded", early)
		}
		reused = reused || objects[s.ip/256] != "" && objects[s.ip/256] != s.object
		objects[s.ip/256] = s.object
	}
	if !reused {
		t.Error("the JVM reused no sampled address, so this test shows nothing")
	}
}

func TestBadOptionsStopTheJVM(t *testing.T) {
	if testing.Short() {
		t.Skip("runs a JVM")
	}
	agent := testenv.Make(t, "build/libperfspew-jvmti.so")
	for option, want := range map[string]string{"sock=x": "takes socket=PATH and source=DIR", "source=/no/such": "source directory /no/such"} {
		out, err := exec.Command(testenv.Tool(t, "java"), "-agentpath:"+agent+"="+option, "-version").CombinedOutput()
		if err == nil || !strings.Contains(string(out), want) {
			t.Errorf("%s: %v: %s", option, err, out)
		}
	}
}
