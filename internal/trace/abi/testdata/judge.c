/* Runs the calls of cases.h with the probes off, waits for a tracer, and runs
 * them again. It must be linked statically, with --wrap=clock_gettime. */
#include "tinyjit.h"

#include <stdio.h>

static int failures;
static void check(int ok, int number, const char *what) {
    if (!ok) failures++, fprintf(stderr, "case %d: %s changed\n", number, what);
}

#include "cases.h"

/* INTS and FLOATS are the registers that a site must keep, though C need not.
 * forward calls a function without a frame, so stack arguments stay in place.
 * with_registers(code, in, out) calls code with those registers set from in. */
struct { uint64_t return_address; code target; } forwarding;
extern const char forward[], forward_end[];
void with_registers(code, const uint64_t *in, uint64_t *out), trash_registers(void);
uint64_t noise[128];

#define EACH(list, step, op) ".irp r," list "\n" op "\n .set at, at+" step "\n .endr\n"
#if defined(__x86_64__)
enum { WORDS = 8 + 2 * 16 };
#define INTS "rax,rcx,rdx,rsi,rdi,r8,r9,r10"
#define FLOATS "0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15"
#define SET ".set at, 0\n" EACH(INTS, "8", "mov at(%r11), %\\r") EACH(FLOATS, "16", "movups at(%r11), %xmm\\r")
#define GET ".set at, 0\n" EACH(INTS, "8", "mov %\\r, at(%r11)") EACH(FLOATS, "16", "movups %xmm\\r, at(%r11)")
__asm__(".text\n forward: popq forwarding\n call *forwarding+8\n pushq forwarding\n forward_end:\n"
        "trash_registers: mov $noise, %r11\n" SET "ret\n"
        "with_registers: push %rdx\n push %rdi\n mov %rsi, %r11\n" SET "call *(%rsp)\n pop %r11\n pop %r11\n" GET "ret");
#elif defined(__aarch64__)
enum { WORDS = 18 + 2 * 32 };
#define INTS "0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,18,18"
#define FLOATS "0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31"
#define ALL(op) ".set at, 0\n" EACH(INTS, "8", op " x\\r, [x16, #at]") EACH(FLOATS, "16", op " q\\r, [x16, #at]")
#define ADDRESS(name) "movz x16, #:abs_g1:" name "\n movk x16, #:abs_g0_nc:" name "\n"
#define CALLEE_SAVED(op) op " d8, d9, [sp, #32]\n" op " d10, d11, [sp, #48]\n" op " d12, d13, [sp, #64]\n" op " d14, d15, [sp, #80]\n"
#define PUSH "stp x30, x2, [sp, #-96]!\n" CALLEE_SAVED("stp")
#define POP CALLEE_SAVED("ldp") "ldr x30, [sp], #96\n ret\n"
__asm__(".text\n forward:" ADDRESS("forwarding") "str x30, [x16]\n ldr x17, [x16, #8]\n blr x17\n" ADDRESS("forwarding") "ldr x30, [x16]\n forward_end:\n"
        "trash_registers:" PUSH ADDRESS("noise") ALL("ldr") POP
        "with_registers:" PUSH "mov x17, x0\n mov x16, x1\n" ALL("ldr") "blr x17\n ldr x16, [sp, #8]\n" ALL("str") POP);
#else
enum { WORDS = 13 + 20 };
#define INTS "a0,a1,a2,a3,a4,a5,a6,a7,t2,t3,t4,t5,t6"
#define FLOATS "fa0,fa1,fa2,fa3,fa4,fa5,fa6,fa7,ft0,ft1,ft2,ft3,ft4,ft5,ft6,ft7,ft8,ft9,ft10,ft11"
#define ALL(op) ".set at, 0\n" EACH(INTS, "8", op " \\r, at(t0)") EACH(FLOATS, "8", "f" op " \\r, at(t0)")
#define ADDRESS(name) "lui t0, %hi(" name ")\n addi t0, t0, %lo(" name ")\n"
__asm__(".text\n .option push\n .option norelax\n .option norvc\n"
        "forward:" ADDRESS("forwarding") "sd ra, 0(t0)\n ld t1, 8(t0)\n jalr t1\n" ADDRESS("forwarding") "ld ra, 0(t0)\n forward_end:\n"
        "trash_registers:" ADDRESS("noise") ALL("ld") "ret\n"
        "with_registers: addi sp, sp, -16\n sd ra, 0(sp)\n sd a2, 8(sp)\n mv t1, a0\n mv t0, a1\n" ALL("ld")
        "jalr t1\n ld t0, 8(sp)\n" ALL("sd") "ld ra, 0(sp)\n addi sp, sp, 16\n ret\n .option pop");
#endif

/* Every event reads the clock, so the stubs get the worst C code there could be. */
int __real_clock_gettime(clockid_t, struct timespec *);
int __wrap_clock_gettime(clockid_t clock, struct timespec *t) {
    int result = __real_clock_gettime(clock, t);
    trash_registers();
    return result;
}

static code compile_forward(const char *name, const char *signature) {
    perfspew_probe *probe = perfspew_probe_new(name, signature);
    unsigned char *start = begin_function();
    emit_site(probe, PERFSPEW_ENTER);
    emit(forward, (size_t)(forward_end - forward));
    emit_site(probe, PERFSPEW_LEAVE);
    EMIT(RETURN);
    return end_function(name, start, probe);
}

static code compile_all_sites(void) {
    perfspew_probe *probe = perfspew_probe_new("registers", "void()");
    unsigned char *start = begin_function();
    emit_site(probe, PERFSPEW_ENTER), emit_site(probe, PERFSPEW_TAIL);
    emit_site(probe, PERFSPEW_ENTER), emit_site(probe, PERFSPEW_LEAVE);
    EMIT(RETURN);
    return end_function("registers", start, probe);
}

enum { CASES = sizeof cases / sizeof *cases };

static void run(const code *compiled, code all_sites) {
    for (int i = 0; i < CASES; i++) {
        forwarding.target = cases[i].callee;
        cases[i].caller(compiled[i]);
    }
    uint64_t in[WORDS], out[WORDS];
    for (int i = 0; i < WORDS; i++) in[i] = 0x0101010101010101u * (uint64_t)(i + 1);
#if defined(__aarch64__)
    in[17] = in[16]; /* x18 is listed twice, to align the rest */
#endif
    with_registers(all_sites, in, out);
    for (int i = 0; i < WORDS; i++) check(in[i] == out[i], i, "a register");
}

int main(void) {
    static code compiled[CASES];
    memset(noise, 0xa5, sizeof noise);
    for (int i = 0; i < CASES; i++) compiled[i] = compile_tail_call("tail", cases[i].signature, compile_forward("call", cases[i].signature));
    code all_sites = compile_all_sites();

    run(compiled, all_sites);
    puts("ready");
    fflush(stdout);
    getchar();
    run(compiled, all_sites);
    return failures != 0;
}
