#include "base/arena.h"

#include <string.h>

#include "base/compiler.h"
#include "base/os.h"

enum { BLOCK_BYTES = 256 << 10 };

struct arena_block {
	struct arena_block *older;
	size_t bytes;
};

void arena_start_with(struct arena *arena, void *memory, size_t bytes)
{
	*arena = (struct arena){ .next = memory, .left_bytes = bytes, .is_dirty = true };
}

static bool add_block(struct arena *arena, size_t wanted_bytes)
{
	size_t bytes = ROUND_UP(wanted_bytes + sizeof(struct arena_block), BLOCK_BYTES);
	struct arena_block *block = os_map(bytes);

	if (!block)
		return false;
	*block = (struct arena_block){ arena->blocks, bytes };
	arena->blocks = block;
	arena->is_dirty = false;
	arena->next = (char *)(block + 1);
	arena->left_bytes = bytes - sizeof(*block);
	return true;
}

void *arena_array(struct arena *arena, size_t count, size_t item_bytes)
{
	size_t bytes;
	bool possible = !__builtin_mul_overflow(count, item_bytes, &bytes) && bytes < SIZE_MAX / 2;

	bytes = bytes ? ROUND_UP(bytes, 16) : 16;
	if (!possible || (bytes > arena->left_bytes && !add_block(arena, bytes))) {
		arena->failed = true;
		return NULL;
	}
	char *memory = arena->next;

	arena->next += bytes;
	arena->left_bytes -= bytes;
	/* Fresh mappings are zero already, and pages that nobody touches cost nothing. */
	return arena->is_dirty ? memset(memory, 0, bytes) : memory;
}

const char *arena_text(struct arena *arena, const char *text)
{
	size_t bytes = strlen(text) + 1;
	char *copy = arena_array(arena, bytes, 1);

	return copy ? memcpy(copy, text, bytes) : "";
}

void arena_release(struct arena *arena)
{
	for (struct arena_block *block = arena->blocks, *older; block; block = older) {
		older = block->older;
		os_unmap(block, block->bytes);
	}
	*arena = (struct arena){ 0 };
}
