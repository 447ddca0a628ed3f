/* Whose each address of a process is, by its ledger and by the shape of its memory map. */
#pragma once

#include "cli/os/pages.h"
#include "ledger/view.h"

/* Where claims overlap, the earlier of these wins. */
enum owner {
	OWNER_PROGRAM, /* a mapping of the program's own */
	OWNER_BLOCK,   /* a large block */
	OWNER_ALLOCATOR,
	OWNER_GLIBC, /* the break, and the heaps of its arenas */
	OWNER_THREAD,
	OWNERS
};

struct claim {
	uint64_t start, end; /* of pages */
	int64_t bytes;	     /* before that rounding */
	int64_t stack_id;    /* of a mapping; 0 for "(other)" */
	uint32_t stack_kind;
	ref pool; /* of a thread; 0 if that is not known */
	struct page_count count;
	enum owner owner;
};

struct claims {
	struct claim_list {
		struct claim *list; /* by address, and without overlap */
		size_t count;
	} of[OWNERS];
};

enum { GLIBC_HEAP_BYTES = 64 << 20 };

/* The size of one heap of an arena in a process that runs: the above, unless it was tuned. */
uint64_t claims_glibc_heap_bytes(int64_t pid);

/* The size is 0 over another allocator. Without a pagemap, some stacks of ended threads are missed.
 */
struct claims claims_gather(const struct ledger_view *view, const struct regions *regions,
			    const struct pagemap *pagemap, uint64_t glibc_heap_bytes);
void claims_release(struct claims *claims);

/* The claim that wins at an address, or NULL. Lowers `end` to where that answer may change. */
struct claim *claims_find(const struct claims *claims, uint64_t address, uint64_t *end);
