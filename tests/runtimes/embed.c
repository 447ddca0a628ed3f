/*
 * Usage: embed LIBRARY SCRIPT...
 * Loads Python late, and runs each script in an interpreter that is started anew. The scripts "sub"
 * and "unload" put the next in a subinterpreter, and in a library that is loaded anew.
 */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void *library;

static void *find(const char *name)
{
	void *function = library ? dlsym(library, name) : NULL;

	if (!function) {
		fprintf(stderr, "%s\n", dlerror());
		exit(1);
	}
	return function;
}

static __attribute__((noinline)) void run_script(const char *script)
{
	if (((int (*)(const char *))find("PyRun_SimpleString"))(script))
		exit(1);
}

static void run_in_subinterpreter(const char *script)
{
	void *first = ((void *(*)(void))find("PyThreadState_Get"))();
	void *second = ((void *(*)(void))find("Py_NewInterpreter"))();

	run_script(script);
	((void (*)(void *))find("Py_EndInterpreter"))(second);
	((void *(*)(void *))find("PyThreadState_Swap"))(first);
}

/* Whoever has kept a pointer to the loader's record of the library then follows a wild one. */
static void overwrite_free_blocks(void)
{
	static void *volatile kept;

	for (size_t size = 16; size <= 2048; size += 16)
		for (int i = 0; i < 8; i++)
			kept = memset(malloc(size), 0xaa, size);
	(void)kept;
}

int main(int argc, char **argv)
{
	for (int i = 2; i < argc; i++) {
		if (library && !strcmp(argv[i], "unload")) {
			dlclose(library);
			library = NULL;
			overwrite_free_blocks();
			continue;
		}
		if (!library)
			library = dlopen(argv[1], RTLD_NOW | RTLD_GLOBAL);
		((void (*)(void))find("Py_Initialize"))();
		if (!strcmp(argv[i], "sub"))
			run_in_subinterpreter(argv[++i]);
		else
			run_script(argv[i]);
		((void (*)(void))find("Py_Finalize"))();
	}
	return 0;
}
