/* A class's line map (SMAP, of JSR 45). Kotlin numbers the lines of inlined
 * functions from the end of the file on, and says there whose they are.
 * internal/runtimes/hotspot/smap.go reads it alike. */
#define _GNU_SOURCE
#include <stdlib.h>
#include <string.h>

#include "agent.h"

enum { MAX_FILES = 1024 };

/* A new glibc gives strtoul a name that older ones lack. */
static uint32_t number(char **text) {
	uint32_t n = 0;
	while (**text >= '0' && **text <= '9') n = 10 * n + (uint32_t)(*(*text)++ - '0');
	return n;
}

/* Reads a mark and the number after it, if they come next. */
static uint32_t number_after(char **text, char mark, uint32_t otherwise) {
	return **text == mark ? (++*text, number(text)) : otherwise;
}

/* "+ ID NAME" is followed by a path, which in Kotlin ends in a class. "ID NAME" has none. */
static void read_file(char *row, char **rest, source_file **files) {
	bool has_path = strncmp(row, "+ ", 2) == 0;
	char *name = row + 2 * has_path, *path = has_path ? strsep(rest, "\n") : NULL;
	uint32_t id = number(&name);
	if (id < MAX_FILES && *name == ' ') files[id] = methods_source_file(path ? path : "", name + 1);
}

line_range *smap_parse(char *text, size_t *count) {
	static source_file *files[MAX_FILES];
	const char *magic = strsep(&text, "\n"), *output = strsep(&text, "\n"), *stratum = strsep(&text, "\n");
	*count = 0;
	if (!output || !text || strcmp(magic, "SMAP") != 0) return NULL;
	size_t rows = 1;
	for (const char *c = text; (c = strchr(c, '\n')); c++) rows++;
	line_range *ranges = malloc(rows * sizeof *ranges);
	memset(files, 0, sizeof files);

	bool wanted = false;
	char section = 0;
	uint32_t file = 0;
	for (char *row; ranges && (row = strsep(&text, "\n"));) {
		if (*row == '*') {
			section = row[1];
			if (strncmp(row, "*S ", 3) == 0) wanted = strcmp(row + 3, stratum) == 0;
		} else if (wanted && section == 'F') {
			read_file(row, &text, files);
		} else if (wanted && section == 'L') { /* SOURCE#FILE,COUNT:OUTPUT,STEP */
			line_range r = {.source = number(&row)};
			file = number_after(&row, '#', file);
			r.count = number_after(&row, ',', 1);
			r.output = number_after(&row, ':', 0);
			r.step = number_after(&row, ',', 1);
			if (r.output && file < MAX_FILES && (r.file = files[file])) ranges[(*count)++] = r;
		}
	}
	return ranges;
}

position smap_find(const line_range *ranges, size_t count, position in_class) {
	for (const line_range *r = ranges; count-- > 0; r++) {
		if (in_class.line >= r->output && in_class.line - r->output < (uint64_t)r->count * r->step)
			return (position){r->file, r->source + (in_class.line - r->output) / r->step};
	}
	return in_class;
}
