/* Turns HotSpot's scopes into lines and inline frames, and into bytecode as IR.
 * A scope describes the code that ends at its pc, and lists the innermost method first. */
#define _GNU_SOURCE
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "agent.h"
#include "perfspew.h"

/* Room for one load. What goes beyond keeps its caller's position; HotSpot stays far below. */
enum { MAX_FILES = 1 << 12, MAX_FRAMES = 1 << 14, MAX_DEPTH = 256 };

static const char *files[MAX_FILES];
static perfspew_frame frames[MAX_FRAMES];
/* The calls made from each frame, as lists. Index 0 is the function itself. */
static struct { uint32_t first_child, next_sibling; } tree[MAX_FRAMES + 1];

/* The levels of the scope before, outermost first: most scopes share them. */
static struct level { jmethodID id; jint bci; method *method; uint32_t frame; } levels[MAX_DEPTH];
static int depth;

/* Returns the file's index. */
static uint32_t add_file(perfspew_function *f, source_file *file) {
	const char *path = file->absolute ? file->absolute : file->relative;
	if (file->index < f->file_count && files[file->index] == path) return file->index;
	files[f->file_count] = path;
	return file->index = (uint32_t)f->file_count++;
}

static uint32_t frame_of(perfspew_function *f, const struct level *caller, method *callee) {
	position call = method_position(caller->method, caller->bci);
	uint32_t file = add_file(f, call.file), *first = &tree[caller->frame].first_child;
	for (uint32_t n = *first; n; n = tree[n].next_sibling) {
		if (frames[n - 1].name == callee->name && frames[n - 1].line == call.line && frames[n - 1].file == file) return n;
	}
	frames[f->frame_count++] = (perfspew_frame){callee->name, caller->frame, file, call.line, 0};
	tree[f->frame_count].first_child = 0;
	tree[f->frame_count].next_sibling = *first;
	return *first = (uint32_t)f->frame_count;
}

/* Returns the innermost level of a scope, after adding the frames that lead to it. */
static const struct level *enter_scope(perfspew_function *f, const PCStackInfo *scope) {
	int last = scope->numstackframes - 1, n = 1;
	bool shared = levels[0].bci == scope->bcis[last];
	levels[0].bci = scope->bcis[last];
	for (; n <= last && n < MAX_DEPTH; n++) {
		struct level *level = &levels[n];
		jmethodID id = scope->methods[last - n];
		if (!(shared = shared && n < depth && level->id == id)) {
			method *m = methods_find(id);
			if (!m || f->file_count >= MAX_FILES - 1 || f->frame_count == MAX_FRAMES) break;
			*level = (struct level){.id = id, .method = m, .frame = frame_of(f, level - 1, m)};
		}
		shared = shared && level->bci == scope->bcis[last - n];
		level->bci = scope->bcis[last - n];
	}
	depth = n;
	return &levels[n - 1];
}

static uint32_t offset_of(const perfspew_function *f, const PCStackInfo *scope) {
	return (uint32_t)((const char *)scope->pc - (const char *)f->address);
}

static void add_entry(perfspew_function *f, perfspew_entry *entries, perfspew_entry entry) {
	const perfspew_entry *before = f->entry_count ? &entries[f->entry_count - 1] : NULL;
	if (!before || before->line != entry.line || before->file != entry.file || before->frame != entry.frame) entries[f->entry_count++] = entry;
}

static void add_lines(perfspew_function *f, perfspew_entry *entries, method *root, const PCStackInfo *scopes, jint count) {
	f->files = files;
	f->frames = frames;
	tree[0].first_child = 0;
	levels[0] = (struct level){.method = root};
	depth = 1;
	position first = method_position(root, -1);
	add_file(f, first.file);
	uint32_t offset = 0;
	for (const PCStackInfo *scope = scopes; scope < scopes + count && f->file_count < MAX_FILES; offset = offset_of(f, scope++)) {
		const struct level *at = enter_scope(f, scope);
		position p = method_position(at->method, at->bci);
		add_entry(f, entries, (perfspew_entry){offset, p.line, 0, add_file(f, p.file), at->frame});
	}
	/* Stubs and exception handlers follow. */
	add_entry(f, entries, (perfspew_entry){.offset = offset, .line = first.line});
}

/* Returns the listing, for the caller to free. */
static char *add_bytecode(perfspew_function *f, perfspew_entry *entries, const PCStackInfo *scopes, jint count) {
	char *listing = NULL, text[256];
	FILE *out = open_memstream(&listing, &f->ir_size);
	if (!out) return NULL;
	uint32_t offset = 0, line = 0;
	for (const PCStackInfo *scope = scopes; scope < scopes + count; offset = offset_of(f, scope++)) {
		jint bci = scope->bcis[0];
		const method *m = methods_find(scope->methods[0]);
		if (!m || (scope > scopes && scope[-1].methods[0] == m->id && scope[-1].bcis[0] == bci)) continue;
		fprintf(out, "%-32s // %.*s:%u\n", bytecode_text(m->id, bci, perfspew_mode() >= PERFSPEW_IR_OPS, text, sizeof text),
		        (int)strcspn(m->name, " \n"), m->name, method_position(m, bci).line);
		add_entry(f, entries, (perfspew_entry){.offset = offset, .line = ++line, .file = PERFSPEW_IR_FILE});
	}
	fputs("(stubs and exception handlers)\n", out);
	add_entry(f, entries, (perfspew_entry){.offset = offset, .line = ++line, .file = PERFSPEW_IR_FILE});
	if (fclose(out) != 0) f->entry_count = 0;
	bytecode_end_load();
	f->ir_extension = "bytecode";
	f->ir = listing;
	return listing;
}

static char *symbol(const char *tier, const method *m) {
	/* HotSpot gives all of its method handle intrinsics the id of one of them. */
	static const char handle[] = "java.lang.invoke.MethodHandle.";
	bool intrinsic = strcmp(tier, "Wrapper") == 0 && strncmp(m->name, handle, sizeof handle - 1) == 0;
	return intrinsic ? JOIN("Stub: MethodHandle intrinsic") : JOIN(tier, ": ", m->name);
}

void load_method(jmethodID id, const void *code, size_t size, const jvmtiCompiledMethodLoadInlineRecord *scopes, uint64_t time) {
	/* Kept between loads: a large malloc tidies the JVM's whole arena first. */
	static perfspew_entry *entries;
	static jint room;
	int mode = scopes ? perfspew_mode() : PERFSPEW_FUNC;
	if (mode >= PERFSPEW_SRC && 2 * scopes->numpcs + 2 > room) {
		free(entries);
		room = 4 * scopes->numpcs + 2;
		if (!(entries = malloc((size_t)room * sizeof *entries))) room = 0, mode = PERFSPEW_FUNC;
	}

	method *root = methods_find(id);
	char *name = root ? symbol(tier_of(code, size), root) : NULL, *listing = NULL;
	if (name) {
		perfspew_function f = {.name = name, .address = code, .size = size, .time = time, .entries = entries};
		if (mode >= PERFSPEW_SRC) add_lines(&f, entries, root, scopes->pcinfo, scopes->numpcs);
		size_t lines = mode >= PERFSPEW_IR ? f.entry_count : 0;
		if (mode >= PERFSPEW_IR) {
			f.entries = entries + lines, f.entry_count = 0;
			listing = add_bytecode(&f, entries + lines, scopes->pcinfo, scopes->numpcs);
		}
		perfspew_load_views(&f, entries, lines);
		perfspew_compiled(code, 0); /* The load's own time is dated back. */
	}
	free(listing);
	free(name);
	methods_end_load();
}
