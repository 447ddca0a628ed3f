#include "cli/resident/resident.h"

#include <string.h>
#include <unistd.h>

#include "cli/common/array.h"
#include "cli/os/pages.h"
#include "cli/resident/claims.h"
#include "ledger/note.h"
#include "ledger/recorder_format.h"
#include "ledger/records.h"
#include "report/notes.h"
#include "report/stacks.h"
#include "report/tables.h"

enum { HEADER_BYTES = 16 };

/* A chunk has 8 bytes for its size, and is rounded up to a multiple of 16. */
enum { GLIBC_OVERHEAD_BYTES = 16 };

struct reading {
	const struct ledger_view *view;
	struct snapshot *snapshot;
	struct resident_details *details;
	bool uses_glibc;
	uint64_t glibc_heap_bytes;
	int64_t hugetlb_left_bytes;
	struct memory_totals totals;
	struct claims claims; /* each has the count of the pages where it wins */
	struct page_count unclaimed[REGION_OTHER + 1];
	struct page_count all;
	int64_t parts[OUTSIDE_PARTS];
};

static void count_region(struct reading *reading, struct pagemap *pagemap,
			 const struct region *region)
{
	for (uint64_t start = region->start, end; start < region->end; start = end) {
		end = region->end;
		struct claim *claim = claims_find(&reading->claims, start, &end);
		struct page_count count = pages_count(pagemap, region, start, end);

		/* Only smaps marks a file of hugetlbfs, which is not in RSS. All its pages are
		 * huge. */
		if (!region->is_counted && region->inode &&
		    count.huge_bytes == count.resident_bytes &&
		    count.huge_bytes <= reading->hugetlb_left_bytes) {
			reading->hugetlb_left_bytes -= count.huge_bytes;
			count.resident_bytes = count.huge_bytes = 0;
		}
		pages_add(claim ? &claim->count : &reading->unclaimed[region->kind], count);
		pages_add(&reading->all, count);
	}
}

static bool count_once(struct reading *reading, int process, struct pagemap *pagemap)
{
	struct regions regions =
		regions_read(process, reading->totals.resident_bytes <= QUICK_SMAPS_BYTES);

	if (!regions.count)
		return false;
	claims_release(&reading->claims);
	reading->claims =
		claims_gather(reading->view, &regions, pagemap, reading->glibc_heap_bytes);
	reading->hugetlb_left_bytes = reading->totals.hugetlb_bytes;
	reading->all = (struct page_count){ 0 };
	memset(reading->unclaimed, 0, sizeof(reading->unclaimed));
	for (size_t i = 0; i < regions.count; i++)
		count_region(reading, pagemap, &regions.list[i]);
	reading->details->huge_bytes = pagemap->lacks_scan ? FIGURE_NULL : reading->all.huge_bytes;
	free(regions.list);
	return !pagemap->has_failed && regions_read_totals(process, &reading->totals);
}

/* It counts again if it has found more pages than there are: see skips_shared. */
static bool count_pages(struct reading *reading, int process)
{
	enum { TOLERANCE_DIVISOR = 16 };
	struct pagemap pagemap = pages_open(process);
	bool counted = count_once(reading, process, &pagemap);

	if (counted && reading->all.resident_bytes - reading->totals.resident_bytes >
			       reading->totals.resident_bytes / TOLERANCE_DIVISOR) {
		pagemap.skips_shared = true;
		counted = count_once(reading, process, &pagemap);
	}
	pages_close(&pagemap);
	return counted;
}

static struct page_count sum_of(const struct claim_list *claims)
{
	struct page_count sum = { 0 };

	for (size_t i = 0; i < claims->count; i++)
		pages_add(&sum, claims->list[i].count);
	return sum;
}

static struct mapping_row *row_of(const struct snapshot *snapshot, const struct claim *claim)
{
	static const char *const kinds[STACK_KINDS] = { "", "anonymous", "shared", "file" };
	struct call_stack *stack = claim->stack_id ? stack_find(snapshot, claim->stack_id) : NULL;

	if (claim->stack_id)
		return stack && stack_table(snapshot, stack) == TABLE_MAPPINGS ? (void *)stack :
										 NULL;
	table_each(struct mapping_row, row, snapshot, TABLE_MAPPINGS) {
		if (row->stack.id || claim->stack_kind >= STACK_KINDS)
			break;
		if (!strcmp(row->kind, kinds[claim->stack_kind]))
			return row;
	}
	return NULL;
}

static void divide_mappings(struct reading *reading)
{
	const struct claim_list *claims = &reading->claims.of[OWNER_PROGRAM];

	table_each(struct mapping_row, row, reading->snapshot, TABLE_MAPPINGS)
		row->resident_bytes = 0;
	array_each(claim, claims->list, claims->count) {
		struct mapping_row *row = row_of(reading->snapshot, claim);
		int64_t bytes = claim->count.resident_bytes;

		/* A piece of the break need not fill its pages, and the row is a little older. */
		if (row) {
			bytes = take_bytes(&bytes, row->mapped_bytes - row->resident_bytes);
			row->resident_bytes += bytes;
		}
		reading->parts[PART_MAPPINGS] += bytes;
		if (claim->stack_kind == STACK_OF_FILE)
			reading->details->mapped_file_bytes += bytes;
	}
	if (snapshot_global(reading->snapshot)->mapped_bytes == FIGURE_NULL)
		reading->parts[PART_MAPPINGS] = FIGURE_NULL;
}

static int by_pool(const void *left, const void *right)
{
	return ORDER(((const struct claim *)left)->pool, ((const struct claim *)right)->pool);
}

static int larger_first(const void *left, const void *right)
{
	const struct pool_stacks *a = left, *b = right;

	return ORDER(b->resident_bytes, a->resident_bytes);
}

static void divide_stacks(struct reading *reading)
{
	struct claim_list *claims = &reading->claims.of[OWNER_THREAD];
	struct pool_stacks *pools =
		cli_must(arena_array(&reading->snapshot->arena, claims->count, sizeof(*pools)));
	size_t count = 0;

	array_sort(claims->list, claims->count, sizeof(struct claim), by_pool);
	array_each(claim, claims->list, claims->count) {
		const struct name *name = view_find(reading->view, claim->pool, RECORD_NAME);

		if (!claim->pool && !claim->count.resident_bytes)
			continue;
		if (!count || claim->pool != claim[-1].pool)
			pools[count++].pool =
				name ? notes_copy_text(reading->snapshot, name->text, NAME_BYTES) :
				       OVERFLOW_NAME;
		pools[count - 1].threads++;
		pools[count - 1].resident_bytes += claim->count.resident_bytes;
	}
	array_sort(pools, count, sizeof(*pools), larger_first);
	reading->parts[PART_THREAD_STACKS] = sum_of(claims).resident_bytes;
	reading->details->stacks = pools;
	reading->details->stack_pool_count = count;
}

/* With those from before a fork. The limit keeps sums from a damaged ledger in range. */
static amount live_blocks(const struct snapshot *snapshot)
{
	const struct summary_row *global = snapshot_global(snapshot);
	const amount limit = { INT64_C(1) << 48, INT64_C(1) << 48 };
	amount own = { global->current_count, global->current_bytes };
	amount inherited = { global->inherited_count, global->inherited_bytes };

	return amount_min(amount_max(own, NOTHING), limit) +
	       amount_min(amount_max(inherited, NOTHING), limit);
}

static int64_t header_bytes(const struct reading *reading, amount live)
{
	return snapshot_is_light(reading->snapshot) ? 0 : live[COUNT] * HEADER_BYTES;
}

/* The allocator's statistics still hold if the heap is about as large as it was then. */
static bool are_recent(const struct allocator_stats *stats, amount live)
{
	enum { TOLERANCE_DIVISOR = 8, TOLERANCE_BYTES = 1 << 20 };
	int64_t tolerance = live[BYTES] / TOLERANCE_DIVISOR + TOLERANCE_BYTES;

	return stats->time_ns && stats->allocated >= 0 &&
	       stats->live_bytes >= live[BYTES] - tolerance &&
	       stats->live_bytes <= live[BYTES] + tolerance;
}

static void divide_unused(struct reading *reading, const struct allocator_stats *stats, amount live)
{
	struct resident_details *details = reading->details;
	int64_t unused = reading->parts[PART_HEAP_UNUSED];

	details->overhead_bytes = details->fragmented_bytes = details->returnable_bytes =
		FIGURE_NULL;
	if (unused == FIGURE_NULL)
		return;
	if (reading->uses_glibc) {
		details->overhead_bytes = take_bytes(&unused, live[COUNT] * GLIBC_OVERHEAD_BYTES);
		details->fragmented_bytes = unused;
		details->returnable_bytes = 0;
	} else if (are_recent(stats, live) && stats->active >= 0) {
		details->fragmented_bytes = take_bytes(&unused, stats->active - stats->allocated);
		details->overhead_bytes = take_bytes(&unused, stats->metadata);
		details->overhead_bytes +=
			take_bytes(&unused, stats->allocated - stats->live_bytes -
						    header_bytes(reading, live));
		details->returnable_bytes = unused;
	}
}

/*
 * Without the ledger's ranges, some of the heap lies in anonymous memory that nobody claims. This
 * adds to `heap_bytes` as much of that as the allocator's statistics say, or else what the live
 * blocks need. Returns whether the sum is good enough to tell what is unused.
 */
static bool add_unclaimed_heap(struct reading *reading, const struct allocator_stats *stats,
			       int64_t live_bytes, int64_t *heap_bytes)
{
	enum { TOLERANCE_DIVISOR = 8, TOLERANCE_BYTES = 1 << 20 };
	const struct claim_list *heaps = &reading->claims.of[OWNER_GLIBC];
	int64_t *unclaimed = &reading->unclaimed[REGION_ANONYMOUS].resident_bytes;
	int64_t wanted = live_bytes - *heap_bytes, doubtful = *unclaimed;
	int64_t stated = reading->uses_glibc ? stats->mapped : stats->resident;
	bool is_stated = are_recent(stats, live_blocks(reading->snapshot)) && stated >= 0;

	if (is_stated && reading->uses_glibc) {
		wanted = stated;
		for (size_t i = 0; i < heaps->count; i++)
			wanted -= (int64_t)(heaps->list[i].end - heaps->list[i].start);
	} else if (is_stated) {
		wanted = stated - *heap_bytes;
	} else if (reading->uses_glibc && doubtful > live_bytes) {
		/* What glibc maps outside its heaps is all live. */
		doubtful = live_bytes;
	}
	*heap_bytes += take_bytes(unclaimed, wanted);
	return is_stated ||
	       doubtful < (*heap_bytes - live_bytes) / TOLERANCE_DIVISOR + TOLERANCE_BYTES;
}

/*
 * The pages of large blocks are counted. Of the small ones only the sum is known, so they are taken
 * to be resident as far as the allocator's memory is. What remains of that is unused.
 */
static void divide_heap(struct reading *reading)
{
	const struct claim_list *blocks = &reading->claims.of[OWNER_BLOCK];
	const struct allocator_stats stats = note_get_allocator_stats(reading->view);
	const amount live = live_blocks(reading->snapshot);
	struct page_count heap = sum_of(&reading->claims.of[OWNER_ALLOCATOR]);
	int64_t *parts = reading->parts, small_bytes = live[BYTES];
	bool has_ranges = reading->claims.of[OWNER_ALLOCATOR].count;

	pages_add(&heap, sum_of(&reading->claims.of[OWNER_GLIBC]));
	for (size_t i = 0; i < blocks->count; i++) {
		int64_t resident_bytes = blocks->list[i].count.resident_bytes;

		take_bytes(&small_bytes, blocks->list[i].bytes);
		parts[PART_HEAP_BLOCKS] += take_bytes(&resident_bytes, blocks->list[i].bytes);
		heap.resident_bytes += resident_bytes;
	}
	if (heap.swap_bytes)
		small_bytes = (int64_t)((double)small_bytes * (double)heap.resident_bytes /
					(double)(heap.resident_bytes + heap.swap_bytes));

	bool knows_unused = true;
	int64_t *unclaimed = &reading->unclaimed[REGION_ANONYMOUS].resident_bytes;

	/* glibc maps some blocks outside its heaps, and with huge pages all of its main arena. */
	if (parts[PART_MAPPINGS] == FIGURE_NULL || (!reading->uses_glibc && !has_ranges))
		knows_unused = add_unclaimed_heap(reading, &stats,
						  small_bytes + header_bytes(reading, live),
						  &heap.resident_bytes);
	else if (reading->uses_glibc && reading->glibc_heap_bytes != GLIBC_HEAP_BYTES)
		heap.resident_bytes += take_bytes(unclaimed, *unclaimed);
	else if (reading->uses_glibc)
		heap.resident_bytes += take_bytes(unclaimed, small_bytes - heap.resident_bytes);
	parts[PART_HEAPLEDGER] += take_bytes(&heap.resident_bytes, header_bytes(reading, live));
	parts[PART_HEAP_BLOCKS] += take_bytes(&heap.resident_bytes, small_bytes);
	parts[PART_HEAP_UNUSED] = knows_unused && snapshot_has_whole_heap(reading->snapshot) ?
					  heap.resident_bytes :
					  FIGURE_NULL;
	divide_unused(reading, &stats, live);
}

/* The total is the kernel's, unless the process shrank while its pages were counted. */
static void divide(struct reading *reading)
{
	int64_t *parts = reading->parts, known_bytes = 0;

	parts[PART_FILES] = reading->unclaimed[REGION_FILE].resident_bytes;
	parts[PART_HEAPLEDGER] = reading->unclaimed[REGION_HEAPLEDGER].resident_bytes;
	divide_mappings(reading);
	divide_stacks(reading);
	divide_heap(reading);
	for (int part = 0; part < PART_OTHER; part++)
		known_bytes += parts[part] == FIGURE_NULL ? 0 : parts[part];
	if (reading->totals.resident_bytes < known_bytes)
		reading->totals.resident_bytes = known_bytes;
	parts[PART_OTHER] = reading->totals.resident_bytes - known_bytes;
	reading->details->swap_bytes = reading->totals.swap_bytes;
	reading->details->hugetlb_bytes = reading->totals.hugetlb_bytes;
}

static void write_table(const struct reading *reading)
{
	static const char *const names[OUTSIDE_PARTS] = {
		"heap blocks", "heap unused", "mappings", "thread stacks",
		"files",       "heapledger",  "other",
	};
	struct snapshot *snapshot = reading->snapshot;
	struct resident_row *rows = cli_must(table_make(snapshot, TABLE_RESIDENT, OUTSIDE_PARTS));

	for (int part = 0; part < OUTSIDE_PARTS; part++)
		rows[part] =
			(struct resident_row){ names[part], reading->parts[part],
					       part == PART_HEAP_BLOCKS || part == PART_HEAP_UNUSED,
					       snapshot->time_ns };
}

static void write_totals(struct snapshot *snapshot, const struct memory_totals *totals)
{
	struct summary_row *global = snapshot->tables[TABLE_GLOBAL].rows;

	global->resident_bytes = totals->resident_bytes;
	global->resident_ns = snapshot->time_ns;
	if (global->high_resident_bytes < totals->high_resident_bytes)
		global->high_resident_bytes = totals->high_resident_bytes;
	if (global->high_resident_bytes < totals->resident_bytes)
		global->high_resident_bytes = totals->resident_bytes;
}

bool resident_read(struct target *target, struct snapshot *snapshot)
{
	struct resident_details *details =
		cli_must(arena_array(&snapshot->arena, 1, sizeof(*details)));
	struct reading reading = { target_view(target), snapshot, details,
				   .uses_glibc = snapshot_uses_allocator(snapshot, "glibc") };

	if (!target_is_alive(target) || !target_pid_is_visible(target))
		return false;
	int process = regions_open_process(target_pid(target));

	if (process < 0)
		return false;
	if (reading.uses_glibc)
		reading.glibc_heap_bytes = claims_glibc_heap_bytes(target_pid(target));
	/* A process that has called exec meanwhile has other memory than its ledger tells of. */
	bool counted = regions_read_totals(process, &reading.totals) &&
		       count_pages(&reading, process) && target_is_alive(target);

	close(process);
	if (counted) {
		divide(&reading);
		write_table(&reading);
		snapshot->resident_details = details;
	}
	if (reading.totals.resident_bytes != FIGURE_NULL && (counted || target_is_alive(target)))
		write_totals(snapshot, &reading.totals);
	claims_release(&reading.claims);
	return counted;
}
