/* What the parts of the JVM agent share. They keep scratch memory, and run
 * under the lock in agent.c. */
#ifndef PERFSPEW_JVMTI_AGENT_H
#define PERFSPEW_JVMTI_AGENT_H

#include <jvmti.h>
#include <jvmticmlr.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

extern jvmtiEnv *jvmti;

static inline void jvmti_free(void *memory) { (*jvmti)->Deallocate(jvmti, memory); }

/* method.c: what we know of a Java method. */

/* The methods of one file share this. */
typedef struct {
	char *relative; /* pkg/Class.java, or pkg/Class.class, with line 0, where the class has no lines */
	char *absolute; /* NULL unless a source root has it */
	uint32_t index; /* in the last load that had it */
} source_file;

typedef struct {
	source_file *file;
	uint32_t line;
} position;

/* Each of count source lines has step lines of the class. */
typedef struct {
	source_file *file;
	uint32_t source, count, output, step;
} line_range;

typedef struct {
	jmethodID id;
	char *name; /* pkg.Class.method (Class.java:12) */
	source_file *file;
	line_range *ranges; /* its class's line map */
	size_t range_count;

	/* A class can be redefined under the same ids, so the rest holds for one load. */
	uint64_t load;
	jvmtiLineNumberEntry *lines;
	jint line_count;
} method;

/* Returns the texts as one, for the caller to free, or NULL. asprintf is several times slower. */
#define JOIN(...) join((const char *[]){__VA_ARGS__, NULL})
char *join(const char *const *texts);

/* Adds a directory in which to look for source files, if it exists. */
bool methods_add_source_root(const char *dir);
/* Returns NULL for a method whose class is gone. */
method *methods_find(jmethodID id);
/* Ends a load, and with it the life of every pointer that methods_find gave. */
void methods_end_load(void);
/* A prologue has the index -1. */
position method_position(const method *m, jint bci);
/* Returns the file of that name in the package of pkg/Class, or NULL. */
source_file *methods_source_file(const char *class, const char *name);

/* smap.c: a class's line map. */

/* Cuts text up. The caller frees the ranges. */
line_range *smap_parse(char *text, size_t *count);
position smap_find(const line_range *ranges, size_t count, position in_class);

/* tier.c: which compiler made the code. */

void tier_init(void);
const char *tier_of(const void *code, size_t size);

/* bytecode.c: bytecode as text. */

/* Writes the instruction at bci into text, and returns text. */
const char *bytecode_text(jmethodID id, jint bci, bool operands, char *text, size_t size);
void bytecode_end_load(void);

/* load.c: streams a compiled method. */

void load_method(jmethodID id, const void *code, size_t size, const jvmtiCompiledMethodLoadInlineRecord *scopes, uint64_t time);

#endif
