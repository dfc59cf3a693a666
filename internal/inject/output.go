package inject

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/perfspewd/perfspewd/internal/addrspace"
	"github.com/perfspewd/perfspewd/internal/perfdata"
)

// A writer makes the files of one run.
type writer struct {
	*Usage
	Target
	objects   objectDir
	files     map[string]string        // the paths that line tables get
	badUnwind map[*addrspace.Dump]bool // already reported
}

// resolve fills in the defaults, and refuses an output that cannot be written.
func (t *Target) resolve() (err error) {
	if t.Stdout != nil {
		t.Output = ""
	} else if t.Output == "" {
		return errors.New("no output file was named")
	}
	if t.ObjectDir, err = filepath.Abs(cmp.Or(t.ObjectDir, cmp.Or(t.Output, "perf.jit.data")+".jit")); err != nil {
		return err
	}
	t.ObjectPrefix = strings.TrimSuffix(cmp.Or(t.ObjectPrefix, t.ObjectDir), "/")
	if t.Stdout != nil {
		return nil
	}
	if info, err := os.Stat(t.Output); err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("%s: the output must be a regular file, or - for a pipe", t.Output)
	}
	if _, err := os.Stat(filepath.Dir(t.Output)); err != nil {
		return fmt.Errorf("%s: %w", filepath.Dir(t.Output), addrspace.Cause(err))
	}
	return nil
}

func write(u *Usage, target Target) error {
	switch err := target.resolve(); {
	case err != nil:
		return err
	case target.Stdout != nil && !u.File.Pipe:
		return fmt.Errorf("%s: %w", u.Input, perfdata.ErrNotPipe)
	case u.Reads(target.Output):
		return fmt.Errorf("%s: the output would replace an input; choose another with -o", target.Output)
	}
	info, err := u.Stat()
	if err != nil {
		return err
	}
	w := &writer{Usage: u, Target: target, objects: objectDir{path: target.ObjectDir},
		files: map[string]string{}, badUnwind: map[*addrspace.Dump]bool{}}
	// The objects hold the same secrets as the recording.
	if err := w.writeFiles(info.Mode().Perm() | 0o600); err != nil {
		w.objects.undo()
		return err
	}
	return nil
}

func (w *writer) writeFiles(mode os.FileMode) error {
	objects, err := w.planObjects()
	if err != nil {
		return err
	}
	for _, o := range objects {
		if err := w.writeObject(o, mode); err != nil {
			return err
		}
	}
	if w.Stdout != nil {
		return w.File.Rewrite(w.Stdout, w.edits(), w.Size)
	}
	output, err := filepath.EvalSymlinks(w.Output)
	if err != nil {
		output = w.Output
	}
	return writeWhole(filepath.Dir(output), mode,
		func(f *os.File) error { return w.File.Rewrite(f, w.edits(), w.Size) },
		func(temp string) error { return os.Rename(temp, output) })
}

func (w *writer) writeObject(o *object, mode os.FileMode) error {
	if err := cmp.Or(w.Context.Err(), w.objects.make()); err != nil {
		return err
	}
	var name string
	err := writeWhole(w.ObjectDir, mode,
		func(f *os.File) (err error) {
			o.Layout, err = o.Write(f)
			return err
		},
		func(temp string) error {
			// Named by content, it cannot replace what an older output still needs.
			name = fmt.Sprintf("jitted-%d-%x.so", o.process.PID, o.BuildID[:4])
			return w.objects.create(name, func(path string) error { return os.Rename(temp, path) })
		})
	if err != nil {
		return err
	}
	path := filepath.Join(w.ObjectDir, name)
	tally := w.tally(o.process)
	o.path, tally.Objects = w.ObjectPrefix+"/"+name, append(tally.Objects, path)
	if err := cacheForNamespace(o, path); err != nil {
		w.report(addrspace.Problem{Kind: "build-id-cache", Path: path,
			Cause: fmt.Sprintf("perf cannot see it while process %d runs in its own mount namespace, and it could not be cached (%v)", o.process.PID, err),
			Cure:  "run perf report after that process has exited"})
	}
	o.Functions = nil // their code is no longer needed
	return nil
}

// writeWhole fills a temporary file in dir and commits it, or leaves nothing.
func writeWhole(dir string, mode os.FileMode, fill func(*os.File) error, commit func(temp string) error) error {
	f, err := os.CreateTemp(dir, ".perfspewd-*")
	if err != nil {
		return fmt.Errorf("cannot write in %s: %w", dir, addrspace.Cause(err))
	}
	if err = cmp.Or(fill(f), f.Chmod(mode), f.Close()); err == nil {
		err = commit(f.Name())
	}
	if err != nil {
		os.Remove(f.Name())
	}
	return err
}

// An objectDir tracks what a run adds to the directory of objects.
type objectDir struct {
	path  string
	made  bool
	added []string
}

func (d *objectDir) make() error {
	if _, err := os.Stat(d.path); err == nil {
		return nil
	}
	d.made = true
	return os.MkdirAll(d.path, 0o777)
}

func (d *objectDir) create(name string, create func(path string) error) error {
	if err := d.make(); err != nil {
		return err
	}
	path := filepath.Join(d.path, name)
	if _, err := os.Lstat(path); err != nil {
		d.added = append(d.added, path)
	}
	return create(path)
}

// undo removes what this run added.
func (d *objectDir) undo() {
	for _, path := range d.added {
		os.Remove(path)
	}
	if d.made {
		os.Remove(d.path)
	}
}
