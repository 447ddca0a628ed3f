/* A hash table from an address to its names. */
#pragma once

#include <libiberty/hashtab.h>
#include <stdint.h>
#include <stdlib.h>

#include "cli/common/cli.h"
#include "cli/symbols/source_frame.h"

struct frame_entry {
	int64_t module;
	uint64_t offset;
	struct source_frames frames; /* its count is 0 in a new entry */
	void *note;		     /* for the table's user; NULL in a new entry */
};

static inline hashval_t frame_entry_hash(const void *item)
{
	const struct frame_entry *entry = item;

	return (hashval_t)(entry->offset + (uint64_t)entry->module * 0x9e3779b1U);
}

static inline int frame_entry_equals(const void *left, const void *right)
{
	const struct frame_entry *a = left, *b = right;

	return a->offset == b->offset && a->module == b->module;
}

/* Release it with htab_delete. */
static inline htab_t frame_table_create(void)
{
	return cli_must(
		htab_create_alloc(64, frame_entry_hash, frame_entry_equals, NULL, calloc, free));
}

/* Finds the entry, or makes it in the arena. */
static inline struct frame_entry *frame_table_entry(htab_t table, struct arena *arena,
						    int64_t module, uint64_t offset)
{
	struct frame_entry key = { .module = module, .offset = offset };
	void **slot = cli_must(htab_find_slot(table, &key, INSERT));

	if (!*slot) {
		*slot = cli_must(arena_array(arena, 1, sizeof(key)));
		*(struct frame_entry *)*slot = key;
	}
	return *slot;
}
