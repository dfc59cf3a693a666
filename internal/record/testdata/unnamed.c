/* Spins in a copy of a function that has no name. With HOOK, it has what a JIT
 * announces its code to debuggers with. */
#include <string.h>
#include <sys/mman.h>

#ifdef HOOK
long __jit_debug_descriptor[3] = {1};
__attribute__((noinline)) void __jit_debug_register_code(void) { __asm__ volatile(""); }
#endif

__attribute__((noinline, no_stack_protector)) static void spin(long n) {
    while (n--) __asm__ volatile("");
}

int main(void) {
    char *code = mmap(0, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(code, (void *)spin, 64);
    __builtin___clear_cache(code, code + 64);
    ((void (*)(long))code)(300000000);
}
