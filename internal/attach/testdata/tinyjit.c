/* A JIT that announces its code through the GDB JIT interface and in no other
 * way. It needs only libc, and runs on x86-64, arm64 and riscv64.
 *
 * Its arguments are steps, taken in order:
 *
 *   add NAME     compile and register a function
 *   many N       the same for f0, f1, ...; prints the nanoseconds per function
 *   churn N      register and remove c0, c1, ..., all at one address
 *   spin MS      run the newest function
 *   remove       unregister the newest function, and wipe it
 *   patch        change the newest function's last byte to 0x77
 *   pad BYTES    the size of the objects that follow (1024 at first)
 *   bad KIND     register a "corrupt", "huge" or "wild" object, or close a "cycle"
 *   say WORD     print a line
 *   wait         read a line
 *   sleep MS
 *   thread       take the remaining steps on a new thread
 *   fork         take them in a child, which prints its pid first
 *   dlopen FILE  take them in a copy of this program that was built as a library
 *   exec         run the remaining arguments as a command
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <elf.h>
#include <pthread.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#ifdef WITH_CLIENT
#define PERFSPEW_IMPLEMENTATION
#include "perfspew.h"
#endif

/* void count_down(long n) */
#if defined(__x86_64__)
#define MACHINE EM_X86_64
static const uint8_t count_down[] = {0x48, 0xff, 0xcf, 0x75, 0xfb, 0xc3};
#elif defined(__aarch64__)
#define MACHINE EM_AARCH64
static const uint32_t count_down[] = {0xf1000400, 0x54ffffe1, 0xd65f03c0};
#elif defined(__riscv)
#define MACHINE EM_RISCV
static const uint32_t count_down[] = {0xfff50513, 0xfe051ee3, 0x00008067};
#endif

/* A function is count_down, then at byte 16 its serial number, counted from 1. */
enum { CODE_SIZE = 32, ARENA_SIZE = 32 << 20 };
enum { REGISTER = 1, UNREGISTER = 2 };

struct entry {
	struct entry *next, *prev;
	void *object;
	uint64_t size;
};

struct {
	uint32_t version, action;
	struct entry *relevant, *first;
} __jit_debug_descriptor = {1, 0, NULL, NULL};

__attribute__((noinline)) void __jit_debug_register_code(void) { __asm__ volatile("" ::: "memory"); }

struct object {
	Elf64_Ehdr header;
	Elf64_Shdr sections[4];
	Elf64_Sym symbols[2];
	char strings[128];
};

static const char section_names[] = "\0.text\0.symtab\0.strtab";
static char *next_code;
static size_t object_size = 1024;
static uint64_t serial;

static void fail(const char *what) {
	perror(what);
	exit(1);
}

static double now_ns(void) {
	struct timespec t;
	clock_gettime(CLOCK_MONOTONIC, &t);
	return t.tv_sec * 1e9 + t.tv_nsec;
}

static void notify(uint32_t action, struct entry *e) {
	__jit_debug_descriptor.action = action;
	__jit_debug_descriptor.relevant = e;
	__jit_debug_register_code();
}

static struct entry *compile(const char *name) {
	if (!next_code)
		next_code = mmap(NULL, ARENA_SIZE, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	struct entry *e = malloc(sizeof *e);
	struct object *o = calloc(1, object_size);
	if (next_code == MAP_FAILED || !e || !o)
		fail("compile");
	char *code = next_code;
	next_code += CODE_SIZE;
	serial++;
	memset(code, 0, CODE_SIZE);
	memcpy(code, count_down, sizeof count_down);
	memcpy(code + 16, &serial, sizeof serial);
	__builtin___clear_cache(code, next_code);
#ifdef WITH_CLIENT /* every other function takes the socket too */
	if (serial % 2 && ((serial == 1 && perfspew_open(NULL)) || perfspew_load(name, code, CODE_SIZE)))
		fail("perfspew");
#endif

	*o = (struct object){
		.header = {.e_ident = {0x7f, 'E', 'L', 'F', ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
			   .e_type = ET_REL, .e_machine = MACHINE, .e_version = EV_CURRENT, .e_ehsize = sizeof o->header,
			   .e_shoff = offsetof(struct object, sections), .e_shentsize = sizeof(Elf64_Shdr),
			   .e_shnum = 4, .e_shstrndx = 3},
		.sections[1] = {.sh_name = 1, .sh_type = SHT_NOBITS, .sh_flags = SHF_ALLOC | SHF_EXECINSTR,
				.sh_addr = (uintptr_t)code, .sh_size = CODE_SIZE},
		.sections[2] = {.sh_name = 7, .sh_type = SHT_SYMTAB, .sh_offset = offsetof(struct object, symbols),
				.sh_size = sizeof o->symbols, .sh_link = 3, .sh_info = 1, .sh_entsize = sizeof(Elf64_Sym)},
		.sections[3] = {.sh_name = 15, .sh_type = SHT_STRTAB, .sh_offset = offsetof(struct object, strings),
				.sh_size = sizeof o->strings},
		.symbols[1] = {.st_name = sizeof section_names, .st_info = ELF64_ST_INFO(STB_GLOBAL, STT_FUNC),
			       .st_shndx = 1, .st_size = CODE_SIZE},
	};
	memcpy(o->strings, section_names, sizeof section_names);
	snprintf(o->strings + sizeof section_names, sizeof o->strings - sizeof section_names, "%s", name);
	*e = (struct entry){.object = o, .size = object_size};
	return e;
}

static void add(struct entry *e) {
	e->next = __jit_debug_descriptor.first;
	if (e->next)
		e->next->prev = e;
	__jit_debug_descriptor.first = e;
	notify(REGISTER, e);
}

static void remove_newest(void) {
	struct entry *e = __jit_debug_descriptor.first;
	__jit_debug_descriptor.first = e->next;
	if (e->next)
		e->next->prev = NULL;
	notify(UNREGISTER, e);
	next_code -= CODE_SIZE;
	memset(next_code, 0xcc, CODE_SIZE);
	explicit_bzero(e->object, e->size);
	free(e->object);
	free(e);
}

static void many(long count, int churn) {
	double start = now_ns();
	for (long i = 0; i < count; i++) {
		char name[32];
		snprintf(name, sizeof name, "%c%ld", churn ? 'c' : 'f', i);
		add(compile(name));
		if (churn)
			remove_newest();
	}
	printf("%.0f\n", (now_ns() - start) / count);
}

static void bad(const char *kind) {
	struct entry *e = compile(kind);
	if (!strcmp(kind, "corrupt"))
		((struct object *)e->object)->header.e_shoff = 1 << 30;
	if (!strcmp(kind, "huge"))
		e->size = 1ull << 40;
	if (!strcmp(kind, "wild"))
		e->object = (void *)8;
	add(e);
	if (!strcmp(kind, "cycle")) {
		struct entry *last = e;
		while (last->next)
			last = last->next;
		last->next = e;
	}
}

void *tinyjit_run(void *steps) {
	for (char **arg = steps; *arg;) {
		const char *step = *arg++;
		if (!strcmp(step, "add")) {
			add(compile(*arg++));
		} else if (!strcmp(step, "many") || !strcmp(step, "churn")) {
			many(atol(*arg++), *step == 'c');
		} else if (!strcmp(step, "spin")) {
			for (clock_t end = clock() + atol(*arg++) * (CLOCKS_PER_SEC / 1000); clock() < end;)
				((void (*)(long))(next_code - CODE_SIZE))(1000000);
		} else if (!strcmp(step, "remove")) {
			remove_newest();
		} else if (!strcmp(step, "patch")) {
			next_code[-1] = 0x77;
		} else if (!strcmp(step, "pad")) {
			object_size = atol(*arg++);
		} else if (!strcmp(step, "bad")) {
			bad(*arg++);
		} else if (!strcmp(step, "say")) {
			puts(*arg++);
		} else if (!strcmp(step, "wait")) {
			for (char c; read(0, &c, 1) == 1 && c != '\n';) {}
		} else if (!strcmp(step, "sleep")) {
			usleep(atol(*arg++) * 1000);
		} else if (!strcmp(step, "thread")) {
			pthread_t thread;
			if (pthread_create(&thread, NULL, tinyjit_run, arg) || pthread_join(thread, NULL))
				fail(step);
			break;
		} else if (!strcmp(step, "fork")) {
			if (fork()) {
				wait(NULL);
				break;
			}
			printf("%d\n", getpid());
#ifndef NO_DLOPEN /* for static builds */
		} else if (!strcmp(step, "dlopen")) {
			void *library = dlopen(*arg++, RTLD_NOW);
			if (!library)
				fail(dlerror());
			return ((void *(*)(void *))dlsym(library, "tinyjit_run"))(arg);
#endif
		} else if (!strcmp(step, "exec")) {
			execvp(*arg, arg);
			fail(*arg);
		} else {
			fprintf(stderr, "unknown step %s\n", step);
			exit(2);
		}
	}
	return NULL;
}

int main(int argc, char **argv) {
	(void)argc;
	setlinebuf(stdout);
	tinyjit_run(argv + 1);
	return 0;
}
