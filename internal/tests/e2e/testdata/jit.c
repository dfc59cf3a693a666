/* An x86-64 JIT on the C header. It obeys lines on stdin and answers each with one
 * line; jit_test.go describes the commands, and gojit does the same in Go. */
#define _GNU_SOURCE
#define PERFSPEW_IMPLEMENTATION
#include "perfspew.h"

#include <fcntl.h>
#include <linux/sched.h>
#include <signal.h>
#include <sys/wait.h>

enum { SIZE = 128, HOT = 80, RETURN = 85, SLOT = 4096, ARENA = 1 << 20, RWX = PROT_READ | PROT_WRITE | PROT_EXEC };
static const perfspew_line LINES[] = {{RETURN, 9, 0}, {0, 1, 0}, {HOT, 7, 0}};
static const char *const OPCODES[] = {"Prologue", "CountDown", "Return"};
static const perfspew_tier TIER = {"Opt", "lir", OPCODES, 3};

static unsigned char *arena;
static char source[256];
static perfspew_recorder recorder;
static uint64_t own_count, *count = &own_count; /* of numbered functions whose load has returned */
static uint64_t kept = UINT64_MAX;
static int stop;

/* Writes a function that counts its argument down at HOT. */
static unsigned char *emit(long slot) {
    unsigned char *code = arena + slot * SLOT;
    memset(code, 0x90, SIZE);
    memcpy(code + HOT, "\x48\xff\xcf\x75\xfb\xc3", 6);
    return code;
}

static int load(long slot, const char *name) { return perfspew_load_lines(name, emit(slot), SIZE, source, LINES, 3); }

static int record(perfspew_recorder *r, const unsigned char *code, const char *name) {
    perfspew_start(r, &TIER, 1000);
    for (uint32_t i = 0; i < 3; i++) {
        const perfspew_line *at = &LINES[(i + 1) % 3];
        if (at->offset == HOT) perfspew_enter_inline(r, "inner", source, 3, 0);
        perfspew_record_line(r, 1000 + at->offset, source, at->line, 0);
        perfspew_leave_inline(r);
        perfspew_record_op(r, 1000 + at->offset, i, name);
        perfspew_record_node(r, 1000 + at->offset, 40 + i);
    }
    perfspew_record_pass(r, "Lowering", "{\"nodes\":[40,41,42]}");
    perfspew_end(r, 1000 + SIZE);
    return perfspew_save(r, &(perfspew_name){.function = name}, code);
}

/* Saves rbp and clears it, so that only unwind data leads to the caller. */
static int frameless(long slot, const char *name) {
    unsigned char *code = emit(slot);
    memcpy(code, "\x55\x31\xed", 3);
    memcpy(code + RETURN, "\x5d\xc3", 2);
    return perfspew_load_function(&(perfspew_function){.name = name, .address = code, .size = SIZE,
                                                       .cfi = "\x41\x0e\x10\x86\x02\x02\x55\x0e\x08\xc6", .cfi_size = 10});
}

/* Keeps a frame pointer, and calls the function in the next slot. */
static int caller(long slot, const char *name) {
    unsigned char *code = memcpy(arena + slot * SLOT, "\x55\x48\x89\xe5\xe8\xf7\x0f\x00\x00\x5d\xc3", 11);
    return perfspew_load(name, code, 11);
}

static int cut(const char *how, long slot) {
    unsigned char *code = emit(slot);
    perfspew_start(&recorder, &TIER, 1000);
    if (!strcmp(how, "ranges")) {
        perfspew_record_range(&recorder, 1000 + HOT, "Trampoline");
        perfspew_record_wrapper(&recorder, 1000 + SIZE, "Spin");
        return perfspew_save_ranges(&recorder, code);
    }
    for (uint32_t i = 0; i < 3; i++) perfspew_record_handler(&recorder, 1000 + LINES[(i + 1) % 3].offset, i);
    perfspew_end(&recorder, 1000 + SIZE);
    if (!strcmp(how, "handlers")) return perfspew_save_ranges(&recorder, code);
    return perfspew_save(&recorder, &(perfspew_name){.function = "Interpreter"}, code);
}

/* Loads function n, whose name, address and bytes all follow from n. */
static int load_numbered(uint64_t n, size_t size) {
    char name[32], *code = memset(malloc(size), (int)n, size);
    int length = snprintf(name, sizeof name, "f%lu", n);
    int error = perfspew_load_function(&(perfspew_function){
        .name = name, .address = (void *)((1 + n) << 28), .code = code, .size = size, .ir = name, .ir_size = (size_t)length,
        .entries = &(perfspew_entry){.line = 1, .file = PERFSPEW_IR_FILE}, .entry_count = 1});
    free(code);
    return error;
}

static long burst(long n, size_t size, long pause_us) {
    long failed = 0;
    for (; n--; __atomic_fetch_add(count, 1, __ATOMIC_SEQ_CST)) {
        if (pause_us) usleep((useconds_t)pause_us);
        if (*count >= kept) failed += perfspew_unload((void *)((1 + *count - kept) << 28)) != 0;
        failed += load_numbered(*count, size) != 0;
    }
    return failed;
}

static void replay(void *unused) {
    (void)unused;
    for (uint64_t n = 0, end = __atomic_load_n(count, __ATOMIC_SEQ_CST); n < end; n++) load_numbered(n, 64);
}

static void *threaded(void *n) {
    perfspew_recorder r = {0};
    for (long i = 0; i < (long)n; i++) {
        load_numbered(__atomic_fetch_add(count, 1, __ATOMIC_SEQ_CST), 64);
        perfspew_start(&r, &TIER, 0);
        perfspew_record_text(&r, 0, "abandoned");
        if (i % 500 == 0) perfspew_flush();
    }
    perfspew_free(&r);
    return NULL;
}

static void *churn(void *unused) {
    while (!__atomic_load_n(&stop, __ATOMIC_SEQ_CST)) perfspew_unload(&stop);
    return unused;
}

/* The child answers with its pid and takes over until it exits. The parent then answers. */
static long split(const char *how, pid_t pid) {
    pthread_t other;
    int churning = !strcmp(how, "fork");
    if (churning) pthread_create(&other, NULL, churn, NULL), usleep(2000);
    struct clone_args args = {.exit_signal = SIGCHLD, .set_tid = pid ? (uintptr_t)&pid : 0, .set_tid_size = pid != 0};
    long child = churning ? fork() : syscall(SYS_clone3, &args, sizeof args);
    if (child <= 0) return child ? -errno : getpid();
    __atomic_store_n(&stop, 1, __ATOMIC_SEQ_CST);
    if (churning) pthread_join(other, NULL);
    stop = 0;
    int status;
    waitpid((pid_t)child, &status, 0);
    return status;
}

__attribute__((noinline)) static void run_jit_code(long slot, long ms) {
    uint64_t start = perfspew__now();
    for (clock_t end = clock() + ms * (CLOCKS_PER_SEC / 1000); clock() < end;)
        ((void (*)(long))(uintptr_t)(arena + slot * SLOT))(1000000);
    printf("%lu %lu ", (uintptr_t)arena + slot * SLOT, start);
}

static long obey(const char *verb, long a, const char *word, const char *rest) {
    long b = atol(word);
    if (*rest) strcpy(source, rest);
#define IS(name) !strcmp(verb, name)
    if (IS("open")) {
        int error = perfspew_open(NULL);
        if (!arena) arena = mmap(NULL, ARENA, RWX, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        return error;
    }
    if (IS("load")) return load(a, word);
    if (IS("record")) return record(&recorder, emit(a), word);
    if (IS("frameless")) return frameless(a, word);
    if (IS("caller")) return caller(a, word);
    if (IS("ranges") || IS("handlers") || IS("interpreter")) return cut(verb, a);
    if (IS("run")) return run_jit_code(a, b), (long)perfspew__now();
    if (IS("move")) return perfspew_move(arena + a * SLOT, memcpy(arena + b * SLOT, arena + a * SLOT, SIZE), 0);
    if (IS("unload")) return perfspew_unload(arena + a * SLOT);
    if (IS("address")) return (long)(arena + a * SLOT);
    if (IS("burst")) return burst(a, (size_t)b, atol(rest));
    if (IS("keep")) return kept = (uint64_t)a, 0;
    if (IS("doom")) {
        timer_t timer;
        timer_create(CLOCK_MONOTONIC, &(struct sigevent){.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGKILL}, &timer);
        timer_settime(timer, 0, &(struct itimerspec){.it_value.tv_nsec = a}, NULL);
        return burst(100000, (size_t)b, 0);
    }
    if (IS("flush")) return perfspew_flush();
    if (IS("mode")) return perfspew_mode();
    if (IS("pid")) return getpid();
    if (IS("close")) return perfspew_close(), 0;
    if (IS("replay")) return perfspew_on_replay(replay, NULL), 0;
    if (IS("count")) return (count = mmap(NULL, 8, PROT_READ | PROT_WRITE, MAP_SHARED, open(word, O_RDWR), 0)) == MAP_FAILED;
    if (IS("threads")) {
        pthread_t threads[8];
        for (int i = 0; i < 8; i++) pthread_create(&threads[i], NULL, threaded, (void *)a);
        for (int i = 0; i < 8; i++) pthread_join(threads[i], NULL);
        return 0;
    }
    if (IS("fork") || IS("clone")) return split(verb, (pid_t)a);
    if (IS("race")) { /* the parent loads at once, and then only waits */
        if (!fork()) return usleep(20000), getpid();
        _exit(load(a, word) | (wait(NULL) < 0));
    }
    if (IS("setuid")) return setuid((uid_t)a);
    if (IS("dial")) {
        struct sockaddr_un address = {.sun_family = AF_UNIX};
        memcpy(address.sun_path, word, strlen(word));
        return connect((int)a, (struct sockaddr *)&address, sizeof address);
    }
    if (IS("protect")) return mprotect(arena, ARENA, PROT_READ | PROT_WRITE) | mprotect(arena, ARENA, RWX);
    if (IS("exec")) return puts("0"), execl("/proc/self/exe", "jit", NULL);
    if (IS("exit")) _exit(0);
    if (IS("retire")) pthread_exit(NULL);
    return -ENOSYS;
}

int main(void) {
    char line[512];
    setvbuf(stdout, NULL, _IOLBF, 0);
    while (fgets(line, sizeof line, stdin)) {
        char verb[32] = "", word[256] = "", rest[256] = "";
        long a = 0;
        sscanf(line, "%31s %ld %255s %255s", verb, &a, word, rest);
        printf("%ld\n", obey(verb, a, word, rest));
    }
    return 0;
}
