/* A library that loses a block while the loader runs its constructor, if it is told to. */
#include <stdlib.h>

static __thread void *volatile per_thread;

static __attribute__((constructor)) void start_plugin(void)
{
	per_thread = getenv("PLUGIN_LEAKS") ? malloc(40) : NULL; /* line: plugin */
	per_thread = NULL;
}
