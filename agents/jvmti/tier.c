/* JVMTI does not say which compiler made a method. HotSpot's record of the code
 * does: it lies shortly before the code, and HotSpot exports its layout for
 * debuggers. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <string.h>

#include "agent.h"

/* Offsets in that record, or -1. JDK 9 to 22 give the code's bounds as pointers,
 * the others as offsets. */
static long blob_size = -1, header_size = -1, level = -1;
static long code_begin = -1, code_end = -1, code_offset = -1, data_offset = -1;

static uint64_t read_u64(const char *at) {
	uint64_t value;
	return memcpy(&value, at, sizeof value), value;
}

static uint32_t read_u32(const char *at) {
	uint32_t value;
	return memcpy(&value, at, sizeof value), value;
}

static const char *read_pointer(const char *at) { return (const char *)(uintptr_t)read_u64(at); }

void tier_init(void) {
	/* A launcher may have loaded libjvm privately. */
	Dl_info self;
	void *jvm = dladdr(*jvmti, &self) ? dlopen(self.dli_fname, RTLD_LAZY | RTLD_NOLOAD) : NULL;
	if (!jvm) return;
	const char *table = dlsym(jvm, "gHotSpotVMStructs"), *stride = dlsym(jvm, "gHotSpotVMStructEntryArrayStride"),
	           *type_at = dlsym(jvm, "gHotSpotVMStructEntryTypeNameOffset"),
	           *field_at = dlsym(jvm, "gHotSpotVMStructEntryFieldNameOffset"),
	           *offset_at = dlsym(jvm, "gHotSpotVMStructEntryOffsetOffset");
	dlclose(jvm);
	if (!table || !stride || !type_at || !field_at || !offset_at) return;

	const char *type;
	for (const char *entry = read_pointer(table); (type = read_pointer(entry + read_u64(type_at))); entry += read_u64(stride)) {
		const char *field = read_pointer(entry + read_u64(field_at));
		long offset = (long)read_u64(entry + read_u64(offset_at));
		if (strcmp(type, "CodeBlob") == 0) {
			if (strcmp(field, "_size") == 0) blob_size = offset;
			if (strcmp(field, "_header_size") == 0) header_size = offset;
			if (strcmp(field, "_code_begin") == 0) code_begin = offset;
			if (strcmp(field, "_code_end") == 0) code_end = offset;
			if (strcmp(field, "_code_offset") == 0) code_offset = offset;
			if (strcmp(field, "_data_offset") == 0) data_offset = offset;
		} else if (strcmp(type, "nmethod") == 0 && strcmp(field, "_comp_level") == 0) {
			level = offset;
		}
	}
}

static bool has_pointers(void) { return code_begin >= 0 && code_end >= 0; }

/* Other fields also point at the code's start, so the sizes must fit too. */
static bool owns(const char *record, const char *code, size_t size) {
	uint64_t base = (uintptr_t)record, start = (uint64_t)(code - record);
	uint64_t begin = has_pointers() ? read_u64(record + code_begin) - base : read_u32(record + code_offset);
	uint64_t end = has_pointers() ? read_u64(record + code_end) - base : read_u32(record + data_offset);
	uint16_t header = (uint16_t)read_u32(record + header_size);
	return begin == start && start + size <= end && end <= read_u32(record + blob_size) && level < header && header <= start;
}

const char *tier_of(const void *code, size_t size) {
	static const char *const tiers[] = {"Wrapper", "C1", "C1", "C1", "C2"};
	if (blob_size < 0 || header_size < 0 || level < 0) return "JIT";
	if (!has_pointers() && (code_offset < 0 || data_offset < 0)) return "JIT";

	/* Only the record, relocations and constants precede the code, so the search
	 * ends before it leaves this method's memory. */
	const char *record = (const char *)(((uintptr_t)code - (uintptr_t)level) & ~(uintptr_t)7);
	while (!owns(record, code, size)) record -= 8;
	uint8_t n = (uint8_t)record[level];
	return n < sizeof tiers / sizeof *tiers ? tiers[n] : "JIT";
}
