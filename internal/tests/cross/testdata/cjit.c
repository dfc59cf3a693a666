/* A JIT on the C client. It prints its page size and pid, then runs a loop for a
 * while ("spin"), or loads enough functions to wrap the ring several times ("many"). */
#define _DEFAULT_SOURCE
#define PERFSPEW_IMPLEMENTATION
#include "perfspew.h"

/* void count_down(long n): a loop, then the return. */
#if defined(__aarch64__)
static const uint32_t count_down[] = {0xf1000400, 0x54ffffe1, 0xd65f03c0};
#else
static const uint32_t count_down[] = {0xfff50513, 0xfe051ee3, 0x00008067};
#endif

enum { FUNCTIONS = 3000, MAX_SIZE = 9000 };

static int spin(char *code) {
	memcpy(code, count_down, sizeof count_down);
	__builtin___clear_cache(code, code + sizeof count_down);
	perfspew_line lines[] = {{0, 7, 1}, {8, 9, 1}};
	if (perfspew_load_lines("C: count_down", code, sizeof count_down, "/loop.txt", lines, 2)) return 1;
	for (clock_t end = clock() + CLOCKS_PER_SEC; clock() < end;) ((void (*)(long))code)(5000000);
	return 0;
}

/* Function i has 1 + i * 97 % MAX_SIZE bytes, all equal to i's lowest. */
static int many(char *code) {
	for (int i = 0; i < FUNCTIONS; i++) {
		char name[16];
		size_t size = 1 + (size_t)i * 97 % MAX_SIZE;
		snprintf(name, sizeof name, "fn%d", i);
		if (perfspew_load(name, memset(code, i, size), size)) return 1;
	}
	return 0;
}

int main(int argc, char **argv) {
	if (argc != 2 || perfspew_open(NULL)) return 1;
	printf("%ld %d\n", sysconf(_SC_PAGESIZE), getpid());
	char *code = mmap(NULL, MAX_SIZE, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	return code == MAP_FAILED || (strcmp(argv[1], "spin") == 0 ? spin(code) : many(code)) || perfspew_flush();
}
