/* Preloaded, it compares the stack of each allocation, and prints the result to stderr at exit. */
#include <pthread.h>
#include <stdlib.h>

#include "compare.h"

void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *block, size_t size);

static THREAD_LOCAL volatile bool is_inside;

static void compare(void)
{
	static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

	if (is_inside)
		return;
	is_inside = true;
	pthread_mutex_lock(&mutex);
	if (!comparison.stacks)
		compare_start();
	compare_here();
	pthread_mutex_unlock(&mutex);
	is_inside = false;
}

EXPORT void *malloc(size_t size)
{
	compare();
	return __libc_malloc(size);
}

EXPORT void *calloc(size_t nmemb, size_t size)
{
	compare();
	return __libc_calloc(nmemb, size);
}

EXPORT void *realloc(void *ptr, size_t size)
{
	compare();
	return __libc_realloc(ptr, size);
}

static __attribute__((destructor)) void print_result(void)
{
	is_inside = true;
	compare_print(stderr);
}
