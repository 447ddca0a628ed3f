/* The allocator that does the real work: the next one in the order of symbol look-up. */
#pragma once

#include <stddef.h>

#include "base/compiler.h"
#include "ledger/block_header.h"
#include "preload/sys/loader.h"

/* Written once, by the first call into the library, which comes before any second thread. */
struct backend {
	/* Sizes from 1 to these take the fast path. Both are 0 until the rest is resolved. */
	size_t fast_limit;
	size_t new_fast_limit; /* stays 0 if the program has replaced operator new or delete */
	/*
	 * A block with none of these bits in its address may have its header in the side table. The
	 * mask is 0 until the backend is resolved, which sends every free to the general path.
	 */
	uintptr_t side_table_mask;
	void *(*malloc)(size_t size);
	void (*free_sized)(void *base, size_t size, int flags); /* sdallocx, or plain free */
	void *(*calloc)(size_t count, size_t size);
	void *(*realloc)(void *base, size_t size);
	void (*free)(void *base);
	int (*posix_memalign)(void **base, size_t alignment, size_t size);
	void *(*memalign)(size_t alignment, size_t size);
	void *(*aligned_alloc)(size_t alignment, size_t size);
	size_t (*usable_size)(void *base); /* may be NULL */

	/* jemalloc's own API: set whenever it is loaded after us, even if it is not the backend. */
	void *(*mallocx)(size_t size, int flags);
	void *(*rallocx)(void *base, size_t size, int flags);
	size_t (*xallocx)(void *base, size_t size, size_t extra, int flags);
	size_t (*sallocx)(const void *base, int flags);
	void (*dallocx)(void *base, int flags);
	size_t (*nallocx)(size_t size, int flags);

	/* Looked up before libc's symbols are redirected. */
	int (*prctl)(int option, ...);
	long (*syscall)(long number, ...);

	enum backend_kind kind;
	enum header_place header_place;
	/* For HEADER_NOWHERE: a module that uses the native API, and the symbol that it imports. */
	const struct link_map *native_api_user;
	const char *native_api_symbol;
	bool is_light; /* the header is nowhere, and sampled blocks are found by address */
	bool new_is_replaced;
	bool new_is_ours;    /* the opposite, once the backend is resolved */
	bool host_lacks_cxx; /* no module but ours defined operator new at the start */
	const struct link_map *map;
	const struct link_map *libc;
	const struct link_map *ahead;	   /* a module before ours that has a malloc of its own */
	void (*program_free)(void *block); /* the free that the program calls */
	void *(*program_realloc)(void *block, size_t size);
	const struct link_map *valgrind; /* its tool's module, which takes over even our hooks */
	struct module code;		 /* of the allocator that the program really uses */

	/* Set if that allocator is jemalloc. */
	int (*mallctl)(const char *name, void *old, size_t *old_size, void *new, size_t new_size);
};

extern struct backend backend __attribute__((visibility("hidden")));
