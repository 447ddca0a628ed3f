/*
 * A thread's cache of its own buckets. malloc finds an entry by return address, and free by tag.
 * One entry at a time also has the fast path. Only the thread itself may use the cache. A signal
 * handler that interrupts it finds no bad pointer, but may be miscounted.
 */
#pragma once

#include "base/os.h"
#include "count/fast_path.h"
#include "preload/state/tag.h"

enum { CACHE_ENTRIES = 128, CACHE_HINTS = 512 };

/* Masks a number into the byte offset of a hint. */
enum { HINT_MASK = (CACHE_HINTS - 1) * sizeof(uint16_t) };

/* Matches the allocations of one module by return address, and the frees of its blocks by tag. */
struct cache_key {
	/* Of the return addresses; span is 0 for none. Before the tag, it would look like a header.
	 */
	uintptr_t span, start;
	uint64_t tag;
	uint64_t tag_key; /* see cache_tag_key */
};

struct cached_bucket {
	struct cache_key key;
	struct active_bucket active;
	ref event;
	uint32_t named_event; /* the API's handle, if it is a named event's */
};

/* It is all zero when new, or in a forked child. */
struct bucket_cache {
	struct cached_bucket nothing; /* it stays zero, for the hints that are 0 */
	struct cache_key fast_key;
	struct fast_path fast_path;
	bool has_fast_path, is_hidden;
	/* This is HINT_MASK, or 0 under a named event, so that every return address uses hint 0. */
	uint32_t caller_mask;
	struct cached_bucket *named;
	unsigned count, evictions;
	/*
	 * A hint is the byte offset in this struct of the entry to try first, by return address or
	 * by tag. It avoids a search of the list, whose branches would be mispredicted.
	 */
	uint16_t caller_hints[CACHE_HINTS], tag_hints[CACHE_HINTS];
	struct cached_bucket list[CACHE_ENTRIES];
};

/*
 * Tags are compared with a constant added. The word before a block that we did not hand out is
 * often 0, and must not match an entry that is still zero. The one word that now matches such an
 * entry is as unlikely as a forged tag.
 */
static ALWAYS_INLINE uint64_t cache_tag_key(uint64_t tag)
{
	return tag + 0x5d3a91c7;
}

static ALWAYS_INLINE bool cache_key_covers(const struct cache_key *key, uintptr_t return_address)
{
	return return_address - key->start < key->span;
}

static ALWAYS_INLINE uint16_t *cache_caller_hint(struct bucket_cache *cache,
						 uintptr_t return_address)
{
	return (void *)((char *)cache->caller_hints +
			(return_address / (PAGE_BYTES / 2) & cache->caller_mask));
}

static ALWAYS_INLINE uint16_t *cache_tag_hint(struct bucket_cache *cache, uint64_t tag_key)
{
	return (void *)((char *)cache->tag_hints + (tag_key & HINT_MASK));
}

static ALWAYS_INLINE struct cached_bucket *cache_follow_hint(struct bucket_cache *cache,
							     const uint16_t *hint)
{
	return (void *)((char *)cache + *hint);
}

/* These two search the list, and set the hint. */
struct cached_bucket *cache_search_caller(struct bucket_cache *cache, uintptr_t return_address);
struct cached_bucket *cache_search_tag(struct bucket_cache *cache, uint64_t tag_key);

/* These two return NULL if there is no such entry. */
static ALWAYS_INLINE struct cached_bucket *cache_by_caller(struct bucket_cache *cache,
							   uintptr_t return_address)
{
	struct cached_bucket *entry =
		cache_follow_hint(cache, cache_caller_hint(cache, return_address));

	return likely(cache_key_covers(&entry->key, return_address)) ?
		       entry :
		       cache_search_caller(cache, return_address);
}

static ALWAYS_INLINE struct cached_bucket *cache_by_tag(struct bucket_cache *cache, uint64_t tag)
{
	uint64_t key = cache_tag_key(tag);
	struct cached_bucket *entry = cache_follow_hint(cache, cache_tag_hint(cache, key));

	return likely(entry->key.tag_key == key) ? entry : cache_search_tag(cache, key);
}

/*
 * Makes the key match nothing. The tag stays, so that a malloc that matched the key just before a
 * signal handler retired it still gives its block a valid tag.
 */
static ALWAYS_INLINE void cache_key_retire(struct cache_key *key)
{
	key->span = 0;
	key->tag_key = 0;
}

/* Counts a realloc on the fast path, if that is open for both the old block and the caller. */
static ALWAYS_INLINE bool cache_try_realloc(const struct bucket_cache *cache, uint64_t old_tag,
					    uintptr_t return_address, size_t size, size_t old_size)
{
	return cache->fast_key.tag == old_tag &&
	       cache_key_covers(&cache->fast_key, return_address) &&
	       fast_path_try_realloc(&cache->fast_path, one_block(size), one_block(old_size));
}

/* The caller is in MODE_COUNTING, so that no signal handler closes it half-way. */
void cache_open_fast_path(struct bucket_cache *cache, const struct ledger *ledger,
			  const struct cached_bucket *entry);

/*
 * Closes the fast path, which brings the meters up to date. Call it before any use of the meters,
 * except count_try_alloc and count_try_free, which just fail while it is open.
 */
static ALWAYS_INLINE void cache_close_fast_path(struct bucket_cache *cache)
{
	if (!cache->has_fast_path)
		return;
	cache_key_retire(&cache->fast_key);
	atomic_signal_fence(memory_order_seq_cst);
	fast_path_close(&cache->fast_path);
	atomic_signal_fence(memory_order_seq_cst);
	cache->has_fast_path = false;
}

/*
 * Adds an entry, whose tag_key need not be set. An entry for a named event takes all allocations
 * from then on, except the dynamic loader's.
 */
void cache_remember(struct bucket_cache *cache, const struct cached_bucket *entry);

/*
 * Sends allocations to a named event's bucket, or for 0, to their calling modules' buckets again.
 */
void cache_use_event(struct bucket_cache *cache, uint32_t named_event);

void cache_clear(struct bucket_cache *cache);

/*
 * From now on only a search finds an entry, so the inline code in the hooks counts nothing. That
 * code does not add to a shared level (count/peak.h).
 */
void cache_hide(struct bucket_cache *cache);
