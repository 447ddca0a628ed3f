/* Reads words from a stack without faulting, whatever address the walk has come up with. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/compiler.h"

/* What a thread has learnt about its own stack. Only that thread uses it. */
struct stack_bounds {
	uintptr_t top;
	uintptr_t low; /* all from here to the top is readable */
	/* The stack is no deeper. As an address, this could make a lost block look held. */
	uintptr_t most_bytes;
};

void stack_bounds_init(struct stack_bounds *bounds, bool is_first_thread);

/* For a thread with attributes of its own, since its stack may have no guard page to end it. */
void stack_bounds_limit(struct stack_bounds *bounds, uintptr_t stack_bytes);

/* For one walk. */
struct stack_memory {
	uintptr_t start, bytes; /* a word can be read at start + 0 to start + bytes - 1 */
	bool is_own; /* the walk is on the thread's own stack, and not a fiber's or a handler's */
};

/* For the start of a walk, and after each signal frame. */
struct stack_memory stack_memory_at(struct stack_bounds *bounds, uintptr_t sp);

/*
 * On a stack that is not the thread's own, asks the kernel whether a page can be read. If the walk
 * has strayed from that stack, another thread could still unmap the page before it is read.
 */
bool stack_memory_extend(struct stack_memory *memory, uintptr_t address);

static ALWAYS_INLINE bool stack_memory_read(struct stack_memory *memory, uintptr_t address,
					    uintptr_t *word)
{
	if (unlikely(address % sizeof(*word)) ||
	    (unlikely(address - memory->start >= memory->bytes) &&
	     !stack_memory_extend(memory, address)))
		return false;
	// NOLINTNEXTLINE(clang-analyzer-core.NullDereference): the null page is never in the range
	*word = *(const volatile uintptr_t *)address;
	return true;
}
