#include "cli/resident/claims.h"

#include "base/os.h"
#include "cli/common/array.h"
#include "cli/os/proc.h"
#include "ledger/recorder_format.h"

enum { LARGEST_GUARD_BYTES = 64 << 10 };

static uint64_t page_above(uint64_t address)
{
	return ROUND_UP(address, os_page_bytes());
}

static void add(struct claim_list *claims, struct claim claim)
{
	array_add(claims->list, claims->count, claim);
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

static bool is_usable(const struct region *region)
{
	return region->kind == REGION_ANONYMOUS && region->is_accessible;
}

/*
 * glibc reserves each heap of an arena at a multiple of its size, and makes it accessible from the
 * start on. The kernel joins a full heap with the next, and splits one after a fork, an mlock or
 * an madvise. Returns how many regions from `first` on are such heaps.
 */
static size_t count_heap_regions(const struct regions *regions, size_t first,
				 const bool *has_thread, uint64_t heap_bytes, bool knows_mappings)
{
	const struct region *list = regions->list;
	size_t count = 0;

	if (!heap_bytes || list[first].start % heap_bytes)
		return 0;
	for (size_t i = first; is_usable(&list[i]) && !has_thread[i]; i++) {
		uint64_t limit = ROUND_UP(list[i].end, heap_bytes), reserve_end = list[i].end;

		for (size_t next = i + 1; next < regions->count && is_unusable(&list[next]) &&
					  list[next].start == reserve_end && reserve_end < limit;
		     next++)
			reserve_end = list[next].end;
		/* A runtime's own heap looks much the same, but has a longer reserve. */
		if (reserve_end >= limit &&
		    (knows_mappings || reserve_end - limit <= LARGEST_GUARD_BYTES))
			count = i + 1 - first;
		if (i + 1 == regions->count || list[i + 1].start != list[i].end)
			break;
	}
	return count;
}

/* From glibc 2.42 on, a stack's guard is no region of its own, and the stacks are joined. */
static bool has_guard(const struct pagemap *pagemap, const struct region *region,
		      const struct region *previous)
{
	return is_usable(region) &&
	       ((previous && is_unusable(previous) && previous->end == region->start &&
		 previous->end - previous->start <= LARGEST_GUARD_BYTES) ||
		(pagemap && pages_is_guard(pagemap, region->start)));
}

static void add_threads(struct claims *claims, const struct ledger_view *view,
			const struct regions *regions, bool *has_thread)
{
	const struct thread *thread;

	view_each(view, RECORD_THREAD, thread) {
		uint64_t top = thread->stack_top - 1;
		const struct region *region = regions_find(regions, top);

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
			const struct regions *regions, const struct pagemap *pagemap,
			uint64_t heap_bytes)
{
	bool *has_thread = cli_must(calloc(regions->count, sizeof(bool)));

	add_threads(claims, view, regions, has_thread);
	for (size_t i = 0; i < regions->count; i++) {
		const struct region *region = &regions->list[i];
		struct claim whole = { .start = region->start, .end = region->end };
		size_t heaps = count_heap_regions(regions, i, has_thread, heap_bytes,
						  view->header->records_mappings);

		if (heaps || region->kind == REGION_BREAK) {
			i += heaps ? heaps - 1 : 0;
			whole.end = regions->list[i].end;
			add(&claims->of[OWNER_GLIBC], whole);
		} else if (has_thread[i] ?
				   (pagemap && pages_is_guard(pagemap, region->start)) :
				   region->kind == REGION_MAIN_STACK ||
					   has_guard(pagemap, region, i ? region - 1 : NULL)) {
			add(&claims->of[OWNER_THREAD], whole);
		}
	}
	free(has_thread);
}

/* Under glibc.malloc.hugetlb=2, or with a page size in place of the 2, a heap is four huge pages.
 */
uint64_t claims_glibc_heap_bytes(int64_t pid)
{
	static const char name[] = "glibc.malloc.hugetlb=";
	char *tunables = proc_variable(pid, "GLIBC_TUNABLES");
	const char *setting = tunables ? strstr(tunables, name) : NULL;
	uint64_t page_bytes = setting ? strtoull(setting + strlen(name), NULL, 0) : 0;
	char text[4096];

	free(tunables);
	if (page_bytes == 2) {
		os_read_file("/proc/meminfo", text, sizeof(text));
		setting = strstr(text, "Hugepagesize:");
		page_bytes = setting ? strtoull(strchr(setting, ':') + 1, NULL, 10) * 1024 : 0;
	}
	return page_bytes >= os_page_bytes() ? 4 * page_bytes : GLIBC_HEAP_BYTES;
}

struct claims claims_gather(const struct ledger_view *view, const struct regions *regions,
			    const struct pagemap *pagemap, uint64_t glibc_heap_bytes)
{
	struct claims claims = { 0 };
	const struct range *range;

	view_each(view, RECORD_RANGE, range)
		add_range(&claims, view, range);
	add_regions(&claims, view, regions, pagemap, glibc_heap_bytes);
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
	size_t above = array_first_above(claims->list, claims->count, end, address);

	return above < claims->count ? &claims->list[above] : NULL;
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
