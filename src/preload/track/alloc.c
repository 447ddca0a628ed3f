#include "preload/track/alloc.h"

#include <errno.h>

#include "count/peak.h"
#include "preload/sample/header_stack.h"
#include "preload/sys/redirect.h"
#include "preload/track/enter.h"
#include "preload/track/mappings.h"
#include "preload/track/native_calls.h"
#include "preload/track/plugins.h"
#include "preload/track/slow_path.h"
#include "preload/track/unloading.h"

static void *no_memory(void)
{
	errno = ENOMEM;
	return NULL;
}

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
		peak_after_alloc(state->ledger, &state->thread->total, block);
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

void *alloc_tag_after_miss(struct header *header, uintptr_t return_address)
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

static ALWAYS_INLINE bool ends_countdown(size_t size)
{
	return !sampler_skips(SAMPLED_HEADERS, sample_bytes_of(size));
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
		alloc_tag_after_miss(header, return_address);
		tag = header->tag;
	}
	*header = (struct header){ size_bits, tag | TAG_SPECIAL };
	return header + 1;
}

void *alloc_tag_and_sample(struct header *header, uintptr_t return_address)
{
	return (config.options.stacks == STACKS_ALL ? tag_with_stack :
						      tag_and_sample)(header, return_address);
}

static void complete_any_header(struct header *header, const struct new_block *new,
				uint64_t special)
{
	complete_header(header, *new, special);
}

void *alloc_retag(struct header *header, uintptr_t return_address, struct header old)
{
	complete_header(header,
			(struct new_block){ header + 1, header->size, return_address, &old, false },
			0);
	return header + 1;
}

void *alloc_retag_and_sample(struct header *header, uintptr_t return_address, struct header old)
{
	complete_any_header(
		header, &(struct new_block){ header + 1, header->size, return_address, &old, true },
		0);
	return header + 1;
}

static void note_lack_of_header(void)
{
	if (process_peek() && backend.header_place == HEADER_BEFORE)
		ledger_mark_degraded(process_ledger(process_peek()), DEGRADED_UNCOUNTED);
}

/*
 * Returns TAG_SPECIAL unless the inline code in the hooks can free the block. That code assumes a
 * 16-byte header right before the block, passes no flags, and records no address range.
 */
static uint64_t special_bit(const struct header *header, struct alloc_request request)
{
	bool is_plain = header->size == request.size && request.size - 1 < LARGE_BLOCK_BYTES - 1 &&
			!request.flags;

	return is_plain ? 0 : TAG_SPECIAL;
}

static ALWAYS_INLINE void add_range_if_large(const void *block, const struct header *header)
{
	if (unlikely(header_size(header) >= LARGE_BLOCK_BYTES))
		mappings_add_block(block, header_offset(header), header_size(header));
}

static ALWAYS_INLINE void remove_range_if_large(const void *block, const struct header *header)
{
	if (unlikely(header_size(header) >= LARGE_BLOCK_BYTES))
		mappings_remove_block(block, header_offset(header), header_size(header));
}

void *alloc_block(struct alloc_request request)
{
	backend_ensure();
	if (request.size > MAX_BLOCK_BYTES)
		return no_memory();
	bool wants_header = tls.mode != MODE_IN_BACKEND && !backend.is_light;
	struct placed_block new = layout_alloc(request, wants_header);

	if (backend.is_light) {
		light_note(SAMPLED_LIGHT, new.block, request.size, request.return_address);
	} else if (new.header) {
		complete_any_header(new.header,
				    &(struct new_block){ new.block, request.size,
							 request.return_address, NULL,
							 ends_countdown(request.size) },
				    special_bit(new.header, request));
		add_range_if_large(new.block, new.header);
	} else if (new.block && wants_header) {
		note_lack_of_header();
	}
	return new.block;
}

static void *alloc_empty(size_t size)
{
	return alloc_other_size(size, false, RETURN_ADDRESS);
}

static void free_any(void *block)
{
	if (block)
		alloc_free(block, 0);
}

struct alloc_next alloc_next = { alloc_empty, free_any };

/*
 * These are the only calls of the dynamic loader's that light mode sees. libc unloads modules of
 * its own without dlclose, and that matters only once another is loaded.
 */
static void note_loader(void)
{
	struct actor actor;

	if (!loader_is_loading() || !enter_ledger(&actor))
		return;
	unloading_forget_code();
	plugins_inspect_new(process_peek());
	if (native_calls_redirect())
		redirect_to_hooks();
	tls_mark_outside();
}

static void *alloc_light(size_t size, bool zeroed, uintptr_t return_address)
{
	if (unlikely(alloc_next.malloc != backend.malloc))
		alloc_next = (struct alloc_next){ backend.malloc, backend.free };
	if (zeroed && module_holds(&dynamic_loader, return_address))
		note_loader();
	void *block = zeroed ? backend.calloc(1, size) : backend.malloc(size);

	light_note(SAMPLED_LIGHT, block, size, return_address);
	return block;
}

void *alloc_other_size(size_t size, bool zeroed, uintptr_t return_address)
{
	if (backend.is_light)
		return alloc_light(size, zeroed, return_address);
	if (zeroed || !layout_is_plain(size))
		return alloc_block((struct alloc_request){
			.size = size, .zeroed = zeroed, .return_address = return_address });
	struct header *header = backend.malloc(size + HEADER_BYTES);

	return header ? alloc_tag(header, size, return_address) : NULL;
}

static ALWAYS_INLINE bool is_temporary(const void *block, const struct header *header)
{
	return header->size & SIZE_IS_SAMPLE && sampler_ends_temporary(SAMPLED_HEADERS, block);
}

static void count_free_and_sample(struct header header, bool was_temporary)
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

void alloc_free_with_handle(struct header *header)
{
	struct thread_state *state = tls.state;
	uint64_t key = cache_tag_key(header->tag & ~TAG_SPECIAL);
	const struct cached_bucket *entry =
		cache_follow_hint(&state->cache, cache_tag_hint(&state->cache, key));
	amount block = one_block(header_short_size(header));

	if (unlikely(entry->key.tag_key != key || block[BYTES] >= LARGE_BLOCK_BYTES ||
		     !tls_mark_inside())) {
		alloc_free(header + 1, 0);
		return;
	}
	bool was_temporary = sampler_ends_temporary(SAMPLED_HEADERS, header + 1);
	bool is_removed = header_stack_try_remove(state, header, was_temporary);

	tls_mark_outside();
	if (unlikely(!is_removed))
		header_stack_release(header, was_temporary);
	if (unlikely(!count_try_free(entry->active, block)))
		count_free_in_bucket(header->tag, block);
	header->tag = TAG_FREED;
	backend.free(header);
}

void alloc_free(void *block, int flags)
{
	if (!block)
		return;
	backend_ensure();
	struct header *header = header_find(block);

	if (backend.is_light) {
		light_note_free(block);
	} else if (header) {
		remove_range_if_large(block, header);
		count_free_and_sample(*header, is_temporary(block, header));
	}
	layout_free(block, header, flags);
}

void alloc_note_discarded(void *block, struct header header)
{
	if (backend.is_light) {
		light_note_free(block);
		return;
	}
	if (header_size(&header) >= LARGE_BLOCK_BYTES)
		mappings_remove_range_of_block(block, header_size(&header));
	count_free_and_sample(header, false);
}

/* It tests first, so that threads do not keep writing to one cache line. */
static void note_usable_size_is_known(void)
{
	if (unlikely(!block_guide.knows_usable_sizes))
		block_guide.knows_usable_sizes = true;
}

size_t alloc_usable_size(const void *block)
{
	note_usable_size_is_known();
	backend_ensure();
	return block ? layout_usable_size(block, header_find(block)) : 0;
}

/* The new sample is added before the old one is removed, in the same order as the blocks. */
static void count_resize(struct placed_block new, uint64_t special, uintptr_t return_address,
			 struct header old, bool was_temporary)
{
	size_t size = header_size(new.header);
	bool was_in_own_arena = tls.is_in_own_arena;

	/* A block that is resized in place stays in its arena. */
	if (unlikely(header_sample(&old) && header_sample(&old)->is_in_own_arena))
		sampler_set_own_arena(true);

	complete_any_header(
		new.header,
		&(struct new_block){ new.block, size, return_address, &old, ends_countdown(size) },
		special);
	tls.is_in_own_arena = was_in_own_arena;
	if (old.size & SIZE_IS_SAMPLE)
		header_stack_release(&old, was_temporary);
}

/* A realloc to no bytes may free the block and return NULL. */
static void *realloc_light(void *block, struct alloc_request request)
{
	struct leaving old = light_take_out(block);
	void *moved = layout_realloc(block, NULL, request).block;

	light_note(SAMPLED_LIGHT, moved, request.size, request.return_address);
	if (moved || !request.size)
		light_release(old);
	else
		light_put_back(old);
	return moved;
}

/* Allocators differ in what realloc(block, 0) does, and jemalloc has an option for it. */
static void *realloc_to_nothing(void *block, struct header *header, struct alloc_request request)
{
	count_free_and_sample(*header, is_temporary(block, header));
	header->tag = TAG_FREED;
	void *empty = backend.realloc((char *)block - header_offset(header), 0);

	if (!empty)
		return NULL;
	backend.free(empty);
	return alloc_block(request);
}

void *alloc_realloc(void *block, struct alloc_request request)
{
	backend_ensure();
	struct header *header = header_find(block);

	if (backend.is_light)
		return realloc_light(block, request);
	if (!header)
		return layout_realloc(block, NULL, request).block;
	if (request.size > MAX_BLOCK_BYTES)
		return no_memory();
	remove_range_if_large(block, header);
	if (!request.size)
		return realloc_to_nothing(block, header, request);
	struct header old = *header;
	bool was_temporary = is_temporary(block, header);
	struct placed_block new = layout_realloc(block, header, request);

	if (new.header) {
		count_resize(new, special_bit(new.header, request), request.return_address, old,
			     was_temporary);
		add_range_if_large(new.block, new.header);
	} else if (new.block) {
		count_free_and_sample(old, was_temporary);
		note_lack_of_header();
	} else {
		add_range_if_large(block, header);
	}
	return new.block;
}

size_t alloc_resize_in_place(void *block, size_t extra, struct alloc_request request)
{
	struct header *header = header_find(block);

	note_usable_size_is_known();
	if (backend.kind != BACKEND_JEMALLOC || request.size > MAX_BLOCK_BYTES)
		return layout_usable_size(block, header);
	size_t usable = layout_resize_in_place(block, header, extra, request);

	size_t size = usable - request.size < extra ? usable : request.size + extra;

	if (backend.is_light && usable >= request.size) {
		struct leaving old = light_take_out(block);

		light_note(SAMPLED_LIGHT, block, size, request.return_address);
		light_release(old);
	} else if (header && usable >= request.size) {
		struct header old = *header;

		remove_range_if_large(block, header);
		header->size = header_pack(size, header_offset(&old));
		count_resize((struct placed_block){ block, header }, TAG_SPECIAL,
			     request.return_address, old, is_temporary(block, &old));
		add_range_if_large(block, header);
	}
	return usable;
}

size_t alloc_usable_size_for(struct alloc_request request)
{
	note_usable_size_is_known();
	return request.size > MAX_BLOCK_BYTES ? 0 : layout_usable_size_for(request);
}
