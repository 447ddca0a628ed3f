/* Arrays that grow one item at a time, and need no capacity beside their count. */
#pragma once

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "base/arena.h"
#include "cli/common/cli.h"

/* Returns the array with room for one more item. It doubles whenever `count` is a power of two. */
static inline void *array_grow(void *items, size_t count, size_t item_bytes)
{
	if (items && (count & (count - 1)))
		return items;
	return cli_must(reallocarray(items, count ? 2 * count : 1, item_bytes));
}

/* Appends the item, which is worked out first, and so may read the array as it was. */
#define array_add(items, count, ...)                                                \
	do {                                                                        \
		__typeof__(*(items)) added_item = __VA_ARGS__;                      \
                                                                                    \
		(items) = array_grow(items, count, sizeof(__typeof__(added_item))); \
		(items)[(count)++] = added_item;                                    \
	} while (0)

/* Declares `item`, and points it at each of the items in turn. They may be NULL. */
#define array_each(item, items, count) \
	for (__typeof__ (&*(items))(item) = (items); (item) && (item) < (items) + (count); (item)++)

/* Frees the array, and returns a copy in the arena. */
static inline void *array_move(void *items, size_t count, size_t item_bytes, struct arena *arena)
{
	void *copy = cli_must(arena_array(arena, count, item_bytes));

	if (count)
		memcpy(copy, items, count * item_bytes);
	free(items);
	return copy;
}

/* qsort, for an array that may still be NULL. */
static inline void array_sort(void *items, size_t count, size_t item_bytes,
			      int (*compare)(const void *, const void *))
{
	if (count)
		qsort(items, count, item_bytes, compare);
}

static inline size_t array_bisect(const void *items, size_t count, size_t item_bytes,
				  size_t key_offset, uint64_t value)
{
	size_t low = 0;

	for (size_t high = count; low < high;) {
		size_t middle = low + (high - low) / 2;

		if (*(const uint64_t *)((const char *)items + middle * item_bytes + key_offset) >
		    value)
			high = middle;
		else
			low = middle + 1;
	}
	return low;
}

/* The index of the first item whose `key`, a rising uint64_t, is above the value; or the count. */
#define array_first_above(items, count, key, value) \
	array_bisect(items, count, sizeof(*(items)), offsetof(__typeof__(*(items)), key), value)

/* -1, 0 or 1, for comparison functions. */
#define ORDER(a, b) (((a) > (b)) - ((a) < (b)))
