#include "preload/track/blocks.h"

#include "count/peak.h"
#include "preload/sample/header_stack.h"
#include "preload/track/enter.h"

/*
 * Counts an allocation in any bucket of the thread's cache, even if it sets a new high mark.
 * Returns NULL, with nothing counted, if the slow path is needed.
 */
static ALWAYS_INLINE struct cached_bucket *count_in_cache(amount block, uintptr_t return_address)
{
	struct thread_state *state = tls.state;
	struct cached_bucket *entry = cache_by_caller(&state->cache, return_address);

	if (unlikely(!entry || tls.mode != MODE_OUTSIDE))
		return NULL;
	cache_close_fast_path(&state->cache);
	if (!count_try_new_high(entry->active, block))
		return NULL;
	if (unlikely(state->ledger->notes_each_peak))
		peak_after_alloc(state->ledger, meter_unused(&state->thread->total)[BYTES], block);
	return entry;
}

/* Returns 0, with nothing counted, if the slow path is needed. */
static ALWAYS_INLINE uint64_t try_new_block(size_t size, uintptr_t return_address)
{
	struct bucket_cache *cache = &tls.state->cache;

	if (cache_key_covers(&cache->fast_key, return_address) &&
	    (fast_path_try_alloc(&cache->fast_path, one_block(size)) ||
	     fast_path_try_new_high(&cache->fast_path, one_block(size))))
		return cache->fast_key.tag;
	const struct cached_bucket *entry = count_in_cache(one_block(size), return_address);

	return entry ? entry->key.tag : 0;
}

static NOINLINE void *tag_in_slow_path(struct header *header, uintptr_t return_address)
{
	if (tls.mode == MODE_IN_BACKEND)
		return header;
	header->tag = slow_path_alloc(&(struct new_block){ header + 1, header->size,
							   .return_address = return_address })
			      .tag;
	return header + 1;
}

void *blocks_tag_after_miss(struct header *header, uintptr_t return_address)
{
	const struct cached_bucket *entry = count_in_cache(one_block(header->size), return_address);

	if (unlikely(!entry))
		return tag_in_slow_path(header, return_address);
	header->tag = entry->key.tag;
	return header + 1;
}

/*
 * Counts a free through the cache if it can, even for a block with TAG_SPECIAL. The dynamic
 * loader's blocks always reach the slow path, because their bucket is never cached.
 */
static ALWAYS_INLINE void count_free_in_bucket(uint64_t full_tag, amount block)
{
	struct bucket_cache *cache = &tls.state->cache;
	uint64_t tag = full_tag & ~TAG_SPECIAL;

	if (cache->fast_key.tag_key == cache_tag_key(tag) &&
	    fast_path_try_free(&cache->fast_path, block))
		return;
	const struct cached_bucket *entry =
		tls.mode == MODE_OUTSIDE ? cache_by_tag(cache, tag) : NULL;

	if (entry)
		cache_close_fast_path(cache);
	if (entry && count_try_free(entry->active, block))
		peak_after_free(tls.state->ledger, block);
	else
		slow_path_free(full_tag, block);
}

/* The same as try_new_block, for a realloc. */
static ALWAYS_INLINE uint64_t try_resized_block(size_t size, uintptr_t return_address,
						const struct header *old)
{
	const struct ledger *ledger = tls.state->ledger;
	const struct bucket_cache *cache = &tls.state->cache;
	uint64_t old_size = header_size(old);

	if (cache_try_realloc(cache, old->tag & ~TAG_SPECIAL, return_address, size, old_size))
		return cache->fast_key.tag;
	if (!ledger)
		return 0;
	int64_t old_peak_bytes = counter_load(&ledger->extension->peak_bytes);
	const struct cached_bucket *entry = count_in_cache(one_block(size), return_address);

	if (!entry)
		return 0;
	if (counter_load(&ledger->extension->peak_bytes) > old_peak_bytes)
		ledger->view.header->high_realloc_bytes = (int64_t)old_size;
	/* A realloc counts the new block first, and only then frees the old one. */
	uint64_t tag = entry->key.tag;

	if (tag == old->tag && count_try_free(entry->active, one_block(old_size)))
		peak_after_free(ledger, one_block(old_size));
	else
		count_free_in_bucket(old->tag, one_block(old_size));
	return tag;
}

/* Any call of another module closes the fast path, so it is opened again now and then. */
static void reopen_fast_path(struct bucket_cache *cache, uintptr_t return_address)
{
	const struct cached_bucket *entry =
		cache->has_fast_path ? NULL : cache_by_caller(cache, return_address);

	if (entry && tls_mark_inside()) {
		cache_open_fast_path(cache, tls.state->ledger, entry);
		tls_mark_outside();
	}
}

/* When every block has a stack: whether this one may get it outside the slow path. */
static ALWAYS_INLINE bool may_hurry(const struct thread_state *state, size_t size)
{
	return likely(!flag_peek(&state->thread->force_slow_path) && tls.mode == MODE_OUTSIDE &&
		      !tls.is_in_own_arena && sampler_hurries(sample_bytes_of(size)));
}

/* It is always inlined, so CALL_SITE is that of its caller. */
static ALWAYS_INLINE struct sample_request
request_for_stack(const struct thread_state *state, ref event, const void *block, size_t size)
{
	return (struct sample_request){ SAMPLED_HEADERS,
					PERIOD_OF_EVERY_BLOCK,
					block,
					size,
					{ state->thread->pool, event, STACK_OF_HEAP,
					  state->thread_at, false, CALL_SITE } };
}

/* Returns false if the slow path is needed. */
static ALWAYS_INLINE bool try_stack(const struct new_block *new, uint64_t *size_bits)
{
	struct thread_state *state = tls.state;
	const struct cached_bucket *entry = cache_by_caller(&state->cache, new->return_address);

	if (!entry || !may_hurry(state, new->size))
		return false;
	struct sample_request request =
		request_for_stack(state, entry->event, new->block, new->size);

	tls_mark_inside();
	*size_bits = header_stack_take(state->process, &request);
	tls_mark_outside();
	return true;
}

/*
 * Samples and counts a new or resized block, and completes its header. The tag is written last and
 * in one store, because over some allocators a free of the next block reads it.
 */
static ALWAYS_INLINE void complete_header(struct header *header, struct new_block new,
					  uint64_t special)
{
	struct header counted = { new.size, 0 };

	if (new.ends_countdown && config.options.stacks == STACKS_ALL) {
		new.ends_countdown = !try_stack(&new, &counted.size);
	} else if (new.ends_countdown && sampler_refills(SAMPLED_HEADERS)) {
		reopen_fast_path(&tls.state->cache, new.return_address);
		new.ends_countdown = false;
	}
	if (!new.ends_countdown)
		counted.tag = new.old ? try_resized_block(new.size, new.return_address, new.old) :
					try_new_block(new.size, new.return_address);
	if (unlikely(!counted.tag)) {
		struct new_block copy = new;
		struct header slow = slow_path_alloc(&copy);

		counted =
			(struct header){ new.ends_countdown ? slow.size : counted.size, slow.tag };
	}
	if (unlikely(tls.is_in_own_arena) && !(counted.size & SIZE_IS_SAMPLE))
		counted.size = header_stack_record_alone(new.block, new.size);
	header->size = (header->size & ~MAX_BLOCK_BYTES) | counted.size;
	header->tag = counted.tag | special | (counted.size & SIZE_IS_SAMPLE ? TAG_SPECIAL : 0);
}

static NOINLINE void *tag_and_sample(struct header *header, uintptr_t return_address)
{
	if (unlikely(tls.mode == MODE_IN_BACKEND)) {
		sampler_take_back(SAMPLED_HEADERS, header->size);
		return header;
	}
	complete_header(header,
			(struct new_block){ header + 1, header->size, return_address, NULL, true },
			0);
	return header + 1;
}

static NOINLINE void *tag_with_stack(struct header *header, uintptr_t return_address)
{
	struct thread_state *state = tls.state;
	const struct cached_bucket *entry =
		cache_follow_hint(&state->cache, cache_caller_hint(&state->cache, return_address));

	if (!cache_key_covers(&entry->key, return_address) || !may_hurry(state, header->size))
		return tag_and_sample(header, return_address);
	struct sample_request request =
		request_for_stack(state, entry->event, header + 1, header->size);

	tls_mark_inside();
	uint64_t size_bits = header_stack_try_add(state, &request);

	tls_mark_outside();
	if (unlikely(!size_bits))
		return tag_and_sample(header, return_address);
	uint64_t tag = entry->key.tag;

	if (unlikely(!count_try_alloc(entry->active, one_block(header->size)))) {
		blocks_tag_after_miss(header, return_address);
		tag = header->tag;
	}
	*header = (struct header){ size_bits, tag | TAG_SPECIAL };
	return header + 1;
}

void *blocks_tag_and_sample(struct header *header, uintptr_t return_address)
{
	return (config.options.stacks == STACKS_ALL ? tag_with_stack :
						      tag_and_sample)(header, return_address);
}

void blocks_complete_header(struct header *header, const struct new_block *new, uint64_t special)
{
	complete_header(header, *new, special);
}

void *blocks_retag(struct header *header, uintptr_t return_address, struct header old)
{
	complete_header(header,
			(struct new_block){ header + 1, header->size, return_address, &old, false },
			0);
	return header + 1;
}

void *blocks_retag_and_sample(struct header *header, uintptr_t return_address, struct header old)
{
	blocks_complete_header(
		header, &(struct new_block){ header + 1, header->size, return_address, &old, true },
		0);
	return header + 1;
}

void blocks_count_free(struct header header, bool was_temporary)
{
	amount block = one_block(header_size(&header));

	if (header.size & SIZE_IS_SAMPLE) {
		/* This may be the first call of a forked child. */
		if (unlikely(!process_peek()))
			enter_and_leave();
		header_stack_release(&header, was_temporary);
	}
	count_free_in_bucket(header.tag, block);
}

bool blocks_free_with_handle(struct header *header)
{
	struct thread_state *state = tls.state;
	uint64_t key = cache_tag_key(header->tag & ~TAG_SPECIAL);
	const struct cached_bucket *entry =
		cache_follow_hint(&state->cache, cache_tag_hint(&state->cache, key));
	amount block = one_block(header_short_size(header));

	if (unlikely(entry->key.tag_key != key || block[BYTES] >= LARGE_BLOCK_BYTES ||
		     !tls_mark_inside()))
		return false;
	bool was_temporary = sampler_ends_temporary(SAMPLED_HEADERS, header + 1);
	bool is_removed = header_stack_try_remove(state, header, was_temporary);

	tls_mark_outside();
	if (unlikely(!is_removed))
		header_stack_release(header, was_temporary);
	if (unlikely(!count_try_free(entry->active, block)))
		count_free_in_bucket(header->tag, block);
	header->tag = TAG_FREED;
	backend.free(header);
	return true;
}
