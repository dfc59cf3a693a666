package e2e

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/perfspewd/perfspewd/internal/testenv"
	"github.com/perfspewd/perfspewd/internal/wire"
	"github.com/perfspewd/perfspewd/perfmap"
)

const firstUser, secondUser = 61001, 61002

func (w *world) expectOwner(path string, uid int) {
	w.Helper()
	info, err := os.Lstat(path)
	w.check(err)
	if st := info.Sys().(*syscall.Stat_t); int(st.Uid) != uid || info.Mode()&(fs.ModeSymlink|0o077) != 0 {
		w.Errorf("%s has mode %v and owner %d, want it private to %d", path, info.Mode(), st.Uid, uid)
	}
}

func TestARootDaemonServesPlainUsersApart(t *testing.T) {
	t.Parallel()
	w := serving(t)
	first, second := w.record(firstUser, program(t, "c")), w.startJIT(secondUser, program(t, "go"))
	first.do("open")
	second.do("open")
	first.do("load 0 older %s", w.source)
	first.do("load 0 secret")
	first.do("burst 1 64")
	first.run(0, "secret", "source.js:7")

	pid, addr := fmt.Sprint(first.pid), fmt.Sprintf("%x", first.ask("address 0"))
	testenv.Contains(t, w.perfspewd(firstUser, 0, "lookup", pid, addr), "secret")
	testenv.Contains(t, w.perfspewd(secondUser, 1, "lookup", pid, addr), "not a running producer of yours")
	if status := w.perfspewd(secondUser, 0, "status"); strings.Contains(status, "jit-"+pid) || !strings.Contains(status, fmt.Sprint("jit-", second.pid)) {
		t.Errorf("the second user sees:\n%s", status)
	}
	w.perfspewd(secondUser, 0, "mode", "off")
	testenv.Eventually(t, "their producer is off", func() bool { return second.ask("mode") == 0 })
	if first.ask("mode") != int(wire.ModeSrc) || w.perfspewd(firstUser, 0, "mode") != "src\n" {
		t.Error("one user changed another's mode")
	}

	first.exit()
	files := w.finished(first.pid).Files
	for _, path := range append(files, filepath.Dir(files[0])) {
		w.expectOwner(path, firstUser)
	}
	first.checkSamples(first.inject(), true)
	testenv.Contains(t, w.perfspewd(secondUser, 0, "clean", "--older-than", "0"), "Removed 0 files")
	testenv.Contains(t, w.perfspewd(firstUser, 0, "clean", "--older-than", "0"), "Removed 4 files")
}

func TestAUsersDaemonRefusesOthers(t *testing.T) {
	t.Parallel()
	testenv.NeedRoot(t)
	w := newWorld(t)
	w.check(os.Chown(w.root, firstUser, firstUser))
	w.startDaemon(w.command(firstUser, program(t, "perfspewd"), "serve"))
	for _, client := range []string{"c", "go"} {
		j := w.startJIT(secondUser, program(t, client))
		if j.ask("open") == 0 || j.ask("mode") != 0 {
			t.Error("another user was served")
		}
		j.exit()
		testenv.Contains(t, j.stderr.String(), "serves only user 61001")
	}
}

func TestPlantedNamesChangeNothingElse(t *testing.T) {
	t.Parallel()
	plants := map[string]func(victim, path string) error{
		"symlink":   os.Symlink,
		"hard link": os.Link,
		"FIFO":      func(_, path string) error { return syscall.Mkfifo(path, 0o666) },
		"file":      func(_, path string) error { return os.WriteFile(path, []byte("1 1 planted\n"), 0o666) },
	}
	for kind, plant := range plants {
		for _, uid := range []int{root, firstUser} {
			t.Run(fmt.Sprint(kind, " for user ", uid), func(t *testing.T) {
				testenv.NeedRoot(t)
				w := serving(t)
				w.check(os.Chmod(w.dir, fs.ModeSticky|0o777))
				victim := filepath.Join(w.root, "victim")
				w.check(os.WriteFile(victim, []byte("precious"), 0o600))

				for _, patterns := range [][]string{
					{"/tmp/perf-PID.map", "/tmp/perf-PID.map.new", "DIR/jit-PID.ir", "DIR/jit-PID.side.new", "DIR/jit-PID.dump.new", "DIR/uid-61001"},
					{"DIR/jit-PID.dump"}, {"DIR/jit-PID.side"},
				} {
					j := w.startJIT(uid, program(t, "c"))
					for _, pattern := range patterns {
						path := strings.NewReplacer("PID", fmt.Sprint(j.pid), "DIR", w.dir).Replace(pattern)
						w.check(plant(victim, path))
						if kind != "hard link" {
							w.check(os.Lchown(path, secondUser, secondUser))
						}
					}
					j.do("open")
					j.do("burst 3 64")
					j.hasNumbered(3)
					j.do("load 0 older")
					j.do("load 0 newer")
					j.exit()
					for _, path := range w.finished(j.pid).Files {
						w.expectOwner(path, uid)
					}
				}
				w.perfspewd(root, 0, "clean", "--older-than", "0")
				w.expectOwner(victim, root)
				if got := w.read(victim); got != "precious" {
					t.Errorf("the victim now holds %q", got)
				}
			})
		}
	}
}

func TestAProcessThatWritesItsOwnMapLosesNoLine(t *testing.T) {
	t.Parallel()
	w := serving(t)
	j := w.startJIT(root, program(t, "c"))
	own, err := os.OpenFile(perfmap.Path(j.pid), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o644)
	w.check(err)
	defer own.Close()
	fmt.Fprintln(own, "1 1 own before")
	j.do("open")
	j.tell("burst 1000 64 20")
	for i := range 200 {
		fmt.Fprintf(own, "%x 1 own %d\n", 0x100+i, i)
		j.tell("load 0 version%d", i)
		w.check(w.Flush())
	}
	j.exit()
	w.finished(j.pid)

	counts := map[string]int{}
	r := perfmap.NewReader(strings.NewReader(w.read(perfmap.Path(j.pid))))
	for line, err := r.Next(); err == nil; line, err = r.Next() {
		counts[strings.TrimRight(line.Name, "0123456789")]++
	}
	if got := fmt.Sprint(counts); got != "map[f:1000 own :200 own before:1 version:1]" {
		t.Error(got)
	}
}

func (w *world) mountDir(options string) {
	testenv.NeedRoot(w)
	w.check(os.Mkdir(w.dir, 0o755))
	testenv.Run(w, "mount", "-t", "tmpfs", "-o", options, "none", w.dir)
	w.Cleanup(func() { w.check(syscall.Unmount(w.dir, syscall.MNT_DETACH)) })
}

func TestAFullDiskKeepsFilesWholeAndResumes(t *testing.T) {
	bothClients(t, func(t *testing.T, client string) {
		w := newWorld(t)
		w.mountDir("size=2m")
		w.serve()
		j := w.connect(client)
		j.do("replay")
		j.do("burst 100 64")
		j.do("flush")
		filler := filepath.Join(w.dir, "filler")
		_ = os.WriteFile(filler, make([]byte, 2<<20), 0o600)
		j.do("burst 1000 64")

		if j.ask("flush") == 0 {
			t.Error("the client's flush succeeded")
		}
		testenv.Contains(t, w.perfspewd(root, 1, "flush"), "no space left")
		p := w.producer(j.pid)
		if got := len(w.names(j.dump())); p.Lost == 0 || got != int(p.Functions) || p.Functions+p.Lost != 1100 {
			t.Errorf("%d in the dump, and %+v", got, p)
		}
		testenv.Contains(t, w.perfspewd(root, 0, "status"), "no space left")

		late := w.startJIT(root, program(t, client))
		late.ask("open")
		late.do("burst 10 64")

		w.check(os.Remove(filler))
		j.do("burst 1 64")
		j.awaitFunctions(1101 + 10) // the lost ones are replayed
		j.hasNumbered(1101)
		late.hasNumbered(10)
		w.awaitLog("cannot write", "writing again")
	})
}

func TestANoexecDirectoryIsRefused(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.mountDir("noexec")
	testenv.Contains(t, w.perfspewd(root, 1, "serve"), w.dir+" is on a noexec mount")
}

func TestAUsersLimitsBindOnlyThatUser(t *testing.T) {
	t.Parallel()
	w := serving(t, "--user-bytes", "500000", "--user-connections", "2")
	var jits []*jit
	for i, uid := range []int{firstUser, firstUser, firstUser, secondUser} {
		j := w.startJIT(uid, program(t, "c"))
		if refused := j.ask("open") != 0; refused != (i == 2) {
			t.Errorf("connection %d refused: %v", i, refused)
		}
		jits = append(jits, j)
	}
	jits[2].exit()
	testenv.Contains(t, jits[2].stderr.String(), "limit of 2 connections")

	jits[0].do("burst 1000 4000")
	jits[3].do("burst 10 4000")
	if p := w.producer(jits[0].pid); p.Bytes > 500000 || p.Functions+p.Lost != 1000 {
		t.Errorf("%+v", p)
	}
	w.awaitLog("limit of 500000 bytes")
	if got := len(w.names(w.producer(jits[3].pid).Files[0])); got != 10 {
		t.Errorf("the other user has %d functions", got)
	}
}
