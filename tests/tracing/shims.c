/* Libraries that define one of the names that an attach hooks. */
#include <dlfcn.h>
#include <stdlib.h>
#include <unistd.h>

#define NEXT(name) ((__typeof__(&(name)))dlsym(RTLD_NEXT, #name))

void *__libc_calloc(size_t count, size_t size);
void __libc_free(void *block);

#if defined(WRAPS_FREE)
void free(void *ptr)
{
	__libc_free(ptr);
}
#elif defined(WRAPS_EXIT)
void _exit(int status)
{
	NEXT(_exit)(status);
	abort();
}
#elif defined(WRAPS_MALLOC)
void *malloc(size_t size)
{
	return NEXT(malloc)(size);
}
#elif defined(CLEARS_BLOCKS)
void *malloc(size_t size)
{
	return __libc_calloc(1, size);
}
#else
int daemon(int nochdir, int noclose)
{
	return nochdir + noclose;
}
#endif
