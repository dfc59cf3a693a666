package hotspot

import "strings"

const (
	interpreterName = "Interpreter: bytecode"
	handleIntrinsic = "Stub: MethodHandle intrinsic"
)

// A blob is one piece of the code cache: a compiled method, or stubs.
type blob struct {
	blobID
	header record
	name   string // HotSpot's
	// A method's code is followed by its own stubs and exception handlers.
	begin, stubs, end uint64
	// frameSize counts bytes up to and with the return address, or is 0.
	frameSize uint64
	// The frame is built from entry on, and has been by complete.
	entry, complete uint64
	level           uint64
	osr             bool // A running loop enters it.
}

// A blobID tells a blob from those that had its address before.
type blobID struct{ addr, nameAddr, method, compileID uint64 }

func (b *blob) has(addr uint64) bool { return b.begin <= addr && addr < b.end }

// findBlob follows a heap's map, which leads from each segment back to its block's first.
func (vm *VM) findBlob(r *reader, heaps []heap, addr uint64) *blob {
	const free, window, maxHops = 0xff, 1024, 1 << 14
	for _, h := range heaps {
		if addr < h.low || addr >= h.high {
			continue
		}
		segment := (addr - h.low) >> h.log2Segment
		var hops record
		for first, n := segment+1, 0; r.expect(n < maxHops); n++ {
			if segment < first {
				first = segment - min(segment, window)
				hops = r.bytes(h.segments+first, segment+1-first)
			}
			hop := hops.u8(segment - first)
			if hop == 0 || !r.expect(hop != free && hop <= segment) {
				break
			}
			segment -= hop
		}
		b := vm.readBlob(r, h.low+segment<<h.log2Segment+vm.blockSize)
		r.expect(b.has(addr))
		return b
	}
	r.expect(false)
	return nil
}

func (vm *VM) readBlob(r *reader, addr uint64) *blob {
	h := r.bytes(addr, vm.nmethodSize)
	b := &blob{header: h, begin: vm.codeBegin.in(h, addr), end: vm.codeEnd.in(h, addr)}
	b.addr, b.nameAddr, b.stubs = addr, h.u64(vm.blobName), b.end
	if !r.expect(addr < b.begin && b.begin < b.end && b.end <= addr+h.u32(vm.blobSize)) {
		return b
	}
	var known bool
	if b.name, known = vm.blobNames[b.nameAddr]; !known {
		if b.name = r.cString(b.nameAddr, maxName); r.err == nil {
			vm.blobNames[b.nameAddr] = b.name
		}
	}
	b.frameSize = 8 * uint64(max(int32(h.u32(vm.frameSize)), 0))
	if b.name != "nmethod" && b.name != "native nmethod" {
		return b
	}
	b.method, b.compileID, b.level = h.u64(vm.method), h.u32(vm.compileID), h.u8(vm.level)
	if stubs := addr + h.u32(vm.stubsOffset); b.has(stubs) {
		b.stubs = stubs
	}
	b.complete = b.begin + h.u16(vm.frameComplete)
	switch b.osr = int32(h.u32(vm.entryBCI)) >= 0; {
	case b.osr:
		b.entry = h.u64(vm.osrEntry)
	case vm.shortEntry != absent:
		b.entry = b.begin + h.u16(vm.shortEntry)
	default:
		b.entry = vm.entry.in(h, addr)
	}
	r.expect(b.method != 0 && b.begin < b.stubs && b.has(b.entry))
	return b
}

// codeName returns "" for the buffers that the compilers assemble in, which never run.
func (vm *VM) codeName(r *reader, b *blob, known classes) string {
	switch {
	case b.method != 0:
		if m := vm.readMethod(r, b.method, known); r.err == nil {
			return b.compiledName(m)
		}
		return ""
	case b.name == "Interpreter":
		return interpreterName
	case b.name == "" || strings.Contains(b.name, "temporary") || strings.HasPrefix(b.name, "Compile::"):
		return ""
	}
	return "Stub: " + b.name
}

func (b *blob) compiledName(m *method) string {
	tiers := [...]string{"Wrapper", "C1", "C1", "C1", "C2", "JIT"}
	if b.level == 0 && strings.HasPrefix(m.name, "java.lang.invoke.MethodHandle.") {
		return handleIntrinsic
	}
	return tiers[min(b.level, uint64(len(tiers)-1))] + ": " + m.name
}
