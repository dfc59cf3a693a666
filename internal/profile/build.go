package profile

import (
	"hash/maphash"
	"path"
	"runtime/debug"
	"slices"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/perfspewd/perfspewd/internal/runtimes"
)

// Space is where an instruction lies.
type Space uint8

// The spaces.
const (
	InBinary    Space = iota // Native code.
	InKernel                 // The kernel and its modules.
	InGenerated              // A JIT's code, with or without a name.
)

// Code describes an instruction.
type Code struct {
	Space  Space
	Object string
	Offset uint64
	// Calls are its frames, innermost first. The last has the symbol of the code
	// itself, and the others are inlined. Code without a name has none.
	Calls []Call
}

// Call is a frame of Code. A native Symbol is demangled. For a JIT's function
// that is known as a value, use runtimes.Name.Symbol.
type Call struct {
	Symbol string
	File   string // As the program knows it, not a bundle's copy.
	Line   int
}

// index finds what a profile already has.
type index struct {
	objects   map[string]*object
	names     map[string]named // By a JIT's symbol.
	functions map[Identity]*Function
	threads   map[Thread]ThreadID
	stacks    map[uint64]StackID // By hash.
	arena     []LocationID       // The chunk that new stacks go to.
	latest    []int32            // For each stack, 1 + the index of its last sample.
}

type object struct {
	name      string
	space     Space
	roles     func(symbol string) runtimes.Role
	functions map[string]*Function // Native ones, by symbol.
}

type named struct {
	tier     string
	function *Function
}

var seed = maphash.MakeSeed()

func (x *index) init() {
	if x.objects == nil {
		*x = index{objects: map[string]*object{}, names: map[string]named{}, functions: map[Identity]*Function{},
			threads: map[Thread]ThreadID{}, stacks: map[uint64]StackID{}}
	}
}

// AddCode adds a location. It does not look for an equal one, and does not keep c.Calls.
func (p *Profile) AddCode(c Code) LocationID {
	o := p.object(c.Object)
	if o.space != c.Space {
		// In a pprof file, only its name tells an object's space.
		o = p.object([...]string{InBinary: binaryMark, InKernel: kernelMark, InGenerated: JITObjects}[c.Space] +
			c.Object)
	}
	if len(c.Calls) == 0 {
		c.Calls = []Call{{}}
	}
	l := &Location{ID: LocationID(len(p.Locations)), Object: o.name, Offset: c.Offset,
		Frames: make([]Frame, len(c.Calls))}
	for i, call := range c.Calls {
		n := p.name(o, call.Symbol)
		l.Frames[i] = Frame{Function: n.function, Symbol: call.Symbol, File: call.File, Line: call.Line}
		l.Symbol, l.Tier = call.Symbol, n.tier
	}
	p.Locations = append(p.Locations, l)
	return l.ID
}

// AddLocation adds an instruction with one frame and no line, in the space that its object's name implies.
func (p *Profile) AddLocation(object string, offset uint64, symbol string) *Location {
	return p.Locations[p.AddCode(Code{SpaceOf(object, offset), object, offset, []Call{{Symbol: symbol}}})]
}

// Frame returns a frame for l.Frames.
func (p *Profile) Frame(l *Location, symbol, file string, line int) Frame {
	return Frame{Function: p.name(p.object(l.Object), symbol).function, Symbol: symbol, File: file, Line: line}
}

func (p *Profile) object(name string) *object {
	p.index.init()
	o := p.index.objects[name]
	if o == nil {
		o = &object{name: name, space: SpaceOf(name, 0), functions: map[string]*Function{}}
		switch o.space {
		case InBinary:
			o.roles = runtimes.NativeRoles(name)
		case InKernel:
			o.roles = func(string) runtimes.Role { return runtimes.Role{Kind: runtimes.Kernel} }
		}
		p.index.objects[name] = o
	}
	return o
}

func (p *Profile) name(o *object, symbol string) named {
	if o.space == InGenerated {
		n, ok := p.index.names[symbol]
		if !ok {
			n = p.parseName(symbol)
			p.index.names[symbol] = n
		}
		return n
	}
	f := o.functions[symbol]
	if f == nil {
		id := Identity{Name: symbol, Origin: o.name}
		if symbol == "" {
			id.Name = "[" + strings.Trim(path.Base(strings.TrimPrefix(o.name, kernelMark)), "[]") + "]"
		}
		f = p.newFunction(id, o.roles(symbol))
		o.functions[symbol] = f
	}
	if o.space == InKernel {
		return named{Kernel, f}
	}
	return named{Native, f}
}

func (p *Profile) parseName(symbol string) named {
	if symbol == "" {
		return named{Unnamed, p.newFunction(Identity{Name: "[unnamed]"}, runtimes.Role{Kind: runtimes.Unnamed})}
	}
	n := runtimes.ParseName(symbol)
	if n.Tier == Native || n.Tier == Kernel || n.Tier == Unnamed {
		n.Tier += " (JIT)"
	}
	id := IdentityOf(n)
	f := p.index.functions[id]
	if f == nil {
		f = p.newFunction(id, n.Role)
		p.index.functions[id] = f
	}
	return named{n.Tier, f}
}

// IdentityOf returns the function that a name stands for.
func IdentityOf(n runtimes.Name) Identity {
	return Identity{Name: n.Function, Origin: n.File, Line: n.Line, Column: n.Column}
}

// Compiled returns the tier of a compilation, and its function, or nil if no stack has that.
func (p *Profile) Compiled(c Compilation) (tier string, f *Function) {
	if n, ok := p.index.names[c.Symbol]; ok {
		return n.tier, n.function
	}
	n := runtimes.ParseName(c.Symbol)
	return n.Tier, p.index.functions[IdentityOf(n)]
}

func (p *Profile) newFunction(id Identity, role runtimes.Role) *Function {
	f := &Function{ID: len(p.Functions), Identity: id, Role: role}
	p.Functions = append(p.Functions, f)
	return f
}

// AddThread returns the ID of a thread, which it adds if it is new.
func (p *Profile) AddThread(t Thread) ThreadID {
	p.index.init()
	id, ok := p.index.threads[t]
	if !ok {
		id = ThreadID(len(p.Threads))
		p.index.threads[t], p.Threads = id, append(p.Threads, t)
	}
	return id
}

// AddStack returns the ID of a stack, which it copies if it is new. The stack is innermost first, and not empty.
func (p *Profile) AddStack(stack ...LocationID) StackID {
	const leastChunk, mostChunk = 1 << 10, 1 << 22
	x := &p.index
	x.init()
	hash := maphash.Bytes(seed, unsafe.Slice((*byte)(unsafe.Pointer(&stack[0])), 4*len(stack)))
	if id, ok := x.stacks[hash]; ok && slices.Equal(p.Stacks[id], stack) {
		return id
	}
	if len(stack) > cap(x.arena)-len(x.arena) {
		if cap(x.arena) >= mostChunk {
			// The heap is then mostly arenas, which cost a collection nothing.
			// By default it would grow to twice their size.
			debug.SetGCPercent(20)
		}
		x.arena = makeLarge[LocationID](max(len(stack), min(2*cap(x.arena)+leastChunk, mostChunk)))
	}
	start, id := len(x.arena), StackID(len(p.Stacks))
	x.arena = append(x.arena, stack...)
	p.Stacks = append(p.Stacks, slices.Clip(x.arena[start:]))
	x.stacks[hash], x.latest = id, append(x.latest, 0)
	return id
}

// makeLarge returns an empty slice that will be read at random. Huge pages make that much faster.
func makeLarge[T LocationID | walker](capacity int) []T {
	const hugePage = 2 << 20
	s := make([]T, capacity)
	if size := capacity * int(unsafe.Sizeof(s[0])); size >= 2*hugePage {
		_ = unix.Madvise(unsafe.Slice((*byte)(unsafe.Pointer(&s[0])), size), unix.MADV_HUGEPAGE) // It is only a hint.
	}
	return s[:0]
}

// AddSample adds s, with its time rounded down to a slice.
func (p *Profile) AddSample(s Sample) {
	s.Time = max(0, s.Time).Truncate(SliceOf(p.Duration))
	p.addSample(s)
}

func (p *Profile) addSample(s Sample) {
	latest := &p.index.latest[s.Stack]
	if *latest > 0 && int(*latest) <= len(p.Samples) {
		last := &p.Samples[*latest-1]
		if last.Stack == s.Stack && last.Thread == s.Thread && last.Time == s.Time && last.Cut == s.Cut {
			last.Count += s.Count
			last.Value += s.Value
			return
		}
	}
	p.Samples = append(p.Samples, s)
	*latest = int32(len(p.Samples))
}

// Append adds other's samples, and numbers its runs from firstRun.
func (p *Profile) Append(other *Profile, firstRun int) {
	p.Duration = max(p.Duration, other.Duration)
	p.UserOnly, p.CutsUnknown = p.UserOnly || other.UserOnly, p.CutsUnknown || other.CutsUnknown
	first := LocationID(len(p.Locations))
	var calls []Call
	for _, l := range other.Locations {
		calls = calls[:0]
		for _, f := range l.Frames {
			calls = append(calls, Call{f.Symbol, f.File, f.Line})
		}
		p.AddCode(Code{SpaceOf(l.Object, 0), l.Object, l.Offset, calls})
	}
	var stack []LocationID
	for _, s := range other.Samples {
		stack = stack[:0]
		for _, id := range other.Stacks[s.Stack] {
			stack = append(stack, first+id)
		}
		thread := other.Threads[s.Thread]
		thread.Run += firstRun
		s.Stack, s.Thread = p.AddStack(stack...), p.AddThread(thread)
		p.addSample(s)
	}
	for _, c := range other.Compilations {
		c.Run += firstRun
		p.Compilations = append(p.Compilations, c)
	}
}

// The starts of objects' names that put them in a space.
const (
	// JITObjects starts the name of each ELF file that holds JIT code.
	JITObjects = "jit/"
	binaryMark = "file:"
	kernelMark = "[kernel] "
)

var generatedObjects = []string{
	JITObjects, "/tmp/perf-", "//anon", "/memfd:", "/dev/zero", "/anon_hugepage", "/SYSV", "[anon", "[heap]",
	"[unnamed",
}

// SpaceOf tells the space of an object from the name that perf has for it.
func SpaceOf(object string, offset uint64) Space {
	switch {
	case slices.ContainsFunc(generatedObjects, func(prefix string) bool { return strings.HasPrefix(object, prefix) }),
		object == "[unknown]" && int64(offset) >= 0:
		return InGenerated
	case object == "[vdso]", object == "[vsyscall]", strings.HasPrefix(object, binaryMark):
		return InBinary
	case strings.HasPrefix(object, "["), strings.Contains(object, "/lib/modules/"),
		strings.Contains(object, "/vmlinux"):
		return InKernel
	}
	return InBinary
}
