package inject

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/perfspewd/perfspewd/internal/objfile/disasm"
	"github.com/perfspewd/perfspewd/internal/objfile/elfobj"
	"github.com/perfspewd/perfspewd/internal/text"
)

// stubSize keeps each stub at an address that any machine's branch can reach.
const stubSize = 4

// redirectCalls points each call that leaves a sampled function at an empty stub
// with its target's name. objdump, and so perf annotate, would otherwise name
// whatever lies at that distance in the ELF file.
func (w *writer) redirectCalls(o *object) {
	stubs := map[string]uint64{}
	next := (o.End() + stubSize - 1) &^ (stubSize - 1)
	for i, f := range o.functions {
		if f.sampled == 0 {
			continue // perf annotates no function that only calls.
		}
		symbol, shared := o.Functions[i], true
		for branch := range disasm.Exits(o.Machine, symbol.Code) {
			target := f.Start + uint64(branch.Target)
			name := cmp.Or(text.Line(w.TargetName(f.Owner.PID, target, f.sampled, w.Binaries)), fmt.Sprintf("%#x", target))
			if stubs[name] == 0 {
				o.Functions = append(o.Functions, &elfobj.Function{Name: name, Addr: next, Size: stubSize, Stub: true})
				stubs[name], next = next, next+stubSize
			}
			if shared {
				symbol.Code, shared = slices.Clone(symbol.Code), false
			}
			disasm.Redirect(o.Machine, symbol.Code, branch, int64(stubs[name]-f.offset))
		}
	}
}
