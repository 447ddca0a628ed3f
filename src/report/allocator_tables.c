#include "report/allocator_tables.h"

#include "ledger/note.h"
#include "report/resident_parts.h"
#include "report/tables.h"

static int64_t figure(int64_t sampled)
{
	return sampled < 0 ? FIGURE_NULL : sampled;
}

static void add_classes(struct snapshot *snapshot, const struct allocator_stats *stats,
			int64_t time)
{
	static const char *const types[SIZE_CLASSES] = { "small", "large", "huge" };
	struct malloc_stats_row *rows = table_make(snapshot, TABLE_MALLOC_STATS, SIZE_CLASSES);

	for (int i = 0; rows && i < SIZE_CLASSES; i++) {
		const struct size_class_stats *class = &stats->classes[i];

		rows[i] = (struct malloc_stats_row){
			types[i],
			figure(class->allocated),
			figure(class->nmalloc),
			figure(class->ndalloc),
			figure(class->nrequests),
			time,
		};
	}
}

/*
 * If the heap is clearly larger than the anonymous pages that are left, an unknown part of it is
 * not resident. Those pages may then just as well belong to the program's own mappings.
 */
static bool may_be_mappings(const struct snapshot *snapshot, int64_t heap_bytes,
			    int64_t anonymous_bytes)
{
	enum { TOLERANCE_DIVISOR = 8, TOLERANCE_BYTES = 4 << 20 };
	int64_t tolerance = anonymous_bytes / TOLERANCE_DIVISOR + TOLERANCE_BYTES;

	return snapshot_global(snapshot)->mapped_bytes > tolerance && heap_bytes > tolerance &&
	       heap_bytes - tolerance > anonymous_bytes;
}

/*
 * The kernel does not say whose pages are resident. So the anonymous ones are dealt out in turn:
 * to live blocks, to their headers, and then to what else the allocator has taken from the system.
 */
static void add_resident(struct snapshot *snapshot, const struct allocator_stats *stats,
			 int64_t time)
{
	struct resident_row *rows = table_make(snapshot, TABLE_RESIDENT, RESIDENT_PARTS);
	int64_t other = stats->process_resident_bytes;
	int64_t ledger = take_bytes(&other, stats->ledger_bytes);
	int64_t anonymous = take_bytes(&other, stats->process_anonymous_bytes);
	int64_t held = stats->resident >= 0 ? stats->resident : stats->mapped;
	int64_t headers = take_bytes(&anonymous, stats->header_bytes);
	int64_t held_unused = held - stats->live_bytes - stats->header_bytes;
	bool knows_live = !may_be_mappings(snapshot, stats->live_bytes, anonymous);
	int64_t live = knows_live ? take_bytes(&anonymous, stats->live_bytes) : FIGURE_NULL;
	bool knows_unused =
		knows_live && held >= 0 && !may_be_mappings(snapshot, held_unused, anonymous);
	int64_t unused = knows_unused ? take_bytes(&anonymous, held_unused) : FIGURE_NULL;

	if (!rows)
		return;
	rows[RESIDENT_LIVE_BLOCKS] = (struct resident_row){ "live_blocks", live, true, time };
	rows[RESIDENT_HEAPLEDGER] =
		(struct resident_row){ "heapledger", headers + ledger, false, time };
	rows[RESIDENT_ALLOCATOR_UNUSED] =
		(struct resident_row){ "allocator_unused", unused, true, time };
	rows[RESIDENT_OTHER] = (struct resident_row){ "other", other + anonymous, true, time };
}

void allocator_tables_read(struct snapshot *snapshot, const struct ledger_view *view)
{
	struct allocator_stats stats = note_get_allocator_stats(view);
	int64_t time = stats.time_ns;
	struct malloc_summary_row *summary = table_make(snapshot, TABLE_MALLOC_SUMMARY, 1);

	if (!time)
		stats = note_unknown_allocator_stats();
	if (summary)
		*summary = (struct malloc_summary_row){
			figure(stats.allocated),
			figure(stats.active),
			figure(stats.mapped),
			figure(stats.resident),
			figure(stats.retained),
			figure(stats.metadata),
			time,
		};
	if (stats.has_classes)
		add_classes(snapshot, &stats, time);
	if (stats.process_resident_bytes > 0)
		add_resident(snapshot, &stats, time);
}
