/* A JIT that uses only the calls of the release's header. */
#define _GNU_SOURCE
#define PERFSPEW_IMPLEMENTATION
#include "perfspew.h"

int main(void) {
    static const perfspew_tier tier = {"Opt", "lir", NULL, 0};
    char source[4096];
    if (!realpath("app.lua", source) || perfspew_open(NULL)) return 1;
    void *code = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(code, "\x48\xff\xcf\x75\xfb\xc3", 6); /* 1: dec rdi; jnz 1b; ret */
    perfspew_recorder r = {0};
    perfspew_start(&r, &tier, 0);
    perfspew_enter_inline(&r, "step", source, 1, 1);
    perfspew_record_line(&r, 0, source, 2, 1);
    perfspew_record_node(&r, 0, 7);
    perfspew_record_pass(&r, "Fold", "{\"blocks\": [{\"instructions\": [{\"id\": 7, \"opcode\": \"Decrement\"}]}]}");
    perfspew_end(&r, 6);
    perfspew_save(&r, &(perfspew_name){"spin", source, 1, 1, NULL}, code);
    ((void (*)(long))code)(5e8);
    return perfspew_unload(code);
}
