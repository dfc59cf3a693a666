package inject

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/perfspewd/perfspewd/internal/addrspace"
	"github.com/perfspewd/perfspewd/internal/objfile/elfobj"
	"github.com/perfspewd/perfspewd/internal/text"
)

// compareFunctions orders functions as they cover each other: lines of maps, a
// parent's first, and then loads by time.
func compareFunctions(a, b *function) int {
	if (a.Load == nil) != (b.Load == nil) {
		if a.Load == nil {
			return -1
		}
		return 1
	}
	return cmp.Or(cmp.Compare(a.Time, b.Time), cmp.Compare(a.Owner.Start, b.Owner.Start), cmp.Compare(a.Order, b.Order))
}

// planObjects decides which file each reached function goes into, and reads it.
func (w *writer) planObjects() ([]*object, error) {
	type group struct {
		process *addrspace.Process
		plan    *addressPlan // nil if perf will not unwind
	}
	var groups []group
	members, seen := map[group][]*function{}, map[*function]bool{}
	plans := w.planAddresses()
	for s := range w.Spaces {
		for _, u := range w.uses[s] {
			if f := u.function; f != nil && !seen[f] {
				g := group{f.Owner.Process, plans[s.Root()]}
				if members[g] == nil {
					groups = append(groups, g)
				}
				seen[f], members[g] = true, append(members[g], f)
				w.tally(g.process).Functions++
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
			if err := w.fill(o); err != nil {
				return nil, err
			}
			w.redirectCalls(o)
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
func (w *writer) planAddresses() map[*addrspace.Space]*addressPlan {
	if !w.File.UserStacks() {
		return nil
	}
	plans, added := map[*addrspace.Space]*addressPlan{}, map[*addrspace.Space]bool{}
	for s := range w.Spaces {
		if len(w.uses[s]) == 0 {
			continue
		}
		plan := cmp.Or(plans[s.Root()], &addressPlan{})
		plans[s.Root()] = plan
		for _, u := range w.uses[s] {
			if u.function != nil {
				plan.take(u.function.Span)
			} else {
				plan.take(u.Span)
			}
		}
		for a := s; a != nil && !added[a]; a = a.Parent {
			added[a] = true
			for _, m := range a.Mappings {
				if !m.Fileless {
					reserve(&plan.files, m.Span)
				}
			}
		}
	}
	return plans
}

// fill reads an object's functions from their dumps.
func (w *writer) fill(o *object) error {
	o.Machine = w.Machine()
	for _, f := range o.functions {
		stored, err := w.Read(f.Function)
		if err != nil {
			return err
		}
		symbol := &elfobj.Function{Name: text.Line(stored.Name), Addr: f.offset, Size: min(f.End-f.Start, maxExtent)}
		o.Functions = append(o.Functions, symbol)
		if f.Load == nil {
			continue
		}
		d := f.Dump
		if stored.UnwindErr != nil && w.File.UserStacks() && !w.badUnwind[d] {
			w.badUnwind[d] = true
			w.report(addrspace.Problem{Kind: "malformed-unwind", Path: d.Path, InFile: true,
				Cause: fmt.Sprintf("stacks may stop at %s, whose unwind data is unusable (%v)", stored.Name, stored.UnwindErr)})
		}
		o.Machine = cmp.Or(d.Header.Machine, o.Machine)
		symbol.Size = uint64(len(stored.Code))
		symbol.Code, symbol.Lines, symbol.Unwind = stored.Code, stored.Lines, stored.Unwind
		symbol.Lines.Files, symbol.Lines.Frames = slices.Clone(stored.Lines.Files), slices.Clone(stored.Lines.Frames)
		for i, frame := range symbol.Lines.Frames {
			symbol.Lines.Frames[i].Name = text.Line(frame.Name)
		}
		for i, file := range symbol.Lines.Files {
			symbol.Lines.Files[i] = w.sourcePath(file)
		}
	}
	return w.Context.Err()
}

// sourcePath returns the name under which perf is to open a source file.
func (w *writer) sourcePath(file string) string {
	path, known := w.files[file]
	if known || file == "" {
		return path
	}
	if path = file; w.SourcePath != nil {
		path = w.SourcePath(file)
	}
	// perf reads "file:line" up to the first colon, and one line at a time.
	if plain := strings.ReplaceAll(text.Line(path), ":", "_"); plain != path {
		if link, err := w.linkSource(path, filepath.Base(plain)); err == nil {
			plain = link
		}
		path = plain
	}
	w.files[file] = path
	return path
}

// linkSource gives an existing file a second name, beside the objects.
func (w *writer) linkSource(path, base string) (string, error) {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() || !filepath.IsAbs(path) {
		return "", os.ErrNotExist
	}
	sum := sha256.Sum256([]byte(path))
	name := fmt.Sprintf("source-%x-%s", sum[:4], base)
	err := w.objects.create(name, func(link string) error { return os.Symlink(path, link) })
	if errors.Is(err, os.ErrExist) {
		err = nil
	}
	return w.ObjectPrefix + "/" + name, err
}
