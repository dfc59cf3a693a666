// Package advice turns saved JIT feedback into advice, ranked by CPU samples.
package advice

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/perfspewd/perfspewd/feedback"
	"github.com/perfspewd/perfspewd/internal/dumpfile"
	"github.com/perfspewd/perfspewd/internal/profile"
)

// Kind says what was found.
type Kind string

// The kinds of finding.
const (
	Polymorphic   Kind = "polymorphic"
	Guard         Kind = "guard"
	MixedOperands Kind = "mixed_operands"
	Inline        Kind = "inline"
	HotBlock      Kind = "hot_block"
	ColdBlock     Kind = "cold_block"
)

// Kinds lists the kinds in the order in which a method's findings are given.
var Kinds = []Kind{Polymorphic, Guard, MixedOperands, Inline, HotBlock, ColdBlock}

// Owner is the method that a finding is credited to.
type Owner struct {
	Method    string   `json:"method"`
	PID       int      `json:"pid"`
	Functions []string `json:"functions"` // the names of its code loads, and its own if it was sampled inline
	Samples   int64    `json:"samples"`   // in that code

	activity uint64 // ranks methods with equal samples
	order    int    // and then this: a stable sort is too slow for 100,000
	findings []*Finding
}

// Finding is one piece of advice about one site.
type Finding struct {
	Kind Kind `json:"kind"`
	*Owner
	File   string `json:"file"`
	Line   uint32 `json:"line"`
	Offset uint32 `json:"offset"`          // in the bytecode
	Count  uint64 `json:"count,omitempty"` // calls, or entries into a block
	Text   string `json:"text"`

	// Likelihood is that of the first of Classes, or else of Targets.
	Likelihood int        `json:"likelihood,omitempty"`
	Classes    []Share    `json:"classes,omitempty"`  // sampled
	Targets    []Share    `json:"targets,omitempty"`  // counted
	Operands   [][]string `json:"operands,omitempty"` // the types of each
}

// Share is a class or a target, with its percentage of a site's calls.
type Share struct {
	Name       string `json:"name"`
	Likelihood int    `json:"likelihood"`
}

// HotMethod is a method that ran many instructions, by its ticks.
type HotMethod struct {
	*Owner
	Ticks uint64 `json:"ticks"`
	Share int    `json:"tick_percent"`
}

// Report holds the findings of all processes.
type Report struct {
	Files      int         `json:"files"`
	Samples    int64       `json:"samples"` // in the whole profile
	Warnings   []string    `json:"warnings"`
	HotMethods []HotMethod `json:"hot_methods"` // by process
	// Findings has those of a method together, and the method with most samples first.
	Findings []*Finding `json:"-"`
}

// Load reads a feedback file, or all of them under a directory. The profile may
// be nil. A file that cannot be read costs a warning, and nothing else.
func Load(root string, profile *profile.Profile) (*Report, error) {
	r := &Report{Warnings: []string{}, HotMethods: []HotMethod{}}
	// Most bundles have no feedback, and counting by function would delay their report.
	counted := sync.OnceValue(func() samples { return countSamples(profile) })
	if profile != nil {
		for _, sample := range profile.Samples {
			r.Samples += sample.Count
		}
	}

	// WalkDir does not follow a link, not even at the root.
	root, err := filepath.EvalSymlinks(root)
	if err != nil {
		return nil, err
	}
	var owners []*Owner
	err = filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil && path == root:
			return err
		case err != nil:
			r.warn(err)
		case entry.Type().IsRegular() && (path == root || strings.HasSuffix(path, feedback.Extension)):
			owners = append(owners, r.read(path, counted())...)
		}
		return nil
	})

	for i, owner := range owners {
		owner.order = i
	}
	slices.SortFunc(owners, func(a, b *Owner) int {
		return cmp.Or(cmp.Compare(b.Samples, a.Samples), cmp.Compare(b.activity, a.activity), a.order-b.order)
	})
	for _, owner := range owners {
		r.Findings, owner.findings = append(r.Findings, owner.findings...), nil
	}
	return r, err
}

func (r *Report) warn(err error) { r.Warnings = append(r.Warnings, err.Error()) }

func (r *Report) read(path string, samples samples) []*Owner {
	p, err := feedback.ReadFile(path)
	if errors.Is(err, feedback.ErrDamaged) {
		r.warn(fmt.Errorf("%w; the rest is used", err))
	} else if err != nil {
		r.warn(err)
		return nil
	}
	r.Files++
	if p.Refused > 0 {
		r.warn(fmt.Errorf("%s: the slab had no room for %d methods, names or code loads; give it a larger size", path, p.Refused))
	}
	// A file that was renamed belongs to no process of the profile.
	number, _, _ := dumpfile.Split(path)
	pid := int(number)

	e := examiner{Profile: p, owners: make([]*Owner, len(p.Methods))}
	for i, m := range p.Methods {
		e.owners[i] = &Owner{Method: m.Name, PID: pid, activity: m.Ticks}
	}
	var examined sync.WaitGroup
	examined.Go(e.examine)
	code, err := readCode(filepath.Join(filepath.Dir(path), dumpfile.DumpName(pid)), p)
	if err != nil && r.Samples > 0 {
		r.warn(fmt.Errorf("some methods of %s lack their samples: %w", path, err))
	}
	for i, owner := range e.owners {
		owner.Functions = code.names(p.Methods[i])
		samples.credit(owner)
	}
	examined.Wait()

	for _, hot := range p.HotMethods() {
		r.HotMethods = append(r.HotMethods, HotMethod{e.owners[hot.Method.Index], hot.Ticks, hot.Share})
	}
	return e.owners
}
