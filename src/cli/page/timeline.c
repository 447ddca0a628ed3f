#include "cli/page/timeline.h"

#include <stdlib.h>
#include <string.h>

#include "cli/common/cli.h"
#include "cli/page/candidate.h"
#include "report/tables.h"

enum {
	MAX_SAMPLES = 1600,
	RECENT_SAMPLES = 400, /* never thinned: they show how a program came to die */
	WINDOWS = 200,	      /* the older ones are thinned within so many equal spans of time */
	DIMENSIONS = 4,
	SLOTS = 128, /* series that are followed in each dimension; fewer are shown */
	KEYS = 2,
	NS_PER_MS = 1000000,
	KEY_BYTES = 4 * 128, /* a name with every byte spelled out */
};

/* The figures of a sample. Each dimension's slots follow the fixed ones. */
enum { TIME, LIVE, HIGH, RESIDENT, FIRST_SLOT, FIGURES = FIRST_SLOT + DIMENSIONS * SLOTS };

_Static_assert(RECENT_SAMPLES + 3 * WINDOWS + FIGURES < MAX_SAMPLES, "thinning must make room");

static const struct {
	const char *name;
	enum table_id table;
} dimension_specs[DIMENSIONS] = {
	{ "pool", TABLE_POOL },
	{ "event", TABLE_GLOBAL_BY_EVENT },
	{ "pool_event", TABLE_POOL_BY_EVENT },
	{ "account", TABLE_ACCOUNT },
};

struct slot {
	char keys[KEYS][KEY_BYTES];
	int64_t most_bytes; /* 0 while the slot is free */
};

struct dimension {
	struct slot slots[SLOTS];
	bool has_overflowed; /* so the past of a series that gets a slot now is not known */
};

struct timeline {
	struct dimension dimensions[DIMENSIONS];
	int64_t samples[MAX_SAMPLES][FIGURES];
	size_t count;
};

struct timeline *timeline_new(void)
{
	return cli_must(calloc(1, sizeof(struct timeline)));
}

static size_t figure_of(size_t dimension, size_t slot)
{
	return FIRST_SLOT + dimension * SLOTS + slot;
}

/* Among samples [first, end): where a figure is highest, or with a sign of -1, lowest. */
static size_t find_extreme(const struct timeline *timeline, size_t first, size_t end, size_t figure,
			   double sign)
{
	size_t best = first;

	for (size_t i = first; i < end; i++)
		if (sign * (double)timeline->samples[i][figure] >
		    sign * (double)timeline->samples[best][figure])
			best = i;
	return best;
}

/* Keeps each window's peaks and its floor, by which growth is judged, and each series' peak. */
static void thin(struct timeline *timeline)
{
	const size_t old = MAX_SAMPLES - RECENT_SAMPLES;
	int64_t window_ms = timeline->samples[old][TIME] / WINDOWS + 1;
	bool keep[MAX_SAMPLES] = { true };

	for (size_t first = 0, end = 0; first < old; first = end) {
		while (end < old && timeline->samples[end][TIME] / window_ms ==
					    timeline->samples[first][TIME] / window_ms)
			end++;
		keep[find_extreme(timeline, first, end, LIVE, 1)] = true;
		keep[find_extreme(timeline, first, end, LIVE, -1)] = true;
		keep[find_extreme(timeline, first, end, RESIDENT, 1)] = true;
	}
	for (size_t figure = HIGH; figure < FIGURES; figure++)
		keep[find_extreme(timeline, 0, old, figure, 1)] = true;

	timeline->count = 0;
	for (size_t i = 0; i < MAX_SAMPLES; i++)
		if (keep[i] || i >= old)
			memmove(timeline->samples[timeline->count++], timeline->samples[i],
				sizeof(timeline->samples[i]));
}

static const char *key_of(const struct table_spec *spec, void *row, size_t key)
{
	const char *text = key < spec->key_count ? *column_text(&spec->columns[key], row) : NULL;

	return text ? text : "";
}

static bool is_series_of(const struct slot *series, const struct table_spec *spec, void *row)
{
	for (size_t key = 0; key < KEYS; key++)
		if (strncmp(series->keys[key], key_of(spec, row, key), KEY_BYTES - 1) != 0)
			return false;
	return series->most_bytes > 0;
}

/* The row's slot. A new row takes that of the smallest series, if it is larger. -1 otherwise. */
static int find_slot(struct timeline *timeline, size_t index, struct summary_row *row)
{
	const struct table_spec *spec = &table_specs[dimension_specs[index].table];
	struct dimension *dimension = &timeline->dimensions[index];
	int smallest = 0;

	for (int slot = 0; slot < SLOTS; slot++) {
		if (is_series_of(&dimension->slots[slot], spec, row))
			return slot;
		if (dimension->slots[slot].most_bytes < dimension->slots[smallest].most_bytes)
			smallest = slot;
	}
	struct slot *series = &dimension->slots[smallest];
	int64_t past = dimension->has_overflowed ? FIGURE_NULL : 0;

	dimension->has_overflowed |= series->most_bytes > 0;
	if (row->current_bytes <= series->most_bytes)
		return -1;
	for (size_t key = 0; key < KEYS; key++)
		snprintf(series->keys[key], KEY_BYTES, "%s", key_of(spec, row, key));
	for (size_t i = 0; i < timeline->count; i++)
		timeline->samples[i][figure_of(index, smallest)] = past;
	return smallest;
}

static void add_dimension(struct timeline *timeline, size_t index, const struct snapshot *snapshot)
{
	const struct table *table = &snapshot->tables[dimension_specs[index].table];
	struct summary_row *rows = table->rows;

	for (size_t i = 0; i < table->count; i++) {
		int64_t bytes = rows[i].current_bytes;
		int slot = bytes > 0 ? find_slot(timeline, index, &rows[i]) : -1;

		if (slot < 0)
			continue;
		struct slot *series = &timeline->dimensions[index].slots[slot];

		timeline->samples[timeline->count][figure_of(index, slot)] = bytes;
		if (bytes > series->most_bytes)
			series->most_bytes = bytes;
	}
}

void timeline_add(struct timeline *timeline, int64_t time_ms, const struct snapshot *snapshot,
		  int64_t resident_bytes)
{
	if (timeline->count == MAX_SAMPLES)
		thin(timeline);
	int64_t *sample = timeline->samples[timeline->count];

	memset(sample, 0, sizeof(timeline->samples[0]));
	sample[TIME] = time_ms;
	sample[LIVE] = snapshot_global(snapshot)->current_bytes;
	sample[HIGH] = snapshot_global(snapshot)->high_bytes;
	sample[RESIDENT] = resident_bytes;
	for (size_t index = 0; index < DIMENSIONS; index++)
		add_dimension(timeline, index, snapshot);
	timeline->count++;
}

static json_t *figure_to_json(const struct timeline *timeline, size_t figure)
{
	json_t *values = cli_must(json_array());

	for (size_t i = 0; i < timeline->count; i++) {
		int64_t value = timeline->samples[i][figure];

		json_array_append_new(values,
				      value == FIGURE_NULL ? json_null() : json_integer(value));
	}
	return values;
}

/* Each sample begins an epoch that ends with the next. `less` is subtracted unless it is FIGURES.
 */
static struct trend judge(const struct timeline *timeline, size_t figure, size_t less)
{
	struct history_row *epochs = cli_must(calloc(timeline->count + 1, sizeof(*epochs)));
	size_t count = 0;

	for (size_t i = 0; i < timeline->count; i++) {
		const int64_t *sample = timeline->samples[i];
		struct history_row *epoch = &epochs[count];

		if (sample[figure] == FIGURE_NULL ||
		    __builtin_mul_overflow(sample[TIME], NS_PER_MS, &epoch->start_ns) ||
		    __builtin_sub_overflow(sample[figure], less < FIGURES ? sample[less] : 0,
					   &epoch->low_bytes))
			continue;
		epoch->high_bytes = epoch->low_bytes;
		epoch->end_ns = epoch->start_ns;
		if (!count++)
			continue;
		epoch[-1].end_ns = epoch->start_ns;
		if (epoch->low_bytes > epoch[-1].high_bytes)
			epoch[-1].high_bytes = epoch->low_bytes;
	}
	struct trend trend = trend_of((struct series){ epochs, count }, TREND_COUNTED_ERROR_BYTES);

	free(epochs);
	return trend;
}

static json_t *slot_to_json(const struct timeline *timeline, size_t index,
			    const struct candidate *chosen)
{
	const struct slot *slot = &timeline->dimensions[index].slots[chosen->first];
	json_t *keys = cli_must(json_array());

	for (size_t key = 0; key < table_specs[dimension_specs[index].table].key_count; key++)
		json_array_append_new(keys, json_string(slot->keys[key]));
	return json_pack("{so so so}", "keys", keys, "bytes",
			 figure_to_json(timeline, figure_of(index, chosen->first)), "trend",
			 candidate_trend_to_json(chosen->trend, 0));
}

static json_t *dimension_to_json(const struct timeline *timeline, size_t index)
{
	const struct slot *slots = timeline->dimensions[index].slots;
	struct candidate candidates[SLOTS];
	json_t *list = cli_must(json_array());
	size_t count = 0;

	for (size_t i = 0; i < SLOTS; i++)
		if (slots[i].most_bytes)
			candidates[count++] = (struct candidate){
				.trend = judge(timeline, figure_of(index, i), FIGURES),
				.most_bytes = slots[i].most_bytes,
				.first = i,
			};
	count = candidates_choose(candidates, count);
	for (size_t i = 0; i < count; i++)
		json_array_append_new(list, slot_to_json(timeline, index, &candidates[i]));
	return list;
}

static json_t *trends_to_json(const struct timeline *timeline)
{
	return json_pack(
		"{so so so}", "live", candidate_trend_to_json(judge(timeline, LIVE, FIGURES), 0),
		"resident", candidate_trend_to_json(judge(timeline, RESIDENT, FIGURES), 0),
		"beyond_live", candidate_trend_to_json(judge(timeline, RESIDENT, LIVE), 0));
}

json_t *timeline_to_json(const struct timeline *timeline)
{
	static const char *const names[FIRST_SLOT] = { "time_ms", "live", "high", "resident" };
	json_t *object = cli_must(json_object());

	for (size_t figure = 0; figure < FIRST_SLOT; figure++)
		json_object_set_new(object, names[figure], figure_to_json(timeline, figure));
	for (size_t index = 0; index < DIMENSIONS; index++)
		json_object_set_new(object, dimension_specs[index].name,
				    dimension_to_json(timeline, index));
	json_object_set_new(object, "trends", trends_to_json(timeline));
	return object;
}
