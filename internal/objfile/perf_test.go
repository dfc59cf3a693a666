package objfile

import (
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/perfspewd/perfspewd/internal/testenv"
)

// perf prints a call chain's addresses as offsets in their files.
var perfFrame = regexp.MustCompile(`(?m)^\s+(\w+) (.+) \((/.*|\[kernel.kallsyms\])\)$`)

func TestSymbolsAgainstPerf(t *testing.T) {
	const script = `const fs = require("fs"), zlib = require("zlib"), crypto = require("crypto");
		for (let i = 0; i < 40; i++) {
			const text = JSON.stringify(Array.from({length: 2000}, (_, j) => ({[j]: Math.sin(j), s: String(i).repeat(9)})));
			new Function("return " + text)().sort((a, b) => a.s.localeCompare(b.s));
			crypto.createHash("sha1").update(zlib.deflateSync(text)).update(fs.readFileSync("/proc/self/status")).digest();
		}`
	if testing.Short() {
		t.Skip("runs perf")
	}
	data, perf := filepath.Join(t.TempDir(), "perf.data"), testenv.Tool(t, "perf")
	testenv.Run(t, perf, "record", "-qgN", "-e", "cpu-clock", "-F", "4000", "-o", data, testenv.Tool(t, "node"), "-e", script)
	frames := testenv.Output(t, exec.Command(perf, "script", "-i", data, "-F", "ip,sym,dso", "--no-inline"))
	kernel, _ := ReadKernel(Kallsyms) // If it hides from us, it does from perf.
	files, named, wrong := map[string]*File{}, 0, map[string]int{}
	for _, frame := range perfFrame.FindAllStringSubmatch(frames, -1) {
		want, path := frame[2], frame[3]
		// perf takes the PLT's order for that of its relocations. TestStubsAgainstObjdump has those names.
		if want == "[unknown]" || strings.HasSuffix(path, ".map") || strings.HasSuffix(want, "@plt") || want == "_init" {
			continue
		}
		var got Symbol
		if path[0] == '[' {
			got, _, _ = kernel.Symbol(hex(frame[1]))
		} else {
			if files[path] == nil {
				files[path] = open(t, path)
			}
			addr, _ := files[path].Address(hex(frame[1]))
			got, _ = files[path].Symbol(addr)
		}
		if named++; demangleLikePerf(got.Name) != want {
			wrong[want+" is "+got.Name]++
		}
	}
	differing := 0
	for _, n := range wrong {
		differing += n
	}
	if t.Logf("%d of %d frames differ: %v", differing, named, wrong); named < 1000 || differing > named/1000 {
		t.Fail()
	}
}
