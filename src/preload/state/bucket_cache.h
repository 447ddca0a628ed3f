/*
 * A thread's short list of the buckets that it uses, by calling module and by tag. A site that has
 * a run of allocations, or a slow free, gets the pass, which is all that the hooks look at.
 */
#pragma once

#include "base/os.h"
#include "count/fast_path.h"
#include "preload/state/tag.h"
#include "preload/sys/loader.h"

enum { CACHE_ENTRIES = 12, RUN_FOR_FAST_PATH = 16, HINTS = 256 };

/* Which calls are meant. */
struct cache_key {
	uintptr_t start;
	uintptr_t span; /* 0 if no caller is meant */
	uint64_t tag;
};

struct cached_bucket {
	struct cache_key key;
	struct active_bucket active;
	ref event;
	uint32_t named_event; /* the API's handle, if the site is a named event's */
} __attribute__((aligned(64)));

/* All zero when new, or in a forked child. A bucket's pointers, once set, are never null again. */
struct bucket_cache {
	struct cache_key fast_key;
	bool has_fast_path;
	struct fast_path fast_path;
	struct cached_bucket
		*named; /* a named event's site, while it takes every caller but the loader */
	struct cached_bucket *last_used;
	unsigned run;
	unsigned count;
	unsigned evictions;
	/* Where in the list to look first: a search would mostly be mispredicted. */
	unsigned char caller_hints[HINTS], tag_hints[HINTS];
	struct cached_bucket list[CACHE_ENTRIES];
};

static ALWAYS_INLINE bool cache_key_covers(const struct cache_key *key, uintptr_t tls)
{
	return tls - key->start < key->span;
}

static ALWAYS_INLINE bool cache_fast_path_owns(const struct bucket_cache *cache, uint64_t tag)
{
	return likely(cache->fast_key.tag == tag) && likely(cache->fast_path.active.bucket);
}

static ALWAYS_INLINE struct cached_bucket *cache_by_caller(struct bucket_cache *cache,
							   uintptr_t tls)
{
	unsigned char *hint = &cache->caller_hints[tls / PAGE_BYTES % HINTS];

	if (unlikely(cache->named))
		return module_holds(&dynamic_loader, tls) ? NULL : cache->named;
	if (likely(cache_key_covers(&cache->list[*hint].key, tls)))
		return &cache->list[*hint];
	for (unsigned i = 0; i < cache->count; i++)
		if (cache_key_covers(&cache->list[i].key, tls))
			return &cache->list[*hint = (unsigned char)i];
	return NULL;
}

/* A bucket takes four units of the ledger. */
static ALWAYS_INLINE size_t cache_hint_of(uint64_t tag)
{
	return tag / 4 % HINTS;
}

/* Quick, but misses a site now and then. */
static ALWAYS_INLINE struct cached_bucket *cache_by_hint(struct bucket_cache *cache, uint64_t tag)
{
	struct cached_bucket *entry = &cache->list[cache->tag_hints[cache_hint_of(tag)]];

	return entry->key.tag == tag && entry->active.bucket ? entry : NULL;
}

struct cached_bucket *cache_by_tag(struct bucket_cache *cache, uint64_t tag);

void cache_open_fast_path(struct bucket_cache *cache, const struct cached_bucket *entry);

/* Names no bucket, so a block that gets it, when a signal handler cuts in, is only miscounted. */
#define NO_TAG (TAG_MAGIC | TAG_SPECIAL | owner_id_of(0, 1))

static ALWAYS_INLINE void cache_key_retire(struct cache_key *key)
{
	key->span = 0;
	key->tag = NO_TAG;
}

/* Brings the meters up to date. It must come before any other use of them. */
static ALWAYS_INLINE void cache_close_fast_path(struct bucket_cache *cache)
{
	if (!cache->has_fast_path)
		return;
	cache_key_retire(&cache->fast_key);
	cache->has_fast_path = false;
	cache->run = 0;
	fast_path_close(&cache->fast_path);
}

/* After an allocation that the pass could have served. Returns whether the site has earned it. */
static ALWAYS_INLINE bool cache_extend_run(struct bucket_cache *cache, struct cached_bucket *entry)
{
	cache->run = (cache->run + 1) & -(unsigned)(entry == cache->last_used);
	cache->last_used = entry;
	return cache->run >= RUN_FOR_FAST_PATH;
}

/* Adds a site, or widens the one with its tag. */
void cache_remember(struct bucket_cache *cache, const struct cached_bucket *entry);

/* Sends allocations to a named event's site, or for 0, to the modules' again. */
void cache_use_event(struct bucket_cache *cache, uint32_t named_event);

void cache_clear(struct bucket_cache *cache);
