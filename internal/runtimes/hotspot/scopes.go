package hotspot

import "github.com/perfspewd/perfspewd/debuginfo"

// maxInlining is far deeper than HotSpot inlines.
const maxInlining = 256

// scopes turns a compiled method's own tables into lines and inlined calls. A
// scope is a method, an index in its bytecode, and the scope that called it.
type scopes struct {
	r        *reader
	data     record
	excluded uint32
	// method returns one of those that the code refers to, counted from 1.
	method func(index uint32) *method

	table  debuginfo.Table
	files  map[string]uint32
	frames map[debuginfo.Frame]uint32
	known  map[uint32]debuginfo.Entry
}

// readLines needs the method of a Method*, or nil.
func (vm *VM) readLines(r *reader, b *blob, methodAt func(addr uint64) *method) debuginfo.Table {
	h := b.header
	var pcs, data record
	if vm.immutable == absent {
		begin, middle := vm.scopes.in(h, b.addr), b.addr+h.u32(vm.pcsOffset)
		data, pcs = r.bytes(begin, middle-begin), r.bytes(middle, b.addr+h.u32(vm.dependenciesOffset)-middle)
	} else {
		base := h.u64(vm.immutable)
		begin, middle := base+h.u32(vm.pcsOffset), vm.scopes.in(h, base)
		pcs, data = r.bytes(begin, middle-begin), r.bytes(middle, base+h.u32(vm.immutableSize)-middle)
	}
	metadata := b.addr + h.u32(vm.metadataOffset)
	if vm.mutable != absent {
		metadata = h.u64(vm.mutable) + h.u32(vm.relocationSize)
	} else if vm.immutable != absent { // JDK 23 and 24
		metadata = b.end + h.u16(vm.metadataOffset)
	}

	methods := map[uint32]*method{}
	s := &scopes{
		r: r, data: data, excluded: vm.excluded,
		files: map[string]uint32{}, frames: map[debuginfo.Frame]uint32{}, known: map[uint32]debuginfo.Entry{},
	}
	s.method = func(index uint32) *method {
		if methods[index] == nil {
			methods[index] = methodAt(r.u64(metadata + 8*uint64(index-1)))
		}
		return methods[index]
	}
	root := methodAt(b.method)
	if !r.expect(root != nil && vm.pcSize > 0) {
		return debuginfo.Table{}
	}
	rest := s.position(root, 0)
	// Each record describes the code that ends at its offset. Those without a scope mark the ends.
	var offset uint32
	for ; uint64(len(pcs)) >= vm.pcSize && r.err == nil; pcs = pcs[vm.pcSize:] {
		if end, scope := uint32(pcs.u32(0)), uint32(pcs.u32(vm.pcScope)); scope != 0 && end > offset {
			s.add(offset, s.entry(scope, 0))
			offset = end
		}
	}
	if s.add(offset, rest); r.err != nil {
		return debuginfo.Table{}
	}
	return s.table
}

func (s *scopes) add(offset uint32, e debuginfo.Entry) {
	if n := len(s.table.Entries); n > 0 {
		if e.Offset = s.table.Entries[n-1].Offset; e == s.table.Entries[n-1] {
			return
		}
	}
	e.Offset = offset
	s.table.Entries = append(s.table.Entries, e)
}

func (s *scopes) position(m *method, bci int32) debuginfo.Entry {
	l := m.lineAt(bci)
	file, ok := s.files[l.file]
	if !ok {
		file = uint32(len(s.table.Files))
		s.files[l.file], s.table.Files = file, append(s.table.Files, l.file)
	}
	return debuginfo.Entry{File: file, Line: l.number}
}

// entry returns the position of the scope at an offset in the data.
func (s *scopes) entry(offset uint32, depth int) debuginfo.Entry {
	e, ok := s.known[offset]
	if ok || !s.r.expect(uint64(offset) < uint64(len(s.data)) && depth < maxInlining) {
		return e
	}
	in := stream{data: s.data[offset:], excluded: s.excluded}
	caller, m, bci := in.unsigned(), s.method(in.unsigned()), int32(in.unsigned())-1
	if !s.r.expect(m != nil && !in.ended) {
		return e
	}
	if e = s.position(m, bci); caller != 0 {
		call := s.entry(caller, depth+1)
		frame := debuginfo.Frame{Name: m.name, Parent: call.Frame, File: call.File, Line: call.Line}
		if e.Frame = s.frames[frame]; e.Frame == 0 {
			s.table.Frames = append(s.table.Frames, frame)
			e.Frame = uint32(len(s.table.Frames))
			s.frames[frame] = e.Frame
		}
	}
	s.known[offset] = e
	return e
}
