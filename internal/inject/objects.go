package inject

import (
	"cmp"
	"crypto/sha256"
	"debug/elf"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/perfspewd/perfspewd/internal/objfile/elfobj"
	"github.com/perfspewd/perfspewd/internal/text"
)

// compareFunctions orders functions as they cover each other: lines of maps, a
// parent's first, and then loads by time.
func compareFunctions(a, b *function) int {
	if (a.load == nil) != (b.load == nil) {
		if a.load == nil {
			return -1
		}
		return 1
	}
	return cmp.Or(cmp.Compare(a.time, b.time), cmp.Compare(a.owner.start, b.owner.start), cmp.Compare(a.order, b.order))
}

func (s *space) root() *space {
	for s.parent != nil {
		s = s.parent
	}
	return s
}

// planObjects decides which file each reached function goes into, and reads it.
func (j *job) planObjects() ([]*object, error) {
	type group struct {
		process *process
		plan    *addressPlan // nil if perf will not unwind
	}
	var groups []group
	members, seen := map[group][]*function{}, map[*function]bool{}
	plans := j.planAddresses()
	for s := range j.spaces {
		for _, u := range s.uses {
			if f := u.function; f != nil && !seen[f] {
				g := group{f.owner.process, plans[s.root()]}
				if members[g] == nil {
					groups = append(groups, g)
				}
				seen[f], members[g] = true, append(members[g], f)
				g.process.Functions++
			}
		}
	}
	slices.SortStableFunc(groups, func(a, b group) int { return cmp.Compare(a.process.PID, b.process.PID) })

	var objects []*object
	for _, g := range groups {
		// Backward, so that the lines of maps, which have no code, come last.
		functions := members[g]
		slices.SortFunc(functions, func(a, b *function) int { return compareFunctions(b, a) })
		made := []*object{pack(functions)}
		if g.plan != nil {
			made = g.plan.spread(functions)
		}
		for _, o := range made {
			if err := j.fill(o); err != nil {
				return nil, err
			}
			if g.plan != nil {
				g.plan.placeTables(o)
			}
		}
		objects = append(objects, made...)
	}
	return objects, nil
}

// planAddresses returns a plan for each space that others are forked from or
// that stands alone, if perf will unwind stacks.
func (j *job) planAddresses() map[*space]*addressPlan {
	if !j.file.UserStacks() {
		return nil
	}
	plans, added := map[*space]*addressPlan{}, map[*space]bool{}
	for s := range j.spaces {
		if len(s.uses) == 0 {
			continue
		}
		plan := cmp.Or(plans[s.root()], &addressPlan{})
		plans[s.root()] = plan
		for _, u := range s.uses {
			if u.function != nil {
				plan.take(u.function.span)
			} else {
				plan.take(u.span)
			}
		}
		for a := s; a != nil && !added[a]; a = a.parent {
			added[a] = true
			for _, m := range a.mappings {
				if !m.fileless {
					reserve(&plan.files, m.span)
				}
			}
		}
	}
	return plans
}

// fill reads an object's functions from their dumps.
func (j *job) fill(o *object) error {
	o.Machine = j.machine()
	for _, f := range o.functions {
		symbol := &elfobj.Function{Name: text.Line(f.name), Addr: f.offset, Size: min(f.end-f.start, maxExtent)}
		o.Functions = append(o.Functions, symbol)
		if f.load == nil {
			continue
		}
		d := f.load.dump
		stored, err := j.readFunction(f.load)
		if err != nil {
			return err
		}
		if stored.UnwindErr != nil && j.file.UserStacks() && !d.badUnwind {
			d.badUnwind = true
			j.report(Problem{Kind: "malformed-unwind", Path: d.path, InFile: true,
				Cause: fmt.Sprintf("stacks may stop at %s, whose unwind data is unusable (%v)", stored.Name, stored.UnwindErr)})
		}
		o.Machine = cmp.Or(d.Header.Machine, o.Machine)
		symbol.Name, symbol.Size = text.Line(stored.Name), uint64(len(stored.Code))
		symbol.Code, symbol.Lines, symbol.Unwind = stored.Code, stored.Lines, stored.Unwind
		for i, frame := range symbol.Lines.Frames {
			symbol.Lines.Frames[i].Name = text.Line(frame.Name)
		}
		for i, file := range symbol.Lines.Files {
			symbol.Lines.Files[i] = j.sourcePath(o.process, file)
		}
	}
	return j.Context.Err()
}

var machines = map[string]elf.Machine{
	"x86_64": elf.EM_X86_64, "amd64": elf.EM_X86_64, "aarch64": elf.EM_AARCH64, "arm64": elf.EM_AARCH64, "riscv64": elf.EM_RISCV,
}

// machine is the architecture of code that no dump describes.
func (j *job) machine() elf.Machine { return cmp.Or(machines[j.file.Arch()], machines[runtime.GOARCH]) }

// sourcePath returns the name under which perf is to open a source file.
func (j *job) sourcePath(p *process, file string) string {
	path, known := p.files[file]
	if known || file == "" {
		return path
	}
	if path = file; j.SourcePath != nil {
		path = j.SourcePath(file)
	}
	// perf reads "file:line" up to the first colon, and one line at a time.
	if plain := strings.ReplaceAll(text.Line(path), ":", "_"); plain != path {
		if link, err := j.linkSource(path, filepath.Base(plain)); err == nil {
			plain = link
		}
		path = plain
	}
	if p.files == nil {
		p.files = map[string]string{}
	}
	p.files[file] = path
	return path
}

// linkSource gives an existing file a second name, beside the objects.
func (j *job) linkSource(path, base string) (string, error) {
	if _, ok := stat(path); !ok || !filepath.IsAbs(path) {
		return "", os.ErrNotExist
	}
	sum := sha256.Sum256([]byte(path))
	name := fmt.Sprintf("source-%x-%s", sum[:4], base)
	err := j.objects.create(name, func(link string) error { return os.Symlink(path, link) })
	if errors.Is(err, os.ErrExist) {
		err = nil
	}
	return j.ObjectPrefix + "/" + name, err
}
