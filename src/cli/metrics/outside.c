#include "cli/metrics/outside.h"

#include <string.h>

#include "base/os.h"
#include "cli/common/array.h"
#include "cli/resident/resident.h"

/* Once a scrape has spent this long, it reads only the figures that are missing or too old. */
#define BUDGET_NS (NS_PER_SECOND / 20)
#define OLDEST_NS (120 * NS_PER_SECOND)

static int compare_processes(const void *left, const void *right)
{
	const struct outside_figures *a = left, *b = right;

	return a->pid != b->pid ? ORDER(a->pid, b->pid) : ORDER(a->start_ns, b->start_ns);
}

static const struct outside_figures *reusable(const struct outside_cache *cache,
					      const struct outside_figures *wanted)
{
	if (cache->spent_ns < BUDGET_NS || !cache->earlier_count)
		return NULL;
	const struct outside_figures *found = bsearch(wanted, cache->earlier, cache->earlier_count,
						      sizeof(*wanted), compare_processes);
	int64_t age_ns = found ? wanted->time_ns - found->time_ns : -1;

	return age_ns >= 0 && age_ns < OLDEST_NS ? found : NULL;
}

static void read_figures(struct outside_figures *figures, struct target *target,
			 struct snapshot *snapshot, bool insists)
{
	figures->has_parts = resident_read(target, snapshot);
	if (!figures->has_parts)
		return;
	memcpy(figures->parts, snapshot->tables[TABLE_RESIDENT].rows, sizeof(figures->parts));
	figures->swap_bytes = snapshot->resident_details->swap_bytes;
	figures->pss_bytes = resident_pss_bytes(figures->pid, insists);
}

struct outside_figures outside_read(struct outside_cache *cache, struct target *target,
				    struct snapshot *snapshot, bool insists)
{
	struct outside_figures figures = { .pid = target_pid(target),
					   .start_ns = snapshot->start_ns,
					   .time_ns = os_clock_ns(CLOCK_REALTIME) };
	const struct outside_figures *earlier = reusable(cache, &figures);
	int64_t began_ns = os_clock_ns(CLOCK_MONOTONIC);

	if (earlier)
		figures = *earlier;
	else
		read_figures(&figures, target, snapshot, insists);
	cache->spent_ns += os_clock_ns(CLOCK_MONOTONIC) - began_ns;
	array_add(cache->current, cache->current_count, figures);
	return figures;
}

void outside_end_scrape(struct outside_cache *cache)
{
	free(cache->earlier);
	array_sort(cache->current, cache->current_count, sizeof(*cache->current),
		   compare_processes);
	*cache = (struct outside_cache){ .earlier = cache->current,
					 .earlier_count = cache->current_count };
}

void outside_release(struct outside_cache *cache)
{
	free(cache->earlier);
	free(cache->current);
}
