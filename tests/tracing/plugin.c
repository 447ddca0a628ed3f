/* A library that leaks as it is loaded. */
#include <stdlib.h>

static __attribute__((constructor)) void leak_in_plugin(void)
{
	static void *volatile last;

	for (int i = 0; i < 400; i++)
		last = malloc(50000);
	(void)last;
}

__attribute__((visibility("default"))) int call_back(void (*function)(void));

int call_back(void (*function)(void))
{
	function();
	return 1;
}
