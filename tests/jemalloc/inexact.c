/*
 * Stands in for jemalloc 5.3.1, whose large blocks can be smaller than their size classes. Loaded
 * just before the real jemalloc, it says that each large class is a page larger than it is.
 */
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

int mallctl(const char *name, void *old, size_t *old_size, void *new, size_t new_size);

/* heapledger asks the mallctl of the module that has the malloc. */
void *malloc(size_t size)
{
	static void *(*real)(size_t);

	if (!real)
		real = dlsym(RTLD_NEXT, "malloc");
	return real(size);
}

int mallctl(const char *name, void *old, size_t *old_size, void *new, size_t new_size)
{
	__typeof__(mallctl) *real = dlsym(RTLD_NEXT, "mallctl");
	int error = real(name, old, old_size, new, new_size);

	if (!error && strstr(name, "arenas.lextent.") == name)
		*(size_t *)old += 4096;
	return error;
}
