package objfile

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/perfspewd/perfspewd/internal/testenv"
)

// spelling drops what two demanglers write differently, as around an empty pack.
var spelling = strings.NewReplacer(" ", "", ",", "")

func TestSymbolsAgainstPerf(t *testing.T) {
	const script = `const fs = require("fs"), zlib = require("zlib"), crypto = require("crypto");
		for (let i = 0; i < 40; i++) {
			const rows = Array.from({length: 2000}, (_, j) => ({[j]: Math.sin(j), s: String(i).repeat(9)}));
			const text = JSON.stringify(rows);
			new Function("return " + text)().sort((a, b) => a.s.localeCompare(b.s));
			crypto.createHash("sha1").update(zlib.deflateSync(text)).digest();
			fs.readFileSync("/proc/self/status");
		}`
	if testing.Short() {
		t.Skip("runs perf")
	}
	for _, command := range [][]string{
		{"node", "-e", script},
		{"python3", "-c", "import json, re\nfor i in range(60): re.findall('[0-4]+', json.dumps(list(range(20000))))"},
		{"javac", "-J-XX:+PreserveFramePointer", "-d", t.TempDir(), "../attach/testdata/Hot.java"},
	} {
		t.Run(command[0], func(t *testing.T) { checkAgainstPerf(t, testenv.Tool(t, command[0]), command[1:]) })
	}
}

func checkAgainstPerf(t *testing.T, program string, args []string) {
	data, perf := filepath.Join(t.TempDir(), "perf.data"), testenv.Tool(t, "perf")
	testenv.Run(
		t,
		perf,
		append([]string{"record", "-qgN", "-e", "cpu-clock", "-F", "4000", "-o", data, program}, args...)...)
	frames := testenv.Output(t, exec.Command(perf, "script", "-i", data, "-F", "ip,sym,dso", "--no-inline"))
	kernel, _ := ReadKernel(Kallsyms) // If it hides from us, it does from perf.
	files, named, wrong := map[string]*File{}, 0, map[string]int{}
	counts := map[string]int{}
	for line := range strings.Lines(frames) {
		counts[line]++
	}
	for line, count := range counts {
		// perf prints a call chain's addresses as offsets in their files.
		offset, rest, _ := strings.Cut(strings.TrimSpace(line), " ")
		at := strings.LastIndex(rest, " (")
		if at < 0 || rest[at+2] != '/' && !strings.HasSuffix(rest, "([kernel.kallsyms])") {
			continue
		}
		want, path := rest[:at], rest[at+2:len(rest)-1]
		// perf takes the PLT's order for that of its relocations. TestStubsAgainstObjdump has those names.
		if want == "[unknown]" || strings.HasSuffix(path, ".map") || strings.HasSuffix(want, "@plt") ||
			want == "_init" {
			continue
		}
		var got Symbol
		if path[0] == '[' {
			got, _, _ = kernel.Symbol(fromHex(offset))
		} else {
			if files[path] == nil {
				files[path] = open(t, path)
			}
			addr, _ := files[path].Address(fromHex(offset))
			got, _ = files[path].Symbol(addr)
		}
		if named += count; spelling.Replace(demangleLikePerf(got.Name)) != spelling.Replace(want) {
			wrong[want+" is "+got.Name] += count
		}
	}
	differing := 0
	for _, n := range wrong {
		differing += n
	}
	if t.Logf("%d of %d frames differ: %v", differing, named, wrong); named < 100 || differing > named/1000 {
		t.Fail()
	}
}
