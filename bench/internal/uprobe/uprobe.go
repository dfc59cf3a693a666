// Package uprobe is the baseline for anything that a uprobe could do instead:
// a probe whose program returns at once.
package uprobe

import (
	"fmt"
	"io"

	"github.com/cilium/ebpf/asm"

	"github.com/perfspewd/perfspewd/internal/attach/probe"

	"github.com/perfspewd/perfspewd/internal/objfile"
)

// Empty puts an empty probe on a function of an ELF file, for the threads of
// process pid alone, until the result is closed. It needs root.
//
// A hit costs less where the kernel can emulate the function's first instruction
// (on x86-64 a push, nop, jump or call) than where it has to single-step it.
func Empty(path, function string, pid int) (io.Closer, error) {
	offset, err := offsetOf(path, function)
	if err != nil {
		return nil, err
	}
	program, err := probe.Load(asm.Instructions{asm.Mov.Imm(asm.R0, 0), asm.Return()})
	if err != nil {
		return nil, err
	}
	defer program.Close()
	return program.Attach(path, offset, pid, 0)
}

func offsetOf(path, function string) (uint64, error) {
	f, err := objfile.Open("", path)
	if err != nil {
		return 0, err
	}
	defer f.Close()
	if s, ok := f.Lookup(function); ok {
		if offset, ok := f.Offset(s.Start); ok {
			return offset, nil
		}
	}
	return 0, fmt.Errorf("%s has no function %s", path, function)
}
