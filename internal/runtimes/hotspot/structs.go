package hotspot

import (
	"errors"
	"fmt"
)

// errStarting means that the JVM has not filled in its tables yet.
var errStarting = errors.New("the JVM is starting")

// maxName is for the names of C++ types, flags and blobs.
const maxName = 512

// structs is HotSpot's description of its own types, which it exports for its
// serviceability agent. "Type::field" gives an offset, or a static field's
// address; "Type" gives a size.
type structs map[string]uint64

func readStructs(r *reader, symbol func(string) (uint64, bool)) (structs, error) {
	const maxRows = 10000
	variable := func(name string) uint64 {
		addr, ok := symbol("gHotSpotVM" + name)
		if !ok && r.err == nil {
			r.err = fmt.Errorf("this JVM does not export gHotSpotVM%s", name)
		}
		return r.u64(addr)
	}
	s := structs{}

	addr, stride := variable("Structs"), variable("StructEntryArrayStride")
	typeName, fieldName := variable("StructEntryTypeNameOffset"), variable("StructEntryFieldNameOffset")
	offset, address := variable("StructEntryOffsetOffset"), variable("StructEntryAddressOffset")
	for i := uint64(0); i < maxRows && r.expect(stride <= maxName); i++ {
		row := r.bytes(addr+i*stride, stride)
		if row.u64(typeName) == 0 {
			break
		}
		name := r.cString(row.u64(typeName), maxName) + "::" + r.cString(row.u64(fieldName), maxName)
		s[name] = row.u64(offset) + row.u64(address)
	}

	addr, stride = variable("Types"), variable("TypeEntryArrayStride")
	typeName, size := variable("TypeEntryTypeNameOffset"), variable("TypeEntrySizeOffset")
	for i := uint64(0); i < maxRows && r.expect(stride <= maxName); i++ {
		row := r.bytes(addr+i*stride, stride)
		if row.u64(typeName) == 0 {
			break
		}
		s[r.cString(row.u64(typeName), maxName)] = row.u64(size)
	}
	if r.err == nil && (s["CodeCache::_heaps"]|s["CodeCache::_heap"] == 0 || s["ConstantPool"] == 0) {
		r.err = errStarting
	}
	return s, r.err
}

// absent is the offset of a field that a JVM lacks. A record has zero there.
const absent = 1 << 40

// find returns the first of the names that exists: fields move from one JDK to another.
func (s structs) find(names ...string) uint64 {
	for _, name := range names {
		if value, ok := s[name]; ok {
			return value
		}
	}
	return absent
}

// flag returns the value of a boolean -XX option, which is false if there is none.
func (s structs) flag(r *reader, name string) bool {
	const maxFlags = 10000
	field := func(name string) uint64 { return s.find("JVMFlag"+name, "Flag"+name) }
	size := field("")
	table := r.bytes(r.u64(field("::flags")), min(r.u64(field("::numFlags")), maxFlags)*size)
	for ; r.expect(size > 0) && len(table) > 0; table = table[size:] {
		if r.cString(table.u64(field("::_name")), maxName) == name {
			return r.u8(table.u64(field("::_addr"))) != 0
		}
	}
	return false
}

// layout holds the offsets and addresses that lead to code and methods.
type layout struct {
	// excluded is as in stream.
	excluded uint32

	// JDK 8 has one heap, and later ones an array of them.
	heaps, onlyHeap, arrayLength, arrayData                      uint64
	heapMemory, heapSegments, heapLog2Segment                    uint64
	spaceLow, spaceHigh, blockSize, blockLength, blockUsed       uint64
	interpreter, queueBuffer, queueEnd, callStubReturn           uint64
	codeletSize, codeletDescription, codeletBytecode             uint64
	constMethod, constMethodSize, constants, methodSize          uint64
	methodFlags, bytecodeSize, nameIndex                         uint64
	poolSize, poolHolder, sourceIndex, className, classSourceMap uint64
	classPool, symbolLength, symbolBody                          uint64

	// JDK 9 to 22 have pointers where the others have offsets from the blob's start.
	blobName, blobSize, frameSize, frameComplete    uint64
	codeBegin, codeEnd, entry, deopt, deoptHandle   place
	nmethodSize, method, compileID, level, entryBCI uint64
	osrEntry, stubsOffset, originalPCOffset         uint64
	// From JDK 23 a method's tables lie outside its blob, and its entry is 16 bits from its code.
	shortEntry                               uint64
	scopes                                   place
	pcsOffset, dependenciesOffset            uint64
	metadataOffset, immutable, immutableSize uint64
	mutable, relocationSize, pcSize, pcScope uint64
}

// A place is a field that gives an address, as a pointer or as an offset.
type place struct{ pointer, offset uint64 }

func (p place) in(blob record, base uint64) uint64 {
	if p.pointer != absent {
		return blob.u64(p.pointer)
	}
	return base + blob.u32(p.offset)
}

func (s structs) layout(r *reader) (l *layout, err error) {
	need := func(names ...string) uint64 {
		value := s.find(names...)
		if value == absent {
			err = fmt.Errorf("this JVM does not describe %s", names[0])
		}
		return value
	}
	either := func(pointer string, offsets ...string) place {
		need(append(offsets, pointer)...)
		return place{s.find(pointer), s.find(offsets...)}
	}
	l = &layout{
		heaps: s.find("CodeCache::_heaps"), onlyHeap: s.find("CodeCache::_heap"),
		arrayLength: need("GrowableArrayBase::_len", "GenericGrowableArray::_len"),
		arrayData:   need("GrowableArray<int>::_data"),
		heapMemory:  need("CodeHeap::_memory"), heapSegments: need("CodeHeap::_segmap"),
		heapLog2Segment: need("CodeHeap::_log2_segment_size"),
		spaceLow:        need("VirtualSpace::_low"), spaceHigh: need("VirtualSpace::_high"),
		blockSize: need("HeapBlock"), blockLength: need("HeapBlock::Header::_length"),
		blockUsed: need("HeapBlock::Header::_used"),

		interpreter:    need("AbstractInterpreter::_code"),
		callStubReturn: need("StubRoutines::_call_stub_return_address"),
		queueBuffer:    need("StubQueue::_stub_buffer"), queueEnd: need("StubQueue::_queue_end"),
		codeletSize: need("InterpreterCodelet::_size"), codeletBytecode: need("InterpreterCodelet::_bytecode"),
		codeletDescription: need("InterpreterCodelet::_description"),

		constMethod: need("Method::_constMethod"), constMethodSize: need("ConstMethod"),
		constants: need("ConstMethod::_constants"), methodSize: need("ConstMethod::_constMethod_size"),
		methodFlags:  need("ConstMethod::_flags", "ConstMethod::_flags._flags"),
		bytecodeSize: need("ConstMethod::_code_size"), nameIndex: need("ConstMethod::_name_index"),
		poolSize: need("ConstantPool"), poolHolder: need("ConstantPool::_pool_holder"),
		sourceIndex: s.find("ConstantPool::_source_file_name_index"),
		className:   need("Klass::_name"), classSourceMap: need("InstanceKlass::_source_debug_extension"),
		classPool:    need("InstanceKlass::_constants"),
		symbolLength: need("Symbol::_length"), symbolBody: need("Symbol::_body", "Symbol::_body[0]"),

		blobName: need("CodeBlob::_name"), blobSize: need("CodeBlob::_size"),
		frameSize: need("CodeBlob::_frame_size"), frameComplete: need("CodeBlob::_frame_complete_offset"),
		codeBegin: either("CodeBlob::_code_begin", "CodeBlob::_code_offset"),
		codeEnd:   either("CodeBlob::_code_end", "CodeBlob::_data_offset"),
		entry:     either("nmethod::_verified_entry_point", "nmethod::_verified_entry_offset"),
		deopt: either("CompiledMethod::_deopt_handler_begin",
			"nmethod::_deopt_handler_offset", "nmethod::_deoptimize_offset", "nmethod::_deopt_handler_entry_offset"),
		deoptHandle: place{s.find("CompiledMethod::_deopt_mh_handler_begin"),
			s.find("nmethod::_deopt_mh_handler_offset", "nmethod::_deoptimize_mh_offset")},
		nmethodSize: need("nmethod"), method: need("CompiledMethod::_method", "nmethod::_method"),
		compileID: need("nmethod::_compile_id"), level: need("nmethod::_comp_level"),
		entryBCI: need("nmethod::_entry_bci"), osrEntry: need("nmethod::_osr_entry_point"),
		stubsOffset: need("nmethod::_stub_offset"), originalPCOffset: need("nmethod::_orig_pc_offset"),
		shortEntry: s.find("nmethod::_verified_entry_offset"),

		scopes:    either("CompiledMethod::_scopes_data_begin", "nmethod::_scopes_data_offset"),
		pcsOffset: need("nmethod::_scopes_pcs_offset"), dependenciesOffset: s.find("nmethod::_dependencies_offset"),
		metadataOffset: s.find("nmethod::_metadata_offset"),
		immutable:      s.find("nmethod::_immutable_data"), immutableSize: s.find("nmethod::_immutable_data_size"),
		mutable: s.find("CodeBlob::_mutable_data"), relocationSize: s.find("CodeBlob::_relocation_size"),
		pcSize: need("PcDesc"), pcScope: need("PcDesc::_scope_decode_offset"),
	}
	if s.version(r) >= 20 {
		l.excluded = 1
	}
	return l, errors.Join(err, r.err)
}

// version returns the JDK's number. JDK 8 gives HotSpot's own, 25, in its place.
func (s structs) version(r *reader) uint64 {
	if s["CodeCache::_heap"] != 0 {
		return 8
	}
	return r.u32(s["Abstract_VM_Version::_vm_major_version"])
}
