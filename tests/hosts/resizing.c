/* Large blocks that the allocator can resize without a copy. The argument is their alignment. */
#include "host.h"

enum { PAGE = 4096, MIB = 1 << 20 };

static char *first_block(size_t size)
{
	size_t alignment = number_argument(0);

	return tallied(alignment ? aligned_alloc(alignment, size) : malloc(size), size);
}

/* The second argument is added to each size. */
static void growth_by_pages(void)
{
	size_t odd_bytes = number_argument(1);
	char *buffer = first_block(PAGE);
	int moves = 0;

	buffer[0] = 'x';
	for (size_t size = 2 * PAGE + odd_bytes; size <= 4 * MIB; size += PAGE) {
		uintptr_t before = (uintptr_t)buffer;

		buffer = tallied(realloc(buffer, size), size);
		moves += (uintptr_t)buffer != before;
		buffer[size - 1] = 1;
	}
	CHECK(buffer[0] == 'x' && moves < 200);
	free(buffer);
}

static void shrinking(void)
{
	char *buffer = memset(first_block(128 * MIB), 'x', 128 * MIB);
	long before = peak_resident_bytes();

	for (size_t size = 127 * MIB; size > 60 * MIB; size -= 30 * MIB + 50) {
		buffer = tallied(realloc(buffer, size), size);
		CHECK(buffer[0] == 'x' && buffer[size - 1] == 'x');
	}
	CHECK(peak_resident_bytes() - before < 16 * MIB);
	free(buffer);
}

SCENES(SCENE(growth_by_pages), SCENE(shrinking));
