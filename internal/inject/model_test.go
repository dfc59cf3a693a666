package inject

import (
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/perfspewd/perfspewd/internal/perfdata/perftest"
	"github.com/perfspewd/perfspewd/internal/testenv"
)

const slots, slotSize = 24, 0x200

// A simulated process knows what each slot of its code memory holds.
type simulated struct {
	pid    uint32
	memory string // the name of its mappings
	loaded [slots]string
	mapped [slots]string // by a perf map
}

// simulate plays a random history into the scene, and returns the true name of each sample.
func simulate(s *scene, r *rand.Rand, stacks bool) (truth []string) {
	cpus := [2]*perftest.Recording{{}, {}}
	var processes []*simulated
	now := second
	next := uint32(pid)
	some := func() (first, end uint64) {
		first = r.Uint64N(slots)
		return first, min(first+1+r.Uint64N(4), slots)
	}
	start := func(cpu *perftest.Recording, p *simulated) {
		cpu.Exec(p.pid, now)
		cpu.Mmap(p.pid, now+1, base, slots*slotSize, p.memory)
		cpu.Mmap(p.pid, now+2, 0x1000, 0x1000, s.dumpPath(p.pid))
		p.loaded = [slots]string{}
	}

	for step := range 1500 {
		now += 1000
		cpu := cpus[r.IntN(2)]
		if step%300 == 0 {
			p := &simulated{pid: next, memory: []string{"//anon", "/dev/zero (deleted)", "/memfd:code (deleted)"}[r.IntN(3)]}
			var lines string
			for i := range 4 {
				first, end := some()
				name := fmt.Sprintf("map%d_%d", p.pid, i)
				lines += fmt.Sprintf("%x %x %s\n", base+first*slotSize, (end-first)*slotSize, name)
				copy(p.mapped[first:end], slices.Repeat([]string{name}, slots))
			}
			s.write(fmt.Sprintf("perf-%d.map", p.pid), lines)
			start(cpu, p)
			processes, next = append(processes, p), next+1
			continue
		}
		p := processes[r.IntN(len(processes))]
		first, end := some()
		switch n := r.IntN(200); {
		case n < 30:
			name := fmt.Sprint("load", step)
			s.load(p.pid, now, base+first*slotSize, (end-first)*slotSize, name)
			copy(p.loaded[first:end], slices.Repeat([]string{name}, slots))
		case n < 50:
			cpu.Mmap(p.pid, now, base+first*slotSize, (end-first)*slotSize, p.memory)
		case n < 52:
			child := *p
			child.pid, next = next, next+1
			cpu.Fork(child.pid, p.pid, now)
			cpu.Mmap(child.pid, now+1, 0x1000, 0x1000, s.dumpPath(child.pid))
			processes = append(processes, &child)
		case n < 53 && s.has(fmt.Sprintf("perf-%d.map", p.pid)):
			start(cpu, p)
		case n < 65:
			// perf reads one buffer after the other.
			for _, buffer := range cpus {
				s.Data, buffer.Data = append(s.Data, buffer.Data...), nil
			}
			s.Round()
		default:
			cpu.Sample(p.pid, now, base+first*slotSize+r.Uint64N(slotSize))
			if stacks { // with no registers and an empty stack
				cpu.Data = withEmptyStack(cpu.Data)
			}
			name := p.loaded[first]
			if name == "" {
				name = p.mapped[first]
			}
			truth = append(truth, name)
		}
	}
	s.Data = slices.Concat(s.Data, cpus[0].Data, cpus[1].Data)
	for _, p := range processes {
		s.load(p.pid, now+1, 0x10000, 16, "never sampled")
	}
	if stacks {
		s.Events[0].Attr.Sample_type |= unix.PERF_SAMPLE_REGS_USER | unix.PERF_SAMPLE_STACK_USER
	}
	return truth
}

// withEmptyStack lengthens the last record, a sample without callers, by two words.
func withEmptyStack(data []byte) []byte {
	const size = 64
	le.PutUint16(data[len(data)-size+6:], size+16)
	return append(data, make([]byte, 16)...)
}

// Whatever the history, real perf must give each sample its true name.
func TestPerfAgreesWithAModel(t *testing.T) {
	for seed := range uint64(12) {
		b := newBench(t)
		s := newScene(t, b.dir)
		stacks := seed%2 == 1
		truth := simulate(s, rand.New(rand.NewPCG(seed, 0)), stacks)
		result := s.run()

		var named uint64
		got := b.script("ours.data", "-G")
		if len(got) != len(truth) {
			t.Fatalf("seed %d: %d samples, want %d", seed, len(got), len(truth))
		}
		for i, want := range truth {
			if named++; want == "" {
				named, want = named-1, "[unknown]"
			}
			if got[i][0].symbol != want {
				t.Fatalf("seed %d: sample %d is %v, want %s", seed, i, got[i][0], want)
			}
		}
		if result.NamedSamples != named || result.JITSamples != uint64(len(truth)) {
			t.Errorf("seed %d: counted %d of %d, want %d of %d", seed, result.NamedSamples, result.JITSamples, named, len(truth))
		}
		for _, p := range result.Processes {
			if !stacks && len(p.Objects) > 1 {
				t.Errorf("seed %d: process %d has %d objects", seed, p.PID, len(p.Objects))
			}
		}
		testenv.Check(t, os.RemoveAll(b.path("ours.data.jit")))
	}
}
