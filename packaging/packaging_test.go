// These tests install the product as users do, and use it away from the checkout.
package packaging

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"github.com/perfspewd/perfspewd/internal/testenv"
)

// A home is a directory with the files of testdata, in which shell commands run.
type home struct {
	*testing.T
	dir string
	env []string
}

func newHome(t *testing.T) *home {
	if testing.Short() {
		t.Skip("builds and runs the packages")
	}
	dir := testenv.Dir(t)
	t.Cleanup(func() { testenv.RemoveMaps(dir) })
	// With -Xbatch, the JVM waits for its compilers, however little CPU they get.
	h := &home{T: t, dir: dir, env: []string{"TMPDIR=" + dir, "JDK_JAVA_OPTIONS=-Xbatch"}}
	testenv.Check(t, os.CopyFS(h.dir, os.DirFS("testdata")))
	return h
}

// sh returns what a script printed, on both streams.
func (h *home) sh(script string) string {
	h.Helper()
	cmd := exec.Command("bash", "-euo", "pipefail", "-c", "exec 2>&1\n"+script)
	cmd.Dir, cmd.Env = h.dir, append(os.Environ(), h.env...)
	return testenv.Output(h, cmd)
}

func (h *home) expect(script string, patterns ...string) {
	h.Helper()
	out := h.sh(script)
	for _, pattern := range patterns {
		if !regexp.MustCompile(pattern).MatchString(out) {
			h.Errorf("%s printed no %q:\n%s", script, pattern, out)
		}
	}
}

func (h *home) use(prefix string) {
	h.env = append(h.env, "PREFIX="+prefix, "PATH="+prefix+"/bin:"+os.Getenv("PATH"),
		"PKG_CONFIG_PATH="+prefix+"/share/pkgconfig", "MANPATH="+prefix+"/share/man")
}

// The ways to install, in the manual's order.
const (
	fromDeb = iota
	fromTarball
	withGoInstall
)

func (h *home) step(way int) string { return testenv.Snippets(h, "docs/install.md", "sh", 3)[way] }

var demoOutput = []string{`Demo: isPrime`, `primes.go:8 +if n%d == 0`, `rem t0, n, d`}

func (h *home) checkDemo() {
	h.Helper()
	h.expect("perfspewd demo --duration 100ms", demoOutput...)
}

func (h *home) checkInstalled() {
	h.Helper()
	h.expect("javac Main.java && perfspewd record -o profile -- java Main", `Main.work +Main.java:4 +.*C2`)
	h.expect(`readelf -d "$PREFIX/bin/perfspewd"`, "no dynamic section")
	h.expect(`test "perfspewd version $(pkg-config --modversion perfspew)" = "$(perfspewd --version)"`)
	h.expect("man perfspewd-record", "perfspewd record")
	h.expect(`. "$PREFIX/share/bash-completion/completions/perfspewd"; complete -p perfspewd`, "__start_perfspewd")
	h.sh("cc $(pkg-config --cflags --libs perfspew) -o jit jit.c")
	headers, err := os.ReadDir(testenv.Root() + "/include")
	testenv.Check(h, err)
	for _, header := range headers {
		if strings.HasSuffix(header.Name(), ".h") {
			h.sh(`test -f "$PREFIX/include/` + header.Name() + `"`)
		}
	}
}

func TestPackages(t *testing.T) {
	dist := newHome(t)
	t.Parallel()
	for _, tool := range []string{"dpkg", "javac", "man", "perf", "pkg-config"} {
		testenv.Tool(t, tool)
	}
	_, err := os.Stat(testenv.Perfspewd(t)) // Go's test cache then notices a new product.
	testenv.Check(t, err)
	testenv.Run(t, "make", "-C", testenv.Root(), "dist-files", "ARCHES="+runtime.GOARCH, "DIST="+dist.dir)
	dist.expect("sha256sum -c SHA256SUMS", `\.deb: OK`, `\.tar\.gz: OK`)

	t.Run("tarball", func(t *testing.T) {
		h := newHome(t)
		h.use(h.dir + "/local")
		h.expect(`mkdir "$PREFIX"; cd `+dist.dir+"; ARCH="+runtime.GOARCH+"\n"+h.step(fromTarball), demoOutput...)
		h.checkInstalled()
		h.checkUnits()
		h.checkActivation()
	})
	t.Run("deb", func(t *testing.T) {
		h := newHome(t)
		h.use(h.dir + "/root/usr")
		// This sudo keeps dpkg in a root of its own.
		const sudo = `sudo() { "$1" --root="$TMPDIR/root" --log=/dev/null --force-depends,not-root,script-chrootless,bad-path "${@:2}"; }; `
		h.sh(sudo + "mkdir -p root/var/lib/dpkg; cd " + dist.dir + "\n" + h.step(fromDeb))
		h.checkDemo()
		h.sh("test -L root/etc/systemd/system/sockets.target.wants/perfspewd.socket")
		h.sh("test ! -e root/etc/systemd/system/timers.target.wants") // nothing is deleted unasked
		h.checkInstalled()
		h.expect(sudo+"sudo dpkg --purge perfspewd >/dev/null; find root -name '*perfspew*' | wc -l", `(?m)^0$`)
	})
}

// It installs the last commit, not the working tree.
func TestGoInstall(t *testing.T) {
	h := newHome(t)
	t.Parallel()
	if _, err := os.Stat(filepath.Join(testenv.Root(), ".git")); err != nil {
		t.Skip("not a git checkout")
	}
	h.use(h.dir)
	// With -trimpath, the build cache has most of it already.
	h.env = append(h.env, "GOBIN="+h.dir+"/bin", "CGO_ENABLED=0", "GOFLAGS=-trimpath", "ORIGIN=file://"+testenv.Root())
	h.sh(`git clone -q "$ORIGIN" clone; cd clone; ` + h.step(withGoInstall))
	h.expect(`cd importer; cp ../clone/go.sum .; go mod init example.com/importer
		go mod edit -replace github.com/perfspewd/perfspewd=../clone; go run -mod=mod .`, `(?m)^src 40$`)
	h.sh("rm -rf clone")

	h.checkDemo()
	h.expect("javac Main.java && perfspewd record -o profile -- java Main", `\d% .* Main.work +Main.java:\d+ +C2`)
}
