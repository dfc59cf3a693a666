/* Names, source files and lines of Java methods. A method is inlined many times
 * over, so its name and file are kept. */
#define _GNU_SOURCE
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "agent.h"

enum {
	MAX_ROOTS = 64,
	/* Nothing tells us of unloaded classes, so the table is emptied at half full. */
	SLOTS = 1 << 16,
	MAX_PER_LOAD = SLOTS / 4,
};

static char *roots[MAX_ROOTS];
static size_t root_count;
static void *files; /* a tsearch tree of source_file */

static method *table[SLOTS], *in_load[MAX_PER_LOAD];
static size_t table_count, in_load_count;
static uint64_t load = 1;

char *join(const char *const *texts) {
	size_t size = 1;
	for (const char *const *text = texts; *text; text++) size += strlen(*text);
	char *joined = malloc(size);
	for (char *end = joined; end && *texts;) end = stpcpy(end, *texts++);
	return joined;
}

static void free_file(void *memory) {
	source_file *file = memory;
	free(file->relative);
	free(file->absolute);
	free(file);
}

static void forget_all(void) {
	for (size_t i = 0; table_count > 0; i++) {
		if (!table[i]) continue;
		free(table[i]->name);
		free(table[i]->ranges);
		free(table[i]);
		table[i] = NULL;
		table_count--;
	}
	tdestroy(files, free_file);
	files = NULL;
}

bool methods_add_source_root(const char *dir) {
	char *root = realpath(dir, NULL);
	if (!root) return false;
	for (size_t i = 0; i < root_count; i++) {
		if (strcmp(roots[i], root) == 0) return free(root), true;
	}
	if (root_count == MAX_ROOTS) return free(root), false;
	roots[root_count++] = root;
	forget_all(); /* it may have a file that the others lack */
	return true;
}

/* The JVM writes a character beyond U+FFFF as two surrogates of three bytes each. */
static char *to_utf8(char *text) {
	if (!text || !strchr(text, 0xed)) return text;
	unsigned char *in = (unsigned char *)text, *out = in;
	while (*in) {
		if (in[0] == 0xed && (in[1] & 0xf0) == 0xa0 && in[3] == 0xed) {
			uint32_t c = 0x10000 + ((in[1] & 15u) << 16 | (in[2] & 63u) << 10 | (in[4] & 15u) << 6 | (in[5] & 63u));
			*out++ = 0xf0 | c >> 18;
			for (int shift = 12; shift >= 0; shift -= 6) *out++ = 0x80 | (c >> shift & 63);
			in += 6;
		} else {
			*out++ = *in++;
		}
	}
	*out = 0;
	return text;
}

static int by_path(const void *a, const void *b) {
	return strcmp(((const source_file *)a)->relative, ((const source_file *)b)->relative);
}

/* Takes relative over. The roots are searched once for each file. */
static source_file *find_file(char *relative, bool is_source) {
	source_file *file = relative ? calloc(1, sizeof *file) : NULL;
	if (!file) return free(relative), NULL;
	file->relative = relative;
	source_file **known = tsearch(file, &files, by_path);
	if (!known || *known != file) return free_file(file), known ? *known : NULL;
	for (size_t i = 0; is_source && !file->absolute && i < root_count; i++) {
		char *path = JOIN(roots[i], "/", relative);
		if (path && access(path, F_OK) == 0) file->absolute = path;
		else free(path);
	}
	return file;
}

source_file *methods_source_file(const char *class, const char *name) {
	const char *slash = strrchr(class, '/');
	char *package = strndup(class, slash ? (size_t)(slash + 1 - class) : 0);
	char *relative = package ? JOIN(package, name) : NULL;
	free(package);
	return find_file(relative, true);
}

static void describe(method *m, char *signature, const char *name, const char *source) {
	/* "Lpkg/Class;". A hidden class has its address after a dot, and that differs in each run. */
	char *class = signature + 1, line[16];
	class[strcspn(class, ".;")] = 0;
	char *last = strrchr(class, '/');
	if (last && last[1] >= '0' && last[1] <= '9') *last = 0; /* a hash, before JDK 15 */
	bool has_lines = source && m->line_count > 0;
	if (!(m->file = has_lines ? methods_source_file(class, source) : find_file(JOIN(class, ".class"), false))) return;
	for (char *c = class; (c = strchr(c, '/'));) *c = '.';
	position first = method_position(m, -1);
	snprintf(line, sizeof line, ":%u)", first.line);
	m->name = has_lines ? JOIN(class, ".", name, " (", basename(first.file->relative), line) : JOIN(class, ".", name);
}

static void read_name(method *m) {
	jclass class;
	char *signature = NULL, *name = NULL, *source = NULL, *map = NULL;
	if ((*jvmti)->GetMethodName(jvmti, m->id, &name, NULL, NULL) == JVMTI_ERROR_NONE &&
	    (*jvmti)->GetMethodDeclaringClass(jvmti, m->id, &class) == JVMTI_ERROR_NONE &&
	    (*jvmti)->GetClassSignature(jvmti, class, &signature, NULL) == JVMTI_ERROR_NONE) {
		(*jvmti)->GetSourceFileName(jvmti, class, &source);
		if (!m->ranges && (*jvmti)->GetSourceDebugExtension(jvmti, class, &map) == JVMTI_ERROR_NONE)
			m->ranges = smap_parse(to_utf8(map), &m->range_count);
		describe(m, to_utf8(signature), to_utf8(name), to_utf8(source));
	}
	jvmti_free(signature);
	jvmti_free(name);
	jvmti_free(source);
	jvmti_free(map);
}

static int by_start(const void *a, const void *b) {
	return (int)(((const jvmtiLineNumberEntry *)a)->start_location - ((const jvmtiLineNumberEntry *)b)->start_location);
}

static void read_lines(method *m) {
	if ((*jvmti)->GetLineNumberTable(jvmti, m->id, &m->line_count, &m->lines) != JVMTI_ERROR_NONE) m->line_count = 0;
	for (jint i = 1; i < m->line_count; i++) {
		if (by_start(&m->lines[i - 1], &m->lines[i]) > 0) qsort(m->lines, (size_t)m->line_count, sizeof *m->lines, by_start);
	}
}

method *methods_find(jmethodID id) {
	size_t slot = (uintptr_t)id * UINT64_C(0x9e3779b97f4a7c15) >> 48;
	while (table[slot] && table[slot]->id != id) slot = (slot + 1) % SLOTS;
	method *m = table[slot];
	if (!m || m->load != load) {
		if (in_load_count == MAX_PER_LOAD) return NULL;
		if (!m) {
			if (!(m = table[slot] = calloc(1, sizeof *m))) return NULL;
			m->id = id;
			table_count++;
		}
		in_load[in_load_count++] = m;
		m->load = load;
		read_lines(m);
		if (!m->name) read_name(m);
	}
	return m->name ? m : NULL;
}

void methods_end_load(void) {
	for (load++; in_load_count > 0;) {
		method *m = in_load[--in_load_count];
		jvmti_free(m->lines);
		m->lines = NULL;
	}
	if (table_count >= SLOTS / 2) forget_all();
}

position method_position(const method *m, jint bci) {
	jint low = 0, high = m->line_count;
	while (low < high) {
		jint middle = (low + high) / 2;
		if (m->lines[middle].start_location <= bci) low = middle + 1;
		else high = middle;
	}
	uint32_t line = m->line_count > 0 ? (uint32_t)m->lines[low > 0 ? low - 1 : 0].line_number : 0;
	return smap_find(m->ranges, m->range_count, (position){m->file, line});
}
