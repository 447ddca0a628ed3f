#include "cli/scan/numbering.h"

#include <libiberty/hashtab.h>
#include <stdlib.h>

#include "cli/common/cli.h"

struct numbered_pair {
	uint64_t first, second;
	uint32_t number;
};

static hashval_t hash_pair(const void *item)
{
	const uint64_t golden_ratio = UINT64_C(0x9e3779b97f4a7c15);
	const struct numbered_pair *pair = item;

	return (pair->first * golden_ratio + pair->second) * golden_ratio >> 32;
}

static int are_equal(const void *left, const void *right)
{
	const struct numbered_pair *a = left, *b = right;

	return a->first == b->first && a->second == b->second;
}

uint32_t *numbering_find(struct numbering *numbering, uint64_t first, uint64_t second)
{
	struct numbered_pair key = { first, second, 0 };

	if (numbering->last && are_equal(numbering->last, &key))
		return &numbering->last->number;
	if (!numbering->table)
		numbering->table =
			cli_must(htab_create_alloc(64, hash_pair, are_equal, NULL, calloc, free));
	struct numbered_pair **slot = cli_must(htab_find_slot(numbering->table, &key, INSERT));

	if (!*slot) {
		*slot = cli_must(arena_array(&numbering->arena, 1, sizeof(key)));
		**slot = key;
	}
	numbering->last = *slot;
	return &numbering->last->number;
}

uint32_t numbering_hash(const char *text)
{
	return htab_hash_string(text);
}

void numbering_release(struct numbering *numbering)
{
	if (numbering->table)
		htab_delete(numbering->table);
	arena_release(&numbering->arena);
	*numbering = (struct numbering){ 0 };
}
