#include "preload/track/alloc.h"

#include <errno.h>

#include "preload/sample/header_stack.h"
#include "preload/sys/redirect.h"
#include "preload/track/enter.h"
#include "preload/track/mappings.h"
#include "preload/track/native_calls.h"
#include "preload/track/plugins.h"
#include "preload/track/unloading.h"

static void *no_memory(void)
{
	errno = ENOMEM;
	return NULL;
}

static ALWAYS_INLINE bool ends_countdown(size_t size)
{
	return !sampler_skips(SAMPLED_HEADERS, sample_bytes_of(size));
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
		blocks_complete_header(new.header,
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

	return header ? blocks_tag(header, size, return_address) : NULL;
}

static ALWAYS_INLINE bool is_temporary(const void *block, const struct header *header)
{
	return header->size & SIZE_IS_SAMPLE && sampler_ends_temporary(SAMPLED_HEADERS, block);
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
		blocks_count_free(*header, is_temporary(block, header));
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
	blocks_count_free(header, false);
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

	blocks_complete_header(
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
	blocks_count_free(*header, is_temporary(block, header));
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
		blocks_count_free(old, was_temporary);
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
