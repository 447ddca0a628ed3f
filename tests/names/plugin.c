/* Tests build it with several names for its function. */
#include <stdlib.h>

#ifndef HOLDER
#define HOLDER plugin_hold
#endif

void *HOLDER(size_t bytes);
void *plugin_run(size_t bytes);

static void *volatile kept;

__attribute__((noinline)) void *HOLDER(size_t bytes)
{
	kept = malloc(bytes); /* the plugin's block */
	return kept;
}

void *plugin_run(size_t bytes)
{
	kept = HOLDER(bytes);
	return kept;
}
