/*
 * The C allocation hooks. malloc asks the backend, which is the real allocator, for 16 bytes more
 * than the program wants. It keeps the size and a tag in that header (backend/header.h). The tag
 * names a bucket, which holds one thread's sums for one calling module. malloc and free count the
 * block in the first of these ways that applies:
 *
 * 1. The fast path, for the one bucket for which it is open (count/fast_path.h).
 * 2. Another bucket in the thread's cache (state/bucket_cache.h), or for a block that another
 *    thread owns, a batch of remote frees (count/remote_free.h).
 * 3. The slow path (track/slow_path.h).
 *
 * The first two use no locked instruction or system call. Rare cases are in separate
 * functions, so that the common ones need few registers.
 *
 * In light mode there is no header. malloc tests a countdown and free a filter (track/light.h).
 */
#include <errno.h>
#include <malloc.h>
#include <stdlib.h>
#include <string.h>

#include "base/os.h"
#include "count/remote_free.h"
#include "preload/hooks/versions.h"
#include "preload/sys/redirect.h"
#include "preload/track/alloc.h"

/* Not in every libc's headers. */
void cfree(void *block);
void free_sized(void *block, size_t size);
void free_aligned_sized(void *block, size_t alignment, size_t size);

/* These are always inlined, so RETURN_ADDRESS is that of the hook. */
static ALWAYS_INLINE void *allocate_usual(size_t size)
{
	struct header *header = backend.malloc(size + HEADER_BYTES);

	return likely(header) ? blocks_tag(header, size, RETURN_ADDRESS) : NULL;
}

/*
 * `size - 1` wraps for a size of 0, and fast_limit is 0 in light mode and until the backend is
 * resolved, so one test catches all of these and large sizes. In exact mode, light mode's countdown
 * stays at 0. gcc would save a register before the first test, if the size were one variable in
 * both branches, or if the rest did not go to realloc.
 */
EXPORT void *malloc(size_t size)
{
	if (likely(size - 1 < backend.fast_limit))
		return allocate_usual(arch_copy(size));
	return light_skips(size) ? alloc_next.malloc(size) : realloc(NULL, size);
}

EXPORT void *calloc(size_t nmemb, size_t size)
{
	if (unlikely(__builtin_mul_overflow(nmemb, size, &size)))
		size = SIZE_MAX;
	if (unlikely(size - 1 >= backend.fast_limit)) {
		if (backend.is_light && !module_holds(&dynamic_loader, RETURN_ADDRESS) &&
		    light_skips(size))
			return backend.calloc(1, size);
		return keep_frame(alloc_other_size(size, true, RETURN_ADDRESS));
	}
	struct header *header = backend.calloc(1, size + HEADER_BYTES);

	return likely(header) ? blocks_tag(header, size, RETURN_ADDRESS) : NULL;
}

/*
 * Whether the 16 bytes before the block cannot be trusted. At such an alignment, the header may be
 * in the side table, and those bytes may be on an unmapped page.
 */
static ALWAYS_INLINE bool header_may_be_elsewhere(const void *block)
{
	return !arch_has_any((uintptr_t)block, &backend.side_table_mask);
}

static ALWAYS_INLINE void give_to_backend(struct header *header)
{
	header->tag = TAG_FREED;
	backend.free_sized(header, header->size + HEADER_BYTES, 0);
}

/* The thread's cache did not take this free, most often because another thread owns the block. */
static NOINLINE void free_after_miss(struct header *header)
{
	struct thread_state *state = tls.state;

	if ((header->size & (~MAX_BLOCK_BYTES | SIZE_HAS_HANDLE)) ==
		    (SIZE_IS_SAMPLE | SIZE_HAS_HANDLE) &&
	    blocks_free_with_handle(header))
		return;
	if (state->thread && remote_try_free(state->ledger, state->thread,
					     header->tag - state->tag_bias, header_block(header)))
		give_to_backend(header);
	else
		alloc_free(header + 1, 0);
}

EXPORT void free(void *ptr)
{
	/* NULL has no address bits set, so it takes this branch too. So does any block in light
	 * mode. */
	if (unlikely(header_may_be_elsewhere(ptr))) {
		if (samples_may_hold(ptr))
			alloc_free(ptr, 0);
		else
			alloc_next.free(ptr);
		return;
	}
	struct header *header = header_before(ptr);
	struct bucket_cache *cache = &tls.state->cache;
	uint64_t key = cache_tag_key(header->tag);

	if (likely(cache->fast_key.tag_key == key)) {
		if (likely(fast_path_try_free(&cache->fast_path, header_block(header))))
			give_to_backend(header);
		else
			alloc_free(ptr, 0);
		return;
	}
	const struct cached_bucket *entry = cache_follow_hint(cache, cache_tag_hint(cache, key));

	if (likely(entry->key.tag_key == key &&
		   count_try_free(entry->active, header_block(header))))
		give_to_backend(header);
	else
		free_after_miss(header);
}

/*
 * An allocator that is loaded before us may define free but not these three. Its blocks then arrive
 * here, so they go to whichever free the program uses.
 */
static void free_as_program(void *block)
{
	backend_ensure();
	backend.program_free(block);
}

EXPORT void cfree(void *block)
{
	free_as_program(block);
}

EXPORT void free_sized(void *block, size_t size)
{
	(void)size;
	free_as_program(block);
}

EXPORT void free_aligned_sized(void *block, size_t alignment, size_t size)
{
	(void)alignment;
	(void)size;
	free_as_program(block);
}

/*
 * Whether the block has no TAG_SPECIAL and is in one of this thread's cached buckets. It looks only
 * at the hinted entry, so it sometimes returns false for such a block, which is only slower.
 */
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
		return size - 1 < backend.fast_limit ?
			       allocate_usual(size) :
			       keep_frame(alloc_other_size(size, false, RETURN_ADDRESS));
	struct header *header = header_before(ptr);

	if (unlikely(header_may_be_elsewhere(ptr) ||
		     (size - 1 >= backend.fast_limit && !layout_is_plain(size)) ||
		     !is_own_plain_block(header))) {
		if (backend.is_light && !samples_may_hold(ptr) && light_skips(size))
			return backend.realloc(ptr, size);
		return keep_frame(realloc_other_size(ptr, size, RETURN_ADDRESS));
	}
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
	if (!sampler_skips(SAMPLED_HEADERS, size))
		return blocks_retag_and_sample(moved, RETURN_ADDRESS, old);
	if (likely(cache_try_realloc(cache, tag, RETURN_ADDRESS, size, old.size)))
		return moved + 1;
	return blocks_retag(moved, RETURN_ADDRESS, old);
}

/* We define this because an allocator after us may have a version that bypasses our realloc. */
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

/*
 * Allocators differ in whether they accept an alignment that is not a power of two, so this tries
 * it on the backend. Returns the alignment rounded up, or 0 if the backend refuses it.
 */
static size_t accepted_alignment(size_t alignment, void *(*const *original)(size_t, size_t))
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
EXPORT NOINLINE void *memalign(size_t alignment, size_t size)
{
	if (unlikely(tls.mode == MODE_IN_BACKEND))
		return backend.memalign(alignment, size);
	alignment = accepted_alignment(alignment, &backend.memalign);
	return alignment ? alloc_aligned(__func__, alignment, size) : NULL;
}

EXPORT void *aligned_alloc(size_t alignment, size_t size)
{
	if (unlikely(tls.mode == MODE_IN_BACKEND))
		return backend.aligned_alloc(alignment, size);
	alignment = accepted_alignment(alignment, &backend.aligned_alloc);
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

/* jeprof does not know a versioned name for an allocator's, so memalign's frame takes its place. */
static ALWAYS_INLINE void *alloc_pages(const char *hook, size_t size)
{
	backend_ensure();
	return backend.ahead ? alloc_aligned(hook, os_page_bytes(), size) :
			       memalign(os_page_bytes(), size);
}

EXPORT void *valloc(size_t size)
{
	return alloc_pages(__func__, size);
}

EXPORT void *pvalloc(size_t size)
{
	return alloc_pages(__func__,
			   size > MAX_BLOCK_BYTES ? size : ROUND_UP(size, os_page_bytes()));
}

static bool may_reach_versioned(const char *name)
{
	return strstr(name, "valloc") || !strcmp(name, "cfree") || loader_is_look_up(name);
}

bool versions_redirect(void)
{
	if (backend.kind == BACKEND_GLIBC || backend.ahead ||
	    !loader_any_imports(may_reach_versioned, backend.map))
		return false;
	redirect_add(backend.map, "valloc", valloc);
	redirect_add(backend.map, "pvalloc", pvalloc);
	redirect_add(backend.map, "cfree", cfree);
	return true;
}

ONLY_AS_LIBCS(cfree);
ONLY_AS_LIBCS(valloc);
ONLY_AS_LIBCS(pvalloc);
