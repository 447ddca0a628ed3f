#include "preload/state/bucket_cache.h"

/* A signal handler that allocates must find a key only when all behind it is in place. */
static void publish(struct cache_key *place, struct cache_key key)
{
	place->start = key.start;
	atomic_signal_fence(memory_order_seq_cst);
	place->tag = key.tag;
	place->span = key.span;
}

struct cached_bucket *cache_by_tag(struct bucket_cache *cache, uint64_t tag)
{
	for (struct cached_bucket *entry = cache->list; entry < cache->list + cache->count; entry++)
		if (entry->key.tag == tag)
			return entry;
	return NULL;
}

void cache_open_fast_path(struct bucket_cache *cache, const struct cached_bucket *entry)
{
	struct cache_key key = entry->key;

	if (cache->named) {
		/* From the loader's end, round the address space, to its start. */
		key.start = dynamic_loader.end;
		key.span = entry == cache->named ? dynamic_loader.start - key.start : 0;
	}
	fast_path_open(&cache->fast_path, entry->active);
	cache->has_fast_path = true;
	publish(&cache->fast_key, key);
}

static struct cached_bucket *find_room(struct bucket_cache *cache)
{
	struct cached_bucket *entry = &cache->list[cache->count];

	if (cache->count < CACHE_ENTRIES)
		return entry;
	do
		entry = &cache->list[cache->evictions++ % CACHE_ENTRIES];
	while (entry == cache->named);
	return entry;
}

void cache_remember(struct bucket_cache *cache, const struct cached_bucket *entry)
{
	struct cached_bucket *place = cache_by_tag(cache, entry->key.tag);

	if (!place)
		place = find_room(cache);
	cache_key_retire(&place->key);
	atomic_signal_fence(memory_order_seq_cst);
	place->active = entry->active;
	place->event = entry->event;
	place->named_event = entry->named_event;
	publish(&place->key, entry->key);
	cache->tag_hints[cache_hint_of(entry->key.tag)] = (unsigned char)(place - cache->list);
	cache->count += place == cache->list + cache->count;
	if (entry->named_event)
		cache->named = place;
}

void cache_use_event(struct bucket_cache *cache, uint32_t named_event)
{
	cache_close_fast_path(cache);
	cache->named = NULL;
	if (!named_event)
		return;
	for (struct cached_bucket *entry = cache->list; entry < cache->list + cache->count;
	     entry++) {
		if (entry->named_event == named_event) {
			cache->named = entry;
			return;
		}
	}
	/* Until the event has a site, no module's may take its allocations. */
	for (unsigned i = 0; i < cache->count; i++)
		cache->list[i].key.span = 0;
}

void cache_clear(struct bucket_cache *cache)
{
	cache_close_fast_path(cache);
	cache_key_retire(&cache->fast_key);
	cache->named = NULL;
	for (; cache->count; cache->count--)
		cache_key_retire(&cache->list[cache->count - 1].key);
}
