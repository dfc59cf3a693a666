package cross

import (
	"bytes"
	"context"
	"encoding/base64"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/perfspewd/perfspewd/internal/testenv"
)

// A guest is a Debian system, unpacked by `make test-cross` under its name.
type guest struct {
	name     string
	arch     arch
	pageSize int
	qemu     []string
	console  string
	// systemd boots it, and installs the .deb in place of the tarball.
	systemd bool
}

var guests = []guest{
	{name: "arm64", arch: arm64, pageSize: 4 << 10, qemu: []string{"-cpu", "cortex-a72"}, console: "ttyAMA0", systemd: true},
	{name: "arm64-16k", arch: arm64, pageSize: 16 << 10, qemu: []string{"-cpu", "cortex-a76"}, console: "ttyAMA0"},
	{name: "riscv64", arch: riscv64, pageSize: 4 << 10, console: "ttyS0"},
}

// only returns the one file that matches a pattern.
func only(t *testing.T, pattern string) string {
	t.Helper()
	matches, _ := filepath.Glob(pattern) // The patterns are well formed.
	if len(matches) != 1 {
		t.Fatalf("%s matches %q, want one file", pattern, matches)
	}
	return matches[0]
}

// boot runs testdata/init in the guest, and returns a copy of its /out.
func (g guest) boot(t *testing.T) string {
	root, dir := filepath.Join(setting(t, "PERFSPEW_GUESTS"), g.name), t.TempDir()
	files, out, initrd := dir+"/files", dir+"/out", dir+"/initrd"
	testenv.Check(t, os.MkdirAll(out, 0o777))
	testenv.Check(t, os.CopyFS(files+"/test", os.DirFS("testdata")))
	testenv.Check(t, os.Rename(files+"/test/init", files+"/init"))
	g.arch.compile(t, files+"/test/cjit", "testdata/cjit.c")
	g.arch.compile(t, files+"/test/tinyjit", "../../attach/testdata/tinyjit.c", "-DNO_DLOPEN")
	kind := ".tar.gz"
	if g.systemd {
		kind = ".deb"
	}
	testenv.Run(t, "cp", g.arch.packageFile(t, kind), files+"/test")
	for _, top := range []string{"bin", "sbin", "lib"} {
		if _, err := os.Stat(filepath.Join(root, top)); err != nil { // From Debian 13, packages have only /usr.
			testenv.Check(t, os.Symlink("usr/"+top, filepath.Join(files, top)))
		}
	}
	// The kernel unpacks one archive over another.
	testenv.Tool(t, "cpio")
	testenv.Run(t, "sh", "-ec", `for d in "$1" "$2"; do cd "$d"; find . -path ./boot -prune -o -print | cpio -o -H newc -R 0:0 --quiet; done >"$0"`, initrd, root, files)

	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Minute)
	defer cancel()
	console, err := exec.CommandContext(ctx, testenv.Tool(t, "qemu-system-"+g.arch.gnu), append(g.qemu,
		"-M", "virt", "-m", "1024", "-nographic", "-nic", "none", "-no-reboot",
		"-kernel", only(t, root+"/boot/vmlinu*"), "-initrd", initrd,
		"-append", fmt.Sprintf("console=%s quiet loglevel=0 panic=-1 sysctl.kernel.perf_event_paranoid=2", g.console))...).CombinedOutput()
	log, rest, _ := strings.Cut(string(console), "BEGIN-OUT")
	log = log[max(0, len(log)-1500):]
	encoded, _, whole := strings.Cut(rest, "END-OUT")
	if err != nil || !whole {
		t.Fatalf("the guest did not finish: %v\n%s", err, log)
	}
	archive, err := base64.StdEncoding.DecodeString(encoded)
	testenv.Check(t, err)
	tar := exec.Command("tar", "-xz", "--no-same-owner", "-C", out)
	tar.Stdin = bytes.NewReader(archive)
	testenv.Output(t, tar)
	if _, err := os.Stat(out + "/finished"); err != nil {
		t.Fatalf("a step failed in the guest:\n%s\n%s", log, testenv.Run(t, "sh", "-c", `cd "$0" && tail -n 5 *.log *.txt || true`, out))
	}
	return out
}
