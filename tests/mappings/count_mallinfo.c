/* Preloaded beside the library, it writes a line to stderr for each call of mallinfo2. */
#include <dlfcn.h>
#include <malloc.h>

#include "check.h"

static struct mallinfo2 (*next)(void);

__attribute__((constructor)) static void find_next(void)
{
	*(void **)&next = dlsym(RTLD_NEXT, "mallinfo2");
}

struct mallinfo2 mallinfo2(void)
{
	CHECK(write(STDERR_FILENO, "mallinfo2\n", 10) == 10);
	return next();
}
