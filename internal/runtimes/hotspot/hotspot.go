// Package hotspot reads a running JVM through the tables that HotSpot exports
// for debuggers: its code, its methods, its threads and their frames.
package hotspot

import (
	"errors"
	"io"
	"strings"
)

const (
	maxHeaps = 16
	// maxBlocks and maxNames are more than the largest code cache, of 2 GiB, holds in practice.
	maxBlocks, maxNames = 1 << 20, 256 << 20
)

// A VM is one JVM.
type VM struct {
	symbol  func(name string) (uint64, bool)
	structs structs
	*layout
	blobNames map[uint64]string
	sources   sourceRoots
}

// New returns the JVM whose gHotSpotVM… symbols have the addresses that symbol gives.
func New(symbol func(name string) (uint64, bool)) *VM {
	return &VM{symbol: symbol, blobNames: map[uint64]string{}}
}

func (vm *VM) open(memory io.ReaderAt) (err error) {
	if vm.layout != nil {
		return nil
	}
	r := &reader{memory: memory}
	if vm.structs, err = readStructs(r, vm.symbol); err != nil {
		return err
	}
	l, err := vm.structs.layout(r)
	if err == nil {
		vm.layout = l
	}
	return err
}

// Code is a compiled method or a stub, named as the JVMTI agent names it.
type Code struct {
	Name       string
	Addr, Size uint64
}

// Code returns the stubs in the code cache and, if asked, the methods. A JVM
// that is still starting has none. The JVM runs meanwhile, so a blob that makes
// no sense is taken to be changing, and is left out.
func (vm *VM) Code(memory io.ReaderAt, methods bool) (list []Code, err error) {
	if err := vm.open(memory); errors.Is(err, errStarting) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	r, known := &reader{memory: memory}, classes{}
	blocks, names := 0, 0
	for _, h := range vm.codeHeaps(r) {
		for block := h.low; block < h.high && r.err == nil; blocks++ {
			if blocks > maxBlocks || names > maxNames {
				return list, errors.New("it is larger than any real code cache")
			}
			header := r.bytes(block, vm.blockSize)
			end := block + header.u32(vm.blockLength)<<h.log2Segment
			if end <= block || end > h.high { // the part that has never been used
				break
			}
			if header.u8(vm.blockUsed) == 1 {
				r := &reader{memory: memory}
				b := vm.readBlob(r, block+vm.blockSize)
				if r.err == nil && b.end <= end && (methods || b.method == 0) {
					if name := vm.codeName(r, b, known); name != "" {
						list, names = append(list, Code{name, b.begin, b.stubs - b.begin}), names+len(name)
					}
				}
			}
			block = end
		}
	}
	return list, r.err
}

// MethodAt names the code that HotSpot's probe has announced for a method of a
// class. If the code is gone already, the name has neither tier nor line.
func (vm *VM) MethodAt(memory io.ReaderAt, addr uint64, class, method string) string {
	plain := methodName(className(class), toUTF8(method))
	if r := (&reader{memory: memory}); vm != nil && vm.open(memory) == nil {
		if b := vm.findBlob(r, vm.codeHeaps(r), addr); r.err == nil && b.method != 0 {
			if name := vm.codeName(r, b, classes{}); strings.Contains(name+" ", " "+plain+" ") || name == handleIntrinsic {
				return name
			}
		}
	}
	return "JIT: " + plain
}

// A heap is the part of a code heap that is in use.
type heap struct{ low, high, segments, log2Segment uint64 }

func (vm *VM) codeHeaps(r *reader) (heaps []heap) {
	add := func(addr uint64) {
		if addr != 0 {
			h := r.bytes(addr, vm.heapLog2Segment+4)
			heaps = append(heaps, heap{
				h.u64(vm.heapMemory + vm.spaceLow), h.u64(vm.heapMemory + vm.spaceHigh),
				h.u64(vm.heapSegments + vm.spaceLow), h.u32(vm.heapLog2Segment),
			})
		}
	}
	if vm.heaps == absent {
		add(r.u64(vm.onlyHeap))
	} else if array := r.u64(vm.heaps); array != 0 {
		for i := range min(r.u32(array+vm.arrayLength), maxHeaps) {
			add(r.u64(r.u64(array+vm.arrayData) + 8*i))
		}
	}
	return heaps
}
