/*
 * The floor for a design with 8 bytes on each block in place of 16. The block must stay aligned, so
 * the word goes at the end of glibc's chunk, whose size has to be read to find it. It counts
 * nothing.
 */
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *block, size_t size);
void __libc_free(void *block);

enum { WORD = sizeof(uint64_t), CHUNK_FLAGS = 7, IS_MMAPPED = 2 };

static volatile uint64_t *trailer_of(void *block)
{
	uint64_t chunk = ((const uint64_t *)block)[-1];
	size_t usable = (chunk & ~(uint64_t)CHUNK_FLAGS) - (chunk & IS_MMAPPED ? 2 * WORD : WORD);

	return (uint64_t *)((char *)block + usable) - 1;
}

static void *mark(void *block, size_t size)
{
	if (block)
		*trailer_of(block) = size;
	return block;
}

void *malloc(size_t size)
{
	return mark(__libc_malloc(size + WORD), size);
}

void *calloc(size_t nmemb, size_t size)
{
	return mark(__libc_calloc(1, nmemb * size + WORD), nmemb * size);
}

void *realloc(void *ptr, size_t size)
{
	return mark(__libc_realloc(ptr, size + WORD), size);
}

void free(void *ptr)
{
	if (ptr)
		(void)*trailer_of(ptr);
	__libc_free(ptr);
}
