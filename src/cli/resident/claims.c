#include "cli/resident/claims.h"

#include "base/os.h"
#include "cli/common/array.h"
#include "ledger/recorder_format.h"

enum { ARENA_HEAP_BYTES = 64 << 20, LARGEST_GUARD_BYTES = 64 << 10 };

static uint64_t page_above(uint64_t address)
{
	return ROUND_UP(address, os_page_bytes());
}

static void add(struct claim_list *claims, struct claim claim)
{
	claims->list = array_grow(claims->list, claims->count, sizeof(claim));
	claims->list[claims->count++] = claim;
}

static int compare_claims(const void *left, const void *right)
{
	const struct claim *a = left, *b = right;

	return a->end != b->end ? ORDER(a->end, b->end) : ORDER(b->pool, a->pool);
}

/* Neighbours can share a page, and the ledger changes while it is read. */
static void put_in_order(struct claim_list *claims)
{
	array_sort(claims->list, claims->count, sizeof(struct claim), compare_claims);
	for (size_t i = 1; i < claims->count; i++)
		if (claims->list[i].start < claims->list[i - 1].end)
			claims->list[i].start = claims->list[i - 1].end;
}

static void add_range(struct claims *claims, const struct ledger_view *view,
		      const struct range *range)
{
	uint32_t kind = range->record.key[RANGE_KIND], id = range->record.key[RANGE_STACK_ID];
	uint64_t start = range->start, end = range->end;
	struct claim claim = { page_above(start), page_above(end), (int64_t)(end - start),
			       .stack_kind = range->stack_kind };

	if (start >= end || end >> FRAME_OFFSET_BITS)
		return;
	if (kind == RANGE_OF_PROGRAM) {
		const struct stack *stack =
			view_find(view, range->record.key[RANGE_STACK], RECORD_STACK);
		int64_t whole_id = stack ? stack->id : 0;

		claim.stack_id = whole_id > 0 && (uint32_t)whole_id == id ? whole_id : 0;
		add(&claims->of[OWNER_PROGRAM], claim);
	} else if (kind == RANGE_OF_BLOCK) {
		/* Its header lies before it, at times in the page before. */
		claim.start = (start - 1) / os_page_bytes() * os_page_bytes();
		add(&claims->of[OWNER_BLOCK], claim);
	} else if (kind == RANGE_OF_ALLOCATOR) {
		add(&claims->of[OWNER_ALLOCATOR], claim);
	}
}

static bool is_unusable(const struct region *region)
{
	return region->kind == REGION_ANONYMOUS && !region->is_accessible;
}

/*
 * glibc reserves each heap of an arena at a multiple of its size, and makes it accessible from the
 * start on. The kernel shows a full heap and the next as one region.
 */
static bool is_arena(const struct region *region, const struct region *next, bool knows_mappings)
{
	uint64_t limit = ROUND_UP(region->end, (uint64_t)ARENA_HEAP_BYTES);

	if (region->kind != REGION_ANONYMOUS || !region->is_accessible ||
	    region->start % ARENA_HEAP_BYTES)
		return false;
	if (!next || next->start != region->end || !is_unusable(next))
		return region->end == limit;
	/* A runtime's own heap looks much the same, but has a longer reserve. */
	return next->end >= limit && (knows_mappings || next->end - limit <= LARGEST_GUARD_BYTES);
}

static bool follows_guard(const struct region *region, const struct region *previous)
{
	return region->kind == REGION_ANONYMOUS && region->is_accessible && previous &&
	       is_unusable(previous) && previous->end == region->start &&
	       previous->end - previous->start <= LARGEST_GUARD_BYTES;
}

static int compare_with_region(const void *key, const void *item)
{
	const struct region *region = item;
	uint64_t address = *(const uint64_t *)key;

	return address < region->start ? -1 : address >= region->end;
}

static void add_threads(struct claims *claims, const struct ledger_view *view,
			const struct regions *regions, bool *has_thread)
{
	const struct thread *thread;

	view_each(view, RECORD_THREAD, thread) {
		uint64_t top = thread->stack_top - 1;
		const struct region *region = bsearch(&top, regions->list, regions->count,
						      sizeof(*region), compare_with_region);

		if (!thread->id || !region ||
		    (region->kind != REGION_ANONYMOUS && region->kind != REGION_MAIN_STACK))
			continue;
		uint64_t end = page_above(top) + os_page_bytes();

		if (end > region->end || region->kind == REGION_MAIN_STACK)
			end = region->end;
		add(&claims->of[OWNER_THREAD],
		    (struct claim){ region->start, end, .pool = thread->named_pool });
		has_thread[region - regions->list] = true;
	}
}

static void add_regions(struct claims *claims, const struct ledger_view *view,
			const struct regions *regions, bool uses_glibc)
{
	bool *has_thread = cli_must(calloc(regions->count, sizeof(bool)));

	add_threads(claims, view, regions, has_thread);
	for (size_t i = 0; i < regions->count; i++) {
		const struct region *region = &regions->list[i];
		const struct region *next = i + 1 < regions->count ? region + 1 : NULL;
		struct claim whole = { .start = region->start, .end = region->end };

		if (region->kind == REGION_BREAK) {
			add(&claims->of[OWNER_GLIBC], whole);
		} else if (has_thread[i]) {
			continue;
		} else if (uses_glibc && is_arena(region, next, view->header->records_mappings)) {
			add(&claims->of[OWNER_GLIBC], whole);
			claims->arena_heaps +=
				(int64_t)(whole.end - whole.start - 1) / ARENA_HEAP_BYTES + 1;
		} else if (region->kind == REGION_MAIN_STACK ||
			   follows_guard(region, i ? region - 1 : NULL)) {
			add(&claims->of[OWNER_THREAD], whole);
		}
	}
	free(has_thread);
}

struct claims claims_gather(const struct ledger_view *view, const struct regions *regions,
			    bool uses_glibc)
{
	struct claims claims = { 0 };
	const struct range *range;

	view_each(view, RECORD_RANGE, range)
		add_range(&claims, view, range);
	add_regions(&claims, view, regions, uses_glibc);
	for (enum owner owner = 0; owner < OWNERS; owner++) {
		put_in_order(&claims.of[owner]);
		for (size_t i = 0; i < claims.of[owner].count; i++)
			claims.of[owner].list[i].owner = owner;
	}
	return claims;
}

void claims_release(struct claims *claims)
{
	for (int owner = 0; owner < OWNERS; owner++)
		free(claims->of[owner].list);
}

/* The lowest claim that ends after the address, or NULL. */
static struct claim *first_after(const struct claim_list *claims, uint64_t address)
{
	size_t low = 0, high = claims->count;

	while (low < high) {
		size_t middle = (low + high) / 2;

		if (claims->list[middle].end > address)
			high = middle;
		else
			low = middle + 1;
	}
	return low < claims->count ? &claims->list[low] : NULL;
}

struct claim *claims_find(const struct claims *claims, uint64_t address, uint64_t *end)
{
	for (int owner = 0; owner < OWNERS; owner++) {
		struct claim *claim = first_after(&claims->of[owner], address);

		if (!claim)
			continue;
		uint64_t edge = claim->start <= address ? claim->end : claim->start;

		if (edge < *end)
			*end = edge;
		if (claim->start <= address)
			return claim;
	}
	return NULL;
}
