/* A JIT that tells all that it can of one function: two IRs, a graph, and its history.
 * With an argument, it runs until it is killed, and replays when it is asked to. */
#define _GNU_SOURCE
#define PERFSPEW_IMPLEMENTATION
#include "perfspew.h"

static unsigned char *code;
static char source[4096];

static void describe(const char *function) {
    static const perfspew_tier tier = {"Opt", "lir", NULL, 0};
    perfspew_recorder r = {0};
    perfspew_start(&r, &tier, 0);
    perfspew_enter_inline(&r, "step", source, 1, 1);
    perfspew_record_line(&r, 0, source, 2, 1);
    perfspew_record_text(&r, 0, "CountDown rdi");
    perfspew_record_text_in(&r, "ssa", 0, "v2 = sub v1, 1");
    if (!getenv("NO_NODES")) perfspew_record_node(&r, 0, 7);
    perfspew_record_pass(&r, "Build", "{\"mir\": {\"blocks\": [{\"number\": 0, \"instructions\": [{\"id\": 3, \"opcode\": \"Phi\"}]}]}}");
    perfspew_record_pass(&r, "Fold", "{\"mir\": {\"blocks\": [{\"number\": 0, \"successors\": [0], \"instructions\": "
                                     "[{\"id\": 3, \"opcode\": \"Phi\"}, {\"id\": 7, \"opcode\": \"Decrement\"}]}]}}");
    perfspew_end(&r, 8);
    perfspew_save(&r, &(perfspew_name){function, source, 1, 1, NULL}, code);
    perfspew_free(&r);
}

static void replay(void *unused) { (void)unused, describe("spin"); }

int main(int argc, char **argv) {
    (void)argv;
    if (!realpath("app.lua", source) || perfspew_open(NULL)) return 1;
    code = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(code, "\x48\xff\xcf\x75\xfb\x90\x90\xc3", 8); /* 1: dec rdi; jnz 1b; nop; nop; ret */
    describe("spin");
    perfspew_on_replay(replay, NULL);
    perfspew_compiled(code, 1500000);
    perfspew_patch(memcpy(code + 5, "\x31\xc0", 2), NULL, 2); /* xor eax, eax */
    perfspew_event(code + 3, "guard failed");
    perfspew_event(NULL, "abort: too long");
    if (perfspew_flush() || puts("started") < 0 || fflush(stdout)) return 1;
    do ((void (*)(long))code)(5e8);
    while (argc > 1);
    perfspew_unload_because(code, "deoptimized");
    describe("other");
    return 0;
}
