/* perfspew.h: tell perfspewd about the code that a JIT makes, so that Linux perf
 * can name it. C11 or C++17, libc only. SPDX-License-Identifier: MIT
 *
 *     #define PERFSPEW_IMPLEMENTATION    // in one translation unit
 *     #include "perfspew.h"
 *
 *     perfspew_open(NULL);               // before you allocate code memory
 *     perfspew_load("fib", code, size);  // before the code first runs
 *
 * A call returns 0 or a negative errno, and copies its arguments. While the mode
 * is off, a load does nothing and returns 0. The state is per process, every call is
 * thread-safe, and a forked child connects by itself. The client keeps one thread,
 * with all signals blocked, to follow the daemon. */
#ifndef PERFSPEW_H
#define PERFSPEW_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Connecting ---------------------------------------------------------------- */

/* Connects to the daemon at socket, else $PERFSPEW_SOCKET, else the default. With
 * no daemon it fails, and connects when one appears. Opens and closes pair up. */
int perfspew_open(const char *socket);
/* Returns once all that was published is in the files, or fails if it cannot be. */
int perfspew_flush(void);
/* Flushes and disconnects. Exiting without it loses nothing. */
void perfspew_close(void);

/* Sets what is called, on the client's thread, when the daemon has missed some
 * functions. It should load all live code again on that thread; the daemon skips
 * what it has. It must not open or close. */
void perfspew_on_replay(void (*replay)(void *context), void *context);
/* Sets what is told, once for each kind of failure, in place of stderr. It must
 * not call this library. Set it before opening. */
void perfspew_on_error(void (*report)(const char *message));

enum {
    PERFSPEW_OFF,
    PERFSPEW_FUNC,    /* names and code */
    PERFSPEW_SRC,     /* and source lines */
    PERFSPEW_IR,      /* one IR line per instruction */
    PERFSPEW_IR_OPS,  /* IR lines with operands */
    PERFSPEW_IR_GRAPH /* a JSON graph per function */
};
extern int perfspew__mode;
/* Returns what the daemon asks for now. It costs one load. */
static inline int perfspew_mode(void) { return __atomic_load_n(&perfspew__mode, __ATOMIC_RELAXED); }

/* Whole functions ----------------------------------------------------------- */

/* The source position of the code from offset on. Lines may come in any order. Of
 * two at one offset the later wins, and a line or column of 0 is unknown. */
typedef struct { uint32_t offset, line, column; } perfspew_line;

/* Names code. A size of zero is skipped. */
int perfspew_load(const char *name, const void *code, size_t size);
/* Names code and gives its lines. The file's path should be absolute. */
int perfspew_load_lines(const char *name, const void *code, size_t size,
                        const char *file, const perfspew_line *lines, size_t count);

/* As an entry's file: its line counts in the function's IR, from 1. */
#define PERFSPEW_IR_FILE UINT32_MAX
/* A position in files[file], inside frames[frame - 1], or in the function itself for 0. */
typedef struct { uint32_t offset, line, column, file, frame; } perfspew_entry;
/* An inlined call, and where its parent (counted as an entry's frame) made it. */
typedef struct { const char *name; uint32_t parent, file, line, column; } perfspew_frame;

/* All that can be said of a function. Zero what you do not use. */
typedef struct {
    const char *name;
    const void *address; /* where it runs */
    const void *code;    /* where its bytes can be read, if not there */
    size_t size;
    uint64_t time; /* CLOCK_MONOTONIC in ns from before it first ran, or 0 for now */
    const char *const *files;
    size_t file_count;
    const perfspew_entry *entries;
    size_t entry_count;
    const perfspew_frame *frames;
    size_t frame_count;
    const char *ir; /* text, one instruction a line */
    size_t ir_size;
    const char *ir_extension; /* of the IR file; "ir" by default */
    /* Code without a frame pointer needs one of these for DWARF call graphs. */
    const void *eh_frame; /* one CIE and one FDE; addresses in them are ignored */
    size_t eh_frame_size;
    const void *cfi; /* DW_CFA instructions from the entry; code factor 1, data factor -8 */
    size_t cfi_size;
    int unreadable; /* its bytes cannot be read at all, as in execute-only memory */
} perfspew_function;

int perfspew_load_function(const perfspew_function *function);
/* perf shows only a function's own entries. The others give `perfspewd annotate` a further view
 * of the same code, such as its source where its own give its IR. */
int perfspew_load_views(const perfspew_function *function, const perfspew_entry *others, size_t count);
/* Says that a function moved; it keeps its lines. Pass size 0 if its bytes did not change. */
int perfspew_move(const void *from, const void *to, size_t size);
/* Says that the function that starts at code is gone. */
int perfspew_unload(const void *code);

/* History ------------------------------------------------------------------- */

/* Says, after its load, that a function was compiled just now, and in how many nanoseconds or 0. */
int perfspew_compiled(const void *code, uint64_t nanoseconds);
/* Unloads a function for a reason, such as "deoptimized". */
int perfspew_unload_because(const void *code, const char *reason);
/* Tells of something that made no code, such as an abort. at is in the function that it concerns, or NULL. */
int perfspew_event(const void *at, const char *text);
/* Says that live code has new bytes at an address. It stays the same compilation. Pass NULL to read them there. */
int perfspew_patch(const void *address, const void *bytes, size_t size);

/* The recorder -------------------------------------------------------------- */

/* A compiler tier. It must outlive the recorders that use it. */
typedef struct {
    const char *name;      /* such as "Baseline" */
    const char *extension; /* of its IR file; "ir" by default */
    const char *const *opcodes;
    size_t opcode_count;
} perfspew_tier;

/* Becomes "Tier: function (file:line:column)", or for an inline cache
 * "Tier: stub : function (...)" or "Tier: stub". A nameless function is "*". */
typedef struct {
    const char *function, *file;
    uint32_t line, column;
    const char *stub;
} perfspew_name;

typedef struct { unsigned char *data; size_t size, capacity; } perfspew__buffer;

/* Collects one compilation, on any thread and with no lock. Start from all
 * zeros. It can be moved with memcpy. Its fields are private. */
typedef struct {
    const perfspew_tier *tier;
    int mode, failed;
    uint32_t start, size, frame, ir_lines;
    perfspew__buffer buffers[13];
} perfspew_recorder;

/* Begins a function at an offset of the assembler's buffer; all later offsets are
 * in that buffer too. It forgets what was recorded, and fixes the mode until the next start. */
void perfspew_start(perfspew_recorder *r, const perfspew_tier *tier, uint32_t offset);
/* Gives the source position of the code from offset on. */
void perfspew_record_line(perfspew_recorder *r, uint32_t offset, const char *file, uint32_t line, uint32_t column);
/* Puts the lines that follow inside a call of function, made at the given position. */
void perfspew_enter_inline(perfspew_recorder *r, const char *function, const char *file, uint32_t line, uint32_t column);
void perfspew_leave_inline(perfspew_recorder *r);
/* Adds an IR line for the code from offset on. Operands may be NULL, and show from ir-ops up. */
void perfspew_record_op(perfspew_recorder *r, uint32_t offset, uint32_t opcode, const char *operands);
void perfspew_record_text(perfspew_recorder *r, uint32_t offset, const char *text);
/* The same for a further IR, such as an SSA form, whose file has another extension. A function can have seven IRs. */
void perfspew_record_text_in(perfspew_recorder *r, const char *extension, uint32_t offset, const char *text);
/* For ir-graph: a snapshot of the graph as a JSON value, and the instruction that starts at offset. */
void perfspew_record_pass(perfspew_recorder *r, const char *pass, const char *json);
void perfspew_record_node(perfspew_recorder *r, uint32_t offset, uint32_t id);
/* Appends unwind instructions, as in perfspew_function.cfi. */
void perfspew_record_cfi(perfspew_recorder *r, const void *cfi, size_t size);
/* Names the range that ends at offset; a wrapper gets the prefix "VMWrapper: ". */
void perfspew_record_range(perfspew_recorder *r, uint32_t offset, const char *name);
void perfspew_record_wrapper(perfspew_recorder *r, uint32_t offset, const char *name);
/* Names the interpreter's handler that starts at offset, both as a range and as an IR line. */
void perfspew_record_handler(perfspew_recorder *r, uint32_t offset, uint32_t opcode);
void perfspew_end(perfspew_recorder *r, uint32_t offset);
/* Publishes one symbol, or one for each range, and resets. code is the final address of the start offset. */
int perfspew_save(perfspew_recorder *r, const perfspew_name *name, const void *code);
int perfspew_save_ranges(perfspew_recorder *r, const void *code);
/* Abandons the compilation and keeps the memory, or frees that too. */
void perfspew_reset(perfspew_recorder *r);
void perfspew_free(perfspew_recorder *r);

/* For optional headers ------------------------------------------------------ */

/* Returns zeroed memory that the daemon maps too, also after it restarts, or NULL.
 * Call it after perfspew_open; kind is from docs/protocol.md. The memory stays for
 * the life of the process. In a forked child it is private and zero. */
void *perfspew_share(uint32_t kind, size_t size);

#ifdef __cplusplus
}
#endif
#endif /* PERFSPEW_H */

#if defined(PERFSPEW_IMPLEMENTATION) && !defined(PERFSPEW__IMPLEMENTED)
#define PERFSPEW__IMPLEMENTED

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <time.h>
#include <unistd.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Strict C11 hides these, and it is too late here to define _GNU_SOURCE. The
 * numbers are the same on all three architectures. */
extern long perfspew__syscall(long, ...) __asm__("syscall");
extern int perfspew__clock_gettime(int, struct timespec *) __asm__("clock_gettime");
extern int perfspew__sigfillset(void *) __asm__("sigfillset");
extern int perfspew__sigmask(int, const void *, void *) __asm__("pthread_sigmask");
enum {
    PERFSPEW__CLOCK_MONOTONIC = 1, PERFSPEW__SIG_SETMASK = 2, PERFSPEW__SO_PEERCRED = 17,
    PERFSPEW__MAP_ANONYMOUS = 0x20, PERFSPEW__DONTFORK = 10, PERFSPEW__WIPEONFORK = 18, PERFSPEW__POPULATE_WRITE = 23,
    PERFSPEW__MFD_CLOEXEC_SEALING = 3, PERFSPEW__F_ADD_SEALS = 1033, PERFSPEW__SEAL_SIZE = 7,
    PERFSPEW__FUTEX_WAIT = 128, PERFSPEW__FUTEX_WAKE = 129
};

#if defined(__x86_64__)
#define PERFSPEW__MACHINE 62
#elif defined(__aarch64__) && !defined(__AARCH64EB__)
#define PERFSPEW__MACHINE 183
#elif defined(__riscv) && __riscv_xlen == 64
#define PERFSPEW__MACHINE 243
#else
#error "perfspew.h supports x86-64, arm64 and riscv64"
#endif

/* From docs/protocol.md. */
enum { PERFSPEW__HELLO = 1, PERFSPEW__LOAD, PERFSPEW__MOVE, PERFSPEW__UNLOAD, PERFSPEW__FLUSH,
       PERFSPEW__RING, PERFSPEW__WAKE, PERFSPEW__SHARE, PERFSPEW__NOTE = 10,
       PERFSPEW__WELCOME = 64, PERFSPEW__MODE, PERFSPEW__FLUSHED, PERFSPEW__ERROR, PERFSPEW__PROGRESS = 69,
       PERFSPEW__WANT_PROGRESS = 1 << 16 };
enum { PERFSPEW__NAME = 1, PERFSPEW__CODE, PERFSPEW__FILE, PERFSPEW__LINES, PERFSPEW__ENTRIES, PERFSPEW__FRAME,
       PERFSPEW__EXTENSION, PERFSPEW__IR, PERFSPEW__PASS, PERFSPEW__EH_FRAME, PERFSPEW__CFI,
       PERFSPEW__OTHERS, PERFSPEW__MORE_IR };
enum { PERFSPEW__COMPILED = 1, PERFSPEW__REASON, PERFSPEW__EVENT, PERFSPEW__PATCH };
enum { PERFSPEW__SKIPPED, PERFSPEW__RETRY, PERFSPEW__FATAL };
enum { PERFSPEW__RING_HEADER = 64 << 10, PERFSPEW__RING_SIZE = 4 << 20, PERFSPEW__MAX_FRAME = 128 << 20,
       PERFSPEW__MAX_SHARES = 8, PERFSPEW__MS = 1000000, PERFSPEW__PATIENCE = 1000 * PERFSPEW__MS };
typedef struct { uint64_t head, dropped, waited, gap1[13], tail, failing, progress, gap2[13], wake_at; } perfspew__ring;

/* Kinds of failure; each is reported once. */
enum { PERFSPEW__NO_DAEMON = 1, PERFSPEW__REFUSED = 2, PERFSPEW__BAD_FRAME = 4, PERFSPEW__DROPPING = 8, PERFSPEW__LOCAL = 16 };

#define PERFSPEW__GET(x) __atomic_load_n(&(x), __ATOMIC_SEQ_CST)
#define PERFSPEW__SET(x, v) __atomic_store_n(&(x), (v), __ATOMIC_SEQ_CST)
#define PERFSPEW__HOT static inline __attribute__((always_inline))

#ifdef __x86_64__ /* by default, compilers fetch the line only for reading */
#define PERFSPEW__PREFETCH(at) __asm__ volatile("prefetchw %a0" : : "r"(at))
#else
#define PERFSPEW__PREFETCH(at) __builtin_prefetch(at, 1)
#endif

int perfspew__mode;

/* Lock order: life, publish, link. Zeroed memory is an unlocked mutex on Linux. */
static struct {
    pthread_mutex_t publish; /* guards the fields up to life */
    perfspew__ring *ring;    /* changes under link too */
    uint64_t size, head, limit, rung; /* limit: space is free up to here; rung: the wake_at last rung for */
    uint64_t stalled, stalled_at;     /* time spent waiting while the tail plus progress stood at stalled_at */
    uint64_t latest;                  /* the latest stamp published: a child inherits up to it */
    int replaying, missed;            /* atomic, as are the next three */
    uint32_t progress;                /* how often the daemon has said that it is at work */
    int welcomed, attempts;           /* a daemon has this process; times that none was found */
    int socket;                       /* its number stays across reconnects, so ringing needs no lock */
    int *unforked;                    /* a page that reads 0 in a forked child, 1 while that connects, else 2 */

    pthread_mutex_t life; /* guards opening and closing */
    int opens, watching, fork_mode;
    int orphaned; /* atomic: the thread that started the watcher has ended */
    pthread_key_t starter;
    pthread_t watcher;
    char path[sizeof(((struct sockaddr_un *)0)->sun_path)];

    pthread_mutex_t link; /* guards what a new connection sends */
    int ring_fd, share_count, closing;
    struct { uint32_t kind; int fd; void *memory; size_t size; } shares[PERFSPEW__MAX_SHARES];
    void (*replay)(void *);
    void *replay_context;

    /* Of the thread that reads the socket. */
    int connected, has_ring;
    struct { uint64_t token, forked, connected; uint32_t pid; } self, parent;

    void (*report)(const char *);
    int reported; /* atomic */
} perfspew__;

static __thread int perfspew__in_replay;

/* Small things --------------------------------------------------------------- */

PERFSPEW__HOT uint64_t perfspew__now(void) {
    struct timespec t;
    perfspew__clock_gettime(PERFSPEW__CLOCK_MONOTONIC, &t);
    return (uint64_t)t.tv_sec * 1000000000u + (uint64_t)t.tv_nsec;
}

/* Sleeps under a second, or until the client closes. Like the other raw system
 * calls here, it is no cancellation point, so a lock is never abandoned. */
static void perfspew__pause(long nanoseconds) {
    struct timespec t = {0, nanoseconds};
    perfspew__syscall(SYS_futex, &perfspew__.closing, (long)PERFSPEW__FUTEX_WAIT, 0L, &t);
}

/* Forgets the number first: a fork in between must not close it again. */
static void perfspew__close_fd(int *fd) {
    int old = __atomic_exchange_n(fd, -1, __ATOMIC_SEQ_CST), cancel;
    if (old < 0) return;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel);
    close(old);
    pthread_setcancelstate(cancel, &cancel);
}

__attribute__((cold, format(printf, 3, 4))) static int perfspew__fail(int kind, int error, const char *format, ...) {
    if (!(__atomic_fetch_or(&perfspew__.reported, kind, __ATOMIC_SEQ_CST) & kind)) {
        char line[1024] = "perfspew: ";
        va_list args;
        va_start(args, format);
        vsnprintf(line + 10, sizeof line - 11, format, args);
        va_end(args);
        if (perfspew__.report) {
            perfspew__.report(line + 10);
        } else { /* not stdio, whose lock a forked child may never get; nor where it would raise SIGPIPE */
            struct pollfd out = {2, POLLOUT, 0};
            struct timespec at_once = {0, 0};
            if (perfspew__syscall(SYS_ppoll, &out, 1L, &at_once, 0L, 0L) == 1 && out.revents == POLLOUT)
                perfspew__syscall(SYS_write, 2L, line, strlen(strcat(line, "\n")));
        }
    }
    return -error;
}

static void perfspew__set_mode(uint32_t mode) {
    if (mode == PERFSPEW_OFF) PERFSPEW__SET(perfspew__.missed, 1);
    PERFSPEW__SET(perfspew__mode, mode <= PERFSPEW_IR_GRAPH ? (int)mode : (int)PERFSPEW_SRC);
}

PERFSPEW__HOT uint64_t perfspew__header(uint64_t type, uint64_t body) { return (8 + body) | type << 32; }

/* Sends a small frame, with a descriptor unless fd is -1. It never waits. */
static int perfspew__send(int socket, int type, const void *body, size_t size, int fd) {
    union { size_t align; char bytes[CMSG_SPACE(sizeof(int))]; } control;
    uint64_t frame[8] = {perfspew__header((uint64_t)type, size)};
    struct iovec data = {frame, 8 + size};
    struct msghdr message;
    if (size) memcpy(frame + 1, body, size);
    memset(&message, 0, sizeof message);
    message.msg_iov = &data;
    message.msg_iovlen = 1;
    if (fd >= 0) {
        memset(&control, 0, sizeof control);
        message.msg_control = &control;
        message.msg_controllen = sizeof control;
        struct cmsghdr *rights = CMSG_FIRSTHDR(&message);
        rights->cmsg_level = SOL_SOCKET;
        rights->cmsg_type = SCM_RIGHTS;
        rights->cmsg_len = CMSG_LEN(sizeof fd);
        memcpy(CMSG_DATA(rights), &fd, sizeof fd);
    }
    return perfspew__syscall(SYS_sendmsg, (long)socket, &message, (long)(MSG_DONTWAIT | MSG_NOSIGNAL)) < 0 ? -errno : 0;
}

/* If this fails, wakes are already waiting, or the next daemon reads the ring anyway. */
static void perfspew__wake(void) { perfspew__send(PERFSPEW__GET(perfspew__.socket), PERFSPEW__WAKE, NULL, 0, -1); }

/* Hands over a memfd, under link. On failure, the next connection sends it. */
static void perfspew__offer(int type, const void *body, size_t size, int fd) {
    if (perfspew__send(perfspew__.socket, type, body, size, fd)) shutdown(perfspew__.socket, SHUT_WR);
}

/* Maps span bytes of a new, sealed memfd of size bytes. */
static unsigned char *perfspew__map_memfd(const char *name, size_t size, size_t span, int *fd) {
    void *memory = MAP_FAILED;
    *fd = (int)perfspew__syscall(SYS_memfd_create, name, (long)PERFSPEW__MFD_CLOEXEC_SEALING);
    if (*fd >= 0 && !perfspew__syscall(SYS_ftruncate, (long)*fd, size) &&
        !perfspew__syscall(SYS_fcntl, (long)*fd, (long)PERFSPEW__F_ADD_SEALS, (long)PERFSPEW__SEAL_SIZE))
        memory = mmap(NULL, span, PROT_READ | PROT_WRITE, MAP_SHARED, *fd, 0);
    if (memory != MAP_FAILED) return (unsigned char *)memory;
    perfspew__fail(PERFSPEW__LOCAL, errno, "cannot make shared memory: %s", strerror(errno));
    perfspew__close_fd(fd);
    return NULL;
}

/* The ring; all under publish ------------------------------------------------ */

static void perfspew__free_ring(void) {
    if (perfspew__.ring) munmap(perfspew__.ring, PERFSPEW__RING_HEADER + 2 * perfspew__.size);
    perfspew__.ring = NULL;
    perfspew__.size = 0;
}

/* Replaces the ring, which must be empty. The data is mapped twice in a row, so no frame wraps. */
static int perfspew__new_ring(size_t size) {
    int fd;
    size_t span = PERFSPEW__RING_HEADER + 2 * size;
    unsigned char *memory = perfspew__map_memfd("perfspew-ring", span - size, span, &fd);
    if (!memory) return -ENOMEM;
    if (mmap(memory + span - size, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, fd, PERFSPEW__RING_HEADER) == MAP_FAILED) {
        munmap(memory, span);
        perfspew__close_fd(&fd);
        return perfspew__fail(PERFSPEW__LOCAL, ENOMEM, "cannot map the ring: out of memory");
    }
    perfspew__syscall(SYS_madvise, memory, span, (long)PERFSPEW__DONTFORK);
    perfspew__.head = perfspew__.limit = perfspew__.stalled = perfspew__.stalled_at = 0;
    perfspew__.rung = UINT64_MAX;

    pthread_mutex_lock(&perfspew__.link);
    perfspew__free_ring();
    perfspew__.ring = (perfspew__ring *)(void *)memory;
    perfspew__.size = size;
    perfspew__close_fd(&perfspew__.ring_fd);
    perfspew__.ring_fd = fd;
    perfspew__offer(PERFSPEW__RING, NULL, 0, fd);
    pthread_mutex_unlock(&perfspew__.link);
    return 0;
}

/* Waits for the tail to reach position. Only the daemon's progress renews the patience.
 * The pauses grow, or a crowd of waiting producers would take the daemon's CPU. */
static int perfspew__await(uint64_t position) {
    for (long pause = 20000;; pause += pause < 16 * PERFSPEW__MS ? pause / 4 : 0) {
        uint64_t tail = PERFSPEW__GET(perfspew__.ring->tail);
        perfspew__.limit = tail + perfspew__.size;
        if (tail >= position) return 0;
        uint64_t progress = tail + PERFSPEW__GET(perfspew__.ring->progress) + PERFSPEW__GET(perfspew__.progress);
        if (progress != perfspew__.stalled_at) perfspew__.stalled_at = progress, perfspew__.stalled = 0;
        if (perfspew__.stalled >= PERFSPEW__PATIENCE) return -ETIMEDOUT;
        uint64_t before = perfspew__now();
        perfspew__pause(pause);
        uint64_t waited = perfspew__now() - before; /* longer if we were stopped or short of CPU: not the daemon's fault */
        perfspew__.stalled += waited < (uint64_t)pause ? waited : (uint64_t)pause;
    }
}

/* Makes room for size bytes. A huge frame gets a larger ring, until that is empty again. */
static int perfspew__make_room(uint64_t size) {
    size_t fit = PERFSPEW__RING_SIZE;
    while (fit < size) fit *= 2;
    int error = 0;
    if (fit > perfspew__.size) {
        error = perfspew__await(perfspew__.head);
        if (!error) error = perfspew__new_ring(fit);
    } else if (fit < perfspew__.size && PERFSPEW__GET(perfspew__.ring->tail) == perfspew__.head) {
        perfspew__new_ring(fit);
    }
    uint64_t end = perfspew__.head + size;
    uint64_t full_since = end > perfspew__.size + PERFSPEW__GET(perfspew__.ring->tail) ? perfspew__now() : 0;
    if (!error) error = perfspew__await(end > perfspew__.size ? end - perfspew__.size : 0);
    if (full_since) __atomic_fetch_add(&perfspew__.ring->waited, perfspew__now() - full_since, __ATOMIC_SEQ_CST);
    return error ? perfspew__fail(PERFSPEW__DROPPING, -error, "the daemon has stalled for a second; dropping functions until it is back") : 0;
}

static void perfspew__after_fork(void);

PERFSPEW__HOT void perfspew__check_fork(void) {
    int *unforked = __atomic_load_n(&perfspew__.unforked, __ATOMIC_ACQUIRE);
    if (__builtin_expect(unforked && __atomic_load_n(unforked, __ATOMIC_ACQUIRE) != 2, 0)) perfspew__after_fork();
}

PERFSPEW__HOT unsigned char *perfspew__next(void) {
    return (unsigned char *)perfspew__.ring + PERFSPEW__RING_HEADER + (perfspew__.head & (perfspew__.size - 1));
}

/* A turn is far shorter than a sleep, so a contended lock is tried a few times first. */
PERFSPEW__HOT void perfspew__lock(void) {
    for (int tries = 0; pthread_mutex_trylock(&perfspew__.publish); tries++) {
        if (tries == 16) {
            pthread_mutex_lock(&perfspew__.publish);
            return;
        }
        for (uint64_t end = perfspew__now() + 500; perfspew__now() < end;) {}
    }
}

/* Takes the lock and returns room for a frame, or returns NULL with the result in *error. */
PERFSPEW__HOT unsigned char *perfspew__begin(uint64_t size, uint64_t time, int *error) {
    perfspew__lock();
    if (time > perfspew__.latest) perfspew__.latest = time;
    *error = 0;
    if (__builtin_expect(perfspew__.head + size > perfspew__.limit || perfspew__.size != PERFSPEW__RING_SIZE, 0) &&
        (!perfspew__.ring || (*error = perfspew__make_room(size)))) {
        if (*error) __atomic_fetch_add(&perfspew__.ring->dropped, 1, __ATOMIC_SEQ_CST);
        pthread_mutex_unlock(&perfspew__.publish);
        return NULL;
    }
    return perfspew__next();
}

/* Publishes a frame. internal/wire/ring in perfspewd's source explains the ordering. */
PERFSPEW__HOT void perfspew__publish(uint64_t size) {
    perfspew__.head += size;
    PERFSPEW__SET(perfspew__.ring->head, perfspew__.head);
    uint64_t wake_at = PERFSPEW__GET(perfspew__.ring->wake_at);
    if (__builtin_expect(perfspew__.head > wake_at && wake_at != perfspew__.rung, 0)) {
        perfspew__.rung = wake_at;
        perfspew__wake();
    }
}

PERFSPEW__HOT int perfspew__commit(uint64_t size) {
    perfspew__publish(size);
    const unsigned char *next = perfspew__next();
    pthread_mutex_unlock(&perfspew__.publish);
    /* The next frame is probably as large; its cache misses can pass while the JIT works. */
    for (uint64_t at = 64; at <= size + 64 && at <= 1536; at += 64) PERFSPEW__PREFETCH(next + at);
    return 0;
}

/* If the last daemon is gone, has the watcher look for a new one now, and says whether it found one. */
static int perfspew__hurry(void) {
    if (PERFSPEW__GET(perfspew__.welcomed) || !perfspew_mode()) return 0;
    int attempts = PERFSPEW__GET(perfspew__.attempts);
    for (uint64_t end = perfspew__now() + PERFSPEW__PATIENCE / 10;
         !PERFSPEW__GET(perfspew__.welcomed) && PERFSPEW__GET(perfspew__.attempts) - attempts < 2 && perfspew__now() < end;) {
        perfspew__syscall(SYS_futex, &perfspew__.closing, (long)PERFSPEW__FUTEX_WAKE, 8L);
        perfspew__pause(PERFSPEW__MS / 10);
    }
    return PERFSPEW__GET(perfspew__.welcomed);
}

/* A daemon that has the ring reads it after the process has exited. */
__attribute__((destructor)) static void perfspew__at_exit(void) {
    if (!perfspew__.unforked) return;
    pthread_key_delete(perfspew__.starter); /* this code may be unloaded next */
    if (PERFSPEW__GET(*perfspew__.unforked) == 2) perfspew__hurry();
}

int perfspew_flush(void) {
    perfspew__check_fork();
    int found = perfspew__hurry();
    pthread_mutex_lock(&perfspew__.publish);
    if (found) perfspew__.stalled = 0;
    int error = perfspew__.ring ? perfspew__make_room(8) : -ENOTCONN;
    if (!error) {
        uint64_t frame = perfspew__header(PERFSPEW__FLUSH, 0);
        memcpy(perfspew__next(), &frame, 8);
        perfspew__publish(8);
        perfspew__wake();
        error = perfspew__await(perfspew__.head);
        if (!error && PERFSPEW__GET(perfspew__.ring->failing)) error = -EIO;
    }
    pthread_mutex_unlock(&perfspew__.publish);
    return error;
}

/* Frames --------------------------------------------------------------------- */

/* Counts bytes, and also stores them unless data is NULL. */
typedef struct { unsigned char *data; uint64_t size; } perfspew__sink;

PERFSPEW__HOT void perfspew__put(perfspew__sink *out, const void *bytes, uint64_t size) {
    if (out->data && size) memcpy(out->data + out->size, bytes, size);
    out->size += size;
}

PERFSPEW__HOT void perfspew__put_word(perfspew__sink *out, uint64_t word) { perfspew__put(out, &word, 8); }

/* Adds a section of count items, unless there are none. */
PERFSPEW__HOT void perfspew__put_section(perfspew__sink *out, int type, const void *items, size_t count, size_t item_size) {
    if (!items || !count) return;
    uint64_t size = (count < PERFSPEW__MAX_FRAME ? count : (size_t)PERFSPEW__MAX_FRAME) * item_size;
    perfspew__put_word(out, perfspew__header((uint64_t)type, size));
    perfspew__put(out, items, size);
}

PERFSPEW__HOT size_t perfspew__length(const char *s) { return s ? strlen(s) : 0; }

/* Adds a section of some 32-bit fields and then a text. */
PERFSPEW__HOT void perfspew__put_text(perfspew__sink *out, int type, const uint32_t *fields, size_t count, const char *text) {
    size_t length = perfspew__length(text);
    perfspew__put_word(out, perfspew__header((uint64_t)type, 4 * count + length));
    perfspew__put(out, fields, 4 * count);
    perfspew__put(out, text, length);
}

/* The parts of a load that perfspew_function has no field for. */
typedef struct {
    const perfspew_line *lines;
    size_t line_count;
    const perfspew__buffer *sections; /* passes and further IRs, encoded */
    const perfspew_entry *others;
    size_t other_count;
} perfspew__extra;

PERFSPEW__HOT void perfspew__put_sections(perfspew__sink *out, const perfspew_function *f, const perfspew__extra *extra) {
    perfspew__put_section(out, PERFSPEW__NAME, f->name, perfspew__length(f->name), 1);
    perfspew__put_section(out, PERFSPEW__CODE, f->unreadable ? NULL : f->code ? f->code : f->address, f->size, 1);
    for (size_t i = 0; i < f->file_count; i++) perfspew__put_text(out, PERFSPEW__FILE, NULL, 0, f->files[i]);
    for (size_t i = 0; i < f->frame_count; i++) {
        const perfspew_frame *frame = &f->frames[i];
        uint32_t fields[4] = {frame->parent, frame->file, frame->line, frame->column};
        perfspew__put_text(out, PERFSPEW__FRAME, fields, 4, frame->name);
    }
    perfspew__put_section(out, PERFSPEW__ENTRIES, f->entries, f->entry_count, sizeof *f->entries);
    perfspew__put_section(out, PERFSPEW__OTHERS, extra->others, extra->other_count, sizeof *f->entries);
    perfspew__put_section(out, PERFSPEW__LINES, extra->lines, extra->line_count, sizeof *extra->lines);
    perfspew__put_section(out, PERFSPEW__EXTENSION, f->ir_extension, perfspew__length(f->ir_extension), 1);
    perfspew__put_section(out, PERFSPEW__IR, f->ir, f->ir_size, 1);
    if (extra->sections) perfspew__put(out, extra->sections->data, extra->sections->size);
    perfspew__put_section(out, PERFSPEW__EH_FRAME, f->eh_frame, f->eh_frame_size, 1);
    perfspew__put_section(out, PERFSPEW__CFI, f->cfi, f->cfi_size, 1);
}

/* Sends only the name of a function that is too large, for the daemon to log and count. */
static int perfspew__refuse(const char *name) {
    size_t length = perfspew__length(name) < 80 ? perfspew__length(name) : 80;
    uint64_t words[4] = {0, 0, 0, UINT32_MAX};
    perfspew__sink out = {NULL, 28};
    perfspew__put_section(&out, PERFSPEW__NAME, name, length, 1);
    words[0] = perfspew__header(PERFSPEW__LOAD, out.size - 8);
    int ignored, error = perfspew__fail(PERFSPEW__BAD_FRAME, E2BIG, "skipped a function of over 128 MiB; load it in parts");
    perfspew__check_fork();
    if (!(out.data = perfspew__begin(out.size, 0, &ignored))) return error;
    out.size = 0;
    perfspew__put(&out, words, 28);
    perfspew__put_section(&out, PERFSPEW__NAME, name, length, 1);
    perfspew__commit(out.size);
    return error;
}

PERFSPEW__HOT int perfspew__load(const perfspew_function *f, const perfspew__extra *extra) {
    if (!f->size) return 0;
    perfspew__sink out = {NULL, f->size > PERFSPEW__MAX_FRAME ? PERFSPEW__MAX_FRAME + 1u : 28u};
    perfspew__put_sections(&out, f, extra);
    if (__builtin_expect(out.size > PERFSPEW__MAX_FRAME, 0)) return perfspew__refuse(f->name);
    perfspew__check_fork(); /* before the stamp, which must be later than those of inherited code */
    uint64_t size = out.size, time = f->time ? f->time : perfspew__now();
    int error;
    if (!(out.data = perfspew__begin(size, time, &error))) return error;
    uint64_t replay = __atomic_load_n(&perfspew__.replaying, __ATOMIC_RELAXED) && perfspew__in_replay;
    uint32_t code_size = (uint32_t)f->size;
    out.size = 0;
    perfspew__put_word(&out, perfspew__header(PERFSPEW__LOAD, size - 8) | replay << 48);
    perfspew__put_word(&out, time);
    perfspew__put_word(&out, (uintptr_t)f->address);
    perfspew__put(&out, &code_size, 4);
    perfspew__put_sections(&out, f, extra);
    return perfspew__commit(size);
}

int perfspew_load_views(const perfspew_function *function, const perfspew_entry *others, size_t count) {
    perfspew__extra extra = {NULL, 0, NULL, others, count};
    return perfspew_mode() ? perfspew__load(function, &extra) : 0;
}

int perfspew_load_function(const perfspew_function *function) { return perfspew_load_views(function, NULL, 0); }

/* Not inlined, so that a call while the mode is off sets up no stack frame. */
__attribute__((noinline)) static int perfspew__load_lines(const char *name, const void *code, size_t size,
                                                          const char *file, const perfspew_line *lines, size_t count) {
    perfspew__extra extra = {lines, perfspew_mode() >= PERFSPEW_SRC ? count : 0, NULL, NULL, 0};
    /* Spelled out, so that the compiler drops the unused sections. */
    perfspew_function f = {name, code, code, size, 0, &file, extra.line_count != 0, NULL, 0, NULL, 0, NULL, 0, NULL, NULL, 0, NULL, 0, 0};
    return perfspew__load(&f, &extra);
}

int perfspew_load_lines(const char *name, const void *code, size_t size, const char *file, const perfspew_line *lines, size_t count) {
    return perfspew_mode() ? perfspew__load_lines(name, code, size, file, lines, count) : 0;
}

int perfspew_load(const char *name, const void *code, size_t size) { return perfspew_load_lines(name, code, size, NULL, NULL, 0); }

/* Publishes a frame of the time and one or two addresses, with code unless size is 0. */
static int perfspew__event(int type, const void *from, const void *to, size_t size) {
    if (!perfspew_mode()) return 0;
    perfspew__check_fork();
    uint64_t words[3] = {perfspew__now(), (uintptr_t)from, (uintptr_t)to}, fixed = type == PERFSPEW__MOVE ? 24 : 16;
    perfspew__sink out = {NULL, 8 + fixed};
    perfspew__put_section(&out, PERFSPEW__CODE, to, size, 1);
    uint64_t total = out.size;
    if (total > PERFSPEW__MAX_FRAME) return -E2BIG;
    int error;
    if (!(out.data = perfspew__begin(total, words[0], &error))) return error;
    out.size = 0;
    perfspew__put_word(&out, perfspew__header((uint64_t)type, total - 8));
    perfspew__put(&out, words, fixed);
    perfspew__put_section(&out, PERFSPEW__CODE, to, size, 1);
    return perfspew__commit(total);
}

int perfspew_move(const void *from, const void *to, size_t size) { return perfspew__event(PERFSPEW__MOVE, from, to, size); }
int perfspew_unload(const void *code) { return perfspew__event(PERFSPEW__UNLOAD, code, NULL, 0); }

static int perfspew__note(uint32_t kind, const void *at, uint64_t number, const void *text, size_t size) {
    if (!perfspew_mode()) return 0;
    if (size > PERFSPEW__MAX_FRAME - 36) return -E2BIG;
    perfspew__check_fork();
    uint64_t words[5] = {perfspew__header(PERFSPEW__NOTE, 28 + size), perfspew__now(), (uintptr_t)at, number, kind};
    int error;
    perfspew__sink out = {perfspew__begin(36 + size, words[1], &error), 0};
    if (!out.data) return error;
    perfspew__put(&out, words, 36);
    perfspew__put(&out, text, size);
    return perfspew__commit(out.size);
}

int perfspew_compiled(const void *code, uint64_t nanoseconds) { return perfspew__note(PERFSPEW__COMPILED, code, nanoseconds, "", 0); }
int perfspew_event(const void *at, const char *text) { return perfspew__note(PERFSPEW__EVENT, at, 0, text, perfspew__length(text)); }
int perfspew_patch(const void *address, const void *bytes, size_t size) {
    return perfspew__note(PERFSPEW__PATCH, address, 0, bytes ? bytes : address, size);
}

int perfspew_unload_because(const void *code, const char *reason) {
    int error = perfspew__note(PERFSPEW__REASON, code, 0, reason, perfspew__length(reason));
    return error ? error : perfspew_unload(code);
}

/* The connection ------------------------------------------------------------- */

/* Returns a socket connected to path, whose daemon must run as owner unless that is -1. */
static int perfspew__dial(const char *path, long owner) {
    struct sockaddr_un address;
    uint32_t peer[3] = {0, 0, 0}; /* pid, uid, gid */
    socklen_t size = sizeof peer;
    memset(&address, 0, sizeof address);
    address.sun_family = AF_UNIX;
    memcpy(address.sun_path, path, strlen(path));
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0), error = 0;
    if (fd < 0 || perfspew__syscall(SYS_connect, (long)fd, &address, sizeof address)) error = errno;
    else if (owner >= 0 && (getsockopt(fd, SOL_SOCKET, PERFSPEW__SO_PEERCRED, peer, &size) || peer[1] != owner)) error = EPERM;
    if (error) perfspew__close_fd(&fd);
    return error ? -error : fd;
}

static int perfspew__need_ring(void) {
    if (perfspew__.has_ring) return 0;
    pthread_mutex_lock(&perfspew__.publish);
    int error = perfspew__new_ring(PERFSPEW__RING_SIZE);
    pthread_mutex_unlock(&perfspew__.publish);
    perfspew__.has_ring = !error;
    return error;
}

/* Connects, says hello, and hands over the ring and all shared memory. */
static int perfspew__connect(void) {
    const char *path = perfspew__.path, *system_path = "/var/lib/perfspewd/perfspewd.sock";
    char own[64];
    int fd = -1;
    if (!*path && geteuid() != 0) { /* anyone could have made this path in /tmp */
        snprintf(own, sizeof own, "/tmp/perfspewd-%u/perfspewd.sock", (unsigned)geteuid());
        fd = perfspew__dial(own, (long)geteuid());
    }
    if (fd < 0) fd = perfspew__dial(*path ? path : system_path, -1);
    if (fd < 0)
        return perfspew__fail(PERFSPEW__NO_DAEMON, -fd, "no daemon at %s (%s); start `perfspewd serve`, or set PERFSPEW_SOCKET",
                              *path ? path : geteuid() ? own : system_path, strerror(-fd));

    uint64_t hello[5] = {1 | (uint64_t)PERFSPEW__MACHINE << 32, perfspew__.parent.token, perfspew__.parent.forked,
                         perfspew__.parent.connected, perfspew__.parent.pid};
    perfspew__send(fd, PERFSPEW__HELLO | PERFSPEW__WANT_PROGRESS, hello, 36, -1); /* if it fails, so does the next read */
    pthread_mutex_lock(&perfspew__.link);
    if (perfspew__.socket < 0) PERFSPEW__SET(perfspew__.socket, fd), fd = -1;
    else perfspew__syscall(SYS_dup3, (long)fd, (long)perfspew__.socket, (long)SOCK_CLOEXEC);
    if (PERFSPEW__GET(perfspew__.closing)) shutdown(perfspew__.socket, SHUT_RDWR);
    if (perfspew__.ring_fd >= 0) perfspew__offer(PERFSPEW__RING, NULL, 0, perfspew__.ring_fd);
    for (int i = 0; i < perfspew__.share_count; i++)
        perfspew__offer(PERFSPEW__SHARE, &perfspew__.shares[i].kind, 4, perfspew__.shares[i].fd);
    pthread_mutex_unlock(&perfspew__.link);
    perfspew__close_fd(&fd);
    int error = perfspew__need_ring();
    perfspew__.connected = !error;
    return error;
}

/* Reads size bytes, and up to two descriptors with them. Waits timeout ms for the first, or forever for -1. */
static int perfspew__read(void *into, size_t size, int fds[2], int timeout) {
    for (uint64_t start = perfspew__now(); size;) {
        union { size_t align; char bytes[CMSG_SPACE(2 * sizeof(int))]; } control;
        struct iovec data = {into, size};
        struct msghdr message;
        memset(&message, 0, sizeof message);
        message.msg_iov = &data;
        message.msg_iovlen = 1;
        message.msg_control = &control;
        message.msg_controllen = fds && fds[0] < 0 ? sizeof control : 0;
        ssize_t n = recvmsg(perfspew__.socket, &message, MSG_CMSG_CLOEXEC);
        if (n > 0) {
            struct cmsghdr *rights = CMSG_FIRSTHDR(&message);
            if (fds && rights && rights->cmsg_type == SCM_RIGHTS) memcpy(fds, CMSG_DATA(rights), rights->cmsg_len - CMSG_LEN(0));
            into = (char *)into + n;
            size -= (size_t)n;
            timeout = -1;
        } else if (n == 0 || errno != EAGAIN) {
            return -ECONNRESET;
        } else {
            struct pollfd in = {perfspew__.socket, POLLIN, 0};
            int waited = (int)((perfspew__now() - start) / PERFSPEW__MS);
            if (timeout >= 0 && waited >= timeout) return -ETIMEDOUT;
            poll(&in, 1, timeout < 0 ? -1 : timeout - waited);
        }
    }
    return 0;
}

/* perf finds a dump only through an executable mapping in this process. It stays, for `perf record -p`. */
static void perfspew__welcome(const uint64_t *body, const int fds[2]) {
    if (perfspew__.self.token != body[2]) {
        if (perfspew__.self.token) PERFSPEW__SET(perfspew__.missed, 1);
        for (int i = 0; i < 2 && fds[i] >= 0; i++) {
            void *marker = mmap(NULL, 1, PROT_READ | PROT_EXEC, MAP_PRIVATE, fds[i], 0);
            if (marker != MAP_FAILED) perfspew__syscall(SYS_madvise, marker, 1L, (long)PERFSPEW__DONTFORK);
            else perfspew__fail(PERFSPEW__LOCAL, errno, "cannot map %s (%s), so only `perfspewd inject --dir` will find it",
                                (const char *)(body + 3), strerror(errno));
        }
    }
    perfspew__.self.token = body[2];
    perfspew__.self.pid = (uint32_t)(body[1] >> 32);
    perfspew__set_mode((uint32_t)body[1]);
    PERFSPEW__SET(perfspew__.welcomed, 1);
}

/* Handles one frame from the daemon. */
static int perfspew__receive(int timeout) {
    uint64_t header = 0, body[640] = {0};
    int fds[2] = {-1, -1}, error = perfspew__read(&header, 8, fds, timeout);
    if (error == -ETIMEDOUT) return error;
    for (size_t left = (uint32_t)header - 8u, n; !error && left; left -= n) { /* only an unknown frame needs several turns */
        n = left < sizeof body - 1 ? left : sizeof body - 1;
        error = perfspew__read(body, n, NULL, -1);
    }
    int type = (uint16_t)(header >> 32), flags = (int)(header >> 48);
    if (error) {
        perfspew__.connected = 0;
        /* A daemon that wants nothing more, as at the end of a recording, is not missed. */
        if (PERFSPEW__GET(perfspew__mode) == PERFSPEW_OFF && PERFSPEW__GET(perfspew__.welcomed))
            __atomic_fetch_or(&perfspew__.reported, PERFSPEW__NO_DAEMON, __ATOMIC_SEQ_CST);
        if (!PERFSPEW__GET(perfspew__.closing)) perfspew__fail(PERFSPEW__NO_DAEMON, -error, "the daemon is gone; keeping functions for the next one");
    } else if (type == PERFSPEW__WELCOME) {
        perfspew__welcome(body, fds);
    } else if (type == PERFSPEW__MODE) {
        if (flags & 1) PERFSPEW__SET(perfspew__.missed, 1);
        perfspew__set_mode((uint32_t)body[0]);
    } else if (type == PERFSPEW__PROGRESS) {
        __atomic_fetch_add(&perfspew__.progress, 1, __ATOMIC_SEQ_CST);
    } else if (type == PERFSPEW__ERROR && flags == PERFSPEW__SKIPPED) {
        perfspew__fail(PERFSPEW__BAD_FRAME, EINVAL, "%s", (const char *)body);
    } else if (type == PERFSPEW__ERROR) {
        perfspew__.connected = 0;
        if (flags != PERFSPEW__RETRY) perfspew__set_mode(PERFSPEW_OFF);
        error = perfspew__fail(PERFSPEW__REFUSED, flags == PERFSPEW__RETRY ? EAGAIN : EPROTO, "%s", (const char *)body);
    }
    perfspew__close_fd(&fds[0]);
    perfspew__close_fd(&fds[1]);
    return error;
}

static void perfspew__replay(void) {
    pthread_mutex_lock(&perfspew__.link);
    void (*replay)(void *) = perfspew__.replay;
    void *context = perfspew__.replay_context;
    pthread_mutex_unlock(&perfspew__.link);
    if (!replay || !perfspew_mode() || !__atomic_exchange_n(&perfspew__.missed, 0, __ATOMIC_SEQ_CST)) return;
    PERFSPEW__SET(perfspew__.replaying, perfspew__in_replay = 1);
    replay(context);
    PERFSPEW__SET(perfspew__.replaying, perfspew__in_replay = 0);
}

/* Takes the ring's page faults off the JIT's thread. The steps are small, as each holds up its mmap calls. */
static void perfspew__prefault(void) {
    enum { STEP = 64 << 10 };
    for (size_t at = 0; at < PERFSPEW__RING_SIZE && !PERFSPEW__GET(perfspew__.closing); at += STEP) {
        pthread_mutex_lock(&perfspew__.link);
        if (perfspew__.ring)
            perfspew__syscall(SYS_madvise, (char *)perfspew__.ring + PERFSPEW__RING_HEADER + at, (long)STEP, (long)PERFSPEW__POPULATE_WRITE);
        pthread_mutex_unlock(&perfspew__.link);
    }
}

/* A process ends with its last thread, which the watcher must not prevent. The answer to this flush wakes it. */
static void perfspew__starter_ended(void *unused) {
    (void)unused;
    PERFSPEW__SET(perfspew__.orphaned, 1);
    pthread_mutex_lock(&perfspew__.link);
    perfspew__send(perfspew__.socket, PERFSPEW__FLUSH, NULL, 0, -1);
    pthread_mutex_unlock(&perfspew__.link);
}

/* Says whether the only other thread is a main thread that has ended. */
static int perfspew__alone(void) {
    char stat[1024] = "", state = 0;
    int threads = 0;
    FILE *file = PERFSPEW__GET(perfspew__.orphaned) ? fopen("/proc/self/stat", "re") : NULL;
    if (!file) return 0;
    const char *fields = fread(stat, 1, sizeof stat - 1, file) ? strrchr(stat, ')') : NULL;
    fclose(file);
    return fields && sscanf(fields, ") %c %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %d", &state, &threads) == 2 &&
           state == 'Z' && threads == 2;
}

/* Follows the daemon. With none, it looks again soon at first, then ever less often. */
static void *perfspew__watch(void *unused) {
    long pause = PERFSPEW__MS;
    perfspew__prefault();
    for (int error = 0; error != -EPROTO && !PERFSPEW__GET(perfspew__.closing) && !perfspew__alone();) {
        if (!perfspew__.connected) {
            PERFSPEW__SET(perfspew__.welcomed, 0);
            __atomic_fetch_add(&perfspew__.attempts, 1, __ATOMIC_SEQ_CST);
            perfspew__pause(pause);
            pause += pause < (perfspew_mode() ? 40 : 400) * PERFSPEW__MS ? pause / 4 : 0; /* while on, functions are waiting */
            if (PERFSPEW__GET(perfspew__.closing) || perfspew__connect()) continue;
            perfspew__prefault();
        }
        if (!(error = perfspew__receive(PERFSPEW__GET(perfspew__.orphaned) ? 500 : -1))) {
            pause = PERFSPEW__MS;
            perfspew__replay();
        }
    }
    return unused;
}

/* Connects and starts the watcher. Until a daemon answers, the mode is fallback. */
static int perfspew__start(int fallback) {
    int cancel, error = perfspew__connect();
    if (!error) {
        pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel);
        while (!error && !PERFSPEW__GET(perfspew__.welcomed)) error = perfspew__receive(PERFSPEW__PATIENCE / PERFSPEW__MS);
        pthread_setcancelstate(cancel, &cancel);
        fallback = PERFSPEW_SRC; /* there is a daemon, and it will read the ring later */
    }
    if (error) perfspew__set_mode(error != -EPROTO && fallback && !perfspew__need_ring() ? fallback : PERFSPEW_OFF);
    if (error == -EPROTO) return error;
    if (error == -ETIMEDOUT) {
        pthread_mutex_lock(&perfspew__.publish);
        perfspew__.stalled = PERFSPEW__PATIENCE;
        perfspew__.stalled_at = PERFSPEW__GET(perfspew__.progress);
        pthread_mutex_unlock(&perfspew__.publish);
        error = 0;
    }

    PERFSPEW__SET(perfspew__.orphaned, 0);
    pthread_setspecific(perfspew__.starter, &perfspew__);
    uint64_t all[16], old[16]; /* a sigset_t each */
    perfspew__sigfillset(all);
    perfspew__sigmask(PERFSPEW__SIG_SETMASK, all, old);
    int failed = pthread_create(&perfspew__.watcher, NULL, perfspew__watch, NULL);
    perfspew__sigmask(PERFSPEW__SIG_SETMASK, old, NULL);
    perfspew__.watching = !failed;
    if (failed) perfspew__fail(PERFSPEW__LOCAL, failed, "cannot start a thread (%s); a restarted daemon will be missed", strerror(failed));
    return error;
}

static void perfspew__close_fds(void) {
    perfspew__close_fd(&perfspew__.socket);
    perfspew__close_fd(&perfspew__.ring_fd);
    for (; perfspew__.share_count; perfspew__.share_count--) perfspew__close_fd(&perfspew__.shares[perfspew__.share_count - 1].fd);
}

static void perfspew__stop(void) {
    pthread_mutex_lock(&perfspew__.link);
    PERFSPEW__SET(perfspew__.closing, 1);
    shutdown(perfspew__.socket, SHUT_RDWR);
    pthread_mutex_unlock(&perfspew__.link);
    perfspew__syscall(SYS_futex, &perfspew__.closing, (long)PERFSPEW__FUTEX_WAKE, 8L);
    if (perfspew__.watching) pthread_join(perfspew__.watcher, NULL);
    PERFSPEW__SET(perfspew__mode, PERFSPEW_OFF);
    PERFSPEW__SET(perfspew__.welcomed, 0);

    pthread_mutex_lock(&perfspew__.publish);
    pthread_mutex_lock(&perfspew__.link);
    perfspew__free_ring();
    perfspew__close_fds();
    PERFSPEW__SET(perfspew__.closing, 0);
    pthread_mutex_unlock(&perfspew__.link);
    pthread_mutex_unlock(&perfspew__.publish);
    perfspew__.opens = perfspew__.watching = perfspew__.connected = perfspew__.has_ring = 0;
}

/* Forks ---------------------------------------------------------------------- */

/* Drops what is the parent's. Other threads may have been anywhere, so it takes no lock. */
static void perfspew__disown(void) {
    for (int i = 0; i < perfspew__.share_count; i++)
        (void)!mmap(perfspew__.shares[i].memory, perfspew__.shares[i].size, PROT_READ | PROT_WRITE,
                    MAP_PRIVATE | MAP_FIXED | PERFSPEW__MAP_ANONYMOUS, -1, 0);
    if (perfspew__.self.token) {
        perfspew__.parent = perfspew__.self;
        perfspew__.parent.forked = perfspew__.latest;
        perfspew__.self.token = 0;
    }
    perfspew__.ring = NULL; /* it is not mapped here */
    perfspew__.size = 0;
    perfspew__.watching = perfspew__.connected = perfspew__.has_ring = perfspew__.closing = perfspew__.replaying = perfspew__.welcomed = 0;
    memset(&perfspew__.life, 0, sizeof perfspew__.life);
    memset(&perfspew__.publish, 0, sizeof perfspew__.publish);
    memset(&perfspew__.link, 0, sizeof perfspew__.link);
    /* The child connects at its first call, so the mode must let that call through. */
    if (!perfspew__.fork_mode) perfspew__.fork_mode = 1 + perfspew_mode();
    if (perfspew__.opens && !perfspew_mode()) PERFSPEW__SET(perfspew__mode, PERFSPEW_SRC);
}

static void perfspew__in_child(void) {
    perfspew__disown();
    perfspew__close_fds();
    *perfspew__.unforked = 0;
}

static void perfspew__after_fork(void) {
    int state = 0;
    if (!__atomic_compare_exchange_n(perfspew__.unforked, &state, 1, 0, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST)) {
        while (PERFSPEW__GET(*perfspew__.unforked) != 2) perfspew__pause(PERFSPEW__MS / 10);
        return;
    }
    if (!perfspew__.fork_mode) { /* a raw clone ran no handler; the descriptors' numbers may be reused by now */
        perfspew__disown();
        perfspew__.socket = perfspew__.ring_fd = -1;
        perfspew__.share_count = 0;
    }
    int mode = perfspew__.fork_mode - 1;
    perfspew__.fork_mode = 0;
    if (perfspew__.parent.token) perfspew__.latest = perfspew__.parent.connected = perfspew__now();
    if (perfspew__.opens) perfspew__start(mode);
    PERFSPEW__SET(*perfspew__.unforked, 2);
}

/* Opening and closing -------------------------------------------------------- */

static void perfspew__initialise(void) {
    static int without_wipe;
    void *page = mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | PERFSPEW__MAP_ANONYMOUS, -1, 0);
    int *unforked = page == MAP_FAILED ? &without_wipe : (int *)page;
    perfspew__syscall(SYS_madvise, page, 1L, (long)PERFSPEW__WIPEONFORK);
    *unforked = 2;
    perfspew__.socket = perfspew__.ring_fd = -1;
    PERFSPEW__SET(perfspew__.unforked, unforked);
    pthread_key_create(&perfspew__.starter, perfspew__starter_ended);
    pthread_atfork(NULL, NULL, perfspew__in_child);
}

int perfspew_open(const char *path) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, perfspew__initialise);
    perfspew__check_fork();
    if (!path || !*path) path = getenv("PERFSPEW_SOCKET");
    if (perfspew__length(path) >= sizeof perfspew__.path)
        return perfspew__fail(PERFSPEW__NO_DAEMON, ENAMETOOLONG, "the socket's path is over 107 bytes; use a shorter one");

    pthread_mutex_lock(&perfspew__.life);
    pthread_mutex_lock(&perfspew__.publish);
    int working = perfspew__.ring != NULL, error = 0;
    pthread_mutex_unlock(&perfspew__.publish);
    if (!working) {
        int others = strcmp(perfspew__.path, path ? path : "") ? 0 : perfspew__.opens; /* who still wait for this daemon */
        if (perfspew__.opens) perfspew__stop();
        strcpy(perfspew__.path, path ? path : "");
        perfspew__.opens = others + 1;
        error = perfspew__start(PERFSPEW_OFF);
    } else {
        perfspew__.opens++;
    }
    pthread_mutex_unlock(&perfspew__.life);
    return error;
}

void perfspew_close(void) {
    if (perfspew__.fork_mode) { /* a child that never called need not connect now */
        if (perfspew__.opens && --perfspew__.opens == 0) PERFSPEW__SET(perfspew__mode, PERFSPEW_OFF);
        return;
    }
    perfspew_flush();
    pthread_mutex_lock(&perfspew__.life);
    if (perfspew__.opens && --perfspew__.opens == 0) perfspew__stop();
    pthread_mutex_unlock(&perfspew__.life);
}

void perfspew_on_replay(void (*replay)(void *), void *context) {
    pthread_mutex_lock(&perfspew__.link);
    perfspew__.replay = replay;
    perfspew__.replay_context = context;
    pthread_mutex_unlock(&perfspew__.link);
}

void perfspew_on_error(void (*report)(const char *)) { perfspew__.report = report; }

void *perfspew_share(uint32_t kind, size_t size) {
    void *memory = NULL;
    int fd;
    perfspew__check_fork();
    pthread_mutex_lock(&perfspew__.life);
    pthread_mutex_lock(&perfspew__.link);
    int i = perfspew__.share_count;
    if (perfspew__.opens && i < PERFSPEW__MAX_SHARES && (memory = perfspew__map_memfd("perfspew-share", size, size, &fd))) {
        perfspew__.shares[i].kind = kind;
        perfspew__.shares[i].fd = fd;
        perfspew__.shares[i].memory = memory;
        perfspew__.shares[i].size = size;
        PERFSPEW__SET(perfspew__.share_count, i + 1);
        perfspew__offer(PERFSPEW__SHARE, &kind, 4, fd);
    }
    pthread_mutex_unlock(&perfspew__.link);
    pthread_mutex_unlock(&perfspew__.life);
    return memory;
}

/* The recorder --------------------------------------------------------------- */

/* A recorder's buffers. TEXTS holds NUL-terminated strings, which the others give by offset. */
enum { PERFSPEW__TEXTS, PERFSPEW__FILES, PERFSPEW__FRAMES, PERFSPEW__SOURCE_ENTRIES, PERFSPEW__IR_ENTRIES, PERFSPEW__NODE_ENTRIES,
       PERFSPEW__IR_TEXT, PERFSPEW__PASSES, PERFSPEW__UNWIND, PERFSPEW__RANGES,
       PERFSPEW__EXTENSIONS, PERFSPEW__MORE_LINES, PERFSPEW__MORE_TEXT, PERFSPEW__BUFFERS };
/* A line of a further IR, whose extension is an offset in TEXTS. */
typedef struct { uint32_t extension, offset, start, size; } perfspew__more_line;
typedef struct { uint32_t offset, name; } perfspew__range;

#define PERFSPEW__ITEMS(r, buffer, type) ((type *)(void *)(r)->buffers[buffer].data)
#define PERFSPEW__COUNT(r, buffer, type) ((r)->buffers[buffer].size / sizeof(type))

/* Appends bytes. Without memory, it turns the recorder off until the save reports that. */
PERFSPEW__HOT void perfspew__add(perfspew_recorder *r, int buffer, const void *bytes, size_t size) {
    perfspew__buffer *b = &r->buffers[buffer];
    if (__builtin_expect(size > b->capacity - b->size, 0)) {
        size_t capacity = 2 * (b->size + size) + 256;
        void *data = size <= PERFSPEW__MAX_FRAME && b->size <= PERFSPEW__MAX_FRAME ? realloc(b->data, capacity) : NULL;
        if (!data) {
            r->failed = 1;
            r->mode = PERFSPEW_OFF;
            return;
        }
        b->data = (unsigned char *)data;
        b->capacity = capacity;
    }
    if (size) memcpy(b->data + b->size, bytes, size);
    b->size += size;
}

static void perfspew__add_string(perfspew_recorder *r, int buffer, const char *s) { perfspew__add(r, buffer, s, perfspew__length(s)); }

/* Stores two strings as one, and returns its offset in TEXTS. */
static uint32_t perfspew__keep(perfspew_recorder *r, const char *prefix, const char *s) {
    uint32_t at = (uint32_t)r->buffers[PERFSPEW__TEXTS].size;
    perfspew__add_string(r, PERFSPEW__TEXTS, prefix);
    perfspew__add_string(r, PERFSPEW__TEXTS, s);
    perfspew__add(r, PERFSPEW__TEXTS, "", 1);
    return at;
}

static const char *perfspew__kept(const perfspew_recorder *r, uintptr_t at) { return PERFSPEW__ITEMS(r, PERFSPEW__TEXTS, const char) + at; }

/* Until the save, a pointer in FILES or FRAMES holds an offset in TEXTS, as that buffer may move.
 * Only the latest 64 paths are searched, to take constant time; a repeat does no harm. */
static uint32_t perfspew__file(perfspew_recorder *r, const char *file) {
    size_t count = PERFSPEW__COUNT(r, PERFSPEW__FILES, const char *);
    for (size_t i = count; i-- > 0 && i + 64 >= count && !r->failed;)
        if (!strcmp(perfspew__kept(r, (uintptr_t)PERFSPEW__ITEMS(r, PERFSPEW__FILES, const char *)[i]), file ? file : "")) return (uint32_t)i;
    const char *at = (const char *)(uintptr_t)perfspew__keep(r, NULL, file);
    perfspew__add(r, PERFSPEW__FILES, &at, sizeof at);
    return (uint32_t)count;
}

static uint32_t perfspew__offset(const perfspew_recorder *r, uint32_t offset) { return offset > r->start ? offset - r->start : 0; }

static void perfspew__add_entry(perfspew_recorder *r, int buffer, uint32_t offset, uint32_t file, uint32_t line, uint32_t column) {
    perfspew_entry entry = {perfspew__offset(r, offset), line, column, file, file > INT32_MAX ? 0 : r->frame};
    perfspew__add(r, buffer, &entry, sizeof entry);
}

void perfspew_reset(perfspew_recorder *r) {
    r->mode = r->failed = 0;
    r->size = r->frame = r->ir_lines = 0;
    for (int i = 0; i < PERFSPEW__BUFFERS; i++) r->buffers[i].size = 0;
}

void perfspew_free(perfspew_recorder *r) {
    for (int i = 0; i < PERFSPEW__BUFFERS; i++) free(r->buffers[i].data);
    memset(r, 0, sizeof *r);
}

void perfspew_start(perfspew_recorder *r, const perfspew_tier *tier, uint32_t offset) {
    static const perfspew_tier none = {NULL, NULL, NULL, 0};
    perfspew_reset(r);
    r->tier = tier ? tier : &none;
    r->start = offset;
    /* A function that is saved after spewing comes on still gets its name. */
    r->mode = perfspew_mode() ? perfspew_mode() : PERFSPEW_FUNC;
}

void perfspew_end(perfspew_recorder *r, uint32_t offset) { r->size = perfspew__offset(r, offset); }

void perfspew_record_line(perfspew_recorder *r, uint32_t offset, const char *file, uint32_t line, uint32_t column) {
    if (r->mode >= PERFSPEW_SRC) perfspew__add_entry(r, PERFSPEW__SOURCE_ENTRIES, offset, perfspew__file(r, file), line, column);
}

void perfspew_enter_inline(perfspew_recorder *r, const char *function, const char *file, uint32_t line, uint32_t column) {
    if (r->mode < PERFSPEW_SRC) return;
    perfspew_frame frame = {NULL, r->frame, perfspew__file(r, file), line, column};
    frame.name = (const char *)(uintptr_t)perfspew__keep(r, NULL, function);
    perfspew__add(r, PERFSPEW__FRAMES, &frame, sizeof frame);
    r->frame = (uint32_t)PERFSPEW__COUNT(r, PERFSPEW__FRAMES, perfspew_frame);
}

void perfspew_leave_inline(perfspew_recorder *r) {
    if (r->frame) r->frame = PERFSPEW__ITEMS(r, PERFSPEW__FRAMES, perfspew_frame)[r->frame - 1].parent;
}

static void perfspew__add_line(perfspew_recorder *r, int buffer, const char *text, const char *operands) {
    perfspew__buffer *ir = &r->buffers[buffer];
    size_t at = ir->size;
    perfspew__add_string(r, buffer, text);
    if (r->mode >= PERFSPEW_IR_OPS && operands && *operands) {
        perfspew__add(r, buffer, " ", 1);
        perfspew__add_string(r, buffer, operands);
    }
    for (; at < ir->size; at++)
        if (ir->data[at] == '\n') ir->data[at] = ' ';
    perfspew__add(r, buffer, "\n", 1);
}

static void perfspew__add_ir(perfspew_recorder *r, uint32_t offset, const char *text, const char *operands) {
    perfspew__add_line(r, PERFSPEW__IR_TEXT, text, operands);
    perfspew__add_entry(r, PERFSPEW__IR_ENTRIES, offset, PERFSPEW_IR_FILE, ++r->ir_lines, 0);
}

static const char *perfspew__opcode(const perfspew_recorder *r, uint32_t opcode, char number[16]) {
    if (opcode < r->tier->opcode_count && r->tier->opcodes[opcode]) return r->tier->opcodes[opcode];
    snprintf(number, 16, "op%u", (unsigned)opcode);
    return number;
}

void perfspew_record_op(perfspew_recorder *r, uint32_t offset, uint32_t opcode, const char *operands) {
    char number[16];
    if (r->mode >= PERFSPEW_IR) perfspew__add_ir(r, offset, perfspew__opcode(r, opcode, number), operands);
}

void perfspew_record_text(perfspew_recorder *r, uint32_t offset, const char *text) {
    if (r->mode >= PERFSPEW_IR) perfspew__add_ir(r, offset, text, NULL);
}

void perfspew_record_text_in(perfspew_recorder *r, const char *extension, uint32_t offset, const char *text) {
    if (r->mode < PERFSPEW_IR) return;
    if (!strcmp(extension ? extension : "", r->tier->extension ? r->tier->extension : "")) {
        perfspew_record_text(r, offset, text);
        return;
    }
    size_t i = 0, count = PERFSPEW__COUNT(r, PERFSPEW__EXTENSIONS, uint32_t);
    const uint32_t *known = PERFSPEW__ITEMS(r, PERFSPEW__EXTENSIONS, uint32_t);
    while (i < count && strcmp(perfspew__kept(r, known[i]), extension ? extension : "")) i++;
    perfspew__more_line line = {i < count ? known[i] : perfspew__keep(r, NULL, extension), offset,
                                (uint32_t)r->buffers[PERFSPEW__MORE_TEXT].size, (uint32_t)perfspew__length(text) + 1};
    if (i == count) perfspew__add(r, PERFSPEW__EXTENSIONS, &line.extension, sizeof line.extension);
    perfspew__add_line(r, PERFSPEW__MORE_TEXT, text, NULL);
    perfspew__add(r, PERFSPEW__MORE_LINES, &line, sizeof line);
}

/* Starts a section in PASSES that has a name and then size bytes. */
static void perfspew__begin_named(perfspew_recorder *r, int type, const char *name, size_t size) {
    uint32_t length = (uint32_t)perfspew__length(name);
    uint64_t header = perfspew__header((uint64_t)type, 4 + length + size);
    perfspew__add(r, PERFSPEW__PASSES, &header, 8);
    perfspew__add(r, PERFSPEW__PASSES, &length, 4);
    perfspew__add_string(r, PERFSPEW__PASSES, name);
}

void perfspew_record_pass(perfspew_recorder *r, const char *pass, const char *json) {
    if (r->mode != PERFSPEW_IR_GRAPH) return;
    perfspew__begin_named(r, PERFSPEW__PASS, pass, perfspew__length(json));
    perfspew__add_string(r, PERFSPEW__PASSES, json);
}

void perfspew_record_node(perfspew_recorder *r, uint32_t offset, uint32_t id) {
    if (r->mode == PERFSPEW_IR_GRAPH) perfspew__add_entry(r, PERFSPEW__NODE_ENTRIES, offset, PERFSPEW_IR_FILE, id, 0);
}

void perfspew_record_cfi(perfspew_recorder *r, const void *cfi, size_t size) {
    if (r->mode) perfspew__add(r, PERFSPEW__UNWIND, cfi, size);
}

/* Names the range that ends at offset. It starts where the function ended so far. */
static void perfspew__end_range(perfspew_recorder *r, uint32_t offset, const char *prefix, const char *name) {
    if (!r->mode) return;
    perfspew__range range = {r->size, perfspew__keep(r, prefix, name)};
    perfspew__add(r, PERFSPEW__RANGES, &range, sizeof range);
    perfspew_end(r, offset);
}

void perfspew_record_range(perfspew_recorder *r, uint32_t offset, const char *name) { perfspew__end_range(r, offset, NULL, name); }
void perfspew_record_wrapper(perfspew_recorder *r, uint32_t offset, const char *name) { perfspew__end_range(r, offset, "VMWrapper: ", name); }

/* Starts a name in TEXTS with "Tier: ", and returns its offset. */
static uint32_t perfspew__begin_name(perfspew_recorder *r) {
    uint32_t at = (uint32_t)r->buffers[PERFSPEW__TEXTS].size;
    perfspew__add_string(r, PERFSPEW__TEXTS, r->tier->name);
    if (perfspew__length(r->tier->name)) perfspew__add(r, PERFSPEW__TEXTS, ": ", 2);
    return at;
}

void perfspew_record_handler(perfspew_recorder *r, uint32_t offset, uint32_t opcode) {
    char number[16];
    if (!r->mode) return;
    perfspew__range range = {perfspew__offset(r, offset), perfspew__begin_name(r)};
    perfspew__keep(r, NULL, perfspew__opcode(r, opcode, number));
    perfspew__add(r, PERFSPEW__RANGES, &range, sizeof range);
    perfspew_record_op(r, offset, opcode, NULL);
}

/* Adds ":n" to TEXTS. snprintf would take as long as the rest of a save. */
static void perfspew__add_number(perfspew_recorder *r, uint32_t n) {
    char digits[11], *at = digits + sizeof digits;
    do *--at = (char)('0' + n % 10); while (n /= 10);
    *--at = ':';
    perfspew__add(r, PERFSPEW__TEXTS, at, (size_t)(digits + sizeof digits - at));
}

static uint32_t perfspew__keep_name(perfspew_recorder *r, const perfspew_name *name) {
    uint32_t at = perfspew__begin_name(r);
    size_t stub = perfspew__length(name->stub), function = perfspew__length(name->function), file = perfspew__length(name->file);
    perfspew__add(r, PERFSPEW__TEXTS, name->stub, stub);
    if (stub && (function || file)) perfspew__add(r, PERFSPEW__TEXTS, " : ", 3);
    if (!stub || function || file) perfspew__add_string(r, PERFSPEW__TEXTS, function ? name->function : "*");
    if (file) {
        perfspew__add(r, PERFSPEW__TEXTS, " (", 2);
        perfspew__add(r, PERFSPEW__TEXTS, name->file, file);
        perfspew__add_number(r, name->line);
        perfspew__add_number(r, name->column);
    }
    perfspew__keep(r, NULL, file ? ")" : "");
    return at;
}

static int perfspew__finish(perfspew_recorder *r, int error) {
    if (r->failed) error = perfspew__fail(PERFSPEW__LOCAL, ENOMEM, "skipped a function: out of memory in the recorder");
    perfspew_reset(r);
    return error;
}

/* Encodes each further IR, and adds its entries after the source's. Their files count down from file. */
static void perfspew__add_more_irs(perfspew_recorder *r, uint32_t file) {
    const perfspew__more_line *lines = PERFSPEW__ITEMS(r, PERFSPEW__MORE_LINES, perfspew__more_line);
    size_t count = PERFSPEW__COUNT(r, PERFSPEW__MORE_LINES, perfspew__more_line);
    for (size_t n = 0; n < PERFSPEW__COUNT(r, PERFSPEW__EXTENSIONS, uint32_t); n++, file--) {
        uint32_t extension = PERFSPEW__ITEMS(r, PERFSPEW__EXTENSIONS, uint32_t)[n], number = 0;
        size_t size = 0;
        for (size_t i = 0; i < count; i++) size += lines[i].extension == extension ? lines[i].size : 0;
        perfspew__begin_named(r, PERFSPEW__MORE_IR, perfspew__kept(r, extension), size);
        for (size_t i = 0; i < count; i++) {
            if (lines[i].extension != extension) continue;
            perfspew__add(r, PERFSPEW__PASSES, r->buffers[PERFSPEW__MORE_TEXT].data + lines[i].start, lines[i].size);
            perfspew__add_entry(r, PERFSPEW__SOURCE_ENTRIES, lines[i].offset, file, ++number, 0);
        }
    }
}

/* Gives the dump, which has one line table for a function, the richest that was recorded: the
 * graph's, or else the tier's own IR. The others go beside it. */
static void perfspew__add_views(perfspew_recorder *r, perfspew_function *f, perfspew__extra *extra) {
    const perfspew__buffer *text = &r->buffers[PERFSPEW__IR_TEXT], *ir_entries = &r->buffers[PERFSPEW__IR_ENTRIES];
    int graph = r->buffers[PERFSPEW__PASSES].size != 0, nodes = graph && r->buffers[PERFSPEW__NODE_ENTRIES].size;
    size_t sources = PERFSPEW__COUNT(r, PERFSPEW__SOURCE_ENTRIES, perfspew_entry);
    uint32_t file = PERFSPEW_IR_FILE - 1;
    if (graph || r->ir_lines) f->ir_extension = r->tier->extension;
    if (graph && r->ir_lines) { /* the graph has the place of the first IR */
        perfspew__begin_named(r, PERFSPEW__MORE_IR, r->tier->extension, text->size);
        perfspew__add(r, PERFSPEW__PASSES, text->data, text->size);
        for (uint32_t i = 0; i < r->ir_lines; i++) PERFSPEW__ITEMS(r, PERFSPEW__IR_ENTRIES, perfspew_entry)[i].file = file;
        if (nodes) perfspew__add(r, PERFSPEW__SOURCE_ENTRIES, ir_entries->data, ir_entries->size);
        file--;
    } else {
        f->ir = (const char *)text->data;
        f->ir_size = text->size;
    }
    perfspew__add_more_irs(r, file);
    extra->others = PERFSPEW__ITEMS(r, PERFSPEW__SOURCE_ENTRIES, perfspew_entry);
    extra->other_count = PERFSPEW__COUNT(r, PERFSPEW__SOURCE_ENTRIES, perfspew_entry);
    if (nodes || r->ir_lines) {
        int entries = nodes ? PERFSPEW__NODE_ENTRIES : PERFSPEW__IR_ENTRIES;
        f->entries = PERFSPEW__ITEMS(r, entries, perfspew_entry);
        f->entry_count = PERFSPEW__COUNT(r, entries, perfspew_entry);
    } else if (sources) {
        f->entries = extra->others;
        f->entry_count = sources;
        extra->others += sources;
        extra->other_count -= sources;
    }
}

int perfspew_save(perfspew_recorder *r, const perfspew_name *name, const void *code) {
    if (!r->mode || !perfspew_mode()) return perfspew__finish(r, 0);
    uint32_t name_at = perfspew__keep_name(r, name);
    perfspew__extra extra = {NULL, 0, &r->buffers[PERFSPEW__PASSES], NULL, 0};
    perfspew_function f;
    memset(&f, 0, sizeof f);
    if (!r->failed) perfspew__add_views(r, &f, &extra);
    if (r->failed) return perfspew__finish(r, 0);

    f.name = perfspew__kept(r, name_at);
    f.address = f.code = code;
    f.size = r->size;
    f.cfi = r->buffers[PERFSPEW__UNWIND].data;
    f.cfi_size = r->buffers[PERFSPEW__UNWIND].size;
    const char **files = PERFSPEW__ITEMS(r, PERFSPEW__FILES, const char *);
    perfspew_frame *frames = PERFSPEW__ITEMS(r, PERFSPEW__FRAMES, perfspew_frame);
    f.files = files;
    f.file_count = PERFSPEW__COUNT(r, PERFSPEW__FILES, const char *);
    f.frames = frames;
    f.frame_count = PERFSPEW__COUNT(r, PERFSPEW__FRAMES, perfspew_frame);
    for (size_t i = 0; i < f.file_count; i++) files[i] = perfspew__kept(r, (uintptr_t)files[i]);
    for (size_t i = 0; i < f.frame_count; i++) frames[i].name = perfspew__kept(r, (uintptr_t)frames[i].name);
    return perfspew__finish(r, perfspew__load(&f, &extra));
}

int perfspew_save_ranges(perfspew_recorder *r, const void *code) {
    const perfspew__range *ranges = PERFSPEW__ITEMS(r, PERFSPEW__RANGES, perfspew__range);
    size_t count = r->failed ? 0 : PERFSPEW__COUNT(r, PERFSPEW__RANGES, perfspew__range);
    int error = 0;
    for (size_t i = 0; i < count; i++) {
        uint32_t start = ranges[i].offset, end = i + 1 < count ? ranges[i + 1].offset : r->size;
        int result = perfspew_load(perfspew__kept(r, ranges[i].name), (const char *)code + start, end > start ? end - start : 0);
        if (!error) error = result;
    }
    return perfspew__finish(r, error);
}

#ifdef __cplusplus
}
#endif
#endif /* PERFSPEW_IMPLEMENTATION */
