/*
 * The C allocation hooks. A fast path has no lock, locked instruction or system call, and leaves
 * for anything rare by a jump.
 */
#include <errno.h>
#include <malloc.h>
#include <stdlib.h>

#include "base/os.h"
#include "count/remote_free.h"
#include "preload/track/alloc.h"

/* Not in every libc's headers. */
void cfree(void *block);
void free_sized(void *block, size_t size);
void free_aligned_sized(void *block, size_t alignment, size_t size);

/* Being inlined, it has the return address of its hook. */
static ALWAYS_INLINE void *allocate(size_t size)
{
	if (unlikely(size - 1 >= backend.fast_limit))
		return keep_frame(alloc_other_size(size, false, RETURN_ADDRESS));
	struct header *header = backend.malloc(size + HEADER_BYTES);

	return likely(header) ? alloc_tag(header, size, RETURN_ADDRESS) : NULL;
}

EXPORT void *malloc(size_t size)
{
	return allocate(size);
}

EXPORT void *calloc(size_t nmemb, size_t size)
{
	if (unlikely(__builtin_mul_overflow(nmemb, size, &size)))
		size = SIZE_MAX;
	if (unlikely(size - 1 >= backend.fast_limit))
		return keep_frame(alloc_other_size(size, true, RETURN_ADDRESS));
	struct header *header = backend.calloc(1, size + HEADER_BYTES);

	return likely(header) ? alloc_tag(header, size, RETURN_ADDRESS) : NULL;
}

/*
 * Whether the header may be in the side table, or the bytes before the block on an unmapped page.
 */
static ALWAYS_INLINE bool may_lack_header(const void *block)
{
	return !((uintptr_t)block & backend.side_table_mask);
}

static ALWAYS_INLINE void release(struct header *header)
{
	header->tag = TAG_FREED;
	backend.free_sized(header, header->size + HEADER_BYTES, 0);
}

/* Most blocks that come here are another thread's. */
static NOINLINE void free_after_miss(struct header *header)
{
	struct thread_state *state = tls.state;

	if (state->thread &&
	    remote_try_free(state->ledger, state->thread, header->tag - state->tag_bias,
			    one_block(header->size)))
		release(header);
	else
		alloc_free(header + 1, 0);
}

EXPORT void free(void *ptr)
{
	/* NULL goes this way too. */
	if (unlikely(may_lack_header(ptr))) {
		if (ptr)
			alloc_free(ptr, 0);
		return;
	}
	struct header *header = header_before(ptr);
	struct bucket_cache *cache = &tls.state->cache;
	uint64_t key = cache_tag_key(header->tag);

	if (likely(cache->fast_key.tag_key == key)) {
		if (likely(fast_path_try_free(&cache->fast_path, one_block(header->size))))
			release(header);
		else
			alloc_free(ptr, 0);
		return;
	}
	const struct cached_bucket *entry = cache_follow_hint(cache, cache_tag_hint(cache, key));

	if (likely(entry->key.tag_key == key &&
		   count_try_free(entry->active, one_block(header->size))))
		release(header);
	else
		free_after_miss(header);
}

/* An allocator that comes before us may lack these three, and the blocks are then its own. */
EXPORT void cfree(void *block)
{
	backend_ensure();
	backend.program_free(block);
}

EXPORT void free_sized(void *block, size_t size)
{
	(void)size;
	cfree(block);
}

EXPORT void free_aligned_sized(void *block, size_t alignment, size_t size)
{
	(void)alignment;
	(void)size;
	cfree(block);
}

/* It goes by the hint alone, so now and then it says no to such a block. */
static ALWAYS_INLINE bool is_own_plain_block(const struct header *header)
{
	struct bucket_cache *cache = &tls.state->cache;
	uint64_t key = cache_tag_key(header->tag);

	return cache_follow_hint(cache, cache_tag_hint(cache, key))->key.tag_key == key;
}

static NOINLINE void *realloc_other_size(void *block, size_t size, uintptr_t return_address)
{
	return alloc_realloc(
		block, (struct alloc_request){ .size = size, .return_address = return_address });
}

EXPORT void *realloc(void *ptr, size_t size)
{
	if (!ptr)
		return allocate(size);
	struct header *header = header_before(ptr);

	if (unlikely(may_lack_header(ptr) || size - 1 >= backend.fast_limit ||
		     !is_own_plain_block(header)))
		return keep_frame(realloc_other_size(ptr, size, RETURN_ADDRESS));
	uint64_t tag = header->tag;

	header->tag = TAG_FREED;
	struct header *moved = backend.realloc(header, size + HEADER_BYTES);

	if (unlikely(!moved)) {
		header->tag = tag;
		errno = ENOMEM;
		return NULL;
	}
	const struct bucket_cache *cache = &tls.state->cache;
	struct header old = { moved->size, tag };

	*moved = (struct header){ size, tag };
	if (!sampler_lets_pass(size))
		return alloc_retag_and_sample(moved, RETURN_ADDRESS, old);
	if (likely(cache->fast_key.tag == tag &&
		   cache_key_covers(&cache->fast_key, RETURN_ADDRESS) &&
		   fast_path_try_realloc(&cache->fast_path, one_block(size), one_block(old.size))))
		return moved + 1;
	return alloc_retag(moved, RETURN_ADDRESS, old);
}

/* libc's would do, but an allocator after us may have one that knows nothing of our headers. */
EXPORT void *reallocarray(void *ptr, size_t nmemb, size_t size)
{
	if (unlikely(__builtin_mul_overflow(nmemb, size, &size))) {
		errno = ENOMEM;
		return NULL;
	}
	backend_ensure();
	return backend.program_realloc(ptr, size);
}

EXPORT size_t malloc_usable_size(void *ptr)
{
	return alloc_usable_size(ptr);
}

static bool is_power_of_two(size_t value)
{
	return value && !(value & (value - 1));
}

static void *alloc_without_header(struct alloc_request request)
{
	struct tls_pause pause = tls_pause(MODE_IN_BACKEND);
	void *block = alloc_block(request);

	tls_resume(pause);
	return block;
}

/*
 * If an earlier interposer defines malloc but not this function, its free may bypass us, so the
 * block gets no header.
 */
static ALWAYS_INLINE void *alloc_aligned(const char *hook, size_t alignment, size_t size)
{
	struct alloc_request request = { .size = size,
					 .alignment = alignment,
					 .return_address = RETURN_ADDRESS };

	backend_ensure();
	if (unlikely(backend.ahead) && !loader_symbol(backend.ahead, hook))
		return alloc_without_header(request);
	return keep_frame(alloc_block(request));
}

/* Allocators differ over an alignment that is no power of two. Returns the one to use, or 0. */
static size_t settle_alignment(size_t alignment, void *(*const *original)(size_t, size_t))
{
	if (is_power_of_two(alignment))
		return alignment;
	backend_ensure();
	struct tls_pause pause = tls_pause(MODE_IN_BACKEND);
	void *trial = (*original)(alignment, 1);

	backend.free(trial);
	tls_resume(pause);
	if (!trial)
		return 0;
	return alignment ? (size_t)1 << (64 - __builtin_clzl(alignment)) : 1;
}

/* A backend may build its posix_memalign on one of these two. */
EXPORT void *memalign(size_t alignment, size_t size)
{
	if (unlikely(tls.mode == MODE_IN_BACKEND))
		return backend.memalign(alignment, size);
	alignment = settle_alignment(alignment, &backend.memalign);
	return alignment ? alloc_aligned(__func__, alignment, size) : NULL;
}

EXPORT void *aligned_alloc(size_t alignment, size_t size)
{
	if (unlikely(tls.mode == MODE_IN_BACKEND))
		return backend.aligned_alloc(alignment, size);
	alignment = settle_alignment(alignment, &backend.aligned_alloc);
	return alignment ? alloc_aligned(__func__, alignment, size) : NULL;
}

EXPORT int posix_memalign(void **memptr, size_t alignment, size_t size)
{
	if (!is_power_of_two(alignment) || alignment < sizeof(void *))
		return EINVAL;
	void *block = alloc_aligned(__func__, alignment, size);

	if (!block)
		return ENOMEM;
	*memptr = block;
	return 0;
}

EXPORT void *valloc(size_t size)
{
	return alloc_aligned(__func__, os_page_bytes(), size);
}

EXPORT void *pvalloc(size_t size)
{
	size_t page = os_page_bytes();

	return alloc_aligned(__func__, page, size > MAX_BLOCK_BYTES ? size : ROUND_UP(size, page));
}
