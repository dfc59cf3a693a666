/* With an argument, prints a line and waits for one. Then each of 8 threads, of
 * which half were there before, spins for 100 ms of its own time. The main
 * thread exits first. */
#define _GNU_SOURCE
#include <pthread.h>
#include <stdio.h>
#include <time.h>

static pthread_barrier_t go;

static void *spin(void *name) {
    pthread_setname_np(pthread_self(), name);
    pthread_barrier_wait(&go);
    struct timespec used;
    do {
        for (volatile int i = 0; i < 200000; i++) {}
        clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    } while (used.tv_nsec < 100000000);
    return NULL;
}

int main(int argc, char **argv) {
    pthread_t thread;
    pthread_barrier_init(&go, NULL, 8);
    for (int i = 0; i < 4; i++) pthread_create(&thread, NULL, spin, "early");
    if (argc > 1) {
        puts(argv[1]);
        fflush(stdout);
        getchar();
    }
    for (int i = 0; i < 4; i++) pthread_create(&thread, NULL, spin, "late");
    pthread_exit(NULL);
}
