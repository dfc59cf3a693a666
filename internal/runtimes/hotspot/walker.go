package hotspot

import (
	"bytes"
	"debug/elf"
	"errors"
	"fmt"
	"os"

	"github.com/perfspewd/perfspewd/internal/addrspace/unwind"
	"github.com/perfspewd/perfspewd/perfmap"
)

type blobRange = perfmap.Range[*liveBlob]

// A walker steps over the frames of one JVM.
type walker struct {
	*unwind.Process
	*VM
	arch *arch
	// failed is set for a JVM that cannot be read, or whose tables we do not know.
	failed bool
	// gone is set once the JVM has exited. Its last samples are walked with what is known.
	gone bool
	// The code cache's bounds, and the address to which Java code returns to the JVM.
	low, high, entryReturn uint64
	framePointers          bool

	now uint64 // The sample's time.
	// whole is the frame that the last step reached, if its callee was one that
	// compiled code calls only with its frame complete.
	whole unwind.Frame

	blobs    perfmap.Ranges[*liveBlob]
	methods  map[uint64]*liveMethod
	classes  classes
	codelets []codelet
	threads  threads
}

// NewWalker returns the walker of a process that runs HotSpot.
func NewWalker(p *unwind.Process) unwind.Walker {
	vm := New(p.Symbol)
	vm.sources = usualRoots(p.PID)
	return &walker{
		Process: p, VM: vm, framePointers: AsksFor(p.PID, "PreserveFramePointer"),
		methods: map[uint64]*liveMethod{}, classes: classes{},
	}
}

// AsksFor reports whether a JVM's command line or environment turns on an -XX
// option. Those can be read where its memory cannot.
func AsksFor(pid int, option string) bool {
	var text []byte
	for _, file := range []string{"environ", "cmdline"} {
		data, _ := os.ReadFile(fmt.Sprintf("/proc/%d/%s", pid, file)) // It may have exited.
		text = append(text, data...)
	}
	return bytes.LastIndex(text, []byte("-XX:+"+option)) > bytes.LastIndex(text, []byte("-XX:-"+option))
}

// ready reads what does not change, once the JVM has got far enough to have it.
func (w *walker) ready(machine elf.Machine) bool {
	if w.entryReturn != 0 || w.failed {
		return !w.failed
	}
	r := w.reader()
	if err := w.open(w.Memory); err != nil {
		w.failed = !errors.Is(err, errStarting)
		return false
	}
	if w.entryReturn = r.u64(w.callStubReturn); w.entryReturn == 0 {
		return false
	}
	if w.heaps == absent {
		space := r.u64(w.onlyHeap) + w.heapMemory
		w.low, w.high = r.u64(space+w.spaceLow), r.u64(space+w.structs["VirtualSpace::_high_boundary"])
	} else {
		w.low, w.high = r.u64(w.structs["CodeCache::_low_bound"]), r.u64(w.structs["CodeCache::_high_bound"])
	}
	w.arch = archOf(machine, w.structs.version(r))
	if set := w.structs.flag(r, "PreserveFramePointer"); r.err == nil {
		w.framePointers = set
	}
	w.failed = r.err != nil || w.arch == nil
	return !w.failed
}

// Step implements unwind.Walker.
func (w *walker) Step(s *unwind.Stack, chain []uint64) ([]uint64, unwind.Step) {
	switch ready := w.ready(s.Machine); {
	case !ready && !w.framePointers: // The frame pointer may be that of a frame much further up.
		return append(chain, s.PC), unwind.Stopped
	case !ready, s.PC < w.low, s.PC >= w.high:
		return chain, unwind.Foreign
	}
	if s.Time != w.now {
		w.now, w.whole = s.Time, unwind.Frame{}
		w.nameThreads(s)
	}
	b := w.blobAt(s.PC)
	if b == nil && w.gone && w.framePointers && !s.Interrupted {
		return chain, unwind.Foreign
	} else if b == nil {
		return append(chain, s.PC), unwind.Stopped
	}
	pc := w.originalPC(s, b, s.Frame)
	at := w.siteAt(b, pc)
	if b.kind == interpreter {
		pc = w.bytecodeAddress(s, at)
	}
	if !at.named && b.has(pc) {
		at.named = true
		if s.Interrupted {
			w.nameCode(b, pc)
		} else {
			w.nameCode(b, pc-1)
		}
	}
	caller, result := w.caller(s, b, at, s.Frame, s.Frame == w.whole)
	switch {
	case result == beyondCopy && w.framePointers && !s.Interrupted:
		return chain, unwind.Foreign // The kernel's own walk goes on from here.
	case result != found || !w.mayCall(s, b, caller) || !s.Return(caller.PC, caller.SP, caller.FP):
		return append(chain, pc), unwind.Stopped
	}
	if b.kind == interpreter || b.frameSize > 0 {
		w.whole = s.Frame
	}
	return append(chain, pc), unwind.Stepped
}

// originalPC undoes what the JVM does to a frame whose code it gives up: it
// points the return address at a handler, and keeps the true one in the frame.
func (w *walker) originalPC(s *unwind.Stack, b *liveBlob, f unwind.Frame) uint64 {
	if !f.Interrupted && w.isDeoptHandler(b, f.PC) {
		if pc, ok := s.Word(f.SP + b.header.u32(w.originalPCOffset)); ok && b.has(pc) {
			return pc
		}
	}
	return f.PC
}

func (w *walker) isDeoptHandler(b *liveBlob, pc uint64) bool {
	return b.method != 0 && pc >= b.stubs &&
		(pc == w.deopt.in(b.header, b.addr) || pc == w.deoptHandle.in(b.header, b.addr))
}

// mayCall reports whether a frame can be the caller of code in a blob. A walk
// that has gone astray finds a number that fails this.
func (w *walker) mayCall(s *unwind.Stack, callee *liveBlob, f unwind.Frame) bool {
	if f.PC < w.low || f.PC >= w.high { // The JVM enters Java code only through a stub.
		return callee.kind == stubs && f.PC != 0
	}
	b := w.blobAt(f.PC)
	switch {
	case b == nil:
		return w.gone && w.framePointers
	case b.kind == interpreter:
		_, _, result := w.interpreted(s, f)
		return result != lost
	case callee.kind == stubs && callee.frameSize > 0: // It may come from a safepoint's poll, or a trap.
		return true
	case w.arch.endsInCall(b.code[:f.PC-b.begin]) || w.isDeoptHandler(b, f.PC):
		return true
	}
	// The blob may be a new one at the address of one that we know, or have been added to.
	b.until = 0
	if b = w.blobAt(f.PC); b != nil {
		w.reread(b)
	}
	return b != nil && w.arch.endsInCall(b.code[:f.PC-b.begin])
}

func (w *walker) reread(b *liveBlob) {
	if code := w.reader().bytes(b.begin, b.end-b.begin); code != nil {
		b.code = code
	}
}
