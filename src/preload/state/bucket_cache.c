#include "preload/state/bucket_cache.h"

#include <string.h>

#include "preload/sys/loader.h"

_Static_assert(sizeof(struct bucket_cache) <= UINT16_MAX, "a hint can reach every entry");

static struct cached_bucket *point_at(struct bucket_cache *cache, uint16_t *hint,
				      struct cached_bucket *entry)
{
	if (!cache->is_hidden)
		*hint = (uint16_t)((char *)entry - (char *)cache);
	return entry;
}

struct cached_bucket *cache_search_caller(struct bucket_cache *cache, uintptr_t return_address)
{
	const struct cached_bucket *end = cache->list + (cache->caller_mask ? cache->count : 0);

	for (struct cached_bucket *entry = cache->list; entry < end; entry++)
		if (cache_key_covers(&entry->key, return_address))
			return point_at(cache, cache_caller_hint(cache, return_address), entry);
	return NULL;
}

struct cached_bucket *cache_search_tag(struct bucket_cache *cache, uint64_t tag_key)
{
	const struct cached_bucket *end = cache->list + cache->count;

	for (struct cached_bucket *entry = cache->list; entry < end; entry++)
		if (entry->key.tag_key == tag_key)
			return point_at(cache, cache_tag_hint(cache, tag_key), entry);
	return NULL;
}

/*
 * The fields that make a key match are written last, so a signal handler never uses half an entry.
 */
static void publish(struct cache_key *place, struct cache_key key)
{
	place->start = key.start;
	place->tag = key.tag;
	atomic_signal_fence(memory_order_seq_cst);
	place->tag_key = cache_tag_key(key.tag);
	place->span = key.span;
}

void cache_open_fast_path(struct bucket_cache *cache, const struct ledger *ledger,
			  const struct cached_bucket *entry)
{
	struct cache_key key = entry->key;

	if (cache->is_hidden)
		return;
	/* Under a named event, a module's entry must match frees only. */
	if (!cache->caller_mask && entry != cache->named)
		key.span = 0;
	fast_path_open(&cache->fast_path, ledger, entry->active);
	cache->has_fast_path = true;
	publish(&cache->fast_key, key);
}

/*
 * A named event's entry matches return addresses only while the event is in use, since an old hint
 * may still lead to it.
 */
static void set_named(struct bucket_cache *cache, bool is_named, struct cached_bucket *entry)
{
	if (cache->named)
		cache->named->key.span = 0;
	cache->named = entry;
	cache->caller_hints[0] = 0;
	cache->caller_mask = is_named ? 0 : HINT_MASK;
	if (!entry)
		return;
	/* The range wraps round, so it covers every address except the dynamic loader's. */
	entry->key.start = dynamic_loader.end;
	entry->key.span = dynamic_loader.start - dynamic_loader.end;
	point_at(cache, &cache->caller_hints[0], entry);
}

static struct cached_bucket *find_room(struct bucket_cache *cache, uint64_t tag)
{
	struct cached_bucket *entry = cache_by_tag(cache, tag);

	/* An entry that a free has added has no event or address range yet, and is reused. */
	if (entry && !entry->event)
		return entry;
	if (cache->count < CACHE_ENTRIES)
		return &cache->list[cache->count++];
	/*
	 * Eviction is random, since round-robin always misses on a cycle of slightly too many
	 * buckets.
	 */
	do
		entry = &cache->list[(++cache->evictions * UINT32_C(0x9e3779b1) >> 16) %
				     CACHE_ENTRIES];
	while (entry == cache->named);
	return entry;
}

void cache_remember(struct bucket_cache *cache, const struct cached_bucket *entry)
{
	struct cached_bucket *place = find_room(cache, entry->key.tag);

	cache_key_retire(&place->key);
	atomic_signal_fence(memory_order_seq_cst);
	place->active = entry->active;
	place->event = entry->event;
	place->named_event = entry->named_event;
	publish(&place->key, entry->key);
	point_at(cache, cache_tag_hint(cache, place->key.tag_key), place);
	if (entry->event)
		set_named(cache, entry->named_event, entry->named_event ? place : NULL);
}

void cache_use_event(struct bucket_cache *cache, uint32_t named_event)
{
	struct cached_bucket *found = NULL;

	cache_close_fast_path(cache);
	for (unsigned i = 0; named_event && !found && i < cache->count; i++)
		if (cache->list[i].named_event == named_event)
			found = &cache->list[i];
	set_named(cache, named_event, found);
}

void cache_clear(struct bucket_cache *cache)
{
	cache_close_fast_path(cache);
	cache->named = NULL;
	for (; cache->count; cache->count--)
		cache_key_retire(&cache->list[cache->count - 1].key);
}

void cache_hide(struct bucket_cache *cache)
{
	cache->is_hidden = true;
	memset(cache->caller_hints, 0, sizeof(cache->caller_hints));
	memset(cache->tag_hints, 0, sizeof(cache->tag_hints));
}
