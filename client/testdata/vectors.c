/* Makes the calls behind testdata/vectors.txt. Its argument is the vector's name.
 * It is also compiled as C++, and after a system header, as strict C11 allows. */
#include <stdio.h>

#define PERFSPEW_IMPLEMENTATION
#include "perfspew.h"

static const char *const opcodes[] = {"Nop", "Add"};
static const perfspew_tier tier = {"T", "lir", opcodes, 2};

static int everything(void) {
    const char *file = "a";
    perfspew_frame frame = {"g", 0, 0, 2, 3};
    perfspew_entry entries[] = {{0, 4, 5, 0, 1}, {8, 1, 0, PERFSPEW_IR_FILE, 0}};
    perfspew_function f = {"f", (void *)0x2000, NULL, 16, 5, &file, 1, entries, 2, &frame, 1, "Nop", 3, "lir", "\xee", 1, "\x0e\x10", 2, 1};
    return perfspew_load_function(&f);
}

static int recorded(perfspew_recorder *r, const void *code) {
    perfspew_name name = {"f", "a", 1, 2, NULL};
    perfspew_record_line(r, 100, "a", 1, 2);
    perfspew_record_op(r, 100, 1, "r1");
    perfspew_enter_inline(r, "g", "a", 2, 3);
    perfspew_record_line(r, 101, "b", 8, 0);
    perfspew_record_op(r, 101, 9, NULL);
    perfspew_record_node(r, 101, 42);
    perfspew_leave_inline(r);

    perfspew_recorder moved;
    memcpy(&moved, r, sizeof moved);
    memset(r, 0, sizeof *r);
    perfspew_record_line(&moved, 103, "a", 4, 0);
    perfspew_record_text(&moved, 103, "free\ntext");
    perfspew_record_text_in(&moved, "ssa", 101, "v1");
    perfspew_record_pass(&moved, "GVN", "[]");
    perfspew_record_cfi(&moved, "\x0e\x10", 2);
    perfspew_end(&moved, 104);
    int error = perfspew_save(&moved, &name, code);
    perfspew_free(&moved);
    return error;
}

static int emit(const char *vector, perfspew_recorder *r, const void *code) {
    perfspew_line lines[] = {{0, 7, 1}, {3, 9, 0}};
    perfspew_name names[] = {{"f", "a", 1, 2, "Stub"}, {NULL, NULL, 0, 0, "Stub"}, {NULL, "a", 1, 2, NULL}};
    int error = 0;
    if (!strcmp(vector, "plain")) return perfspew_load("empty", code, 0) | perfspew_load("f", code, 4);
    if (!strcmp(vector, "lines")) return perfspew_load_lines("f", code, 4, "/a.c", lines, 2);
    if (!strcmp(vector, "everything")) return everything();
    if (!strcmp(vector, "move")) return perfspew_move((void *)0x2000, code, 4);
    if (!strcmp(vector, "unload")) return perfspew_unload((void *)0x2000);
    if (!strcmp(vector, "notes")) {
        const void *at = (void *)0x2000;
        return perfspew_compiled(at, 9) || perfspew_patch(at, code, 4) || perfspew_event(NULL, "e") || perfspew_unload_because(at, "r");
    }
    if (!strcmp(vector, "names")) {
        for (int i = 0; i < 3; i++) {
            perfspew_start(r, &tier, 100);
            perfspew_end(r, 104);
            error |= perfspew_save(r, &names[i], code);
        }
        return error;
    }
    if (!strcmp(vector, "ranges")) {
        perfspew_record_range(r, 101, "Enter");
        perfspew_record_range(r, 101, "Empty");
        perfspew_record_wrapper(r, 104, "Call");
        return perfspew_save_ranges(r, code);
    }
    if (!strcmp(vector, "handlers")) {
        perfspew_record_handler(r, 100, 0);
        perfspew_record_handler(r, 103, 1);
        perfspew_end(r, 104);
        return perfspew_save_ranges(r, code);
    }
    return recorded(r, code);
}

int main(int argc, char **argv) {
    void *code = mmap((void *)0x100000000, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_FIXED | PERFSPEW__MAP_ANONYMOUS, -1, 0);
    if (argc != 2 || code == MAP_FAILED || perfspew_open(NULL)) return 1;
    memcpy(code, "\x90\x90\x90\xc3", 4);

    perfspew_recorder r;
    memset(&r, 0, sizeof r);
    perfspew_start(&r, &tier, 0); /* abandoned */
    perfspew_record_line(&r, 0, "gone", 1, 1);
    perfspew_record_handler(&r, 0, 0);
    perfspew_start(&r, &tier, 100);
    int error = emit(argv[1], &r, code);
    perfspew_free(&r);
    return error != 0;
}
