package addrspace

import (
	"cmp"
	"debug/elf"
	"encoding/binary"

	"golang.org/x/sys/unix"

	"github.com/perfspewd/perfspewd/internal/addrspace/unwind"
	"github.com/perfspewd/perfspewd/internal/dumpfile"
	"github.com/perfspewd/perfspewd/internal/perfdata"
	"github.com/perfspewd/perfspewd/internal/wire"
)

var le = binary.LittleEndian

// The words of a call chain that say whose addresses follow.
const (
	ContextKernel = 1<<64 + unix.PERF_CONTEXT_KERNEL
	ContextUser   = 1<<64 + unix.PERF_CONTEXT_USER
	// LowestContext is below all such words, and above all addresses.
	LowestContext = 1<<64 + unix.PERF_CONTEXT_MAX
)

// maxFrames is the longest chain that stock perf reads without a word.
const maxFrames = 1024

// A Thread is a thread of a process.
type Thread struct{ PID, TID uint32 }

// UnwindOptions say what an Unwinder may use.
type UnwindOptions struct {
	Binaries *Binaries
	// Live says that the recorded processes are running on this machine now, so
	// their memory and their files may be read.
	Live bool
	// MovedTo is where runtimes' hooks put their dumps, each in a folder of its own.
	MovedTo string
	// NewWalker returns the way to walk a runtime's frames, given its binary's
	// path, or nil for any other binary.
	NewWalker func(path string) func(*unwind.Process) unwind.Walker
	// Feed, if set, opens a process's dump for what a walker finds. Without it,
	// walkers only step.
	Feed func(pid int) (Feed, error)
	// Loaded, if set, is shown the loads of a growing dump, up to its latest sample.
	Loaded func(*dumpfile.Index, *dumpfile.Load)
}

// A Feed is a way into the dump that our daemon keeps for a process.
type Feed interface {
	Load(functions ...*wire.Function) error
	NameAt(addr, time uint64) string
	Close()
}

// An Unwinder turns stack copies into call chains, as the records go by. It is
// a perfdata.Unwinder.
type Unwinder struct {
	UnwindOptions
	// ThreadNames has the names that runtimes gave their threads.
	ThreadNames map[Thread]string

	tree
	machine  elf.Machine
	presents map[*Space]*present
	growing  map[fileID]*growingDump
	began    uint64 // the time of the first record that has one
	stack    unwind.Stack
	warmer   *warmer
}

// NewUnwinder returns an Unwinder for the records of f. The caller closes it.
func NewUnwinder(f *perfdata.File, options UnwindOptions) *Unwinder {
	return &Unwinder{UnwindOptions: options, ThreadNames: map[Thread]string{}, tree: newTree(f),
		machine: machineOf(f), presents: map[*Space]*present{}, growing: map[fileID]*growingDump{}, warmer: startWarmer()}
}

// Close lets go of the processes. ThreadNames and Binaries stay.
func (u *Unwinder) Close() {
	u.warmer.stop()
	for _, p := range u.presents {
		p.close()
	}
}

// Observe takes each record that is not a sample, in order of time.
func (u *Unwinder) Observe(r perfdata.Record, time uint64) error {
	u.began = cmp.Or(u.began, time)
	if r.Type() == perfdata.TypeExit {
		task, err := r.Task()
		if task.TID == task.PID {
			u.leave(task.PID)
		}
		return err
	}
	c, ok, err := readChange(r, time)
	if ok && err == nil {
		if c.task.Exec {
			u.leave(c.task.PID)
		}
		u.apply(c)
	}
	return err
}

// leave closes what is open of a process's program: a job may run many thousands.
func (u *Unwinder) leave(pid uint32) {
	if p := u.presents[u.process(pid).spaceAt(Never)]; p != nil {
		p.close()
	}
}

// Chain appends a sample's call chain to dst: the kernel's frames as the kernel
// found them, and the user's from the stack copy.
func (u *Unwinder) Chain(s *perfdata.Sample, dst []uint64) []uint64 {
	u.began = cmp.Or(u.began, s.Time)
	user := s.Callchain
	for ; len(user) > 0 && le.Uint64(user) != ContextUser; user = user[8:] {
		dst = append(dst, le.Uint64(user))
	}
	if len(user) > 0 {
		user = user[8:]
	}
	if len(dst) == 0 && int64(s.IP) < 0 {
		dst = append(dst, ContextKernel, s.IP)
	}
	if len(dst) > 0 {
		u.warmer.kernel(u.Binaries)
	}
	p := u.present(u.process(s.PID).spaceAt(Never))
	if u.stack.Reset(u.machine, s.Event.RegisterMask(), s.Registers, s.Stack) && len(s.Stack) > 0 {
		u.stack.TID, u.stack.Time = s.TID, s.Time
		return u.walk(p, append(dst, ContextUser), user)
	}
	switch {
	case len(user) > 0:
		at := le.Uint64(user)
		u.rule(p, p.find(at), at, s.Time) // gets its name ready while the job runs
		return u.appendCallers(p, append(dst, ContextUser, at), user[8:])
	case len(dst) == 0:
		return append(dst, ContextUser, s.IP)
	}
	return dst
}

// walk unwinds the stack copy. byKernel is the kernel's walk of the frame
// pointers, which reaches further up than the copy.
func (u *Unwinder) walk(p *present, chain []uint64, byKernel []byte) []uint64 {
	s := &u.stack
	firstFP, first := s.FP, len(chain)
	for len(chain) < maxFrames {
		at := s.PC
		if !s.Interrupted {
			at--
		}
		r := p.find(at)
		if r == nil && len(chain) > first {
			break
		}
		if r != nil && r.Fileless && u.walkerOf(p) != nil {
			var step unwind.Step
			if chain, step = p.walker.Step(s, chain); step == unwind.Stepped {
				continue
			} else if step == unwind.Stopped {
				break
			}
		}
		if len(chain) == first {
			chain = append(chain, at)
		} else {
			chain = append(chain, at+1) // as a return address, also after a signal
		}
		stepped, framed := u.step(p, r, at)
		if stepped {
			continue
		}
		if links, ok := s.Links(firstFP); framed && ok && s.Beyond() && 8*(links+1) < len(byKernel) {
			chain = u.appendCallers(p, chain, byKernel[8*(links+1):])
		}
		break
	}
	return chain
}

// step moves to the caller of the function at an address. framed says that the
// frame pointer leads there.
func (u *Unwinder) step(p *present, r *region, at uint64) (stepped, framed bool) {
	s := &u.stack
	if found := u.rule(p, r, at, s.Time); found.known {
		return s.ByRule(&found.Rule), s.KeepsFramePointer(&found.Rule)
	}
	if s.Interrupted && p.memory != nil && s.ByReturnAddress(p.memory, p.isCode) {
		return true, false
	}
	return s.ByFramePointer(), true
}

func (u *Unwinder) rule(p *present, r *region, at, time uint64) rule {
	if r != nil && u.binary(p, r) != nil {
		return u.nativeRule(p, r, at)
	}
	return u.generatedRule(p, at, time)
}

func (u *Unwinder) nativeRule(p *present, r *region, at uint64) rule {
	b := u.binary(p, r)
	if b == nil {
		return rule{}
	}
	offset := at - r.Start + r.Offset
	found, first := b.rule(offset)
	if first {
		u.warmer.site(b, offset)
	}
	return found
}

// appendCallers adds return addresses from the kernel's walk, up to the first
// that is no code: a function without a frame pointer sends it astray.
func (u *Unwinder) appendCallers(p *present, chain []uint64, words []byte) []uint64 {
	for ; len(words) > 0 && len(chain) < maxFrames; words = words[8:] {
		addr := le.Uint64(words)
		r := p.find(addr - 1)
		if r == nil {
			break
		}
		u.nativeRule(p, r, addr-1) // opens the binary while it is there
		chain = append(chain, addr)
	}
	return chain
}
