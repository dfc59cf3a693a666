// A program with each kind of symbol and unwind rule that the tests look for.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static inline int square(int x) { return x * x + rand(); }
static inline int sum(int n) {
	int total = 0;
	for (int i = 0; i < n; i++)
		total += square(i);
	return total;
}

int exported(int n) { return sum(n); }
extern int weak_and_longer(int) __attribute__((weak, alias("exported")));
extern int __underscored_and_longer(int) __attribute__((alias("exported")));
extern int ex(int) __attribute__((alias("exported")));

__attribute__((noinline, used)) static int hidden(int n) { return sum(n + 1) + 1; }

// Nothing calls this, so --gc-sections leaves its DWARF without code.
__attribute__((visibility("hidden"))) int unused(int n) { return sum(n + 2) + sum(n); }

__attribute__((noinline)) int realigned(int n) {
	_Alignas(64) char fixed[64];
	char variable[n];
	snprintf(fixed, sizeof fixed, "%d", n);
	memcpy(variable, fixed, n);
	return puts(variable);
}

__asm__(".text\n.globl sizeless\n.type sizeless,%function\n"
	"sizeless: .cfi_startproc\n nop\n nop\n ret\n .cfi_endproc\n"
	".type after,%function\nafter: nop\n ret\n.size after,.-after\n");

int main(int argc, char **argv) {
	(void)argv;
	return exported(argc) + hidden(argc) + realigned(argc);
}
