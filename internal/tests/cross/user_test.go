package cross

import (
	"bytes"
	"debug/elf"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/perfspewd/perfspewd/internal/daemon"
	"github.com/perfspewd/perfspewd/internal/testenv"
	"github.com/perfspewd/perfspewd/internal/wire"
	"github.com/perfspewd/perfspewd/jitdump"
)

// readDump returns a dump's functions, after checking its architecture.
func readDump(t *testing.T, path string, a arch) (functions []jitdump.Function) {
	file, err := os.Open(path)
	testenv.Check(t, err)
	defer file.Close()
	r, err := jitdump.NewReader(file)
	testenv.Check(t, err)
	if machine := r.Header.Machine; machine != a.machine {
		t.Errorf("the dump is for %s, want %s", machine, a.machine)
	}
	for {
		var f jitdump.Function
		err := r.ReadFunction(&f)
		if errors.Is(err, io.EOF) {
			return functions
		}
		testenv.Check(t, err)
		f.Code = bytes.Clone(f.Code)
		functions = append(functions, f)
	}
}

// checkMany checks every byte that `cjit many` sent.
func checkMany(t *testing.T, dump string, a arch) {
	functions := readDump(t, dump, a)
	if len(functions) != 3000 {
		t.Errorf("%d functions arrived, want 3000", len(functions))
	}
	for i, f := range functions {
		if f.Name != fmt.Sprint("fn", i) || !bytes.Equal(f.Code, bytes.Repeat([]byte{byte(i)}, 1+i*97%9000)) {
			t.Fatalf("function %d arrived as %s, with %d bytes", i, f.Name, len(f.Code))
		}
	}
}

// Both clients stream from qemu-user to a native daemon, whatever their page size.
func TestEmulatedClients(t *testing.T) {
	for _, a := range []arch{arm64, riscv64} {
		t.Run(a.goarch, func(t *testing.T) {
			dir := testenv.Dir(t)
			testenv.Run(t, "tar", "-xzf", a.packageFile(t, ".tar.gz"), "-C", dir, "--strip-components=1")
			a.compile(t, dir+"/cjit", "testdata/cjit.c")
			agent, err := elf.Open(dir + "/lib/perfspewd/libperfspew-jvmti.so")
			testenv.Check(t, err)
			defer agent.Close()
			if agent.Machine != a.machine {
				t.Errorf("the packaged agent is for %s", agent.Machine)
			}
			d, err := daemon.Start(daemon.Options{Socket: dir + "/socket", Dir: dir + "/dumps", Mode: wire.ModeSrc})
			testenv.Check(t, err)
			defer d.Close()

			for _, pageSize := range a.pageSizes {
				run := func(args ...string) (output, dump string) {
					cmd := exec.Command(testenv.Tool(t, "qemu-"+a.gnu+"-static"), append([]string{"-p", fmt.Sprint(pageSize)}, args...)...)
					cmd.Env = append(os.Environ(), "PERFSPEW_SOCKET="+d.Socket())
					output = testenv.Output(t, cmd)
					testenv.Check(t, d.Flush())
					os.Remove(fmt.Sprintf("/tmp/perf-%d.map", cmd.Process.Pid))
					return output, fmt.Sprintf("%s/jit-%d.dump", d.Dir(), cmd.Process.Pid)
				}
				output, dump := run(dir+"/cjit", "many")
				if !strings.HasPrefix(output, fmt.Sprint(pageSize, " ")) {
					testenv.Missing(t, "a qemu-user whose -p sets the page size, as before version 9")
				}
				checkMany(t, dump, a)
				_, dump = run(dir+"/bin/perfspewd", "demo", "--jit", "--duration", "10ms", "-o", dir)
				if functions := readDump(t, dump, a); len(functions) != 3 || functions[0].Unwind.MappedSize == 0 {
					t.Errorf("with pages of %d bytes, the demo's dump has %+v", pageSize, functions)
				}
			}
		})
	}
}
