package inject

import (
	"encoding/binary"
	"sync"

	"github.com/perfspewd/perfspewd/internal/addrspace"
	"github.com/perfspewd/perfspewd/internal/perfdata"
	"github.com/perfspewd/perfspewd/perfmap"
)

var le = binary.LittleEndian

// An addressFilter rules out most addresses that are not JIT code, at the cost
// of one load: a dumped stack is a thousand words, and few of them are code.
type addressFilter [1 << 12]uint64

const (
	filterGrain = 14 // a bit stands for 16 KiB
	filterBits  = 64 * uint64(len(addressFilter{}))
)

func filterBit(grain uint64) uint64 { return (grain + grain>>18*0x9e37) % filterBits }

// add covers a span, and the return address of a call at its end.
func (f *addressFilter) add(s addrspace.Span) {
	first := s.Start >> filterGrain
	for grain := first; grain <= min(s.End>>filterGrain, first+2*filterBits); grain++ {
		bit := filterBit(grain)
		f[bit/64] |= 1 << (bit % 64)
	}
}

func (f *addressFilter) mayHold(addr uint64) bool {
	bit := filterBit(addr >> filterGrain)
	return f[bit/64]>>(bit%64)&1 != 0
}

// An answer says what lies in a cell of a process.
type answer struct {
	addrspace.Cell
	pid   uint32
	tally *Process // nil outside JIT code
	use   *use

	// These are not yet added to the process and the use.
	samples, last uint64
}

// A resolver keeps recent answers, as samples return to the same code.
type resolver struct {
	*Usage
	filter  *addressFilter
	mu      *sync.Mutex // guards all of the usage that changes
	answers []answer    // the first holds nothing
	// slots guesses, for each grain of memory, the answer for its first byte.
	// Its size is a power of two.
	slots   []uint32
	samples uint64
}

const (
	// A cache starts small, and grows with the code that is hot. All of them
	// together hold at most maxAnswers, which take 75 MB with their slots.
	minAnswers, maxAnswers = 1 << 11, 1 << 19
	slotsPerAnswer         = 16

	slotGrain = 16  // bytes
	slotReach = 512 // how far around an address its answer is entered
)

// filter covers all that can be JIT code.
func (g *Usage) filter() *addressFilter {
	filter := new(addressFilter)
	var memory perfmap.Ranges[struct{}] // some JITs mprotect all of it for each function
	for s := range g.Spaces {
		for _, load := range s.Loads() {
			filter.add(load)
		}
		for _, m := range s.Mappings {
			if m.JIT() {
				reserve(&memory, m.Span)
			}
		}
	}
	for r := range memory.All() {
		filter.add(addrspace.Span{Start: r.Start, End: r.End})
	}
	return filter
}

func (g *Usage) reach() error {
	filter := g.filter()
	var mu sync.Mutex
	resolvers := make([]*resolver, g.File.Workers())
	for i := range resolvers {
		resolvers[i] = &resolver{Usage: g, filter: filter, mu: &mu, answers: make([]answer, 1)}
		resolvers[i].resize(minAnswers)
	}
	err := g.File.ScanParts(func(worker int, s *perfdata.Scanner) error { return resolvers[worker].scan(s) })
	for _, r := range resolvers {
		g.samples += r.samples
		r.flush()
	}
	if g.Traced {
		g.useEverything()
	}
	return err
}

func (r *resolver) scan(s *perfdata.Scanner) error {
	var sample perfdata.Sample
	file, stacks := r.File, r.File.UserStacks()
	for record := s.Next(); record != nil; record = s.Next() {
		if record.Type() == perfdata.TypeSample {
			r.samples++
		} else if record.Type() != perfdata.TypeDeferredCallchain {
			continue
		}
		if err := file.Sample(record, &sample); err != nil {
			return s.Wrap(record, err)
		}
		if r.filter.mayHold(sample.IP) && record.User() {
			r.resolve(&sample, sample.IP).samples++
		}
		if len(sample.Callchain) > 0 {
			r.touch(&sample, sample.Callchain, false)
		}
		for b := sample.Branches; len(b) > 0; b = b[perfdata.BranchSize:] {
			r.touch(&sample, b[:16], false)
		}
		if stacks {
			r.touch(&sample, sample.Registers, true)
			r.touch(&sample, sample.Stack, true)
		}
	}
	return nil
}

// touch resolves each word. An unwinder looks a return address up as the byte before it.
func (r *resolver) touch(s *perfdata.Sample, words []byte, unwound bool) {
	filter := r.filter
	for ; len(words) >= 8; words = words[8:] {
		if addr := le.Uint64(words); filter.mayHold(addr) && r.resolve(s, addr).Start == addr && unwound {
			r.resolve(s, addr-1)
		}
	}
}

// slot keeps neighbours together, so that contiguous code does not collide.
func (r *resolver) slot(pid uint32, grain uint64) *uint32 {
	const goldenRatio, regionBits = 0x9e3779b97f4a7c15, 22
	region := (grain>>regionBits + uint64(pid)<<24) * goldenRatio >> 40
	return &r.slots[(region+grain)&uint64(len(r.slots)-1)]
}

func (r *resolver) resolve(s *perfdata.Sample, addr uint64) *answer {
	a := &r.answers[*r.slot(s.PID, addr/slotGrain)]
	if a.pid != s.PID || !a.Holds(addr, s.Time) {
		// Its cell may start within the grain.
		if a = &r.answers[*r.slot(s.PID, addr/slotGrain+1)]; a.pid != s.PID || !a.Holds(addr, s.Time) {
			a = r.miss(s, addr)
		}
	}
	a.last = max(a.last, s.Time)
	return a
}

func (r *resolver) miss(s *perfdata.Sample, addr uint64) *answer {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch size := cap(r.answers); {
	case len(r.answers) < size:
	case 2*size*r.File.Workers() <= maxAnswers:
		r.resize(2 * size)
	default:
		r.flush()
		r.answers = r.answers[:1]
		clear(r.slots)
	}
	id := len(r.answers)
	r.answers = append(r.answers, r.lookUp(s.PID, addr, s.Time))
	r.enter(id, addr)
	return &r.answers[id]
}

// enter points the slots around an address at an answer.
func (r *resolver) enter(id int, addr uint64) {
	a := &r.answers[id]
	low, high := addr-min(addr-a.Start, slotReach), addr+min(a.End-1-addr, slotReach)
	first := low/slotGrain + min(low%slotGrain, 1)
	for grain := first; grain <= max(first, high/slotGrain); grain++ {
		*r.slot(a.pid, grain) = uint32(id)
	}
}

func (r *resolver) resize(size int) {
	r.answers, r.slots = append(make([]answer, 0, size), r.answers...), make([]uint32, size*slotsPerAnswer)
	for id := 1; id < len(r.answers); id++ {
		r.enter(id, r.answers[id].Start)
	}
}

func (r *resolver) flush() {
	for i := range r.answers {
		r.answers[i].flush()
	}
}

func (a *answer) flush() {
	if a.tally != nil {
		a.tally.JITSamples += a.samples
	}
	if u := a.use; u != nil && u.function != nil {
		u.last, u.samples = max(u.last, a.last), u.samples+a.samples
		a.tally.NamedSamples += a.samples
		if a.samples > 0 {
			u.function.sampled = max(u.function.sampled, a.last)
		}
	}
}
