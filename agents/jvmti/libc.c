/* The agent is linked without a C library, so that a JVM on any glibc or on musl can load it.
 * These are the two calls for which the name alone does not find the right function. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <stddef.h>

typedef void (*handler)(void);

/* glibc links pthread_atfork into each program, and exports only what it calls. */
extern int __register_atfork(handler prepare, handler parent, handler child, void *library) __attribute__((weak));

int pthread_atfork(handler prepare, handler parent, handler child) {
	if (__register_atfork) return __register_atfork(prepare, parent, child, NULL);
	int (*musl)(handler, handler, handler) = (int (*)(handler, handler, handler))dlsym(RTLD_DEFAULT, "pthread_atfork");
	return musl ? musl(prepare, parent, child) : ENOSYS;
}

/* A name without a version gets glibc's oldest realpath, which cannot allocate its result. dlsym gives the newest. */
char *realpath(const char *path, char *result) {
	return ((char *(*)(const char *, char *))dlsym(RTLD_DEFAULT, "realpath"))(path, result);
}
