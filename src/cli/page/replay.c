#include "cli/page/replay.h"

#include <string.h>
#include <sys/param.h>

#include "cli/common/array.h"
#include "report/tables.h"

struct samples {
	struct history_row *rows;
	size_t count;
	int64_t time_ns,
		clock_ns; /* of the latest: on a scale that never goes back, and as given */
	struct arena *arena;
};

static void add_samples(struct samples *samples, const struct snapshot *snapshot)
{
	static const enum table_id tables[] = { [SERIES_GLOBAL] = TABLE_GLOBAL,
						[SERIES_POOL] = TABLE_POOL,
						[SERIES_EVENT] = TABLE_GLOBAL_BY_EVENT };

	samples->time_ns += MAX(snapshot->time_ns - samples->clock_ns, 0);
	samples->clock_ns = snapshot->time_ns;
	for (enum series_scope scope = SERIES_GLOBAL; scope <= SERIES_EVENT; scope++) {
		table_each(const struct summary_row, row, snapshot, tables[scope]) {
			const char *name = scope == SERIES_POOL ? row->pool : row->event_name;

			array_add(samples->rows, samples->count,
				  (struct history_row){
					  .scope = scope,
					  .name = scope ? arena_text(samples->arena, name) : NULL,
					  .stack_id = FIGURE_NULL,
					  .start_ns = samples->time_ns,
					  .end_ns = samples->time_ns,
					  .low_bytes = row->current_bytes,
					  .high_bytes = row->current_bytes,
				  });
		}
	}
}

static int compare_series(const struct history_row *a, const struct history_row *b)
{
	return a->scope != b->scope || !a->name ? ORDER(a->scope, b->scope) :
						  strcmp(a->name, b->name);
}

static int compare_samples(const void *left, const void *right)
{
	const struct history_row *a = left, *b = right;
	int order = compare_series(a, b);

	return order ? order : ORDER(a->start_ns, b->start_ns);
}

/* An epoch lasts from one sample to the next. */
static void make_history(struct samples *samples, struct snapshot *last)
{
	cli_must(table_reserve(last, TABLE_HISTORY, samples->count));
	array_sort(samples->rows, samples->count, sizeof(*samples->rows), compare_samples);
	for (const struct history_row *one = samples->rows;
	     one + 1 < samples->rows + samples->count; one++) {
		if (compare_series(one, one + 1) || one->start_ns == one[1].start_ns)
			continue;
		struct history_row *epoch = table_add(last, TABLE_HISTORY);

		*epoch = *one;
		epoch->end_ns = one[1].start_ns;
		epoch->low_bytes = MIN(one->low_bytes, one[1].low_bytes);
		epoch->high_bytes = MAX(one->high_bytes, one[1].high_bytes);
	}
}

bool replay_dump(struct recording *recording, struct snapshot *last)
{
	struct samples samples = { .arena = &last->arena };
	bool is_read = true, has_history = last->tables[TABLE_HISTORY].count;
	size_t others = 0;

	for (size_t i = 0; is_read && i < target_snapshot_count(recording->target); i++) {
		struct snapshot snapshot = { .omitted = OMIT_STACKS | OMIT_HISTORY };

		is_read = target_read_at(recording->target, i, &snapshot);
		if (is_read && snapshot_same_process(&snapshot, last)) {
			heap_profiles_note(&recording->profiles, &snapshot, 0);
			if (!has_history)
				add_samples(&samples, &snapshot);
		} else {
			others += is_read;
		}
		snapshot_release(&snapshot);
	}
	if (samples.count)
		make_history(&samples, last);
	free(samples.rows);
	if (others)
		cli_warn("the page is about process %ld; snapshots of others left out: %zu",
			 last->pid, others);
	return is_read;
}
