package hotspot

import (
	"time"
	"unicode/utf16"

	"github.com/perfspewd/perfspewd/internal/addrspace/unwind"
)

// threads finds the names that Java threads have on the heap. The kernel has
// only their first 15 bytes, and calls the main thread "java".
type threads struct {
	*objects
	// known has the threads whose names were read, by the JVM's ids for them.
	known map[uint32]thread
	// sampled has those that need no more looking for, by our ids.
	sampled map[uint32]bool
	scanned uint64
	// sameIDs is set once it is clear that the JVM is in our pid namespace.
	sameIDs bool
}

type thread struct {
	name       string
	stack, end uint64
}

// nameThreads names the sampled thread, and the others now and then: those that
// compile are never sampled in generated code.
func (w *walker) nameThreads(s *unwind.Stack) {
	const soon, seldom = uint64(20 * time.Millisecond), uint64(500 * time.Millisecond)
	t := &w.threads
	if t.known == nil {
		t.known, t.sampled = map[uint32]thread{}, map[uint32]bool{}
	}
	if since := w.now - t.scanned; since > seldom || since > soon && !t.sampled[s.TID] {
		t.scanned = w.now
		w.scanThreads()
	}
	if t.sampled[s.TID] {
		return
	}
	if _, ok := t.known[s.TID]; t.sameIDs {
		t.sampled[s.TID] = ok
		return
	}
	for id, th := range t.known {
		if th.stack <= s.SP && s.SP < th.end {
			t.sampled[s.TID], t.sameIDs = true, id == s.TID
			w.NameThread(s.TID, th.name)
		}
	}
	for id, th := range t.known {
		if t.sameIDs {
			w.NameThread(id, th.name)
		}
	}
}

func (w *walker) scanThreads() {
	const maxThreads = 1 << 16
	t, r := &w.threads, w.reader()
	field := func(name string) uint64 { return w.structs.find("JavaThread::"+name, "Thread::"+name) }
	list := r.u64(w.structs.find("ThreadsSMRSupport::_java_thread_list"))
	count := min(r.u32(list+w.structs["ThreadsList::_length"]), maxThreads)
	pointers := r.bytes(r.u64(list+w.structs["ThreadsList::_threads"]), 8*count)
	if t.objects == nil && r.err == nil {
		t.objects = w.readObjects()
	}
	alive := map[uint32]thread{}
	for i := uint64(0); i < count && r.err == nil && t.objects != nil; i++ {
		r, addr := w.reader(), pointers.u64(8*i)
		id := uint32(r.u32(r.u64(addr+field("_osthread")) + w.structs["OSThread::_thread_id"]))
		th, ok := t.known[id]
		if !ok {
			th.end = r.u64(addr + field("_stack_base"))
			th.stack = th.end - r.u64(addr+field("_stack_size"))
			// The collector may move the objects meanwhile.
			th.name = t.threadName(r, addr+field("_threadObj"))
			if th.name == "" || th.name != t.threadName(r, addr+field("_threadObj")) || r.err != nil {
				continue
			}
			if t.sameIDs {
				w.NameThread(id, th.name)
			}
		}
		alive[id] = th
	}
	if len(alive) > 0 {
		t.known = alive
	}
}

// objects is how this JVM lays out a thread and its name on the heap.
type objects struct {
	compressed, handles bool
	base, shift         uint64
	name, value, coder  uint64 // fields of Thread and String
	arrayLength         uint64
	arrayData           uint64
}

// readObjects returns nil until the JVM has loaded the classes.
func (w *walker) readObjects() *objects {
	r, s := w.reader(), w.structs
	class := func(name string) uint64 {
		return r.u64(s.find("vmClasses::_klasses[static_cast<int>(vmClassID::"+name+"_klass_knum)]",
			"SystemDictionary::_well_known_klasses[SystemDictionary::"+name+"_klass_knum]"))
	}
	narrow := func(name string) uint64 {
		return s.find("CompressedOops::"+name, "CompressedOops::_narrow_oop."+name, "Universe::_narrow_oop."+name)
	}
	o := &objects{
		name: w.fieldOffset(r, class("Thread"), "name"), value: w.fieldOffset(r, class("String"), "value"),
		coder: w.fieldOffset(r, class("String"), "coder"), base: r.u64(narrow("_base")), shift: r.u32(narrow("_shift")),
		compressed: s.flag(r, "UseCompressedOops"), handles: s.version(r) >= 16,
		arrayLength: 12,
	}
	if s.flag(r, "UseCompactObjectHeaders") {
		o.arrayLength = 8
	} else if s.version(r) <= 26 && !s.flag(r, "UseCompressedClassPointers") {
		o.arrayLength = 16
	}
	if o.arrayData = o.arrayLength + 4; s.version(r) < 23 {
		o.arrayData = (o.arrayData + 7) &^ 7
	}
	if r.err != nil {
		return nil
	}
	return o
}

// fieldOffset returns where an object of a class has a field (fieldInfo.hpp).
func (vm *VM) fieldOffset(r *reader, class uint64, name string) uint64 {
	pool := r.u64(class + vm.classPool)
	is := func(index uint64) bool { return vm.readSymbol(r, vm.constant(r, pool, index)) == name }
	if field, ok := vm.structs["InstanceKlass::_fields"]; ok { // before JDK 21
		const size, nameAt, offsetAt, tagBits = 12, 2, 8, 2
		fields := r.bytes(r.u64(class+field)+4, size*r.u16(class+vm.structs["InstanceKlass::_java_fields_count"]))
		for ; len(fields) > 0; fields = fields[size:] {
			if is(fields.u16(nameAt)) {
				return fields.u32(offsetAt) >> tagBits
			}
		}
	} else {
		array := r.u64(class + vm.structs["InstanceKlass::_fieldinfo_stream"])
		s := stream{data: r.bytes(array+4, r.u32(array)), excluded: vm.excluded}
		for count, _ := s.unsigned(), s.unsigned(); count > 0 && !s.ended && r.err == nil; count-- {
			index, _, offset, _, flags := s.unsigned(), s.unsigned(), s.unsigned(), s.unsigned(), s.unsigned()
			if is(uint64(index)) {
				return uint64(offset)
			}
			for _, optional := range []uint32{1, 4, 16} { // initializer, generic signature, contention group
				if flags&optional != 0 {
					s.unsigned()
				}
			}
		}
	}
	r.expect(false)
	return 0
}

func (o *objects) reference(r *reader, addr uint64) uint64 {
	if o.compressed {
		return o.base + r.u32(addr)<<o.shift
	}
	return r.u64(addr)
}

func (o *objects) threadName(r *reader, field uint64) string {
	const maxBytes = 1024
	thread := r.u64(field)
	if o.handles {
		thread = r.u64(thread)
	}
	name := o.reference(r, thread+o.name)
	array := o.reference(r, name+o.value)
	data := r.bytes(array+o.arrayData, min(r.u32(array+o.arrayLength), maxBytes))
	var units []uint16
	for wide := r.u8(name+o.coder) != 0; len(data) > 0; {
		if wide {
			units, data = append(units, uint16(data.u16(0))), data[min(2, len(data)):]
		} else {
			units, data = append(units, uint16(data[0])), data[1:]
		}
	}
	return string(utf16.Decode(units))
}
