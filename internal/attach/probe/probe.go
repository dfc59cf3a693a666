// Package probe puts BPF programs on the hooks that JITs call for debuggers,
// and delivers what they copy.
package probe

import (
	"errors"
	"fmt"
	"math"
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"
	"golang.org/x/sys/unix"

	"github.com/perfspewd/perfspewd/internal/attach/hook"
)

// ErrPrivilege means that the kernel refuses us BPF programs or uprobes.
var ErrPrivilege = errors.New("eBPF needs root, or CAP_BPF, CAP_PERFMON and CAP_SYS_PTRACE on Linux 6.10 or later; " +
	"use sudo, or give a container --privileged")

const (
	// defaultRingSize holds 50,000 objects of 1 KB, even if we get no CPU meanwhile.
	defaultRingSize = 64 << 20
	maxProbes       = 16384
	// allProbes is the ID under which the drops of all are counted again.
	allProbes uint32 = 0
)

// Options are the settings of a Set.
type Options struct {
	// RingSize is the size of the kernel's buffer: a power of two, or 0 for 64 MiB.
	RingSize uint32
	// Classic forces the perf-event uprobes that kernels before 6.10 get.
	Classic bool
	// Hurried spares a short job the wait for the kernel's verifier, which takes
	// 30 ms. Only Attach waits for it and reports its refusal; Open and Close do not.
	Hurried bool
}

// A Set is a group of probes with one stream of events. It is safe for concurrent use.
type Set struct {
	*stream
	ring, drops *ebpf.Map
	multi       bool
	hurried     bool
	gdb         func() (*Program, error) // waits until it is loaded
	lastID      atomic.Uint32
	closing     sync.WaitGroup

	mu      sync.Mutex
	hotspot map[string]*Program // by argument list
}

// A Probe is one hook in one process.
type Probe struct {
	// ID marks the probe's events.
	ID   uint32
	set  *Set
	link link.Link
}

// Drops counts the hits of a probe that sent no event.
type Drops struct{ Registrations, Removals uint64 }

// Open loads the programs.
func Open(options Options) (_ *Set, err error) {
	s := &Set{multi: !options.Classic && haveMulti(), hurried: options.Hurried, hotspot: map[string]*Program{}}
	defer func() {
		if err != nil {
			s.Close()
			err = explain(fmt.Errorf("loading the BPF programs, which need Linux 6.1 or later with CONFIG_UPROBE_EVENTS: %w", err))
		}
	}()
	if options.RingSize == 0 {
		options.RingSize = defaultRingSize
	}
	if s.ring, err = ebpf.NewMap(&ebpf.MapSpec{Name: "perfspewd_ring", Type: ebpf.RingBuf, MaxEntries: options.RingSize}); err != nil {
		return nil, err
	}
	if s.drops, err = ebpf.NewMap(&ebpf.MapSpec{Name: "perfspewd_drops", Type: ebpf.Hash, KeySize: 4, ValueSize: 16, MaxEntries: 1 + maxProbes}); err != nil {
		return nil, err
	}
	if err = s.drops.Put(allProbes, Drops{}); err != nil {
		return nil, err
	}
	s.gdb = sync.OnceValues(func() (*Program, error) { return load(s.assembler().gdbProgram(), s.multi) })
	if s.hurried {
		go s.gdb() //nolint:errcheck // It keeps its error.
	} else if _, err = s.gdb(); err != nil {
		return nil, err
	}
	s.stream, err = newStream(s.ring)
	return s, err
}

// explain replaces a refusal with its cure. The verifier's EACCES is a fault of ours.
func explain(err error) error {
	_, rejected := errors.AsType[*ebpf.VerifierError](err)
	if errors.Is(err, unix.EPERM) || errors.Is(err, unix.EACCES) && !rejected {
		return ErrPrivilege
	}
	return err
}

func (s *Set) assembler() *assembler { return &assembler{ring: s.ring.FD(), drops: s.drops.FD()} }

// Attach probes a hook of the file at path, in one process.
func (s *Set) Attach(path string, h hook.Hook, pid int) (*Probe, error) {
	program, cookie, err := s.programFor(h)
	if err != nil {
		return nil, err
	}
	p := &Probe{ID: s.lastID.Add(1), set: s}
	if err := s.drops.Put(p.ID, Drops{}); err != nil {
		return nil, fmt.Errorf("no more than %d hooks can be probed at once: %w", maxProbes, err)
	}
	if p.link, err = program.Attach(path, h.Offset, pid, cookie|uint64(p.ID)); err != nil {
		return nil, errors.Join(explain(err), s.drops.Delete(p.ID))
	}
	return p, nil
}

func (s *Set) programFor(h hook.Hook) (program *Program, cookie uint64, err error) {
	if h.Kind == hook.HotSpot {
		program, err = s.hotspotProgram(h.Arguments)
		return program, 0, err
	}
	distance := h.Descriptor()
	if distance < math.MinInt32 || distance > math.MaxInt32 {
		return nil, 0, errors.New("__jit_debug_descriptor is more than 2 GiB from its hook")
	}
	if h.Indirect {
		cookie = cookieIndirect
	}
	program, err = s.gdb()
	return program, cookie | uint64(distance)<<32, err
}

func (s *Set) hotspotProgram(arguments string) (*Program, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if program, ok := s.hotspot[arguments]; ok {
		return program, nil
	}
	args, err := architectures[runtime.GOARCH].parseArguments(arguments)
	if err != nil {
		return nil, err
	}
	if len(args) != 2*spanCount {
		return nil, fmt.Errorf("compiled__method__load has %d arguments, not %d", len(args), 2*spanCount)
	}
	program, err := load(s.assembler().hotspotProgram(args), s.multi)
	if err == nil {
		s.hotspot[arguments] = program
	}
	return program, err
}

// AddDrops adds the probe's totals to sum.
func (p *Probe) AddDrops(sum *Drops) {
	drops := p.set.dropsOf(p.ID)
	sum.Registrations += drops.Registrations
	sum.Removals += drops.Removals
}

// Dropped returns the total of all probes. A probe's own has grown before it does.
func (s *Set) Dropped() uint64 {
	drops := s.dropsOf(allProbes)
	return drops.Registrations + drops.Removals
}

func (s *Set) dropsOf(id uint32) (drops Drops) {
	_ = s.drops.Lookup(id, &drops) // the entry lasts as long as the probe
	return drops
}

// Close removes the probe. It does not wait, as the kernel can take 100 ms.
func (p *Probe) Close() {
	p.set.closing.Go(func() {
		_ = p.link.Close()
		_ = p.set.drops.Delete(p.ID)
	})
}

// Close waits until the probes, which must all be closed, are gone.
func (s *Set) Close() {
	s.closing.Wait()
	if s.hurried {
		go s.release()
	} else {
		s.release()
	}
}

func (s *Set) release() {
	if s.stream != nil {
		s.close()
	}
	if s.gdb != nil {
		if program, err := s.gdb(); err == nil {
			program.Close()
		}
	}
	for _, program := range s.hotspot {
		program.Close()
	}
	s.ring.Close()
	s.drops.Close()
}
