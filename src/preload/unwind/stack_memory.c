#include "preload/unwind/stack_memory.h"

#include <pthread.h>

#include "base/os.h"

enum {
	/* The kernel maps more than this for the first thread, and libc for every other. */
	SURE_FIRST_STACK_BYTES = 64 << 10,
	SURE_THREAD_STACK_BYTES = 8 << 10,
	/* Further down, a stack pointer is taken for a fiber's. */
	DEEPEST_STACK_BYTES = 16 << 20,
	/* On a stack of unknown size, an address further up than this is taken for garbage. */
	LARGEST_FRAME_BYTES = 256 << 10,
	/* An interrupted function may keep registers just below its stack pointer. */
	RED_ZONE_BYTES = 128,
};

extern void *__libc_stack_end;

/* libc puts a thread's descriptor at the top of its stack, except for the first thread. */
void stack_bounds_init(struct stack_bounds *bounds, bool is_first_thread)
{
	uintptr_t top = is_first_thread ? (uintptr_t)__libc_stack_end : pthread_self();

	top -= top % sizeof(uintptr_t);
	bounds->low = top - (is_first_thread ? SURE_FIRST_STACK_BYTES : SURE_THREAD_STACK_BYTES);
	bounds->most_bytes = DEEPEST_STACK_BYTES;
	bounds->top = top;
}

/* The descriptor takes less than a page of the stack's size. */
void stack_bounds_limit(struct stack_bounds *bounds, uintptr_t stack_bytes)
{
	if (stack_bytes < bounds->most_bytes)
		bounds->most_bytes = stack_bytes - PAGE_BYTES;
}

/* A stack ends in a guard page, so it reaches `sp` only if every page on the way can be read. */
static bool reaches(struct stack_bounds *bounds, uintptr_t sp)
{
	while (sp < bounds->low && bounds->top - sp <= bounds->most_bytes) {
		uintptr_t page = (bounds->low - 1) / PAGE_BYTES * PAGE_BYTES;

		if (os_probe(page) == 0)
			bounds->low = page;
		else
			bounds->most_bytes = bounds->top - bounds->low;
	}
	return sp >= bounds->low && sp < bounds->top;
}

struct stack_memory stack_memory_at(struct stack_bounds *bounds, uintptr_t sp)
{
	uintptr_t start = sp - RED_ZONE_BYTES;

	if (!reaches(bounds, sp))
		return (struct stack_memory){ start, 0, false };
	if (start < bounds->low)
		start = bounds->low;
	return (struct stack_memory){ start, bounds->top - start, true };
}

bool stack_memory_extend(struct stack_memory *memory, uintptr_t address)
{
	uintptr_t page = address / PAGE_BYTES * PAGE_BYTES;

	/* A frame may have a word on the page before, so one page back is allowed too. */
	if (memory->is_own || address + PAGE_BYTES - memory->start > LARGEST_FRAME_BYTES ||
	    os_probe(page) != 0)
		return false;
	*memory = (struct stack_memory){ page, PAGE_BYTES, false };
	return true;
}
