package profile

import (
	"slices"
	"sync"

	"github.com/perfspewd/perfspewd/internal/runtimes"
)

// A Judge says whose each function of a profile is, and whose each sample's
// time. It only reads the profile, and is safe for concurrent use.
type Judge struct {
	*Profile
	// Rows are the profile's functions, and then one each that stands for all of
	// the compiler and all of the collector. They are indexed by their ID.
	Rows []*Function
	// Labels are the rows' names, which differ from each other.
	Labels []string

	kinds       []runtimes.Kind // By row.
	threadKinds []runtimes.Kind
	charges     func() []stackCharge // By stack.
	// The function IDs of location i are frames[starts[i]:starts[i+1]], innermost first.
	// Passes over millions of frames read these, which stay in the CPU's cache.
	starts, frames []int32
}

// NewJudge judges p, which must be complete.
func NewJudge(p *Profile) *Judge {
	j := &Judge{Profile: p, Rows: slices.Clip(p.Functions), Labels: p.Labels(),
		starts: make([]int32, 1, 1+len(p.Locations))}
	for _, kind := range []runtimes.Kind{runtimes.Compiler, runtimes.Collector} {
		f := &Function{ID: len(j.Rows), Identity: Identity{Name: "[" + kind.String() + "]"},
			Role: runtimes.Role{Kind: kind}}
		j.Rows, j.Labels = append(j.Rows, f), append(j.Labels, f.Name)
	}
	for _, f := range j.Rows {
		j.kinds = append(j.kinds, f.Role.Kind)
	}
	for _, t := range p.Threads {
		j.threadKinds = append(j.threadKinds, runtimes.ThreadKind(t.Name))
	}
	for _, l := range p.Locations {
		for _, frame := range l.Frames {
			j.frames = append(j.frames, int32(frame.Function.ID))
		}
		j.starts = append(j.starts, int32(len(j.frames)))
	}
	j.findPrograms()
	j.charges = sync.OnceValue(j.judgeStacks)
	return j
}

// Kind says whose a function is.
func (j *Judge) Kind(f *Function) runtimes.Kind { return j.kinds[f.ID] }

func (j *Judge) functionsAt(l LocationID) []int32 { return j.frames[j.starts[l]:j.starts[l+1]] }

// findPrograms makes a program of each package that a process runs with next to
// no other code, as tsc is run from node_modules.
func (j *Judge) findPrograms() {
	// A launcher or a configuration file is less of a process than this.
	const ownShare = 0.01
	if !slices.ContainsFunc(j.Functions, func(f *Function) bool { return f.Role.Package != "" }) {
		return
	}
	type process struct{ run, pid int }
	outermost := map[process]map[string]int64{} // Time by package; "" is the program.
	for _, s := range j.Samples {
		if name, ok := j.outermostPackage(j.Stacks[s.Stack]); ok {
			key := process{j.Threads[s.Thread].Run, j.Threads[s.Thread].PID}
			if outermost[key] == nil {
				outermost[key] = map[string]int64{}
			}
			outermost[key][name] += s.Value
		}
	}
	programs := map[string]bool{}
	for _, values := range outermost {
		var all int64
		top := ""
		for name, value := range values {
			if all += value; value > values[top] || value == values[top] && name < top {
				top = name
			}
		}
		if top != "" && float64(values[""]) < ownShare*float64(all) {
			programs[top] = true
		}
	}
	for _, f := range j.Functions {
		if programs[f.Role.Package] {
			j.kinds[f.ID] = runtimes.Program
		}
	}
}

// outermostPackage returns "" for a stack with any of the program's own functions.
func (j *Judge) outermostPackage(stack []LocationID) (name string, ok bool) {
	for _, l := range slices.Backward(stack) {
		for _, f := range slices.Backward(j.functionsAt(l)) {
			if kind := j.kinds[f]; kind == runtimes.Program {
				return "", true
			} else if kind == runtimes.Library && name == "" {
				name = j.Functions[f].Role.Package
			}
		}
	}
	return name, name != ""
}

// A Charge says who pays for a sample.
type Charge struct {
	// Kind is what the CPU was doing. The compiler and the collector include their time in the kernel.
	Kind runtimes.Kind
	// Function is the innermost function of the program or a library, or the row
	// of the compiler or the collector. Failing those, it is the helper that ran.
	Function *Function
	// Location and Frame are where Function was. For the compiler and the collector, they are what ran.
	Location *Location
	Frame    *Frame
	// Helper is what Function called, if the time is not its own.
	Helper *Function
}

// Charge judges a sample.
func (j *Judge) Charge(s Sample) Charge {
	if known := &j.charges()[s.Stack]; known.Function != nil && known.thread == j.threadKinds[s.Thread] {
		return known.Charge
	}
	return j.judge(s)
}

// A stackCharge is the charge of a stack in one kind of thread. Few stacks occur in two.
type stackCharge struct {
	Charge
	thread runtimes.Kind
}

func (j *Judge) judgeStacks() []stackCharge {
	charges := make([]stackCharge, len(j.Stacks))
	for _, s := range j.Samples {
		if charges[s.Stack].Function == nil {
			charges[s.Stack] = stackCharge{j.judge(s), j.threadKinds[s.Thread]}
		}
	}
	return charges
}

func (j *Judge) judge(s Sample) Charge {
	stack := j.Stacks[s.Stack]
	var helper, ran *Function // The outermost that is no glue, and the innermost outside the kernel.
	ranAt := 0
	for i, l := range stack {
		for k, id := range j.functionsAt(l) {
			f, kind := j.Rows[id], j.kinds[id]
			switch {
			case kind == runtimes.Program, kind == runtimes.Library:
				return j.charge(stack, i, k, helper)
			case kind == runtimes.Compiler, kind == runtimes.Collector:
				return j.chargeWork(stack, kind)
			case kind == runtimes.Kernel:
				helper = f
			case kind == runtimes.Helper && !f.Role.Opaque, j.interpretsForCaller(stack, i, f):
				if ran == nil {
					ran, ranAt = f, i
				}
				if helper == nil || !f.Role.Glue {
					helper = f
				}
			case kind == runtimes.Unnamed && i > 0 && j.threadKinds[s.Thread] != runtimes.Helper:
				// Such a thread runs no generated code: this is a stray address.
			default:
				return j.charge(stack, i, k, helper)
			}
		}
	}
	if kind := j.threadKinds[s.Thread]; kind != runtimes.Helper {
		return j.chargeWork(stack, kind)
	}
	if ranAt == 0 {
		return j.charge(stack, 0, 0, nil)
	}
	return j.charge(stack, ranAt, 0, j.Rows[j.functionsAt(stack[0])[0]])
}

// interpretsForCaller reports whether code that stands for an unknown function is known by its caller after all.
func (j *Judge) interpretsForCaller(stack []LocationID, i int, f *Function) bool {
	if i+1 == len(stack) || !f.Role.Opaque && f.Role.Kind != runtimes.Unnamed {
		return false
	}
	caller := j.Locations[stack[i+1]]
	if f.Role.Opaque {
		return i == 0 && runtimes.Interpreted(caller.Tier) && !caller.Frames[0].Function.Role.Opaque
	}
	// Nameless code that an interpreter enters is that interpreter's own JIT.
	return caller.Tier == Native && runtimes.EntersOwnJIT(caller.Symbol)
}

func (j *Judge) charge(stack []LocationID, i, frame int, helper *Function) Charge {
	l := j.Locations[stack[i]]
	c := Charge{Function: j.Rows[j.functionsAt(stack[i])[frame]], Location: l, Frame: &l.Frames[frame], Helper: helper}
	switch leaf := j.kinds[j.functionsAt(stack[0])[0]]; {
	case leaf == runtimes.Kernel:
		c.Kind = leaf
	case helper != nil, runtimes.Interpreted(l.Tier):
		c.Kind = runtimes.Helper
	default:
		c.Kind = leaf
	}
	return c
}

func (j *Judge) chargeWork(stack []LocationID, kind runtimes.Kind) Charge {
	l := j.Locations[stack[0]]
	row := j.Rows[len(j.Functions)+int(kind-runtimes.Compiler)]
	return Charge{Kind: kind, Function: row, Location: l, Frame: &l.Frames[0], Helper: l.Frames[0].Function}
}

// Tier is the tier of the charged function's code.
func (c Charge) Tier() string {
	if c.Kind == runtimes.Compiler || c.Kind == runtimes.Collector {
		return Native
	}
	return c.Location.Tier
}
