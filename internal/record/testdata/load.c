/* Loads a library as a JVM loads an agent. */
#include <dlfcn.h>
#include <stdio.h>

int main(int argc, char **argv) {
	void *library = argc > 1 ? dlopen(argv[1], RTLD_NOW) : NULL;
	puts(library && dlsym(library, "Agent_OnLoad") ? "loaded" : dlerror());
	return 0;
}
