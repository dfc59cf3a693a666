package trace

import (
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/perfspewd/perfspewd/internal/text"
	"github.com/perfspewd/perfspewd/internal/trace/abi"
)

// function is a probe that is switched on.
type function struct {
	name string
	plan *abi.Plan
}

// switchboard decides about each probe of a process. It never waits for the
// output, since the JIT waits for it.
type switchboard struct {
	region *region
	tracer *Tracer
	on     uint32

	plans     map[string]*sharedPlan // by signature
	textTaken uint64

	mu        sync.RWMutex
	functions []*function // by probe number; nil where the probe is off
}

type sharedPlan struct {
	*abi.Plan
	index uint32 // in the region; 0 until it is stored there
}

func newSwitchboard(r *region, t *Tracer) *switchboard {
	s := &switchboard{region: r, tracer: t, on: probeCount, plans: make(map[string]*sharedPlan), functions: []*function{nil}}
	if t.output != nil {
		s.on = probeRecord + r.session.Load()
	}
	return s
}

// answer handles the probes that are new, and returns the last one's number.
func (s *switchboard) answer() uint32 {
	last := s.region.probeCount()
	for id := uint32(len(s.functions)); id <= last; id++ {
		p := &s.region.probes[id]
		f := s.decide(p)
		s.mu.Lock()
		s.functions = append(s.functions, f)
		s.mu.Unlock()
		if f != nil {
			p.on.Store(s.on)
		} else {
			p.on.Store(probeOff)
		}
	}
	if s.region.answered.Swap(last) != last {
		wake(&s.region.answered)
	}
	return last
}

func (s *switchboard) decide(p *probe) *function {
	start, size := uint64(p.text), uint64(p.textSize)
	// Texts never overlap, which bounds what a corrupt table can make us copy.
	if s.textTaken += size; start+size > textSize || s.textTaken > textSize {
		return nil
	}
	name, signature, _ := strings.Cut(string(s.region.text[start:start+size]), "\x00")
	name = text.Line(name)
	if !s.tracer.matcher.match(name) {
		return nil
	}
	plan, err := s.plan(signature)
	// A probe may be reading its plan right now, so one that is set stays.
	if err == nil && p.plan.Load() == 0 {
		err = s.store(plan)
		p.plan.Store(plan.index)
	}
	if err != nil {
		s.tracer.warn(fmt.Sprintf("not tracing %.200s, with the signature %.200q: %v", name, signature, err))
		return nil
	}
	return &function{name, plan.Plan}
}

func (s *switchboard) plan(signature string) (*sharedPlan, error) {
	if s.plans[signature] == nil {
		sig, err := abi.Parse(signature)
		if err != nil {
			return nil, err
		}
		plan, err := abi.NewPlan(s.region.arch(), sig)
		if err != nil {
			return nil, err
		}
		s.plans[signature] = &sharedPlan{Plan: plan}
	}
	return s.plans[signature], nil
}

// store writes a plan as perfspew__plan: a word for each of the two
// captures, and then a word for each of their copies.
func (s *switchboard) store(plan *sharedPlan) error {
	if plan.index != 0 {
		return nil
	}
	captures := []abi.Capture{plan.Args, plan.Result}
	var words []uint64
	for _, c := range captures {
		words = append(words, uint64(c.Size)|uint64(len(c.Copies))<<32|uint64(plan.BufferReg+1)<<48)
	}
	for _, c := range captures {
		for _, part := range c.Copies {
			word := uint64(part.Index) | uint64(part.Size)<<32 | uint64(part.Space)<<48
			if part.Indirect {
				word |= 1 << 56
			}
			words = append(words, word)
		}
	}
	// The first two words stay zero, as the plan that copies nothing.
	start := max(int(s.region.planEnd.Load()), 2)
	if start+len(words) > planWords {
		return errors.New("the process has no room for more signatures; narrow --match")
	}
	copy(s.region.plans[start:], words)
	s.region.planEnd.Store(uint32(start + len(words)))
	plan.index = uint32(start)
	return nil
}

// snapshot returns the functions so far. It covers every event published before it.
func (s *switchboard) snapshot() []*function {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.functions
}

func (r *region) switchOff() {
	for id := range r.probeCount() {
		r.probes[id+1].on.Store(probeOff)
	}
}
