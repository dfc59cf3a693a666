package inject

import (
	"debug/elf"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/perfspewd/perfspewd/internal/addrspace"
	"github.com/perfspewd/perfspewd/internal/perfdata"
	"github.com/perfspewd/perfspewd/internal/perfdata/perftest"
	"github.com/perfspewd/perfspewd/internal/testenv"
	"github.com/perfspewd/perfspewd/jitdump"
)

// pid is above any that Linux gives out, and base is where its code lies.
const pid, base = 5_000_000, 0x7f0000000000

const second = uint64(time.Second)

// options are both arguments of Run.
type options struct {
	addrspace.Options
	Target
}

func run(o options) (Result, error) { return Run(o.Options, o.Target) }

// A scene is a made-up recording, with its dumps and maps, in a directory.
type scene struct {
	*perftest.Recording
	t      *testing.T
	dir    string
	header jitdump.Header
	dumps  map[uint32][]byte // without their headers
}

func newScene(t *testing.T, dir string) *scene {
	return &scene{perftest.New(), t, dir, jitdump.Header{Machine: elf.EM_X86_64}, map[uint32][]byte{}}
}

// started returns a scene in which pid has mapped its dump and a page for code, at one second.
func started(t *testing.T) *scene {
	s := newScene(t, t.TempDir())
	s.Exec(pid, second)
	s.Mmap(pid, second+1, 0x1000, 0x1000, s.dumpPath(pid))
	s.Mmap(pid, second+2, base, 0x1000, "//anon")
	return s
}

func (s *scene) path(name string) string { return filepath.Join(s.dir, name) }

func (s *scene) dumpPath(pid uint32) string { return s.path(fmt.Sprintf("jit-%d.dump", pid)) }

func (s *scene) has(name string) bool {
	_, err := os.Stat(s.path(name))
	return err == nil
}

func (s *scene) write(name, content string) {
	testenv.Check(s.t, os.MkdirAll(filepath.Dir(s.path(name)), 0o755))
	testenv.Check(s.t, os.WriteFile(s.path(name), []byte(content), 0o644))
}

func (s *scene) load(pid uint32, time, addr, size uint64, name string) {
	l := jitdump.Load{Timestamp: time, PID: pid, TID: pid, Addr: addr, Index: uint64(len(s.dumps[pid])), Name: name, Code: make([]byte, size)}
	s.dumps[pid] = l.Append(s.dumps[pid])
}

// save writes the files, and returns the options to inject them with.
func (s *scene) save() options {
	for pid, records := range s.dumps {
		s.header.PID = pid
		s.write(filepath.Base(s.dumpPath(pid)), string(append(s.header.Append(nil), records...)))
	}
	s.write("perf.data", string(s.File()))
	return options{addrspace.Options{Input: s.path("perf.data"), Dirs: []string{s.dir}}, Target{Output: s.path("ours.data")}}
}

func (s *scene) run() Result {
	s.t.Helper()
	result, err := run(s.save())
	testenv.Check(s.t, err)
	return result
}

// want checks the symbols of the objects, and the problems.
func (s *scene) want(result Result, symbols []string, problems ...string) {
	s.t.Helper()
	var got []string
	for _, p := range result.Processes {
		for _, path := range p.Objects {
			object, err := elf.Open(path)
			testenv.Check(s.t, err)
			all, err := object.Symbols()
			testenv.Check(s.t, err)
			for _, symbol := range all {
				got = append(got, symbol.Name)
			}
			object.Close()
		}
	}
	if slices.Sort(got); !slices.Equal(got, symbols) {
		s.t.Errorf("the objects hold %q, want %q", got, symbols)
	}
	wantProblems(s.t, result, problems...)
}

func wantProblems(t *testing.T, result Result, want ...string) {
	t.Helper()
	var got []string
	for _, p := range result.Problems {
		got = append(got, p.Kind)
	}
	if !slices.Equal(got, want) {
		t.Errorf("got the problems %q, want %q", result.Problems, want)
	}
}

// mappings returns the paths that the output maps, in file order.
func (s *scene) mappings() (paths []string) {
	file, err := os.Open(s.path("ours.data"))
	testenv.Check(s.t, err)
	defer file.Close()
	info, err := file.Stat()
	testenv.Check(s.t, err)
	f, err := perfdata.Open(file, info.Size())
	testenv.Check(s.t, err)
	testenv.Check(s.t, f.Scan(func(in *perfdata.Scanner) error {
		for r := in.Next(); r != nil; r = in.Next() {
			if m, _ := r.Mapping(); r.Type() == perfdata.TypeMmap2 {
				paths = append(paths, m.Path)
			}
		}
		return nil
	}))
	return paths
}
