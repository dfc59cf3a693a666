/* A JIT that keeps 10,000 functions live at ever new addresses. It answers each command on stdin with a line:
 *   churn N   loads N more, and unloads the oldest
 *   grow N    loads N more
 *   fork N    forks N children in turn, each of which loads one function and flushes; answers ns for each
 *   reuse     loads one at an old address and flushes; answers ns
 *   spin      answers, then runs its first function and a new one until the next command */
#define _GNU_SOURCE
#define PERFSPEW_IMPLEMENTATION
#include "perfspew.h"

#include <poll.h>
#include <sys/wait.h>

enum { LIVE = 10000, SIZE = 256, MOST = 20000000 };
static char *code, *hot;
static long loads;

static void check(int error) {
    if (error) exit(1);
}

static void load(long slot) {
    char name[64];
    snprintf(name, sizeof name, "Ion: handler%ld (app.js:1:1)", loads++);
    check(perfspew_load(name, code + slot * SIZE, SIZE));
}

/* It refers to nothing, so a copy of it runs anywhere. */
__attribute__((noinline, no_stack_protector)) static void count_down(long n) {
    while (n--) __asm__ volatile("");
}

static void load_hot(int slot, const char *name) {
    char *at = memcpy(hot + slot * SIZE, (void *)(uintptr_t)count_down, SIZE / 2);
    __builtin___clear_cache(at, at + SIZE);
    check(perfspew_load(name, at, SIZE));
}

static void spin(void) {
    load_hot(1, "Ion: newest (app.js:1:1)");
    puts("0");
    for (int slot = 0; !poll(&(struct pollfd){.events = POLLIN}, 1, 0); slot ^= 1)
        ((void (*)(long))(uintptr_t)(hot + slot * SIZE))(500000);
}

static void fork_one(void) {
    int status;
    if (!fork()) _exit(perfspew_load("own", code + loads * SIZE, SIZE) || perfspew_flush());
    wait(&status);
    check(status);
}

int main(void) {
    code = mmap(NULL, (size_t)MOST * SIZE, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    hot = mmap(NULL, 2 * SIZE, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    check(code == MAP_FAILED || hot == MAP_FAILED || perfspew_open(NULL));
    load_hot(0, "Ion: oldest (app.js:1:1)");
    setvbuf(stdout, NULL, _IOLBF, 0);
    for (char line[64]; fgets(line, sizeof line, stdin);) {
        char verb[16] = "";
        long n = 1;
        sscanf(line, "%15s %ld", verb, &n);
        if (!strcmp(verb, "spin")) {
            spin();
            continue;
        }
        uint64_t start = perfspew__now();
        for (long i = 0; i < n; i++) {
            if (!strcmp(verb, "churn") && loads >= LIVE) check(perfspew_unload(code + (loads - LIVE) * SIZE));
            if (!strcmp(verb, "fork")) fork_one();
            else load(strcmp(verb, "reuse") ? loads : random() % loads);
        }
        check(perfspew_flush());
        printf("%lu\n", (perfspew__now() - start) / (uint64_t)(n ? n : 1));
    }
    return 0;
}
